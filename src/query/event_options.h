/*
 * event_options.h
 *	  The arguments of register_query() that turn a query's results into events.
 */
#ifndef TORNADO_EVENT_OPTIONS_H
#define TORNADO_EVENT_OPTIONS_H

#include "datatype/timestamp.h"

#include "base/catalog.h"
#include "query/define.h"

/* In the order of the arguments, and of the columns from QUERY_ADD_AFTER on. */
typedef enum Delay
{
	DELAY_ADD_AFTER,
	DELAY_REMOVE_AFTER,
	DELAY_COOLDOWN,
	DELAY_EVERY,
	DELAYS
} Delay;

/* What is not given is NIL or NULL. */
typedef struct EventOptions
{
	List *key; /* names of output columns */
	const Interval *delays[DELAYS];
} EventOptions;

/* From the call's arguments, of which the key has this number.  A call of 0.1.0 has none. */
extern EventOptions event_options_of_call(FunctionCallInfo fcinfo, int first);

/* From and to a row of the query catalog. */
extern EventOptions event_options_of_row(const Datum *values, const bool *nulls);
extern void event_options_store(const EventOptions *options, CatalogScan *row);

/* Is there a key, given or made of all output columns? */
extern bool event_options_have_key(const EventOptions *options);

/* In microseconds; 0 if it is not given. */
extern int64 event_options_delay(const EventOptions *options, Delay delay);

/* Append what tells these options from others; nothing if none is given. */
extern void event_options_describe(const EventOptions *options, StringInfo out);

/* A line of text for each option that is given. */
extern List *event_options_explain(const EventOptions *options);

/* Check the options against a request whose query is parsed, and settle its emit and stepwise. */
extern void event_options_apply(const EventOptions *options, Request *request);

#endif
