/*
 * table.h
 *	  Writes results to a table, by plain statements of the current role.
 */
#ifndef TORNADO_DELIVERY_TABLE_H
#define TORNADO_DELIVERY_TABLE_H

#include "delivery/reader.h"

/* A row for each of these Deliveries.  The caller has locked the table, as for the next. */
extern void table_append(Oid relation, List *deliveries);

/* Apply adds and removes to a materialized answer. */
extern void table_apply(const Consumer *sink, List *deliveries);

#endif
