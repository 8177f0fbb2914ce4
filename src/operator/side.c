/*
 * side.c
 *	  One input of a join: which rows get in, where they are kept, and what their changes set off.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "operator/fused.h"
#include "operator/nearest.h"
#include "operator/objects.h"
#include "operator/placement.h"
#include "operator/table.h"

typedef struct Derivation
{
	Pipeline *pipeline;
	const Column *column;
	int16 length;
} Derivation;

void
side_init(Pipeline *pipeline, int number)
{
	Side *side = &pipeline->sides[number];

	side->pipeline = pipeline;
	side->input = &pipeline->plan->inputs[number];
	side->number = number;
	side->stored = NO_MEMBER;
	side->scratch =
		AllocSetContextCreate(pipeline->context, "tornado row", ALLOCSET_START_SMALL_SIZES);
	frame_layout(pipeline, side->input->base, &side->base, &side->nbase);
	frame_layout(pipeline, side->input->derived, &side->derived, &side->nderived);
	side->base_squeezer = squeezer_create(side->base, side->nbase);
	side->derived_squeezer = squeezer_create(side->derived, side->nderived);
	side->scouted = scout_step(side);
	if (number == QUERIES)
		side->store = store_create(side);
}

void
side_set_flags(Side *side, int flags, int32 stored)
{
	side->flags = flags;
	side->stored = stored;
	side->pipeline->broken &= ~INPUT_BIT(side->number);
	if (flags & ROW_BROKEN)
		side->pipeline->broken |= INPUT_BIT(side->number);
}

void
side_bind_row(Side *side, const Row *row)
{
	Pipeline *pipeline = side->pipeline;

	for (int i = 0; i < side->nbase; i++)
	{
		int place = side->base[i].place;

		pipeline->nulls[place] = !row_value(row, plan_column(pipeline->plan, place)->attnum,
											side->base[i].type, &pipeline->values[place]);
	}
	side_set_flags(side, 0, NO_MEMBER);
}

void
side_bind_image(Side *side, const Image *image)
{
	image_unpack(image, side->base, side->nbase, side->pipeline->values, side->pipeline->nulls);
	side_set_flags(side, 0, NO_MEMBER);
}

void
side_note_absent(Side *side, const Row *row)
{
	MemoryContext caller = MemoryContextSwitchTo(side->pipeline->context);

	for (int i = 0; row && i < side->nbase; i++)
		if (plan_column(side->pipeline->plan, side->base[i].place)->attnum > row->width)
			side->absent = bms_add_member(side->absent, side->base[i].place);
	MemoryContextSwitchTo(caller);
}

static void
blank_absent(const Side *side)
{
	for (int place = -1; side->absent && (place = bms_next_member(side->absent, place)) >= 0;)
		side->pipeline->nulls[place] = true;
}

Image *
side_pack(const Side *side)
{
	blank_absent(side);
	return image_pack(side->base, side->nbase, side->pipeline->values, side->pipeline->nulls);
}

Image *
side_pack_for_store(const Side *side)
{
	blank_absent(side);
	return squeezer_pack(side->base_squeezer, side->pipeline->values, side->pipeline->nulls);
}

static void
derive(void *arg)
{
	const Derivation *derivation = arg;
	Pipeline *pipeline = derivation->pipeline;
	int place = var_place((Expr *) derivation->column->var);

	/* A value that several conditions read must not be one that a function may change in place. */
	pipeline->values[place] =
		frame_value(pipeline, derivation->column->expr, &pipeline->nulls[place]);
	if (!pipeline->nulls[place] && derivation->length == -1)
		pipeline->values[place] = PointerGetDatum(PG_DETOAST_DATUM_PACKED(pipeline->values[place]));
}

/* The SELECT may never come to evaluate what fails here, so the row stays, as ROW_BROKEN. */
static int
derive_columns(Side *side)
{
	Pipeline *pipeline = side->pipeline;
	int flags = 0;

	for (int i = 0; i < side->nderived; i++)
	{
		Derivation derivation = {pipeline, plan_column(pipeline->plan, side->derived[i].place),
								 side->derived[i].length};

		if (derivation.column->expr &&
			!frame_try(pipeline, INPUT_BIT(side->number), derive, &derivation))
		{
			pipeline->nulls[side->derived[i].place] = true;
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
	Pipeline *pipeline = side->pipeline;
	const char *outer_error = pipeline->error;
	bool admitted;

	pipeline->error = NULL;
	admitted = frame_check(pipeline, side->input->policies, NIL) && !pipeline->error &&
			   frame_check(pipeline, side->input->filter, NIL);
	if (admitted)
		side_set_flags(side, (pipeline->error ? ROW_RAISES : 0) | derive_columns(side), NO_MEMBER);
	pipeline->error = outer_error;
	return admitted;
}

static bool
admit_if_mine(Side *side)
{
	if (side->number == side->pipeline->plan->anchor)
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
	store_count(side->store, id == NO_MEMBER ? store_add(side->store, image) : id, (int32) count);
}

void
side_load(Side *side)
{
	InputKind kind = side->input->kind;

	side->pipeline->alterations++;
	bms_free(side->absent);
	side->absent = NULL;
	if (side->store)
		store_destroy(side->store);
	if (side->table)
		table_reader_destroy(side->table);
	side->store = side->input->sought && (kind == INPUT_TABLE || kind == INPUT_LATEST)
					  ? store_create(side)
					  : NULL;
	side->table = kind == INPUT_STREAM || kind == INPUT_HISTORY ? table_reader_create(side) : NULL;
	if (kind == INPUT_LATEST || kind == INPUT_MOVES)
		objects_load(side);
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
set_off(Side *side, int sign, bool joins)
{
	const Nearest *nearest = side->pipeline->plan->nearest;

	if (joins && nearest && nearest->input == side->number)
		nearest_candidate_changed(side->pipeline, sign);
	else if (joins && side->input->route)
		join_from(side, sign);
}

void
side_remove(Side *side, int32 stored, bool joins)
{
	store_bind(side->store, stored);
	set_off(side, -1, joins);
	store_count(side->store, stored, -1);
}

int32
side_change(Side *side, int sign, bool joins)
{
	const Image *image;
	int32 id;

	if (!side->store)
	{
		if (joins && admit_if_mine(side))
			set_off(side, sign, joins);
		return NO_MEMBER;
	}
	image = side_pack_for_store(side);
	id = store_find(side->store, image);
	if (id != NO_MEMBER)
		store_bind(side->store, id);
	else if (sign > 0 && admit_if_mine(side))
		id = store_add(side->store, image);
	else
		return NO_MEMBER;
	set_off(side, sign, joins);
	store_count(side->store, id, sign);
	return id;
}

static void
apply_row(Side *side, const Row *row, int sign, bool joins)
{
	if (!row)
		return;
	side_bind_row(side, row);
	if (side->table && side->input->sought &&
		(side->number != side->pipeline->plan->anchor || placement_has_row(side)))
		table_pass(side->table, sign);
	(void) side_change(side, sign, joins);
}

/*
 * Under 'matches' an old row is joined only to cancel what the new one does not make newly true;
 * but a deletion can give an object another last row, or another move.
 */
void
side_apply(Side *side, const Change *change)
{
	Pipeline *pipeline = side->pipeline;
	bool joins = !pipeline_is_dormant(pipeline) &&
				 (plan_tracks_all(pipeline->plan) ||
				  (side->input->master && (change->new_row || side->objects)));

	if (side->input->kind == INPUT_HISTORY)
		return;
	side->alterations++;
	pipeline->alterations++;
	if (joins && side->scouted)
		scout_ahead(side, change);
	if (side->objects)
		objects_apply(side->objects, change, joins);
	else if (!(side->input->fused && fused_is_unchanged(side, change)))
	{
		bool restates = side->input->fused && change->old_row && !plan_tracks_all(pipeline->plan);

		pipeline->restated = restates ? side : NULL;
		apply_row(side, change->old_row, -1, joins && !restates);
		apply_row(side, change->new_row, 1, joins);
		pipeline->restated = NULL;
	}
}
