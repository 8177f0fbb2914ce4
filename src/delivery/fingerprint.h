/*
 * fingerprint.h
 *	  A hash of values as a feed shows them.
 *
 * A feed tells results apart by their JSON, which any type has, with or without an equality.  So
 * this is how the row of a remove is found in a materialized answer.
 */
#ifndef TORNADO_FINGERPRINT_H
#define TORNADO_FINGERPRINT_H

#include "access/tupdesc.h"
#include "utils/uuid.h"

#include "feed/json.h"

/* For rows of this form, and of them these columns, which are numbered from 0. */
typedef struct Fingerprinter
{
	List *columns;
	RowWriter *writer;
} Fingerprinter;

extern Fingerprinter fingerprinter_create(TupleDesc desc, List *columns);

/* The same as tornado.fingerprint() gives for a record of those columns. */
extern pg_uuid_t fingerprint(const Fingerprinter *fingerprinter, const Datum *values,
							 const bool *nulls);

/* That call in SQL, for these names of the columns of a table with this alias, or with none. */
extern char *fingerprint_expression(const char *alias, List *names);

#endif
