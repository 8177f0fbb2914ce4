/*
 * general.h
 *	  The strategy for any SELECT: PostgreSQL's executor runs it.
 */
#ifndef TORNADO_GENERAL_H
#define TORNADO_GENERAL_H

#include "operator/operator.h"

extern General *general_create(Pipeline *pipeline);

/* A row of a followed table has changed. */
extern void general_apply(General *general, const Change *change);

/* Under 'changes': every query must run again, or only the bound one. */
extern void general_outdate(General *general, bool all);

/*
 * Under 'matches', run the queries for the changes so far; at the end of a round, for either emit.
 */
extern void general_flush(General *general, bool at_end);

extern TimestampTz general_due(const General *general);

#endif
