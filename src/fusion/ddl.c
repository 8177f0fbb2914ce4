/*
 * ddl.c
 *	  Does to a fusion's copy and view what is done to its stream.
 *
 * A fusion ends when any of the three is dropped.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "base/catalog.h"
#include "fusion/copy.h"
#include "stream/ddl.h"
#include "stream/journal.h"
#include "stream/views.h"

/* The fusions of a table and of its partitions, to all of which a command applies. */
static List *
fusions_under(const RangeVar *name)
{
	List *all = fusion_list();
	Oid table = all ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;
	List *tables = OidIsValid(table) ? find_all_inheritors(table, NoLock, NULL) : NIL;
	ListCell *cell;

	foreach(cell, all)
		if (!list_member_oid(tables, ((Fusion *) lfirst(cell))->stream))
			all = foreach_delete_current(all, cell);
	return all;
}

static const AlterTableCmd *
find_action(const AlterTableStmt *command, AlterTableType type)
{
	ListCell *cell;

	foreach(cell, command->cmds)
		if (lfirst_node(AlterTableCmd, cell)->subtype == type)
			return lfirst(cell);
	return NULL;
}

/* The fusion stays, and gets a new view when the command has ended. */
static void
clear_view(Fusion *fusion, bool cascade)
{
	Oid view = fusion->view;

	if (!cascade && views_is_used(view))
		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot change the columns of %s while %s is in use",
					   catalog_qualified_name(fusion->stream), catalog_qualified_name(view)),
				errhint("Unregister the queries, and drop the views, that read it."));
	fusion->view = InvalidOid;
	fusion_store(fusion);
	catalog_execute_as(GetUserId(), psprintf("DROP VIEW %s CASCADE", catalog_qualified_name(view)));
}

/* The stream is locked before its view and its copy, as the command will. */
static bool
lock_if_own(const Fusion *fusion)
{
	if (!has_privs_of_role(GetUserId(), relation_owner(fusion->stream)))
		return false;
	LockRelationOid(fusion->stream, AccessExclusiveLock);
	return OidIsValid(fusion->view);
}

/* A query depends on the stream only through the view, which does not name it. */
static void
refuse_drop_in_use(const DropStmt *command)
{
	ListCell *name;
	ListCell *cell;

	foreach(name, command->objects)
		foreach(cell, fusions_under(makeRangeVarFromNameList(lfirst(name))))
		{
			const Fusion *fusion = lfirst(cell);

			if (lock_if_own(fusion) && views_is_used(fusion->view))
				ereport(
					ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("cannot drop table %s because %s is in use",
						   catalog_qualified_name(fusion->stream),
						   catalog_qualified_name(fusion->view)),
					errhint(
						"Use DROP ... CASCADE to drop the queries and views that read it too."));
		}
}

void
fusion_command_started(Node *command)
{
	ListCell *cell;

	if (IsA(command, DropStmt) && ((DropStmt *) command)->removeType == OBJECT_TABLE &&
		((DropStmt *) command)->behavior != DROP_CASCADE)
		refuse_drop_in_use((DropStmt *) command);
	if (!IsA(command, AlterTableStmt))
		return;
	foreach(cell, fusions_under(((AlterTableStmt *) command)->relation))
	{
		const AlterTableCmd *drop = find_action((AlterTableStmt *) command, AT_DropColumn);

		if ((drop || find_action((AlterTableStmt *) command, AT_AlterColumnType)) &&
			lock_if_own(lfirst(cell)))
			clear_view(lfirst(cell), drop && drop->behavior == DROP_CASCADE);
	}
}

static void
stream_altered(Fusion *fusion, const AlterTableStmt *command)
{
	bool has_changed;

	if (find_action(command, AT_EnableRowSecurity) &&
		RangeVarGetRelid(command->relation, NoLock, true) == fusion->stream)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot enable row-level security on %s, which is deduplicated",
					   catalog_qualified_name(fusion->stream)),
				errhint("Call tornado.drop_fusion() first."));
	has_changed = copy_follow_columns(fusion);
	copy_follow_privileges(fusion);
	if (has_changed || !OidIsValid(fusion->view))
	{
		copy_define_view(fusion);
		fusion_store(fusion);
	}
	if (has_changed)
		journal_mark(RECORD_RELOAD, fusion->stream, 0);
}

static void
object_renamed(const RenameStmt *command)
{
	ListCell *cell;

	if (command->renameType == OBJECT_COLUMN)
		foreach(cell, fusions_under(command->relation))
			copy_rename_column(lfirst(cell), command->subname, command->newname);
	else if (command->renameType == OBJECT_TABLE)
		foreach(cell,
				fusions_under(makeRangeVar(command->relation->schemaname, command->newname, -1)))
			views_rename_one(stream_get(((Fusion *) lfirst(cell))->stream),
							 ((Fusion *) lfirst(cell))->view, command->relation->relname, "fused");
}

void
fusion_follow_privileges(void)
{
	ListCell *cell;

	foreach(cell, fusion_list())
		if (get_rel_name(((Fusion *) lfirst(cell))->stream) &&
			get_rel_name(((Fusion *) lfirst(cell))->copy))
			copy_follow_privileges(lfirst(cell));
}

void
fusion_command_ended(Node *command)
{
	ListCell *cell;

	if (IsA(command, AlterTableStmt))
		foreach(cell, fusions_under(((AlterTableStmt *) command)->relation))
			stream_altered(lfirst(cell), (AlterTableStmt *) command);
	else if (IsA(command, RenameStmt))
		object_renamed((RenameStmt *) command);
	else if (IsA(command, GrantStmt) && ((GrantStmt *) command)->objtype == OBJECT_TABLE)
		fusion_follow_privileges();
}

static void
end_fusion(const Fusion *fusion)
{
	catalog_remove("fusion_catalog", ObjectIdGetDatum(fusion->stream));
	journal_mark(RECORD_STREAM, fusion->stream, 0);
	if (!ddl_is_of_dump())
		copy_drop(fusion);
}

void
fusion_relations_dropped(const Oid *relations, size_t count)
{
	ListCell *cell;

	foreach(cell, fusion_list())
	{
		const Fusion *fusion = lfirst(cell);
		bool is_hit = false;

		for (size_t i = 0; i < count; i++)
			is_hit |= relations[i] == fusion->stream || relations[i] == fusion->copy ||
					  relations[i] == fusion->view;
		if (is_hit)
			end_fusion(fusion);
	}
}
