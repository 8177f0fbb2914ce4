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

#include "operator/clauses.h"
#include "operator/placement.h"

static SlotSet
my_slot(const Pipeline *pipeline)
{
	return SLOT_BIT(pipeline->round->slot);
}

static SlotSet
owners(const Pipeline *pipeline)
{
	return partition_map_owners(pipeline->round->map, pipeline->plan->srid);
}

/* Is there no other evaluator with a share? */
static bool
is_alone(const Pipeline *pipeline)
{
	return pipeline->round->nslots == 1 || pipeline->plan->placement == PLACED_WHOLE ||
		   owners(pipeline) == my_slot(pipeline);
}

bool
placement_has_share(const Pipeline *pipeline)
{
	if (pipeline->plan->placement == PLACED_WHOLE)
		return pipeline->id % pipeline->round->nslots == pipeline->round->slot;
	return (owners(pipeline) & my_slot(pipeline)) != 0;
}

bool
placement_has_spot(const Pipeline *pipeline, Spot spot)
{
	return is_alone(pipeline) || partition_map_owner(pipeline->round->map, pipeline->plan->srid,
													 spot) == pipeline->round->slot;
}

static NullableDatum
bound_location(const Side *side)
{
	int place = side->input->location;

	return (NullableDatum){side->pipeline->values[place], !place || side->pipeline->nulls[place]};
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
							 pg_rightmost_one_pos32(side->pipeline->plan->frames));
}

/* A row that can meet none is given to the corner's owner, so that every query is somewhere. */
static SlotSet
slots_of_partner(Pipeline *pipeline)
{
	const PartitionMap *map = pipeline->round->map;
	const ShapePlan *plan = pipeline->plan;
	Clauses clauses = clauses_of_row(pipeline, plan->partner);
	SlotSet slots = 0;

	for (int i = 0; i < clauses.count; i++)
		slots |= clauses.items[i].rect ? partition_map_slots(map, plan->srid, clauses.items[i].rect)
									   : owners(pipeline);
	return slots ? slots : SLOT_BIT(partition_map_owner(map, plan->srid, SPOT_CORNER));
}

bool
placement_has_row(Side *side)
{
	Pipeline *pipeline = side->pipeline;
	const ShapePlan *plan = pipeline->plan;

	if (plan->placement != PLACED_BY_ANCHOR || is_alone(pipeline))
		return true;
	if (side->number == plan->anchor)
		return (slots_of_location(pipeline->round->map, plan->srid, bound_location(side),
								  plan->frames) &
				my_slot(pipeline)) != 0;
	return !plan->partner || plan->partner->input != side->number ||
		   (slots_of_partner(pipeline) & my_slot(pipeline));
}

bool
placement_has_change(const Side *side)
{
	const Pipeline *pipeline = side->pipeline;

	return pipeline->plan->placement != PLACED_BY_CHANGE || is_alone(pipeline) ||
		   placement_has_spot(pipeline, placement_spot_of_row(side));
}

/* The lowest corner of where the anchor's row first meets its partner. */
static Spot
home_of_result(Pipeline *pipeline)
{
	const ShapePlan *plan = pipeline->plan;
	Rect rects[MAX_LOCATION_RECTS];
	int count = location_rects(bound_location(&pipeline->sides[plan->anchor]), plan->frames, rects);
	bool is_point = count == 1 && rects->xmin == rects->xmax && rects->ymin == rects->ymax;
	Clauses clauses =
		plan->partner && !is_point ? clauses_of_row(pipeline, plan->partner) : (Clauses){0};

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
placement_has_result(Pipeline *pipeline)
{
	if (pipeline->plan->placement != PLACED_BY_ANCHOR || pipeline->round->nslots == 1 ||
		(!pipeline->window && is_alone(pipeline)))
		return true;
	pipeline->home = home_of_result(pipeline);
	return placement_has_spot(pipeline, pipeline->home);
}

Interest
placement_interest(const Pipeline *pipeline, Oid relation)
{
	const ShapePlan *plan = pipeline->plan;
	const Input *anchor = &plan->inputs[plan->anchor];
	Interest interest = {relation, .leaves_state = plan_holds_results(plan)};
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
