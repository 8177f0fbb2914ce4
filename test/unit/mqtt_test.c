/*
 * mqtt_test.c
 *	  MQTT's packets and topic filters.
 */
#include "postgres.h"

#include "net/clients/mqtt_packet.h"
#include "unit.h"

#define LIMIT 20000
#define TRIALS 2000

#define BYTES(literal) literal, sizeof(literal) - 1

static const struct
{
	const char *name;
	const char *data;
	int length;
} malformed[] = {
	{"a length of five bytes", BYTES("\x30\xFF\xFF\xFF\xFF\x01")},
	{"QoS 3", BYTES("\x36\x05\x00\x01t\x00\x01")},
	{"a topic that is longer than its packet", BYTES("\x30\x03\x00\x02t")},
	{"a zero in a topic", BYTES("\x30\x03\x00\x01\x00")},
	{"the id 0", BYTES("\x32\x05\x00\x01t\x00\x00")},
	{"a PUBREL without its flag", BYTES("\x60\x02\x00\x01")},
	{"a PUBACK that is too long", BYTES("\x40\x7F")},
	{"a packet that only clients send", BYTES("\xC0\x00")},
	{"an HTTP response", BYTES("HTTP/1.1 400")},
};

static const struct
{
	const char *filter;
	const char *topic;
	bool matches;
} matches[] = {
	{"a/b", "a/b", true},	{"a/b", "a/bc", false},	  {"a/b", "a", false},
	{"a/#", "a", true},		{"a/#", "a/b/c", true},	  {"a/#", "ab", false},
	{"a/+", "a/", true},	{"a/+", "a", false},	  {"a/+", "a/b/c", false},
	{"+/+", "/a", true},	{"+", "/a", false},		  {"+/#", "a", true},
	{"#", "$SYS/a", false}, {"+/a", "$SYS/a", false}, {"$SYS/#", "$SYS/a", true},
};

/* From a copy of just that size, so that reading past it is noticed. */
static int
read_copy(const char *data, int length, MqttPacket *packet)
{
	static char *copy;

	free(copy);
	copy = memcpy(malloc(Max(length, 1)), data, length);
	return mqtt_read(copy, length, LIMIT, packet);
}

/* A message reads back as it was written, and not before enough of it is there. */
static bool
message_survives(void)
{
	static char payload[2 * LIMIT];
	int qos = random_int(0, 2);
	MqttPacket written = {.type = MQTT_PUBLISH,
						  .id = qos > 0 ? random_int(1, PG_UINT16_MAX) : 0,
						  .qos = qos,
						  .retain = random_chance(0.5),
						  .topic = "some/topic",
						  .topic_length = random_int(1, 10),
						  .payload = payload,
						  .payload_length = random_int(0, random_chance(0.5) ? 200 : 2 * LIMIT)};
	bool is_too_long = written.payload_length > LIMIT;
	MqttPacket read;
	StringInfoData out;
	int needed;
	bool same;

	payload[random_int(0, 200)] = (char) random_bits();
	initStringInfo(&out);
	mqtt_write_publish(&out, &written);
	needed = out.len - (is_too_long ? written.payload_length : 0);
	same = read_copy(out.data, random_int(0, needed - 1), &read) == MQTT_INCOMPLETE &&
		   read_copy(out.data, needed, &read) == out.len && read.id == written.id &&
		   read.qos == qos && read.retain == written.retain && read.is_too_long == is_too_long &&
		   read.topic_length == written.topic_length &&
		   memcmp(read.topic, written.topic, read.topic_length) == 0 &&
		   read.payload_length == (is_too_long ? 0 : written.payload_length) &&
		   memcmp(read.payload, payload, read.payload_length) == 0;
	pfree(out.data);
	return same;
}

static bool
noise_stays_within_bounds(void)
{
	char noise[12];
	int length = random_int(0, sizeof(noise));
	MqttPacket packet;
	int size;

	for (int i = 0; i < length; i++)
		noise[i] = (char) (i == 0 || random_chance(0.2) ? random_int(0, 255) : random_int(0, 6));
	size = read_copy(noise, length, &packet);
	return size <= length || packet.is_too_long;
}

void
unit_main(void)
{
	MqttPacket packet;
	bool survived = true;
	bool bounded = true;

	for (int i = 0; i < lengthof(malformed); i++)
		ok(read_copy(malformed[i].data, malformed[i].length, &packet) == MQTT_MALFORMED,
		   "%s is malformed", malformed[i].name);
	for (int i = 0; i < lengthof(matches); i++)
		ok(mqtt_filter_is_valid(matches[i].filter) &&
			   mqtt_filter_matches(matches[i].filter, matches[i].topic) == matches[i].matches,
		   "%s %s %s", matches[i].filter, matches[i].matches ? "matches" : "does not match",
		   matches[i].topic);
	for (const char *const *filter =
			 (const char *const[]){"", "a#", "#/a", "a+", "+a/b", "a\n", NULL};
		 *filter; filter++)
		ok(!mqtt_filter_is_valid(*filter), "a filter is invalid");
	for (int i = 0; i < TRIALS; i++)
	{
		survived &= message_survives();
		bounded &= noise_stays_within_bounds();
	}
	ok(survived, "random messages");
	ok(bounded, "random bytes");
}
