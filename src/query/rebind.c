/*
 * rebind.c
 *	  Lets ALTER TABLE change the columns that no query reads of <stream>_latest and <stream>_moves.
 *
 * Such a view has all columns of its table, so it must be made anew, and PostgreSQL drops no view
 * that a shape depends on.  So the shapes let go of it for the length of the command.  They come
 * back as they would through a dump: as text, which is parsed again.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/ruleutils.h"

#include "base/depend.h"
#include "base/catalog.h"
#include "base/guard.h"
#include "base/version.h"
#include "query/rebind.h"
#include "query/shape.h"
#include "stream/views.h"

/* A shape that has let go. */
typedef struct Released
{
	int64 id;
	char *text;
	List *columns; /* Strings: those that it reads of the views */
} Released;

/* The list is in the transaction's memory, and is good only until that command ends. */
static struct
{
	const Node *command;
	Oid relation;
	List *shapes;
} pending;

/*
 * The names of the columns that a function reads of a stream's views.  False if it reads neither.
 */
static bool
columns_read(Oid function, const Stream *stream, List **columns)
{
	bool found = false;
	ListCell *cell;

	*columns = NIL;
	foreach(cell, dependencies_of(ProcedureRelationId, function))
	{
		const FormData_pg_depend *on = lfirst(cell);

		if (on->refclassid != RelationRelationId ||
			(on->refobjid != stream->latest_view && on->refobjid != stream->moves_view))
			continue;
		found = true;
		if (on->refobjsubid > 0)
			*columns = list_append_unique(
				*columns,
				makeString(get_attname(on->refobjid, (AttrNumber) on->refobjsubid, false)));
	}
	return found;
}

/* The views' columns that the command drops or retypes; NIL also if it touches the rows' order. */
static List *
columns_changed(const AlterTableStmt *command, const Stream *stream)
{
	const Bitmapset *key = get_primary_key_attnos(stream->relation, true, &(Oid){0});
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, command->cmds)
	{
		const AlterTableCmd *part = lfirst(cell);
		AttrNumber attnum;

		if (part->subtype != AT_DropColumn && part->subtype != AT_AlterColumnType)
			continue;
		attnum = get_attnum(stream->relation, part->name);
		if (attnum <= 0)
			continue;
		if (attnum == stream->object.attnum || attnum == stream->time.attnum ||
			bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, key))
			return NIL;
		columns = list_concat(columns, views_columns_from(stream, attnum));
	}
	return columns;
}

/* Parsing can run the checks of domains, so it is done as the owner. */
static Caller
act_as_owner(const Shape *shape)
{
	return act_as(shape->owner,
				  list_make2("search_path=pg_catalog,pg_temp", "extra_float_digits=1"));
}

static void
release(Shape *shape, const Stream *stream, List *changed)
{
	Released *released = palloc(sizeof(Released));
	Caller caller;

	if (!columns_read(shape->function, stream, &released->columns) ||
		list_length(list_difference(changed, released->columns)) < list_length(changed))
		return;
	LockDatabaseObject(ProcedureRelationId, shape->function, 0, AccessExclusiveLock);
	caller = act_as_owner(shape);
	released->id = shape->id;
	released->text = pg_get_querydef(shape->query, false);
	stop_acting(&caller);
	(void) deleteDependencyRecordsForSpecific(ProcedureRelationId, shape->function,
											  DEPENDENCY_NORMAL, RelationRelationId,
											  stream->latest_view);
	(void) deleteDependencyRecordsForSpecific(ProcedureRelationId, shape->function,
											  DEPENDENCY_NORMAL, RelationRelationId,
											  stream->moves_view);
	pending.shapes = lappend(pending.shapes, released);
}

static List *
shapes_of(Oid relation)
{
	List *shapes = NIL;
	CatalogScan scan;

	catalog_scan(&scan, "shape_catalog", NULL, NULL);
	while (catalog_next(&scan))
	{
		Shape *shape;

		if (!list_member_oid(catalog_regclass_list(scan.values[SHAPE_STREAMS]), relation))
			continue;
		shape = shape_load(DatumGetInt64(scan.values[SHAPE_ID]));
		if (shape && OidIsValid(shape->function) && !shape->sharded)
			shapes = lappend(shapes, shape);
	}
	catalog_end(&scan);
	return shapes;
}

void
rebind_command_started(Node *command)
{
	const AlterTableStmt *alter = (AlterTableStmt *) command;
	const Stream *stream;
	MemoryContext caller;
	List *changed;
	ListCell *cell;

	if (command == pending.command)
		pending.command = NULL;
	if (!IsA(command, AlterTableStmt) || version_state() != VERSION_CURRENT)
		return;
	stream = stream_find(RangeVarGetRelid(alter->relation, NoLock, true));
	if (!stream || !stream->object.attnum ||
		!has_privs_of_role(GetUserId(), relation_owner(stream->relation)))
		return;
	changed = columns_changed(alter, stream);
	if (!changed)
		return;

	LockRelationOid(stream->relation, AccessExclusiveLock);
	caller = MemoryContextSwitchTo(TopTransactionContext);
	pending.command = command;
	pending.relation = stream->relation;
	pending.shapes = NIL;
	foreach(cell, shapes_of(stream->relation))
		release(lfirst(cell), stream, changed);
	MemoryContextSwitchTo(caller);
	CommandCounterIncrement();
}

static void
name_stream(void *stream)
{
	errcontext("carrying a continuous query over to the new views of stream \"%s\"",
			   get_rel_name(((Stream *) stream)->relation));
}

/* A list of aliases goes by position, and may now name other columns. */
static void
bind_again(const Released *released, const Stream *stream)
{
	Shape *shape = shape_load(released->id);
	Caller caller;
	Oid *types;
	List *columns;

	if (!shape || !OidIsValid(shape->function))
		return;
	types = palloc(sizeof(Oid) * list_length(shape->types));
	for (int i = 0; i < list_length(shape->types); i++)
		types[i] = list_nth_oid(shape->types, i);
	caller = act_as_owner(shape);
	shape->query =
		parse_analyze_fixedparams(linitial(raw_parser(released->text, RAW_PARSE_DEFAULT)),
								  released->text, types, list_length(shape->types), NULL);
	stop_acting(&caller);
	shape_redefine(shape);
	CommandCounterIncrement();
	(void) columns_read(shape->function, stream, &columns);
	if (list_difference(columns, released->columns) || list_difference(released->columns, columns))
		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot change the columns of \"%s\" because a query names them by position",
					   get_rel_name(stream->relation)),
				errhint("Replace the query by one without a list of column aliases."));
}

void
rebind_command_ended(const Node *command)
{
	ErrorContextCallback callback = {error_context_stack, name_stream};
	ListCell *cell;

	if (command != pending.command)
		return;
	pending.command = NULL;
	callback.arg = stream_get(pending.relation);
	error_context_stack = &callback;
	foreach(cell, pending.shapes)
		bind_again(lfirst(cell), callback.arg);
	error_context_stack = callback.previous;
}

/* Lock the views that a query names.  True if one of them is gone. */
static bool
lacks_view(Node *node, void *arg)
{
	const RangeTblEntry *rte = (RangeTblEntry *) node;

	if (node && IsA(node, Query))
		return query_tree_walker((Query *) node, lacks_view, arg, QTW_EXAMINE_RTES_BEFORE);
	if (!node || !IsA(node, RangeTblEntry))
		return expression_tree_walker(node, lacks_view, arg);
	if (rte->rtekind != RTE_RELATION || rte->relkind != RELKIND_VIEW)
		return false;
	LockRelationOid(rte->relid, AccessShareLock);
	return !get_rel_name(rte->relid);
}

void
rebind_lock_views(const Shape *shape)
{
	const Shape *fresh = lacks_view((Node *) shape->query, NULL) ? shape_load(shape->id) : NULL;

	if (fresh && !equal(fresh->query, shape->query))
		guard_give_up();
}
