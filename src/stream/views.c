/*
 * views.c
 *	  The views <stream>_latest and <stream>_moves.
 *
 * The views are plain SQL, and define what the objects operator computes change by change: it takes
 * the object and the order of its rows from their definitions.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "parser/scansup.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "base/depend.h"
#include "base/catalog.h"
#include "base/compat.h"
#include "stream/valid.h"
#include "stream/views.h"

const char *
quoted_column(const Stream *stream, const StreamColumn *column)
{
	return quote_identifier(get_attname(stream->relation, column->attnum, false));
}

/* All of a table's columns, with commas. */
static char *
column_list(Relation relation)
{
	TupleDesc desc = RelationGetDescr(relation);
	StringInfoData list;

	initStringInfo(&list);
	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped)
			appendStringInfo(&list, "%ss.%s", list.len ? ", " : "",
							 quote_identifier(NameStr(TupleDescAttr(desc, i)->attname)));
	return list.data;
}

static char *
previous_name(const char *column)
{
	char *name = psprintf("previous_%s", column);

	truncate_identifier(name, (int) strlen(name), false);
	return name;
}

/* A column that _moves has beyond those of the table. */
typedef struct Addition
{
	char *name;
	char *expression;
} Addition;

static const Addition *
find_addition(List *additions, const char *name)
{
	ListCell *cell;

	foreach(cell, additions)
		if (strcmp(((Addition *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	return NULL;
}

static List *
add_column(const Stream *stream, List *additions, char *name, char *expression)
{
	Addition *addition = palloc(sizeof(Addition));

	if (get_attnum(stream->relation, name) != InvalidAttrNumber || find_addition(additions, name))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
				errmsg("a stream with an object column cannot have a column named \"%s\"", name),
				errdetail("The view of its moves adds a column of that name."),
				errhint("Give the column another name."));
	*addition = (Addition){name, expression};
	return lappend(additions, addition);
}

/* The columns of a view that is there already, in its order, and then those that it lacks. */
static char *
view_columns(const Stream *stream, Oid view, List *additions)
{
	Relation table = table_open(stream->relation, AccessShareLock);
	List *names = NIL;
	StringInfoData list;
	ListCell *cell;

	for (AttrNumber i = 1; OidIsValid(view) && get_attname(view, i, true); i++)
		names = lappend(names, makeString(get_attname(view, i, false)));
	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(table), i);

		if (!attribute->attisdropped)
			names = list_append_unique(names, makeString(pstrdup(NameStr(attribute->attname))));
	}
	table_close(table, NoLock);
	foreach(cell, additions)
		names = list_append_unique(names, makeString(((Addition *) lfirst(cell))->name));

	initStringInfo(&list);
	foreach(cell, names)
	{
		const char *name = quote_identifier(strVal(lfirst(cell)));
		const Addition *addition = find_addition(additions, strVal(lfirst(cell)));

		appendStringInfoString(&list, list.len ? ", " : "");
		if (addition)
			appendStringInfo(&list, "%s AS %s", addition->expression, name);
		else
			appendStringInfo(&list, "s.%s", name);
	}
	return list.data;
}

char *
row_order(const Stream *stream, const char *direction)
{
	Relation relation = table_open(stream->relation, AccessShareLock);
	Oid key = relation_primary_key(relation);
	StringInfoData order;

	initStringInfo(&order);
	if (stream->time.attnum)
		appendStringInfo(&order, "s.%s%s, ", quoted_column(stream, &stream->time), direction);
	if (OidIsValid(key))
	{
		Relation index = index_open(key, AccessShareLock);

		for (int i = 0; i < index->rd_index->indnkeyatts; i++)
		{
			StreamColumn column = {index->rd_index->indkey.values[i]};

			appendStringInfo(&order, "%ss.%s%s", i ? ", " : "", quoted_column(stream, &column),
							 direction);
		}
		index_close(index, AccessShareLock);
	}
	else
		appendStringInfo(&order, "ROW(%s)::text%s", column_list(relation), direction);
	table_close(relation, NoLock);
	return order.data;
}

static char *
view_name(const Stream *stream, const char *suffix)
{
	return makeObjectName(get_rel_name(stream->relation), NULL, suffix);
}

/*
 * A view like ours that has the name already, as after a dump of the schema alone; or InvalidOid.
 */
static Oid
leftover_view(const Stream *stream, const char *suffix)
{
	Oid view = get_relname_relid(view_name(stream, suffix), get_rel_namespace(stream->relation));
	Relation relation;
	bool is_like;

	if (get_rel_relkind(view) != RELKIND_VIEW ||
		relation_owner(view) != relation_owner(stream->relation))
		return InvalidOid;
	relation = table_open(view, AccessShareLock);
	is_like = RelationHasSecurityInvoker(relation);
	table_close(relation, NoLock);
	return is_like ? view : InvalidOid;
}

static char *
view_text(Oid view)
{
	Relation relation = table_open(view, AccessShareLock);
	char *text = pg_get_querydef(copyObjectImpl(get_view_query(relation)), false);

	table_close(relation, NoLock);
	return text;
}

/* Take a view over if defining it anew changes nothing.  Otherwise the error undoes that. */
static void
adopt_view(const Stream *stream, Oid view, const char *suffix, const char *select)
{
	const char *before = view_text(view);

	views_define_one(stream, &view, suffix, select);
	if (strcmp(before, view_text(view)) != 0)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("view \"%s\" already exists, with another definition", get_rel_name(view)),
				errhint("Drop it, or give it another name."));
	recordDependencyOn(&(ObjectAddress){RelationRelationId, view},
					   &(ObjectAddress){ExtensionRelationId, catalog_extension()}, DEPENDENCY_AUTO);
}

/* The view belongs to the table's owner.  Reading it takes the reader's privileges on the table. */
void
views_define_one(const Stream *stream, Oid *view, const char *suffix, const char *select)
{
	Oid namespace = get_rel_namespace(stream->relation);
	const char *owner = GetUserNameFromId(relation_owner(stream->relation), false);
	const char *name;

	if (OidIsValid(*view))
	{
		catalog_execute_as(GetUserId(),
						   psprintf("CREATE OR REPLACE VIEW %s WITH (security_invoker) AS %s",
									catalog_qualified_name(*view), select));
		return;
	}
	*view = leftover_view(stream, suffix);
	if (OidIsValid(*view))
	{
		adopt_view(stream, *view, suffix, select);
		return;
	}
	name = quote_qualified_identifier(get_namespace_name(namespace), view_name(stream, suffix));
	catalog_execute_as(GetUserId(), psprintf("CREATE VIEW %s WITH (security_invoker) AS %s; "
											 "GRANT SELECT ON %s TO PUBLIC; "
											 "ALTER VIEW %s OWNER TO %s",
											 name, select, name, name, quote_identifier(owner)));
	*view = get_relname_relid(view_name(stream, suffix), namespace);
	recordDependencyOn(&(ObjectAddress){RelationRelationId, *view},
					   &(ObjectAddress){ExtensionRelationId, catalog_extension()}, DEPENDENCY_AUTO);
}

/* A column's value in the object's row before. */
static char *
lag_of(const Stream *stream, const StreamColumn *column)
{
	return psprintf("lag(s.%s) OVER (PARTITION BY s.%s ORDER BY %s)", quoted_column(stream, column),
					quoted_column(stream, &stream->object), row_order(stream, ""));
}

static List *
additions_of_moves(const Stream *stream)
{
	List *additions = NIL;
	ListCell *cell;

	if (stream->location.attnum)
		additions = add_column(stream, additions, "path",
							   psprintf("tornado.path(%s, s.%s)", lag_of(stream, &stream->location),
										quoted_column(stream, &stream->location)));
	foreach(cell, stream->previous)
	{
		StreamColumn column = {(AttrNumber) lfirst_int(cell)};

		additions = add_column(stream, additions,
							   previous_name(get_attname(stream->relation, column.attnum, false)),
							   lag_of(stream, &column));
	}
	return additions;
}

List *
views_columns_from(const Stream *stream, AttrNumber attnum)
{
	char *name = get_attname(stream->relation, attnum, false);
	List *names = list_make1(makeString(name));

	if (attnum == stream->location.attnum)
		names = lappend(names, makeString("path"));
	if (list_member_int(stream->previous, attnum))
		names = lappend(names, makeString(previous_name(name)));
	return names;
}

void
views_define(Stream *stream)
{
	char *rows =
		psprintf("%s s%s", catalog_qualified_name(stream->relation), valid_where_clause(stream));
	const char *object = quoted_column(stream, &stream->object);
	List *additions = additions_of_moves(stream);
	Oid moves =
		OidIsValid(stream->moves_view) ? stream->moves_view : leftover_view(stream, "moves");

	views_define_one(stream, &stream->latest_view, "latest",
					 psprintf("SELECT DISTINCT ON (s.%s) %s FROM %s ORDER BY s.%s, %s", object,
							  view_columns(stream, stream->latest_view, NIL), rows, object,
							  row_order(stream, " DESC")));
	if (additions)
		views_define_one(
			stream, &stream->moves_view, "moves",
			psprintf("SELECT %s FROM %s", view_columns(stream, moves, additions), rows));
}

RangeTblEntry *
views_table_of(const Query *query, const Stream *stream)
{
	const WindowClause *window = query->windowClause ? linitial(query->windowClause) : NULL;
	RangeTblEntry *rte;

	if (list_length(query->jointree->fromlist) != 1 ||
		!IsA(linitial(query->jointree->fromlist), RangeTblRef) || query->hasAggs ||
		query->groupClause || query->havingQual || query->hasSubLinks || query->hasTargetSRFs ||
		query->limitCount || query->limitOffset ||
		list_length(query->windowClause) + list_length(query->distinctClause) != 1 ||
		(window ? list_length(window->partitionClause) != 1 : !query->sortClause))
		return NULL;
	rte = rt_fetch(linitial_node(RangeTblRef, query->jointree->fromlist)->rtindex, query->rtable);
	return rte->rtekind == RTE_RELATION && rte->relid == stream->relation ? rte : NULL;
}

static void
drop_view(Oid *view)
{
	if (OidIsValid(*view) && get_rel_name(*view))
		catalog_execute_as(GetUserId(), psprintf("DROP VIEW %s", catalog_qualified_name(*view)));
	*view = InvalidOid;
}

/* Does anything depend on an object but its own parts, and this one? */
static bool
has_dependents(Oid class, Oid object, Oid except)
{
	ListCell *cell;

	foreach(cell, dependencies_on(class, object))
	{
		const FormData_pg_depend *dependency = lfirst(cell);

		if (dependency->deptype != DEPENDENCY_INTERNAL && dependency->objid != except)
			return true;
	}
	return false;
}

bool
views_is_used(Oid view)
{
	Relation relation = table_open(view, AccessExclusiveLock);
	bool used = has_dependents(RelationRelationId, view, relation->rd_rules->rules[0]->ruleId) ||
				has_dependents(TypeRelationId, relation->rd_rel->reltype, InvalidOid);

	table_close(relation, NoLock);
	return used;
}

void
views_drop_unused(Stream *stream)
{
	if (OidIsValid(stream->latest_view) && !views_is_used(stream->latest_view))
		drop_view(&stream->latest_view);
	if (OidIsValid(stream->moves_view) && !views_is_used(stream->moves_view))
		drop_view(&stream->moves_view);
}

static void
report_in_use(Oid view)
{
	ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg("cannot drop view %s because it is in use", catalog_qualified_name(view)),
			errhint("Unregister the queries, and drop the views, that read it."));
}

void
views_drop_one(Oid *view)
{
	if (OidIsValid(*view) && views_is_used(*view))
		report_in_use(*view);
	drop_view(view);
}

void
views_drop(Stream *stream)
{
	views_drop_one(&stream->latest_view);
	views_drop_one(&stream->moves_view);
}

/* A view keeps its name if the new one is taken, or it was given one by hand. */
void
views_rename_one(const Stream *stream, Oid view, const char *old_table, const char *suffix)
{
	const char *name = view_name(stream, suffix);

	if (OidIsValid(view) &&
		strcmp(get_rel_name(view), makeObjectName(old_table, NULL, suffix)) == 0 &&
		!OidIsValid(get_relname_relid(name, get_rel_namespace(view))))
		catalog_execute_as(GetUserId(),
						   psprintf("ALTER VIEW %s RENAME TO %s", catalog_qualified_name(view),
									quote_identifier(name)));
}

void
views_rename(const Stream *stream, const char *old_table)
{
	views_rename_one(stream, stream->latest_view, old_table, "latest");
	views_rename_one(stream, stream->moves_view, old_table, "moves");
	views_rename_one(stream, stream->valid_view, old_table, "valid");
}

void
views_rename_column_of(Oid view, const char *old_name, const char *new_name)
{
	if (OidIsValid(view) && get_attnum(view, old_name) != InvalidAttrNumber)
		catalog_execute_as(GetUserId(),
						   psprintf("ALTER VIEW %s RENAME COLUMN %s TO %s",
									catalog_qualified_name(view), quote_identifier(old_name),
									quote_identifier(new_name)));
}

void
views_rename_column(const Stream *stream, const char *old_name, const char *new_name)
{
	views_rename_column_of(stream->latest_view, old_name, new_name);
	views_rename_column_of(stream->moves_view, old_name, new_name);
	if (list_member_int(stream->previous, get_attnum(stream->relation, new_name)) &&
		strcmp(previous_name(old_name), previous_name(new_name)) != 0)
		views_rename_column_of(stream->moves_view, previous_name(old_name),
							   previous_name(new_name));
}

bool
views_drop_fused(Oid stream)
{
	CatalogScan row;
	Oid view = catalog_find(&row, "fusion_catalog", NULL, ObjectIdGetDatum(stream))
				   ? DatumGetObjectId(row.values[FUSION_VIEW])
				   : InvalidOid;

	catalog_end(&row);
	if (!OidIsValid(view))
		return false;
	views_drop_one(&view);
	return true;
}
