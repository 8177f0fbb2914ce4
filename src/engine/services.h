/*
 * services.h
 *	  What the coordinator does besides running queries: each such job subscribes to its rounds.
 */
#ifndef TORNADO_SERVICES_H
#define TORNADO_SERVICES_H

#include "engine/dispatch.h"

/* Any method may be NULL.  They are called in this order. */
typedef struct Service
{
	int64 member; /* unless 0, what stands for it in a lane that it can be moved to */

	void (*begin)(Dispatch *dispatch); /* every round */
	void (*start)(Dispatch *dispatch); /* the first, before any query is known */
	void (*open)(Dispatch *dispatch);  /* the others, before any change */

	/* After each record has been sent to the evaluators. */
	void (*pass)(Dispatch *dispatch, const Record *record);

	/* Must the round end with the batch at hand? */
	bool (*ends_round)(void);

	/* While the evaluators are at work, which must not be waited for. */
	void (*meanwhile)(void);

	/* After the evaluators' results have been delivered; and after all have. */
	void (*deliver)(Dispatch *dispatch, MergeOutcome *outcome);
	void (*end)(void);

	/* Between rounds: start workers; tell when a round is needed though nothing is written. */
	void (*tend)(void);
	TimestampTz (*due)(void);

	/* Has the last round left results for the next to give? */
	bool (*has_news)(void);
} Service;

/* Each calls that method of all services that this process runs. */
extern void services_begin(Dispatch *dispatch);
extern void services_start(Dispatch *dispatch);
extern void services_open(Dispatch *dispatch);
extern void services_pass(Dispatch *dispatch, const Record *record);
extern bool services_cut_round_short(void);
extern void services_meanwhile(void);
extern void services_deliver(Dispatch *dispatch, MergeOutcome *outcome);
extern void services_end(void);
extern void services_tend(void);
extern TimestampTz services_due(void);
extern bool services_have_news(void);

/*
 * Their part in sync().  They may want one for themselves; are told when one begins, and when the
 * coordinator has served it; and tell the last ticket that they have served too.
 */
extern bool services_want_sync(void);
extern void services_sync_begun(void);
extern void services_sync_served(uint64 ticket);
extern uint64 services_synced(void);

/* Must the coordinator stay, even without a stream? */
extern bool services_are_in_use(void);

#endif
