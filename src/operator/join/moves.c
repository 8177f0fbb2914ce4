/*
 * moves.c
 *	  Works out all rows of a _moves view, for a change of what it is joined with.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "operator/join/objects_private.h"

/* All moves are sorted in passes over the objects, with about this much memory each. */
#define PASS_SIZE ((uint64) 32 * 1024 * 1024)

/* A row that is being sorted. */
typedef struct Report
{
	const Object *object;
	const Image *image;
} Report;

/* Any order of the objects will do, as long as their rows stay together. */
static int
compare_reports(const void *a, const void *b, void *arg)
{
	const Report *left = a;
	const Report *right = b;

	CHECK_FOR_INTERRUPTS();
	guard_progress();
	if (left->object != right->object)
		return left->object < right->object ? -1 : 1;
	return objects_compare(arg, left->image, right->image);
}

/* Add the moves of one share of the objects. */
static void
spool_moves(Objects *objects, Spool *rows, uint64 pass, uint64 npasses)
{
	Size capacity = 1024;
	Report *reports = palloc(sizeof(Report) * capacity);
	Size count = 0;
	uint64 position = 0;
	const Image *row;

	while ((row = spool_read(rows, &position)))
	{
		const Object *object;

		guard_progress();
		side_bind_image(objects->history, row);
		object = objects_find_bound(objects);
		if (!object || object->hash % npasses != pass)
			continue;
		if (count == capacity)
		{
			capacity *= 2;
			reports = repalloc_huge(reports, sizeof(Report) * capacity);
		}
		reports[count++] = (Report){object, image_copy(row)};
	}
	qsort_arg(reports, count, sizeof(Report), compare_reports, objects);
	for (Size i = 0; i < count; i++)
	{
		objects_bind(objects, reports[i].image,
					 i > 0 && reports[i - 1].object == reports[i].object ? reports[i - 1].image
																		 : NULL);
		spool_copy(objects->moves, side_pack(objects->side));
	}
}

static void
find_moves(Objects *objects)
{
	MemoryContext whole =
		AllocSetContextCreate(CurrentMemoryContext, "tornado history", ALLOCSET_DEFAULT_SIZES);
	MemoryContext share = AllocSetContextCreate(whole, "tornado moves", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(whole);
	Spool *rows = spool_create();
	uint64 npasses;

	join_rows(objects->history, NULL, NULL, join_spool_row, &(SideSpool){objects->history, rows});
	MemoryContextSwitchTo(objects->join->pipeline->round->context);
	if (objects->moves_round != objects->join->pipeline->round->serial)
		objects->moves = spool_create();
	spool_truncate(objects->moves, 0);
	MemoryContextSwitchTo(share);
	npasses = spool_size(rows) / PASS_SIZE + 1;
	for (uint64 pass = 0; pass < npasses; pass++)
	{
		spool_moves(objects, rows, pass, npasses);
		MemoryContextReset(share);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(whole);
	objects->moves_round = objects->join->pipeline->round->serial;
	objects->has_moves = true;
}

void
objects_each_move(Objects *objects, StoreVisitor visitor, void *arg)
{
	Side *side = objects->side;
	uint64 position = 0;
	const Image *move;
	MemoryContext caller;

	if (!objects->has_moves || objects->moves_round != objects->join->pipeline->round->serial)
		find_moves(objects);
	caller = MemoryContextSwitchTo(side->scratch);
	while ((move = spool_read(objects->moves, &position)))
	{
		side_bind_image(side, move);
		if (side_admit(side))
			visitor(side, 1, false, arg);
		MemoryContextReset(side->scratch);
	}
	MemoryContextSwitchTo(caller);
}
