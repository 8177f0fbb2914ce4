/*
 * lanes.h
 *	  The coordinator's side of lanes: opens them, feeds them and takes them back.
 */
#ifndef TORNADO_LANES_H
#define TORNADO_LANES_H

#include "base/watchdog.h"
#include "engine/dispatch.h"

/* At the start, in a transaction. */
extern void lanes_load(void);

/* In a round: an evaluator has given a shape up; a query has gone from one shape to another. */
extern void lanes_note_yield(int64 shape, Yield reason);
extern void lanes_note_move(const QueryRef *from, const QueryRef *to);

/*
 * At the start of a round, open a lane for fusion; then, in that round or a later one, add a shape.
 */
extern void lanes_open_for_fusions(void);
extern void lanes_join_fusions(int64 shape);

/* When the evaluators have answered, and before any result is delivered. */
extern void lanes_settle(Dispatch *dispatch);

/* After each round's commit, and when a sync() is served as far as the coordinator goes. */
extern void lanes_publish(void);
extern void lanes_ask_to_sync(uint64 ticket);

/* The last ticket that all lanes have served, as of lanes_tend(). */
extern uint64 lanes_synced(void);

/* Between transactions, at least once a second.  It may run a round, and may exit. */
extern void lanes_tend(bool is_idle);
extern TimestampTz lanes_due(void);

#endif
