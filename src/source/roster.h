/*
 * roster.h
 *	  Shared memory: the processes that serve each database's sources.
 */
#ifndef TORNADO_ROSTER_H
#define TORNADO_ROSTER_H

#include "datatype/timestamp.h"

/* Beyond the first, a poller runs only while the others are held up. */
#define MAX_POLLERS 4
#define STUCK_MS 200

/* A worker without sources stays this long, since cameras come and go. */
#define LINGER_MS 2000

/* Each is taken by at most one process of a database. */
typedef enum Seat
{
	SEAT_SUPERVISOR, /* the coordinator, which starts the others */
	SEAT_RECEIVER,
	SEAT_POLLER,
	SEAT_COUNT = SEAT_POLLER + MAX_POLLERS
} Seat;

extern void roster_install(void);

/* Until the process exits.  False if the seat is taken, or the database is needed alone. */
extern bool roster_sit(Oid database, Seat seat);

/* In this database.  For SEAT_POLLER any poller counts. */
extern bool roster_has(Seat seat);

/* End a database's receiver and pollers; were there any?  With the registry's lock held. */
extern bool roster_dismiss(Oid database);

/* Tell this database's other processes that its sources have changed: now, or at the commit. */
extern void roster_announce(void);
extern void roster_note_change(void);

/* For a process with a seat: have they since it last asked?  True the first time. */
extern bool roster_take_change(void);
extern bool roster_has_change(void);

/* For a poller: be the only one at a source, if no other is; 0 to leave it. */
extern bool roster_claim(int64 source, int32 version);

/*
 * End the pollers that have been at one source since then, if the function says it is not wanted.
 */
extern void roster_abandon(TimestampTz since, bool (*is_wanted)(int64, int32, void *), void *arg);

/* A bit for each seat that is taken; and for each poller that has been at one source since then. */
extern uint32 roster_seats(TimestampTz since, uint32 *stuck);

#endif
