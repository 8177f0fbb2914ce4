/*
 * conflict.h
 *	  The option "on_conflict": what becomes of a row that a unique index already has.
 */
#ifndef TORNADO_SOURCE_CONFLICT_H
#define TORNADO_SOURCE_CONFLICT_H

#include "nodes/bitmapset.h"

#include "source/source.h"

typedef enum Conflict
{
	CONFLICT_SKIP, /* as a bad message */
	CONFLICT_NOTHING,
	CONFLICT_UPDATE
} Conflict;

extern Conflict conflict_option(const DataSource *source);

/* For create_source(): raise an error unless the target allows it. */
extern void conflict_check(const DataSource *source);

/* The end of an INSERT that gives these columns, from 0, and calls its table "target". */
extern const char *conflict_clause(const DataSource *source, const Bitmapset *given);

#endif
