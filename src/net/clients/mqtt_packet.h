/*
 * mqtt_packet.h
 *	  The packets of MQTT 3.1.1 that a client writes and reads, and its topic filters.
 */
#ifndef TORNADO_MQTT_PACKET_H
#define TORNADO_MQTT_PACKET_H

#include "lib/stringinfo.h"

/* Of a topic, a name or a password. */
#define MQTT_MAX_STRING PG_UINT16_MAX

/* Of a payload, whatever its topic. */
#define MQTT_MAX_PAYLOAD (0x0FFFFFFF - MQTT_MAX_STRING - 4)

typedef enum MqttType
{
	MQTT_CONNECT = 1,
	MQTT_CONNACK,
	MQTT_PUBLISH,
	MQTT_PUBACK,
	MQTT_PUBREC,
	MQTT_PUBREL,
	MQTT_PUBCOMP,
	MQTT_SUBSCRIBE,
	MQTT_SUBACK,
	MQTT_UNSUBSCRIBE,
	MQTT_UNSUBACK,
	MQTT_PINGREQ,
	MQTT_PINGRESP,
	MQTT_DISCONNECT
} MqttType;

/* One that was read points into the bytes that it was read from. */
typedef struct MqttPacket
{
	MqttType type;
	uint16 id; /* 0 if it has none */

	/* of a PUBLISH */
	int qos;
	bool retain;
	bool is_too_long; /* the payload was not waited for, and is left empty */
	const char *topic;
	int topic_length;

	/* the message; the return codes of a SUBACK; the flags and the code of a CONNACK */
	const char *payload;
	int payload_length;
} MqttPacket;

#define MQTT_INCOMPLETE 0
#define MQTT_MALFORMED (-1)

/*
 * Read a broker's packet from the start of some bytes.  Returns its size or one of the above.  For
 * a payload beyond the limit, the size may be more than there is yet.
 */
extern int mqtt_read(const char *data, int length, int limit, MqttPacket *packet);

/* These append a packet.  Strings are in UTF-8; the username and the password may be NULL. */
extern void mqtt_write_connect(StringInfo out, const char *client_id, bool keeps_session,
							   const char *username, const char *password, int keep_alive_seconds);
extern void mqtt_write_publish(StringInfo out, const MqttPacket *message);
extern void mqtt_write_subscribe(StringInfo out, uint16 id, const char *filter, int qos);
extern void mqtt_write_unsubscribe(StringInfo out, uint16 id, const char *filter);

/* PUBACK, PUBREC, PUBREL or PUBCOMP; with the id 0, PINGREQ or DISCONNECT. */
extern void mqtt_write_short(StringInfo out, MqttType type, uint16 id);

/* Could it be subscribed to?  A topic to publish to is a filter without '+' and '#'. */
extern bool mqtt_filter_is_valid(const char *filter);
extern bool mqtt_filter_matches(const char *filter, const char *topic);

#endif
