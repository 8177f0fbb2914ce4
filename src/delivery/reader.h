/*
 * reader.h
 *	  Reads the results that wait for a consumer, and takes them out of its queue.
 */
#ifndef TORNADO_READER_H
#define TORNADO_READER_H

#include "delivery/consumer.h"
#include "delivery/origin.h"
#include "feed/entry.h"

/* A result on its way through a consumer. */
typedef struct Delivery
{
	FeedEntry entry;
	const Origin *query; /* NULL if the result is only to be passed over */
	int64 batch;		 /* 0 for one that was rejected, and is sent again */
	int number;			 /* within the batch */
	char *error;		 /* set by a sink whose receiver has rejected it */
} Delivery;

/* How much to read. */
typedef struct Portion
{
	int max_results;
	Size max_bytes;	  /* may be passed by one row of the feed */
	bool whole_round; /* pass max_results rather than stop within a round */
} Portion;

/*
 * The next Deliveries, in the order of their seqs; without those that another transaction holds.
 * Raises an error if the consumer has lapsed.  The caller has called consumer_share().
 */
extern List *reader_peek(const Consumer *consumer, Portion portion);

/* They are gone if the transaction commits. */
extern void reader_take(const Consumer *consumer, List *deliveries);

#endif
