/*
 * parking.h
 *	  Sets aside the shapes that need a table which someone has locked, so that the others go on.
 */
#ifndef TORNADO_PARKING_H
#define TORNADO_PARKING_H

#include "datatype/timestamp.h"

#define NOT_PARKED (-1)

/* Nothing tells of a lock that is released. */
#define PARKED_POLL_MS 100

/* As of the last parking_load(), which needs a transaction. */
extern bool any_parked;

extern void parking_load(void);

/* The first of the held batches that the shape has missed, or NOT_PARKED. */
extern int32 parking_first_missed(int64 shape);
extern bool parking_begins_at(int32 part);

/* Does a parked shape follow the relation? */
extern bool parking_follows(Oid relation);

/* How long it takes to start the engine, which parking does twice. */
extern void parking_note_start(TimestampTz began);

/* In a round that has waited for evaluators since then.  If it parks a shape it does not return. */
extern void parking_consider(TimestampTz since);

/* In a transaction.  Have all the locks that shapes were parked for been released? */
extern bool parking_may_end(void);
extern void parking_end(void);

/* For a change that cannot pass the parked shapes: give up the round, wait, and start over. */
extern void parking_await(void);

#endif
