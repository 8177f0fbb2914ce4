/*
 * mqtt.c
 *	  The wrapper "mqtt": JSON messages from a broker's topics, with libmosquitto.
 *
 * libmosquitto would wait for a host name to be looked up, so that is done first, and it is given
 * one address after the other.  A source counts as connected once its subscription is confirmed.
 */
#include "postgres.h"

#include <mosquitto.h>

#include "fmgr.h"
#include "lib/ilist.h"
#include "mb/pg_wchar.h"
#include "storage/latch.h"
#include "utils/timestamp.h"

#include "source/wrapper.h"
#include "source/wrappers/resolve.h"

PG_MODULE_MAGIC;

#define KEEPALIVE_SECONDS 30
#define UPKEEP_MS 1000
#define SUBSCRIPTION_REFUSED 0x80

/* Read in one go, before the other sources have their turn. */
#define MAX_PACKETS 2000

/* The texts are in UTF-8. */
typedef struct Settings
{
	char *host;
	int port;
	char **topics;
	int ntopics;
	int qos;
	bool tls;
	char *client_id;
	char *username;
	char *password;
} Settings;

typedef struct Session
{
	dlist_node node;
	Link *link;
	Settings settings;
	Lookup *lookup;
	const struct addrinfo *untried;
	struct mosquitto *client; /* NULL while the host is looked up */
	pgsocket watched;
	bool answered; /* by a broker, so that no other address is tried */
	bool has_more; /* TLS may hold what the socket no longer shows */
} Session;

static dlist_head sessions = DLIST_STATIC_INIT(sessions);
static TimestampTz due;

static char *
in_utf8(char *text)
{
	return text ? pg_server_to_any(text, (int) strlen(text), PG_UTF8) : NULL;
}

static void
read_topics(Settings *settings, const DataSource *source)
{
	const char *hint = "Give a topic filter, or an array of them.";
	const JsonbValue *value = option_value(source, "topic");
	JsonbContainer *array = value && value->type == jbvBinary ? value->val.binary.data : NULL;

	if (array && (!JsonContainerIsArray(array) || JsonContainerSize(array) == 0))
		option_refuse("topic", hint);
	settings->ntopics = array ? (int) JsonContainerSize(array) : 1;
	settings->topics = palloc(sizeof(char *) * settings->ntopics);
	for (int i = 0; i < settings->ntopics; i++)
	{
		const JsonbValue *element = array ? getIthJsonbValueFromContainer(array, i) : NULL;
		char *topic;

		if (element && element->type != jbvString)
			option_refuse("topic", hint);
		topic = in_utf8(element ? pnstrdup(element->val.string.val, element->val.string.len)
								: option_required(source, "topic"));
		if (topic[0] == '\0' || mosquitto_sub_topic_check(topic) != MOSQ_ERR_SUCCESS ||
			mosquitto_validate_utf8(topic, (int) strlen(topic)) != MOSQ_ERR_SUCCESS)
			option_refuse("topic", hint);
		settings->topics[i] = topic;
	}
}

static Settings
read_settings(const DataSource *source)
{
	bool tls = option_flag(source, "tls");
	Settings settings = {
		.host = option_required(source, "host"),
		.port = option_integer(source, "port", tls ? 8883 : 1883, 1, PG_UINT16_MAX),
		.qos = option_integer(source, "qos", 1, 0, 2),
		.tls = tls,
		.client_id = in_utf8(option_text(source, "client_id", NULL)),
		.username = in_utf8(option_text(source, "username", NULL)),
		.password = in_utf8(option_text(source, "password", NULL)),
	};

	if (strpbrk(settings.host, "/@ "))
		option_refuse("host", "Give a host name or an address, not a URL.");
	if (settings.client_id && settings.client_id[0] == '\0')
		option_refuse("client_id", "Leave it out to have one made up.");
	if (settings.password && !settings.username)
		option_refuse("password", "Give a username with it.");
	read_topics(&settings, source);
	return settings;
}

static void
check(DataSource *source)
{
	(void) read_settings(source);
}

static void
fail(const Session *session, const char *what, const char *why)
{
	char message[256];

	snprintf(message, sizeof(message), "%s: %s", what, why);
	link_fail(session->link, message);
}

static void
on_connect(struct mosquitto *client, void *arg, int refusal)
{
	Session *session = arg;
	const Settings *settings = &session->settings;
	int status;

	session->answered = true;
	if (refusal != 0)
	{
		link_fail(session->link, mosquitto_connack_string(refusal));
		return;
	}
	status = mosquitto_subscribe_multiple(client, NULL, settings->ntopics, settings->topics,
										  settings->qos, 0, NULL);
	if (status != MOSQ_ERR_SUCCESS)
		fail(session, "could not subscribe", mosquitto_strerror(status));
}

static void
on_subscribe(struct mosquitto *client, void *arg, int id, int count, const int *granted)
{
	const Session *session = arg;

	for (int i = 0; i < count; i++)
		if (granted[i] >= SUBSCRIPTION_REFUSED)
			link_fail(session->link, "the broker refused the subscription");
	link_connected(session->link);
}

/* An empty message only clears a retained one. */
static void
on_message(struct mosquitto *client, void *arg, const struct mosquitto_message *message)
{
	const Session *session = arg;

	(void) link_heard(session->link, message->payloadlen);
	if (message->payloadlen > MAX_MESSAGE_BYTES)
		link_skip_too_long(session->link);
	else if (message->payloadlen > 0)
		link_message(session->link, MESSAGE_JSON, message->payload, message->payloadlen);
}

static void
watch(Session *session, pgsocket socket, int events)
{
	if (session->watched != socket)
		link_watch(session->link, session->watched, 0);
	session->watched = socket;
	if (socket != PGINVALID_SOCKET)
		link_watch(session->link, socket, events);
}

/* With a name of its own, the client has the broker keep what comes while it is away. */
static int
create_client(Session *session)
{
	const Settings *settings = &session->settings;
	struct mosquitto *client = mosquitto_new(settings->client_id, !settings->client_id, session);
	int status;

	session->client = client;
	if (!client)
		return MOSQ_ERR_ERRNO;
	mosquitto_connect_callback_set(client, on_connect);
	mosquitto_subscribe_callback_set(client, on_subscribe);
	mosquitto_message_callback_set(client, on_message);
	status = mosquitto_username_pw_set(client, settings->username, settings->password);
	if (status == MOSQ_ERR_SUCCESS && settings->tls)
		status = mosquitto_int_option(client, MOSQ_OPT_TLS_USE_OS_CERTS, 1);
	return status;
}

/* A certificate is checked against what the library is given, so with TLS that is the name. */
static int
connect_next(Session *session)
{
	const Settings *settings = &session->settings;
	char address[NI_MAXHOST];
	int status;

	watch(session, PGINVALID_SOCKET, 0);
	mosquitto_destroy(session->client);
	status = create_client(session);
	if (getnameinfo(session->untried->ai_addr, session->untried->ai_addrlen, address,
					sizeof(address), NULL, 0, NI_NUMERICHOST) != 0)
		status = MOSQ_ERR_EAI;
	session->untried = settings->tls ? NULL : session->untried->ai_next;
	if (status != MOSQ_ERR_SUCCESS)
		return status;
	return mosquitto_connect_async(session->client, settings->tls ? settings->host : address,
								   settings->port, KEEPALIVE_SECONDS);
}

/* Go on from the result of a call of the library, which may have closed its socket. */
static void
proceed(Session *session, int status)
{
	while (status != MOSQ_ERR_SUCCESS && !session->answered && session->untried)
		status = connect_next(session);
	if (status == MOSQ_ERR_SUCCESS && mosquitto_socket(session->client) == PGINVALID_SOCKET)
		status = MOSQ_ERR_CONN_LOST;
	if (status != MOSQ_ERR_SUCCESS)
	{
		fail(session, session->answered ? "lost the broker" : "could not connect to the broker",
			 mosquitto_strerror(status));
		session->has_more = false;
		watch(session, PGINVALID_SOCKET, 0);
		return;
	}
	watch(session, mosquitto_socket(session->client),
		  WL_SOCKET_READABLE | (mosquitto_want_write(session->client) ? WL_SOCKET_WRITEABLE : 0));
}

static void
take_addresses(Session *session)
{
	const char *why;

	if (!lookup_answer(session->lookup, &session->untried, &why))
		return;
	if (session->untried)
		proceed(session, connect_next(session));
	else
		fail(session, "could not look up the host", why);
}

static void
exchange(Session *session)
{
	int status = MOSQ_ERR_SUCCESS;
	int packets = 0;

	/* The library reads a packet at a time, and only errno tells that there was none. */
	for (errno = 0; status == MOSQ_ERR_SUCCESS && errno != EAGAIN && packets < MAX_PACKETS;
		 packets++)
		status = mosquitto_loop_read(session->client, 1);
	session->has_more = packets == MAX_PACKETS && session->answered && session->settings.tls;
	if (session->has_more)
		due = 0;
	if (status == MOSQ_ERR_SUCCESS)
		status = mosquitto_loop_write(session->client, 1);
	proceed(session, status);
}

static void
ready(void *connection, pgsocket socket, int events)
{
	Session *session = connection;

	if (session->client)
		exchange(session);
	else
		take_addresses(session);
}

static TimestampTz
keep_time(TimestampTz now)
{
	dlist_iter each;

	if (dlist_is_empty(&sessions))
		return DT_NOEND;
	if (now < due)
		return due;
	due = TimestampTzPlusMilliseconds(now, UPKEEP_MS);
	dlist_foreach(each, &sessions)
	{
		Session *session = dlist_container(Session, node, each.cur);

		if (session->has_more && link_has_room(session->link))
			exchange(session);
		else if (session->answered)
			proceed(session, mosquitto_loop_misc(session->client));
	}
	return now;
}

static void *
open_session(Link *link, const DataSource *source, const char *position)
{
	static bool is_started;
	Session *session = palloc(sizeof(Session));

	*session =
		(Session){.link = link, .settings = read_settings(source), .watched = PGINVALID_SOCKET};
	is_started = is_started || mosquitto_lib_init() == MOSQ_ERR_SUCCESS;
	session->lookup = is_started ? lookup_start(session->settings.host) : NULL;
	if (!session->lookup)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_RESOURCES),
				errmsg("could not begin to look up the host: %m"));
	dlist_push_tail(&sessions, &session->node);
	watch(session, lookup_socket(session->lookup), WL_SOCKET_READABLE);
	return session;
}

static void
close_session(void *connection)
{
	Session *session = connection;

	if (session->answered)
		(void) mosquitto_disconnect(session->client);
	mosquitto_destroy(session->client);
	lookup_end(session->lookup);
	dlist_delete(&session->node);
}

const Wrapper *
tornado_wrapper(void)
{
	static const char *const options[] = {"host",	   "port",	   "topic",	   "qos", "tls",
										  "client_id", "username", "password", NULL};
	static const Wrapper wrapper = {
		.version = WRAPPER_VERSION,
		.options = options,
		.files = 4, /* the socket, a pair of the library's, and the lookup's */
		.check = check,
		.open = open_session,
		.ready = ready,
		.close = close_session,
		.keep_time = keep_time,
	};

	return &wrapper;
}
