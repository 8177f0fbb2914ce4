/*
 * sender.h
 *	  The interface of a wrapper that sends a sink's results to another server.
 *
 * A wrapper waits in the event loop of net/loop.h and must never block, since one process serves
 * all such sinks.  Each is in the module tornado_<name>, which exports tornado_sender().
 */
#ifndef TORNADO_SENDER_H
#define TORNADO_SENDER_H

#include "delivery/reader.h"
#include "net/options.h"

/*
 * Rises with each change of this file or of those it includes, so that a stale module is refused.
 */
#define SENDER_VERSION 1

/* A sink in the sender. */
typedef struct Outlet Outlet;

/* One message: a result, or a batch of them.  The texts are in UTF-8, and terminated. */
typedef struct Envelope
{
	const char *id; /* the same at each try */
	const char *address;
	const char *body;
	int length;
	int strand;
} Envelope;

/* How a wrapper is to be fed.  A query's results all go by one strand, in their order. */
typedef struct Flow
{
	int strands;
	int window; /* envelopes of a strand that may be on their way; 1 with batches */
	int batch;	/* most results in an envelope, as an array; 0 for one that is in none */
} Flow;

typedef struct Sender
{
	int version;
	const char *const *options; /* its own, up to a NULL */
	int files;					/* that a connection keeps open for each strand */

	/* Raises an error unless the options will do. */
	Flow (*check)(Jsonb *options);

	/* Where a result goes, if that depends on it; else NULL.  An error rejects the result. */
	char *(*address)(Jsonb *options, const Delivery *delivery);

	/*
	 * Begin to connect, in a transaction as the sink's owner.  Returns the connection, which is in
	 * CurrentMemoryContext until it has been closed.  The other two run outside any transaction.
	 */
	void *(*open)(Outlet *outlet, Jsonb *options);
	void (*send)(void *connection, Envelope *envelope);

	/* Nothing more may be told of the envelopes that are on their way. */
	void (*close)(void *connection);
} Sender;

extern PGDLLEXPORT const Sender *tornado_sender(void);

/* For create_sink(): raise an error unless the wrapper exists, and the options will do. */
extern void sender_check_options(const Consumer *sink);

/* What a wrapper tells.  Each may be called from a callback, and none may be told an option. */
extern PGDLLEXPORT void outlet_connected(Outlet *outlet);
extern PGDLLEXPORT void outlet_delivered(Outlet *outlet, Envelope *envelope);

/* The receiver will never take it. */
extern PGDLLEXPORT void outlet_rejected(Outlet *outlet, Envelope *envelope, const char *why);

/* The connection will be closed, and opened again later; asked_ms is as for back_off_next(). */
extern PGDLLEXPORT void outlet_fail(Outlet *outlet, const char *why, int64 asked_ms);

/* Likewise, but not until the sink is replaced. */
extern PGDLLEXPORT void outlet_stop(Outlet *outlet, const char *why);

/*
 * For address(): the JSON of a result's column, or NULL if it has none; and a value's plain text.
 */
extern PGDLLEXPORT char *delivery_column_json(const Delivery *delivery, const char *name);
extern PGDLLEXPORT char *delivery_column_text(const Delivery *delivery, const char *name);

#endif
