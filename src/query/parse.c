/*
 * parse.c
 *	  From a query's text and parameters to an analysed SELECT, by PostgreSQL's own parser.
 *
 * Each @name is overwritten with $1 and blanks, which keeps the positions of errors, and a parser
 * hook gives the value by position.  So a value is never part of the text.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/keywords.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/analyze.h"
#include "parser/parse_coerce.h"
#include "parser/parser.h"
#include "parser/scanner.h"
#include "parser/scansup.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "base/compat.h"
#include "base/execute.h"
#include "geo/geo.h"
#include "query/limits.h"
#include "query/parse.h"

typedef struct Parser
{
	const char *text; /* as the user wrote it */
	List *mentions;
	List *names; /* of $1, $2, ... */
	List *values;
	List *types; /* of $1, $2, ..., if they have no values */
	Jsonb *params;
	const char *numbered; /* the text with $1 for each @name */
	Query *query;
} Parser;

static Const *json_twin(JsonbValue *value);

Jsonb *
params_argument(FunctionCallInfo fcinfo, int number)
{
	Jsonb *params = PG_ARGISNULL(number)
						? DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum("{}")))
						: PG_GETARG_JSONB_P(number);

	if (!JB_ROOT_IS_OBJECT(params))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("params must be a JSON object"),
				errhint("Its keys are the parameters' names, as in '{\"word\": \"flood\"}'."));
	return params;
}

static Const *
untyped(const char *literal)
{
	return makeConst(UNKNOWNOID, -1, InvalidOid, -2, CStringGetDatum(literal), !literal, false);
}

static JsonbValue *
member(JsonbContainer *object, const char *key)
{
	return getKeyJsonValueFromContainer(object, key, (int) strlen(key), NULL);
}

/* A geometry for GeoJSON, a feature's included; any other object stays JSON. */
static Const *
object_twin(JsonbValue *value)
{
	JsonbContainer *object = value->val.binary.data;
	JsonbValue *geometry = member(object, "geometry");

	if (member(object, "type") && geometry)
		return json_twin(geometry);
	if (member(object, "type") && (member(object, "coordinates") || member(object, "geometries")))
		return makeConst(geo_geometry_type(), -1, InvalidOid, -1,
						 geo_from_geojson(JsonbToCString(NULL, object, value->val.binary.len)),
						 false, false);
	return makeConst(JSONBOID, -1, InvalidOid, -1, JsonbPGetDatum(JsonbValueToJsonb(value)), false,
					 false);
}

/* What ARRAY[...] makes of the elements' twins. */
static Const *
array_twin(JsonbContainer *json)
{
	ArrayExpr *array = makeNode(ArrayExpr);
	ListCell *cell;
	Oid type;

	if (JsonContainerSize(json) == 0)
		return untyped("{}");
	for (uint32 i = 0; i < JsonContainerSize(json); i++)
		array->elements =
			lappend(array->elements, json_twin(getIthJsonbValueFromContainer(json, i)));
	type = select_common_type(NULL, array->elements, "JSON array", NULL);
	foreach(cell, array->elements)
		lfirst(cell) = coerce_to_common_type(NULL, lfirst(cell), type, "JSON array");
	array->multidims = type_is_array(type);
	array->element_typeid = array->multidims ? get_element_type(type) : type;
	array->array_typeid = array->multidims ? type : get_array_type(type);
	array->array_collid = get_typcollation(type);
	return (Const *) evaluate_expr((Expr *) array, array->array_typeid, -1, array->array_collid);
}

static Const *
json_twin(JsonbValue *value)
{
	A_Const number = {.type = T_A_Const, .location = -1};

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	switch (value->type)
	{
		case jbvString:
			return untyped(pnstrdup(value->val.string.val, value->val.string.len));
		case jbvBool:
			return (Const *) makeBoolConst(value->val.boolean, false);
		case jbvNumeric:
			number.val.fval = *makeFloat(DatumGetCString(
				DirectFunctionCall1(numeric_out, NumericGetDatum(value->val.numeric))));
			return make_const(make_parsestate(NULL), &number);
		case jbvBinary:
			return JsonContainerIsArray(value->val.binary.data) ? array_twin(value->val.binary.data)
																: object_twin(value);
		default:
			return untyped(NULL);
	}
}

static void
name_parameter(void *name)
{
	errcontext("value of parameter @%s", (const char *) name);
}

Const *
parameter_value(Jsonb *params, const char *name)
{
	ErrorContextCallback context = {error_context_stack, name_parameter, (void *) name};
	JsonbValue *value = member(&params->root, name);
	Const *twin;

	if (!value)
		return NULL;
	error_context_stack = &context;
	twin = json_twin(value);
	error_context_stack = context.previous;
	return twin;
}

static bool
is_name_start(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || IS_HIGHBIT_SET(c);
}

/* The length of the name if a parameter is written here, at the start of a token; else 0. */
static int
name_length(const char *text, int location)
{
	const char *name = text + location + 1;
	int length = 0;

	if (text[location] != '@' || location == 0 || !is_name_start(name[0]) ||
		!(scanner_isspace(text[location - 1]) || strchr("([,", text[location - 1])))
		return 0;
	while (is_name_start(name[length]) || (name[length] >= '0' && name[length] <= '9'))
		length++;
	return length;
}

static void
add_mention(Parser *parser, int location, char *name, Const *value)
{
	Mention *mention = palloc(sizeof(Mention));

	*mention = (Mention){location, name, value};
	parser->mentions = lappend(parser->mentions, mention);
}

/* Note the parameters; returns the text with $1 in their place. */
static const char *
find_mentions(Parser *parser, Jsonb *params)
{
	char *text = pstrdup(parser->text);
	core_yy_extra_type extra;
	core_yyscan_t scanner = scanner_init(parser->text, &extra, &ScanKeywords, ScanKeywordTokens);
	core_YYSTYPE token;
	YYLTYPE location;

	extra.escape_string_warning = false;
	while (core_yylex(&token, &location, scanner) != 0)
	{
		int length = name_length(parser->text, location);
		char *name;
		Const *value;

		CHECK_FOR_INTERRUPTS();
		if (length == 0)
			continue;
		name = pnstrdup(text + location + 1, length);
		value = parameter_value(params, name);
		if (!value)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_PARAMETER),
					errmsg("there is no value for parameter @%s", name),
					errhint("Add the key \"%s\" to params.", name),
					errposition(pg_mbstrlen_with_len(parser->text, location) + 1));
		add_mention(parser, location, name, value);
		memset(text + location, ' ', length + 1);
		text[location] = '$';
		text[location + 1] = '1';
	}
	scanner_finish(scanner);
	return text;
}

static int
compare_mentions(const ListCell *a, const ListCell *b)
{
	return ((const Mention *) lfirst(a))->location - ((const Mention *) lfirst(b))->location;
}

static int
compare_location(const void *location, const void *cell)
{
	return *(const int *) location - ((const Mention *) lfirst((const ListCell *) cell))->location;
}

const Mention *
mention_at(List *mentions, int location)
{
	const ListCell *cell = mentions ? bsearch(&location, mentions->elements, mentions->length,
											  sizeof(ListCell), compare_location)
									: NULL;

	return cell ? lfirst(cell) : NULL;
}

Node *
parameter_of_type(int number, Oid type)
{
	return make_parameter(number, type, -1, get_typcollation(type));
}

/* NULL makes the parser say that there is no such parameter. */
static Node *
resolve_parameter(ParseState *state, ParamRef *reference)
{
	Parser *parser = state->p_ref_hook_state;
	int index = reference->number - 1;
	Const *value;

	if (index >= 0 && index < list_length(parser->types))
		return parameter_of_type(reference->number, list_nth_oid(parser->types, index));
	if (index >= 0 && index < list_length(parser->values))
	{
		value = list_nth(parser->values, index);
		if (index < list_length(parser->names))
			add_mention(parser, reference->location, list_nth(parser->names, index), value);
	}
	else
	{
		const Mention *mention = mention_at(parser->mentions, reference->location);

		value = mention ? mention->value : NULL;
	}
	if (!value)
		return NULL;
	value = copyObjectImpl(value);
	value->location = reference->location;
	return (Node *) value;
}

static void
set_up_parser(ParseState *state, void *parser)
{
	state->p_paramref_hook = resolve_parameter;
	state->p_ref_hook_state = parser;
}

/* Is this an operator that has swallowed the @ of a parameter, as in price>@price? */
static bool
runs_into_parameter(const Parser *parser, const char *operator)
{
	const char *name = operator+ strspn(operator, "+-*/<>=~!@#%^&|`?");
	int length = 0;

	while (is_name_start(name[length]) || (name[length] >= '0' && name[length] <= '9'))
		length++;
	return parser->params && name > operator&& name[-1] == '@' &&
								 member(&parser->params->root, pnstrdup(name, length));
}

/* A position is one in the query, not in the statement that passed it. */
static void
point_into_query(void *arg)
{
	const char *source = ((Parser *) arg)->text;
	int position = geterrposition();
	const char *at = source;

	if (position <= 0)
		return;
	errposition(0);
	internalerrposition(position);
	internalerrquery(source);
	for (int i = 1; i < position && *at; i++)
		at += pg_mblen(at);
	if ((geterrcode() == ERRCODE_UNDEFINED_COLUMN && at > source && at[-1] == '@') ||
		(geterrcode() == ERRCODE_UNDEFINED_FUNCTION && runs_into_parameter(arg, at)))
		errhint("If this is a parameter, put a space before the @.");
}

static RawStmt *
only_select(List *statements)
{
	RawStmt *statement = list_length(statements) == 1 ? linitial(statements) : NULL;

	if (!statement)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("query must be exactly one SELECT"),
				errdetail("The text has %d statements.", list_length(statements)));
	if (!IsA(statement->stmt, SelectStmt))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("query must be a SELECT, not %s", CreateCommandName(statement->stmt)));
	return statement;
}

static void
check_select(const Query *query)
{
	ListCell *cell;

	if (query->commandType != CMD_SELECT || query->hasModifyingCTE)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("query must be a SELECT that only reads"),
				errhint("Leave out SELECT INTO, and INSERT, UPDATE or DELETE in WITH."));
	foreach(cell, query->targetList)
	{
		const TargetEntry *target = lfirst(cell);

		for (int i = 0; !target->resjunk && i < foreach_current_index(cell); i++)
			if (strcmp(list_nth_node(TargetEntry, query->targetList, i)->resname,
					   target->resname) == 0)
				ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
						errmsg("query has two output columns named \"%s\"", target->resname),
						errhint("A result is a JSON object: rename one of them with AS."));
	}
}

static void
analyse(void *arg)
{
	Parser *parser = arg;

	parser->query =
		parse_analyze_withcb(only_select(raw_parser(parser->numbered, RAW_PARSE_DEFAULT)),
							 parser->numbered, set_up_parser, parser, NULL);
}

/* The mentions whose values are arrays of strings. */
static List *
string_arrays(const Parser *parser)
{
	List *found = NIL;
	ListCell *cell;

	foreach(cell, parser->mentions)
		if (((Mention *) lfirst(cell))->value->consttype == TEXTARRAYOID)
			found = lappend(found, lfirst(cell));
	return found;
}

/*
 * Make one of the arrays a literal without a type, if that gets the parser past an error.  Then the
 * array leaves the list, and *error is the next error or NULL.
 */
static bool
untype_one(Parser *parser, List **arrays, ErrorData **error)
{
	ListCell *cell;

	foreach(cell, *arrays)
	{
		Mention *mention = lfirst(cell);
		Const *typed = mention->value;
		ErrorData *next;

		mention->value = untyped(OidOutputFunctionCall(F_ARRAY_OUT, typed->constvalue));
		next = attempt(analyse, parser);
		if (!next || (next->internalpos != (*error)->internalpos && next->internalpos > 0 &&
					  next->sqlerrcode != ERRCODE_AMBIGUOUS_FUNCTION))
		{
			*arrays = foreach_delete_current(*arrays, cell);
			*error = next;
			return true;
		}
		mention->value = typed;
	}
	return false;
}

/*
 * An array of strings is text[] wherever that will do, since unnest() and its like need a type.
 * Elsewhere it takes its type from its place, as '{...}' would.
 */
static void
analyse_with_arrays(Parser *parser, List *arrays)
{
	ErrorData *error = attempt(analyse, parser);

	while (error)
		if ((error->sqlerrcode != ERRCODE_UNDEFINED_FUNCTION &&
			 error->sqlerrcode != ERRCODE_DATATYPE_MISMATCH &&
			 error->sqlerrcode != ERRCODE_CANNOT_COERCE) ||
			!untype_one(parser, &arrays, &error))
			ReThrowError(error);
}

static Parsed
parse(Parser *parser, Jsonb *params)
{
	ErrorContextCallback context = {error_context_stack, point_into_query, parser};
	List *arrays;

	error_context_stack = &context;
	parser->params = params;
	parser->numbered =
		params && strchr(parser->text, '@') ? find_mentions(parser, params) : parser->text;
	arrays = string_arrays(parser);
	if (arrays)
		analyse_with_arrays(parser, arrays);
	else
		analyse(parser);
	error_context_stack = context.previous;
	check_select(parser->query);
	limits_check_tree(parser->query);
	list_sort(parser->mentions, compare_mentions);
	return (Parsed){parser->query, parser->mentions};
}

Parsed
parse_select(const char *text, Jsonb *params)
{
	Parser parser = {.text = text};

	limits_check_length(text, params);
	return parse(&parser, params);
}

Parsed
parse_numbered(const char *text, List *names, List *values)
{
	Parser parser = {.text = text, .names = names, .values = values};

	return parse(&parser, NULL);
}

Parsed
parse_with_types(const char *text, List *types)
{
	Parser parser = {.text = text, .types = types};

	return parse(&parser, NULL);
}
