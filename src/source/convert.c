/*
 * convert.c
 *	  Turns a message's value into a column's.
 *
 * JSON and text go by way of the text that the column's type reads.  A value that has an SQL type
 * is cast as in an assignment.  Locations and times are first read by files of their own.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/lsyscache.h"

#include "geo/geo.h"
#include "source/convert.h"
#include "source/times.h"

struct Converter
{
	MemoryContext context;
	Oid type;
	int32 typmod;
	Oid base_type;
	Oid element_type; /* of an array, without its domain */
	FmgrInfo input;
	Oid parameter;
	LocationReader *location; /* for a spatial column */

	/* from the type of the last value that had one; NULL if there is no such cast */
	Oid cast_type;
	ExprState *cast;
	ExprContext *cast_context;
};

Converter *
converter_create(Form_pg_attribute column, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	Converter *converter = palloc(sizeof(Converter));
	int32 base_typmod = column->atttypmod;
	Oid base_type = getBaseTypeAndTypmod(column->atttypid, &base_typmod);
	Oid input;

	*converter = (Converter){context, column->atttypid, column->atttypmod, base_type};
	if (type_is_array(base_type))
		converter->element_type = getBaseType(get_element_type(base_type));
	getTypeInputInfo(column->atttypid, &input, &converter->parameter);
	fmgr_info(input, &converter->input);
	if (base_type == geo_geometry_type() || base_type == geo_geography_type())
	{
		converter->location = palloc(sizeof(LocationReader));
		location_reader_init(converter->location, base_type, base_typmod);
	}
	MemoryContextSwitchTo(caller);
	return converter;
}

/* A domain may refuse a null. */
static NullableDatum
convert_text(Converter *converter, char *text)
{
	return (NullableDatum){
		InputFunctionCall(&converter->input, text, converter->parameter, converter->typmod), !text};
}

static void
prepare_cast(Converter *converter, Oid type)
{
	MemoryContext caller = MemoryContextSwitchTo(converter->context);
	CaseTestExpr *operand = makeNode(CaseTestExpr);
	Node *cast;

	operand->typeId = type;
	operand->typeMod = -1;
	operand->collation = get_typcollation(type);
	cast = coerce_to_target_type(NULL, (Node *) operand, type, converter->type, converter->typmod,
								 COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
	assign_expr_collations(NULL, cast);
	converter->cast = cast ? ExecInitExpr(expression_planner((Expr *) cast), NULL) : NULL;
	converter->cast_context = CreateStandaloneExprContext();
	converter->cast_type = type;
	MemoryContextSwitchTo(caller);
}

static NullableDatum
convert_typed(Converter *converter, const Value *value)
{
	NullableDatum result = {value->datum};

	if (value->type == converter->type && converter->typmod < 0)
		return result;
	if (value->type != converter->cast_type)
		prepare_cast(converter, value->type);
	if (!converter->cast)
		return convert_text(converter, value_text(value));
	converter->cast_context->caseValue_datum = value->datum;
	converter->cast_context->caseValue_isNull = false;
	result.value = ExecEvalExpr(converter->cast, converter->cast_context, &result.isnull);
	return result;
}

static NullableDatum
convert_geometry(Converter *converter, Datum geometry)
{
	if (!geometry)
		return convert_text(converter, NULL);
	return convert_typed(converter, &(Value){VALUE_TYPED, geo_geometry_type(), .datum = geometry});
}

NullableDatum
convert_coordinates(Converter *converter, const Coordinates *coordinates)
{
	Datum geometry = location_of_coordinates(converter->location, coordinates);

	return geometry ? convert_geometry(converter, geometry) : (NullableDatum){.isnull = true};
}

static void
append_array(StringInfo out, JsonbContainer *array, Oid element_type)
{
	check_stack_depth();
	appendStringInfoChar(out, '{');
	for (uint32 i = 0; i < JsonContainerSize(array); i++)
	{
		const JsonbValue *json = getIthJsonbValueFromContainer(array, i);
		Value element = value_of_json(json);

		CHECK_FOR_INTERRUPTS();
		appendStringInfoString(out, i > 0 ? "," : "");
		if (json_array(json))
			append_array(out, json_array(json), element_type);
		else if (element.form == VALUE_NULL)
			appendStringInfoString(out, "NULL");
		else
		{
			if (is_time_type(element_type))
				element = time_of_value(&element, element_type);
			appendStringInfoChar(out, '"');
			for (const char *c = value_text(&element); *c; c++)
			{
				if (*c == '"' || *c == '\\')
					appendStringInfoChar(out, '\\');
				appendStringInfoChar(out, *c);
			}
			appendStringInfoChar(out, '"');
		}
	}
	appendStringInfoChar(out, '}');
}

/* Many programs write 3 as 3.0. */
static char *
without_zero_fraction(char *text)
{
	char *point = strchr(text, '.');

	if (point && point[1 + strspn(point + 1, "0")] == '\0')
		*point = '\0';
	return text;
}

static NullableDatum
convert_plain(Converter *converter, const Value *value)
{
	Oid type = converter->base_type;
	StringInfoData array;

	if (value->form == VALUE_NULL)
		return convert_text(converter, NULL);
	if (value->form == VALUE_TYPED)
		return convert_typed(converter, value);
	if (value->form == VALUE_JSON && (type == JSONOID || type == JSONBOID))
	{
		Jsonb *json = JsonbValueToJsonb(unconstify(JsonbValue *, &value->json));

		return convert_typed(converter,
							 &(Value){VALUE_TYPED, JSONBOID, .datum = JsonbPGetDatum(json)});
	}
	if (type == INT2OID || type == INT4OID || type == INT8OID)
		return convert_text(converter, without_zero_fraction(value_text(value)));
	if (!json_array(&value->json) || !OidIsValid(converter->element_type))
		return convert_text(converter, value_text(value));
	initStringInfo(&array);
	append_array(&array, json_array(&value->json), converter->element_type);
	return convert_text(converter, array.data);
}

NullableDatum
convert_value(Converter *converter, const Value *value, const JsonbValue *crs)
{
	Value time;

	if (converter->location)
		return convert_geometry(converter, location_of_value(converter->location, value, crs));
	if (!is_time_type(converter->base_type))
		return convert_plain(converter, value);
	time = time_of_value(value, converter->base_type);
	return convert_plain(converter, &time);
}
