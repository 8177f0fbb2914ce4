/*
 * kafka_client.c
 *	  A handle of librdkafka's in the event loop.
 *
 * The library works in threads of its own, and writes to a pipe when it has something for us.  Two
 * of its calls wait for brokers: the one that describes a topic, and the one that destroys the
 * handle. So each client has one more thread, the attendant, which makes those and calls nothing of
 * the server's.  The client is in malloc()'s memory, since the attendant frees it.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/latch.h"

#include "net/clients/kafka_config.h"
#include "net/clients/threads.h"
#include "net/loop.h"

#define DESCRIBE_TIMEOUT_MS 2000
#define DESCRIBE_AGAIN_SECONDS 30

/* Handed on in one go, before the other connections have their turn. */
#define TURN_MESSAGES 20000
#define TURN_BYTES ((size_t) 4 * 1024 * 1024)

/* What the attendant has found out. */
typedef struct Description
{
	rd_kafka_resp_err_t error;
	char cluster_id[128];
	int partitions[FLEXIBLE_ARRAY_MEMBER]; /* for each topic */
} Description;

typedef struct Topic
{
	rd_kafka_topic_t *handle;
	int partitions; /* the most that were handed on */
} Topic;

struct KafkaClient
{
	Watcher watcher;
	KafkaHandlers handlers;
	void *arg;
	bool has_failed;
	rd_kafka_resp_err_t cause; /* of the last connection to a broker that failed */

	rd_kafka_t *handle;
	rd_kafka_queue_t *queue;
	int pipe[2];

	/* shared with the attendant, under the lock */
	pthread_mutex_t lock;
	pthread_cond_t closed;
	bool is_closed;
	Description *description; /* that is yet to be handed on */

	int ntopics;
	Topic topics[FLEXIBLE_ARRAY_MEMBER];
};

/* With no topic, this only asks for the brokers. */
static rd_kafka_resp_err_t
count_partitions(rd_kafka_t *handle, rd_kafka_topic_t *topic, int *count)
{
	const rd_kafka_metadata_t *metadata;
	rd_kafka_resp_err_t error = rd_kafka_metadata(handle, 0, topic, &metadata, DESCRIBE_TIMEOUT_MS);

	if (error)
		return error;
	if (topic && metadata->topic_cnt == 1)
	{
		error = metadata->topics[0].err;
		*count = metadata->topics[0].partition_cnt;
	}
	rd_kafka_metadata_destroy(metadata);
	return error;
}

/* NULL if no broker answered.  The library reports that as an error of its own if it lasts. */
static Description *
describe(const KafkaClient *client)
{
	Description *found = calloc(1, sizeof(Description) + (client->ntopics + 1) * sizeof(int));
	char *cluster_id;

	for (int i = 0; found && !found->error && i < Max(client->ntopics, 1); i++)
		found->error =
			count_partitions(client->handle, client->ntopics ? client->topics[i].handle : NULL,
							 &found->partitions[i]);
	if (!found || found->error == RD_KAFKA_RESP_ERR__TIMED_OUT ||
		found->error == RD_KAFKA_RESP_ERR__TRANSPORT ||
		found->error == RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE)
	{
		free(found);
		return NULL;
	}
	cluster_id = rd_kafka_clusterid(client->handle, DESCRIBE_TIMEOUT_MS);
	if (cluster_id)
		strlcpy(found->cluster_id, cluster_id, sizeof(found->cluster_id));
	rd_kafka_mem_free(client->handle, cluster_id);
	return found;
}

static void
destroy(KafkaClient *client)
{
	for (int i = 0; i < client->ntopics && client->topics[i].handle; i++)
	{
		const Topic *topic = &client->topics[i];

		if (rd_kafka_type(client->handle) == RD_KAFKA_CONSUMER)
			for (int partition = 0; partition < topic->partitions; partition++)
				(void) rd_kafka_consume_stop(topic->handle, partition);
		rd_kafka_topic_destroy(topic->handle);
	}
	if (client->queue)
	{
		rd_kafka_queue_io_event_enable(client->queue, -1, NULL, 0);
		rd_kafka_queue_destroy(client->queue);
	}
	if (client->handle)
		rd_kafka_destroy_flags(client->handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
	close(client->pipe[0]);
	close(client->pipe[1]);
	(void) pthread_cond_destroy(&client->closed);
	(void) pthread_mutex_destroy(&client->lock);
	free(client->description);
	free(client);
}

/* Leave a description for the worker, and sleep; returns whether the client is still open. */
static bool
report_and_sleep(KafkaClient *client, Description *description)
{
	struct timespec until = {time(NULL) + (description ? DESCRIBE_AGAIN_SECONDS : 1)};
	bool is_open;

	(void) pthread_mutex_lock(&client->lock);
	if (description)
	{
		free(client->description);
		client->description = description;
		(void) !write(client->pipe[1], "", 1);
	}
	while (!client->is_closed &&
		   pthread_cond_timedwait(&client->closed, &client->lock, &until) == 0)
		;
	is_open = !client->is_closed;
	(void) pthread_mutex_unlock(&client->lock);
	return is_open;
}

static void *
attend(void *client)
{
	while (report_and_sleep(client, describe(client)))
		;
	destroy(client);
	return NULL;
}

static void
fail(KafkaClient *client, const char *what, rd_kafka_resp_err_t error)
{
	char why[256];

	if (client->has_failed)
		return;
	client->has_failed = true;
	snprintf(why, sizeof(why), "%s: %s", what, rd_kafka_err2str(error));
	client->handlers.failed(client->arg, why);
}

static void
take_description(KafkaClient *client)
{
	Description *description;

	(void) pthread_mutex_lock(&client->lock);
	description = client->description;
	client->description = NULL;
	(void) pthread_mutex_unlock(&client->lock);
	if (description && description->error)
		fail(client, "could not use the topic", description->error);
	else if (description && !client->has_failed)
	{
		for (int i = 0; i < client->ntopics; i++)
			client->topics[i].partitions =
				Max(client->topics[i].partitions, description->partitions[i]);
		client->handlers.described(client->arg, description->cluster_id, description->partitions);
	}
	free(description);
}

/* The library gets over the loss of some brokers by itself. */
static void
take_error(KafkaClient *client, rd_kafka_event_t *event)
{
	rd_kafka_resp_err_t error = rd_kafka_event_error(event);

	if (rd_kafka_event_error_is_fatal(event))
		fail(client, "librdkafka gave up", error);
	else if (error == RD_KAFKA_RESP_ERR__AUTHENTICATION)
		fail(client, "could not log in to a broker", error);
	else if (error == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
		fail(client, "could not reach any broker", client->cause ? client->cause : error);
	else
		client->cause = error;
}

/* A consumer's error about one partition goes where its records do. */
static bool
pass_partition_error(KafkaClient *client, rd_kafka_event_t *event)
{
	rd_kafka_topic_partition_t *place = rd_kafka_event_topic_partition(event);
	rd_kafka_message_t message = {.err = rd_kafka_event_error(event)};

	if (!place)
		return false;
	for (int i = 0; i < client->ntopics; i++)
		if (strcmp(rd_kafka_topic_name(client->topics[i].handle), place->topic) == 0)
			message.rkt = client->topics[i].handle;
	message.partition = place->partition;
	message.offset = place->offset;
	rd_kafka_topic_partition_destroy(place);
	if (message.rkt)
		client->handlers.message(client->arg, &message);
	return message.rkt != NULL;
}

/* Returns whether more may be waiting.  The library writes to the pipe only when none was. */
static bool
take_events(KafkaClient *client)
{
	size_t bytes = 0;

	for (int count = 0; count < TURN_MESSAGES && bytes < TURN_BYTES; count++)
	{
		rd_kafka_event_t *event = client->has_failed ? NULL : rd_kafka_queue_poll(client->queue, 0);
		const rd_kafka_message_t *message;

		if (!event)
			return false;
		if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_ERROR &&
			!pass_partition_error(client, event))
			take_error(client, event);
		while ((message = rd_kafka_event_message_next(event)))
		{
			bytes += message->len;
			client->handlers.message(client->arg, message);
		}
		rd_kafka_event_destroy(event);
	}
	return true;
}

static void
on_ready(Watcher *watcher, pgsocket socket, int events)
{
	KafkaClient *client = (KafkaClient *) watcher;
	char signals[64];

	if (watcher->is_paused)
		return;
	while (read(client->pipe[0], signals, sizeof(signals)) > 0)
		;
	take_description(client);
	if (take_events(client))
		watcher->due = 0;
	if (client->handlers.caught_up)
		client->handlers.caught_up(client->arg);
}

/*
 * exit() would free OpenSSL's state under the threads that still use it, and a crash of a worker
 * restarts the server.  All that concerns shared memory and files is done before this is called.
 */
static void
exit_at_once(int code, Datum arg)
{
	(void) fflush(NULL);
	_exit(code);
}

/* The library's log lines and its messages name hosts, so there are none. */
static bool
start_client(KafkaClient *client, rd_kafka_type_t type, rd_kafka_conf_t *conf, List *topics)
{
	char ignored[512];
	pthread_t attendant;

	rd_kafka_conf_set_log_cb(conf, NULL);
	rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_ERROR | RD_KAFKA_EVENT_DR);
	client->handle = rd_kafka_new(type, conf, ignored, sizeof(ignored));
	if (!client->handle)
	{
		rd_kafka_conf_destroy(conf);
		return false;
	}
	client->queue = rd_kafka_queue_get_main(client->handle);
	rd_kafka_queue_io_event_enable(client->queue, client->pipe[1], "", 1);
	for (int i = 0; i < client->ntopics; i++)
	{
		client->topics[i].handle = rd_kafka_topic_new(client->handle, list_nth(topics, i), NULL);
		if (!client->topics[i].handle)
			return false;
	}
	if (pthread_create(&attendant, NULL, attend, client) != 0)
		return false;
	(void) pthread_detach(attendant);
	return true;
}

KafkaClient *
kafka_open(rd_kafka_type_t type, Jsonb *options, List *topics, const char *const *defaults,
		   const char *const *fixed, const KafkaHandlers *handlers, void *arg)
{
	static bool has_threads;
	rd_kafka_conf_t *conf = kafka_configure(options, defaults, fixed);
	KafkaClient *client = calloc(1, sizeof(KafkaClient) + list_length(topics) * sizeof(Topic));
	sigset_t signals;
	bool started;

	if (!client || pipe(client->pipe) != 0)
	{
		rd_kafka_conf_destroy(conf);
		free(client);
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_RESOURCES),
				errmsg("could not begin to connect to Kafka: %m"));
	}
	if (!has_threads)
		on_proc_exit(exit_at_once, (Datum) 0);
	has_threads = true;
	(void) pg_set_noblock(client->pipe[0]);
	(void) pg_set_noblock(client->pipe[1]);
	(void) pthread_mutex_init(&client->lock, NULL);
	(void) pthread_cond_init(&client->closed, NULL);
	client->handlers = *handlers;
	client->arg = arg;
	client->ntopics = list_length(topics);
	signals = signals_block();
	started = start_client(client, type, conf, topics);
	signals_restore(&signals);
	if (!started)
	{
		destroy(client);
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("librdkafka could not start; check that the properties in \"config\" fit "
					   "together, and its certificates and keys"));
	}
	loop_add(&client->watcher, on_ready);
	loop_watch(&client->watcher, client->pipe[0], WL_SOCKET_READABLE);
	client->watcher.due = 0;
	return client;
}

rd_kafka_t *
kafka_handle(const KafkaClient *client)
{
	return client->handle;
}

rd_kafka_topic_t *
kafka_topic(const KafkaClient *client, int index)
{
	Assert(index < client->ntopics);
	return client->topics[index].handle;
}

rd_kafka_queue_t *
kafka_queue(const KafkaClient *client)
{
	return client->queue;
}

void
kafka_pause(KafkaClient *client, bool is_paused)
{
	if (client->watcher.is_paused && !is_paused)
		client->watcher.due = 0;
	loop_pause(&client->watcher, is_paused);
}

void
kafka_close(KafkaClient *client)
{
	loop_remove(&client->watcher);
	(void) pthread_mutex_lock(&client->lock);
	client->is_closed = true;
	(void) pthread_cond_signal(&client->closed);
	(void) pthread_mutex_unlock(&client->lock);
}
