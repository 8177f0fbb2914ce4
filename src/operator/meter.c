/*
 * meter.c
 *	  Tells the balancer where a pipeline works, and where its entries lie.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "operator/clauses.h"
#include "operator/meter.h"
#include "operator/placement.h"
#include "operator/store.h"

#define SURVEY_SIZE 256
#define SURVEY_PERIOD_MS 1000

/* The first pipeline that works on a change counts its row.  Returns as samples_offer(). */
static Sample *
charge(const Pipeline *pipeline, int64 work)
{
	Meter *meter = pipeline->round->meter;
	Change *change = unconstify(Change *, pipeline->change);
	bool counts = !change->is_metered && change->relation != QUERY_RELATION;

	if (pipeline->plan->placement == PLACED_WHOLE)
		return NULL;
	change->is_metered = true;
	meter->total += work;
	return samples_offer(&meter->placed, (double) work, counts);
}

static void
place(Sample *sample, const Pipeline *pipeline, Spot spot)
{
	sample->rect = (Rect){spot.x, spot.y, spot.x, spot.y};
	sample->srid = pipeline->plan->srid;
}

/* What a row without a location sets off is the same work wherever the cuts are. */
void
meter_row(const Side *side, int64 work)
{
	Sample *sample = side->input->location ? charge(side->pipeline, work) : NULL;

	if (sample)
		place(sample, side->pipeline, placement_spot_of_row(side));
}

void
meter_spot(const Pipeline *pipeline, Spot spot, int64 work)
{
	Sample *sample = charge(pipeline, work);

	if (sample)
		place(sample, pipeline, spot);
}

/* The input whose rows are the pipeline's entries. */
static int
entry_input(const ShapePlan *plan)
{
	return plan->partner ? plan->partner->input : QUERIES;
}

void
meter_note_change(const Side *side)
{
	const ShapePlan *plan = side->pipeline->plan;

	if (side->number == entry_input(plan) && plan->placement != PLACED_WHOLE)
		side->pipeline->survey.is_outdated = true;
}

TimestampTz
meter_survey_due(const Pipeline *pipeline)
{
	return pipeline->survey.is_outdated ? pipeline->survey.next : DT_NOEND;
}

/* All that the bound entry may meet. */
static Rect
extent_of_entry(Pipeline *pipeline)
{
	Rect extent = RECT_NOWHERE;
	Clauses clauses;

	if (!pipeline->plan->partner)
		return RECT_EVERYWHERE;
	clauses = clauses_of_row(pipeline, pipeline->plan->partner);
	for (int i = 0; i < clauses.count; i++)
	{
		const Rect *rect = clauses.items[i].rect;

		if (!rect)
			return RECT_EVERYWHERE;
		rect_include(&extent, rect->xmin, rect->ymin);
		rect_include(&extent, rect->xmax, rect->ymax);
	}
	return clauses.count > 0 ? extent : (Rect){-INFINITY, -INFINITY, -INFINITY, -INFINITY};
}

/* One id at random from each of so many equal ranges; those that are not in use are left out. */
static void
take_survey(Pipeline *pipeline, Store *store)
{
	EntrySurvey *survey = &pipeline->survey;
	const RowSet *rows = store_rows(store);
	int size = Min(rowset_limit(rows), SURVEY_SIZE);

	survey->entries = MemoryContextAlloc(pipeline->context, sizeof(Sample) * size);
	for (int64 i = 0; i < size; i++)
	{
		int32 id = (int32) pg_prng_uint64_range(&pipeline->round->meter->placed.random,
												i * rowset_limit(rows) / size,
												(i + 1) * rowset_limit(rows) / size - 1);

		if (!rowset_member(rows, id))
			continue;
		store_bind(store, id);
		survey->entries[survey->count++] =
			(Sample){extent_of_entry(pipeline), .srid = pipeline->plan->srid};
	}
	for (int i = 0; i < survey->count; i++)
		survey->entries[i].weight = (double) rowset_count(rows) / survey->count;
}

void
meter_survey(Pipeline *pipeline)
{
	Side *side = &pipeline->sides[entry_input(pipeline->plan)];

	if (meter_survey_due(pipeline) > (pipeline->round->forced ? DT_NOEND - 1 : pipeline->wall))
		return;
	if (pipeline->survey.entries)
		pfree(pipeline->survey.entries);
	pipeline->survey =
		(EntrySurvey){.next = TimestampTzPlusMilliseconds(pipeline->wall, SURVEY_PERIOD_MS)};
	if (side->store)
		take_survey(pipeline, side->store);
	side_set_flags(side, 0, NO_MEMBER);
	pipeline->round->meter->has_survey = true;
}
