/*
 * consumer.h
 *	  What the catalog says of consumers.  A sink is a consumer that has a wrapper.
 */
#ifndef TORNADO_CONSUMER_H
#define TORNADO_CONSUMER_H

#include "utils/jsonb.h"

#include "base/catalog.h"
#include "source/roster.h"

#define CONSUMER_DEED "consumer"
#define MAX_CONSUMER_NAME_BYTES 255

typedef struct Consumer
{
	int64 id;
	int32 version; /* rises with each replacement */
	char *name;
	List *queries; /* names */
	char *channel; /* with neither this nor queries, it takes the results of all */
	bool ordered;
	bool from_start;

	/* for a sink */
	char *wrapper;
	Jsonb *options;
	List *settings; /* of the session that created it */
	char *token;	/* random, so that the ids of its messages are like no other sink's */
	Oid relation;	/* that the wrapper "table" writes */

	/* for a sink that materialize() has made */
	int64 materialized; /* the id of the query */
	List *identity;		/* the names of the columns by which a remove finds its row */
	List *primary_key;

	Oid deed;
	Oid owner;
	bool is_uncommitted; /* this transaction has stored it */
} Consumer;

/* Stored as these letters. */
typedef enum SinkState
{
	SINK_RUNNING = 'r',
	SINK_FAILED = 'f', /* it will try again */
	SINK_STOPPED = 's' /* until it is replaced */
} SinkState;

/* A sink that has never run has no row, which reads as zeroes. */
typedef struct SinkStatus
{
	int64 sink;
	int64 delivered;
	int64 errors;
	SinkState state;
	TimestampTz failed_at; /* when the last attempt that failed began */
	char *last_error;
} SinkStatus;

static inline const char *
consumer_kind(bool is_sink)
{
	return is_sink ? "sink" : "consumer";
}

/* The seat of the worker that runs a sink; for a table sink, the first of them. */
static inline Seat
consumer_seat(const Consumer *sink)
{
	return OidIsValid(sink->relation) ? SEAT_WRITER : SEAT_SENDER;
}

/* As of now; NULL if there is none. */
extern Consumer *consumer_load(int64 id);

/* Raises an error for another role's, and if asked for none. */
extern Consumer *consumer_open(const char *name, bool is_sink, bool missing_ok);

/* All of them, in the order of their names; or just the table sinks. */
extern List *consumer_list(void);
extern List *consumer_list_writing(void);

/* The sinks that keep the answer of this query. */
extern List *consumer_list_materializing(int64 query);

/* Is there a sink for this table? */
extern bool consumer_writes_to(Oid relation);

/*
 * Also those that a transaction in progress is creating, replacing or dropping, in both of their
 * forms.  The ids of those transactions, as ints, are put in *unsettled.  Leaves out the consumers
 * that have lapsed.
 */
extern List *consumer_list_dirty(List **unsettled);

/* Changes whenever that list may have, but for the end of those transactions. */
extern uint64 consumer_generation(void);

/* Set the deed and the owner anew, without reading any of Tornado's tables. */
extern void consumer_find_owner(Consumer *consumer);

/* Keep others from creating, replacing and dropping one of this name until the commit. */
extern void consumer_lock_name(const char *name);

/* A new one, whose id is 0, becomes the current role's.  Both wait for those who are reading. */
extern void consumer_store(Consumer *consumer);
extern void consumer_remove(const Consumer *consumer);

/*
 * Keep the consumer as it is until the commit.  False if it has been changed since it was loaded,
 * or if that is being done and the caller will not wait.
 */
extern bool consumer_share(const Consumer *consumer, bool wait);
extern void consumer_unshare(const Consumer *consumer);

/* A consumer lapses when a result that it lacks is deleted.  The snapshot may be NULL. */
extern bool consumer_has_lapsed(int64 id, Snapshot snapshot);
extern void consumer_set_lapsed(int64 id, bool has_lapsed);

/* Does it exist, if only in a transaction in progress, and has it not lapsed for good? */
extern bool consumer_is_alive(int64 id);

extern SinkStatus sink_status_read(int64 sink);
extern void sink_status_write(const SinkStatus *status);

#endif
