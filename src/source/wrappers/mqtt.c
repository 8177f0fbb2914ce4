/*
 * mqtt.c
 *	  The wrapper "mqtt": JSON messages from a broker's topics.
 *
 * Every answer to the broker waits until what came before it has committed, so the broker keeps a
 * message until its row is safe.  A source counts as connected once its subscriptions are
 * confirmed.
 *
 * With a client_id the broker keeps a session, and the position is our side of it.  After a line
 * with the format's number, it has these lines:
 *
 *	  m ID DIGEST	a message of QoS 2 that is written, and that the broker has not released yet
 *	  u FILTER		a subscription of an earlier definition, which the session may still have
 *
 * The first commit with the rows, which is why such a message is written once however often it
 * comes. The digest tells it from a later message with the same id, should the position be from a
 * backup.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "fmgr.h"
#include "mb/pg_wchar.h"
#include "utils/hsearch.h"

#include "net/clients/mqtt_client.h"
#include "source/wrapper.h"

PG_MODULE_MAGIC;

#define POSITION_FORMAT "1\n"
#define SUBSCRIPTION_REFUSED 0x80

/* Each has a packet id of its own, and so have as many that are to be ended. */
#define MAX_FILTERS 10000

/* A message of QoS 2 between its PUBLISH and its PUBREL. */
typedef struct Unreleased
{
	uint16 id;
	uint32 digest;
} Unreleased;

typedef struct Session
{
	Link *link;
	MqttClient *client;
	int qos;
	bool is_kept;	 /* by the broker, while we are away */
	bool is_resumed; /* and so may have subscriptions that we do not want */
	List *filters;	 /* in UTF-8, as are the old ones */
	List *old_filters;
	char *old_lines; /* of the position, until the broker has ended those subscriptions */
	int unconfirmed; /* requests to subscribe or unsubscribe */
	HTAB *unreleased;
	bool position_changed;
	StringInfoData answers; /* packets that wait for the commit */
	StringInfoData topic;	/* of the message at hand */
} Session;

static char *
in_utf8(const char *text, size_t length)
{
	return pg_server_to_any(pnstrdup(text, length), (int) length, PG_UTF8);
}

static List *
filters_option(Jsonb *options)
{
	const char *hint = "Give a topic filter, or an array of up to 10,000.";
	List *filters = option_list(options, "topic", hint);
	ListCell *cell;

	if (!filters)
		(void) option_required(options, "mqtt", "topic");
	foreach(cell, filters)
	{
		lfirst(cell) = in_utf8(lfirst(cell), strlen(lfirst(cell)));
		if (!mqtt_filter_is_valid(lfirst(cell)) || list_length(filters) > MAX_FILTERS)
			option_refuse("topic", hint);
	}
	return filters;
}

static void
check(DataSource *source)
{
	(void) mqtt_settings(source->options);
	(void) filters_option(source->options);
}

/* A session is the client_id's, by whichever name or port the broker is reached. */
static char *
carry_on(const DataSource *old, const DataSource *new, char *position)
{
	StringInfoData longer;
	ListCell *cell;

	if (!option_value(new->options, "client_id") ||
		!option_is_same(old->options, new->options, "client_id"))
		return NULL;
	if (option_is_same(old->options, new->options, "topic"))
		return position;
	initStringInfo(&longer);
	appendStringInfoString(&longer, position ? position : POSITION_FORMAT);
	foreach(cell, option_list(old->options, "topic", ""))
		appendStringInfo(&longer, "u %s\n", (char *) lfirst(cell));
	return longer.data;
}

static bool
has_filter(List *filters, const char *filter)
{
	ListCell *cell;

	foreach(cell, filters)
		if (strcmp(lfirst(cell), filter) == 0)
			return true;
	return false;
}

static void
read_position(Session *session, const char *position)
{
	StringInfoData old_lines;

	initStringInfo(&old_lines);
	for (const char *line = wrapper_position(position, POSITION_FORMAT); *line;
		 line += strcspn(line, "\n") + 1)
	{
		char *rest;

		if (line[0] == 'm')
		{
			uint16 id = (uint16) strtoul(line + 2, &rest, 10);
			Unreleased *message = hash_search(session->unreleased, &id, HASH_ENTER, NULL);

			message->digest = (uint32) strtoul(rest, NULL, 16);
			continue;
		}
		appendBinaryStringInfo(&old_lines, line, (int) strcspn(line, "\n") + 1);
		rest = in_utf8(line + 2, strcspn(line + 2, "\n"));
		if (!has_filter(session->filters, rest) && !has_filter(session->old_filters, rest))
			session->old_filters = lappend(session->old_filters, rest);
	}
	session->old_lines = old_lines.data;
}

static void
on_caught_up(void *arg)
{
	Session *session = arg;
	StringInfoData position;
	HASH_SEQ_STATUS scan;
	const Unreleased *message;

	if (!session->position_changed || !session->is_kept)
		return;
	initStringInfo(&position);
	appendStringInfo(&position, POSITION_FORMAT "%s", session->old_lines);
	hash_seq_init(&scan, session->unreleased);
	while ((message = hash_seq_search(&scan)))
		appendStringInfo(&position, "m %d %x\n", message->id, message->digest);
	link_set_position(session->link, position.data);
	pfree(position.data);
	session->position_changed = false;
}

static void
forget_unreleased(Session *session)
{
	HASH_SEQ_STATUS scan;
	const Unreleased *message;

	hash_seq_init(&scan, session->unreleased);
	while ((message = hash_seq_search(&scan)))
	{
		(void) hash_search(session->unreleased, &message->id, HASH_REMOVE, NULL);
		session->position_changed = true;
	}
}

/* The new subscriptions come first, so that a topic which both have is never without one. */
static void
on_connected(void *arg, bool has_session)
{
	Session *session = arg;
	StringInfo out = mqtt_output(session->client);
	ListCell *cell;

	session->is_resumed = has_session;
	if (!has_session)
		forget_unreleased(session);
	foreach(cell, session->filters)
		mqtt_write_subscribe(out, ++session->unconfirmed, lfirst(cell), session->qos);
	foreach(cell, session->old_filters)
		mqtt_write_unsubscribe(out, ++session->unconfirmed, lfirst(cell));
}

static void
take_confirmation(Session *session, const MqttPacket *packet)
{
	if (packet->type == MQTT_SUBACK && (uint8) packet->payload[0] >= SUBSCRIPTION_REFUSED)
		link_fail(session->link, "the broker refused the subscription");
	if (--session->unconfirmed != 0)
		return;
	session->position_changed |= session->old_lines[0] != '\0';
	session->old_lines[0] = '\0';
	link_connected(session->link);
}

static void
answer(Session *session, MqttType type, uint16 id)
{
	mqtt_write_short(&session->answers, type, id);
	link_await_commit(session->link);
}

/*
 * A resumed session may hold messages and subscriptions of an earlier definition.  Brokers give
 * filters that begin with '$' meanings of their own, such as "$share/group/topic".
 */
static bool
is_wanted(const Session *session, const char *topic)
{
	ListCell *cell;

	if (!session->is_resumed)
		return true;
	foreach(cell, session->filters)
	{
		const char *filter = lfirst(cell);

		if (filter[0] == '$' || mqtt_filter_matches(filter, topic))
			return true;
	}
	return false;
}

/* Note a message of QoS 2; has it come before? */
static bool
is_repeated(Session *session, const MqttPacket *packet)
{
	uint32 digest =
		hash_combine(hash_bytes((const uint8 *) packet->topic, packet->topic_length),
					 hash_bytes((const uint8 *) packet->payload, packet->payload_length));
	bool is_known;
	Unreleased *message = hash_search(session->unreleased, &packet->id, HASH_ENTER, &is_known);

	if (is_known && message->digest == digest)
		return true;
	message->digest = digest;
	session->position_changed = true;
	return false;
}

/* An empty message only clears a retained one. */
static void
take_message(Session *session, const MqttPacket *packet)
{
	Message message = {.kind = packet->is_too_long ? MESSAGE_TOO_LONG : MESSAGE_JSON,
					   .length = packet->payload_length,
					   .data = packet->payload,
					   .is_repeatable = session->is_kept && packet->qos > 0};

	(void) link_heard(session->link, packet->payload_length);
	if (packet->qos > 0)
		answer(session, packet->qos == 1 ? MQTT_PUBACK : MQTT_PUBREC, packet->id);
	if (packet->qos == 2 && is_repeated(session, packet))
		return;
	resetStringInfo(&session->topic);
	appendBinaryStringInfo(&session->topic, packet->topic, packet->topic_length);
	message.topic = session->topic.data;
	if ((message.length > 0 || packet->is_too_long) && is_wanted(session, message.topic))
		link_message(session->link, &message);
}

/* After PUBCOMP the broker may use the id again, so it must be gone from the position by then. */
static void
on_packet(void *arg, const MqttPacket *packet)
{
	Session *session = arg;

	if (packet->type == MQTT_PUBLISH)
		take_message(session, packet);
	else if (packet->type == MQTT_PUBREL)
	{
		(void) hash_search(session->unreleased, &packet->id, HASH_REMOVE, NULL);
		session->position_changed = true;
		answer(session, MQTT_PUBCOMP, packet->id);
	}
	else if (packet->type == MQTT_SUBACK || packet->type == MQTT_UNSUBACK)
		take_confirmation(session, packet);
}

static void
on_failed(void *session, const char *why)
{
	link_fail(((Session *) session)->link, why);
}

static void *
open_session(Link *link, const DataSource *source, const char *position)
{
	static const MqttHandlers handlers = {on_connected, on_packet, on_caught_up, on_failed};
	HASHCTL table = {
		.keysize = sizeof(uint16), .entrysize = sizeof(Unreleased), .hcxt = CurrentMemoryContext};
	MqttSettings settings = mqtt_settings(source->options);
	Session *session = palloc(sizeof(Session));

	settings.keeps_session = settings.client_id != NULL;
	settings.limit = MAX_MESSAGE_BYTES;
	*session = (Session){
		.link = link,
		.qos = settings.qos,
		.is_kept = settings.keeps_session,
		.filters = filters_option(source->options),
		.unreleased =
			hash_create("tornado unreleased", 64, &table, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT),
	};
	initStringInfo(&session->answers);
	initStringInfo(&session->topic);
	read_position(session, position);
	session->client = mqtt_open(&settings, &handlers, session);
	return session;
}

static void
pause_session(void *session, bool is_paused)
{
	mqtt_pause(((Session *) session)->client, is_paused);
}

static void
send_answers(void *connection)
{
	Session *session = connection;

	appendBinaryStringInfo(mqtt_output(session->client), session->answers.data,
						   session->answers.len);
	resetStringInfo(&session->answers);
	mqtt_flush(session->client);
}

static void
close_session(void *session)
{
	mqtt_close(((Session *) session)->client);
}

const Wrapper *
tornado_wrapper(void)
{
	static const char *const options[] = {MQTT_OPTIONS, "topic", NULL};
	static const Wrapper wrapper = {
		.version = WRAPPER_VERSION,
		.options = options,
		.files = 1,
		.check = check,
		.carry_on = carry_on,
		.open = open_session,
		.pause = pause_session,
		.committed = send_answers,
		.close = close_session,
	};

	return &wrapper;
}
