/*
 * kafka_config.h
 *	  From the options "brokers" and "config" to librdkafka's configuration.
 */
#ifndef TORNADO_KAFKA_CONFIG_H
#define TORNADO_KAFKA_CONFIG_H

#include "net/clients/kafka_client.h"

/* As for kafka_open(); either list may be NULL.  Raises an error unless the options will do. */
extern rd_kafka_conf_t *kafka_configure(Jsonb *options, const char *const *defaults,
										const char *const *fixed);

#endif
