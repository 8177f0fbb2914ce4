/*
 * mqtt_packet.c
 *	  The packets of MQTT 3.1.1 that a client writes and reads, and its topic filters.
 *
 * A packet is a byte of type and flags, the length of the rest in up to four groups of seven bits,
 * and the rest.  Numbers in parentheses are sections of the standard.
 */
#include "postgres.h"

#include "net/clients/mqtt_packet.h"

#define PROTOCOL_LEVEL 4

#define CONNECT_CLEAN_SESSION 0x02
#define CONNECT_PASSWORD 0x40
#define CONNECT_USERNAME 0x80

#define PUBLISH_RETAIN 0x01
#define PUBLISH_QOS_SHIFT 1

#define LENGTH_GOES_ON 0x80
#define MAX_LENGTH_BYTES 4

/* Of the packets other than PUBLISH (2.2.2). */
static int
fixed_flags(MqttType type)
{
	return type == MQTT_PUBREL || type == MQTT_SUBSCRIBE || type == MQTT_UNSUBSCRIBE ? 0x02 : 0;
}

static uint16
read_uint16(const char *data)
{
	return (uint8) data[0] << 8 | (uint8) data[1];
}

/* "length" bytes of the body are there, of "size".  Returns 1 for success. */
static int
read_publish(const char *body, int length, int size, int flags, int limit, MqttPacket *packet)
{
	int header;

	packet->qos = flags >> PUBLISH_QOS_SHIFT & 3;
	packet->retain = flags & PUBLISH_RETAIN;
	if (size < 2 || packet->qos > 2)
		return MQTT_MALFORMED;
	if (length < 2)
		return MQTT_INCOMPLETE;
	packet->topic = body + 2;
	packet->topic_length = read_uint16(body);
	header = 2 + packet->topic_length + (packet->qos > 0 ? 2 : 0);
	if (header > size)
		return MQTT_MALFORMED;
	packet->is_too_long = size - header > limit;
	if (length < (packet->is_too_long ? header : size))
		return MQTT_INCOMPLETE;
	packet->id = packet->qos > 0 ? read_uint16(body + header - 2) : 0;
	packet->payload = body + header;
	packet->payload_length = packet->is_too_long ? 0 : size - header;
	if ((packet->qos > 0 && packet->id == 0) || memchr(packet->topic, '\0', packet->topic_length))
		return MQTT_MALFORMED;
	return 1;
}

/* Of the body of what a broker may send, given one filter to a SUBSCRIBE; else -1. */
static int
fixed_size(MqttType type)
{
	switch (type)
	{
		case MQTT_PINGRESP:
			return 0;
		case MQTT_CONNACK:
		case MQTT_PUBACK:
		case MQTT_PUBREC:
		case MQTT_PUBREL:
		case MQTT_PUBCOMP:
		case MQTT_UNSUBACK:
			return 2;
		case MQTT_SUBACK:
			return 3;
		default:
			return -1;
	}
}

static int
read_control(const char *body, int length, int size, int flags, MqttPacket *packet)
{
	int header = packet->type == MQTT_CONNACK || packet->type == MQTT_PINGRESP ? 0 : 2;

	if (size != fixed_size(packet->type) || flags != fixed_flags(packet->type))
		return MQTT_MALFORMED;
	if (length < size)
		return MQTT_INCOMPLETE;
	packet->id = header > 0 ? read_uint16(body) : 0;
	packet->payload = body + header;
	packet->payload_length = size - header;
	return 1;
}

int
mqtt_read(const char *data, int length, int limit, MqttPacket *packet)
{
	int size = 0;
	int header = 1;
	int outcome;

	do
	{
		if (header > MAX_LENGTH_BYTES)
			return MQTT_MALFORMED;
		if (header >= length)
			return MQTT_INCOMPLETE;
		size |= ((uint8) data[header] & ~LENGTH_GOES_ON) << 7 * (header - 1);
	} while (data[header++] & LENGTH_GOES_ON);
	*packet = (MqttPacket){.type = (MqttType) ((uint8) data[0] >> 4)};
	if (packet->type == MQTT_PUBLISH)
		outcome = read_publish(data + header, length - header, size, data[0] & 0x0F, limit, packet);
	else
		outcome = read_control(data + header, length - header, size, data[0] & 0x0F, packet);
	return outcome > 0 ? header + size : outcome;
}

static void
write_header(StringInfo out, MqttType type, int flags, int size)
{
	appendStringInfoChar(out, (char) (type << 4 | flags));
	for (; size >= LENGTH_GOES_ON; size >>= 7)
		appendStringInfoChar(out, (char) (size | LENGTH_GOES_ON));
	appendStringInfoChar(out, (char) size);
}

static void
write_uint16(StringInfo out, int number)
{
	Assert(number <= PG_UINT16_MAX);
	appendStringInfoChar(out, (char) (number >> 8));
	appendStringInfoChar(out, (char) number);
}

static int
string_size(const char *string)
{
	return string ? 2 + (int) strlen(string) : 0;
}

static void
write_string(StringInfo out, const char *string)
{
	if (!string)
		return;
	write_uint16(out, (int) strlen(string));
	appendStringInfoString(out, string);
}

void
mqtt_write_connect(StringInfo out, const char *client_id, bool keeps_session, const char *username,
				   const char *password, int keep_alive_seconds)
{
	write_header(out, MQTT_CONNECT, 0,
				 string_size("MQTT") + 4 + string_size(client_id) + string_size(username) +
					 string_size(password));
	write_string(out, "MQTT");
	appendStringInfoChar(out, PROTOCOL_LEVEL);
	appendStringInfoChar(out, (char) ((keeps_session ? 0 : CONNECT_CLEAN_SESSION) |
									  (username ? CONNECT_USERNAME : 0) |
									  (password ? CONNECT_PASSWORD : 0)));
	write_uint16(out, keep_alive_seconds);
	write_string(out, client_id);
	write_string(out, username);
	write_string(out, password);
}

void
mqtt_write_publish(StringInfo out, const MqttPacket *message)
{
	Assert(message->payload_length <= MQTT_MAX_PAYLOAD && (message->qos == 0 || message->id != 0));
	write_header(out, MQTT_PUBLISH,
				 message->qos << PUBLISH_QOS_SHIFT | (message->retain ? PUBLISH_RETAIN : 0),
				 2 + message->topic_length + (message->qos > 0 ? 2 : 0) + message->payload_length);
	write_uint16(out, message->topic_length);
	appendBinaryStringInfo(out, message->topic, message->topic_length);
	if (message->qos > 0)
		write_uint16(out, message->id);
	appendBinaryStringInfo(out, message->payload, message->payload_length);
}

void
mqtt_write_subscribe(StringInfo out, uint16 id, const char *filter, int qos)
{
	write_header(out, MQTT_SUBSCRIBE, fixed_flags(MQTT_SUBSCRIBE), 2 + string_size(filter) + 1);
	write_uint16(out, id);
	write_string(out, filter);
	appendStringInfoChar(out, (char) qos);
}

void
mqtt_write_unsubscribe(StringInfo out, uint16 id, const char *filter)
{
	write_header(out, MQTT_UNSUBSCRIBE, fixed_flags(MQTT_UNSUBSCRIBE), 2 + string_size(filter));
	write_uint16(out, id);
	write_string(out, filter);
}

void
mqtt_write_short(StringInfo out, MqttType type, uint16 id)
{
	write_header(out, type, fixed_flags(type), id != 0 ? 2 : 0);
	if (id != 0)
		write_uint16(out, id);
}

/* A wildcard is a whole level, and '#' the last (4.7.1).  Brokers refuse control characters. */
bool
mqtt_filter_is_valid(const char *filter)
{
	for (const char *c = filter; *c; c++)
	{
		bool begins_level = c == filter || c[-1] == '/';

		if ((uint8) *c < ' ' || *c == '\x7F' || (*c == '#' && !(begins_level && c[1] == '\0')) ||
			(*c == '+' && !(begins_level && (c[1] == '\0' || c[1] == '/'))))
			return false;
	}
	return filter[0] != '\0' && strlen(filter) <= MQTT_MAX_STRING;
}

/* "a/#" matches "a" too, and a wildcard matches no '$' at the start (4.7.2). */
bool
mqtt_filter_matches(const char *filter, const char *topic)
{
	if (topic[0] == '$' && filter[0] != '$')
		return false;
	for (; *filter && *filter != '#'; filter++)
	{
		if (*filter == '+')
			topic += strcspn(topic, "/");
		else if (*topic == '\0')
			return strcmp(filter, "/#") == 0;
		else if (*topic++ != *filter)
			return false;
	}
	return *filter == '#' || *topic == '\0';
}
