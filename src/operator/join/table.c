/*
 * table.c
 *	  An input's rows as of the change at hand, read from its table.
 *
 * The round's snapshot shows the table after all the changes in the inbox, also those that the
 * join has yet to come to.  So this keeps the difference: a row that is yet to be inserted
 * counts -1 and is hidden from reads, and one that is yet to be deleted counts +1 and is added to
 * them, as a "ghost".  The difference is taken from the inbox when a read first needs it, and
 * shrinks as the changes pass.  Rows are told apart by their values alone, since tuple ids do not
 * last.
 *
 * A fusion's copy is the other way round: the snapshot shows it as it was before the round.  So its
 * difference starts empty in each round, and grows as the changes pass.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "operator/join/cache.h"
#include "operator/join/meter.h"
#include "operator/join/placement.h"
#include "operator/join/table.h"
#include "stream/backlog.h"

/* An empty difference keeps its memory if that is for no more rows than this. */
#define KEPT_ROWS 20000

/* How many of a hidden row's equals one read has left out. */
typedef struct Hidden
{
	uint64 read;
	int32 count;
} Hidden;

struct Table
{
	Side *side;
	MemoryContext context;
	Scanner *scanner;
	Cache *cache; /* or NULL */
	MemoryContext rows_context;
	RowSet *difference;
	int64 nhidden;
	Store *ghosts;
	Horizon horizon; /* the transactions that the difference accounts for */
	uint64 round;	 /* in which it was last brought up to date */
	uint64 reads;
	int64 effort;
	Spool *haunted; /* while catching up: the images whose ghosts may have to change */

	/* which rows of the change at this position have passed */
	Position position;
	const Change *change; /* of a copy, several of whose changes may have one position */
	bool passed_old;
	bool passed_new;
};

static void
start_difference(Table *table)
{
	table->rows_context =
		AllocSetContextCreate(table->context, "tornado difference", ALLOCSET_START_SMALL_SIZES);
	table->difference = rowset_create(table->rows_context);
	table->ghosts = store_create(table->side);
}

static void
clear_difference(Table *table)
{
	store_destroy(table->ghosts);
	MemoryContextDelete(table->rows_context);
	start_difference(table);
	table->nhidden = 0;
}

Table *
table_reader_create(Side *side)
{
	MemoryContext context =
		AllocSetContextCreate(side->join->context, "tornado table", ALLOCSET_START_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Table *table = palloc0(sizeof(Table));

	table->side = side;
	table->context = context;
	table->scanner = scanner_create(side);
	table->cache = cache_create(side, table->scanner);
	start_difference(table);
	table->horizon.context = context;
	MemoryContextSwitchTo(caller);
	return table;
}

void
table_reader_destroy(Table *table)
{
	if (table->cache)
		cache_empty(table->cache);
	store_destroy(table->ghosts);
	MemoryContextDelete(table->context);
}

/* Count the bound row into the difference; returns its count there. */
static int32
count_row(Table *table, const Image *image, int sign)
{
	int32 id = rowset_find(table->difference, image);
	Member *member;
	int32 count;

	if (id == NO_MEMBER)
		id = rowset_add(table->difference, image, NULL, sizeof(Hidden));
	member = rowset_member(table->difference, id);
	table->nhidden += Max(-(member->count + sign), 0) - Max(-member->count, 0);
	count = member->count += sign;
	if (count == 0)
		rowset_remove(table->difference, id);
	return count;
}

/* Have so many ghosts of a row.  This evaluates the owner's expressions. */
static void
set_ghosts(Table *table, const Image *image, int32 count)
{
	int32 id = store_find(table->ghosts, image);

	if (id == NO_MEMBER && count > 0)
	{
		side_bind_image(table->side, image);
		if (side_admit(table->side))
			id = store_add(table->ghosts, image);
	}
	if (id != NO_MEMBER)
		store_count(table->ghosts, id,
					Max(count, 0) - rowset_member(store_rows(table->ghosts), id)->count);
}

/* Any other lane's snapshot shows a fusion's copy after the changes that wait, like any table. */
static bool
is_behind(const Table *table)
{
	return table->side->input->fused &&
		   (own_lane == MAIN_LANE || own_lane == lane_of_shape(FUSIONS));
}

static void
note_position(Table *table)
{
	const Change *change = table->side->join->pipeline->change;

	if (position_compare(&table->position, &change->position) == 0 &&
		(!is_behind(table) || table->change == change))
		return;
	table->position = change->position;
	table->change = change;
	table->passed_old = table->passed_new = false;
}

void
table_pass(Table *table, int sign)
{
	const Image *image;

	note_position(table);
	*(sign < 0 ? &table->passed_old : &table->passed_new) = true;
	if (table->cache)
		cache_pass(table->cache, sign);
	if (is_behind(table) ? table->round != table->side->join->pipeline->round->serial
						 : !pending_was_visited(&table->horizon, &table->position))
		return;
	image = side_pack(table->side);
	set_ghosts(table, image, count_row(table, image, sign));
	side_bind_image(table->side, image);

	/* Give back the memory that a backlog has taken. */
	if (rowset_count(table->difference) == 0 && rowset_limit(table->difference) > KEPT_ROWS)
		clear_difference(table);
}

/* Count in a row of a change that the snapshot and the join differ by. */
static void
count_in(Table *table, const Row *row, int sign)
{
	if (!row)
		return;
	side_bind_row(table->side, row);
	if (table->side->number != table->side->join->plan->anchor || placement_has_row(table->side))
	{
		const Image *image = side_pack(table->side);

		if (count_row(table, image, sign) + (sign < 0) > 0)
			spool_copy(table->haunted, image);
	}
}

/* The difference shrinks only if the pipeline passes these changes, whatever the sieve finds. */
static void
note_undone(Pipeline *pipeline, const Position *position)
{
	pipeline->is_sieved = false;
	if (position_compare(position, &pipeline->undone_until) > 0)
		pipeline->undone_until = *position;
}

static void
undo_record(const Record *record, const Position *position, const LayoutSet *layouts, void *arg)
{
	Table *table = arg;
	int order = position_compare(position, &table->position);
	const Row *old_row = order >= 0 ? layout_set_read(layouts, record_old_image(record)) : NULL;
	const Row *new_row = order >= 0 ? layout_set_read(layouts, record_new_image(record)) : NULL;

	guard_progress();
	if (order >= 0)
		note_undone(table->side->join->pipeline, position);
	side_note_absent(table->side, old_row ? old_row : new_row);
	if (order > 0 || !table->passed_old)
		count_in(table, old_row, 1);
	if (order > 0 || !table->passed_new)
		count_in(table, new_row, -1);
}

static void
redo_round(Table *table)
{
	const MatchJoin *join = table->side->join;

	if (rowset_count(table->difference) > 0)
		clear_difference(table);
	for (const Change *change = join->pipeline->round->changes; change <= join->pipeline->change;
		 change++)
	{
		if (change->relation != table->side->input->relation)
			continue;
		guard_progress();
		if (change < join->pipeline->change || table->passed_old)
			count_in(table, change->old_row, -1);
		if (change < join->pipeline->change || table->passed_new)
			count_in(table, change->new_row, 1);
	}
}

/* Account for the transactions that this round's snapshot is the first to show. */
static void
catch_up(Table *table)
{
	Side *side = table->side;
	MemoryContext caller;
	MemoryContext context;
	uint64 position = 0;
	const Image *image;

	if (table->round == side->join->pipeline->round->serial)
		return;
	table->round = side->join->pipeline->round->serial;
	note_position(table);
	context = AllocSetContextCreate(CurrentMemoryContext, "tornado ghosts", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(context);
	table->haunted = spool_create();
	if (is_behind(table))
		redo_round(table);
	else
		pending_visit(GetActiveSnapshot(), &table->horizon, side->input->relation, undo_record,
					  table);

	/* The ghosts wait until the inbox is closed, since a guard may fail. */
	MemoryContextSwitchTo(side->scratch);
	while ((image = spool_read(table->haunted, &position)))
	{
		int32 id = rowset_find(table->difference, image);

		set_ghosts(table, image, id == NO_MEMBER ? 0 : rowset_member(table->difference, id)->count);
		MemoryContextReset(side->scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

static bool
is_hidden(Table *table, const Image *image)
{
	int32 id = table->nhidden > 0 ? rowset_find(table->difference, image) : NO_MEMBER;
	Member *member = id == NO_MEMBER ? NULL : rowset_member(table->difference, id);
	Hidden *hidden = member ? member_bytes(member) : NULL;

	if (!hidden)
		return false;
	if (hidden->read != table->reads)
		*hidden = (Hidden){table->reads};
	return hidden->count++ < -member->count;
}

/* How many rows must be asked for so that enough are not hidden is found by trying. */
static Spool *
read_enough(Table *table, const Step *step, const ScanLimit *limit)
{
	ScanLimit wider = limit ? *limit : (ScanLimit){0};

	for (;;)
	{
		Spool *rows = scanner_read(table->scanner, step, limit ? &wider : NULL);
		uint64 position = 0;
		const Image *image;
		int64 count = 0;
		int64 hidden = 0;

		table->reads++;
		while (limit && table->nhidden > 0 && (image = spool_read(rows, &position)))
		{
			count++;
			hidden += is_hidden(table, image);
		}
		table->reads++;
		table->effort += count;
		if (hidden == 0 || count != wider.count || count - hidden >= limit->count)
			return rows;
		wider.count = Min(4 * count, limit->count + table->nhidden);
	}
}

void
table_spool_difference(Table *table, Spool *hidden, Spool *ghosts)
{
	catch_up(table);
	for (int32 id = 0; id < rowset_limit(table->difference); id++)
	{
		const Member *member = rowset_member(table->difference, id);

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; member && i < abs(member->count); i++)
			spool_copy(member->count < 0 ? hidden : ghosts, member_image(member));
	}
}

bool
table_is_cached(const Table *table)
{
	return table->cache && cache_is_filled(table->cache);
}

Cost
table_cost(const Table *table, const Step *step)
{
	return scanner_estimate(table->scanner, step).cost;
}

int64
table_effort(const Table *table)
{
	return table->effort;
}

void
table_search(Table *table, const Step *step, const ScanLimit *limit, StoreVisitor visitor,
			 void *arg)
{
	Side *side = table->side;
	uint64 position = 0;
	const Image *image;
	MemoryContext caller;
	Spool *rows;

	if (table->cache && cache_search(table->cache, table, step, visitor, arg))
		return;
	catch_up(table);
	rows = read_enough(table, step, limit);
	if (table->cache)
		cache_note_read(table->cache, step);
	side->join->work += WORK_OF_READING;

	caller = MemoryContextSwitchTo(side->scratch);
	while ((image = spool_read(rows, &position)))
	{
		guard_progress();
		table->effort++;
		if (is_hidden(table, image))
			continue;
		side_bind_image(side, image);
		if (side_admit(side))
			visitor(side, 1, false, arg);
		MemoryContextReset(side->scratch);
	}
	MemoryContextSwitchTo(caller);
	store_search(table->ghosts, step, visitor, arg);
	table->effort += store_last_found(table->ghosts);
}
