/*
 * copy.c
 *	  The table that holds a stream's rows with their clusters, and the view of it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_extension.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/catalog.h"
#include "base/compat.h"
#include "base/guard.h"
#include "fusion/copy.h"
#include "stream/create.h"
#include "stream/follow.h"
#include "stream/views.h"

/* A column of the stream, as the copy has it. */
typedef struct CopiedColumn
{
	char *name;
	Oid type;
	int32 typmod;
	Oid collation;
} CopiedColumn;

static const char *const member_columns[MEMBER_COLUMNS][2] = {
	[MEMBER_ARRIVAL] = {"fusion1_arrival", "bigint"},
	[MEMBER_TIME] = {"fusion1_time", "bigint"},
	[MEMBER_PRINT] = {"fusion1_print", "bigint"},
	[MEMBER_CLUSTER] = {"fusion1_cluster", "bigint"},
	[MEMBER_RANK] = {"fusion1_rank", "bigint"},
	[MEMBER_DUPLICATES] = {"duplicates", "integer"},
	[MEMBER_ANCHOR] = {"fusion1_anchor", "boolean"},
	[MEMBER_SHOWN] = {"fusion1_shown", "boolean"},
};

const int copy_index_columns[COPY_INDEXES][MAX_INDEX_COLUMNS] = {
	[BY_TIME] = {MEMBER_TIME, MEMBER_PRINT, MEMBER_ARRIVAL},
	[BY_ARRIVAL] = {MEMBER_CLUSTER, MEMBER_ARRIVAL, -1},
	[BY_RANK] = {MEMBER_CLUSTER, MEMBER_RANK, -1},
	[BY_STANDING] = {MEMBER_CLUSTER, MEMBER_DUPLICATES, -1},
};

/* Its readers lock the view first. */
static void
change_copy(const Fusion *fusion, const char *verb, const char *action)
{
	if (OidIsValid(fusion->view))
		LockRelationOid(fusion->view, AccessExclusiveLock);
	catalog_execute_as(catalog_owner(), psprintf("%s TABLE %s %s", verb,
												 catalog_qualified_name(fusion->copy), action));
}

void
copy_drop(const Fusion *fusion)
{
	if (get_rel_name(fusion->copy))
		change_copy(fusion, "DROP", "CASCADE");
}

static void
check_column_name(const char *name)
{
	for (int i = 0; i < MEMBER_COLUMNS; i++)
		if (strcmp(name, member_columns[i][0]) == 0)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("a deduplicated stream cannot have a column named \"%s\"", name),
					errdetail("Fusion adds a column of that name."),
					errhint("Give the column another name."));
}

/* From the first on.  A domain's checks and default would run as the copy's owner. */
static List *
columns_of(Oid table, int first)
{
	Relation relation = table_open(table, AccessShareLock);
	List *columns = NIL;

	for (int i = first; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(relation), i);
		CopiedColumn *column;

		if (attribute->attisdropped || attribute->attgenerated == ATTRIBUTE_GENERATED_VIRTUAL)
			continue;
		column = palloc(sizeof(CopiedColumn));
		*column = (CopiedColumn){pstrdup(NameStr(attribute->attname)), InvalidOid,
								 attribute->atttypmod, attribute->attcollation};
		column->type = getBaseTypeAndTypmod(attribute->atttypid, &column->typmod);
		columns = lappend(columns, column);
	}
	table_close(relation, NoLock);
	return columns;
}

static const CopiedColumn *
column_named(List *columns, const char *name)
{
	ListCell *cell;

	foreach(cell, columns)
		if (strcmp(((CopiedColumn *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	return NULL;
}

/* With every name qualified, as catalog_execute_as() needs it. */
static char *
column_type(const CopiedColumn *column)
{
	char *type = format_type_extended(column->type, column->typmod,
									  FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY);
	HeapTuple collation;

	if (column->collation == get_typcollation(column->type))
		return type;
	collation = SearchSysCache1(COLLOID, ObjectIdGetDatum(column->collation));
	type =
		psprintf("%s COLLATE %s", type,
				 quote_qualified_identifier(
					 get_namespace_name(((Form_pg_collation) GETSTRUCT(collation))->collnamespace),
					 get_collation_name(column->collation)));
	ReleaseSysCache(collation);
	return type;
}

/* The values of a new or changed column come with the next reconciling. */
bool
copy_follow_columns(const Fusion *fusion)
{
	List *wanted = columns_of(fusion->stream, 0);
	List *present = columns_of(fusion->copy, MEMBER_COLUMNS);
	StringInfoData actions;
	ListCell *cell;

	initStringInfo(&actions);
	foreach(cell, present)
	{
		const char *name = ((CopiedColumn *) lfirst(cell))->name;

		if (!column_named(wanted, name))
			appendStringInfo(&actions, ", DROP COLUMN %s", quote_identifier(name));
	}
	foreach(cell, wanted)
	{
		const CopiedColumn *column = lfirst(cell);
		const CopiedColumn *old = column_named(present, column->name);

		check_column_name(column->name);
		if (!old)
			appendStringInfo(&actions, ", ADD COLUMN %s %s", quote_identifier(column->name),
							 column_type(column));
		else if (strcmp(column_type(old), column_type(column)) != 0)
			appendStringInfo(&actions, ", ALTER COLUMN %s TYPE %s USING NULL",
							 quote_identifier(column->name), column_type(column));
	}
	if (actions.len > 0)
		change_copy(fusion, "ALTER", actions.data + 1);
	return actions.len > 0;
}

void
copy_rename_column(const Fusion *fusion, const char *old_name, const char *new_name)
{
	check_column_name(new_name);
	if (get_attnum(fusion->copy, old_name) > MEMBER_COLUMNS)
		change_copy(fusion, "ALTER",
					psprintf("RENAME COLUMN %s TO %s", quote_identifier(old_name),
							 quote_identifier(new_name)));
	views_rename_column_of(fusion->view, old_name, new_name);
}

/* The roles, or ACL_ID_PUBLIC, that are granted any of these privileges on a table. */
static List *
grantees(Oid table, AclMode privileges)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(table));
	bool is_default;
	Datum stored = SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relacl, &is_default);
	const Acl *acl =
		is_default ? acldefault(OBJECT_TABLE, relation_owner(table)) : DatumGetAclP(stored);
	List *roles = NIL;

	for (int i = 0; i < ACL_NUM(acl); i++)
		if (ACLITEM_GET_PRIVS(ACL_DAT(acl)[i]) & privileges)
			roles = list_append_unique_oid(roles, ACL_DAT(acl)[i].ai_grantee);
	ReleaseSysCache(tuple);
	return list_delete_oid(roles, catalog_owner());
}

static void
append_grants(StringInfo statements, const char *action, List *roles)
{
	ListCell *cell;

	foreach(cell, roles)
		appendStringInfo(statements, "%s %s;", action,
						 lfirst_oid(cell) == ACL_ID_PUBLIC
							 ? "PUBLIC"
							 : quote_identifier(GetUserNameFromId(lfirst_oid(cell), false)));
}

/* Default privileges may have granted more. */
void
copy_follow_privileges(const Fusion *fusion)
{
	List *wanted = grantees(fusion->stream, ACL_SELECT);
	List *writers = grantees(fusion->copy, ~(AclMode) ACL_SELECT);
	List *readers = list_difference_oid(grantees(fusion->copy, ACL_SELECT), writers);
	const char *copy = catalog_qualified_name(fusion->copy);
	StringInfoData statements;

	initStringInfo(&statements);
	append_grants(&statements, psprintf("REVOKE ALL ON %s FROM", copy),
				  list_concat(writers, list_difference_oid(readers, wanted)));
	append_grants(&statements, psprintf("GRANT SELECT ON %s TO", copy),
				  list_difference_oid(wanted, readers));
	if (statements.len > 0)
		catalog_execute_as(catalog_owner(), statements.data);
}

/* No two rows have the same keys, so looking for such before each split would be in vain. */
static void
append_index(StringInfo sql, const char *table, CopyIndex index)
{
	const int *columns = copy_index_columns[index];
	const char *first = member_columns[columns[0]][0];
	const char *second = member_columns[columns[1]][0];

	appendStringInfo(sql, "CREATE INDEX ON %s (%s, %s", table, first, second);
	if (index == BY_TIME)
		appendStringInfo(sql, ", %s", member_columns[columns[2]][0]);
	appendStringInfoString(sql, ") WITH (deduplicate_items = off)");
	if (index != BY_TIME)
		appendStringInfo(sql, " WHERE %s IS NOT NULL AND %s IS NOT NULL", first, second);
	appendStringInfoChar(sql, ';');
}

/* Under a publication of all tables, one without a replica identity could not be cleaned up. */
static Oid
create_table(const Stream *stream)
{
	const char *name = ChooseRelationName(get_rel_name(stream->relation), NULL, "clusters",
										  catalog_namespace(), false);
	const char *table = quote_qualified_identifier(TORNADO_SCHEMA, name);
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "CREATE TABLE %s (", table);
	for (int i = 0; i < MEMBER_COLUMNS; i++)
		appendStringInfo(&sql, "%s%s %s", i > 0 ? ", " : "", member_columns[i][0],
						 member_columns[i][1]);
	appendStringInfo(&sql, ") USING heap; ALTER TABLE %s REPLICA IDENTITY FULL;", table);
	for (CopyIndex index = 0; index < COPY_INDEXES; index++)
		append_index(&sql, table, index);
	catalog_execute_as(catalog_owner(), sql.data);
	return get_relname_relid(name, catalog_namespace());
}

static StreamColumn
same_column(const Stream *stream, const StreamColumn *column, Oid copy)
{
	return stream_column(copy,
						 get_attnum(copy, get_attname(stream->relation, column->attnum, false)));
}

static bool
has_tornado_index(Oid table)
{
	Relation relation = table_open(table, AccessShareLock);
	bool found = false;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(relation))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		found |= index->rd_rel->relam == get_index_am_oid("tornado", false);
		index_close(index, AccessShareLock);
	}
	table_close(relation, NoLock);
	return found;
}

void
copy_create(Fusion *fusion, const Stream *stream)
{
	Stream copy = {fusion->copy = create_table(stream)};
	Caller caller;

	(void) copy_follow_columns(fusion);
	copy_follow_privileges(fusion);
	copy.location = same_column(stream, &stream->location, copy.relation);
	copy.text = same_column(stream, &stream->text, copy.relation);
	copy.time = same_column(stream, &stream->time, copy.relation);
	stream_store(&copy);
	follow_start(copy.relation);
	if (!has_tornado_index(stream->relation))
		return;
	caller = act_as(catalog_owner(), NIL);
	stream_create_index(&copy, "tornado", list_make3(&copy.location, &copy.text, &copy.time));
	stop_acting(&caller);
}

/* The subquery keeps even a superuser from writing through it. */
void
copy_define_view(Fusion *fusion)
{
	List *names = NIL;
	StringInfoData list;
	ListCell *cell;

	for (AttrNumber i = 1; OidIsValid(fusion->view) && get_attname(fusion->view, i, true); i++)
		names = lappend(names, makeString(get_attname(fusion->view, i, false)));
	foreach(cell, columns_of(fusion->stream, 0))
		names = list_append_unique(names, makeString(((CopiedColumn *) lfirst(cell))->name));
	names = list_append_unique(names, makeString(pstrdup(member_columns[MEMBER_DUPLICATES][0])));

	initStringInfo(&list);
	foreach(cell, names)
		appendStringInfo(&list, "%ss.%s", list.len > 0 ? ", " : "",
						 quote_identifier(strVal(lfirst(cell))));
	views_define_one(stream_get(fusion->stream), &fusion->view, "fused",
					 psprintf("SELECT %s FROM (SELECT %s FROM %s s WHERE s.%s) s", list.data,
							  list.data, catalog_qualified_name(fusion->copy),
							  member_columns[MEMBER_SHOWN][0]));
}

static bool
depends_on_extension(Oid relation)
{
	Relation catalog = table_open(DependRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	bool found = false;

	ScanKeyInit(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(RelationRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relation));
	scan = systable_beginscan(catalog, DependDependerIndexId, true, NULL, 2, keys);
	while (!found && (tuple = systable_getnext(scan)))
		found = ((Form_pg_depend) GETSTRUCT(tuple))->refclassid == ExtensionRelationId;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

/* Whoever has locked the view may be dropping it. */
void
copy_depend_on_extension(const Fusion *fusion)
{
	const Oid relations[] = {fusion->copy, fusion->view};

	for (size_t i = 0; i < lengthof(relations); i++)
		if (OidIsValid(relations[i]) && !depends_on_extension(relations[i]) &&
			ConditionalLockRelationOid(relations[i], AccessShareLock) && get_rel_name(relations[i]))
			recordDependencyOn(&(ObjectAddress){RelationRelationId, relations[i]},
							   &(ObjectAddress){ExtensionRelationId, catalog_extension()},
							   DEPENDENCY_AUTO);
	CommandCounterIncrement();
}
