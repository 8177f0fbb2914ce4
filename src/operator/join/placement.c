/*
 * placement.c
 *	  Which rows, results and seekers are this evaluator's.
 *
 * Each result has a "home": a spot that follows from its rows alone, and that all of them reach.
 * It belongs to whoever owns that spot.  So when a region changes hands, exactly the results at
 * home there do, and what an evaluator still holds for it is never heard of again.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "operator/join/clauses.h"
#include "operator/join/placement.h"

static SlotSet
my_slot(const MatchJoin *join)
{
	return SLOT_BIT(join->pipeline->round->slot);
}

static SlotSet
owners(const MatchJoin *join)
{
	return partition_map_owners(join->pipeline->round->map, join->plan->srid);
}

/* Is there no other evaluator with a share? */
static bool
is_alone(const MatchJoin *join)
{
	return join->pipeline->round->nslots == 1 || join->plan->placement == PLACED_WHOLE ||
		   owners(join) == my_slot(join);
}

bool
placement_has_share(const MatchJoin *join)
{
	if (join->plan->placement == PLACED_WHOLE)
		return join->pipeline->id % join->pipeline->round->nslots == join->pipeline->round->slot;
	return (owners(join) & my_slot(join)) != 0;
}

bool
placement_has_spot(const MatchJoin *join, Spot spot)
{
	return is_alone(join) || partition_map_owner(join->pipeline->round->map, join->plan->srid,
												 spot) == join->pipeline->round->slot;
}

static NullableDatum
bound_location(const Side *side)
{
	int place = side->input->location;

	return (NullableDatum){side->join->values[place], !place || side->join->nulls[place]};
}

Spot
placement_spot_of(NullableDatum value, GeoFrame frame)
{
	Rect rects[MAX_LOCATION_RECTS];

	(void) location_rects(value, 1U << frame, rects);
	return (Spot){rects[0].xmin, rects[0].ymin};
}

Spot
placement_spot_of_row(const Side *side)
{
	return placement_spot_of(bound_location(side),
							 pg_rightmost_one_pos32(side->join->plan->frames));
}

/* Where the partner's bound row can meet the anchor's rows. */
static Clauses
reach_of_partner(MatchJoin *join)
{
	Clauses clauses;

	return clauses_of_place(join, join->plan->partner, &clauses)
			   ? clauses
			   : clauses_of_row(join, join->plan->partner);
}

/* A row that can meet none is given to the corner's owner, so that every query is somewhere. */
static SlotSet
slots_of_partner(MatchJoin *join, Clauses clauses)
{
	const PartitionMap *map = join->pipeline->round->map;
	const JoinPlan *plan = join->plan;
	SlotSet slots = 0;

	for (int i = 0; i < clauses.count; i++)
		slots |= clauses.items[i].rect ? partition_map_slots(map, plan->srid, clauses.items[i].rect)
									   : owners(join);
	return slots ? slots : SLOT_BIT(partition_map_owner(map, plan->srid, SPOT_CORNER));
}

bool
placement_has_row(Side *side)
{
	MatchJoin *join = side->join;
	const JoinPlan *plan = join->plan;

	if (plan->placement != PLACED_BY_ANCHOR || is_alone(join))
		return true;
	if (side->number == plan->anchor)
		return (slots_of_location(join->pipeline->round->map, plan->srid, bound_location(side),
								  plan->frames) &
				my_slot(join)) != 0;
	return !plan->partner || plan->partner->input != side->number ||
		   (slots_of_partner(join, reach_of_partner(join)) & my_slot(join));
}

bool
placement_may_have_row(const Side *side)
{
	MatchJoin *join = side->join;
	const Step *partner = join->plan->partner;
	Clauses clauses;

	return join->plan->placement != PLACED_BY_ANCHOR || !partner ||
		   partner->input != side->number || is_alone(join) ||
		   !clauses_of_place(join, partner, &clauses) ||
		   (slots_of_partner(join, clauses) & my_slot(join));
}

bool
placement_has_change(const Side *side)
{
	const MatchJoin *join = side->join;

	return join->plan->placement != PLACED_BY_CHANGE || is_alone(join) ||
		   placement_has_spot(join, placement_spot_of_row(side));
}

/* The lowest corner of where the anchor's row first meets its partner. */
static Spot
home_of_result(MatchJoin *join)
{
	const JoinPlan *plan = join->plan;
	Rect rects[MAX_LOCATION_RECTS];
	int count = location_rects(bound_location(&join->sides[plan->anchor]), plan->frames, rects);
	bool is_point = count == 1 && rects->xmin == rects->xmax && rects->ymin == rects->ymax;
	Clauses clauses = plan->partner && !is_point ? reach_of_partner(join) : (Clauses){0};

	for (int i = 0; i < count * clauses.count; i++)
	{
		const Rect *row = &rects[i / clauses.count];
		const Rect *wanted = clauses.items[i % clauses.count].rect;

		if (!wanted)
			break;
		if (rect_intersects(row, wanted))
			return (Spot){Max(row->xmin, wanted->xmin), Max(row->ymin, wanted->ymin)};
	}
	return (Spot){rects->xmin, rects->ymin};
}

/* A window needs the home even now if the region may be lost later. */
bool
placement_has_result(MatchJoin *join)
{
	if (join->plan->placement != PLACED_BY_ANCHOR || join->pipeline->round->nslots == 1 ||
		(!join->plan->has_window && is_alone(join)))
		return true;
	join->home = home_of_result(join);
	return placement_has_spot(join, join->home);
}

Interest
placement_interest(const MatchJoin *join, Oid relation)
{
	const JoinPlan *plan = join->plan;
	const Input *anchor = &plan->inputs[plan->anchor];
	Interest interest = {relation, .leaves_state = join->pipeline->plan->holds_results};
	bool is_routed = plan->placement == PLACED_BY_ANCHOR && anchor->kind == INPUT_STREAM;

	for (int i = 1; i < plan->ninputs; i++)
	{
		bool reads_it = plan->inputs[i].relation == relation;

		is_routed &= reads_it == (i == plan->anchor);
		interest.leaves_state |= reads_it && plan->inputs[i].kind != INPUT_STREAM;
	}
	if (is_routed)
	{
		interest.location = plan_column(plan, anchor->location)->attnum;
		interest.type = plan_column(plan, anchor->location)->var->vartype;
		interest.srid = plan->srid;
		interest.frames = plan->frames;
	}
	return interest;
}
