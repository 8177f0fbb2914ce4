/*
 * startup.c
 *	  Brings new evaluators to where the last committed round left off.
 *
 * They are told of the queries that were registered by then, and reload everything.  So each
 * 'changes' query is compared with what it has announced, which also covers what happens without
 * the engine's knowledge: a restore from a dump, or a crash that empties an unlogged table.
 */
#include "postgres.h"

#include "engine/known.h"
#include "engine/leftovers.h"
#include "engine/parking.h"
#include "engine/pool.h"
#include "engine/startup.h"
#include "fusion/fuser.h"
#include "stream/clock.h"

typedef struct Startup
{
	Dispatch *dispatch;
	Pending part;
	MemoryContext context; /* of what that keeps */
} Startup;

/* Evaluators take in one batch while the next is read. */
static void
send_batch(char *records, Size size, void *arg)
{
	const Startup *startup = arg;
	MemoryContext caller = MemoryContextSwitchTo(startup->context);

	dispatch_part(startup->dispatch, &startup->part);
	for (Size offset = 0; offset < size; offset += ITEM_SIZE(records + offset))
		dispatch_record(startup->dispatch, (const Record *) (records + offset));
	dispatch_send(startup->dispatch, dispatch_wall, false);
	MemoryContextSwitchTo(caller);
}

void
startup_introduce(Dispatch *dispatch, const Pending *part, int32 first_missed)
{
	known_queries(first_missed, send_batch, &(Startup){dispatch, *part, CurrentMemoryContext});
}

void
startup_brief(Dispatch *dispatch, TimestampTz first)
{
	ValueRecord reload = {{sizeof(ValueRecord), 0, RECORD_RELOAD, QUERY_RELATION}};
	TimestampTz reached = clock_load(WALL_CLOCK, NULL);
	Pending part = {.at = Max(reached, first)};

	if (clock_was_set_back(reached))
	{
		part.at = first;
		clock_store(WALL_CLOCK, first);
	}
	leftovers_note_all();
	dispatch_part(dispatch, &part);
	dispatch_streams(dispatch);
	fuser_load(&dispatch->position);
	startup_introduce(dispatch, &part, NOT_PARKED);
	send_batch((char *) &reload, sizeof(reload), &(Startup){dispatch, part, CurrentMemoryContext});
	pool_await();
}
