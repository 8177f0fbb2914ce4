/*
 * stream.h
 *	  What the catalog says of streams.
 */
#ifndef TORNADO_STREAM_H
#define TORNADO_STREAM_H

#include "datatype/timestamp.h"

#include "stream/record.h"
#include "utils/snapshot.h"

typedef struct StreamColumn
{
	AttrNumber attnum; /* 0 if the stream goes without */
	Oid type;
	Oid base_type; /* of a domain */
} StreamColumn;

typedef struct Stream
{
	Oid relation;
	StreamColumn location;
	StreamColumn text;
	StreamColumn time;
	StreamColumn object;
	bool has_retention;
	Interval retention;
	bool event_clock;
	bool sharded; /* see shards.h */
	Oid latest_view;
	Oid moves_view;
	Oid valid_view; /* see valid.h */
	List *previous; /* the numbers of the columns that _moves also has of the row before */
} Stream;

/* As of now.  The first returns NULL where the second raises an error. */
extern Stream *stream_find(Oid relation);
extern Stream *stream_get(Oid relation);
extern List *stream_list(void);

extern void stream_store(const Stream *stream);

/* The stream whose _latest or _moves view this is, or NULL. */
extern Stream *stream_of_view(Oid view);

/* Wait for the transactions that write to the table or its partitions, and keep out others. */
extern void stream_lock_writers(Oid relation);

extern StreamColumn stream_column(Oid relation, AttrNumber attnum);

/* The coordinate system that its location column declares: 0 for none, but 4326 for geography. */
extern int32 stream_srid(const Stream *stream);

/* False if the row has no time.  A time without a zone is taken as UTC. */
static inline bool
stream_row_time(const Stream *stream, const Row *row, TimestampTz *time)
{
	Datum value;

	if (!row_value(row, stream->time.attnum, stream->time.type, &value))
		return false;
	*time = DatumGetInt64(value);
	return true;
}

#endif
