/*
 * json.c
 *	  Writes output rows as to_jsonb() does in UTC, with geometry and geography as GeoJSON.
 *
 * Keys come in jsonb's order, so that a row has one text whatever the order of its columns.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/json.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "feed/json.h"
#include "geo/exact.h"
#include "geo/geo.h"

/* No JSON text of fewer bytes makes a jsonb that is too large, or has too many elements. */
#define SURELY_FITS (16 * 1024 * 1024)

typedef struct Field
{
	const char *name;
	int column;
	Oid type; /* under any domain */
	bool spatial;
	bool nests;			/* it is an array or a row, and may have geography inside */
	StringInfoData key; /* with what comes before and after it */
	FmgrInfo to_jsonb;
	bool is_lossy; /* the value in the row at hand */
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

/* Nothing in a time needs to be escaped. */
void
json_append_time(StringInfo out, TimestampTz value)
{
	const int no_offset = 0;
	char *to;

	enlargeStringInfo(out, MAXDATELEN + 3);
	to = out->data + out->len;
	*to++ = '"';
	to += strlen(JsonEncodeDateTime(to, TimestampTzGetDatum(value), TIMESTAMPTZOID, &no_offset));
	*to++ = '"';
	*to = '\0';
	out->len = (int) (to - out->data);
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
	row_writer_write_json(finish_writer(writer), out, values, nulls);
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

static bool
is_negative_zero(double number)
{
	return number == 0 && signbit(number);
}

/* JSON has no lower bounds. */
static bool
is_plain_array(Datum value)
{
	const ArrayType *array = DatumGetArrayTypeP(value);
	Oid element = ARR_ELEMTYPE(array);

	return (ARR_NDIM(array) == 0 || (ARR_NDIM(array) == 1 && ARR_LBOUND(array)[0] == 1)) &&
		   (element == TEXTOID || element == INT4OID || element == INT8OID);
}

/* Can a value be read back from the JSON that was written for it, under any settings? */
static bool
reads_back(const Field *field, Datum value, const char *json)
{
	switch (field->type)
	{
		case BOOLOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case TEXTOID:
		case VARCHAROID:
		case TIMESTAMPTZOID:
			return true;
		case FLOAT4OID:
			return extra_float_digits > 0 && !is_negative_zero(DatumGetFloat4(value));
		case FLOAT8OID:
			return extra_float_digits > 0 && !is_negative_zero(DatumGetFloat8(value));
		case JSONOID:
			return false;
		case JSONBOID:
			return json[0] != 'n';
		case TEXTARRAYOID:
		case INT4ARRAYOID:
		case INT8ARRAYOID:
			return is_plain_array(value);
		default:
			if (field->spatial)
				return geo_json_is_exact(value, json);
			return json[0] != '{' && json[0] != '[' && extra_float_digits > 0 &&
				   DateStyle == USE_ISO_DATES && IntervalStyle != INTSTYLE_SQL_STANDARD;
	}
}

/* Returns whether the JSON has lost anything. */
static bool
write_fields(RowWriter *writer, StringInfo out, const Datum *values, const bool *nulls)
{
	bool is_lossy = false;

	appendStringInfoCharMacro(out, '{');
	for (int i = 0; i < writer->nfields; i++)
	{
		Field *field = &writer->fields[i];
		int start = out->len + field->key.len;

		appendBinaryStringInfo(out, field->key.data, field->key.len);
		if (nulls[field->column])
			json_append_literal(out, "null");
		else
			write_value(field, out, values[field->column]);
		field->is_lossy =
			!nulls[field->column] && !reads_back(field, values[field->column], out->data + start);
		is_lossy |= field->is_lossy;
	}
	appendStringInfoCharMacro(out, '}');
	return is_lossy;
}

void
row_writer_write_json(RowWriter *writer, StringInfo out, const Datum *values, const bool *nulls)
{
	(void) write_fields(writer, out, values, nulls);
}

TextStyle
text_style_exact(void)
{
	TextStyle before = {DateStyle, IntervalStyle, extra_float_digits};

	text_style_restore((TextStyle){USE_ISO_DATES, INTSTYLE_POSTGRES, 1});
	return before;
}

void
text_style_restore(TextStyle style)
{
	DateStyle = style.dates;
	IntervalStyle = style.intervals;
	extra_float_digits = style.float_digits;
}

static void
write_exact(const RowWriter *writer, StringInfo out, const Datum *values)
{
	char before = '{';

	appendStringInfoChar(out, EXACT_SEPARATOR);
	for (const Field *field = writer->fields; field < writer->fields + writer->nfields; field++)
	{
		bool is_json = field->type == JSONOID || field->type == JSONBOID;
		bool is_varlena;
		char *text;
		Oid output;

		if (!field->is_lossy)
			continue;
		getTypeOutputInfo(field->type, &output, &is_varlena);
		text = OidOutputFunctionCall(output, values[field->column]);
		appendStringInfoChar(out, before);
		escape_json(out, field->name);
		appendStringInfoString(out, is_json ? ":[" : ":");
		json_append_string(out, text, (int) strlen(text));
		appendStringInfoString(out, is_json ? "]" : "");
		pfree(text);
		before = ',';
	}
	appendStringInfoChar(out, '}');
}

/* Parsing holds nothing but memory, so its error can be caught without a subtransaction. */
bool
json_fits_jsonb(const char *json, int length)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch;
	volatile bool fits = true;

	if (likely(length < SURELY_FITS))
		return true;
	scratch = AllocSetContextCreate(caller, "tornado large result", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(scratch);
	PG_TRY();
	{
		(void) DirectFunctionCall1(jsonb_in, CStringGetDatum(json));
	}
	PG_CATCH();
	{
		/* The second is palloc()'s, for an array of too many elements. */
		if (geterrcode() != ERRCODE_PROGRAM_LIMIT_EXCEEDED &&
			geterrcode() != ERRCODE_INTERNAL_ERROR)
			PG_RE_THROW();
		MemoryContextSwitchTo(caller);
		FlushErrorState();
		fits = false;
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return fits;
}

void
row_writer_write(RowWriter *writer, StringInfo out, const Datum *values, const bool *nulls)
{
	int start = out->len;
	bool is_lossy = write_fields(writer, out, values, nulls);
	TextStyle style;

	if (out->len - start > JENTRY_OFFLENMASK ||
		!json_fits_jsonb(out->data + start, out->len - start))
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg(TOO_LARGE_MESSAGE));
	if (!is_lossy)
		return;
	style = text_style_exact();
	PG_TRY();
	{
		write_exact(writer, out, values);
	}
	PG_FINALLY();
	{
		text_style_restore(style);
	}
	PG_END_TRY();
}
