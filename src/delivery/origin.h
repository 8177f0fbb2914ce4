/*
 * origin.h
 *	  The query that a result comes from, be it registered or no longer.
 */
#ifndef TORNADO_ORIGIN_H
#define TORNADO_ORIGIN_H

#include "nodes/pg_list.h"

typedef struct Origin
{
	int64 id;
	const char *name;
	const char *channel;   /* NULL once it is unregistered */
	Oid owner;			   /* InvalidOid, whose privileges only superusers have, if that is gone */
	bool owner_is_guessed; /* by its name or by its OID, of which only one still fits */
	List *key;			   /* the names of the columns that were given as its key */

	/* These are zeroes once it is unregistered. */
	int64 shape;
	bool changes;
	bool has_key; /* given, or of all columns */
} Origin;

/*
 * As of now; false if nothing is known of it.  The origin must be zeroed, or be from an earlier
 * call in this transaction, which then saves work.
 */
extern bool origin_find(int64 id, Origin *origin);

#endif
