/*
 * lane_worker.h
 *	  The worker that takes the shapes of one lane through the backlog.
 */
#ifndef TORNADO_LANE_WORKER_H
#define TORNADO_LANE_WORKER_H

/* In a connected worker; never returns.  In a coordinator's place it ends after one turn. */
extern void lane_worker_run(int64 id, bool has_borrowed_slot);

PGDLLEXPORT void tornado_lane_main(Datum database);

#endif
