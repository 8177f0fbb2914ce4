/*
 * sources.h
 *	  The processes that serve sources, and how the coordinator keeps them running.
 */
#ifndef TORNADO_ENGINE_SOURCES_H
#define TORNADO_ENGINE_SOURCES_H

/* For the coordinator, between transactions, and at least once a second. */
extern void sources_tend(void);

PGDLLEXPORT void tornado_receiver_main(Datum database);
PGDLLEXPORT void tornado_poller_main(Datum database);
PGDLLEXPORT void tornado_sender_main(Datum database);
PGDLLEXPORT void tornado_writer_main(Datum database);

#endif
