/*
 * roster.h
 *	  Shared memory: the processes that serve each database's sources and sinks.
 */
#ifndef TORNADO_ROSTER_H
#define TORNADO_ROSTER_H

#include "datatype/timestamp.h"

/* Beyond the first, a poller or a table writer runs only while the others are held up. */
#define MAX_POLLERS 4
#define MAX_WRITERS 8
#define STUCK_MS 200

/* A worker without sources stays this long, since cameras come and go. */
#define LINGER_MS 2000

/* Each is taken by at most one process of a database. */
typedef enum Seat
{
	SEAT_SUPERVISOR, /* the coordinator, which starts the others */
	SEAT_RECEIVER,
	SEAT_SENDER, /* for the sinks that send over sockets */
	SEAT_WRITER, /* for table sinks */
	SEAT_POLLER = SEAT_WRITER + MAX_WRITERS,
	SEAT_COUNT = SEAT_POLLER + MAX_POLLERS
} Seat;

/* Sets of seats, as roster_seats() gives them. */
#define WRITER_SEATS (((1U << MAX_WRITERS) - 1) << SEAT_WRITER)
#define POLLER_SEATS (((1U << MAX_POLLERS) - 1) << SEAT_POLLER)

/* Sinks share the 64 bits of a set, so a worker may look at some that have nothing new. */
#define SINK_BIT(id) (UINT64CONST(1) << ((uint64) (id) % 64))

extern void roster_install(void);

/* Until the process exits.  False if the seat is taken, or the database is needed alone. */
extern bool roster_sit(Oid database, Seat seat);

/* In this database.  For SEAT_POLLER any poller counts. */
extern bool roster_has(Seat seat);

/*
 * End those of a database, but for the supervisor; were there any?  With the registry's lock held.
 */
extern bool roster_dismiss(Oid database);

/*
 * Tell this database's other processes that its sources or sinks have changed: now, or at the
 * commit.
 */
extern void roster_announce(void);
extern void roster_note_change(void);

/*
 * A restore gives the streams their triggers, and then grants privileges.  No command marks its
 * end, so it has the others told when its session ends.
 */
extern void roster_announce_at_exit(void);

/* For a process with a seat: have they since it last asked?  True the first time. */
extern bool roster_take_change(void);
extern bool roster_has_change(void);

/* At the commit, tell the sender or the writers that results have come for a sink. */
extern void roster_note_results(Seat seat, int64 sink);

/* For those: the SINK_BITs of which they have been told since they last asked. */
extern uint64 roster_take_results(void);

/* Is there a change, or are there results, to take? */
extern bool roster_has_news(void);

/* For a poller: be the only one at a source, if no other is; 0 to leave it. */
extern bool roster_claim(int64 source, int32 version);

/* Likewise for a writer and a sink.  It is refused rather than let one role have all writers. */
extern bool roster_claim_sink(int64 sink, Oid owner);

/*
 * End the pollers that have been at one source since then, if the function says it is not wanted.
 */
extern void roster_abandon(TimestampTz since, bool (*is_wanted)(int64, int32, void *), void *arg);

/* A bit for each seat that is taken; and for each whose process has had one claim since then. */
extern uint32 roster_seats(TimestampTz since, uint32 *stuck);

#endif
