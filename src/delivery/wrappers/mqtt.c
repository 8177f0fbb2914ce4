/*
 * mqtt.c
 *	  The sink's wrapper "mqtt": a message for each result, to a topic that is made from it.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "delivery/sender.h"
#include "net/clients/mqtt_client.h"

/* Brokers take few unfinished messages at QoS 2 from one client; Mosquitto takes 20. */
#define WINDOW 256
#define QOS_2_WINDOW 10

#define TOPIC_HINT                                                                                 \
	"Give a topic without + and #, in which each {query} or {column} is a name in braces."

typedef struct Publisher
{
	Outlet *outlet;
	MqttClient *client;
	int qos;
	bool retain;
	Envelope *unanswered[WINDOW]; /* by packet id, less one */
	int next;					  /* where to look for a free id */
} Publisher;

static char *
in_utf8(const char *text, int length)
{
	return pg_server_to_any(pnstrdup(text, length), length, PG_UTF8);
}

/* Brokers hang up on a topic with a control character or a noncharacter. */
static bool
is_forbidden(pg_wchar code)
{
	return code < 0x20 || (code >= 0x7F && code <= 0x9F) || (code >= 0xFDD0 && code <= 0xFDEF) ||
		   (code & 0xFFFE) == 0xFFFE;
}

/* Percent-encoded where it would be more than one plain level, or begin a broker's own topic. */
static void
append_level(StringInfo topic, const char *value)
{
	const unsigned char *at = (const unsigned char *) in_utf8(value, (int) strlen(value));

	while (*at)
	{
		bool is_special = is_forbidden(utf8_to_unicode(at)) || strchr("/+#%", *at) ||
						  (*at == '$' && topic->len == 0);

		for (int left = pg_utf_mblen(at); left > 0; left--, at++)
			appendStringInfo(topic, is_special ? "%%%02X" : "%c", *at);
	}
}

/* The name "query" is the query's; without a delivery every name is "null". */
static char *
fill_topic(const char *pattern, const Delivery *delivery)
{
	StringInfoData topic;

	initStringInfo(&topic);
	for (;;)
	{
		int plain = (int) strcspn(pattern, "{}");
		const char *value = NULL;
		char *name;

		appendStringInfoString(&topic, in_utf8(pattern, plain));
		pattern += plain;
		if (*pattern == '\0')
			return topic.data;
		name = pnstrdup(pattern + 1, strcspn(pattern + 1, "{}"));
		if (*pattern != '{' || name[0] == '\0' || pattern[1 + strlen(name)] != '}')
			option_refuse("topic", TOPIC_HINT);
		pattern += strlen(name) + 2;
		if (delivery)
			value = strcmp(name, "query") == 0 ? delivery->query->name
											   : delivery_column_text(delivery, name);
		append_level(&topic, value ? value : "null");
	}
}

static char *
address(Jsonb *options, const Delivery *delivery)
{
	char *topic = fill_topic(option_required(options, "mqtt", "topic"), delivery);

	if (topic[0] == '\0' || strlen(topic) > MQTT_MAX_STRING)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the topic is empty, or longer than %d bytes", MQTT_MAX_STRING));
	return topic;
}

static Flow
check(Jsonb *options)
{
	const char *topic = address(options, NULL);

	for (const unsigned char *at = (const unsigned char *) topic; *at; at += pg_utf_mblen(at))
		if (is_forbidden(utf8_to_unicode(at)) || *at == '+' || *at == '#')
			option_refuse("topic", TOPIC_HINT);
	(void) option_flag(options, "retain");
	return (Flow){.strands = 1, .window = mqtt_settings(options).qos == 2 ? QOS_2_WINDOW : WINDOW};
}

static void
on_connected(void *publisher, bool has_session)
{
	outlet_connected(((Publisher *) publisher)->outlet);
}

/* At QoS 2 a broker may hold a message back until it is released. */
static void
on_packet(void *arg, const MqttPacket *packet)
{
	Publisher *publisher = arg;
	Envelope *envelope =
		packet->id >= 1 && packet->id <= WINDOW ? publisher->unanswered[packet->id - 1] : NULL;

	if (envelope && packet->type == MQTT_PUBREC)
		mqtt_write_short(mqtt_output(publisher->client), MQTT_PUBREL, packet->id);
	else if (envelope && (packet->type == MQTT_PUBACK || packet->type == MQTT_PUBCOMP))
	{
		publisher->unanswered[packet->id - 1] = NULL;
		outlet_delivered(publisher->outlet, envelope);
	}
}

static void
on_failed(void *publisher, const char *why)
{
	outlet_fail(((Publisher *) publisher)->outlet, why, 0);
}

/* At QoS 0 nothing would tell that a message has arrived.  A subscriber can still ask for it. */
static void *
open_publisher(Outlet *outlet, Jsonb *options)
{
	static const MqttHandlers handlers = {
		.connected = on_connected, .packet = on_packet, .failed = on_failed};
	MqttSettings settings = mqtt_settings(options);
	Publisher *publisher = palloc0(sizeof(Publisher));

	publisher->outlet = outlet;
	publisher->qos = Max(settings.qos, 1);
	publisher->retain = option_flag(options, "retain");
	publisher->client = mqtt_open(&settings, &handlers, publisher);
	return publisher;
}

static void
publish(void *connection, Envelope *envelope)
{
	Publisher *publisher = connection;
	MqttPacket message = {.type = MQTT_PUBLISH,
						  .qos = publisher->qos,
						  .retain = publisher->retain,
						  .topic = envelope->address,
						  .topic_length = (int) strlen(envelope->address),
						  .payload = envelope->body,
						  .payload_length = envelope->length};

	if (envelope->length > MQTT_MAX_PAYLOAD)
	{
		outlet_rejected(publisher->outlet, envelope, "the result is too large for MQTT");
		return;
	}

	/* The window leaves an id free. */
	while (publisher->unanswered[publisher->next])
		publisher->next = (publisher->next + 1) % WINDOW;
	publisher->unanswered[publisher->next] = envelope;
	message.id = (uint16) (publisher->next + 1);
	mqtt_write_publish(mqtt_output(publisher->client), &message);
}

static void
close_publisher(void *publisher)
{
	mqtt_close(((Publisher *) publisher)->client);
}

const Sender *
tornado_sender(void)
{
	static const char *const options[] = {MQTT_OPTIONS, "topic", "retain", NULL};
	static const Sender sender = {
		.version = SENDER_VERSION,
		.options = options,
		.files = 2, /* the socket, and one for looking the host up */
		.check = check,
		.address = address,
		.open = open_publisher,
		.send = publish,
		.close = close_publisher,
	};

	return &sender;
}
