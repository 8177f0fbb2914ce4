/*
 * decode.c
 *	  Turns a message into a row of a source's target: which key goes to which column.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "source/columns.h"
#include "source/convert.h"
#include "source/decode.h"
#include "stream/stream.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* Columns are numbered from 0; -1 is none. */
struct Decoder
{
	const DataSource *source;
	MemoryContext context;
	MemoryContext scratch;
	TupleDesc desc;
	Converter *converters;
	Bitmapset *defaulted;
	int location;
	int arrival; /* gets the time of arrival, unless a message gives one */
	int name;	 /* gets the source's */
};

/* What a message says, before any of it is converted. */
typedef struct Fields
{
	JsonbValue *values; /* for each column */
	Bitmapset *given;
	Bitmapset *exact; /* given by a key in the column's own letter case */
	Coordinates coordinates;
	JsonbValue geometry;
} Fields;

static bool
is_writable(Form_pg_attribute column)
{
	return !column->attgenerated && column->attidentity != ATTRIBUTE_IDENTITY_ALWAYS;
}

/* A domain may have one, or refuse a null. */
static bool
has_default(Form_pg_attribute column)
{
	return !column->attisdropped &&
		   (column->atthasdef || column->attidentity ||
			get_typtype(column->atttypid) == TYPTYPE_DOMAIN || get_typdefault(column->atttypid));
}

/* A default of now() would give one time to all messages of a batch, and lose their order. */
static bool
takes_arrival(Relation target, const StreamColumn *time)
{
	Node *fallback = build_column_default(target, time->attnum);

	if (time->type != time->base_type)
		return false;
	if (!fallback)
		return true;
	return (IsA(fallback, FuncExpr) && ((FuncExpr *) fallback)->funcid == F_NOW) ||
		   (IsA(fallback, SQLValueFunction) &&
			((SQLValueFunction *) fallback)->op == SVFOP_CURRENT_TIMESTAMP);
}

AttrNumber
decode_frame_column(const DataSource *source)
{
	Relation target = table_open(source->target, AccessShareLock);
	const char *name = option_text(source->options, "frame_column", NULL);
	Form_pg_attribute named = name ? column_require(target, name) : NULL;
	AttrNumber found = InvalidAttrNumber;
	int count = 0;

	for (int i = 0; i < RelationGetNumberOfAttributes(target); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(target), i);

		if (column->atttypid != BYTEAOID || !is_writable(column) || (named && column != named))
			continue;
		found = column->attnum;
		count++;
	}
	if (count != 1)
		option_refuse("frame_column", "Name a column of the target whose type is bytea.");
	table_close(target, NoLock);
	return found;
}

Decoder *
decoder_create(const DataSource *source)
{
	const Stream *stream = stream_get(source->target);
	Relation target = table_open(source->target, NoLock);
	const char *source_column = option_text(source->options, "source_column", NULL);
	Decoder *decoder = palloc(sizeof(Decoder));

	*decoder = (Decoder){
		.source = source,
		.context = CurrentMemoryContext,
		.scratch =
			AllocSetContextCreate(CurrentMemoryContext, "tornado decoder", ALLOCSET_DEFAULT_SIZES),
		.desc = CreateTupleDescCopyConstr(RelationGetDescr(target)),
		.converters = palloc0(sizeof(Converter) * RelationGetNumberOfAttributes(target)),
		.location = stream->location.attnum - 1,
		.arrival = stream->time.attnum && takes_arrival(target, &stream->time)
					   ? stream->time.attnum - 1
					   : -1,
		.name = source_column ? column_require(target, source_column)->attnum - 1 : -1,
	};
	if (decoder->location >= 0 && !is_writable(TupleDescAttr(decoder->desc, decoder->location)))
		decoder->location = -1;
	for (int i = 0; i < decoder->desc->natts; i++)
		if (has_default(TupleDescAttr(decoder->desc, i)))
			decoder->defaulted = bms_add_member(decoder->defaulted, i);
	table_close(target, NoLock);
	return decoder;
}

TupleDesc
decoder_desc(const Decoder *decoder)
{
	return decoder->desc;
}

bool
decode_uses(TupleDesc target, const char *name)
{
	return column_find(target, name, (int) strlen(name)) ||
		   coordinates_note(&(Coordinates){0}, name, (int) strlen(name), &(JsonbValue){jbvNull});
}

static bool
key_is(const char *key, int length, const char *name)
{
	return length == (int) strlen(name) && pg_strncasecmp(key, name, length) == 0;
}

static void
note_field(const Decoder *decoder, Fields *fields, const char *key, int length,
		   const JsonbValue *value)
{
	Form_pg_attribute column = column_find(decoder->desc, key, length);

	(void) coordinates_note(&fields->coordinates, key, length, value);
	if (!column && value->type == jbvBinary && key_is(key, length, "geometry"))
		fields->geometry = *value;
	if (!column || !is_writable(column) || bms_is_member(column->attnum - 1, fields->exact))
		return;
	fields->values[column->attnum - 1] = *value;
	fields->given = bms_add_member(fields->given, column->attnum - 1);
	if (memcmp(NameStr(column->attname), key, length) == 0)
		fields->exact = bms_add_member(fields->exact, column->attnum - 1);
}

static void
note_object(const Decoder *decoder, Fields *fields, JsonbContainer *object)
{
	JsonbIterator *iterator = JsonbIteratorInit(object);
	JsonbIteratorToken token;
	JsonbValue key = {0};
	JsonbValue value;

	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
			key = value;
		else if (token == WJB_VALUE)
			note_field(decoder, fields, key.val.string.val, key.val.string.len, &value);
	}
}

/* The properties of a GeoJSON feature count as its own keys, and for more. */
static void
read_json(const Decoder *decoder, Fields *fields, const Message *message)
{
	int mark = strncmp(message->data, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
	const char *text = pg_any_to_server(message->data + mark, message->length - mark, PG_UTF8);
	Jsonb *json = DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(text)));
	JsonbContainer *properties;

	if (!JB_ROOT_IS_OBJECT(json))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("it is not a JSON object"));
	properties = feature_member(&json->root, "properties");
	if (properties)
		note_object(decoder, fields, properties);
	fields->exact = bms_copy(fields->given);
	note_object(decoder, fields, &json->root);
}

static void
read_row(const Decoder *decoder, Fields *fields, const Message *message)
{
	for (const char *name = message->data; name < message->data + message->length;)
	{
		const char *text = name + strlen(name) + 1;
		JsonbValue value = {text[0] == '-' ? jbvNull : jbvString,
							.val.string = {(int) strlen(text + 1), unconstify(char *, text + 1)}};

		note_field(decoder, fields, name, (int) strlen(name), &value);
		name = text + strlen(text) + 1;
	}
}

/* The value is copied out of the scratch context. */
static void
set_value(const Decoder *decoder, DecodedRow *row, int column, Datum value, bool is_null)
{
	MemoryContext caller = MemoryContextSwitchTo(decoder->context);
	Form_pg_attribute attribute = TupleDescAttr(decoder->desc, column);

	row->given = bms_add_member(row->given, column);
	row->nulls[column] = is_null;
	if (!is_null)
		row->values[column] = datumCopy(value, attribute->attbyval, attribute->attlen);
	MemoryContextSwitchTo(caller);
}

static Converter *
converter_for(const Decoder *decoder, int column)
{
	Converter *converter = &decoder->converters[column];

	if (!OidIsValid(converter->input.fn_oid))
		converter_init(converter, TupleDescAttr(decoder->desc, column), decoder->context);
	return converter;
}

static void
set_text(const Decoder *decoder, DecodedRow *row, int column, char *text)
{
	set_value(decoder, row, column, convert_text(converter_for(decoder, column), text), !text);
}

/* A location under the column's own name comes first. */
static void
convert_fields(const Decoder *decoder, const Fields *fields, bool is_json, DecodedRow *row)
{
	int location = decoder->location;
	char *text = NULL;

	for (int i = bms_next_member(fields->given, -1); i >= 0; i = bms_next_member(fields->given, i))
		if (i != decoder->name)
			set_text(decoder, row, i,
					 text_of_value(converter_for(decoder, i), &fields->values[i], is_json));
	if (location >= 0 && row->nulls[location])
		text = fields->geometry.type == jbvBinary
				   ? text_of_value(converter_for(decoder, location), &fields->geometry, true)
				   : text_of_coordinates(converter_for(decoder, location), &fields->coordinates);
	if (text)
		set_text(decoder, row, location, text);
	if (!row->given)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("none of its keys names a column"));
}

static void
read_message(const Decoder *decoder, const Message *message, DecodedRow *row)
{
	Fields fields = {palloc(sizeof(JsonbValue) * decoder->desc->natts)};

	if (message->kind == MESSAGE_FRAME)
	{
		set_value(decoder, row, decode_frame_column(decoder->source) - 1,
				  PointerGetDatum(cstring_to_text_with_len(message->data, message->length)), false);
		return;
	}
	if (message->kind == MESSAGE_JSON)
		read_json(decoder, &fields, message);
	else
		read_row(decoder, &fields, message);
	convert_fields(decoder, &fields, message->kind == MESSAGE_JSON, row);
}

DecodedRow *
decode_message(Decoder *decoder, const Message *message)
{
	int natts = decoder->desc->natts;
	DecodedRow *row = palloc(sizeof(DecodedRow));
	MemoryContext caller;

	*row = (DecodedRow){NULL, NULL, palloc0(sizeof(Datum) * natts),
						memset(palloc(natts), true, natts)};
	MemoryContextReset(decoder->scratch);
	caller = MemoryContextSwitchTo(decoder->scratch);
	read_message(decoder, message, row);
	if (decoder->name >= 0)
		set_text(decoder, row, decoder->name, decoder->source->name);
	if (decoder->arrival >= 0 && !bms_is_member(decoder->arrival, row->given))
		set_value(decoder, row, decoder->arrival, TimestampTzGetDatum(message->at), false);
	MemoryContextSwitchTo(caller);
	row->overridden = bms_intersect(row->given, decoder->defaulted);
	return row;
}
