/*
 * peer.h
 *	  One evaluator, as the coordinator sees it.
 */
#ifndef TORNADO_PEER_H
#define TORNADO_PEER_H

#include "postmaster/bgworker.h"
#include "storage/shm_mq.h"

#include "engine/message.h"
#include "feed/merge.h"
#include "operator/round.h"
#include "partition/load.h"

/* Where what evaluators find goes. */
typedef struct Harvest
{
	Merge *merge;
	MemoryContext context; /* of the merge */
	Load *load;
	int64 *bytes; /* counts those of the results */
} Harvest;

typedef struct Peer
{
	int slot;
	MemoryContext context;
	BackgroundWorkerHandle *worker; /* NULL for the coordinator itself */
	dsm_segment *segment;
	shm_mq_handle *briefings;
	shm_mq_handle *replies;
	bool is_lost;

	StringInfoData body; /* of its next briefing; or of this last one, which peer_brief() leaves */
	Briefing briefing;
	bool has_given; /* results, for that */
	bool knows_map;
	int unanswered;
	const Harvest *harvest; /* NULL while it is muted */

	/* the briefings that were posted, from this position on; the first of them is being sent */
	Spool *posted;
	uint64 position;
	Briefing *sending;

	/* what it has said */
	Reply last;
	int64 answers;
	bool has_failed;
	bool has_new_interests;
	Interest *interests;
	int ninterests;
	Sample *entries;
	int nentries;
} Peer;

/* NULL if the server has no worker slot free.  All workers end with this process. */
extern Peer *peer_start(int slot, bool is_auxiliary);
extern Peer *peer_to_self(void);

/* An idle worker exits when it is let go; any other has to be ended. */
extern void peer_let_go(Peer *peer, bool ends);
extern void peer_free(Peer *peer);

/* 0 until it has started, and once it has exited. */
extern pid_t peer_pid(const Peer *peer);
extern bool peer_has_exited(const Peer *peer);

/*
 * Send the body with the active snapshot, and the map unless it knows that.  The first waits for
 * room in the queue; the second never does, and leaves the rest to peer_pump().
 */
extern void peer_brief(Peer *peer, Briefing briefing, const PartitionMap *map);
extern void peer_post(Peer *peer, Briefing briefing, const PartitionMap *map);

/* Send and receive as much as can be without waiting. */
extern void peer_pump(Peer *peer);

#endif
