/*
 * decode.c
 *	  Turns a message into a row of a source's target: which key goes to which column.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_type.h"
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
#include "source/parse.h"
#include "stream/stream.h"

/* Columns are numbered from 0; -1 is none. */
struct Decoder
{
	const DataSource *source;
	MemoryContext context;
	MemoryContext scratch;
	MemoryContext row_context;
	TupleDesc desc;
	Converter **converters;
	Bitmapset *defaulted;
	int location;
	int arrival;	/* gets the time of arrival, unless a message gives one */
	int name;		/* gets the source's */
	int converting; /* at this moment */
};

/* What a message says, before any of it is converted. */
typedef struct Fields
{
	Value *values; /* for each column */
	Bitmapset *given;
	Bitmapset *exact; /* given by a key in the column's own letter case */
	Coordinates coordinates;
	Value geometry; /* for the location, unless a column has that name */
	const JsonbValue *crs;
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
		.converters = palloc0(sizeof(Converter *) * RelationGetNumberOfAttributes(target)),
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

const char *
decoder_column(const Decoder *decoder)
{
	return decoder->converting < 0
			   ? NULL
			   : NameStr(TupleDescAttr(decoder->desc, decoder->converting)->attname);
}

bool
decode_uses(TupleDesc target, const char *name)
{
	return column_find(target, name, (int) strlen(name)) ||
		   coordinate_named(&(Coordinates){0}, name, (int) strlen(name));
}

static void
note_field(const Decoder *decoder, Fields *fields, const char *key, int length, const Value *value)
{
	Form_pg_attribute column = column_find(decoder->desc, key, length);
	Value *coordinate = coordinate_named(&fields->coordinates, key, length);

	if (coordinate && coordinate_is_given(value))
		*coordinate = *value;
	if (!column && value->form == VALUE_JSON && value->json.type == jbvBinary &&
		length == (int) strlen("geometry") && pg_strncasecmp(key, "geometry", length) == 0)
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
	JsonbValue key;
	JsonbValue json;

	(void) JsonbIteratorNext(&iterator, &key, true);
	while (JsonbIteratorNext(&iterator, &key, true) == WJB_KEY)
	{
		Value value;

		(void) JsonbIteratorNext(&iterator, &json, true);
		value = value_of_json(&json);
		note_field(decoder, fields, key.val.string.val, key.val.string.len, &value);
	}
}

/* Of a key that comes twice, the last counts. */
static const JsonbValue *
find_member(List *members, const char *name)
{
	int length = (int) strlen(name);

	for (int i = list_length(members) - 1; i >= 0; i--)
	{
		const Member *member = list_nth(members, i);
		const JsonbValue *key = &member->key;

		if (key->val.string.len == length && memcmp(key->val.string.val, name, length) == 0)
			return member->value.form == VALUE_JSON ? &member->value.json : NULL;
	}
	return NULL;
}

/*
 * The properties of a GeoJSON feature count as its own keys, and for more; it is known by its type
 * or by its shape.  A bare geometry, as in a sequence of RFC 8142, is the location.
 */
static void
read_json(const Decoder *decoder, Fields *fields, const Message *message)
{
	List *members = json_parse_members(message->data, message->length);
	const JsonbValue *type = find_member(members, "type");
	JsonbContainer *properties = json_object_of(find_member(members, "properties"));

	if (json_is_word(type, "Feature") || (properties && find_member(members, "geometry")))
	{
		if (properties)
			note_object(decoder, fields, properties);
		fields->exact = bms_copy(fields->given);
		fields->crs = find_member(members, "crs");
	}
	else if (location_names_geometry(type) &&
			 (find_member(members, "coordinates") || find_member(members, "geometries")))
		fields->geometry =
			value_of_datum(JsonbPGetDatum(json_parse(message->data, message->length)), JSONBOID);
	for (int i = list_length(members) - 1; i >= 0; i--)
	{
		const Member *member = list_nth(members, i);
		const JsonbValue *key = &member->key;

		note_field(decoder, fields, key->val.string.val, key->val.string.len, &member->value);
	}
}

static void
read_row(const Decoder *decoder, Fields *fields, const Message *message)
{
	for (const char *name = message->data; name < message->data + message->length;)
	{
		const char *text = name + strlen(name) + 1;
		Value value =
			text[0] == '-' ? (Value){VALUE_NULL} : value_of_text(text + 1, (int) strlen(text + 1));

		note_field(decoder, fields, name, (int) strlen(name), &value);
		name = text + strlen(text) + 1;
	}
}

static void
read_tuple(const Decoder *decoder, Fields *fields, TupleDesc desc, HeapTuple tuple)
{
	Datum *values = palloc(desc->natts * sizeof(Datum));
	bool *nulls = palloc(desc->natts * sizeof(bool));

	heap_deform_tuple(tuple, desc, values, nulls);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		const char *name = NameStr(column->attname);
		Value value = nulls[i] ? (Value){VALUE_NULL} : value_of_datum(values[i], column->atttypid);

		note_field(decoder, fields, name, (int) strlen(name), &value);
	}
}

/* The value is copied out of the scratch context. */
static void
set_column(const Decoder *decoder, DecodedRow *row, int column, NullableDatum value)
{
	MemoryContext caller = MemoryContextSwitchTo(decoder->row_context);
	Form_pg_attribute attribute = TupleDescAttr(decoder->desc, column);

	row->given = bms_add_member(row->given, column);
	row->nulls[column] = value.isnull;
	if (!value.isnull)
		row->values[column] = datumCopy(value.value, attribute->attbyval, attribute->attlen);
	MemoryContextSwitchTo(caller);
}

static Converter *
converter_for(Decoder *decoder, int column)
{
	decoder->converting = column;
	if (!decoder->converters[column])
		decoder->converters[column] =
			converter_create(TupleDescAttr(decoder->desc, column), decoder->context);
	return decoder->converters[column];
}

/* A location under the column's own name comes first, then a geometry, then coordinates. */
static void
convert_fields(Decoder *decoder, const Fields *fields, DecodedRow *row)
{
	int location = decoder->location;

	for (int i = bms_next_member(fields->given, -1); i >= 0; i = bms_next_member(fields->given, i))
		if (i != decoder->name)
			set_column(decoder, row, i,
					   convert_value(converter_for(decoder, i), &fields->values[i], fields->crs));
	if (location >= 0 && row->nulls[location] && fields->geometry.form != VALUE_NULL)
		set_column(decoder, row, location,
				   convert_value(converter_for(decoder, location), &fields->geometry, fields->crs));
	if (location >= 0 && row->nulls[location])
	{
		NullableDatum point =
			convert_coordinates(converter_for(decoder, location), &fields->coordinates);

		if (!point.isnull)
			set_column(decoder, row, location, point);
	}
	decoder->converting = -1;
	if (!row->given)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("none of its keys names a column; nested ones need the option \"select\""));
}

static void
read_message(Decoder *decoder, const Message *message, TupleDesc desc, HeapTuple tuple,
			 DecodedRow *row)
{
	Fields fields = {palloc(sizeof(Value) * decoder->desc->natts)};

	if (message->kind == MESSAGE_FRAME)
	{
		text *frame = cstring_to_text_with_len(message->data, message->length);

		set_column(decoder, row, decode_frame_column(decoder->source) - 1,
				   (NullableDatum){PointerGetDatum(frame)});
		return;
	}
	if (tuple)
		read_tuple(decoder, &fields, desc, tuple);
	else if (message->kind == MESSAGE_JSON)
		read_json(decoder, &fields, message);
	else
		read_row(decoder, &fields, message);
	convert_fields(decoder, &fields, row);
}

DecodedRow *
decode_tuple(Decoder *decoder, const Message *message, TupleDesc desc, HeapTuple tuple)
{
	int natts = decoder->desc->natts;
	DecodedRow *row = palloc(sizeof(DecodedRow));

	*row = (DecodedRow){.message = message,
						.values = palloc0(sizeof(Datum) * natts),
						.nulls = memset(palloc(natts), true, natts)};
	MemoryContextReset(decoder->scratch);
	decoder->row_context = MemoryContextSwitchTo(decoder->scratch);
	decoder->converting = -1;
	read_message(decoder, message, desc, tuple, row);
	if (decoder->name >= 0)
	{
		Value name = value_of_text(decoder->source->name, (int) strlen(decoder->source->name));

		set_column(decoder, row, decoder->name,
				   convert_value(converter_for(decoder, decoder->name), &name, NULL));
	}
	if (decoder->arrival >= 0 && !bms_is_member(decoder->arrival, row->given))
		set_column(decoder, row, decoder->arrival,
				   (NullableDatum){TimestampTzGetDatum(message->at)});
	MemoryContextSwitchTo(decoder->row_context);
	row->overridden = bms_intersect(row->given, decoder->defaulted);
	return row;
}

DecodedRow *
decode_message(Decoder *decoder, const Message *message)
{
	return decode_tuple(decoder, message, NULL, NULL);
}
