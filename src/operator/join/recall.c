/*
 * recall.c
 *	  Remembers what a row has been passed on as, to take that back without joining it again.
 *
 * An object's report replaces its last one, so this halves the work of following it.  And if the
 * new row gives what the old one did, as when a vehicle moves within its fence, the parent hears
 * nothing. What is remembered holds for as long as nothing but the object's own input changes.
 */
#include "postgres.h"

#include "operator/join/recall.h"

/* Followed by an image of the outputs. */
typedef struct Recalled
{
	int64 count;
} Recalled;

static uint64
stamp_of(const Side *side)
{
	return 1 + side->join->alterations - side->alterations;
}

bool
recall_is_current(const Side *side, const Recall *recall)
{
	return recall->stamp == stamp_of(side);
}

/* A result must depend on the rows alone, and go straight out. */
void
recall_begin(const Side *side, Recall *recall)
{
	const JoinPlan *plan = side->join->plan;
	Recorder *recorder = &side->join->recorder;

	if (plan->following != FOLLOW_ALL || plan->has_window || plan->nearest)
		return;
	recorder->recall = recall;
	recorder->size = 0;
	recorder->has_error = false;
}

static void
emit_rows(MatchJoin *join, const char *rows, uint32 size, int sign)
{
	for (uint32 at = 0; at < size;)
	{
		const Recalled *row = (const Recalled *) (rows + at);

		join_emit_image(join, (const Image *) (row + 1), sign * row->count);
		at += sizeof(Recalled) + ((const Image *) (row + 1))->size;
	}
}

static void
emit_change(MatchJoin *join)
{
	const Recorder *recorder = &join->recorder;

	emit_rows(join, recorder->recall->rows, recorder->recall->size, -1);
	emit_rows(join, (const char *) recorder->rows, recorder->size, 1);
}

void
recall_free(Recall *recall)
{
	if (recall->rows)
		pfree(recall->rows);
	*recall = (Recall){0};
}

void
recall_note(MatchJoin *join, int64 count)
{
	Recorder *recorder = &join->recorder;
	const Image *outputs = join_pack_outputs(join);
	Recalled *row = (Recalled *) ((char *) recorder->rows + recorder->size);

	if (recorder->size + sizeof(Recalled) + outputs->size <= sizeof(recorder->rows))
	{
		row->count = count;
		memcpy(row + 1, outputs, outputs->size);
		recorder->size += sizeof(Recalled) + outputs->size;
		return;
	}
	emit_change(join);
	join_emit_image(join, outputs, count);
	recall_free(recorder->recall);
	recorder->recall = NULL;
}

void
recall_end(const Side *side, MemoryContext context)
{
	Recorder *recorder = &side->join->recorder;
	Recall *recall = recorder->recall;

	if (!recall)
		return;
	if (recall->size != recorder->size ||
		(recall->size > 0 && memcmp(recall->rows, recorder->rows, recall->size) != 0))
	{
		emit_change(side->join);
		if (recall->size != recorder->size)
		{
			recall_free(recall);
			recall->rows = recorder->size > 0 ? MemoryContextAlloc(context, recorder->size) : NULL;
			recall->size = recorder->size;
		}
		if (recall->size > 0)
			memcpy(recall->rows, recorder->rows, recall->size);
	}
	recall->stamp = recorder->has_error ? 0 : stamp_of(side);
	recorder->recall = NULL;
}
