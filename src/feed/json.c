/*
 * json.c
 *	  Writes output rows as to_jsonb() does in UTC, with geometry and geography as GeoJSON.
 *
 * Keys come in jsonb's order, so that a row has one text whatever the order of its columns.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/json.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "feed/json.h"
#include "geo/geo.h"

typedef struct Field
{
	const char *name;
	int column;
	Oid type; /* under any domain */
	bool spatial;
	StringInfoData key; /* with what comes before and after it */
	FmgrInfo to_jsonb;
} Field;

struct RowWriter
{
	int nfields;
	Field fields[FLEXIBLE_ARRAY_MEMBER];
};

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

static int
compare_fields(const void *a, const void *b)
{
	const char *left = ((const Field *) a)->name;
	const char *right = ((const Field *) b)->name;

	if (strlen(left) != strlen(right))
		return strlen(left) < strlen(right) ? -1 : 1;
	return strcmp(left, right);
}

RowWriter *
row_writer_create(List *targets)
{
	RowWriter *writer = palloc0(offsetof(RowWriter, fields) + sizeof(Field) * list_length(targets));
	ListCell *cell;

	foreach(cell, targets)
	{
		const TargetEntry *target = lfirst(cell);
		Field *field = &writer->fields[writer->nfields];

		if (target->resjunk)
			continue;
		field->name = pstrdup(target->resname);
		field->column = writer->nfields++;
		field->type = getBaseType(exprType((Node *) target->expr));
	}
	qsort(writer->fields, writer->nfields, sizeof(Field), compare_fields);

	for (int i = 0; i < writer->nfields; i++)
	{
		Field *field = &writer->fields[i];
		List *argument = list_make1(makeNullConst(field->type, -1, InvalidOid));

		field->spatial = field->type == geo_geometry_type() || field->type == geo_geography_type();
		initStringInfo(&field->key);
		appendStringInfoString(&field->key, i > 0 ? "," : "");
		escape_json(&field->key, field->name);
		appendStringInfoChar(&field->key, ':');
		fmgr_info(F_TO_JSONB, &field->to_jsonb);
		fmgr_info_set_expr((Node *) makeFuncExpr(F_TO_JSONB, JSONBOID, argument, InvalidOid,
												 InvalidOid, COERCE_EXPLICIT_CALL),
						   &field->to_jsonb);
	}
	return writer;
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
	char time[MAXDATELEN + 1];
	const int no_offset = 0;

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
			JsonEncodeDateTime(time, value, TIMESTAMPTZOID, &no_offset);
			json_append_string(out, time, (int) strlen(time));
			break;
		default:
			if (field->spatial)
				geo_append_json(out, value, field->type);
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
