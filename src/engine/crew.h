/*
 * crew.h
 *	  The workers of the lanes, as the coordinator keeps them running.
 */
#ifndef TORNADO_CREW_H
#define TORNADO_CREW_H

#include "feed/lane.h"

/* How long a lane keeps to itself after a round that would have held up the others. */
#define SLOW_ABSENCE_MS (30 * 1000)

/* Have a worker for each of these LaneProgresses, and for no other, as far as there are slots. */
extern void crew_tend(List *lanes, XLogRecPtr end, uint64 ticket);

/* Has a worker exited since? */
extern bool crew_has_lost(void);

/*
 * Between transactions.  If no lane has a worker, exit when it is time for one to have this slot.
 */
extern void crew_lend_slot(bool is_idle);

/* End a lane's worker, or those of all.  Another is started at the next crew_tend(). */
extern void crew_stop(int64 lane);
extern void crew_stop_all(void);

/* Is a lane at this cursor further behind than tornado.max_backlog? */
extern bool lane_is_too_late(XLogRecPtr cursor, XLogRecPtr end);

#endif
