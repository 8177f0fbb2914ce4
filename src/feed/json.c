/*
 * json.c
 *	  Writes output rows as to_jsonb() does in UTC, with geometry and geography as GeoJSON.
 *
 * Keys come in jsonb's order, so that a row has one text whatever the order of its columns.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/json.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "feed/json.h"
#include "geo/geo.h"

typedef struct Field
{
	const char *name;
	int column;
	Oid type; /* under any domain */
	bool spatial;
	bool nests;			/* it is an array or a row, and may have geography inside */
	StringInfoData key; /* with what comes before and after it */
	FmgrInfo to_jsonb;
} Field;

struct RowWriter
{
	int nfields;
	Field fields[FLEXIBLE_ARRAY_MEMBER];
};

static void write_value(Field *field, StringInfo out, Datum value);

void
json_append_integer(StringInfo out, int64 value)
{
	enlargeStringInfo(out, MAXINT8LEN + 1);
	out->len += pg_lltoa(value, out->data + out->len);
}

void
json_append_string(StringInfo out, const char *bytes, int length)
{
	bool plain = true;

	for (int i = 0; i < length; i++)
		plain &= (unsigned char) bytes[i] >= ' ' && bytes[i] != '"' && bytes[i] != '\\';
	if (!plain)
	{
		char *terminated = pnstrdup(bytes, length);

		escape_json(out, terminated);
		pfree(terminated);
		return;
	}
	appendStringInfoCharMacro(out, '"');
	appendBinaryStringInfo(out, bytes, length);
	appendStringInfoCharMacro(out, '"');
}

void
json_append_text(StringInfo out, const text *value)
{
	json_append_string(out, VARDATA_ANY(value), (int) VARSIZE_ANY_EXHDR(value));
}

void
json_append_time(StringInfo out, TimestampTz value)
{
	char time[MAXDATELEN + 1];
	const int no_offset = 0;

	JsonEncodeDateTime(time, TimestampTzGetDatum(value), TIMESTAMPTZOID, &no_offset);
	json_append_string(out, time, (int) strlen(time));
}

static int
compare_fields(const void *a, const void *b)
{
	const char *left = ((const Field *) a)->name;
	const char *right = ((const Field *) b)->name;

	if (strlen(left) != strlen(right))
		return strlen(left) < strlen(right) ? -1 : 1;
	return strcmp(left, right);
}

static bool
may_nest_geography(Oid type)
{
	Oid element = get_element_type(type);

	if (OidIsValid(element))
		type = getBaseType(element);
	return type == geo_geography_type() || type_is_rowtype(type);
}

static void
describe_field(Field *field, Oid type)
{
	field->type = getBaseType(type);
	field->spatial = field->type == geo_geometry_type() || field->type == geo_geography_type();
	field->nests = !field->spatial && may_nest_geography(field->type);
	fmgr_info(F_TO_JSONB, &field->to_jsonb);
	fmgr_info_set_expr((Node *) makeFuncExpr(F_TO_JSONB, JSONBOID,
											 list_make1(makeNullConst(field->type, -1, InvalidOid)),
											 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL),
					   &field->to_jsonb);
}

static RowWriter *
allocate_writer(int nfields)
{
	return palloc0(offsetof(RowWriter, fields) + sizeof(Field) * nfields);
}

static void
add_field(RowWriter *writer, const char *name, int column, Oid type)
{
	Field *field = &writer->fields[writer->nfields++];

	field->name = pstrdup(name);
	field->column = column;
	describe_field(field, type);
}

static RowWriter *
finish_writer(RowWriter *writer)
{
	qsort(writer->fields, writer->nfields, sizeof(Field), compare_fields);
	for (int i = 0; i < writer->nfields; i++)
	{
		Field *field = &writer->fields[i];

		initStringInfo(&field->key);
		appendStringInfoString(&field->key, i > 0 ? "," : "");
		escape_json(&field->key, field->name);
		appendStringInfoChar(&field->key, ':');
	}
	return writer;
}

RowWriter *
row_writer_create(List *targets)
{
	RowWriter *writer = allocate_writer(list_length(targets));
	ListCell *cell;

	foreach(cell, targets)
	{
		const TargetEntry *target = lfirst(cell);

		if (!target->resjunk)
			add_field(writer, target->resname, writer->nfields, exprType((Node *) target->expr));
	}
	return finish_writer(writer);
}

static void
write_composite(StringInfo out, HeapTupleHeader header)
{
	TupleDesc desc =
		lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header), HeapTupleHeaderGetTypMod(header));
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	RowWriter *writer = allocate_writer(desc->natts);
	Datum *values = palloc(sizeof(Datum) * desc->natts);
	bool *nulls = palloc(sizeof(bool) * desc->natts);

	heap_deform_tuple(&tuple, desc, values, nulls);
	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped)
			add_field(writer, NameStr(TupleDescAttr(desc, i)->attname), i,
					  TupleDescAttr(desc, i)->atttypid);
	ReleaseTupleDesc(desc);
	row_writer_write(finish_writer(writer), out, values, nulls);
}

/* The next slice of an array, from this dimension on. */
static void
write_slice(Field *element, StringInfo out, const ArrayType *array, int dimension,
			ArrayIterator items)
{
	Datum value;
	bool is_null;

	if (dimension > 0 && dimension == ARR_NDIM(array))
	{
		CHECK_FOR_INTERRUPTS();
		if (!array_iterate(items, &value, &is_null) || is_null)
			json_append_literal(out, "null");
		else
			write_value(element, out, value);
		return;
	}
	appendStringInfoCharMacro(out, '[');
	for (int i = 0; ARR_NDIM(array) > 0 && i < ARR_DIMS(array)[dimension]; i++)
	{
		appendStringInfoString(out, i > 0 ? "," : "");
		write_slice(element, out, array, dimension + 1, items);
	}
	appendStringInfoCharMacro(out, ']');
}

/* to_jsonb() knows geometry, but would write geography as its text. */
static void
write_nested(const Field *field, StringInfo out, Datum value)
{
	ArrayType *array;
	Field element = {0};

	check_stack_depth();
	if (!type_is_array(field->type))
	{
		write_composite(out, DatumGetHeapTupleHeader(value));
		return;
	}
	array = DatumGetArrayTypeP(value);
	describe_field(&element, ARR_ELEMTYPE(array));
	write_slice(&element, out, array, 0, array_create_iterator(array, 0, NULL));
}

/* Any value.  It may hold times, which to_jsonb() writes in the session's zone. */
static void
write_other(Field *field, StringInfo out, Datum value)
{
	static pg_tz *utc;
	pg_tz *zone = session_timezone;

	if (!utc)
		utc = pg_tzset_offset(0);
	session_timezone = utc;
	PG_TRY();
	{
		Jsonb *jsonb = DatumGetJsonbP(FunctionCall1(&field->to_jsonb, value));

		(void) JsonbToCString(out, &jsonb->root, (int) VARSIZE(jsonb));
	}
	PG_FINALLY();
	{
		session_timezone = zone;
	}
	PG_END_TRY();
}

static void
write_value(Field *field, StringInfo out, Datum value)
{
	switch (field->type)
	{
		case BOOLOID:
			appendStringInfoString(out, DatumGetBool(value) ? "true" : "false");
			break;
		case INT2OID:
			json_append_integer(out, DatumGetInt16(value));
			break;
		case INT4OID:
			json_append_integer(out, DatumGetInt32(value));
			break;
		case INT8OID:
			json_append_integer(out, DatumGetInt64(value));
			break;
		case TEXTOID:
		case VARCHAROID:
			json_append_text(out, DatumGetTextPP(value));
			break;
		case TIMESTAMPTZOID:
			json_append_time(out, DatumGetTimestampTz(value));
			break;
		default:
			if (field->spatial)
				geo_append_json(out, value, field->type);
			else if (field->nests)
				write_nested(field, out, value);
			else
				write_other(field, out, value);
			break;
	}
}

void
row_writer_write(RowWriter *writer, StringInfo out, const Datum *values, const bool *nulls)
{
	appendStringInfoCharMacro(out, '{');
	for (int i = 0; i < writer->nfields; i++)
	{
		Field *field = &writer->fields[i];

		appendBinaryStringInfo(out, field->key.data, field->key.len);
		if (nulls[field->column])
			json_append_literal(out, "null");
		else
			write_value(field, out, values[field->column]);
	}
	appendStringInfoCharMacro(out, '}');
}
