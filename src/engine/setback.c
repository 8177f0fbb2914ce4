/*
 * setback.c
 *	  Keeps a round that fails on every try from being tried for ever.
 *
 * Users' code fails under a guard.  But a query can also give results that the coordinator cannot
 * deliver, as for want of memory, and that error ends the process.  The next coordinator makes the
 * round as small as it can be.  If that fails time after time over the same query, a note is left
 * against the query (base/blame.h), and the dispatcher then fails it without running it.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/blame.h"
#include "engine/setback.h"
#include "feed/lane.h"
#include "feed/merge.h"

#define TRIES 3

/*
 * So much more each time that a round is given up, so that even a long one gets through in the end.
 */
#define PATIENCE_MS 1000

static struct
{
	Setbacks *counts;
	List *verdicts; /* the Notes that earlier workers have left */
	List *enforced; /* those of them that were against a query of this process */
	const char *against_all;

	/* Boyer and Moore's vote for the query that has most of the bytes of the round's results */
	int64 heaviest;
	int64 lead;
} setback;

void
setback_weigh(int64 query, int64 bytes)
{
	setback.lead += query == setback.heaviest ? bytes : -bytes;
	if (setback.lead < 0)
	{
		setback.heaviest = query;
		setback.lead = -setback.lead;
	}
}

/* The query at fault, or 0 if the trouble is the server's: then the results have to wait. */
static int64
find_culprit(int code)
{
	if (code == ERRCODE_OUT_OF_MEMORY)
		return setback.lead >= HEAVY_BYTES ? setback.heaviest : 0;
	if (code == ERRCODE_DATA_CORRUPTED || code == ERRCODE_INDEX_CORRUPTED)
		return 0;
	switch (ERRCODE_TO_CATEGORY(code))
	{
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
		case ERRCODE_TRANSACTION_ROLLBACK:
			return 0;
		default:
			return merge_query_at_hand;
	}
}

static void
count_error(const ErrorData *error)
{
	Setbacks *counts = setback.counts;
	Suspect suspect = {SUSPECT_QUERY, find_culprit(error->sqlerrcode)};

	counts->errors = suspect.id == counts->culprit ? Min(counts->errors + 1, TRIES) : 1;
	counts->culprit = suspect.id;
	counts->lane = own_lane;
	if (suspect.id == 0 || counts->errors < TRIES)
		return;
	blame_watch(&suspect);
	blame_note(psprintf("its results could not be delivered: %s", error->message));
	blame_watch(NULL);
}

void
setback_run(Setbacks *counts, void (*work)(void))
{
	/* The error may be that there is no memory. */
	MemoryContext reserve =
		AllocSetContextCreate(TopMemoryContext, "tornado setback", ALLOCSET_DEFAULT_INITSIZE,
							  ALLOCSET_DEFAULT_INITSIZE, ALLOCSET_DEFAULT_INITSIZE);

	MemoryContextSwitchTo(TopMemoryContext);
	setback.counts = counts;
	setback.verdicts = blame_list(SUSPECT_QUERY);
	PG_TRY();
	{
		work();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(reserve);
		count_error(CopyErrorData());
		PG_RE_THROW();
	}
	PG_END_TRY();
}

void
setback_yield(void)
{
	setback.counts->yields++;
	registry_start_over("a command waits for a lock that the round holds");
}

int
setback_patience(void)
{
	return PATIENCE_MS * (1 + setback.counts->yields);
}

bool
setback_is_retry(void)
{
	return setback.counts->errors > 0 || setback.counts->yields > 0;
}

void
setback_round_ended(bool is_progress)
{
	setback.lead = 0;
	if (is_progress && setback.counts->lane == own_lane)
		setback.counts->errors = setback.counts->yields = 0;
}

const char *
setback_verdict(int64 query)
{
	ListCell *cell;

	foreach(cell, setback.verdicts)
		if (((const Note *) lfirst(cell))->id == query)
		{
			MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

			setback.enforced = list_append_unique_ptr(setback.enforced, lfirst(cell));
			MemoryContextSwitchTo(caller);
			return ((const Note *) lfirst(cell))->message;
		}
	return setback.against_all;
}

void
setback_condemn_all(const char *message)
{
	setback.against_all = message;
}

void
setback_forgive(void)
{
	ListCell *cell;

	foreach(cell, lane_members ? setback.enforced : setback.verdicts)
		blame_forgive((Suspect){SUSPECT_QUERY, ((const Note *) lfirst(cell))->id});
	list_free(setback.enforced);
	list_free_deep(setback.verdicts);
	setback.verdicts = setback.enforced = NIL;
	setback.against_all = NULL;
}
