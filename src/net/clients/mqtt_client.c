/*
 * mqtt_client.c
 *	  A connection to an MQTT broker, in the event loop.
 *
 * The C libraries for MQTT acknowledge a message as they read it, long before its row could commit.
 * So the few packets of a client are our own, and libcurl supplies the rest: it looks the host up,
 * tries its addresses and does TLS, without blocking, and then hands the connection over.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "mb/pg_wchar.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "net/clients/mqtt_client.h"
#include "net/clients/transfer.h"

#define KEEP_ALIVE_SECONDS 30
#define PING_MS (KEEP_ALIVE_SECONDS * 1000 / 2)

/* A broker is given up when it has sent nothing, and taken nothing but pings, for so many pings. */
#define MAX_QUIET_PINGS 3

#define FAREWELL_MS 1000

#define READ_BYTES (64 * 1024)

/* Read in one go, before the other connections have their turn. */
#define TURN_BYTES (1024 * 1024)

typedef enum ClientState
{
	CLIENT_CONNECTING,
	CLIENT_LOGGING_IN,
	CLIENT_CONNECTED,
	CLIENT_FAILED,
	CLIENT_CLOSING
} ClientState;

struct MqttClient
{
	Transfer transfer;
	Watcher watcher; /* of the socket, once libcurl has made it */
	MemoryContext context;
	MqttHandlers handlers;
	void *arg;
	ClientState state;
	curl_socket_t socket;
	bool is_paused;
	TimestampTz ping_at; /* or, while closing, when to stop waiting */
	int quiet_pings;

	int limit;
	StringInfoData input;
	int unwanted; /* the bytes yet to come of a payload beyond the limit */

	/* TLS wants to be given the same bytes again after a wait, so "sending" is never added to. */
	StringInfoData output;
	StringInfoData sending;
};

static char *
string_option(Jsonb *options, const char *name)
{
	char *text = option_text(options, name, NULL);

	text = text ? pg_server_to_any(text, (int) strlen(text), PG_UTF8) : NULL;
	if (text && strlen(text) > MQTT_MAX_STRING)
		option_refuse(name, "Give at most 65,535 bytes.");
	return text;
}

MqttSettings
mqtt_settings(Jsonb *options)
{
	bool tls = option_flag(options, "tls");
	MqttSettings settings = {
		.host = option_required(options, "mqtt", "host"),
		.port = option_integer(options, "port", tls ? 8883 : 1883, 1, PG_UINT16_MAX),
		.qos = option_integer(options, "qos", 1, 0, 2),
		.tls = tls,
		.certificate = option_text(options, "certificate", NULL),
		.client_id = string_option(options, "client_id"),
		.username = string_option(options, "username"),
		.password = string_option(options, "password"),
	};
	const char *colon = strchr(settings.host, ':');

	if (strpbrk(settings.host, "/@?# ") || (colon && !strchr(colon + 1, ':')))
		option_refuse("host", "Give a host name or an address, without a scheme or a port.");
	if (settings.certificate && !tls)
		option_refuse("certificate", "Set \"tls\" to true with it.");
	if (settings.client_id && settings.client_id[0] == '\0')
		option_refuse("client_id", "Leave it out to have one made up.");
	if (settings.password && !settings.username)
		option_refuse("password", "Give a username with it.");
	return settings;
}

static void
fail(MqttClient *client, const char *why)
{
	ClientState was = client->state;
	char message[256];

	client->state = CLIENT_FAILED;
	if (was == CLIENT_FAILED || was == CLIENT_CLOSING)
		return;
	snprintf(message, sizeof(message), "%s: %s",
			 was == CLIENT_CONNECTED ? "lost the broker" : "could not connect to the broker", why);
	client->handlers.failed(client->arg, message);
}

static void
destroy(MqttClient *client)
{
	loop_remove(&client->watcher);
	transfer_close(&client->transfer);
	MemoryContextDelete(client->context);
}

static void
take_connack(MqttClient *client, const MqttPacket *packet)
{
	static const char *const refusals[] = {"it does not speak MQTT 3.1.1",
										   "it refused the client_id", "it is unavailable",
										   "bad username or password", "not authorised"};
	uint8 code = packet->payload[1];

	if (code != 0)
	{
		fail(client, code <= lengthof(refusals) ? refusals[code - 1] : "it refused the client");
		return;
	}
	client->state = CLIENT_CONNECTED;
	client->handlers.connected(client->arg, packet->payload[0] & 1);
}

/* Hand on the whole packets of the input, and keep the rest. */
static void
take_packets(MqttClient *client)
{
	StringInfo input = &client->input;
	int done = client->unwanted;

	while (done < input->len && client->state != CLIENT_FAILED)
	{
		MqttPacket packet;
		int size = mqtt_read(input->data + done, input->len - done, client->limit, &packet);

		if (size == MQTT_INCOMPLETE)
			break;
		if (size == MQTT_MALFORMED ||
			(packet.type == MQTT_CONNACK) != (client->state == CLIENT_LOGGING_IN))
			fail(client, "it sent something that is not MQTT 3.1.1");
		else if (packet.type == MQTT_CONNACK)
			take_connack(client, &packet);
		else if (packet.type != MQTT_PINGRESP)
			client->handlers.packet(client->arg, &packet);
		done += Max(size, 0);
	}
	client->unwanted = Max(done - input->len, 0);
	input->len = Max(input->len - done, 0);
	if (done > 0 && input->len > 0)
		memmove(input->data, input->data + done, input->len);
}

/* Returns whether more may be waiting, which with TLS the socket need not show. */
static bool
receive(MqttClient *client)
{
	CURLcode result = CURLE_OK;
	size_t total = 0;
	size_t length = 1;

	while (result == CURLE_OK && length > 0 && total < TURN_BYTES)
	{
		enlargeStringInfo(&client->input, READ_BYTES);
		result = curl_easy_recv(client->transfer.easy, client->input.data + client->input.len,
								READ_BYTES, &length);
		length = result == CURLE_OK ? length : 0;
		client->input.len += client->state == CLIENT_CLOSING ? 0 : (int) length;
		total += length;
	}
	if (total > 0 && client->state != CLIENT_CLOSING)
	{
		client->quiet_pings = 0;
		take_packets(client);
		if (client->state != CLIENT_LOGGING_IN && client->handlers.caught_up)
			client->handlers.caught_up(client->arg);
	}
	if (length == 0 && result != CURLE_AGAIN)
		fail(client, result == CURLE_OK ? "it closed the connection" : curl_easy_strerror(result));
	return length > 0;
}

void
mqtt_flush(MqttClient *client)
{
	while (client->state != CLIENT_FAILED && mqtt_unsent(client) > 0)
	{
		StringInfoData sent = client->sending;
		size_t length = 0;
		CURLcode result;

		if (sent.cursor == sent.len)
		{
			client->sending = client->output;
			client->output = sent;
			resetStringInfo(&client->output);
		}
		result =
			curl_easy_send(client->transfer.easy, client->sending.data + client->sending.cursor,
						   client->sending.len - client->sending.cursor, &length);
		if (result == CURLE_AGAIN)
			return;
		if (result != CURLE_OK)
			fail(client, curl_easy_strerror(result));
		client->sending.cursor += (int) length;

		/* A ping waits behind a long backlog, so a broker that takes that is alive. */
		if (client->sending.cursor < client->sending.len)
			client->quiet_pings = 0;
	}
}

/* The answers of a broker that is not being read cannot be missed. */
static void
keep_alive(MqttClient *client, TimestampTz now)
{
	client->ping_at = TimestampTzPlusMilliseconds(now, PING_MS);
	if (client->state != CLIENT_CONNECTED)
		return;
	if (!client->is_paused && ++client->quiet_pings > MAX_QUIET_PINGS)
		fail(client, "it no longer answers");
	else
		mqtt_write_short(&client->output, MQTT_PINGREQ, 0);
}

static void
on_ready(Watcher *watcher, pgsocket socket, int events)
{
	MqttClient *client = (MqttClient *) ((char *) watcher - offsetof(MqttClient, watcher));
	bool is_closing = client->state == CLIENT_CLOSING;
	TimestampTz now = GetCurrentTimestamp();
	bool has_more;

	if (client->socket == CURL_SOCKET_BAD)
	{
		fail(client, "libcurl could not set up the connection");
		return;
	}
	has_more = client->state != CLIENT_FAILED && !client->is_paused && receive(client);
	if (!is_closing && now >= client->ping_at)
		keep_alive(client, now);
	mqtt_flush(client);
	if (is_closing && (client->state == CLIENT_FAILED || now >= client->ping_at))
		destroy(client);
	else if (client->state == CLIENT_FAILED)
		loop_watch(watcher, client->socket, 0);
	else
	{
		loop_watch(watcher, client->socket,
				   (client->is_paused ? 0 : WL_SOCKET_READABLE) |
					   (mqtt_unsent(client) > 0 ? WL_SOCKET_WRITEABLE : 0));
		watcher->due = has_more ? now : client->ping_at;
	}
}

static void
on_connected(Transfer *transfer, CURLcode result)
{
	MqttClient *client = (MqttClient *) transfer;

	if (result != CURLE_OK)
	{
		fail(client, transfer_failure(transfer, result));
		return;
	}
	(void) curl_easy_getinfo(transfer->easy, CURLINFO_ACTIVESOCKET, &client->socket);
	client->state = CLIENT_LOGGING_IN;

	/* At once, since libcurl takes a connection that was never used for an idle one of its own. */
	on_ready(&client->watcher, PGINVALID_SOCKET, 0);
}

/* The scheme only says whether to use TLS: no request is made, and no proxy or ALPN applies. */
static bool
start_connecting(MqttClient *client, const MqttSettings *settings)
{
	bool needs_brackets = strchr(settings->host, ':') && settings->host[0] != '[';
	HttpSettings address = {
		.url = psprintf(needs_brackets ? "%s://[%s]:%d" : "%s://%s:%d",
						settings->tls ? "https" : "http", settings->host, settings->port),
		.certificate = settings->certificate,
	};
	Transfer *transfer = &client->transfer;

	return transfer_init(transfer, &address, on_connected) &&
		   curl_easy_setopt(transfer->easy, CURLOPT_CONNECT_ONLY, 1L) == CURLE_OK &&
		   curl_easy_setopt(transfer->easy, CURLOPT_PROXY, "") == CURLE_OK &&
		   curl_easy_setopt(transfer->easy, CURLOPT_SSL_ENABLE_ALPN, 0L) == CURLE_OK &&
		   transfer_start(transfer);
}

/* Every broker takes a name of up to 23 letters and digits, but not every one an empty name. */
static char *
made_up_id(void)
{
	return psprintf("tornado%016llx", (unsigned long long) pg_prng_uint64(&pg_global_prng_state));
}

MqttClient *
mqtt_open(const MqttSettings *settings, const MqttHandlers *handlers, void *arg)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "tornado mqtt", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	MqttClient *client = palloc(sizeof(MqttClient));

	Assert(settings->client_id || !settings->keeps_session);
	*client = (MqttClient){.context = context,
						   .handlers = *handlers,
						   .arg = arg,
						   .socket = CURL_SOCKET_BAD,
						   .limit = settings->limit};
	initStringInfo(&client->input);
	initStringInfo(&client->output);
	initStringInfo(&client->sending);
	mqtt_write_connect(&client->output, settings->client_id ? settings->client_id : made_up_id(),
					   settings->keeps_session, settings->username, settings->password,
					   KEEP_ALIVE_SECONDS);
	loop_add(&client->watcher, on_ready);
	if (!start_connecting(client, settings))
		client->watcher.due = 0;
	MemoryContextSwitchTo(caller);
	return client;
}

StringInfo
mqtt_output(MqttClient *client)
{
	Assert(client->state == CLIENT_CONNECTED || client->state == CLIENT_FAILED);
	client->watcher.due = 0;
	return &client->output;
}

Size
mqtt_unsent(const MqttClient *client)
{
	return (Size) client->output.len + client->sending.len - client->sending.cursor;
}

void
mqtt_pause(MqttClient *client, bool is_paused)
{
	if (client->is_paused != is_paused && client->state != CLIENT_CONNECTING)
		client->watcher.due = 0;
	client->is_paused = is_paused;
}

/*
 * Closing a socket with unread bytes resets it, and the broker might then miss the last
 * acknowledgements.  So the client goes on reading until the broker has hung up.
 */
void
mqtt_close(MqttClient *client)
{
	if (client->state != CLIENT_CONNECTED)
	{
		destroy(client);
		return;
	}
	mqtt_write_short(&client->output, MQTT_DISCONNECT, 0);
	client->state = CLIENT_CLOSING;
	client->is_paused = false;
	client->ping_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), FAREWELL_MS);
	on_ready(&client->watcher, PGINVALID_SOCKET, 0);
}
