/*
 * sink.h
 *	  A sink in a worker: what the sender and the table writers do alike.
 */
#ifndef TORNADO_SINK_H
#define TORNADO_SINK_H

#include "base/guard.h"
#include "delivery/reader.h"

/* The beginning of a worker's own state of a sink. */
typedef struct Sink
{
	MemoryContext context;
	Consumer *consumer;
	bool has_news;		   /* results may wait that it has not looked at */
	bool is_halted;		   /* stopped or lapsed, until it is replaced */
	bool is_being_changed; /* when it was last to be shared */
	TimestampTz due;	   /* it tries nothing before */
	int back_off;

	/* what sink_record() is to write */
	SinkState state;
	TimestampTz failed_at;
	char *error;
	bool status_changed;
} Sink;

/* This process's, in TopMemoryContext. */
extern List *sinks;

/* Begin a transaction that reads Tornado's tables.  Exits if the extension is gone. */
extern void sinks_begin(void);
extern void sinks_commit(void);
extern void sinks_abort(void);

/*
 * Take the roster's news: make the list that of the sinks for this seat, and mark those for which
 * results have come.  A new one has this size and is zeroed beyond its Sink.  One that is dropped
 * or replaced is closed first.  Returns whether the catalog was read.
 */
extern bool sinks_follow_roster(Seat seat, Size size, void (*close)(Sink *sink));

/* Keep the sink as it is until the commit.  False if it is being changed, or has halted. */
extern bool sink_share(Sink *sink);

/* The next Deliveries; those to be sent again come first.  The sink must be shared, as below. */
extern List *sink_peek(Sink *sink, Portion portion);

/*
 * Take these out of the queue, as delivered or, with an error, as rejected; and write the status.
 */
extern void sink_record(Sink *sink, List *deliveries);

/* Back off from an attempt that began then.  asked_ms is as for back_off_next(). */
extern void sink_fail(Sink *sink, const char *why, TimestampTz began, int64 asked_ms);
extern void sink_stop(Sink *sink, const char *why);
extern void sink_succeed(Sink *sink);

/* Who a worker becomes for a sink; and what must hold before it does anything else as that. */
extern Identity sink_identity(const Consumer *sink, bool writes);
extern void sink_check_health(const Consumer *sink);

/* The letters of the FeedOps that the option "ops" lets through. */
extern const char *sink_ops(Jsonb *options);

#endif
