/*
 * define.c
 *	  Decides what a query's shape is: its streams, its masters, what it emits and how it runs.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "tcop/tcopprot.h"
#include "utils/acl.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "base/catalog.h"
#include "base/execute.h"
#include "fusion/fusion.h"
#include "query/define.h"
#include "query/plan/join_plan.h"
#include "query/setting_values.h"
#include "query/shard.h"
#include "stream/follow.h"
#include "stream/globe.h"
#include "stream/shards.h"
#include "stream/stream.h"

/* Queries come by the million, in a few shapes; planning each would take longer than storing it. */
#define CACHED_PLANS 16

typedef struct Remembered
{
	MemoryContext context; /* NULL if unused */
	uint64 generation;
	Request request;
	ShapePlan *plan;
	SettingReads reads;
} Remembered;

static Remembered remembered[CACHED_PLANS];

/* Rises with every change of a relation, a function or a role. */
static uint64 generation;

static void
find_tables(Shape *shape, const Survey *survey)
{
	ListCell *cell;

	foreach(cell, survey->readings)
	{
		Oid relation = ((Reading *) lfirst(cell))->relation;

		if (get_rel_persistence(relation) == RELPERSISTENCE_TEMP)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("continuous query cannot read the temporary table \"%s\"",
						   get_rel_name(relation)));
		if (!follow_obstacle(relation))
			shape->followed = list_append_unique_oid(shape->followed, relation);
		if (stream_find(relation))
			shape->streams = list_append_unique_oid(shape->streams, relation);

		/* For its clock, and so that it stays a stream. */
		if (fusion_is_copy(relation))
			shape->streams = list_append_unique_oid(shape->streams, fusion_find(relation)->stream);
		shape->sharded |= stream_is_sharded(relation);
	}
	if (!shape->streams)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("continuous query must read a stream"),
				errhint("tornado.create_stream() makes a table a stream."));
}

/* A view stands for its stream; and a stream that is read only fused, for its copy. */
static Oid
master_named(const Survey *survey, Oid relation)
{
	const Stream *viewed = stream_of_view(relation);
	Oid master = viewed ? viewed->relation : relation;
	const Fusion *fusion = fusion_find(master);

	return fusion && (master == fusion->view || !list_member_oid(survey->relations, master))
			   ? fusion->copy
			   : master;
}

static List *
resolve_masters(const Shape *shape, const Survey *survey, List *named)
{
	List *masters = NIL;
	ListCell *cell;

	foreach(cell, named ? named : shape->streams)
	{
		Oid master = master_named(survey, lfirst_oid(cell));

		if (!list_member_oid(shape->streams, master))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("master %s is not a stream that the query reads",
						   catalog_qualified_name(lfirst_oid(cell))));
		masters = list_append_unique_oid(masters, master);
	}
	return masters;
}

static bool
emits_changes(const Shape *shape, const Survey *survey, Emit emit)
{
	ListCell *cell;

	foreach(cell, survey->readings)
	{
		const Reading *reading = lfirst(cell);

		if (!reading->under || !list_member_oid(shape->masters, reading->relation))
			continue;
		if (emit == EMIT_MATCHES)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("query cannot emit 'matches'"),
					errdetail("The master \"%s\" is under %s, so a new row can take results back.",
							  get_rel_name(reading->relation), reading->under),
					errhint("Use emit => 'changes', or name other streams as master."));
		return true;
	}
	if (emit != EMIT_DEFAULT)
		return emit == EMIT_CHANGES;
	return survey->reads_latest || shape->query->limitCount || shape->query->distinctClause;
}

/* A source can be held active, but not inactive. */
static Emit
emit_for_action(const Request *request)
{
	List *columns = request->lifted.query->targetList;

	if (request->action != ACTION_NONE &&
		(!columns || linitial_node(TargetEntry, columns)->resjunk))
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("query with an action must have a column that names a source"));
	if (request->action != ACTION_DEACTIVATE)
		return request->emit;
	if (request->emit == EMIT_CHANGES)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("query that deactivates sources cannot emit 'changes'"),
			errhint("With action => 'activate', a source is let go when it leaves the answer."));
	return EMIT_MATCHES;
}

static void
require_followable(const Survey *survey)
{
	ListCell *cell;

	foreach(cell, survey->readings)
	{
		Oid relation = ((Reading *) lfirst(cell))->relation;
		const char *obstacle = follow_obstacle(relation);

		if (obstacle)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot follow the changes of \"%s\"", get_rel_name(relation)),
					errdetail("It is %s.", obstacle),
					errhint("Use emit => 'matches', or copy its rows to a table."));
	}
}

/* The executor checks the privileges, through views too. */
static void
try_general(const ShapePlan *plan, List *values)
{
	Query *query = rewrite_for_shape(plan->shape, plan->shape->query);

	execute_select(pg_plan_query(query, NULL, 0, NULL), arguments_to_params(values), NULL, NULL,
				   NULL);
}

Request
request_like(const Shape *shape, Lifted lifted)
{
	return (Request){
		.lifted = lifted,
		.emit = shape->changes ? EMIT_CHANGES : EMIT_MATCHES,
		.action = shape->action.kind,
		.masters = shape->masters,
		.settings = shape->settings,
		.stepwise = shape->stepwise,
	};
}

ShapePlan *
define_plan(const Request *request)
{
	Shape *shape = palloc0(sizeof(Shape));
	const Survey *survey = survey_query(request->lifted.query);
	ShapePlan *plan;
	ListCell *cell;

	shape->owner = GetUserId();
	shape->query = request->lifted.query;
	shape->names = request->lifted.names;
	shape->settings = request->settings;
	shape->stepwise = request->stepwise;
	foreach(cell, request->lifted.values)
		shape->types = lappend_oid(shape->types, ((Const *) lfirst(cell))->consttype);
	find_tables(shape, survey);
	shape->masters = resolve_masters(shape, survey, request->masters);
	shape->action.kind = request->action;
	shape->changes = emits_changes(shape, survey, emit_for_action(request));
	if (shape->changes)
		require_followable(survey);

	plan = plan_shape(shape);
	if (shape->sharded)
		shard_check(plan);
	shape->indexed = !plan->general;
	if (plan->general)
	{
		try_general(plan, request->lifted.values);
		shape->needs_past =
			!shape->changes && survey_master_use(survey, shape->masters) != USE_ALONE;
	}
	else
		shape->needs_past = shape->changes || plan->queries->ninputs > 2 ||
							plan->queries->nearest || !plan_is_single_join(plan);
	return plan;
}

static void
follow_tables(const Shape *shape)
{
	ListCell *cell;

	foreach(cell, shape->followed)
	{
		Oid relation = lfirst_oid(cell);

		if (stream_is_sharded(relation))
			continue;
		if (!follow_is_active(relation) &&
			pg_class_aclcheck(relation, GetUserId(), ACL_TRIGGER) != ACLCHECK_OK)
			ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("permission denied to follow table \"%s\"", get_rel_name(relation)),
					errdetail("The first query that joins a table puts a trigger on it."),
					errhint("Have its owner grant the TRIGGER privilege."));
		follow_start(relation);
	}
}

void
define_in_place(const Request *request, int64 id)
{
	Shape *shape = unconstify(Shape *, define_plan(request)->shape);

	follow_tables(shape);
	shape->id = id;
	shape_store(shape);
}

static void
on_relation_change(Datum arg, Oid relation)
{
	generation++;
}

static void
on_catalog_change(Datum arg, int cache, uint32 hash)
{
	generation++;
}

static void
watch_catalogs(void)
{
	if (generation > 0)
		return;
	CacheRegisterRelcacheCallback(on_relation_change, (Datum) 0);
	CacheRegisterSyscacheCallback(PROCOID, on_catalog_change, (Datum) 0);
	CacheRegisterSyscacheCallback(AUTHOID, on_catalog_change, (Datum) 0);
	CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, on_catalog_change, (Datum) 0);
	generation = 1;
}

static const ShapePlan *
recall(const Request *request)
{
	for (int i = 0; i < CACHED_PLANS; i++)
	{
		const Remembered *entry = &remembered[i];

		if (entry->generation != generation || entry->request.emit != request->emit ||
			entry->request.action != request->action ||
			entry->request.stepwise != request->stepwise ||
			entry->plan->shape->owner != GetUserId() ||
			!equal(entry->request.lifted.query, request->lifted.query) ||
			!equal(entry->request.masters, request->masters) ||
			!same_strings(entry->request.lifted.names, request->lifted.names) ||
			!same_strings(entry->request.settings, request->settings))
			continue;
		shape_lock(entry->plan->shape);
		return entry->generation == generation ? entry->plan : NULL;
	}
	return NULL;
}

List *
define_settings(const Query *query)
{
	SettingReads reads;

	watch_catalogs();
	for (int i = 0; i < CACHED_PLANS; i++)
		if (remembered[i].generation == generation &&
			remembered[i].plan->shape->owner == GetUserId() &&
			equal(remembered[i].request.lifted.query, query))
			return setting_values_record(&remembered[i].reads);
	reads = setting_reads_find(query);
	return setting_values_record(&reads);
}

static List *
copy_strings(List *strings)
{
	List *copy = NIL;
	ListCell *cell;

	foreach(cell, strings)
		copy = lappend(copy, pstrdup(lfirst(cell)));
	return copy;
}

/*
 * Storing a new shape outdates the entry at once; the next query of the shape makes one that lasts.
 */
static const ShapePlan *
plan_and_remember(const Request *request)
{
	static int next;
	Remembered entry = {
		AllocSetContextCreate(CurrentMemoryContext, "tornado definition", ALLOCSET_DEFAULT_SIZES),
		generation, *request};
	MemoryContext caller = MemoryContextSwitchTo(entry.context);

	entry.request.lifted.query = copyObjectImpl(request->lifted.query);
	entry.request.lifted.names = copy_strings(request->lifted.names);
	entry.request.masters = list_copy(request->masters);
	entry.request.settings = copy_strings(request->settings);
	entry.plan = define_plan(&entry.request);
	entry.reads = setting_reads_find(entry.request.lifted.query);
	entry.request.lifted.values = NIL;
	MemoryContextSwitchTo(caller);
	follow_tables(entry.plan->shape);
	shape_store(unconstify(Shape *, entry.plan->shape));
	if (entry.plan->shape->sharded)
		shard_share(entry.plan);

	next = (next + 1) % CACHED_PLANS;
	if (remembered[next].context)
		MemoryContextDelete(remembered[next].context);
	MemoryContextSetParent(entry.context, CacheMemoryContext);
	remembered[next] = entry;
	return entry.plan;
}

/* An expression of the root join with a query's values, a List, in place of their columns. */
static Node *
with_values(Node *node, void *values)
{
	if (node && IsA(node, Var))
	{
		int argument = var_place((Expr *) node) - COLUMN_ARGUMENTS;

		if (argument >= 0 && argument < list_length(values))
			return list_nth(values, argument);
	}
	return expression_tree_mutator(node, with_values, values);
}

const ShapePlan *
define_and_store(const Request *request)
{
	const ShapePlan *plan;
	ListCell *cell;

	watch_catalogs();
	plan = recall(request);
	if (!plan)
		plan = plan_and_remember(request);
	globe_check_values(request->lifted.values);
	globe_check_tables(list_difference_oid(plan->shape->followed, plan->shape->streams));

	/*
	 * A value that makes no sense, as a malformed tsquery, is better refused now than for each row.
	 */
	foreach(cell, plan->queries->inputs[QUERIES].derived)
	{
		Node *expr = (Node *) plan_column(plan->queries, lfirst_int(cell))->expr;

		if (expr)
			(void) eval_const_expressions(NULL, with_values(expr, request->lifted.values));
	}
	return plan;
}
