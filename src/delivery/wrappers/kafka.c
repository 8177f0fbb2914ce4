/*
 * kafka.c
 *	  The sink's wrapper "kafka": a record for each result.
 *
 * An idempotent producer that never gives a record up keeps the order within a partition.  When to
 * give up is for the sender to say, which then sends all that is unanswered again.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "utils/json.h"

#include "delivery/sender.h"
#include "net/clients/kafka_client.h"

#define WINDOW 2000

typedef struct Producer
{
	Outlet *outlet;
	KafkaClient *client;
} Producer;

static Flow
check(Jsonb *options)
{
	kafka_check(options);
	kafka_check_topic(option_required(options, "kafka", "topic"));
	return (Flow){.strands = 1, .window = WINDOW};
}

/* The record's key: the query's name, or a JSON array of that and the values of the query's key. */
static char *
address(Jsonb *options, const Delivery *delivery)
{
	const Origin *query = delivery->query;
	StringInfoData key;
	ListCell *cell;

	initStringInfo(&key);
	if (delivery->entry.cause == CAUSE_NONE)
		appendStringInfoString(&key, query->name);
	else
	{
		appendStringInfoChar(&key, '[');
		escape_json(&key, query->name);
		if (!query->key)
			appendStringInfo(&key, ",%s", delivery->entry.data);
		foreach(cell, query->key)
		{
			const char *value = delivery_column_json(delivery, lfirst(cell));

			appendStringInfo(&key, ",%s", value ? value : "null");
		}
		appendStringInfoChar(&key, ']');
	}
	return pg_server_to_any(key.data, key.len, PG_UTF8);
}

static void
note_outcome(const Producer *producer, Envelope *envelope, rd_kafka_resp_err_t error)
{
	char why[256];

	if (!error)
	{
		outlet_delivered(producer->outlet, envelope);
		return;
	}
	snprintf(why, sizeof(why), "could not produce a record: %s", rd_kafka_err2str(error));
	if (error == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE || error == RD_KAFKA_RESP_ERR_INVALID_RECORD)
		outlet_rejected(producer->outlet, envelope, why);
	else
		outlet_fail(producer->outlet, why, 0);
}

static void
on_described(void *producer, const char *cluster_id, const int *partitions)
{
	outlet_connected(((Producer *) producer)->outlet);
}

static void
on_report(void *producer, const rd_kafka_message_t *message)
{
	if (message->_private)
		note_outcome(producer, message->_private, message->err);
}

static void
on_failed(void *producer, const char *why)
{
	outlet_fail(((Producer *) producer)->outlet, why, 0);
}

/* The default partitioner is that of the Java client, so that keys go where others put them. */
static void *
open_producer(Outlet *outlet, Jsonb *options)
{
	static const char *const defaults[] = {
		"enable.idempotence", "true", "partitioner", "murmur2_random", "linger.ms", "1", NULL};
	static const char *const fixed[] = {"acks", "all", "message.timeout.ms", "0", NULL};
	static const KafkaHandlers handlers = {
		.described = on_described, .message = on_report, .failed = on_failed};
	Producer *producer = palloc(sizeof(Producer));

	producer->outlet = outlet;
	producer->client = kafka_open(RD_KAFKA_PRODUCER, options,
								  list_make1(option_required(options, "kafka", "topic")), defaults,
								  fixed, &handlers, producer);
	return producer;
}

/* The library copies the value, since its threads may outlive the envelope. */
static void
produce(void *connection, Envelope *envelope)
{
	const Producer *producer = connection;

	if (rd_kafka_produce(kafka_topic(producer->client, 0), RD_KAFKA_PARTITION_UA,
						 RD_KAFKA_MSG_F_COPY, unconstify(char *, envelope->body), envelope->length,
						 envelope->address, strlen(envelope->address), envelope) != 0)
		note_outcome(producer, envelope, rd_kafka_last_error());
}

static void
close_producer(void *producer)
{
	kafka_close(((Producer *) producer)->client);
}

const Sender *
tornado_sender(void)
{
	static const char *const options[] = {KAFKA_OPTIONS, "topic", NULL};
	static const Sender sender = {
		.version = SENDER_VERSION,
		.options = options,
		.files = KAFKA_FILES,
		.check = check,
		.address = address,
		.open = open_producer,
		.send = produce,
		.close = close_producer,
	};

	return &sender;
}
