/*
 * table.c
 *	  An input's rows as of the change at hand, read from its table.
 *
 * The round's snapshot shows the table after all the changes in the inbox, also those that the
 * pipeline has yet to come to.  So this keeps the difference: a row that is yet to be inserted
 *counts -1 and is hidden from reads, and one that is yet to be deleted counts +1 and is added to
 *them, as a "ghost".  The difference is taken from the inbox when a read first needs it, and
 *shrinks as the changes pass.  Rows are told apart by their values alone, since tuple ids do not
 *last.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "operator/table.h"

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
	RowSet *difference;
	int64 nhidden;
	Store *ghosts;
	Horizon horizon; /* the transactions that the difference accounts for */
	uint64 round;	 /* in which it was last brought up to date */
	uint64 reads;

	/* which rows of the change at this position have passed */
	Position position;
	bool passed_old;
	bool passed_new;
};

Table *
table_reader_create(Side *side)
{
	MemoryContext context =
		AllocSetContextCreate(side->pipeline->context, "tornado table", ALLOCSET_START_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Table *table = palloc0(sizeof(Table));

	table->side = side;
	table->context = context;
	table->scanner = scanner_create(side);
	table->difference = rowset_create(context);
	table->ghosts = store_create(side);
	table->horizon.context = context;
	MemoryContextSwitchTo(caller);
	return table;
}

void
table_reader_destroy(Table *table)
{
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

static void
note_position(Table *table)
{
	const Position *position = &table->side->pipeline->change->position;

	if (position_compare(&table->position, position) == 0)
		return;
	table->position = *position;
	table->passed_old = table->passed_new = false;
}

void
table_pass(Table *table, int sign)
{
	const Image *image;

	note_position(table);
	*(sign < 0 ? &table->passed_old : &table->passed_new) = true;
	if (!horizon_covers(&table->horizon, table->position.xid))
		return;
	image = side_pack(table->side);
	set_ghosts(table, image, count_row(table, image, sign));
	side_bind_image(table->side, image);
}

/* Undo a row of a change that is yet to come. */
static void
undo_row(Table *table, const Row *row, int sign)
{
	if (!row)
		return;
	side_bind_row(table->side, row);
	if (table->side->number != table->side->pipeline->plan->anchor || side_is_mine(table->side))
		(void) count_row(table, side_pack(table->side), sign);
}

static void
undo_record(const Record *record, const Position *position, const LayoutSet *layouts, void *arg)
{
	Table *table = arg;
	int order = position_compare(position, &table->position);

	guard_progress();
	if (order > 0 || (order == 0 && !table->passed_old))
		undo_row(table, layout_set_read(layouts, record_old_image(record)), 1);
	if (order > 0 || (order == 0 && !table->passed_new))
		undo_row(table, layout_set_read(layouts, record_new_image(record)), -1);
}

/* Set the ghosts of each row in a set to what the difference says. */
static void
match_ghosts(Table *table, const RowSet *rows)
{
	Side *side = table->side;
	MemoryContext caller = MemoryContextSwitchTo(side->scratch);

	for (int32 id = 0; id < rowset_limit(rows); id++)
	{
		const Member *member = rowset_member(rows, id);
		int32 counted = member ? rowset_find(table->difference, member_image(member)) : NO_MEMBER;

		if (member)
			set_ghosts(table, member_image(member),
					   counted == NO_MEMBER ? 0 : rowset_member(table->difference, counted)->count);
		MemoryContextReset(side->scratch);
	}
	MemoryContextSwitchTo(caller);
}

/* Account for the transactions that this round's snapshot is the first to show. */
static void
catch_up(Table *table)
{
	const Pipeline *pipeline = table->side->pipeline;

	if (table->round == pipeline->round->serial)
		return;
	table->round = pipeline->round->serial;
	note_position(table);
	inbox_visit(GetActiveSnapshot(), &table->horizon, table->side->input->relation, undo_record,
				table);

	/* The ghosts wait until the inbox is closed, since a guard may fail. */
	match_ghosts(table, store_rows(table->ghosts));
	if (rowset_count(table->difference) > 0)
		match_ghosts(table, table->difference);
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

void
table_search(Table *table, const Step *step, const ScanLimit *limit, StoreVisitor visitor,
			 void *arg)
{
	Side *side = table->side;
	ScanLimit wider = limit ? *limit : (ScanLimit){0};
	uint64 position = 0;
	const Image *image;
	MemoryContext caller;
	Spool *rows;

	catch_up(table);
	wider.count = Min(wider.count, PG_INT64_MAX - table->nhidden) + table->nhidden;
	rows = scanner_read(table->scanner, step, limit ? &wider : NULL);
	table->reads++;

	caller = MemoryContextSwitchTo(side->scratch);
	while ((image = spool_read(rows, &position)))
	{
		guard_progress();
		if (is_hidden(table, image))
			continue;
		side_bind_image(side, image);
		if (side_admit(side))
			visitor(side, 1, false, arg);
		MemoryContextReset(side->scratch);
	}
	MemoryContextSwitchTo(caller);
	store_search(table->ghosts, step, visitor, arg);
}
