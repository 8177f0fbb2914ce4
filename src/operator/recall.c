/*
 * recall.c
 *	  Remembers what a row has added to the answers, to take that back without joining it again.
 *
 * An object's report replaces its last one, so this halves the work of following it.  What is
 * remembered holds for as long as nothing but the object's own input changes.
 */
#include "postgres.h"

#include "operator/recall.h"
#include "operator/store.h"

/* Of one row's results; with more, memory would cost more than joining does. */
#define MAX_SIZE 256

/* Followed by the JSON.  Not aligned. */
typedef struct Recalled
{
	int32 query; /* in its store */
	int16 count;
	int16 length;
} Recalled;

static uint64
stamp_of(const Side *side)
{
	return 1 + side->pipeline->alterations - side->alterations;
}

/* A result must depend on the rows alone, and go straight out. */
void
recall_begin(const Side *side)
{
	const ShapePlan *plan = side->pipeline->plan;
	Output *output = &side->pipeline->output;

	output->recalls = plan->shape->changes && !plan->late && !plan->nearest;
	resetStringInfo(&output->recalled);
}

void
recall_note(Pipeline *pipeline, int64 count, const char *data, int length)
{
	Output *output = &pipeline->output;
	Recalled head = {pipeline->sides[QUERIES].stored, (int16) count, (int16) length};

	output->recalls =
		count == head.count && output->recalled.len + sizeof(head) + length <= MAX_SIZE;
	if (!output->recalls)
		return;
	appendBinaryStringInfo(&output->recalled, (const char *) &head, sizeof(head));
	appendBinaryStringInfo(&output->recalled, data, length);
}

void
recall_free(Recall *recall)
{
	if (recall->results)
		pfree(recall->results);
	*recall = (Recall){0};
}

void
recall_end(const Side *side, Recall *recall, MemoryContext context)
{
	Output *output = &side->pipeline->output;
	uint32 size = output->recalls ? output->recalled.len : 0;

	if (size != recall->size)
	{
		recall_free(recall);
		recall->results = size > 0 ? MemoryContextAlloc(context, size) : NULL;
		recall->size = size;
	}
	if (size > 0)
		memcpy(recall->results, output->recalled.data, size);
	recall->stamp = output->recalls ? stamp_of(side) : 0;
	output->recalls = false;
}

bool
recall_take_back(const Side *side, const Recall *recall)
{
	Pipeline *pipeline = side->pipeline;
	Side *queries = &pipeline->sides[QUERIES];
	Recalled head;

	if (recall->stamp != stamp_of(side))
		return false;
	for (uint32 at = 0; at < recall->size; at += sizeof(head) + head.length)
	{
		QueryRef query;

		memcpy(&head, recall->results + at, sizeof(head));
		store_bind(queries->store, head.query);
		query = output_query(pipeline);
		output_rows(pipeline, &query, -head.count, recall->results + at + sizeof(head),
					head.length);
	}
	side_set_flags(queries, 0, NO_MEMBER);
	return true;
}
