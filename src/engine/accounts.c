/*
 * accounts.c
 *	  What each shape has cost an evaluator, for the view "shapes".
 *
 * Each evaluator keeps a table of that in a shared segment of its own, which goes when it does.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/timestamp.h"

#include "base/registry.h"
#include "engine/accounts.h"
#include "engine/monitor.h"

typedef struct Line
{
	int64 shape;
	Oid owner;
	bool is_general;
	Account account;
	int64 memory;
} Line;

/* Under registry->lock. */
typedef struct Ledger
{
	int capacity;
	int count;
	Line lines[FLEXIBLE_ARRAY_MEMBER];
} Ledger;

PG_FUNCTION_INFO_V1(tornado_shape_states);

/* NULL if the server has no segment left. */
static Ledger *
ledger_for(int count)
{
	static dsm_segment *segment;
	int capacity = Max(2 * count, 64);
	dsm_segment *larger;

	if (segment && ((Ledger *) dsm_segment_address(segment))->capacity >= count)
		return dsm_segment_address(segment);
	larger = dsm_create(offsetof(Ledger, lines) + sizeof(Line) * capacity,
						DSM_CREATE_NULL_IF_MAXSEGMENTS);
	if (!larger)
		return NULL;
	dsm_pin_mapping(larger);
	*(Ledger *) dsm_segment_address(larger) = (Ledger){capacity};
	monitor_note_accounts(dsm_segment_handle(larger));
	if (segment)
		dsm_detach(segment);
	segment = larger;
	return dsm_segment_address(segment);
}

void
accounts_publish(List *pipelines)
{
	Line *lines = palloc(sizeof(Line) * list_length(pipelines));
	Ledger *ledger = ledger_for(list_length(pipelines));
	ListCell *cell;

	if (!ledger)
		return;
	foreach(cell, pipelines)
	{
		const Pipeline *pipeline = lfirst(cell);

		lines[foreach_current_index(cell)] =
			(Line){pipeline->id, pipeline->identity.role, pipeline->plan->general != NULL,
				   pipeline->account, pipeline_memory(pipeline)};
	}
	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	ledger->count = list_length(pipelines);
	memcpy(ledger->lines, lines, sizeof(Line) * ledger->count);
	LWLockRelease(registry->lock);
}

static void
put_lines(const ReturnSetInfo *set, const Ledger *ledger)
{
	Line *lines = palloc(sizeof(Line) * ledger->capacity);
	bool monitors = has_privs_of_role(GetUserId(), ROLE_PG_MONITOR);
	int count;

	LWLockAcquire(registry->lock, LW_SHARED);
	count = ledger->count;
	memcpy(lines, ledger->lines, sizeof(Line) * count);
	LWLockRelease(registry->lock);
	for (const Line *line = lines; line < lines + count; line++)
	{
		Datum values[] = {Int64GetDatum(line->shape),
						  BoolGetDatum(line->is_general),
						  Int64GetDatum(line->account.rows),
						  Int64GetDatum(line->account.candidates),
						  Int64GetDatum(line->account.results),
						  Float8GetDatum((double) line->account.usecs / USECS_PER_SEC),
						  Int64GetDatum(line->memory)};
		bool nulls[lengthof(values)] = {0};

		if (monitors || has_privs_of_role(GetUserId(), line->owner))
			tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
	}
	pfree(lines);
}

Datum
tornado_shape_states(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; registry && i < max_worker_processes; i++)
	{
		EvaluatorEntry entry;
		dsm_segment *segment;

		LWLockAcquire(registry->lock, LW_SHARED);
		entry = registry->evaluators[i];
		LWLockRelease(registry->lock);
		if (entry.pid == 0 || entry.database != MyDatabaseId ||
			entry.accounts == DSM_HANDLE_INVALID ||
			(entry.role != ROLE_ACTIVE && entry.role != ROLE_LANE) || entry.pid == MyProcPid ||
			!(segment = dsm_attach(entry.accounts)))
			continue;
		put_lines((ReturnSetInfo *) fcinfo->resultinfo, dsm_segment_address(segment));
		dsm_detach(segment);
	}
	return (Datum) 0;
}
