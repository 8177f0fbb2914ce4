/*
 * materialize.c
 *	  materialize(): creates the table and its sink, and gives the table its first rows.
 *
 * The table has the query's columns and nothing else.  An index on their fingerprint, or on that of
 * the query's key, lets the sink find the row of a remove.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"
#include "utils/varlena.h"

#include "base/arguments.h"
#include "base/identity.h"
#include "base/members.h"
#include "base/registry.h"
#include "delivery/cycle.h"
#include "delivery/define.h"
#include "delivery/fingerprint.h"
#include "delivery/materialize.h"
#include "delivery/queue.h"
#include "delivery/route.h"
#include "delivery/table.h"
#include "event/answer.h"
#include "query/lookup.h"
#include "query/register.h"
#include "query/setting_values.h"
#include "query/shape.h"

#define PORTION_BYTES ((Size) 8 * 1024 * 1024)

enum
{
	ARG_QUERY,
	ARG_RELATION,
	ARG_PRIMARY_KEY,
	ARG_REPLACE
};

typedef struct TableColumn
{
	const char *name;
	Oid type;
	int32 typmod;
	Oid collation;
} TableColumn;

/* The rows of an answer on their way to the table. */
typedef struct Filling
{
	Oid relation;
	const Origin *query;
	MemoryContext portion;
	List *deliveries;
	Size bytes;
} Filling;

PG_FUNCTION_INFO_V1(tornado_materialize);

static const TableColumn *
column_named(List *columns, const char *name)
{
	ListCell *cell;

	foreach(cell, columns)
		if (strcmp(((TableColumn *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	return NULL;
}

static List *
add_column(List *columns, TableColumn column)
{
	return lappend(columns, memcpy(palloc(sizeof(TableColumn)), &column, sizeof(TableColumn)));
}

/* A table cannot have a row of no named type, so that stays JSON. */
static List *
output_columns(const Shape *shape)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, shape->query->targetList)
	{
		const TargetEntry *target = lfirst(cell);
		Node *value = (Node *) target->expr;
		TableColumn column = {target->resname, exprType(value), exprTypmod(value),
							  exprCollation(value)};

		if (get_typtype(column.type) == TYPTYPE_PSEUDO)
			column = (TableColumn){target->resname, JSONBOID, -1};
		if (!target->resjunk)
			columns = add_column(columns, column);
	}
	return columns;
}

static List *
names_of(List *columns)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, columns)
		names = lappend(names, unconstify(char *, ((TableColumn *) lfirst(cell))->name));
	return names;
}

static List *
primary_key_argument(FunctionCallInfo fcinfo, List *columns, const char *query)
{
	List *names =
		PG_ARGISNULL(ARG_PRIMARY_KEY) ? NIL : catalog_text_list(PG_GETARG_DATUM(ARG_PRIMARY_KEY));
	ListCell *cell;

	foreach(cell, names)
		if (!lfirst(cell) || !column_named(columns, lfirst(cell)))
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("query \"%s\" has no output column \"%s\"", query,
						   lfirst(cell) ? (char *) lfirst(cell) : "NULL"),
					errhint("Name the columns of primary_key as the query's results do."));
	return names;
}

static void
execute(const char *statement)
{
	catalog_execute_as(GetUserId(), statement);
}

static Oid
create_table(RangeVar *name, List *columns, List *primary_key)
{
	Oid schema = RangeVarGetCreationNamespace(name);
	StringInfoData statement;
	ListCell *cell;

	if (isAnyTempNamespace(schema))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("a materialized answer cannot be a temporary table"));
	if (OidIsValid(get_relname_relid(name->relname, schema)))
		ereport(
			ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
			errmsg("relation \"%s\" already exists", name->relname),
			errhint("materialize() creates its table.  Drop this one, or choose another name."));
	initStringInfo(&statement);
	appendStringInfo(&statement, "CREATE TABLE %s (",
					 quote_qualified_identifier(get_namespace_name(schema), name->relname));
	foreach(cell, columns)
	{
		const TableColumn *column = lfirst(cell);

		appendStringInfo(
			&statement, "%s%s %s", foreach_current_index(cell) > 0 ? ", " : "",
			quote_identifier(column->name),
			format_type_extended(column->type, column->typmod,
								 FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
		if (OidIsValid(column->collation) && column->collation != get_typcollation(column->type))
			appendStringInfo(&statement, " COLLATE %s", generate_collation_name(column->collation));
	}
	foreach(cell, primary_key)
		appendStringInfo(&statement, "%s%s",
						 foreach_current_index(cell) > 0 ? ", " : ", PRIMARY KEY (",
						 quote_identifier(lfirst(cell)));
	appendStringInfoString(&statement, primary_key ? "))" : ")");
	execute(statement.data);
	return get_relname_relid(name->relname, schema);
}

/* InvalidOid if someone has dropped it. */
static Oid
fingerprint_index(Oid relation)
{
	Oid function = catalog_function("fingerprint", 1, &(Oid){RECORDOID});
	Relation table = table_open(relation, AccessShareLock);
	Oid found = InvalidOid;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		List *expressions = RelationGetIndexExpressions(index);

		if (expressions && IsA(linitial(expressions), FuncExpr) &&
			linitial_node(FuncExpr, expressions)->funcid == function)
			found = lfirst_oid(cell);
		index_close(index, AccessShareLock);
	}
	table_close(table, NoLock);
	return found;
}

void
materialize_undo(const Consumer *sink)
{
	ObjectAddress index;

	if (sink->materialized == 0 || !has_privs_of_role(GetUserId(), relation_owner(sink->relation)))
		return;
	ObjectAddressSet(index, RelationRelationId, fingerprint_index(sink->relation));
	if (OidIsValid(index.objectId))
		performDeletion(&index, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
}

static bool
can_keep_table(const Consumer *old, const Consumer *new, List *columns)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		const TableColumn *wanted = lfirst(cell);
		AttrNumber number = get_attnum(old->relation, wanted->name);
		TableColumn present;

		if (number <= 0)
			return false;
		get_atttypetypmodcoll(old->relation, number, &present.type, &present.typmod,
							  &present.collation);
		if (present.type != wanted->type || present.typmod != wanted->typmod)
			return false;
	}
	return same_strings(old->identity, new->identity) &&
		   same_strings(old->primary_key, new->primary_key);
}

/* An old sink's table stays, with all that users have built on it, if it still fits. */
static Oid
provide_table(RangeVar *name, const Consumer *old, const Consumer *new, List *columns)
{
	Oid existing = get_relname_relid(name->relname, RangeVarGetCreationNamespace(name));

	if (old)
		define_drop(old);
	if (old && old->materialized != 0 && old->relation == existing)
	{
		bool stays = can_keep_table(old, new, columns);

		execute(psprintf("%s %s", stays ? "DELETE FROM ONLY" : "DROP TABLE",
						 catalog_qualified_name(existing)));
		if (stays)
			return existing;
	}
	else if (old)
		materialize_undo(old);
	return create_table(name, columns, new->primary_key);
}

static void
write_portion(Filling *filling)
{
	MemoryContext caller = MemoryContextSwitchTo(filling->portion);

	table_append(filling->relation, filling->deliveries);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(filling->portion);
	filling->deliveries = NIL;
	filling->bytes = 0;
}

static void
add_announced(const CountedRow *row, const TimestampTz *since, void *arg)
{
	Filling *filling = arg;

	for (int64 i = 0; i < row->count; i++)
	{
		MemoryContext caller = MemoryContextSwitchTo(filling->portion);
		Delivery *delivery = palloc0(sizeof(Delivery));

		delivery->query = filling->query;
		delivery->entry = (FeedEntry){
			.op = FEED_ADD,
			.data = pnstrdup(row->data, row->length),
			.length = row->length,
			.cause = since ? CAUSE_QUERY : CAUSE_NONE,
			.event_time = since ? *since : 0,
			.since = since ? *since : 0,
			.exact = row->exact_length > 0 ? pnstrdup(row->exact, row->exact_length) : NULL,
			.exact_length = row->exact_length,
			.at = GetCurrentStatementStartTimestamp(),
		};
		filling->deliveries = lappend(filling->deliveries, delivery);
		filling->bytes += sizeof(Delivery) + feed_line_size(&delivery->entry);
		MemoryContextSwitchTo(caller);
		if (filling->bytes >= PORTION_BYTES)
			write_portion(filling);
	}
}

/* With what the feed has announced.  The sink's queue then has exactly the results after that. */
static void
fill_table(const Consumer *sink, const Origin *query)
{
	Filling filling = {
		sink->relation, query,
		AllocSetContextCreate(CurrentMemoryContext, "tornado portion", ALLOCSET_DEFAULT_SIZES)};
	Snapshot snapshot = route_restart(sink);
	Caller caller = act_as(GetUserId(), identity_make(GetUserId(), sink->settings).settings);

	answer_visit(query->id, snapshot, add_announced, &filling);
	write_portion(&filling);
	stop_acting(&caller);
	UnregisterSnapshot(snapshot);
	MemoryContextDelete(filling.portion);
}

static Origin
open_query(const text *name)
{
	Origin query = {0};
	CatalogScan row;

	if (!query_open(&row, name, true))
		query_report_missing(name);
	(void) origin_find(DatumGetInt64(row.values[QUERY_ID]), &query);
	catalog_end(&row);
	if (!query.changes)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("query \"%s\" emits 'matches', and so keeps no answer", query.name),
				errhint("Register it with emit => 'changes', or give it a sink with the wrapper "
						"'table'."));
	return query;
}

static Jsonb *
options_naming(const char *relation)
{
	return DatumGetJsonbP(DirectFunctionCall1(
		jsonb_in, CStringGetDatum(psprintf("{\"relation\": %s}", json_member_name(relation)))));
}

/* The sink has the query's settings, by which the query's results were written. */
Datum
tornado_materialize(PG_FUNCTION_ARGS)
{
	Consumer sink = {.wrapper = "table", .ordered = true};
	const Consumer *old;
	const Shape *shape;
	List *columns;
	List *name;
	Origin query;
	Caller caller;

	require_argument(fcinfo, ARG_QUERY, "query");
	require_argument(fcinfo, ARG_RELATION, "relation");
	(void) define_name_argument(fcinfo, "materialize()");
	registry_require_workers();
	query = open_query(PG_GETARG_TEXT_PP(ARG_QUERY));
	shape = shape_load(query.shape);
	if (!shape)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the definition of the query is gone"),
				errhint("Register it again, with replace => true."));
	columns = output_columns(shape);
	name = textToQualifiedNameList(PG_GETARG_TEXT_PP(ARG_RELATION));
	sink.name = NameListToString(name);
	sink.options = options_naming(NameListToQuotedString(name));
	sink.queries = list_make1(unconstify(char *, query.name));
	sink.settings = setting_values_to_apply(shape->settings);
	sink.materialized = query.id;
	sink.identity = query.key ? query.key : names_of(columns);
	sink.primary_key = primary_key_argument(fcinfo, columns, query.name);
	if (query.has_key && !column_named(columns, "since"))
		columns = add_column(columns, (TableColumn){"since", TIMESTAMPTZOID, -1});

	old = define_begin(&sink, PG_GETARG_FLAG(ARG_REPLACE));
	if (old && !PG_GETARG_FLAG(ARG_REPLACE))
		PG_RETURN_VOID();
	caller = act_as(old ? old->owner : GetUserId(), NIL);
	sink.relation = provide_table(makeRangeVarFromNameList(name), old, &sink, columns);
	define_store(&sink, NULL);
	cycle_check_sink(&sink);
	fill_table(&sink, &query);
	if (!OidIsValid(fingerprint_index(sink.relation)))
		execute(psprintf("CREATE INDEX ON %s (%s)", catalog_qualified_name(sink.relation),
						 fingerprint_expression(NULL, sink.identity)));
	stop_acting(&caller);
	PG_RETURN_VOID();
}

/* It is marked as lapsed, so that nothing more is queued for it. */
void
materialize_end(const Consumer *sink)
{
	consumer_set_lapsed(sink->id, true);
	queue_clear(sink->id, NULL);
}

/* A query that changes to 'matches' forgets its answer without a word in its feed. */
static void
on_query_stored(int64 id, const Shape *shape, bool is_new)
{
	ListCell *cell;

	cycle_check_query(id, shape->followed);
	if (is_new || shape->changes)
		return;
	foreach(cell, consumer_list_materializing(id))
	{
		Consumer *sink = lfirst(cell);
		SinkStatus status;

		consumer_lock_name(sink->name);
		sink = consumer_load(sink->id);
		if (!sink || consumer_has_lapsed(sink->id, NULL))
			continue;
		consumer_store(sink);
		status = sink_status_read(sink->id);
		status.state = SINK_STOPPED;
		status.last_error = "the query no longer emits 'changes'";
		sink_status_write(&status);
		materialize_end(sink);
	}
}

void
materialize_install(void)
{
	query_stored_hook = on_query_stored;
}
