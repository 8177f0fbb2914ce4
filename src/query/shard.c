/*
 * shard.c
 *	  Queries that read a sharded stream: which can be split among nodes, and what those are told.
 *
 * Each node runs the whole query, over its own rows of the stream and a copy of every other table.
 * Their answers add up to the right one if each result comes from one row of the stream, or from
 * one object's rows, and from no other.  Else the query is rewritten, by rank.c if it asks for the
 * nearest and otherwise by split.c, and the hub makes the answer of what the nodes send.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/ruleutils.h"

#include "base/catalog.h"
#include "feed/outbox.h"
#include "meaning/meaning.h"
#include "query/plan/join_plan.h"
#include "query/rank.h"
#include "query/shard.h"
#include "query/split.h"
#include "stream/follow.h"
#include "stream/journal.h"
#include "stream/shards.h"

#define NEEDS_ALL_NODES "so a result needs rows of several nodes at once"
#define HAS_SET_OPERATION "It has UNION, INTERSECT or EXCEPT."

static _Noreturn void
refuse(const char *reason, const char *cure)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("query cannot be split among nodes"), errdetail("%s", reason),
			cure ? errhint("%s", cure) : 0);
}

/* Replication does not send those, and PostgreSQL 18 then refuses to update the table. */
static bool
is_known_by_generated(Relation table)
{
	Bitmapset *key = RelationGetIndexAttrBitmap(table, INDEX_ATTR_BITMAP_IDENTITY_KEY);

	for (int i = 1; i <= RelationGetNumberOfAttributes(table); i++)
		if (TupleDescAttr(RelationGetDescr(table), i - 1)->attgenerated &&
			(table->rd_rel->relreplident == REPLICA_IDENTITY_FULL ||
			 bms_is_member(i - FirstLowInvalidHeapAttributeNumber, key)))
			return true;
	return false;
}

/* Why logical replication could not keep a copy of one table; NULL if it can. */
static const char *
replication_obstacle(Oid relation)
{
	Relation table = table_open(relation, AccessShareLock);
	const FormData_pg_class *form = table->rd_rel;
	const char *obstacle = NULL;

	if (form->relkind == RELKIND_FOREIGN_TABLE)
		obstacle = "is a foreign table";
	else if (form->relpersistence != RELPERSISTENCE_PERMANENT)
		obstacle = "is unlogged";
	else if (form->relkind == RELKIND_RELATION && form->relreplident != REPLICA_IDENTITY_FULL &&
			 (form->relreplident != REPLICA_IDENTITY_DEFAULT ||
			  !OidIsValid(RelationGetReplicaIndex(table))))
		obstacle = "has no primary key as its replica identity";
	else if (is_known_by_generated(table))
		obstacle = "has a generated column in its replica identity";
	table_close(table, NoLock);
	return obstacle;
}

static void
check_copy(Oid relation)
{
	const Stream *stream = stream_find(relation);
	const char *name = get_rel_name(relation);
	ListCell *cell;

	if (follow_obstacle(relation))
		refuse(psprintf("\"%s\" is %s, of which the nodes cannot be given a copy.", name,
						follow_obstacle(relation)),
			   "Copy its rows to a table.");
	if (get_rel_relispartition(relation))
		refuse(psprintf("\"%s\" is a partition.", name), "Join the table that it belongs to.");
	if (stream && stream->event_clock)
		refuse(psprintf("\"%s\" is on the event clock, which nodes do not share.", name), NULL);
	foreach(cell, find_all_inheritors(relation, AccessShareLock, NULL))
		if (replication_obstacle(lfirst_oid(cell)))
			refuse(
				psprintf("\"%s\" %s, so the nodes cannot keep a copy of it.",
						 get_rel_name(lfirst_oid(cell)), replication_obstacle(lfirst_oid(cell))),
				"A joined table must be logged, and have a primary key or REPLICA IDENTITY FULL.");
}

/* The nodes check privileges too, but by their own grants. */
static void
check_relation(Oid relation)
{
	const char *name = get_rel_name(relation);

	if (pg_class_aclcheck(relation, GetUserId(), ACL_SELECT) != ACLCHECK_OK &&
		pg_attribute_aclcheck_all(relation, GetUserId(), ACL_SELECT, ACLMASK_ANY) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, name);
	if (check_enable_rls(relation, InvalidOid, true) == RLS_ENABLED)
		refuse(psprintf("\"%s\" has row-level security, which does not reach the nodes.", name),
			   NULL);
	if (get_rel_relkind(relation) == RELKIND_VIEW)
	{
		const Stream *stream = stream_of_view(relation);

		if (!stream || (stream->latest_view != relation && stream->moves_view != relation))
			refuse(psprintf("It reads the view \"%s\", which only the hub has.", name),
				   "Read its tables instead.");
		else if (stream->sharded && !shards_keep_objects(stream))
			refuse(psprintf("\"%s\" is not partitioned by its object column, " NEEDS_ALL_NODES ".",
							get_rel_name(stream->relation)),
				   "Partition it by that column alone.");
	}
	else if (!stream_is_sharded(relation))
		check_copy(relation);
}

static void
check_function(Oid function)
{
	if (meaning_owns_function(function))
		refuse("It uses a model of meaning, which only the hub has.", NULL);
	if (get_func_namespace(function) == catalog_namespace() && get_func_retset(function))
		refuse(psprintf("It calls %s(), which reads tables that are not known in advance.",
						get_func_name(function)),
			   NULL);
}

/* The one place where the query reads a sharded stream. */
static const Reading *
sharded_reading(const Survey *survey)
{
	const Reading *found = NULL;
	ListCell *cell;

	foreach(cell, survey->readings)
	{
		const Reading *reading = lfirst(cell);

		if (!stream_is_sharded(reading->relation))
			continue;
		if (found)
			refuse(psprintf("It reads sharded streams twice (\"%s\" and \"%s\"), " NEEDS_ALL_NODES
							".",
							get_rel_name(found->relation), get_rel_name(reading->relation)),
				   "Keep one of them on the hub.");
		found = reading;
	}
	if (!found)
		refuse("Its stream is no longer sharded.", "Register it again, with replace => true.");
	return found;
}

static bool
is_ranked(const ShapePlan *plan)
{
	const JoinPlan *join = plan->queries;

	return join->nearest && stream_is_sharded(join->inputs[join->nearest->input].relation);
}

/*
 * Does each of the node's rows come of one row or object of the sharded stream, if it reads that?
 */
static bool
is_row_by_row(const PlanNode *node, bool is_allowed)
{
	const JoinPlan *join = node->kind == PLAN_JOIN ? (const JoinPlan *) node : NULL;
	ListCell *cell;

	for (int i = 1; join && i < join->ninputs; i++)
		if (OidIsValid(join->inputs[i].relation) && stream_is_sharded(join->inputs[i].relation) &&
			(!is_allowed || (join->nearest && join->nearest->input == i && !join->is_root)))
			return false;
	foreach(cell, node->children)
		if (!is_row_by_row(lfirst(cell), is_allowed && (join || node->kind == PLAN_WINDOW ||
														(node->kind == PLAN_APPLY &&
														 foreach_current_index(cell) == 0))))
			return false;
	return true;
}

/* Why the nodes cannot each run the whole query, as a sentence; NULL if they can. */
static const char *
whole_obstacle(const ShapePlan *plan)
{
	const Reading *reading = sharded_reading(plan->survey);
	const char *stream = get_rel_name(reading->relation);

	if (reading->under)
		return psprintf("\"%s\" is under %s, " NEEDS_ALL_NODES ".", stream, reading->under);
	if (plan->survey->has_set_operation)
		return HAS_SET_OPERATION;
	if (plan->general && !reading->linear)
		return psprintf("%s  So what a row of \"%s\" adds depends on the rows of other nodes.",
						plan->general, stream);
	if (!is_row_by_row(plan->root, true))
		return psprintf("What a row of \"%s\" adds depends on the rows of other nodes.", stream);
	return is_ranked(plan) ? rank_obstacle(plan) : NULL;
}

/* How the query is split; NULL if the nodes run all of it.  Raises an error if neither will do. */
static const SplitQuery *
find_split(const ShapePlan *plan)
{
	const char *obstacle = whole_obstacle(plan);
	const SplitQuery *split = obstacle ? split_query(plan->shape->query) : NULL;
	Shape source = *plan->shape;

	if (!obstacle)
		return NULL;
	if (!split)
		refuse(obstacle,
			   strcmp(obstacle, HAS_SET_OPERATION) == 0 ? "Register a query for each part." : NULL);
	if (split->obstacle)
		refuse(is_ranked(plan) && rank_obstacle(plan) ? obstacle : split->obstacle, NULL);
	if (!plan->shape->changes)
		refuse(obstacle, "Use emit => 'changes'.");
	source.query = split->source;
	obstacle = whole_obstacle(plan_shape(&source));
	if (obstacle)
		refuse(obstacle, NULL);
	return split;
}

void
shard_check(const ShapePlan *plan)
{
	ListCell *cell;

	(void) sharded_reading(plan->survey);
	if (plan->shape->action.kind != ACTION_NONE)
		refuse("It has an action, and sources belong to one server.", NULL);
	foreach(cell, plan->survey->functions)
		check_function(lfirst_oid(cell));
	foreach(cell, plan->survey->relations)
		check_relation(lfirst_oid(cell));
	(void) find_split(plan);
}

const char *
shard_explain(const ShapePlan *plan)
{
	static const char *const forms[] = {[SPLIT_GROUPS] = "partial aggregates",
										[SPLIT_FIRST] = "first or distinct rows",
										[SPLIT_ROWS] = "rows"};
	const SplitQuery *split = find_split(plan);

	if (split)
		return psprintf("on each node; the hub holds their %s, and goes over %s",
						forms[split->form],
						split->ranking ? "a share of the groups when one changes"
						: split->keys  ? "each group that changes"
									   : "all when one changes");
	return is_ranked(plan) ? "on each node; the hub chooses among their nearest"
						   : "on each node; the hub adds their results up";
}

static Datum
name_array(List *objects, char *(*name_of)(Oid))
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, objects)
		names = lappend(names, name_of(lfirst_oid(cell)));
	return catalog_text_array(names);
}

/* With nothing on the search path, so that every name comes out qualified. */
static void
describe_query(const ShapePlan *plan, CatalogScan *row)
{
	const SplitQuery *split = find_split(plan);
	Caller caller = act_as(GetUserId(), list_make1("search_path=pg_catalog"));

	catalog_set_text(row, SHARED_SHAPE_QUERY,
					 split ? split_node_text(split)
					 : is_ranked(plan)
						 ? rank_query(plan)
						 : pg_get_querydef(copyObjectImpl(plan->shape->query), false));
	catalog_set_text(row, SHARED_SHAPE_TIES,
					 split			   ? SPLIT_STAMP
					 : is_ranked(plan) ? rank_ties(plan)
									   : NULL);
	stop_acting(&caller);
}

void
shard_share(const ShapePlan *plan)
{
	const Shape *shape = plan->shape;
	CatalogScan row;

	if (hub_link_read().node != 0)
		refuse("This database is a node itself.", NULL);
	shards_check(stream_get(sharded_reading(plan->survey)->relation), true);
	if (!catalog_find(&row, "shared_shape", NULL, Int64GetDatum(shape->id)))
	{
		memset(row.nulls, 0, sizeof(row.nulls));
		row.values[SHARED_SHAPE_ID] = Int64GetDatum(shape->id);
		row.values[SHARED_SHAPE_OWNER] =
			DirectFunctionCall1(namein, CStringGetDatum(GetUserNameFromId(shape->owner, false)));
		row.values[SHARED_SHAPE_TYPES] = name_array(shape->types, format_type_be_qualified);
		row.values[SHARED_SHAPE_PARAMETERS] = catalog_text_array(shape->names);
		row.values[SHARED_SHAPE_SETTINGS] = catalog_text_array(
			shape->stepwise ? lcons(SHARED_STEPWISE, list_copy(shape->settings)) : shape->settings);
		row.values[SHARED_SHAPE_FOLLOWED] = name_array(shape->followed, catalog_qualified_name);
		row.values[SHARED_SHAPE_MASTERS] = name_array(shape->masters, catalog_qualified_name);
		describe_query(plan, &row);
		catalog_store(&row);
		journal_mark(RECORD_NODES, QUERY_RELATION, true);
	}
	catalog_end(&row);
}
