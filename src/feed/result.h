/*
 * result.h
 *	  What an evaluator says about a query, on its way to the feed.
 */
#ifndef TORNADO_RESULT_H
#define TORNADO_RESULT_H

#include "datatype/timestamp.h"

#include "base/spool.h"
#include "source/action.h"
#include "stream/record.h"

#define ANY_LANE 0

/* All that delivery needs to know of a query, so that the coordinator holds nothing for each. */
typedef struct QueryRef
{
	int64 id;
	int64 shape; /* ANY_LANE for a result that the coordinator delivers wherever the query runs */
	int64 keep;
	int32 version;
	bool changes;
	const text *name;
	const text *channel;
	const Action *action; /* NULL if it has none, and in what the coordinator says itself */
} QueryRef;

/* Of a row of the query catalog.  The shape of a NULL row is 0. */
extern QueryRef query_of_row(const Row *row);
extern int64 shape_of_row(const Row *row);

/* In the order in which they apply to one query within one change. */
typedef enum ResultKind
{
	RESULT_FORGET, /* drop what was announced, and say nothing */
	RESULT_RESET,  /* the adds of this change are the whole answer */
	RESULT_REMOVE, /* cancels an equal add of this change; under 'matches' that is all it does */
	RESULT_ADD,
	RESULT_ERROR,  /* the data is a message, and after a zero byte any keys of rows, as JSON */
	RESULT_FAILED, /* the data is a message */
	RESULT_EXPIRED,
	RESULT_UNREGISTERED
} ResultKind;

typedef struct QueryResult
{
	uint32 change; /* the number, within the round, of the change that caused it */
	uint32 rank;   /* orders adds that no remove can cancel; else 0 */
	ResultKind kind;
	QueryRef query;
	const char *data; /* JSON, not terminated */
	int length;

	/* For a stepwise shape, the clock's time at which the result came due; else DT_NOEND. */
	TimestampTz moment;

	/* See json.h.  If this is NULL, result_write() looks for it at the end of a row's data. */
	const char *exact;
	int exact_length;
} QueryResult;

/*
 * An item holds a bytea that sorts by change, moment, query, kind (adds with removes), rank and
 * data.
 */
extern void result_write(Spool *spool, const QueryResult *result);
extern const bytea *result_key(const void *item);
extern uint32 result_change(const bytea *key);
extern int64 result_query(const bytea *key);
extern void result_read(const bytea *key, QueryResult *result);

/* The order of data in that sort. */
extern int result_compare_data(const QueryResult *a, const QueryResult *b);

#endif
