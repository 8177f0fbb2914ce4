/*
 * kafka.c
 *	  The wrapper "kafka": JSON records from all partitions of some topics.
 *
 * A source belongs to no consumer group.  Its offsets are its position, and so commit with its
 * rows. After a line with the format's number, the position has one with the cluster's id, and one
 * of "TOPIC PARTITION OFFSET" for each partition.  Offsets count only in the cluster that they are
 * from.
 */
#include "postgres.h"

#include "fmgr.h"
#include "lib/stringinfo.h"

#include "net/clients/kafka_client.h"
#include "source/wrapper.h"

PG_MODULE_MAGIC;

#define POSITION_FORMAT "1\n"

typedef struct Topic
{
	const char *name;
	int started;	/* partitions that are being read */
	int known;		/* that have an offset */
	int64 *offsets; /* of the next record; or RD_KAFKA_OFFSET_BEGINNING or _END */
} Topic;

typedef struct Reader
{
	Link *link;
	MemoryContext context;
	KafkaClient *client;
	int64 first_offset; /* of a topic that is new to the source */
	char *cluster_id;
	bool is_described;
	bool position_changed;
	int ntopics;
	Topic topics[FLEXIBLE_ARRAY_MEMBER];
} Reader;

static List *
topics_option(Jsonb *options)
{
	const char *hint = "Give a topic's name, or an array of different ones.";
	List *topics = option_list(options, "topic", hint);
	ListCell *cell;

	if (!topics)
		(void) option_required(options, "kafka", "topic");
	foreach(cell, topics)
	{
		kafka_check_topic(lfirst(cell));
		for (int i = 0; i < foreach_current_index(cell); i++)
			if (strcmp(list_nth(topics, i), lfirst(cell)) == 0)
				option_refuse("topic", hint);
	}
	return topics;
}

static void
check(DataSource *source)
{
	kafka_check(source->options);
	(void) topics_option(source->options);
}

/* The position says itself which cluster and topics it is about. */
static char *
carry_on(const DataSource *old, const DataSource *new, char *position)
{
	return position;
}

static int64
first_offset(Jsonb *options)
{
	ListCell *cell;

	foreach(cell, option_pairs(options, "config", ""))
	{
		const char *value = lsecond((List *) lfirst(cell));

		if (strcmp(linitial((List *) lfirst(cell)), "auto.offset.reset") == 0 &&
			(pg_strcasecmp(value, "latest") == 0 || pg_strcasecmp(value, "largest") == 0 ||
			 pg_strcasecmp(value, "end") == 0))
			return RD_KAFKA_OFFSET_END;
	}
	return RD_KAFKA_OFFSET_BEGINNING;
}

/* Give the topic at least so many partitions; the new ones start at the offset. */
static void
add_partitions(const Reader *reader, Topic *topic, int count, int64 offset)
{
	if (count <= topic->known)
		return;
	topic->offsets = topic->offsets ? repalloc(topic->offsets, count * sizeof(int64))
									: MemoryContextAlloc(reader->context, count * sizeof(int64));
	while (topic->known < count)
		topic->offsets[topic->known++] = offset;
}

static void
read_position(Reader *reader, const char *position)
{
	const char *line = wrapper_position(position, POSITION_FORMAT);

	reader->cluster_id = pnstrdup(line, strcspn(line, "\n"));
	while ((line = strchr(line, '\n')) && *++line)
	{
		size_t length = strcspn(line, " ");
		char *rest;
		int partition = (int) strtol(line + length, &rest, 10);

		for (Topic *topic = reader->topics; topic < reader->topics + reader->ntopics; topic++)
		{
			if (strlen(topic->name) != length || memcmp(topic->name, line, length) != 0)
				continue;
			add_partitions(reader, topic, partition + 1, RD_KAFKA_OFFSET_BEGINNING);
			topic->offsets[partition] = strtoi64(rest, NULL, 10);
		}
	}
}

/* A source that starts at the end is connected only once it knows where that is. */
static void
on_caught_up(void *arg)
{
	Reader *reader = arg;
	StringInfoData position;
	bool is_placed = true;

	if (!reader->position_changed)
		return;
	initStringInfo(&position);
	appendStringInfo(&position, POSITION_FORMAT "%s\n", reader->cluster_id);
	for (const Topic *topic = reader->topics; topic < reader->topics + reader->ntopics; topic++)
		for (int i = 0; i < topic->known; i++)
		{
			appendStringInfo(&position, "%s %d " INT64_FORMAT "\n", topic->name, i,
							 topic->offsets[i]);
			is_placed &= topic->offsets[i] != RD_KAFKA_OFFSET_END;
		}
	link_set_position(reader->link, position.data);
	pfree(position.data);
	reader->position_changed = false;
	if (is_placed)
		link_connected(reader->link);
}

static void
note_cluster(Reader *reader, const char *cluster_id)
{
	char *id = MemoryContextStrdup(reader->context, cluster_id);

	for (char *c = id; *c; c++)
		*c = *c < ' ' || *c > '~' ? '?' : *c;
	if (id[0] == '\0' || strcmp(id, reader->cluster_id) == 0)
		return;
	for (int i = 0; i < reader->ntopics && reader->cluster_id[0] != '\0'; i++)
		reader->topics[i].known = 0;
	reader->cluster_id = id;
}

/* A partition that is added to a topic has only records that the source has not seen. */
static void
on_described(void *arg, const char *cluster_id, const int *partitions)
{
	Reader *reader = arg;

	if (!reader->is_described)
		note_cluster(reader, cluster_id);
	reader->is_described = reader->position_changed = true;
	for (int i = 0; i < reader->ntopics; i++)
	{
		Topic *topic = &reader->topics[i];

		add_partitions(reader, topic, partitions[i],
					   topic->known > 0 ? RD_KAFKA_OFFSET_BEGINNING : reader->first_offset);
		for (; topic->started < partitions[i]; topic->started++)
			if (rd_kafka_consume_start_queue(kafka_topic(reader->client, i), topic->started,
											 topic->offsets[topic->started],
											 kafka_queue(reader->client)) != 0)
				link_fail(reader->link, "librdkafka could not begin to read a partition");
	}
}

/* The library tries again after the errors that pass, and does not report those. */
static void
take_error(Reader *reader, rd_kafka_resp_err_t error, int64 *offset)
{
	char why[256];

	if (error == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET && *offset >= 0)
	{
		*offset = RD_KAFKA_OFFSET_BEGINNING;
		link_fail(reader->link, "a partition no longer has the next record, which may have been "
								"deleted unread; going on from its oldest");
		return;
	}
	snprintf(why, sizeof(why), "could not read a partition: %s", rd_kafka_err2str(error));
	link_fail(reader->link, why);
}

/* A record without a value only deletes its key from a compacted topic. */
static void
on_record(void *arg, const rd_kafka_message_t *record)
{
	Reader *reader = arg;
	const char *name = rd_kafka_topic_name(record->rkt);
	Topic *topic = reader->topics;
	int64 *offset;

	while (strcmp(topic->name, name) != 0)
		topic++;
	if (record->partition < 0 || record->partition >= topic->started)
		return;
	offset = &topic->offsets[record->partition];
	reader->position_changed = true;
	if (record->err == RD_KAFKA_RESP_ERR__PARTITION_EOF)
		*offset = *offset < 0 ? record->offset : *offset;
	else if (record->err)
		take_error(reader, record->err, offset);
	else if (link_heard(reader->link, record->len))
	{
		bool fits = record->len <= MAX_MESSAGE_BYTES;

		if (record->len > 0)
			link_message(reader->link, &(Message){.kind = fits ? MESSAGE_JSON : MESSAGE_TOO_LONG,
												  .length = fits ? (int) record->len : 0,
												  .data = record->payload,
												  .topic = topic->name,
												  .is_repeatable = true});
		*offset = record->offset + 1;
	}
}

static void
on_failed(void *reader, const char *why)
{
	link_fail(((Reader *) reader)->link, why);
}

/*
 * Once its queue is full, librdkafka before 2.2 fetches nothing for up to a second.  So the queue
 * holds about as many records as can be written in that time.
 */
static void *
open_reader(Link *link, const DataSource *source, const char *position)
{
	static const KafkaHandlers handlers = {on_described, on_record, on_caught_up, on_failed};
	static const char *const defaults[] = {"queued.min.messages",
										   "250000",
										   "fetch.wait.max.ms",
										   "100",
										   "fetch.queue.backoff.ms",
										   "10",
										   NULL};
	static const char *const fixed[] = {"auto.offset.reset",
										"error",
										"enable.partition.eof",
										"true",
										"enable.auto.commit",
										"false",
										"enable.auto.offset.store",
										"false",
										"auto.commit.enable",
										"false",
										NULL};
	List *topics = topics_option(source->options);
	Reader *reader = palloc0(sizeof(Reader) + list_length(topics) * sizeof(Topic));

	reader->link = link;
	reader->context = CurrentMemoryContext;
	reader->first_offset = first_offset(source->options);
	reader->ntopics = list_length(topics);
	for (int i = 0; i < reader->ntopics; i++)
		reader->topics[i].name = list_nth(topics, i);
	read_position(reader, position);
	reader->client =
		kafka_open(RD_KAFKA_CONSUMER, source->options, topics, defaults, fixed, &handlers, reader);
	return reader;
}

static void
pause_reader(void *reader, bool is_paused)
{
	kafka_pause(((Reader *) reader)->client, is_paused);
}

static void
close_reader(void *reader)
{
	kafka_close(((Reader *) reader)->client);
}

const Wrapper *
tornado_wrapper(void)
{
	static const char *const options[] = {KAFKA_OPTIONS, "topic", NULL};
	static const Wrapper wrapper = {
		.version = WRAPPER_VERSION,
		.options = options,
		.files = KAFKA_FILES,
		.check = check,
		.carry_on = carry_on,
		.open = open_reader,
		.pause = pause_reader,
		.close = close_reader,
	};

	return &wrapper;
}
