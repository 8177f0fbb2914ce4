/*
 * side.c
 *	  One input of a join: which rows get in, where they are kept, and what their changes set off.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "operator/join/child.h"
#include "operator/join/function.h"
#include "operator/join/fused.h"
#include "operator/join/nearest.h"
#include "operator/join/objects.h"
#include "operator/join/placement.h"
#include "operator/join/table.h"

typedef struct Derivation
{
	MatchJoin *join;
	const Column *column;
	int16 length;
} Derivation;

void
side_init(MatchJoin *join, int number)
{
	Side *side = &join->sides[number];

	side->join = join;
	side->input = &join->plan->inputs[number];
	side->number = number;
	side->stored = NO_MEMBER;
	side->scratch = AllocSetContextCreate(join->context, "tornado row", ALLOCSET_START_SMALL_SIZES);
	frame_layout(join, side->input->base, &side->base, &side->nbase);
	frame_layout(join, side->input->derived, &side->derived, &side->nderived);
	side->base_compactor = compactor_create(side->base, side->nbase);
	side->derived_compactor = compactor_create(side->derived, side->nderived);
	side->prefetched = prefetch_step(side);
	if (number == QUERIES)
		side->store = store_create(side);
	if (side->input->kind == INPUT_FUNCTION)
		side->function = function_create(side);
}

void
side_set_flags(Side *side, int flags, int32 stored)
{
	side->flags = flags;
	side->stored = stored;
	if (side->number == QUERIES && stored != NO_MEMBER)
		side->join->binding = side->join->plan->is_root
								  ? stored
								  : (int32) DatumGetInt64(side->join->values[COLUMN_ID]);
	side->join->broken &= ~INPUT_BIT(side->number);
	if (flags & ROW_BROKEN)
		side->join->broken |= INPUT_BIT(side->number);
}

void
side_bind_row(Side *side, const Row *row)
{
	MatchJoin *join = side->join;

	for (int i = 0; i < side->nbase; i++)
	{
		int place = side->base[i].place;

		join->nulls[place] = !row_value(row, plan_column(join->plan, place)->attnum,
										side->base[i].type, &join->values[place]);
	}
	side_set_flags(side, 0, NO_MEMBER);
}

void
side_bind_image(Side *side, const Image *image)
{
	image_unpack(image, side->base, side->nbase, side->join->values, side->join->nulls);
	side_set_flags(side, 0, NO_MEMBER);
}

void
side_note_absent(Side *side, const Row *row)
{
	MemoryContext caller = MemoryContextSwitchTo(side->join->context);

	for (int i = 0; row && i < side->nbase; i++)
		if (plan_column(side->join->plan, side->base[i].place)->attnum > row->width)
			side->absent = bms_add_member(side->absent, side->base[i].place);
	MemoryContextSwitchTo(caller);
}

static void
blank_absent(const Side *side)
{
	for (int place = -1; side->absent && (place = bms_next_member(side->absent, place)) >= 0;)
		side->join->nulls[place] = true;
}

Image *
side_pack(const Side *side)
{
	blank_absent(side);
	return image_pack(side->base, side->nbase, side->join->values, side->join->nulls);
}

Image *
side_pack_for_store(const Side *side)
{
	blank_absent(side);
	return compactor_pack(side->base_compactor, side->join->values, side->join->nulls);
}

static void
derive(void *arg)
{
	const Derivation *derivation = arg;
	MatchJoin *join = derivation->join;
	int place = var_place((Expr *) derivation->column->var);

	/* A value that several conditions read must not be one that a function may change in place. */
	join->values[place] = frame_value(join, derivation->column->expr, &join->nulls[place]);
	if (!join->nulls[place] && derivation->length == -1)
		join->values[place] = PointerGetDatum(detoast_packed(join->values[place]));
}

/* The SELECT may never come to evaluate what fails here, so the row stays, as ROW_BROKEN. */
static int
derive_columns(Side *side)
{
	MatchJoin *join = side->join;
	int flags = 0;

	for (int i = 0; i < side->nderived; i++)
	{
		Derivation derivation = {join, plan_column(join->plan, side->derived[i].place),
								 side->derived[i].length};

		if (derivation.column->expr &&
			!frame_try(join, INPUT_BIT(side->number), derive, &derivation))
		{
			join->nulls[side->derived[i].place] = true;
			flags = ROW_BROKEN;
		}
	}
	return flags;
}

/*
 * The error of a policy could tell of a row that the owner may not see, so it only hides the row.
 */
bool
side_admit(Side *side)
{
	MatchJoin *join = side->join;
	const char *outer_error = join->error;
	bool admitted;

	join->error = NULL;
	admitted = frame_check(join, side->input->policies, NIL) && !join->error &&
			   frame_check(join, side->input->filter, NIL);
	if (admitted)
		side_set_flags(side, (join->error ? ROW_RAISES : 0) | derive_columns(side), NO_MEMBER);
	join->error = outer_error;
	return admitted;
}

static bool
admit_if_mine(Side *side)
{
	if (side->number == side->join->plan->anchor)
		return placement_has_row(side) && side_admit(side);
	return side_admit(side) && placement_has_row(side);
}

static void
keep_row(Side *side, int64 count, bool proved, void *arg)
{
	const Image *image;
	int32 id;

	if (!placement_has_row(side))
		return;
	image = side_pack_for_store(side);
	id = store_find(side->store, image);
	store_count(side->store, id == NO_MEMBER ? store_add(side->store, image) : id, count);
}

void
side_load(Side *side)
{
	InputKind kind = side->input->kind;

	side->join->alterations++;
	bms_free(side->absent);
	side->absent = NULL;
	if (side->store)
		store_destroy(side->store);
	if (side->table)
		table_reader_destroy(side->table);
	side->store = side->input->held ? store_create(side) : NULL;
	side->table = kind == INPUT_STREAM || kind == INPUT_HISTORY ? table_reader_create(side) : NULL;
	if (kind == INPUT_LATEST || kind == INPUT_MOVES)
		objects_load(side);
	else if (kind == INPUT_NODE)
		child_reset(side->child);
	else if (side->store)
	{
		Table *table = table_reader_create(side);

		table_search(table, NULL, NULL, keep_row, NULL);
		table_reader_destroy(table);
	}
}

void
side_reopen(Side *side)
{
	if (!side->table || side->input->kind != INPUT_STREAM)
		return;
	table_reader_destroy(side->table);
	side->table = table_reader_create(side);
}

static void
set_off(Side *side, int64 count, bool joins)
{
	const Nearest *nearest = side->join->plan->nearest;

	if (joins && nearest && nearest->input == side->number)
		nearest_candidate_changed(side->join, (int) count);
	else if (joins && side->input->route)
		join_from(side, count);
}

void
side_remove(Side *side, int32 stored, bool joins)
{
	store_bind(side->store, stored);
	set_off(side, -1, joins);
	store_count(side->store, stored, -1);
}

int32
side_change(Side *side, int64 count, bool joins)
{
	const Image *image;
	int32 id;

	if (!side->store)
	{
		if (joins && admit_if_mine(side))
			set_off(side, count, joins);
		return NO_MEMBER;
	}
	image = side_pack_for_store(side);
	id = store_find(side->store, image);
	if (id != NO_MEMBER)
		store_bind(side->store, id);
	else if (count > 0 && admit_if_mine(side))
		id = store_add(side->store, image);
	else
		return NO_MEMBER;
	set_off(side, count, joins);
	store_count(side->store, id, count);
	return id;
}

static void
apply_row(Side *side, const Row *row, int sign, bool joins)
{
	if (!row)
		return;
	side_bind_row(side, row);
	if (side->table && side->input->sought &&
		(side->number != side->join->plan->anchor || placement_has_row(side)))
		table_pass(side->table, sign);
	(void) side_change(side, sign, joins);
}

/* Under 'matches' an old row is joined only to cancel what the change does not make newly true. */
bool
side_is_joined(const Side *side)
{
	const Pipeline *pipeline = side->join->pipeline;

	return !pipeline_is_dormant(pipeline) &&
		   (plan_tracks_all(side->join->plan) || (side->input->master && pipeline->announces));
}

void
side_apply(Side *side, const Change *change)
{
	MatchJoin *join = side->join;
	bool joins = side_is_joined(side);

	if (side->input->kind == INPUT_HISTORY)
		return;
	side->alterations++;
	join->alterations++;
	if (joins && side->prefetched)
		prefetch_ahead(side, change);
	if (side->objects)
		objects_apply(side->objects, change, joins);
	else if (!(side->input->fused && fused_is_unchanged(side, change)))
	{
		bool restates = side->input->fused && change->old_row && !plan_tracks_all(join->plan);

		if (restates && !join->plan->is_root)
		{
			joins = joins && fused_gives_more(side, change);
			restates = false;
		}
		join->restated = restates ? side : NULL;
		apply_row(side, change->old_row, -1, joins && !restates);
		apply_row(side, change->new_row, 1, joins);
		join->restated = NULL;
	}
}
