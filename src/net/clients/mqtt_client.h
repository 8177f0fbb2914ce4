/*
 * mqtt_client.h
 *	  A connection to an MQTT broker, in the event loop: what sources and sinks share.
 *
 * It connects, logs in and keeps the connection alive.  It acknowledges nothing by itself and
 * repeats nothing: its user answers each packet, when it has made that safe.
 */
#ifndef TORNADO_MQTT_CLIENT_H
#define TORNADO_MQTT_CLIENT_H

#include "net/clients/mqtt_packet.h"
#include "net/options.h"

/* The options that mqtt_settings() reads, for a wrapper's list. */
#define MQTT_OPTIONS                                                                               \
	"host", "port", "qos", "tls", "certificate", "client_id", "username", "password"

typedef struct MqttSettings
{
	char *host;
	int port;
	int qos;
	bool tls;
	char *certificate;

	/* in UTF-8, or NULL */
	char *client_id;
	char *username;
	char *password;

	/* for the caller to change */
	bool keeps_session; /* have the broker remember the client; false, and only with a client_id */
	int limit;			/* of a payload that comes; 0 */
} MqttSettings;

/* Called from loop_wait().  They may write packets, but must not close the client. */
typedef struct MqttHandlers
{
	/* The broker has accepted the client, and may have remembered it.  Write nothing before. */
	void (*connected)(void *arg, bool has_session);

	/* Any packet but CONNACK and PINGRESP.  It does not outlast the call. */
	void (*packet)(void *arg, const MqttPacket *packet);

	/* After the packets that came together; may be NULL. */
	void (*caught_up)(void *arg);

	/* Once, and last.  The reason names no host. */
	void (*failed)(void *arg, const char *why);
} MqttHandlers;

typedef struct MqttClient MqttClient;

/* Raises an error unless the options will do. */
extern MqttSettings mqtt_settings(Jsonb *options);

/* Begin to connect; the caller limits how long that may take.  It has memory of its own. */
extern MqttClient *mqtt_open(const MqttSettings *settings, const MqttHandlers *handlers, void *arg);

/* Where to write packets, with mqtt_write_*().  The next loop_wait() sends them. */
extern StringInfo mqtt_output(MqttClient *client);

/* Send them now, as far as that needs no wait.  It may call the handler failed(). */
extern void mqtt_flush(MqttClient *client);

/* The bytes that were written and are not sent yet. */
extern Size mqtt_unsent(const MqttClient *client);

/* Read nothing for a while.  The connection stays alive. */
extern void mqtt_pause(MqttClient *client, bool is_paused);

/* No handler is called after this.  What was written is still sent, for a second at most. */
extern void mqtt_close(MqttClient *client);

#endif
