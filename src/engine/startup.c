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
#include "engine/pool.h"
#include "engine/services.h"
#include "engine/startup.h"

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

/* A shape that yields while it is told of its queries must be dropped before the others load. */
void
startup_introduce(Dispatch *dispatch, List *members)
{
	Startup startup = {dispatch, {.at = dispatch_wall}, CurrentMemoryContext};
	Record load = {sizeof(Record), 0, RECORD_LOAD, QUERY_RELATION};

	known_queries(members, send_batch, &startup);
	pool_await();
	send_batch((char *) &load, sizeof(load), &startup);
	pool_await();
}

void
startup_brief(Dispatch *dispatch, TimestampTz wall)
{
	dispatch->must_finish = true;
	dispatch_part(dispatch, &(Pending){.at = wall});
	dispatch_streams(dispatch);
	services_start(dispatch);
	startup_introduce(dispatch, own_lane == MAIN_LANE ? NIL : lane_members_of(own_lane));
}
