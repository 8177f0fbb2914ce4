/*
 * blockers.c
 *	  Deals with the functions of shapes that stand in the way of ALTER and DROP.
 *
 * A function that came with a dump of the schema alone has no queries, and is dropped.  For any
 * other, PostgreSQL's error or notice is made to name the query.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/depend.h"
#include "base/catalog.h"
#include "base/version.h"
#include "query/blockers.h"
#include "query/shape.h"
#include "stream/ddl.h"
#include "stream/stream.h"

#define MIGRATION_HINT                                                                             \
	"In one transaction, call tornado.suspend_queries(), make the change, and call "               \
	"tornado.resume_queries().  If the query is no longer needed, unregister it."

static ProcessUtility_hook_type next_hook;

List *
blockers_relations_of(Oid function)
{
	List *relations = NIL;
	ListCell *cell;

	foreach(cell, dependencies_of(ProcedureRelationId, function))
		if (((Form_pg_depend) lfirst(cell))->refclassid == RelationRelationId)
			relations =
				list_append_unique_oid(relations, ((Form_pg_depend) lfirst(cell))->refobjid);
	return relations;
}

/* The shape whose function is the dependent, or 0. */
static int64
dependent_shape(const FormData_pg_depend *dependency)
{
	const char *name =
		dependency->classid == ProcedureRelationId ? get_func_name(dependency->objid) : NULL;

	return name && get_func_namespace(dependency->objid) == catalog_namespace() ? shape_named(name)
																				: 0;
}

/* A query's name is for its owner, and for the owners of the tables that it holds on to. */
static bool
may_know_names(int64 id)
{
	CatalogScan row;
	bool may = has_privs_of_role(GetUserId(), shape_owner(id));
	ListCell *cell;

	if (catalog_find(&row, "shape_catalog", NULL, Int64GetDatum(id)))
		foreach(cell, catalog_regclass_list(row.values[SHAPE_FOLLOWED]))
			may |= get_rel_name(lfirst_oid(cell)) &&
				   has_privs_of_role(GetUserId(), relation_owner(lfirst_oid(cell)));
	catalog_end(&row);
	return may;
}

char *
blockers_describe(int64 shape)
{
	CatalogScan scan;
	char *first = NULL;
	long long others = 0;

	if (!may_know_names(shape))
		return psprintf("a query of role %s", GetUserNameFromId(shape_owner(shape), false));
	catalog_scan(&scan, "query_catalog", "query_catalog_shape", NULL);
	catalog_where(&scan, QUERY_SHAPE, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(shape));
	if (catalog_next(&scan))
		first = psprintf("query \"%s\"", catalog_get_text(&scan, QUERY_NAME));
	while (first && catalog_next(&scan))
		others++;
	catalog_end(&scan);
	if (!first)
		return pstrdup("a query that is gone");
	return others > 0 ? psprintf("%s (and %lld more like it)", first, others) : first;
}

/* The text with queries in place of the functions that it describes; NULL if there are none. */
static char *
name_queries(const char *message)
{
	const char *at = message ? strstr(message, "shape_") : NULL;
	char *named = NULL;

	if (!at || !OidIsValid(catalog_extension()) || version_state() != VERSION_CURRENT)
		return NULL;
	for (; at; at = strstr(at + 1, "shape_"))
	{
		int64 id = shape_named(at);
		ObjectAddress function = {ProcedureRelationId, shape_function(id)};
		const char *description = getObjectDescription(&function, true);

		if (description && strstr(message, description) && catalog_shape_has_queries(id))
			named = TextDatumGetCString(DirectFunctionCall3Coll(
				replace_text, C_COLLATION_OID, CStringGetTextDatum(named ? named : message),
				CStringGetTextDatum(description), CStringGetTextDatum(blockers_describe(id))));
	}
	return named;
}

/*
 * PostgreSQL raises these two errors, and the notice of what CASCADE drops, from a sound state.  So
 * the catalogs can still be read.
 */
static void
reword_report(void *context)
{
	MemoryContext caller;
	const ErrorData *report;
	const char *message;
	const char *detail;

	if (geterrcode() != ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST &&
		geterrcode() != ERRCODE_FEATURE_NOT_SUPPORTED &&
		geterrcode() != ERRCODE_SUCCESSFUL_COMPLETION)
		return;
	caller = MemoryContextSwitchTo(context);
	report = CopyErrorData();
	message = report->elevel == NOTICE ? name_queries(report->message) : NULL;
	detail = report->elevel >= NOTICE ? name_queries(report->detail) : NULL;
	MemoryContextSwitchTo(caller);
	if (message)
		errmsg_internal("%s", message);
	if (!detail)
		return;
	errdetail_internal("%s", detail);
	if (report->sqlerrcode == ERRCODE_FEATURE_NOT_SUPPORTED)
		errmsg("cannot alter type of a column used by a continuous query");
	if (report->elevel == ERROR)
		errhint(MIGRATION_HINT);
}

static void
process_utility(PlannedStmt *statement, const char *text, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *environment,
				DestReceiver *destination, QueryCompletion *completion)
{
	ErrorContextCallback callback = {error_context_stack, reword_report, CurrentMemoryContext};

	if (IsA(statement->utilityStmt, AlterTableStmt) || IsA(statement->utilityStmt, DropStmt) ||
		IsA(statement->utilityStmt, DropOwnedStmt))
		error_context_stack = &callback;
	(next_hook ? next_hook : standard_ProcessUtility)(statement, text, read_only_tree, context,
													  params, environment, destination, completion);
	error_context_stack = callback.previous;
}

void
blockers_install(void)
{
	next_hook = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
}

/*
 * Drop the functions without queries that depend on an object or on what goes with it, as an array
 * type goes with its element's.
 */
static void
drop_orphans(Oid class, Oid object)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, dependencies_on(class, object))
	{
		const FormData_pg_depend *dependency = lfirst(cell);
		int64 id = dependent_shape(dependency);

		CHECK_FOR_INTERRUPTS();
		if (id != 0 && shape_is_retired(id))
			shape_drop_function(id);
		else if (dependency->deptype != DEPENDENCY_NORMAL && dependency->objsubid == 0 &&
				 dependency->objid != object)
			drop_orphans(dependency->classid, dependency->objid);
	}
}

/* The first subcommand of this kind, or NULL. */
static const AlterTableCmd *
find_part(const AlterTableStmt *command, AlterTableType type)
{
	ListCell *cell;

	foreach(cell, command->cmds)
		if (lfirst_node(AlterTableCmd, cell)->subtype == type)
			return lfirst(cell);
	return NULL;
}

/*
 * PostgreSQL would blame a view of objects for refusing a change of type.  It is there only for the
 * shapes that rebind.c has left on it.
 */
static void
check_view(const AlterTableStmt *command, const Stream *stream, Oid view)
{
	const AlterTableCmd *change = find_part(command, AT_AlterColumnType);
	ListCell *cell;

	if (!OidIsValid(view))
		return;
	drop_orphans(RelationRelationId, view);
	if (!change || find_part(command, AT_DropColumn) ||
		get_attnum(stream->relation, change->name) <= 0)
		return;
	foreach(cell, dependencies_on(RelationRelationId, view))
		if (dependent_shape(lfirst(cell)) != 0)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot alter type of a column used by a continuous query"),
					errdetail("%s depends on it through view %s",
							  blockers_describe(dependent_shape(lfirst(cell))), get_rel_name(view)),
					errhint(MIGRATION_HINT));
}

/* The command is NULL for a DROP. */
static void
clear_way(const RangeVar *name, const AlterTableStmt *command)
{
	Oid relation = RangeVarGetRelid(name, NoLock, true);
	const Stream *stream;

	if (!OidIsValid(relation) || !has_privs_of_role(GetUserId(), relation_owner(relation)))
		return;
	drop_orphans(RelationRelationId, relation);
	stream = command ? stream_find(relation) : NULL;
	if (!stream)
		return;
	check_view(command, stream, stream->latest_view);
	check_view(command, stream, stream->moves_view);
}

/* What is no relation is found and locked as the command is about to do. */
static void
clear_way_for_drop(ObjectType type, Node *name)
{
	ObjectAddress object;
	Relation relation = NULL;

	switch (type)
	{
		case OBJECT_TABLE:
		case OBJECT_VIEW:
		case OBJECT_MATVIEW:
		case OBJECT_FOREIGN_TABLE:
		case OBJECT_SEQUENCE:
		case OBJECT_INDEX:
			clear_way(makeRangeVarFromNameList(castNode(List, name)), NULL);
			break;
		default:
			object = get_object_address(type, name, &relation, AccessExclusiveLock, true);
			if (relation)
				table_close(relation, NoLock);
			if (OidIsValid(object.objectId))
				drop_orphans(object.classId, object.objectId);
			break;
	}
}

/*
 * A restore creates the functions before it loads their rows.  So a function without a row is
 * dropped only when it is in the way of something other than a restore.
 */
void
blockers_command_started(const Node *command)
{
	const AlterTableStmt *alter = IsA(command, AlterTableStmt) ? (AlterTableStmt *) command : NULL;
	const DropStmt *drop = IsA(command, DropStmt) ? (DropStmt *) command : NULL;
	ListCell *cell;

	if ((!alter && !drop) || version_state() != VERSION_CURRENT || ddl_is_of_dump())
		return;
	if (alter && (find_part(alter, AT_DropColumn) || find_part(alter, AT_DropConstraint) ||
				  find_part(alter, AT_AlterColumnType)))
		clear_way(alter->relation, alter);
	else if (drop)
		foreach(cell, drop->objects)
			clear_way_for_drop(drop->removeType, lfirst(cell));
}
