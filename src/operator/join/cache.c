/*
 * cache.c
 *	  A stream's rows in memory, for a join that would otherwise search the table slowly and often.
 *
 * Where no index serves a search, as for the replies to a post, each row would read the whole
 * stream.  But a stream has no bound, and most searches are quick.  So the cache keeps an account,
 * in microseconds: slow searches earn credit, and each row that comes or goes costs some.  It is
 * filled once the credit would have paid for that, and emptied when the credit has run out.
 *
 * The table's reader goes on as ever, so a search can be made in either place, and the cache can be
 * emptied whenever memory is short.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "utils/memutils.h"

#include "base/settings.h"
#include "operator/join/cache.h"
#include "operator/join/placement.h"
#include "operator/sieve.h"

/* Microseconds: a search that an index serves; a row that it gives, or that is cached. */
#define QUICK_SEARCH 200.0
#define ROW_COST 1.0

/* A row that the matcher finds. */
#define FOUND_COST 0.2

/* No cache is worth considering for less. */
#define LEAST_PRICE 10000.0

/* A step's last search counts for this much of its average. */
#define RECENT_SHARE 0.125

/* What a row takes besides its values, in bytes. */
#define ROW_OVERHEAD 128

/* The memory is looked at each time that so many rows have come. */
#define MEMORY_PERIOD 1024

struct Cache
{
	Side *side;
	Scanner *scanner;
	Store *store; /* NULL while it is empty */
	double credit;
	double price;	 /* the credit at which filling it is next considered */
	double *savings; /* by the step's number: how much slower than quick a search has been */
	uint64 added;
	bool has_warned;
	dlist_node link; /* in all_caches */
	MemoryContextCallback on_delete;
};

static dlist_head all_caches = DLIST_STATIC_INIT(all_caches);

static void
forget(void *cache)
{
	dlist_delete(&((Cache *) cache)->link);
}

/* A policy that can change its mind must be asked anew in each search. */
static bool
can_be_cached(const Side *side)
{
	const Nearest *nearest = side->join->plan->nearest;
	ListCell *cell;

	foreach(cell, side->input->policies)
		if (((Condition *) lfirst(cell))->inputs & NOW_BIT)
			return false;
	return side->input->kind == INPUT_STREAM && side->input->sought && !side->input->fused &&
		   !(nearest && nearest->input == side->number);
}

Cache *
cache_create(Side *side, Scanner *scanner)
{
	Cache *cache;

	if (!can_be_cached(side))
		return NULL;
	cache = palloc(sizeof(Cache));
	*cache = (Cache){side, scanner, .price = LEAST_PRICE,
					 .savings = palloc0(sizeof(double) * list_length(side->join->plan->steps)),
					 .on_delete = {forget, cache}};
	dlist_push_head(&all_caches, &cache->link);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &cache->on_delete);
	return cache;
}

bool
cache_is_filled(const Cache *cache)
{
	return cache->store != NULL;
}

void
cache_empty(Cache *cache)
{
	if (cache->store)
		store_destroy(cache->store);
	cache->store = NULL;
	cache->credit = 0;
}

void
caches_empty(void)
{
	dlist_iter iterator;

	dlist_foreach(iterator, &all_caches)
		cache_empty(dlist_container(Cache, link, iterator.cur));
}

/* Together they may take a quarter of the worker's memory. */
static bool
has_room_for(double bytes)
{
	dlist_iter iterator;

	dlist_foreach(iterator, &all_caches)
	{
		const Cache *cache = dlist_container(Cache, link, iterator.cur);

		bytes += cache->store ? (double) store_memory(cache->store) : 0;
	}
	return tornado_worker_memory == 0 || bytes <= (double) worker_memory_bytes() / 4;
}

static void
give_up(Cache *cache)
{
	if (!cache->has_warned)
		ereport(
			LOG,
			errmsg("tornado searches \"%s\" slowly for the queries of shape_" INT64_FORMAT,
				   cache->side->input->alias, cache->side->join->pipeline->id),
			errdetail("The stream's rows do not fit in a quarter of tornado.worker_memory."),
			errhint("Create an index for the conditions that explain_query() shows as searched."),
			errhidestmt(true));
	cache->has_warned = true;
	cache->price *= 2;
	cache_empty(cache);
}

/* The row has been admitted, unless this is told to see to that. */
static void
count_row(Cache *cache, int sign, bool admits)
{
	const Image *image = side_pack_for_store(cache->side);
	int32 id = store_find(cache->store, image);

	if (id == NO_MEMBER && (sign < 0 || (admits && !side_admit(cache->side))))
		return;
	store_count(cache->store, id == NO_MEMBER ? store_add(cache->store, image) : id, sign);
	if (id == NO_MEMBER && ++cache->added % MEMORY_PERIOD == 0 && !has_room_for(0))
		give_up(cache);
}

/* A row that is removed from the store leaves the frame pointing at its freed values. */
void
cache_pass(Cache *cache, int sign)
{
	const Image *image;

	cache->credit = Max(cache->credit - ROW_COST, 0);
	if (cache->credit == 0 && tornado_cache_streams != CACHE_ALWAYS)
		cache_empty(cache);
	if (!cache->store)
		return;
	image = side_pack(cache->side);
	count_row(cache, sign, true);
	side_bind_image(cache->side, image);
}

static void
keep_row(Side *side, int64 count, bool proved, void *arg)
{
	Cache *cache = arg;

	if (cache->store && placement_has_row(side))
		count_row(cache, (int) count, false);
}

/* An evaluator that is muted is not sent a stream's rows, and the sieve would keep some from us. */
static void
consider_filling(Cache *cache, Table *table)
{
	Pipeline *pipeline = cache->side->join->pipeline;
	bool is_forced = tornado_cache_streams == CACHE_ALWAYS && !cache->has_warned;
	ScanEstimate whole;

	if (pipeline->round->muted || (cache->credit < cache->price && !is_forced))
		return;
	whole = scanner_estimate(cache->scanner, NULL);
	cache->price = Max(cache->price, whole.rows * ROW_COST);
	if (cache->credit < cache->price && !is_forced)
		return;
	if (!has_room_for(whole.rows * (whole.width + ROW_OVERHEAD)))
	{
		give_up(cache);
		return;
	}
	sieve_remove(pipeline);
	cache->store = store_create(cache->side);
	table_search(table, NULL, NULL, keep_row, cache);
}

/* A registered query's answer is searched for only once. */
static bool
is_searched_for_rows(const JoinPlan *plan, const Step *step)
{
	const Route *route = plan->inputs[QUERIES].route;

	return step && step->key &&
		   (!route || step != linitial(route->steps) || plan_bindings_are_rows(plan));
}

/* Credit beyond the price of filling it anew would only keep a cache that is no longer used. */
static void
earn(Cache *cache, double usecs)
{
	cache->credit = Max(cache->credit + usecs, 0);
	if (cache->store)
		cache->credit =
			Min(cache->credit, LEAST_PRICE + rowset_count(store_rows(cache->store)) * ROW_COST);
}

bool
cache_search(Cache *cache, Table *table, const Step *step, StoreVisitor visitor, void *arg)
{
	if (tornado_cache_streams == CACHE_NEVER ||
		!is_searched_for_rows(cache->side->join->plan, step) ||
		(cache->savings[step->number] <= 0 && tornado_cache_streams != CACHE_ALWAYS))
		return false;
	if (!cache->store)
		consider_filling(cache, table);
	if (!cache->store)
		return false;
	store_search(cache->store, step, visitor, arg);
	earn(cache, cache->savings[step->number] - store_last_found(cache->store) * FOUND_COST);
	return true;
}

void
cache_note_read(Cache *cache, const Step *step)
{
	ScanEffort effort = scanner_last_effort(cache->scanner);
	double saving = effort.usecs - QUICK_SEARCH - (double) effort.rows * ROW_COST;

	if (tornado_cache_streams == CACHE_NEVER ||
		!is_searched_for_rows(cache->side->join->plan, step))
		return;
	cache->savings[step->number] += RECENT_SHARE * (saving - cache->savings[step->number]);
	earn(cache, saving);
}
