/*
 * row.c
 *	  Turns a result into a row of a table, and hands such rows to SQL.
 *
 * A value goes to its column by way of text, which the column's type reads: the exact value if the
 * result has one, or else the JSON's.  So the column need not be of the type that the query gives.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/members.h"
#include "delivery/row.h"
#include "feed/json.h"
#include "geo/exact.h"
#include "geo/geo.h"

typedef enum ColumnKind
{
	COLUMN_OTHER,
	COLUMN_INTEGER,
	COLUMN_STRING,
	COLUMN_JSON,
	COLUMN_SPATIAL,
	COLUMN_NESTED /* an array or a row */
} ColumnKind;

/* Besides the EntryColumns, what a column can get if no output column has its name. */
#define FIELD_QUERY ENTRY_COLUMNS
#define FIELD_NONE (-1)

struct RowColumn
{
	const char *name;
	const char *key; /* the name as JSON */
	int key_length;
	ColumnKind kind;
	int field;
	Oid type;
	int32 typmod;
	FmgrInfo input;
	Oid parameter;
	FmgrInfo populate; /* jsonb_populate_record(), once it is needed */
	Datum empty;	   /* a record of this one column, for that */
};

static ColumnKind
kind_of(Oid type)
{
	type = getBaseType(type);
	if (type == INT2OID || type == INT4OID || type == INT8OID)
		return COLUMN_INTEGER;
	if (type == JSONOID || type == JSONBOID)
		return COLUMN_JSON;
	if (type == geo_geometry_type() || type == geo_geography_type())
		return COLUMN_SPATIAL;
	if (type_is_array(type) || type_is_rowtype(type))
		return COLUMN_NESTED;
	return TypeCategory(type) == TYPCATEGORY_STRING ? COLUMN_STRING : COLUMN_OTHER;
}

static int
field_named(const char *name)
{
	static const char *const names[] = {
		[ENTRY_SEQ] = "seq",	 [ENTRY_AT] = "at",		  [ENTRY_OP] = "op",
		[ENTRY_DATA] = "data",	 [ENTRY_SINCE] = "since", [ENTRY_EVENT_TIME] = "event_time",
		[ENTRY_CAUSE] = "cause", [FIELD_QUERY] = "query"};

	for (int i = 0; i < (int) lengthof(names); i++)
		if (strcmp(names[i], name) == 0)
			return i;
	return FIELD_NONE;
}

static void
describe_column(RowColumn *column, Form_pg_attribute attribute, bool is_bare)
{
	Oid input;

	column->name = pstrdup(NameStr(attribute->attname));
	column->key = json_member_name(column->name);
	column->key_length = (int) strlen(column->key);
	column->kind = kind_of(attribute->atttypid);
	column->field = field_named(column->name);
	column->type = is_bare ? getBaseType(attribute->atttypid) : attribute->atttypid;
	column->typmod = is_bare ? -1 : attribute->atttypmod;
	getTypeInputInfo(column->type, &input, &column->parameter);
	fmgr_info(input, &column->input);
}

RowBuilder *
row_builder_create(Oid relation, bool is_bare)
{
	Relation table = table_open(relation, NoLock);
	TupleDesc desc = RelationGetDescr(table);
	RowBuilder *builder = palloc0(sizeof(RowBuilder));
	int count = 0;

	builder->relation = relation;
	builder->columns = palloc0(sizeof(RowColumn) * desc->natts);
	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped && !TupleDescAttr(desc, i)->attgenerated)
			describe_column(&builder->columns[count++], TupleDescAttr(desc, i), is_bare);
	table_close(table, NoLock);

	builder->ncolumns = count;
	builder->desc = CreateTemplateTupleDesc(count + 1);
	for (int i = 0; i < count; i++)
		TupleDescInitEntry(builder->desc, i + 1, psprintf("c%d", i), builder->columns[i].type,
						   builder->columns[i].typmod, 0);
	TupleDescInitEntry(builder->desc, count + 1, "old", UUIDOID, -1, 0);
	builder->values = palloc0(sizeof(Datum) * (count + 1));
	builder->nulls = palloc(sizeof(bool) * (count + 1));
	builder->given = palloc(sizeof(bool) * (count + 1));
	return builder;
}

int
row_column_index(const RowBuilder *builder, const char *name)
{
	for (int i = 0; i < builder->ncolumns; i++)
		if (strcmp(builder->columns[i].name, name) == 0)
			return i;
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("column \"%s\" of relation \"%s\" does not exist", name,
				   get_rel_name(builder->relation)));
}

const char *
row_column_name(const RowBuilder *builder, int index)
{
	return quote_identifier(builder->columns[index].name);
}

/* An array or a row from its JSON, as the one column of a record. */
static Datum
populate(RowColumn *column, const char *json)
{
	Datum object = DirectFunctionCall1(jsonb_in, CStringGetDatum(psprintf("{\"v\":%s}", json)));

	if (!column->empty)
	{
		MemoryContext caller = MemoryContextSwitchTo(column->input.fn_mcxt);
		TupleDesc desc = CreateTemplateTupleDesc(1);

		TupleDescInitEntry(desc, 1, "v", column->type, column->typmod, 0);
		fmgr_info(F_JSONB_POPULATE_RECORD, &column->populate);
		fmgr_info_set_expr(
			(Node *) makeFuncExpr(F_JSONB_POPULATE_RECORD, RECORDOID,
								  list_make1(makeNullConst(RECORDOID, -1, InvalidOid)), InvalidOid,
								  InvalidOid, COERCE_EXPLICIT_CALL),
			&column->populate);
		column->empty =
			HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), &(Datum){0}, &(bool){true}));
		MemoryContextSwitchTo(caller);
	}
	return GetAttributeByNum(
		DatumGetHeapTupleHeader(FunctionCall2(&column->populate, column->empty, object)), 1,
		&(bool){false});
}

/* As an assignment does. */
static char *
rounded(const char *number)
{
	Datum value = DirectFunctionCall3(numeric_in, CStringGetDatum(number),
									  ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));

	return DatumGetCString(DirectFunctionCall1(
		numeric_out, DirectFunctionCall2(numeric_round, value, Int32GetDatum(0))));
}

/* A null pointer is NULL, which a domain may refuse. */
static void
set_text(RowBuilder *builder, int index, char *text)
{
	RowColumn *column = &builder->columns[index];

	builder->values[index] =
		InputFunctionCall(&column->input, text, column->parameter, column->typmod);
	builder->nulls[index] = !text;
	builder->given[index] = true;
}

static void
set_json(RowBuilder *builder, int index, const char *json, int length)
{
	RowColumn *column = &builder->columns[index];
	char *text = column->kind == COLUMN_JSON && json[0] != 'n' ? pnstrdup(json, length)
															   : json_value_text(json, length);

	if (column->kind == COLUMN_NESTED && (json[0] == '{' || json[0] == '['))
	{
		builder->values[index] = populate(column, text);
		builder->nulls[index] = false;
		builder->given[index] = true;
		return;
	}
	if (column->kind == COLUMN_SPATIAL && json[0] == '{')
		text = geo_json_to_text(text);
	else if (column->kind == COLUMN_INTEGER && text && json[0] != '"' && strchr(text, '.'))
		text = rounded(text);
	set_text(builder, index, text);
}

static int
find_column(const RowBuilder *builder, const JsonMember *member)
{
	for (int i = 0; i < builder->ncolumns; i++)
		if (builder->columns[i].key_length == member->name_length &&
			memcmp(builder->columns[i].key, member->name, member->name_length) == 0)
			return i;
	return -1;
}

/* A column of text or of JSON is better off with the JSON, unless the value is JSON itself. */
static void
set_exact_values(RowBuilder *builder, const FeedEntry *entry)
{
	JsonMember member = json_members(entry->exact, entry->exact_length);

	while (json_next_member(&member))
	{
		int index = find_column(builder, &member);
		ColumnKind kind = index < 0 ? COLUMN_OTHER : builder->columns[index].kind;
		bool takes_json = kind == COLUMN_STRING || kind == COLUMN_JSON;

		if (index < 0 || takes_json != (member.value[0] == '['))
			continue;
		set_text(builder, index,
				 json_value_text(member.value + takes_json, member.length - 2 * takes_json));
	}
}

static void
set_output_columns(RowBuilder *builder, const FeedEntry *entry)
{
	JsonMember member = json_members(entry->data, entry->length);

	set_exact_values(builder, entry);
	while (json_next_member(&member))
	{
		int index = find_column(builder, &member);

		if (index >= 0 && !builder->given[index])
			set_json(builder, index, member.value, member.length);
	}
}

static void
append_name(StringInfo json, const char *name)
{
	json_append_string(json, name, (int) strlen(name));
}

static void
set_field(RowBuilder *builder, int index, const Delivery *delivery)
{
	const FeedEntry *entry = &delivery->entry;
	int field = builder->columns[index].field;
	StringInfoData json;

	initStringInfo(&json);
	if (field == FIELD_QUERY)
		append_name(&json, delivery->query->name);
	else if (field == ENTRY_SEQ)
		json_append_integer(&json, entry->seq);
	else if (field == ENTRY_AT)
		json_append_time(&json, entry->at);
	else if (field == ENTRY_OP)
		append_name(&json, feed_op_name(entry->op));
	else if (field == ENTRY_DATA)
		appendBinaryStringInfo(&json, entry->data, entry->length);
	else if (entry->cause == CAUSE_NONE)
		json_append_literal(&json, "null");
	else if (field == ENTRY_CAUSE)
		append_name(&json, event_cause_name(entry->cause));
	else
		json_append_time(&json, field == ENTRY_SINCE ? entry->since : entry->event_time);
	set_json(builder, index, json.data, json.len);
}

/* The data of an error or an end is no output row. */
void
row_build(RowBuilder *builder, const Delivery *delivery)
{
	memset(builder->nulls, true, builder->ncolumns + 1);
	memset(builder->given, false, builder->ncolumns + 1);
	if (delivery->entry.op == FEED_ADD || delivery->entry.op == FEED_REMOVE)
		set_output_columns(builder, &delivery->entry);
	for (int i = 0; i < builder->ncolumns; i++)
		if (!builder->given[i] && builder->columns[i].field != FIELD_NONE)
			set_field(builder, i, delivery);
}

Tuplestorestate *
rows_begin(void)
{
	return tuplestore_begin_heap(false, false, MAX_KILOBYTES);
}

void
rows_execute(const RowBuilder *builder, Tuplestorestate *rows, const char *statement)
{
	EphemeralNamedRelationData results = {.md = {"results", InvalidOid, builder->desc,
												 ENR_NAMED_TUPLESTORE,
												 (double) tuplestore_tuple_count(rows)},
										  .reldata = rows};

	if (tuplestore_tuple_count(rows) > 0)
	{
		SPI_connect();
		if (SPI_register_relation(&results) != SPI_OK_REL_REGISTER ||
			SPI_execute(statement, false, 0) < 0)
			elog(ERROR, "could not write the results of a sink");
		SPI_finish();
	}
	tuplestore_end(rows);
}

char *
row_target_list(const RowBuilder *builder, const bool *given)
{
	StringInfoData list;

	initStringInfo(&list);
	for (int i = 0; i < builder->ncolumns; i++)
		if (given[i])
			appendStringInfo(&list, "%s%s", list.len ? ", " : "(", row_column_name(builder, i));
	appendStringInfoString(&list, list.len ? ")" : "");
	return list.data;
}

char *
row_source_list(const RowBuilder *builder, const bool *given)
{
	StringInfoData list;

	initStringInfo(&list);
	for (int i = 0; i < builder->ncolumns; i++)
		if (given[i])
			appendStringInfo(&list, "%sresults.c%d", list.len ? ", " : "", i);
	return list.data;
}

void
rows_insert(const RowBuilder *builder, Tuplestorestate *rows, const bool *given)
{
	rows_execute(builder, rows,
				 psprintf("INSERT INTO %s %s SELECT %s FROM results",
						  catalog_qualified_name(builder->relation),
						  row_target_list(builder, given), row_source_list(builder, given)));
}
