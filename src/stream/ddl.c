/*
 * ddl.c
 *	  Keeps up with the commands that change followed tables without writing rows.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "nodes/parsenodes.h"
#include "utils/builtins.h"

#include "stream/ddl.h"
#include "stream/follow.h"
#include "stream/journal.h"
#include "stream/stream.h"

static object_access_hook_type next_access_hook;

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
		case AT_AlterColumnType:
		case AT_EnableTrig:
		case AT_EnableAlwaysTrig:
		case AT_EnableTrigAll:
		case AT_EnableTrigUser:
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

void
ddl_command_ended(Node *command)
{
	ListCell *cell;

	if (IsA(command, CreateStmt))
		table_created((CreateStmt *) command);
	else if (IsA(command, AlterTableStmt))
	{
		Oid relation = named_relation(((AlterTableStmt *) command)->relation);

		foreach(cell, ((AlterTableStmt *) command)->cmds)
			table_altered(relation, lfirst(cell));
	}
	else if (IsA(command, RenameStmt) && ((RenameStmt *) command)->renameType == OBJECT_COLUMN)
	{
		const RenameStmt *rename = (RenameStmt *) command;
		Oid relation = named_relation(rename->relation);

		if (OidIsValid(relation))
			foreach(cell, find_all_inheritors(relation, NoLock, NULL))
				rename_column(lfirst_oid(cell), rename->subname, rename->newname);
	}
}

void
ddl_relation_dropped(Oid relation, const char *column)
{
	CatalogScan scan;

	if (column)
	{
		rename_column(relation, column, NULL);
		return;
	}
	catalog_scan(&scan, "stream_catalog", NULL, NULL);
	while (catalog_next(&scan))
	{
		if (DatumGetObjectId(scan.values[STREAM_RELATION]) == relation)
		{
			catalog_delete(&scan);
			journal_mark(RECORD_STREAM, relation, 0);
			continue;
		}
		for (int i = STREAM_LATEST_VIEW; i <= STREAM_MOVES_VIEW; i++)
		{
			if (scan.nulls[i] || DatumGetObjectId(scan.values[i]) != relation)
				continue;
			scan.nulls[i] = true;
			catalog_update(&scan);
		}
	}
	catalog_end(&scan);
}

/* A partition that is dropped or detached, in whatever way, loses the clone of our trigger. */
static void
on_object_access(ObjectAccessType access, Oid class, Oid object, int column, void *arg)
{
	if (next_access_hook)
		next_access_hook(access, class, object, column, arg);
	if (access == OAT_DROP && class == TriggerRelationId)
	{
		Oid followed = follow_root(object);

		if (OidIsValid(followed))
			journal_mark(RECORD_RELOAD, followed, 0);
	}
}

void
ddl_install(void)
{
	next_access_hook = object_access_hook;
	object_access_hook = on_object_access;
}
