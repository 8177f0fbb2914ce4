/*
 * blockers.c
 *	  Deals with the functions of shapes that stand in the way of ALTER and DROP.
 *
 * A function that came with a dump of the schema alone has no queries, and is dropped.  For any
 * other, PostgreSQL's error is made to name the query.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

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

/* Copies of the rows of pg_depend in which an object is the dependent, or else the referenced. */
static List *
dependencies(Oid class, Oid object, bool is_dependent)
{
	Relation catalog = table_open(DependRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	List *found = NIL;

	ScanKeyInit(&keys[0], is_dependent ? Anum_pg_depend_classid : Anum_pg_depend_refclassid,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(class));
	ScanKeyInit(&keys[1], is_dependent ? Anum_pg_depend_objid : Anum_pg_depend_refobjid,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(object));
	scan =
		systable_beginscan(catalog, is_dependent ? DependDependerIndexId : DependReferenceIndexId,
						   true, NULL, 2, keys);
	while ((tuple = systable_getnext(scan)))
		found = lappend(found, GETSTRUCT(heap_copytuple(tuple)));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

List *
blockers_relations_of(Oid function)
{
	List *relations = NIL;
	ListCell *cell;

	foreach(cell, dependencies(ProcedureRelationId, function, true))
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
name_queries(const char *detail)
{
	Datum named = CStringGetTextDatum(detail);
	bool found = false;

	for (const char *at = strstr(detail, "shape_"); at; at = strstr(at + 1, "shape_"))
	{
		int64 id = shape_named(at);
		ObjectAddress function = {ProcedureRelationId, shape_function(id)};
		const char *description = getObjectDescription(&function, true);

		if (!description || !strstr(detail, description) || !catalog_shape_has_queries(id))
			continue;
		named = DirectFunctionCall3Coll(replace_text, C_COLLATION_OID, named,
										CStringGetTextDatum(description),
										CStringGetTextDatum(blockers_describe(id)));
		found = true;
	}
	return found ? TextDatumGetCString(named) : NULL;
}

/* PostgreSQL raises these two errors from a sound state, so the catalogs can still be read. */
static void
reword_error(void *context)
{
	MemoryContext caller;
	const ErrorData *error;
	const char *detail;

	if (geterrcode() != ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST &&
		geterrcode() != ERRCODE_FEATURE_NOT_SUPPORTED)
		return;
	caller = MemoryContextSwitchTo(context);
	error = CopyErrorData();
	detail = error->detail && strstr(error->detail, "shape_") && OidIsValid(catalog_extension()) &&
					 version_state() == VERSION_CURRENT
				 ? name_queries(error->detail)
				 : NULL;
	MemoryContextSwitchTo(caller);
	if (!detail)
		return;
	if (error->sqlerrcode == ERRCODE_FEATURE_NOT_SUPPORTED)
		errmsg("cannot alter type of a column used by a continuous query");
	errdetail_internal("%s", detail);
	errhint(MIGRATION_HINT);
}

static void
process_utility(PlannedStmt *statement, const char *text, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *environment,
				DestReceiver *destination, QueryCompletion *completion)
{
	ErrorContextCallback callback = {error_context_stack, reword_error, CurrentMemoryContext};

	if (IsA(statement->utilityStmt, AlterTableStmt) || IsA(statement->utilityStmt, DropStmt))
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
 * A restore creates the functions before it loads their rows.  So a function without a row is
 * dropped only when it is in the way of something other than a restore.
 */
static void
drop_orphans(Oid relation)
{
	ListCell *cell;

	foreach(cell, ddl_is_of_dump() ? NIL : dependencies(RelationRelationId, relation, false))
	{
		int64 id = dependent_shape(lfirst(cell));

		if (id != 0 && shape_is_retired(id))
			shape_drop_function(id);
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
	drop_orphans(view);
	if (!change || find_part(command, AT_DropColumn) ||
		get_attnum(stream->relation, change->name) <= 0)
		return;
	foreach(cell, dependencies(RelationRelationId, view, false))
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
	drop_orphans(relation);
	stream = command ? stream_find(relation) : NULL;
	if (!stream)
		return;
	check_view(command, stream, stream->latest_view);
	check_view(command, stream, stream->moves_view);
}

void
blockers_command_started(const Node *command)
{
	const AlterTableStmt *alter = IsA(command, AlterTableStmt) ? (AlterTableStmt *) command : NULL;
	const DropStmt *drop = IsA(command, DropStmt) ? (DropStmt *) command : NULL;
	ListCell *cell;

	if ((!alter && !drop) || version_state() != VERSION_CURRENT)
		return;
	if (alter && (find_part(alter, AT_DropColumn) || find_part(alter, AT_AlterColumnType)))
		clear_way(alter->relation, alter);
	else if (drop && (drop->removeType == OBJECT_TABLE || drop->removeType == OBJECT_VIEW))
		foreach(cell, drop->objects)
			clear_way(makeRangeVarFromNameList(lfirst(cell)), NULL);
}
