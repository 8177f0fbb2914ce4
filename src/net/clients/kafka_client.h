/*
 * kafka_client.h
 *	  A handle of librdkafka's in the event loop: what Kafka sources and sinks share.
 */
#ifndef TORNADO_KAFKA_CLIENT_H
#define TORNADO_KAFKA_CLIENT_H

#include <librdkafka/rdkafka.h>

#include "net/options.h"

/* The options that kafka_check() and kafka_open() read, for a wrapper's list. */
#define KAFKA_OPTIONS "brokers", "config"

/* That a client of a few brokers keeps open. */
#define KAFKA_FILES 24

/* Called from loop_wait().  They must not close the client. */
typedef struct KafkaHandlers
{
	/*
	 * The brokers have said how many partitions each of the topics has.  This is how one knows to
	 * be connected.  It is called again every half minute, since topics grow.
	 */
	void (*described)(void *arg, const char *cluster_id, const int *partitions);

	/*
	 * A record of a consumer's, or an error in its place; or the report on one that was produced.
	 */
	void (*message)(void *arg, const rd_kafka_message_t *message);

	/* After the messages that came together; may be NULL. */
	void (*caught_up)(void *arg);

	/* Once, and last: no broker can be reached, or a topic cannot be used.  It names no host. */
	void (*failed)(void *arg, const char *why);
} KafkaHandlers;

typedef struct KafkaClient KafkaClient;

/* Raise an error unless the options will do, for the current role. */
extern void kafka_check(Jsonb *options);

/* Raise an error unless this could be the name of a topic. */
extern void kafka_check_topic(const char *name);

/*
 * Begin to connect, in a transaction as the owner, and only in a background worker.  The caller
 * limits how long that may take.  "defaults" come before the option "config" and "fixed" after it:
 * each has names and values in turn, up to a NULL.  The client has memory of its own.
 */
extern KafkaClient *kafka_open(rd_kafka_type_t type, Jsonb *options, List *topics,
							   const char *const *defaults, const char *const *fixed,
							   const KafkaHandlers *handlers, void *arg);

/* For rd_kafka_producev(), and for rd_kafka_consume_start_queue(). */
extern rd_kafka_t *kafka_handle(const KafkaClient *client);
extern rd_kafka_topic_t *kafka_topic(const KafkaClient *client, int index);
extern rd_kafka_queue_t *kafka_queue(const KafkaClient *client);

/* Hand on nothing for a while. */
extern void kafka_pause(KafkaClient *client, bool is_paused);

/* It does not wait, and no handler is called after it.  Records that were not sent are dropped. */
extern void kafka_close(KafkaClient *client);

#endif
