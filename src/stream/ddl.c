/*
 * ddl.c
 *	  Keeps up with the commands that change followed tables without writing rows.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_func.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "base/depend.h"
#include "stream/ddl.h"
#include "stream/follow.h"
#include "stream/journal.h"
#include "stream/shards.h"
#include "stream/views.h"

/* The table, if this session's last command created one of our triggers on it. */
static Oid just_given_trigger;

static Oid
named_relation(const RangeVar *name)
{
	return RangeVarGetRelid(name, NoLock, true);
}

/* The rows of this table, or what they look like, changed behind the triggers' back. */
static void
reload_roots(List *roots)
{
	ListCell *cell;

	foreach(cell, roots)
	{
		journal_mark(RECORD_STREAM, lfirst_oid(cell), 0);
		journal_mark(RECORD_RELOAD, lfirst_oid(cell), 0);
	}
}

static void
reload(Oid relation)
{
	reload_roots(follow_roots(relation));
}

/* A command on columns applies to partitions and heirs too, which may be followed by themselves. */
static List *
roots_of_tree(Oid relation)
{
	List *roots = NIL;
	ListCell *cell;

	foreach(cell, OidIsValid(relation) ? find_all_inheritors(relation, NoLock, NULL) : NIL)
		roots = list_concat_unique_oid(roots, follow_roots(lfirst_oid(cell)));
	return roots;
}

/* The stream of this name if it has views and the current role owns it; else NULL. */
static Stream *
own_stream_with_views(const RangeVar *name)
{
	Oid relation = named_relation(name);
	Stream *stream = stream_find(relation);

	return stream && (stream->object.attnum || OidIsValid(stream->valid_view)) &&
				   has_privs_of_role(GetUserId(), relation_owner(relation))
			   ? stream
			   : NULL;
}

/*
 * Might the command change the columns, or the primary key, that the views of objects are made of?
 * Adding to them counts if asked for.
 */
static bool
reshapes(const AlterTableStmt *command, bool adding)
{
	ListCell *cell;

	foreach(cell, command->cmds)
	{
		const AlterTableCmd *part = lfirst(cell);

		if (part->subtype == AT_DropColumn || part->subtype == AT_AlterColumnType)
			return true;
		if (adding && (part->subtype == AT_AddColumn ||
					   (part->subtype == AT_AddConstraint &&
						((Constraint *) part->def)->contype == CONSTR_PRIMARY)))
			return true;
	}
	return false;
}

/*
 * Views that nobody uses must not stand in the way; the table is locked first, as the command will.
 */
static void
clear_views(const RangeVar *name, bool table_goes)
{
	Stream *stream = own_stream_with_views(name);

	if (!stream)
		return;
	LockRelationOid(stream->relation, AccessExclusiveLock);
	views_drop_unused(stream);
	if (table_goes && OidIsValid(stream->valid_view) && !views_is_used(stream->valid_view))
		views_drop_one(&stream->valid_view);
	stream_store(stream);
}

void
ddl_command_started(Node *command)
{
	ListCell *cell;

	if (IsA(command, AlterTableStmt) && reshapes((AlterTableStmt *) command, false))
		clear_views(((AlterTableStmt *) command)->relation, false);
	else if (IsA(command, DropStmt) && ((DropStmt *) command)->removeType == OBJECT_TABLE)
		foreach(cell, ((DropStmt *) command)->objects)
			clear_views(makeRangeVarFromNameList(lfirst(cell)), true);
}

/* The values that queries compute may have changed, whatever tables they read. */
static void
reload_all(void)
{
	if (follow_list() != NIL)
		journal_mark(RECORD_RELOAD, QUERY_RELATION, 0);
}

/* Is the table's row type, or an array of that, used elsewhere, as for a column or in a query? */
static bool
is_type_in_use(Oid relation)
{
	Oid type = get_rel_type_id(relation);
	ListCell *cell;

	foreach(cell, list_concat(dependencies_on(TypeRelationId, type),
							  dependencies_on(TypeRelationId, get_array_type(type))))
		if (((Form_pg_depend) lfirst(cell))->deptype == DEPENDENCY_NORMAL)
			return true;
	return false;
}

/* The names, the number or the values of a table's columns have changed. */
static void
columns_changed(Oid relation)
{
	reload_roots(roots_of_tree(relation));
	if (OidIsValid(relation) && is_type_in_use(relation))
		reload_all();
}

static void
refuse_heir(const RangeVar *parent)
{
	if (follow_is_active(named_relation(parent)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot inherit from \"%s\", which Tornado follows", parent->relname),
				errhint("Use a partitioned table."));
}

static void
table_created(const CreateStmt *command)
{
	Oid relation;
	ListCell *cell;

	if (!command->partbound)
	{
		foreach(cell, command->inhRelations)
			refuse_heir(lfirst(cell));
		return;
	}
	relation = named_relation(command->relation);
	if (OidIsValid(relation) && follow_roots(relation) != NIL)
		follow_partition(relation);
}

/*
 * Does a subcommand of ALTER TABLE leave every row as it was?  One that is not known here, as of a
 * later PostgreSQL, counts as changing them.  Evaluators see for themselves when a plan is
 * outdated, as by another owner, policy or primary key.
 */
static bool
keeps_values(AlterTableType type)
{
	static const AlterTableType harmless[] = {
		/* defaults, identities, and a generated column that keeps its values as a plain one */
		AT_ColumnDefault, AT_CookedColumnDefault, AT_AddIdentity, AT_SetIdentity, AT_DropIdentity,
		AT_DropExpression,
		/* constraints */
		AT_SetNotNull, AT_DropNotNull, AT_AddIndex, AT_AddConstraint, AT_AddIndexConstraint,
		AT_AlterConstraint, AT_ValidateConstraint, AT_DropConstraint,
		/* storage and statistics */
		AT_SetStatistics, AT_SetOptions, AT_ResetOptions, AT_SetStorage, AT_SetCompression,
		AT_ClusterOn, AT_DropCluster, AT_SetLogged, AT_SetUnLogged, AT_DropOids, AT_SetAccessMethod,
		AT_SetTableSpace, AT_SetRelOptions, AT_ResetRelOptions, AT_ReplaceRelOptions,
		AT_ReplicaIdentity, AT_GenericOptions, AT_AlterColumnGenericOptions,
		/* who may read, and what happens on a write */
		AT_ChangeOwner, AT_EnableRowSecurity, AT_DisableRowSecurity, AT_ForceRowSecurity,
		AT_NoForceRowSecurity, AT_DisableTrig, AT_DisableTrigAll, AT_DisableTrigUser,
		AT_EnableReplicaTrig, AT_EnableRule, AT_EnableAlwaysRule, AT_EnableReplicaRule,
		AT_DisableRule,
		/* parents and types, whose columns the table has already */
		AT_DropInherit, AT_AddOf, AT_DropOf};

	for (size_t i = 0; i < lengthof(harmless); i++)
		if (type == harmless[i])
			return true;
	return false;
}

/* Do the table's rows belong to a stream of moving objects? */
static bool
has_objects(Oid relation)
{
	ListCell *cell;

	foreach(cell, follow_roots(relation))
	{
		const Stream *stream = stream_find(lfirst_oid(cell));

		if (stream && stream->object.attnum)
			return true;
	}
	return false;
}

/* Returns whether columns may have changed. */
static bool
table_altered(Oid relation, const AlterTableCmd *command)
{
	switch (command->subtype)
	{
		case AT_AttachPartition:
			if (follow_roots(relation) != NIL)
				follow_partition(named_relation(castNode(PartitionCmd, command->def)->name));
			reload(relation);
			return false;
		case AT_DetachPartition:
		case AT_DetachPartitionFinalize:
			follow_unpartition(named_relation(castNode(PartitionCmd, command->def)->name));
			return false;
		case AT_EnableTrig:
		case AT_EnableTrigAll:
		case AT_EnableTrigUser:
			follow_fire_always(relation);
			return false;
		case AT_EnableAlwaysTrig:
			/* A restore enables each trigger that it creates, and must not set the engine off. */
			if (relation != just_given_trigger &&
				(follow_needs_past(relation) || has_objects(relation)))
				reload(relation);
			return false;
		case AT_AddInherit:
			refuse_heir(castNode(RangeVar, command->def));
			return false;
		default:
			return !keeps_values(command->subtype);
	}
}

/* Rename or remove a column in the array "previous"; was the column there? */
static bool
rename_previous(CatalogScan *row, const char *old_name, const char *new_name)
{
	List *names =
		row->nulls[STREAM_PREVIOUS] ? NIL : catalog_text_list(row->values[STREAM_PREVIOUS]);
	ListCell *cell;

	foreach(cell, names)
	{
		if (strcmp(lfirst(cell), old_name) != 0)
			continue;
		lfirst(cell) = unconstify(char *, new_name);
		names = list_delete_ptr(names, NULL);
		row->values[STREAM_PREVIOUS] = catalog_text_array(names);
		row->nulls[STREAM_PREVIOUS] = !names;
		return true;
	}
	return false;
}

/* Give a stream's column a new name in the catalog, or none. */
static void
rename_column(Oid relation, const char *old_name, const char *new_name)
{
	CatalogScan row;
	bool changed = false;

	if (catalog_find(&row, "stream_catalog", NULL, ObjectIdGetDatum(relation)))
		for (int i = STREAM_LOCATION; i <= STREAM_OBJECT; i++)
		{
			if (row.nulls[i] || namestrcmp(DatumGetName(row.values[i]), old_name) != 0)
				continue;
			row.nulls[i] = !new_name;
			if (new_name)
				row.values[i] = DirectFunctionCall1(namein, CStringGetDatum(new_name));
			changed = true;
		}
	if (rename_previous(&row, old_name, new_name) || changed)
	{
		catalog_update(&row);
		journal_mark(RECORD_STREAM, relation, 0);
	}
	catalog_end(&row);
}

static void
relation_altered(const AlterTableStmt *command)
{
	Oid relation = named_relation(command->relation);
	Stream *stream = reshapes(command, true) ? own_stream_with_views(command->relation) : NULL;
	bool has_changed = false;
	ListCell *cell;

	foreach(cell, command->cmds)
		has_changed |= table_altered(relation, lfirst(cell));
	if (has_changed)
		columns_changed(relation);
	if (stream && stream->object.attnum)
	{
		views_define(stream);
		stream_store(stream);
	}
}

static void
column_renamed(const RenameStmt *command)
{
	Oid relation = named_relation(command->relation);
	ListCell *cell;

	if (!OidIsValid(relation))
		return;
	foreach(cell, find_all_inheritors(relation, NoLock, NULL))
	{
		const Stream *stream;

		rename_column(lfirst_oid(cell), command->subname, command->newname);
		stream = stream_find(lfirst_oid(cell));
		if (stream)
			views_rename_column(stream, command->subname, command->newname);
	}
	columns_changed(relation);
}

static void
object_renamed(const RenameStmt *command)
{
	if (command->renameType == OBJECT_COLUMN)
		column_renamed(command);
	else if (command->renameType == OBJECT_ATTRIBUTE)
		columns_changed(named_relation(command->relation));
	else if (command->renameType == OBJECT_TABLE)
	{
		const Stream *stream = own_stream_with_views(
			makeRangeVar(command->relation->schemaname, command->newname, -1));

		if (stream)
			views_rename(stream, command->relation->relname);
	}
}

static bool
creates_capture_trigger(Node *command)
{
	return IsA(command, CreateTrigStmt) &&
		   LookupFuncName(((CreateTrigStmt *) command)->funcname, 0, NULL, true) ==
			   catalog_function("capture", 0, NULL);
}

/* Does it change what an expression gives, or how that is written, for rows that stay the same? */
static bool
redefines_values(Node *command)
{
	return IsA(command, AlterTSConfigurationStmt) || IsA(command, AlterTSDictionaryStmt) ||
		   IsA(command, AlterCollationStmt) ||
		   (IsA(command, AlterEnumStmt) && ((AlterEnumStmt *) command)->oldVal);
}

void
ddl_command_ended(Node *command)
{
	shards_check_command(command);
	if (IsA(command, CreateStmt))
		table_created((CreateStmt *) command);
	else if (IsA(command, AlterTableStmt))
		relation_altered((AlterTableStmt *) command);
	else if (IsA(command, RenameStmt))
		object_renamed((RenameStmt *) command);
	else if (redefines_values(command))
		reload_all();
	just_given_trigger = creates_capture_trigger(command)
							 ? named_relation(((CreateTrigStmt *) command)->relation)
							 : InvalidOid;
}

bool
ddl_is_of_dump(void)
{
	return !check_function_bodies && !row_security;
}

/* Tools that compare schemas drop the triggers that they do not know; refusing would stop them. */
void
ddl_trigger_dropped(void)
{
	List *needed = follow_list();
	ListCell *cell;

	foreach(cell, stream_list())
		needed = list_append_unique_oid(needed, ((Stream *) lfirst(cell))->relation);
	foreach(cell, needed)
		if (get_rel_name(lfirst_oid(cell)) && follow_repair(lfirst_oid(cell)))
			ereport(
				ddl_is_of_dump() ? DEBUG1 : WARNING, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("Tornado's trigger on \"%s\" was created again",
					   get_rel_name(lfirst_oid(cell))),
				errhint(
					"It goes with tornado.drop_stream(), or with the last query that joins the table."));
}

void
ddl_column_dropped(Oid relation, const char *column)
{
	rename_column(relation, column, NULL);
}

static bool
is_among(Datum relation, const Oid *sorted, size_t count)
{
	return bsearch(&(Oid){DatumGetObjectId(relation)}, sorted, count, sizeof(Oid), oid_cmp) != NULL;
}

void
ddl_relations_dropped(Oid *relations, size_t count)
{
	CatalogScan scan;

	qsort(relations, count, sizeof(Oid), oid_cmp);
	catalog_scan(&scan, "stream_catalog", NULL, NULL);
	while (catalog_next(&scan))
	{
		bool lost_view = false;

		for (int i = STREAM_LATEST_VIEW; i <= STREAM_MOVES_VIEW; i++)
			if (!scan.nulls[i] && is_among(scan.values[i], relations, count))
				scan.nulls[i] = lost_view = true;
		if (!scan.nulls[STREAM_VALID_VIEW] &&
			is_among(scan.values[STREAM_VALID_VIEW], relations, count))
		{
			scan.nulls[STREAM_VALID_VIEW] = lost_view = true;
			reload(DatumGetObjectId(scan.values[STREAM_RELATION]));
		}
		if (is_among(scan.values[STREAM_RELATION], relations, count))
		{
			journal_mark(RECORD_STREAM, DatumGetObjectId(scan.values[STREAM_RELATION]), 0);
			catalog_delete(&scan);
		}
		else if (lost_view)
			catalog_update(&scan);
	}
	catalog_end(&scan);
}

/* A partition that is dropped or detached, in whatever way, loses the clone of our trigger. */
void
ddl_trigger_goes(Oid trigger)
{
	Oid followed = follow_root(trigger);

	if (OidIsValid(followed))
		journal_mark(RECORD_RELOAD, followed, 0);
}
