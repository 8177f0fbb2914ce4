/*
 * partials.c
 *	  Runs the hub's part of a split query over the partial rows of all nodes.
 *
 * A run's partial rows are filed in buckets, by a hash of the split's keys.  No result comes of
 * rows in two buckets, so a round has the executor go over only those that have changed.  Beside
 * each bucket are the results that it last gave, and the feed gets the difference from those.  Both
 * are rows of tornado.candidate, and so commit with the feed.
 *
 * Under a LIMIT on groups there are only a few buckets, each of which gives its first groups. Those
 * are the rows of one more bucket, which gives the results.
 *
 * Users' code runs in a guard, where nothing can be written.  So each run takes four passes: hash
 * the changes, store them, execute, and store the results.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/execute.h"
#include "base/guard.h"
#include "base/members.h"
#include "cluster/candidates.h"
#include "cluster/partials.h"
#include "feed/json.h"
#include "query/lift.h"
#include "query/params.h"
#include "query/split.h"

/* What a bucket is filed under, as a seeker of tornado.candidate. */
#define ROWS_OF(hash) (2 * (int64) (hash))
#define RESULTS_OF(hash) (2 * (int64) (hash) + 1)

/* The number of buckets under a LIMIT, and so the hash of the one that ranks what they give. */
#define RANKED_BUCKETS 64

/* So many copies of a partial row come, or go; or so many of a result, whose node is 0. */
typedef struct Copies
{
	int64 node;
	char *data;
	int64 count;
} Copies;

/* What a round brings for one run. */
typedef struct Pending
{
	int64 id;
	const Run *run;
	List *changes;	 /* Copies */
	List *withdrawn; /* the ids of nodes, as integers */
	bool is_outdated;
} Pending;

/* The hub's part of a shape.  All but the shape are set by prepare(). */
typedef struct Rest
{
	const Shape *shape;
	MemoryContext context;
	SplitQuery *split;
	PlannedStmt *plan;
	RowWriter *writer;
	FmgrInfo input;		  /* record_in() */
	FmgrInfo *hashes;	  /* for each key */
	FmgrInfo output;	  /* tornado.partial_row() */
	struct Rest *ranking; /* for the split's */
} Rest;

struct Partials
{
	HTAB *pending;
	List *in_order;
	List *rests;
};

typedef struct Bucket
{
	uint32 hash;
	List *changes; /* Copies */
	List *rows;	   /* their texts, once the changes are stored */
	List *results; /* Copies */
	char *error;   /* in place of those */
} Bucket;

/* One run's turn. */
typedef struct Turn
{
	const Pending *pending;
	Rest *rest;
	Identity identity;
	MemoryContext context;
	MemoryContext scratch; /* for one row or one bucket */
	ParamListInfo arguments;
	HTAB *buckets;
	List *in_order;
	Bucket *bucket; /* at hand */
	Bucket ranking;
	Spool *results;
} Turn;

static HTAB *
create_table(const char *name, Size key_size, Size entry_size)
{
	HASHCTL control = {.keysize = key_size, .entrysize = entry_size, .hcxt = CurrentMemoryContext};

	return hash_create(name, 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

static Copies *
make_copies(int64 node, char *data, int64 count)
{
	Copies *copies = palloc(sizeof(Copies));

	*copies = (Copies){node, data, count};
	return copies;
}

Partials *
partials_begin(void)
{
	return palloc0(sizeof(Partials));
}

static Pending *
pending_of(Partials *partials, const Run *run)
{
	Pending *pending;
	bool found;

	if (!partials->pending)
		partials->pending = create_table("tornado split runs", sizeof(int64), sizeof(Pending));
	pending = hash_search(partials->pending, &run->id, HASH_ENTER, &found);
	if (!found)
	{
		*pending = (Pending){run->id, run};
		partials->in_order = lappend(partials->in_order, pending);
	}
	return pending;
}

void
partials_add(Partials *partials, const Run *run, int64 node, const NodeResult *result)
{
	Pending *pending = pending_of(partials, run);
	JsonMember column = json_members(result->data, result->length);
	char *row = json_next_member(&column) ? json_value_text(column.value, column.length) : NULL;

	/* Without a text, reading the row fails the query. */
	pending->changes = lappend(pending->changes,
							   make_copies(node, row ? row : "", result->op == FEED_ADD ? 1 : -1));
}

void
partials_withdraw(Partials *partials, const Run *run, int64 node)
{
	Pending *pending = pending_of(partials, run);

	pending->withdrawn = lappend_int(pending->withdrawn, (int) node);
	pending->is_outdated = true;
}

void
partials_outdate(Partials *partials, const Run *run)
{
	pending_of(partials, run)->is_outdated = true;
}

/* NULL if nothing is left of the shape, and so its query is about to end. */
static Rest *
rest_of(Partials *partials, int64 id)
{
	Rest *rest;
	ListCell *cell;

	foreach(cell, partials->rests)
		if (((Rest *) lfirst(cell))->shape->id == id)
			return lfirst(cell);
	rest = palloc0(sizeof(Rest));
	rest->context = CurrentMemoryContext;
	rest->shape = shape_load(id);
	if (!rest->shape)
		return NULL;
	partials->rests = lappend(partials->rests, rest);
	return rest;
}

static void
plan_rest(Rest *rest, SplitQuery *split)
{
	ListCell *cell;

	if (split->ranking)
	{
		rest->ranking = palloc0(sizeof(Rest));
		plan_rest(rest->ranking, split->ranking);
		fmgr_info(catalog_function("partial_row", 1, &(Oid){RECORDOID}), &rest->output);
	}
	rest->split = split;
	rest->writer = row_writer_create(split->hub->targetList);
	rest->hashes = palloc0(sizeof(FmgrInfo) * list_length(split->keys));
	foreach(cell, split->keys)
	{
		const SortGroupClause *key = lfirst(cell);
		RegProcedure hash;

		if (key->hashable && get_op_hash_functions(key->eqop, &hash, NULL))
			fmgr_info(hash, &rest->hashes[foreach_current_index(cell)]);
	}
	fmgr_info(F_RECORD_IN, &rest->input);
	(void) BlessTupleDesc(split->partial_rows.tupdesc);
	rest->plan = pg_plan_query(split->hub, NULL, 0, NULL);
}

/* Split the shape's query, and plan the hub's part. */
static void
prepare(Rest *rest)
{
	MemoryContext caller = MemoryContextSwitchTo(rest->context);
	SplitQuery *split = split_query(rest->shape->query);

	if (!split || split->obstacle)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("query can no longer be split among nodes"));
	plan_rest(rest, split);
	MemoryContextSwitchTo(caller);
}

static HeapTupleData
parse_row(Rest *rest, char *text)
{
	HeapTupleHeader row = DatumGetHeapTupleHeader(InputFunctionCall(
		&rest->input, text, RECORDOID, rest->split->partial_rows.tupdesc->tdtypmod));

	CHECK_FOR_INTERRUPTS();
	return (HeapTupleData){.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row};
}

/* By value and not by text, since 1.0 and 1.00 are one group.  Keys without a hash are left out. */
static uint32
hash_row(const Turn *turn, char *text)
{
	MemoryContext caller = MemoryContextSwitchTo(turn->scratch);
	TupleDesc desc = turn->rest->split->partial_rows.tupdesc;
	HeapTupleData row = parse_row(turn->rest, text);
	uint32 hash = 0;
	ListCell *cell;

	foreach(cell, turn->rest->split->keys)
	{
		int column = (int) lfirst_node(SortGroupClause, cell)->tleSortGroupRef;
		FmgrInfo *function = &turn->rest->hashes[foreach_current_index(cell)];
		Oid collation = TupleDescAttr(desc, column - 1)->attcollation;
		bool is_null;
		Datum value = heap_getattr(&row, column, desc, &is_null);

		if (!is_null && OidIsValid(function->fn_oid))
			hash =
				hash_combine(hash, DatumGetUInt32(FunctionCall1Coll(function, collation, value)));
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(turn->scratch);
	return turn->rest->ranking ? hash % RANKED_BUCKETS : hash;
}

static Bucket *
bucket_of(Turn *turn, uint32 hash)
{
	bool found;
	Bucket *bucket = hash_search(turn->buckets, &hash, HASH_ENTER, &found);

	if (!found)
	{
		*bucket = (Bucket){hash};
		turn->in_order = lappend(turn->in_order, bucket);
	}
	return bucket;
}

/* The first pass, in the guard. */
static void
hash_changes(void *arg)
{
	Turn *turn = arg;
	const Pending *pending = turn->pending;
	ListCell *cell;

	blame_check(turn->identity.suspect);
	if (!turn->rest->plan)
		prepare(turn->rest);
	turn->arguments =
		arguments_to_params(query_arguments(turn->rest->shape, pending->run->arguments));
	foreach(cell, pending->changes)
	{
		Copies *change = lfirst(cell);
		Bucket *bucket = bucket_of(turn, hash_row(turn, change->data));

		if (!list_member_int(pending->withdrawn, (int) change->node))
			bucket->changes = lappend(bucket->changes, change);
		guard_progress();
	}
}

static int
compare_copies(const void *first, const void *second)
{
	const Copies *a = lfirst((const ListCell *) first);
	const Copies *b = lfirst((const ListCell *) second);

	if (a->node != b->node)
		return a->node < b->node ? -1 : 1;
	return strcmp(a->data, b->data);
}

/* Sort a list of Copies, and add up those that are equal. */
static List *
consolidate(List *all)
{
	List *sums = NIL;
	ListCell *cell;

	if (all)
		qsort(all->elements, list_length(all), sizeof(ListCell), compare_copies);
	foreach(cell, all)
		if (sums && compare_copies(list_last_cell(sums), cell) == 0)
			((Copies *) llast(sums))->count += ((Copies *) lfirst(cell))->count;
		else
			sums = lappend(sums, lfirst(cell));
	return sums;
}

/* Step to the next stored row.  Sets what a consolidated list has of it, or NULL. */
static bool
next_stored(CatalogScan *scan, List *sums, Copies *stored, Copies **sum)
{
	const ListCell *found;

	if (!catalog_next(scan))
		return false;
	*stored = (Copies){DatumGetInt64(scan->values[CANDIDATE_NODE]),
					   catalog_get_text(scan, CANDIDATE_DATA), 1};
	found = sums ? bsearch(&(ListCell){.ptr_value = stored}, sums->elements, list_length(sums),
						   sizeof(ListCell), compare_copies)
				 : NULL;
	*sum = found ? lfirst(found) : NULL;
	return true;
}

static int
compare_texts(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}

/* The second pass.  The rows are sorted so that ties and sums of floats do not change by chance. */
static void
store_changes(const Turn *turn, Bucket *bucket)
{
	const Pending *pending = turn->pending;
	List *changes = consolidate(bucket->changes);
	CatalogScan scan;
	Copies stored;
	Copies *change;
	ListCell *cell;

	candidates_scan(&scan, pending->id, &(int64){ROWS_OF(bucket->hash)});
	while (next_stored(&scan, changes, &stored, &change))
	{
		bool is_removed = change && change->count < 0;

		if (is_removed)
			change->count++;
		if (is_removed || list_member_int(pending->withdrawn, (int) stored.node))
			catalog_delete(&scan);
		else
			bucket->rows = lappend(bucket->rows, stored.data);
	}
	catalog_end(&scan);
	foreach(cell, changes)
		for (change = lfirst(cell); change->count > 0; change->count--)
		{
			candidates_insert(pending->id, ROWS_OF(bucket->hash), change->node, change->data);
			bucket->rows = lappend(bucket->rows, change->data);
		}
	list_sort(bucket->rows, compare_texts);
}

/* The text of a result, or of a partial row for the ranking. */
static char *
write_row(Rest *rest, const Datum *values, const bool *nulls)
{
	StringInfoData data;

	if (rest->ranking)
	{
		HeapTuple row = heap_form_tuple(rest->ranking->split->partial_rows.tupdesc,
										unconstify(Datum *, values), unconstify(bool *, nulls));

		return TextDatumGetCString(FunctionCall1(&rest->output, HeapTupleGetDatum(row)));
	}
	initStringInfo(&data);
	row_writer_write(rest->writer, &data, values, nulls);
	return data.data;
}

static void
take_result(const Datum *values, const bool *nulls, void *arg)
{
	const Turn *turn = arg;
	const char *data = write_row(turn->rest, values, nulls);
	MemoryContext caller = MemoryContextSwitchTo(turn->context);

	turn->bucket->results = lappend(turn->bucket->results, make_copies(0, pstrdup(data), 1));
	MemoryContextSwitchTo(caller);
}

/* The third pass, in the guard. */
static void
execute_bucket(void *arg)
{
	Turn *turn = arg;
	EphemeralNamedRelationData partial_rows = {turn->rest->split->partial_rows,
											   tuplestore_begin_heap(false, false, work_mem)};
	QueryEnvironment *environment = create_queryEnv();
	ListCell *cell;

	foreach(cell, turn->bucket->rows)
	{
		HeapTupleData row = parse_row(turn->rest, lfirst(cell));

		tuplestore_puttuple(partial_rows.reldata, &row);
		pfree(row.t_data);
	}
	register_ENR(environment, &partial_rows);
	execute_select(turn->rest->plan, turn->arguments, environment, take_result, turn);
	tuplestore_end(partial_rows.reldata);
}

/* False after an error that no other bucket would be spared. */
static bool
execute_buckets(Turn *turn)
{
	ListCell *cell;

	foreach(cell, turn->in_order)
	{
		bool has_run;

		/* Then no node has answered yet, and a count of 0 would be untrue. */
		turn->bucket = lfirst(cell);
		if (!turn->bucket->rows && turn->rest->split->always_has_row)
			continue;
		MemoryContextSwitchTo(turn->scratch);
		has_run = guard_run(execute_bucket, turn);
		MemoryContextSwitchTo(turn->context);
		MemoryContextReset(turn->scratch);
		if (has_run)
			continue;
		if (guard_error.fatal)
			return false;
		turn->bucket->results = NIL;
		turn->bucket->error = pstrdup(guard_error.message);
	}
	return true;
}

static void
send_result(const Turn *turn, ResultKind kind, const char *data)
{
	result_write(turn->results, &(QueryResult){RELAYED_CHANGE, 0, kind, turn->pending->run->query,
											   data, (int) strlen(data)});
}

static void
pass_on(Turn *turn, char *data, int count)
{
	if (turn->rest->ranking)
		turn->ranking.changes = lappend(turn->ranking.changes, make_copies(0, data, count));
	else
		send_result(turn, count > 0 ? RESULT_ADD : RESULT_REMOVE, data);
}

/* The last pass. */
static void
store_results(Turn *turn, const Bucket *bucket)
{
	List *results = consolidate(bucket->results);
	CatalogScan scan;
	Copies stored;
	Copies *result;
	ListCell *cell;

	candidates_scan(&scan, turn->pending->id, &(int64){RESULTS_OF(bucket->hash)});
	while (next_stored(&scan, results, &stored, &result))
	{
		if (result && result->count > 0)
		{
			result->count--;
			continue;
		}
		catalog_delete(&scan);
		pass_on(turn, stored.data, -1);
	}
	catalog_end(&scan);
	foreach(cell, results)
		for (result = lfirst(cell); result->count > 0; result->count--)
		{
			candidates_insert(turn->pending->id, RESULTS_OF(bucket->hash), 0, result->data);
			pass_on(turn, result->data, 1);
		}
	if (bucket->error)
		send_result(turn, RESULT_ERROR, bucket->error);
}

/* Without keys there is one bucket, which may give results even if it has no rows. */
static void
touch_all_buckets(Turn *turn)
{
	CatalogScan scan;

	if (!turn->rest->split->keys)
		(void) bucket_of(turn, 0);
	candidates_scan(&scan, turn->pending->id, NULL);
	while (catalog_next(&scan))
	{
		uint32 hash = (uint32) (DatumGetInt64(scan.values[CANDIDATE_SEEKER]) / 2);

		if (!turn->rest->ranking || hash != RANKED_BUCKETS)
			(void) bucket_of(turn, hash);
	}
	catalog_end(&scan);
}

/* The last three passes.  False as for execute_buckets(). */
static bool
update_buckets(Turn *turn)
{
	bool goes_on;
	ListCell *cell;

	foreach(cell, turn->in_order)
		store_changes(turn, lfirst(cell));
	guard_enter(&turn->identity);
	goes_on = execute_buckets(turn);
	guard_leave();
	foreach(cell, goes_on ? turn->in_order : NIL)
		store_results(turn, lfirst(cell));
	return goes_on;
}

/* False if the query has to fail, for guard_error. */
static bool
take_turn(Turn *turn)
{
	bool goes_on;

	turn->identity = shape_identity(turn->rest->shape);
	turn->identity.suspect = (Suspect){SUSPECT_SHAPE, turn->rest->shape->id};
	turn->scratch = AllocSetContextCreate(turn->context, "tornado bucket", ALLOCSET_DEFAULT_SIZES);
	turn->buckets = create_table("tornado buckets", sizeof(uint32), sizeof(Bucket));

	guard_enter(&turn->identity);
	goes_on = guard_run(hash_changes, turn);
	guard_leave();
	if (!goes_on)
		return false;
	if (turn->pending->is_outdated)
		touch_all_buckets(turn);
	if (!update_buckets(turn))
		return false;
	if (!turn->rest->ranking || !(turn->ranking.changes || turn->pending->is_outdated))
		return true;

	turn->rest = turn->rest->ranking;
	turn->ranking.hash = RANKED_BUCKETS;
	turn->in_order = list_make1(&turn->ranking);
	return update_buckets(turn);
}

void
partials_end(Partials *partials, Merge *merge)
{
	Spool *results = partials->in_order ? spool_create() : NULL;
	ListCell *cell;

	foreach(cell, partials->in_order)
	{
		const Run *run = ((Pending *) lfirst(cell))->run;
		Turn turn = {lfirst(cell), run->is_over ? NULL : rest_of(partials, run->shape),
					 .results = results};
		MemoryContext caller = CurrentMemoryContext;
		uint64 position = 0;
		const void *item;

		if (!turn.rest)
			continue;
		turn.context = AllocSetContextCreate(caller, "tornado split run", ALLOCSET_DEFAULT_SIZES);
		MemoryContextSwitchTo(turn.context);
		if (!take_turn(&turn))
		{
			send_result(&turn, RESULT_FAILED, guard_error.message);
			run_end(run->query.id);
		}
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(turn.context);
		while ((item = spool_read(results, &position)))
			merge_add(merge, item);
		spool_truncate(results, 0);
	}
}
