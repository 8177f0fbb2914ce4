/*
 * kafka_config.c
 *	  From the options "brokers" and "config" to librdkafka's configuration.
 *
 * Some of librdkafka's properties load libraries, run commands or read files, as the server's user.
 * So only those that are known to be harmless can be set.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/acl.h"

#include "net/clients/kafka_config.h"

#define MAX_TOPIC_BYTES 249

/* A name that ends in a dot stands for all that begin so. */
static const char *const harmless[] = {"acks",
									   "allow.auto.create.topics",
									   "api.version.",
									   "auto.offset.reset",
									   "batch.",
									   "broker.",
									   "check.crcs",
									   "client.",
									   "compression.",
									   "connections.",
									   "delivery.timeout.ms",
									   "enable.idempotence",
									   "enable.ssl.certificate.verification",
									   "fetch.",
									   "isolation.level",
									   "linger.ms",
									   "max.in.flight",
									   "max.in.flight.",
									   "max.partition.fetch.bytes",
									   "message.",
									   "metadata.max.age.ms",
									   "partitioner",
									   "queue.buffering.",
									   "queued.",
									   "receive.message.max.bytes",
									   "reconnect.",
									   "request.",
									   "retries",
									   "retry.",
									   "sasl.mechanism",
									   "sasl.mechanisms",
									   "sasl.oauthbearer.client.id",
									   "sasl.oauthbearer.client.secret",
									   "sasl.oauthbearer.extensions",
									   "sasl.oauthbearer.method",
									   "sasl.oauthbearer.scope",
									   "sasl.password",
									   "sasl.username",
									   "security.protocol",
									   "socket.",
									   "ssl.ca.pem",
									   "ssl.certificate.pem",
									   "ssl.cipher.suites",
									   "ssl.endpoint.identification.algorithm",
									   "ssl.key.password",
									   "ssl.key.pem",
									   "ssl.keystore.password",
									   "topic.metadata.",
									   NULL};

/* They are in most configurations that users copy, but a source belongs to no consumer group. */
static const char *const ignored[] = {"group.", "enable.auto.commit", "session.timeout.ms", NULL};

/* The last is a URL, which may be a file's. */
static const char *const reading_files[] = {"ssl.ca.location",
											"ssl.certificate.location",
											"ssl.crl.location",
											"ssl.key.location",
											"ssl.keystore.location",
											"sasl.oauthbearer.token.endpoint.url",
											NULL};

static bool
is_among(const char *name, const char *const *names)
{
	for (; *names; names++)
	{
		size_t length = strlen(*names);

		if (strncmp(name, *names, length) == 0 &&
			(name[length] == '\0' || (*names)[length - 1] == '.'))
			return true;
	}
	return false;
}

static void
check_allowed(const char *name)
{
	if (is_among(name, harmless) || is_among(name, ignored))
		return;
	if (!is_among(name, reading_files))
		option_refuse("config", psprintf("The property \"%s\" cannot be set.", name));
	if (!has_privs_of_role(GetUserId(), ROLE_PG_READ_SERVER_FILES))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied to set the property \"%s\"", name),
			errdetail("Only roles with the privileges of pg_read_server_files may name a file."),
			errhint("Give a certificate or a key as text, as in \"ssl.ca.pem\"."));
}

static char *
brokers_option(Jsonb *options)
{
	StringInfoData brokers;
	ListCell *cell;

	initStringInfo(&brokers);
	foreach(cell, option_list(options, "brokers", "Give \"host:port\", or an array of such."))
		appendStringInfo(&brokers, "%s%s", brokers.len > 0 ? "," : "", (char *) lfirst(cell));
	return brokers.len > 0 ? brokers.data : option_required(options, "kafka", "brokers");
}

/* The library's own message would quote the value. */
static bool
set_property(rd_kafka_conf_t *conf, const char *name, const char *value)
{
	char message[1];

	return rd_kafka_conf_set(conf, name, value, message, sizeof(message)) == RD_KAFKA_CONF_OK;
}

/* A build of the library may lack one, along with the feature that it is about. */
static void
set_properties(rd_kafka_conf_t *conf, const char *const *properties)
{
	for (; properties && *properties; properties += 2)
		(void) set_property(conf, properties[0], properties[1]);
}

rd_kafka_conf_t *
kafka_configure(Jsonb *options, const char *const *defaults, const char *const *fixed)
{
	/* The last keeps the library from running kinit. */
	const char *const common[] = {"bootstrap.servers",
								  brokers_option(options),
								  "client.id",
								  "tornado",
								  "socket.keepalive.enable",
								  "true",
								  "socket.nagle.disable",
								  "true",
								  "sasl.kerberos.min.time.before.relogin",
								  "0",
								  NULL};
	List *config = option_pairs(options, "config", "Give an object of librdkafka's properties.");
	rd_kafka_conf_t *conf;
	ListCell *cell;

	foreach(cell, config)
		check_allowed(linitial((List *) lfirst(cell)));
	conf = rd_kafka_conf_new();
	set_properties(conf, common);
	set_properties(conf, defaults);
	foreach(cell, config)
	{
		const char *name = linitial((List *) lfirst(cell));

		if (is_among(name, ignored) || set_property(conf, name, lsecond((List *) lfirst(cell))))
			continue;
		rd_kafka_conf_destroy(conf);
		option_refuse("config",
					  psprintf("librdkafka refuses the property \"%s\", or its value.", name));
	}
	set_properties(conf, fixed);
	return conf;
}

void
kafka_check(Jsonb *options)
{
	rd_kafka_conf_destroy(kafka_configure(options, NULL, NULL));
}

void
kafka_check_topic(const char *name)
{
	size_t length =
		strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");

	if (length == 0 || length > MAX_TOPIC_BYTES || name[length] != '\0')
		option_refuse("topic",
					  "A topic's name has up to 249 letters, digits, \".\", \"_\" and \"-\".");
}
