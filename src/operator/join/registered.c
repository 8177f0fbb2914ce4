/*
 * registered.c
 *	  The registered queries of a pipeline, which are the first input of its root join.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "operator/join/nearest.h"
#include "operator/join/placement.h"
#include "operator/join/queries.h"
#include "operator/join/store.h"
#include "operator/output.h"

/* Reads a query without binding it, since the join may be in the midst of another's row. */
typedef struct QueryReader
{
	Compactor *compactor;
	Datum *values;
	bool *nulls;
} QueryReader;

typedef struct Arrival
{
	MatchJoin *join;
	const Row *row;
} Arrival;

static void
read_arguments(void *arg)
{
	const Arrival *arrival = arg;
	MatchJoin *join = arrival->join;
	List *types = join->plan->shape->types;
	List *texts = catalog_text_list(arrival->row->values[QUERY_ARGUMENTS]);

	if (list_length(texts) != list_length(types))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("the query's arguments do not fit its shape"));
	if (!join->parsers)
		join->parsers =
			MemoryContextAllocZero(join->context, sizeof(FmgrInfo) * list_length(types));
	for (int i = 0; i < list_length(types); i++)
	{
		Oid input;
		Oid parameter;

		getTypeInputInfo(list_nth_oid(types, i), &input, &parameter);
		if (!OidIsValid(join->parsers[i].fn_oid))
			fmgr_info_cxt(input, &join->parsers[i], join->context);
		join->nulls[COLUMN_ARGUMENTS + i] = list_nth(texts, i) == NULL;
		join->values[COLUMN_ARGUMENTS + i] =
			InputFunctionCall(&join->parsers[i], list_nth(texts, i), parameter, -1);
	}
}

static Store *
store_of(const MatchJoin *join)
{
	return join->sides[QUERIES].store;
}

/* The query is bound, with its arguments, which the children's bindings are made of. */
static int32
add_bound(MatchJoin *join)
{
	int count = list_length(join->plan->shape->types);

	memcpy(join->pipeline->arguments + 1, join->values + COLUMN_ARGUMENTS, sizeof(Datum) * count);
	memcpy(join->pipeline->argument_nulls + 1, join->nulls + COLUMN_ARGUMENTS,
		   sizeof(bool) * count);
	return queries_store(join);
}

int32
queries_add(MatchJoin *join, const Row *row)
{
	QueryRef query = query_of_row(row);

	if (!placement_has_share(join))
		return NO_MEMBER;
	join->values[COLUMN_ID] = Int64GetDatum(query.id);
	join->values[COLUMN_VERSION] = Int32GetDatum(query.version);
	join->values[COLUMN_KEEP] = Int64GetDatum(query.keep);
	join->values[COLUMN_NAME] = PointerGetDatum(query.name);
	join->values[COLUMN_CHANNEL] = PointerGetDatum(query.channel);
	memset(join->nulls, false, COLUMN_ARGUMENTS);
	side_set_flags(&join->sides[QUERIES], 0, NO_MEMBER);
	if (guard_run(read_arguments, &(Arrival){join, row}))
		return add_bound(join);
	join_fail(join, guard_error.message);
	return NO_MEMBER;
}

static void
take_over_query(Side *side, int64 count, bool proved, void *arg)
{
	MatchJoin *join = arg;
	int width = COLUMN_ARGUMENTS + list_length(join->plan->shape->types);

	memcpy(join->values, side->join->values, sizeof(Datum) * width);
	memcpy(join->nulls, side->join->nulls, sizeof(bool) * width);
	(void) add_bound(join);
}

void
queries_take_over(MatchJoin *join, MatchJoin *other)
{
	store_search(store_of(other), NULL, take_over_query, join);
}

static QueryRef
ref_of(const MatchJoin *join, const Datum *values)
{
	const Shape *shape = join->plan->shape;

	return (QueryRef){
		.id = DatumGetInt64(values[COLUMN_ID]),
		.shape = shape->id,
		.keep = DatumGetInt64(values[COLUMN_KEEP]),
		.version = DatumGetInt32(values[COLUMN_VERSION]),
		.changes = shape->changes,
		.name = (const text *) DatumGetPointer(values[COLUMN_NAME]),
		.channel = (const text *) DatumGetPointer(values[COLUMN_CHANNEL]),
		.action = shape->action.kind == ACTION_NONE ? NULL : &shape->action,
	};
}

QueryRef
queries_bound_ref(const MatchJoin *join)
{
	return ref_of(join, join->values);
}

QueryRef
queries_ref(MatchJoin *join, int32 binding)
{
	const Side *side = &join->sides[QUERIES];
	Member *member = rowset_member(store_rows(side->store), binding);
	QueryReader *reader = join->reader;

	if (side->stored == binding)
		return queries_bound_ref(join);
	if (!reader)
	{
		MemoryContext caller = MemoryContextSwitchTo(join->context);
		int width = list_length(join->plan->columns);

		reader = join->reader = palloc(sizeof(QueryReader));
		*reader = (QueryReader){compactor_create(side->derived, side->nderived),
								palloc(sizeof(Datum) * width), palloc(sizeof(bool) * width)};
		MemoryContextSwitchTo(caller);
	}
	compactor_unpack(side->base_compactor, member_image(member), reader->values, reader->nulls);
	compactor_unpack(reader->compactor, member_bytes(member), reader->values, reader->nulls);
	return ref_of(join, reader->values);
}

void
queries_remove(MatchJoin *join, int64 id, int32 version)
{
	int32 binding = queries_find(join, id);

	if (binding != NO_MEMBER && queries_ref(join, binding).version <= version)
		op_close(join->pipeline->root, binding);
}

void
queries_remove_doomed(MatchJoin *join)
{
	List *doomed = join->doomed;
	ListCell *cell;

	join->doomed = NIL;
	foreach(cell, doomed)
		queries_remove(join, *(int64 *) lfirst(cell), ANY_VERSION);
	list_free_deep(doomed);
}

bool
queries_is_doomed(MatchJoin *join, int32 binding)
{
	ListCell *cell;

	foreach(cell, join->doomed)
		if (*(int64 *) lfirst(cell) == queries_ref(join, binding).id)
			return true;
	return false;
}

int32
queries_count(const MatchJoin *join)
{
	return rowset_count(store_rows(store_of(join)));
}

/*
 * Only a join that follows all changes has an answer to reset.  The strategy general sees to its
 * own.
 */
static bool
is_told(const MatchJoin *join, ResultKind kind)
{
	return kind != RESULT_RESET ||
		   (join->plan->following == FOLLOW_ALL && !join->pipeline->round->muted);
}

void
queries_tell(MatchJoin *join, int32 binding, ResultKind kind, const char *message)
{
	QueryRef query = queries_ref(join, binding);

	if (is_told(join, kind))
		output_result(join->pipeline, &query, kind, message, message ? (int) strlen(message) : 0);
}

/* The first binding after this one, or -1. */
static int32
next_binding(const MatchJoin *join, int32 binding)
{
	const RowSet *rows = store_rows(store_of(join));

	CHECK_FOR_INTERRUPTS();
	guard_progress();
	while (++binding < rowset_limit(rows))
		if (rowset_member(rows, binding))
			return binding;
	return NO_MEMBER;
}

void
queries_tell_all(MatchJoin *join, ResultKind kind, const char *message)
{
	for (int32 binding = NO_MEMBER;
		 is_told(join, kind) && (binding = next_binding(join, binding)) != NO_MEMBER;)
		queries_tell(join, binding, kind, message);
}

void
queries_open_all(MatchJoin *join)
{
	bool has_state =
		plan_tracks_all(join->plan) || join->node.children || join->pipeline->plan->general;
	MemoryContext caller = MemoryContextSwitchTo(join->sides[QUERIES].scratch);

	for (int32 binding = NO_MEMBER;
		 has_state && (binding = next_binding(join, binding)) != NO_MEMBER;)
	{
		op_open(join->pipeline->root, binding);
		MemoryContextReset(join->sides[QUERIES].scratch);
	}
	MemoryContextSwitchTo(caller);
}

/* In memory there is only one way to find the nearest, but the executor breaks ties as it likes. */
bool
queries_may_differ(const MatchJoin *join)
{
	if (join->plan->nearest)
		return !join->sides[join->plan->nearest->input].store;
	return join->node.children && join->pipeline->was_muted;
}

static void
pass_on(void *root, const Delta *row)
{
	((OpNode *) root)->methods->push(root, 0, row);
}

void
queries_repeat_all(MatchJoin *join)
{
	OpNode *root = join->pipeline->root;

	if (join->plan->nearest)
		nearest_scan_all(join);
	for (int32 binding = NO_MEMBER;
		 !join->plan->nearest && (binding = next_binding(join, binding)) != NO_MEMBER;)
		op_scan(op_child(root, 0), binding, pass_on, root);
}

void
queries_unindex(MatchJoin *join)
{
	store_unindex(store_of(join));
}
