/*
 * store.c
 *	  Rows of one input, held in memory.
 *
 * A member's image has the base columns, and its own bytes are an image of the derived ones.  The
 * matchers keep no way back from a row to its clauses: those are worked out again to remove them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "operator/join/filing.h"
#include "operator/join/keyindex.h"
#include "operator/join/meter.h"
#include "operator/join/store.h"

typedef struct StoreIndex
{
	const Step *step;
	KeyIndex *keys;
} StoreIndex;

/* What a step will find for the next few changes.  It lasts until the matchers are next used. */
typedef struct Forecast
{
	const Step *step;
	uint64 round;
	int count;
	int next;
	const Change *changes[MATCH_BATCH];
	MatchRow rows[MATCH_BATCH];
	bool lacks_text[MATCH_BATCH];
} Forecast;

struct Store
{
	Side *side;
	MemoryContext context;
	RowSet *rows;
	MemoryContext index_context;
	List *indexes;
	StoreIndex **of_step; /* by the step's number */
	Languages languages;
	int last_found;
	double searches;	/* each counts less with every store_note_row() */
	Forecast *forecast; /* NULL until there has been one */
	int pause;			/* rows that get none */
};

/* Of the members that one row finds, so many are fetched ahead. */
#define PREFETCHED_MEMBERS 8

/*
 * Of rows, after a forecast that was mostly in vain: the store changes as often as it is searched.
 */
#define FORECAST_PAUSE 256

/* store_note_row() averages over about so many rows. */
#define RECENT_ROWS 32

Store *
store_create(Side *side)
{
	MemoryContext context =
		AllocSetContextCreate(side->join->context, "tornado store", ALLOCSET_START_SMALL_SIZES);
	Store *store = MemoryContextAllocZero(context, sizeof(Store));

	meter_note_change(side);
	filing_note_change(side);
	store->side = side;
	store->last_found = PG_INT32_MAX;
	store->context = store->languages.context = context;
	store->index_context =
		AllocSetContextCreate(context, "tornado indexes", ALLOCSET_START_SMALL_SIZES);
	store->rows = rowset_create(context);
	store->of_step = MemoryContextAllocZero(context, sizeof(StoreIndex *) *
														 list_length(side->join->plan->steps));
	return store;
}

void
store_destroy(Store *store)
{
	if (store == store->side->store)
		frame_forget(store->side->join, store->side->number, NO_MEMBER);
	MemoryContextDelete(store->context);
}

const RowSet *
store_rows(const Store *store)
{
	return store->rows;
}

int64
store_memory(const Store *store)
{
	return (int64) MemoryContextMemAllocated(store->context, true);
}

int
store_last_found(const Store *store)
{
	return store->last_found;
}

double
store_note_row(Store *store)
{
	store->searches = Min(store->searches, RECENT_ROWS) * (1 - 1.0 / RECENT_ROWS);
	return store->searches / RECENT_ROWS;
}

int32
store_find(Store *store, const Image *image)
{
	return rowset_find(store->rows, image);
}

void
store_bind(Store *store, int32 id)
{
	Side *side = store->side;
	MatchJoin *join = side->join;
	Member *member = rowset_member(store->rows, id);

	compactor_unpack(side->base_compactor, member_image(member), join->values, join->nulls);
	if (side->nderived > 0)
		compactor_unpack(side->derived_compactor, member_bytes(member), join->values, join->nulls);
	side_set_flags(side, member->flags, store == side->store ? id : NO_MEMBER);
}

static void
drop_forecast(Store *store)
{
	Forecast *forecast = store->forecast;

	if (!forecast)
		return;
	if (2 * (forecast->next + 1) < forecast->count)
		store->pause = FORECAST_PAUSE;
	forecast->count = 0;
}

static void
remove_clauses(const StoreIndex *index, int32 id, const Clauses *clauses)
{
	if (!keyindex_remove(index->keys, id, clauses))
		ereport(ERROR, errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
				errmsg("a function of the query gave two results for one row"));
}

/* Put the bound row in an index, or take it out. */
static void
file_row(Store *store, const StoreIndex *index, int32 id, bool adds)
{
	Clauses clauses = clauses_in_languages(store->side->join, index->step, &store->languages);

	drop_forecast(store);
	if (clauses.loose)
		rowset_member(store->rows, id)->flags |= ROW_LOOSE;
	if (adds)
		keyindex_add(index->keys, id, &clauses, ANY_PLANE);
	else
		remove_clauses(index, id, &clauses);
}

int32
store_add(Store *store, const Image *image)
{
	Side *side = store->side;
	const Image *derived =
		side->nderived > 0
			? compactor_pack(side->derived_compactor, side->join->values, side->join->nulls)
			: NULL;
	int32 id = rowset_add(store->rows, image, derived, derived ? derived->size : 0);
	ListCell *cell;

	filing_note_change(side);
	meter_note_change(side);
	rowset_member(store->rows, id)->flags = side->flags;
	side->stored = store == side->store ? id : NO_MEMBER;
	foreach(cell, store->indexes)
		file_row(store, lfirst(cell), id, true);
	return id;
}

void
store_count(Store *store, int32 id, int64 change)
{
	Member *member = rowset_member(store->rows, id);
	ListCell *cell;

	if (member->count + change > PG_INT32_MAX)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("query joins more than %d equal rows", PG_INT32_MAX));
	member->count += (int32) change;
	if (member->count > 0)
		return;
	meter_note_change(store->side);
	store_bind(store, id);
	foreach(cell, store->indexes)
		file_row(store, lfirst(cell), id, false);
	if (store == store->side->store)
		frame_forget(store->side->join, store->side->number, id);
	rowset_remove(store->rows, id);
	store->side->stored = NO_MEMBER;
}

void
store_index(Store *store, const Step *step)
{
	MemoryContext caller;
	StoreIndex *index;
	ListCell *cell;

	if (!step->key || store->of_step[step->number])
		return;
	foreach(cell, store->indexes)
		if (equal(((StoreIndex *) lfirst(cell))->step->signature, step->signature))
		{
			store->of_step[step->number] = lfirst(cell);
			return;
		}

	caller = MemoryContextSwitchTo(store->index_context);
	index = palloc(sizeof(StoreIndex));
	*index = (StoreIndex){step, keyindex_create(store->index_context, step)};
	store->indexes = lappend(store->indexes, index);
	store->of_step[step->number] = index;
	MemoryContextSwitchTo(store->side->scratch);
	for (int32 id = 0; id < rowset_limit(store->rows); id++)
	{
		if (!rowset_member(store->rows, id))
			continue;
		store_bind(store, id);
		file_row(store, index, id, true);
		MemoryContextReset(store->side->scratch);
	}
	MemoryContextSwitchTo(caller);
}

void
store_unindex(Store *store)
{
	filing_note_change(store->side);
	drop_forecast(store);
	store->indexes = NIL;
	memset(store->of_step, 0, sizeof(StoreIndex *) * list_length(store->side->join->plan->steps));
	MemoryContextReset(store->index_context);
}

static void
visit(Store *store, int32 id, bool keyed, StoreVisitor visitor, void *arg)
{
	const Member *member = rowset_member(store->rows, id);
	MemoryContext caller;

	if (!member)
		return;
	CHECK_FOR_INTERRUPTS();
	caller = MemoryContextSwitchTo(store->side->scratch);
	store_bind(store, id);
	visitor(store->side, member->count, keyed && !(member->flags & ROW_LOOSE), arg);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(store->side->scratch);
}

/* Each is fetched some turns ahead, and its place before that. */
static void
visit_found(Store *store, const MatchRow *row, bool keyed, StoreVisitor visitor, void *arg)
{
	const uint32 *ids = row->entries;
	int count = store->last_found = row->nentries;

	for (int i = 0; i < count; i++)
	{
		if (i + PREFETCHED_MEMBERS < count)
			rowset_expect(store->rows, (int32) ids[i + PREFETCHED_MEMBERS]);
		if (i + PREFETCHED_MEMBERS / 2 < count)
			rowset_prefetch(store->rows, (int32) ids[i + PREFETCHED_MEMBERS / 2]);
		visit(store, (int32) ids[i], keyed, visitor, arg);
	}
}

/* The place in the forecast of the change at hand, or -1. */
static int
find_forecast(Store *store, const Step *step)
{
	const MatchJoin *join = store->side->join;
	Forecast *forecast = store->forecast;

	if (!forecast || forecast->step != step || forecast->round != join->pipeline->round->serial)
		return -1;
	while (forecast->next < forecast->count &&
		   forecast->changes[forecast->next] < join->pipeline->change)
		forecast->next++;
	return forecast->next < forecast->count &&
				   forecast->changes[forecast->next] == join->pipeline->change
			   ? forecast->next
			   : -1;
}

bool
store_wants_forecast(Store *store, const Step *step)
{
	if (store->pause == 0)
		return find_forecast(store, step) < 0;
	store->pause--;
	return false;
}

static void
prefetch_found(const Store *store, const MatchRow *rows, int nrows)
{
	for (int r = 0; r < nrows; r++)
		for (int i = 0; i < Min(rows[r].nentries, PREFETCHED_MEMBERS); i++)
			rowset_expect(store->rows, (int32) rows[r].entries[i]);
	for (int r = 0; r < nrows; r++)
		for (int i = 0; i < Min(rows[r].nentries, PREFETCHED_MEMBERS / 2); i++)
			rowset_prefetch(store->rows, (int32) rows[r].entries[i]);
}

void
store_forecast(Store *store, const Step *step, const Change **changes, const Offer *offers,
			   int count)
{
	Forecast *forecast = store->forecast;

	store_index(store, step);
	if (!forecast)
		forecast = store->forecast = MemoryContextAlloc(store->context, sizeof(Forecast));
	forecast->step = step;
	forecast->round = store->side->join->pipeline->round->serial;
	forecast->count = count;
	forecast->next = 0;
	for (int i = 0; i < count; i++)
	{
		forecast->changes[i] = changes[i];
		forecast->lacks_text[i] = offers[i].lacks_text;
	}
	keyindex_probe(store->of_step[step->number]->keys, offers, forecast->rows, count);
	prefetch_found(store, forecast->rows, count);
}

/* Move the rows that searches have found to be filed by a condition that lets too much through. */
static void
refile(Store *store, const StoreIndex *index)
{
	int32 id;
	int plane;

	while (keyindex_next_misfiled(index->keys, &id, &plane))
	{
		MemoryContext caller = MemoryContextSwitchTo(store->side->scratch);
		Clauses clauses;

		guard_progress();
		store_bind(store, id);
		clauses = clauses_in_languages(store->side->join, index->step, &store->languages);
		remove_clauses(index, id, &clauses);
		keyindex_add(index->keys, id, &clauses, plane);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(store->side->scratch);
	}
}

/* Work out the offer of the rows at hand, and have the step's index ready for it. */
static bool
prepare_search(Store *store, const Step *step, Offer *offer)
{
	int nlanguages = list_length(store->languages.offered);
	bool known;

	store_index(store, step);
	known = clauses_offer_in_languages(store->side->join, step, &store->languages, offer);
	if (list_length(store->languages.offered) > nlanguages)
	{
		store_unindex(store);
		store_index(store, step);
	}
	return known;
}

void
store_search(Store *store, const Step *step, StoreVisitor visitor, void *arg)
{
	int foreseen = store->side->join->takes_back ? -1 : find_forecast(store, step);
	MatchRow row;
	Offer offer;

	store->searches++;
	if (step && store->of_step[step->number])
		refile(store, store->of_step[step->number]);
	if (foreseen >= 0)
	{
		visit_found(store, &store->forecast->rows[foreseen], !store->forecast->lacks_text[foreseen],
					visitor, arg);
		return;
	}
	store->last_found = rowset_count(store->rows);
	if (store->last_found == 0)
		return;
	if (!step || !step->key || !prepare_search(store, step, &offer))
	{
		for (int32 id = 0; id < rowset_limit(store->rows); id++)
			visit(store, id, false, visitor, arg);
		return;
	}
	drop_forecast(store);
	keyindex_probe(store->of_step[step->number]->keys, &offer, &row, 1);
	prefetch_found(store, &row, 1);
	visit_found(store, &row, !offer.lacks_text, visitor, arg);
}
