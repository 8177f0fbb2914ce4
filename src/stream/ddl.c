/*
 * ddl.c
 *	  Keeps up with the commands that change followed tables without writing rows.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_func.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "geo/geo.h"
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
reload(Oid relation)
{
	ListCell *cell;

	foreach(cell, follow_roots(relation))
	{
		journal_mark(RECORD_STREAM, lfirst_oid(cell), 0);
		journal_mark(RECORD_RELOAD, lfirst_oid(cell), 0);
	}
}

/* The stream of this name if it has objects and the current role owns it; else NULL. */
static Stream *
own_object_stream(const RangeVar *name)
{
	Oid relation = named_relation(name);
	Stream *stream = stream_find(relation);

	return stream && stream->object.attnum &&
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
clear_views(const RangeVar *name)
{
	Stream *stream = own_object_stream(name);

	if (!stream)
		return;
	LockRelationOid(stream->relation, AccessExclusiveLock);
	views_drop_unused(stream);
	stream_store(stream);
}

void
ddl_command_started(Node *command)
{
	ListCell *cell;

	if (IsA(command, AlterTableStmt) && reshapes((AlterTableStmt *) command, false))
		clear_views(((AlterTableStmt *) command)->relation);
	else if (IsA(command, DropStmt) && ((DropStmt *) command)->removeType == OBJECT_TABLE)
		foreach(cell, ((DropStmt *) command)->objects)
			clear_views(makeRangeVarFromNameList(lfirst(cell)));
}

/* A value's JSON shows the labels of an enum and the attributes of a composite type. */
static void
reload_users_of_types(void)
{
	ListCell *cell;

	foreach(cell, follow_list())
		for (AttrNumber i = 1; get_attname(lfirst_oid(cell), i, true); i++)
		{
			Oid type = get_atttype(lfirst_oid(cell), i);

			if (type >= FirstNormalObjectId && type != geo_geometry_type() &&
				type != geo_geography_type())
			{
				reload(lfirst_oid(cell));
				break;
			}
		}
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

static void
table_altered(Oid relation, const AlterTableCmd *command)
{
	switch (command->subtype)
	{
		case AT_AttachPartition:
			if (follow_roots(relation) != NIL)
				follow_partition(named_relation(castNode(PartitionCmd, command->def)->name));
			reload(relation);
			break;
		case AT_DetachPartition:
		case AT_DetachPartitionFinalize:
			follow_unpartition(named_relation(castNode(PartitionCmd, command->def)->name));
			break;
		case AT_EnableTrig:
		case AT_EnableTrigAll:
		case AT_EnableTrigUser:
			follow_fire_always(relation);
			break;
		case AT_EnableAlwaysTrig:
			/* A restore enables each trigger that it creates, and must not set the engine off. */
			if (relation != just_given_trigger && follow_needs_past(relation))
				reload(relation);
			break;
		case AT_AddColumn:
			if (follow_needs_past(relation))
				reload(relation);
			break;
		case AT_AlterColumnType:
			reload(relation);
			break;
		case AT_AddInherit:
			refuse_heir(castNode(RangeVar, command->def));
			break;
		default:
			break;
	}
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
	if (changed)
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
	Stream *stream = reshapes(command, true) ? own_object_stream(command->relation) : NULL;
	ListCell *cell;

	if (command->objtype == OBJECT_TYPE)
		reload_users_of_types();
	foreach(cell, command->cmds)
		table_altered(relation, lfirst(cell));
	if (stream)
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
		const Stream *stream = stream_find(lfirst_oid(cell));

		rename_column(lfirst_oid(cell), command->subname, command->newname);
		if (stream)
			views_rename_column(stream, command->subname, command->newname);
	}
}

static void
object_renamed(const RenameStmt *command)
{
	if (command->renameType == OBJECT_COLUMN)
		column_renamed(command);
	else if (command->renameType == OBJECT_ATTRIBUTE)
		reload_users_of_types();
	else if (command->renameType == OBJECT_TABLE)
	{
		const Stream *stream =
			own_object_stream(makeRangeVar(command->relation->schemaname, command->newname, -1));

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
	else if (IsA(command, AlterEnumStmt) && ((AlterEnumStmt *) command)->oldVal)
		reload_users_of_types();
	just_given_trigger = creates_capture_trigger(command)
							 ? named_relation(((CreateTrigStmt *) command)->relation)
							 : InvalidOid;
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
				WARNING, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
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
