/*
 * meter.c
 *	  Tells the balancer where a join works, and where its entries lie.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "operator/join/clauses.h"
#include "operator/join/meter.h"
#include "operator/join/placement.h"
#include "operator/join/store.h"

#define SURVEY_SIZE 256
#define SURVEY_PERIOD_MS 1000

/* The first join that works on a change counts its row.  Returns as samples_offer(). */
static Sample *
charge(const MatchJoin *join, int64 work)
{
	Meter *meter = join->pipeline->round->meter;
	Change *change = unconstify(Change *, join->pipeline->change);
	bool counts = !change->is_metered && change->relation != QUERY_RELATION;

	if (join->plan->placement == PLACED_WHOLE)
		return NULL;
	change->is_metered = true;
	meter->total += work;
	return samples_offer(&meter->placed, (double) work, counts);
}

static void
place(Sample *sample, const MatchJoin *join, Spot spot)
{
	sample->rect = (Rect){spot.x, spot.y, spot.x, spot.y};
	sample->srid = join->plan->srid;
}

/* What a row without a location sets off is the same work wherever the cuts are. */
void
meter_row(const Side *side, int64 work)
{
	Sample *sample = side->input->location ? charge(side->join, work) : NULL;

	if (sample)
		place(sample, side->join, placement_spot_of_row(side));
}

void
meter_spot(const MatchJoin *join, Spot spot, int64 work)
{
	Sample *sample = charge(join, work);

	if (sample)
		place(sample, join, spot);
}

/* The input whose rows are the join's entries. */
static int
entry_input(const JoinPlan *plan)
{
	return plan->partner ? plan->partner->input : QUERIES;
}

void
meter_note_change(const Side *side)
{
	const JoinPlan *plan = side->join->plan;

	if (side->number == entry_input(plan) && plan->placement != PLACED_WHOLE)
		side->join->survey.is_outdated = true;
}

TimestampTz
meter_survey_due(const MatchJoin *join)
{
	return join->survey.is_outdated ? join->survey.next : DT_NOEND;
}

/* All that the bound entry may meet. */
static Rect
extent_of_entry(MatchJoin *join)
{
	Rect extent = RECT_NOWHERE;
	Clauses clauses;

	if (!join->plan->partner)
		return RECT_EVERYWHERE;
	clauses = clauses_of_row(join, join->plan->partner);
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
take_survey(MatchJoin *join, Store *store)
{
	EntrySurvey *survey = &join->survey;
	const RowSet *rows = store_rows(store);
	int size = Min(rowset_limit(rows), SURVEY_SIZE);

	survey->entries = MemoryContextAlloc(join->context, sizeof(Sample) * size);
	for (int64 i = 0; i < size; i++)
	{
		int32 id = (int32) pg_prng_uint64_range(&join->pipeline->round->meter->placed.random,
												i * rowset_limit(rows) / size,
												(i + 1) * rowset_limit(rows) / size - 1);

		if (!rowset_member(rows, id))
			continue;
		store_bind(store, id);
		survey->entries[survey->count++] =
			(Sample){extent_of_entry(join), .srid = join->plan->srid};
	}
	for (int i = 0; i < survey->count; i++)
		survey->entries[i].weight = (double) rowset_count(rows) / survey->count;
}

void
meter_survey(MatchJoin *join)
{
	Side *side = &join->sides[entry_input(join->plan)];

	if (meter_survey_due(join) >
		(join->pipeline->round->forced ? DT_NOEND - 1 : join->pipeline->wall))
		return;
	if (join->survey.entries)
		pfree(join->survey.entries);
	join->survey =
		(EntrySurvey){.next = TimestampTzPlusMilliseconds(join->pipeline->wall, SURVEY_PERIOD_MS)};
	if (side->store)
		take_survey(join, side->store);
	side_set_flags(side, 0, NO_MEMBER);
	join->pipeline->round->meter->has_survey = true;
}
