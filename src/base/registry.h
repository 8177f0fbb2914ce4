/*
 * registry.h
 *	  Shared memory: which databases want a coordinator, and how backends reach it.
 */
#ifndef TORNADO_REGISTRY_H
#define TORNADO_REGISTRY_H

#include "datatype/timestamp.h"
#include "port/atomics.h"
#include "storage/condition_variable.h"
#include "storage/dsm.h"
#include "storage/latch.h"
#include "storage/lwlock.h"

/* Databases in which Tornado can be at work at one time. */
#define MAX_DATABASES 1024

/* Channels share these by their hashes; see feed/listeners.c. */
#define LISTENER_COUNTS 4096

/* Rounds in a row that have not committed; see engine/setback.c. */
typedef struct Setbacks
{
	int64 lane;	   /* whose rounds they were */
	int errors;	   /* those that an error has ended */
	int yields;	   /* and that have given way to a command */
	int64 culprit; /* the query that the errors were laid to, or 0 */
} Setbacks;

/* How far the coordinator has committed, for its lanes. */
typedef struct Reached
{
	uint64 backlog; /* where that ends */
	TimestampTz wall;
	uint64 ticket; /* of the last sync() that waits for no change beyond this */
} Reached;

typedef struct DatabaseEntry
{
	Oid database;	   /* InvalidOid if the entry is free */
	bool wanted;	   /* there may be work that no coordinator has looked at */
	bool healthy;	   /* the last coordinator got as far as committing a round */
	bool has_streams;  /* a coordinator has found some */
	TimestampTz due;   /* unless 0, the last one gave way, and wants to be back by then */
	int paused;		   /* by how many commands that need the database to themselves */
	pid_t coordinator; /* 0 if none is running */
	Latch *latch;	   /* the coordinator's */
	uint64 sync_asked; /* tickets of sync(), from Registry.tickets */
	uint64 sync_done;
	uint64 first_errand;	/* likewise; of those that janitors are on, or 0 */
	uint64 last_errand;		/* of those that they were ever sent on */
	uint64 rebalance_asked; /* likewise */
	uint64 rebalance_done;
	uint64 rebalance_moved; /* the last that led to a step */
	Setbacks setbacks;
	Setbacks lane_setbacks;
	TimestampTz first_expiry;	 /* unless 0, of the results since the coordinator last looked */
	dsm_handle partitions;		 /* what the coordinator publishes of them */
	ConditionVariable delivered; /* broadcast after each round */

	/* Read and written without the lock.  The first two have committed since the round began. */
	bool has_new_changes;
	bool has_new_queries;
	bool lanes_have_news;
	bool lanes_lack_slot;

	/* The next coordinator runs this lane for a turn instead; see engine/crew.c. */
	bool is_lent;
	int64 borrower;

	Reached reached;
	ConditionVariable logged; /* broadcast when that changes */
} DatabaseEntry;

typedef enum EvaluatorRole
{
	ROLE_ACTIVE,
	ROLE_AUXILIARY,
	ROLE_LEAVING,
	ROLE_LANE
} EvaluatorRole;

/* What the view "evaluators" shows.  Its process writes the counts without the lock. */
typedef struct EvaluatorEntry
{
	pid_t pid; /* 0 if the entry is free */
	Oid database;
	int slot;
	EvaluatorRole role;
	dsm_handle accounts; /* see engine/accounts.c */
	int64 rows;
	int64 work;
	int64 memory;
	double busy; /* the share of recent time, as of busy_at */
	TimestampTz busy_at;
} EvaluatorEntry;

typedef struct Registry
{
	LWLock *lock;
	Latch *launcher;
	bool rescan;			 /* every database should be looked at */
	TimestampTz short_since; /* unless 0, a database waits for a worker slot */
	uint64 tickets;
	uint64 consumer_generation; /* see delivery/consumer.h */
	pg_atomic_uint32 listeners[LISTENER_COUNTS];
	int ndatabases; /* no entry beyond these was ever used */
	DatabaseEntry databases[MAX_DATABASES];
	EvaluatorEntry evaluators[FLEXIBLE_ARRAY_MEMBER]; /* max_worker_processes of them */
} Registry;

/* NULL unless the library was preloaded. */
extern Registry *registry;

extern void registry_install(void);

/* Raise an error unless workers run, or can be started, for this database. */
extern void registry_require_workers(void);

/* With the lock held; exclusively to create.  NULL if there is no entry, or no room. */
extern DatabaseEntry *registry_find(Oid database, bool create);

/* Have a database's coordinator look for work, starting it if need be.  Cannot fail. */
extern void registry_wake(Oid database);

/* Likewise, for a transaction that has put changes in the inbox, of queries or only of rows. */
extern void registry_announce(bool has_queries);

/* For a worker: exit, and have the database's engine start anew from what has committed. */
extern void registry_start_over(const char *reason) __attribute__((noreturn));

/* Wake those who sleep in registry_await_round(), for something other than a round. */
extern void registry_tell_waiters(void);

/* Sleep until a round of this database ends, or a little while at most; false past the deadline. */
extern bool registry_await_round(TimestampTz deadline);

#endif
