/*
 * columns.h
 *	  Finds a table's columns by names that come as data.
 */
#ifndef TORNADO_COLUMNS_H
#define TORNADO_COLUMNS_H

#include "catalog/pg_attribute.h"
#include "nodes/bitmapset.h"
#include "utils/relcache.h"

/* The column of this very name; else the first that has it in another letter case; else NULL. */
extern Form_pg_attribute column_find(TupleDesc desc, const char *name, int length);

/* Likewise, but raises an error for none. */
extern Form_pg_attribute column_require(Relation table, const char *name);

extern const char *column_quoted(Form_pg_attribute column);

/* These columns, from 0, each quoted and after the prefix, with commas between them. */
extern const char *column_list(TupleDesc desc, const Bitmapset *columns, const char *prefix);

#endif
