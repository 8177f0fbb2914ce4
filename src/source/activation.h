/*
 * activation.h
 *	  What makes a source active: its switch, or a query that holds it.
 */
#ifndef TORNADO_ACTIVATION_H
#define TORNADO_ACTIVATION_H

#include "base/catalog.h"
#include "source/source.h"

enum
{
	HOLD_QUERY,
	HOLD_NAME,
	HOLD_ROLE, /* the query's owner */
	HOLD_COUNT,
	HOLD_COLUMNS
};

typedef struct ActiveSource
{
	DataSource *source;
	bool switched_on;
	int holders;
} ActiveSource;

/* Neither waits for another transaction. */
extern void activation_switch(int64 source, bool on);
extern void activation_forget(int64 source);

/* As of now, in order of id. */
extern List *activation_list(void);

/* The place in such a list; -1 if the source is not active, or has been replaced. */
extern int activation_find(List *active, int64 source, int32 version);

#endif
