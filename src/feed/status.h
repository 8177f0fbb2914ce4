/*
 * status.h
 *	  What the coordinator knows of a query.  Most queries have no row, which reads as zeroes.
 */
#ifndef TORNADO_STATUS_H
#define TORNADO_STATUS_H

#include "utils/snapshot.h"

typedef struct Status
{
	int64 query;
	int32 ended_version; /* this version and those before it have ended */
	int64 errors;
	int64 trimmed_seq; /* the results up to this one are gone */
	int64 trimmed_results;
	char *reason; /* for ending */
	char *last_error;
} Status;

/* The snapshot may be NULL. */
extern Status status_read(int64 query, Snapshot snapshot);
extern void status_write(const Status *status);
extern void status_delete(int64 query);

/*
 * Rounds write the rows of different queries, but trimming writes those of any.  So a round locks
 * before it reads a row to write it, and trimming waits for another time if one has.
 */
extern void status_lock_some(void);
extern bool status_try_lock_all(void);

#endif
