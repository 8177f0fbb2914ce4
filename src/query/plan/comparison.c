/*
 * comparison.c
 *	  The spellings of the tests that a key can be made of, beyond those of geo/ and text/.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/transam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "base/extension.h"
#include "query/plan/comparison.h"
#include "value/axis.h"

/* Far more than the relative error of a few operations in float8. */
#define ROUNDING 1e-9

/* An operator's or a function's call with two arguments. */
typedef struct Call
{
	Oid function;
	Oid opno; /* InvalidOid for a function */
	Oid collation;
	Expr *args[2];
} Call;

/* The expression factor * inner + offset. */
typedef struct Linear
{
	Expr *inner;
	double factor;
	double offset;
	double magnitude; /* of all that was added up to the offset */
} Linear;

typedef struct Containment
{
	Oid function;
	const char *intarray; /* that extension's function for the same operator */
	KeyKind kind;
	Split splits[2];
} Containment;

static const Containment containments[] = {
	{F_ARRAYOVERLAP, "_int_overlap", KEY_ANY, {SPLIT_ARRAY, SPLIT_ARRAY}},
	{F_ARRAYCONTAINS, "_int_contains", KEY_ALL, {SPLIT_ARRAY, SPLIT_ARRAY}},
	{F_ARRAYCONTAINED, "_int_contained", KEY_COVER, {SPLIT_ARRAY, SPLIT_ARRAY}},
	{F_JSONB_CONTAINS, NULL, KEY_ALL, {SPLIT_JSON_LEAVES, SPLIT_JSON_LEAVES}},
	{F_JSONB_CONTAINED, NULL, KEY_COVER, {SPLIT_JSON_LEAVES, SPLIT_JSON_LEAVES}},
	{F_JSONB_EXISTS, NULL, KEY_ANY, {SPLIT_JSON_KEYS, SPLIT_NONE}},
	{F_JSONB_EXISTS_ANY, NULL, KEY_ANY, {SPLIT_JSON_KEYS, SPLIT_ARRAY}},
	{F_JSONB_EXISTS_ALL, NULL, KEY_ALL, {SPLIT_JSON_KEYS, SPLIT_ARRAY}},
};

/* None of these holds unless the spans of its arguments meet. */
static const Oid range_tests[] = {
	F_RANGE_OVERLAPS,
	F_RANGE_CONTAINS,
	F_RANGE_CONTAINED_BY,
	F_RANGE_CONTAINS_ELEM,
	F_ELEM_CONTAINED_BY_RANGE,
	F_RANGE_OVERLAPS_MULTIRANGE,
	F_RANGE_CONTAINS_MULTIRANGE,
	F_RANGE_CONTAINED_BY_MULTIRANGE,
	F_MULTIRANGE_OVERLAPS_RANGE,
	F_MULTIRANGE_OVERLAPS_MULTIRANGE,
	F_MULTIRANGE_CONTAINS_ELEM,
	F_MULTIRANGE_CONTAINS_RANGE,
	F_MULTIRANGE_CONTAINS_MULTIRANGE,
	F_MULTIRANGE_CONTAINED_BY_RANGE,
	F_MULTIRANGE_CONTAINED_BY_MULTIRANGE,
	F_ELEM_CONTAINED_BY_MULTIRANGE,
};

static bool
as_call(Expr *expr, Call *call)
{
	List *args = NIL;

	if (IsA(expr, OpExpr))
	{
		const OpExpr *op = (OpExpr *) expr;

		*call = (Call){get_opcode(op->opno), op->opno, op->inputcollid};
		args = op->args;
	}
	else if (IsA(expr, FuncExpr))
	{
		const FuncExpr *function = (FuncExpr *) expr;

		*call = (Call){function->funcid, InvalidOid, function->inputcollid};
		args = function->args;
	}
	if (list_length(args) != 2)
		return false;
	call->args[0] = linitial(args);
	call->args[1] = lsecond(args);
	return true;
}

static Oid
base_type(const Expr *expr)
{
	return getBaseType(exprType((const Node *) expr));
}

static Comparison
comparison_of(KeyKind kind, const Call *call)
{
	return (Comparison){kind,
						{call->args[0], call->args[1]},
						.symmetric = true,
						.is_total = true,
						.collation = call->collation};
}

static bool
recognise_equality(const Call *call, Comparison *test)
{
	*test = comparison_of(KEY_ANY, call);
	return OidIsValid(call->opno) &&
		   op_hashjoinable(call->opno, exprType((Node *) call->args[0])) && op_strict(call->opno) &&
		   get_op_hash_functions(call->opno, &test->hash_functions[0], &test->hash_functions[1]);
}

static bool
is_call_of(const Call *call, const Containment *containment)
{
	return call->function == containment->function ||
		   (containment->intarray && call->function >= FirstNormalObjectId &&
			strcmp(get_func_name(call->function), containment->intarray) == 0 &&
			extension_has_function("intarray", call->function));
}

/* Arrays compare their elements by the default equality, which the default hash agrees with. */
static bool
recognise_containment(const Call *call, Comparison *test)
{
	for (size_t i = 0; i < lengthof(containments); i++)
	{
		const Containment *containment = &containments[i];
		Oid hash = F_HASHTEXT;

		if (!is_call_of(call, containment))
			continue;
		*test = comparison_of(containment->kind, call);
		if (containment->splits[0] != SPLIT_ARRAY)
			test->collation = C_COLLATION_OID;
		else
		{
			Oid element = get_element_type(base_type(call->args[0]));

			hash = OidIsValid(element) ? lookup_type_cache(element, TYPECACHE_HASH_PROC)->hash_proc
									   : InvalidOid;
		}
		memcpy(test->splits, containment->splits, sizeof(test->splits));
		test->hash_functions[0] = test->hash_functions[1] = hash;
		return OidIsValid(hash);
	}
	return false;
}

/* What is compared with a timestamptz is first put in the query's time zone. */
static Expr *
in_time_zone(Expr *time)
{
	Oid type = base_type(time);

	if (type != DATEOID && type != TIMESTAMPOID)
		return time;
	return (Expr *) makeFuncExpr(type == DATEOID ? F_TIMESTAMPTZ_DATE : F_TIMESTAMPTZ_TIMESTAMP,
								 TIMESTAMPTZOID, list_make1(time), InvalidOid, InvalidOid,
								 COERCE_IMPLICIT_CAST);
}

/* Both operands must have positions. */
static bool
compare_on_axis(KeyKind kind, const Call *call, Comparison *test)
{
	*test = comparison_of(kind, call);
	for (int i = 0; i < 2; i++)
	{
		if (base_type(call->args[1 - i]) == TIMESTAMPTZOID)
			test->operands[i] = in_time_zone(call->args[i]);
		test->types[i] = base_type(test->operands[i]);
	}
	return axis_has_type(test->types[0]) && axis_has_type(test->types[1]);
}

/* Which argument of <, <=, > or >= is the lesser; -1 for another call. */
static int
lesser_argument(const Call *call)
{
	Oid type = base_type(call->args[0]);
	int strategy;

	if (!OidIsValid(call->opno) || call->opno >= FirstNormalObjectId || !axis_has_type(type) ||
		axis_scalar_type(type) != type)
		return -1;
	strategy = get_op_opfamily_strategy(
		call->opno, lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf);
	if (strategy == BTLessStrategyNumber || strategy == BTLessEqualStrategyNumber)
		return 0;
	return strategy == BTGreaterStrategyNumber || strategy == BTGreaterEqualStrategyNumber ? 1 : -1;
}

static bool
recognise_order(const Call *call, Comparison *test)
{
	int lesser = lesser_argument(call);

	for (size_t i = 0; i < lengthof(range_tests); i++)
		if (call->function == range_tests[i])
			return compare_on_axis(KEY_RANGE, call, test);
	return lesser >= 0 && compare_on_axis(lesser == 0 ? KEY_BELOW : KEY_ABOVE, call, test);
}

static bool
is_finite_constant(const Expr *expr, double *value)
{
	if (!IsA(expr, Const) || ((Const *) expr)->consttype != FLOAT8OID ||
		((Const *) expr)->constisnull)
		return false;
	*value = DatumGetFloat8(((Const *) expr)->constvalue);
	return isfinite(*value);
}

/* Take the outermost operation with a constant off the inner expression. */
static bool
peel(Linear *linear)
{
	Call call;
	double constant;
	int at;

	if (!as_call(linear->inner, &call))
		return false;
	at = IsA(call.args[1], Const) ? 1 : 0;
	if (!is_finite_constant(call.args[at], &constant))
		return false;
	if (call.function == F_FLOAT8MUL)
		linear->factor *= constant;
	else if (call.function == F_FLOAT8DIV && at == 1 && constant != 0)
		linear->factor /= constant;
	else if (call.function == F_FLOAT8PL || call.function == F_FLOAT8MI)
	{
		bool subtracts = call.function == F_FLOAT8MI;

		linear->offset += linear->factor * (subtracts && at == 1 ? -constant : constant);
		linear->magnitude += fabs(linear->factor * constant);
		linear->factor *= subtracts && at == 0 ? -1 : 1;
	}
	else
		return false;
	linear->inner = call.args[1 - at];
	return true;
}

static Expr *
float8_call(Oid function, List *args)
{
	return (Expr *) makeFuncExpr(function, FLOAT8OID, args, InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

static Expr *
with_constant(Oid function, Expr *expr, double constant)
{
	return float8_call(
		function, list_make2(expr, makeConst(FLOAT8OID, -1, InvalidOid, sizeof(float8),
											 Float8GetDatum(constant), false, FLOAT8PASSBYVAL)));
}

/* NULL for a type that is no number. */
static Expr *
as_float8(Expr *expr)
{
	return (Expr *) coerce_to_target_type(NULL, (Node *) expr, exprType((Node *) expr), FLOAT8OID,
										  -1, COERCION_IMPLICIT, COERCE_IMPLICIT_CAST, -1);
}

/* A little more than (limit - offset) / factor, so that rounding in the test loses nothing. */
static Expr *
solve(const Linear *linear, Expr *limit)
{
	double margin = ROUNDING / fabs(linear->factor);
	Expr *scaled = with_constant(F_FLOAT8MUL, limit, 1 / linear->factor);
	Expr *slack = with_constant(F_FLOAT8MUL, float8_call(F_FLOAT8ABS, list_make1(limit)), margin);

	if (linear->factor == 1 && linear->magnitude == 0)
		return limit;
	return with_constant(F_FLOAT8PL, float8_call(F_FLOAT8PL, list_make2(scaled, slack)),
						 linear->magnitude * margin - linear->offset / linear->factor);
}

/* abs(a - b), of numbers. */
static bool
recognise_difference(Expr *expr, Comparison *test)
{
	const FuncExpr *function = (FuncExpr *) expr;
	Call call;

	return IsA(expr, FuncExpr) && function->funcid < FirstNormalObjectId &&
		   strcmp(get_func_name(function->funcid), "abs") == 0 &&
		   as_call(linitial(function->args), &call) && OidIsValid(call.opno) &&
		   call.opno < FirstNormalObjectId && strcmp(get_opname(call.opno), "-") == 0 &&
		   TypeCategory(base_type(call.args[0])) == TYPCATEGORY_NUMERIC &&
		   compare_on_axis(KEY_RANGE, &call, test);
}

/* A distance of places, of embeddings or of numbers. */
static bool
recognise_distance(Linear *linear, Comparison *test)
{
	VectorDistance distance;
	GeoCall geo;
	Call call;

	if (geo_recognise_distance(linear->inner, &geo))
		*test = (Comparison){KEY_PLACE, {geo.args[0], geo.args[1]}, true, .frame = geo.frame};
	else if (as_call(linear->inner, &call) && pgvector_recognise(call.function, &distance))
	{
		*test =
			(Comparison){KEY_EMBEDDING, {call.args[0], call.args[1]}, true, .distance = distance};
		linear->factor *= distance.is_negated ? -1 : 1;
	}
	else
		return recognise_difference(linear->inner, test);
	return true;
}

/* A comparison that puts an upper limit on a distance, as "1 - (a <=> b) > 0.7" does. */
static bool
recognise_limit(const Call *call, Comparison *test)
{
	int lesser = lesser_argument(call);

	for (int at = 0; lesser >= 0 && at < 2; at++)
	{
		Linear linear = {call->args[at], 1};
		Expr *limit = as_float8(call->args[1 - at]);

		while (peel(&linear))
			;
		if (!limit || !recognise_distance(&linear, test) || !isnormal(linear.factor) ||
			!isfinite(linear.magnitude) || (linear.factor > 0) != (at == lesser))
			continue;
		test->limit = call->args[1 - at];
		test->amount = solve(&linear, limit);
		test->is_total = false;
		return true;
	}
	return false;
}

static Comparison
text_comparison(KeyKind kind, const TextCall *text)
{
	return (Comparison){kind,
						{text->document, text->pattern},
						text->symmetric,
						text->threshold,
						text->threshold,
						.is_total = text->test == TEXT_TSQUERY || text->test == TEXT_LIKE,
						.text = *text};
}

/* = ANY, and a test of a text against ANY or ALL of some patterns. */
static bool
recognise_quantified(const ScalarArrayOpExpr *op, Comparison *test)
{
	Expr *single = make_opclause(op->opno, BOOLOID, false, linitial(op->args), lsecond(op->args),
								 InvalidOid, op->inputcollid);
	TextCall text;
	Call call;

	if (text_recognise(single, &text) && !text.threshold && text.pattern == lsecond(op->args))
	{
		*test = text_comparison(op->useOr ? KEY_ANY_TEXT : KEY_ALL_TEXT, &text);
		test->symmetric = false;
	}
	else if (op->useOr && as_call(single, &call) && recognise_equality(&call, test))
		test->splits[1] = SPLIT_ARRAY;
	else
		return false;
	test->is_total = false;
	return true;
}

int
comparison_readings(Expr *expr, Comparison *readings)
{
	Call call;
	bool is_binary = as_call(expr, &call);
	GeoCall geo;
	TextCall text;
	int count = 1;

	if (IsA(expr, ScalarArrayOpExpr))
		return recognise_quantified((ScalarArrayOpExpr *) expr, readings);
	if (geo_recognise(expr, &geo))
		*readings = (Comparison){KEY_PLACE,
								 {geo.args[0], geo.args[1]},
								 true,
								 geo.distance,
								 geo.distance,
								 .is_total = !is_binary || !geo.distance,
								 .frame = geo.frame};
	else if (text_recognise(expr, &text))
		*readings = text_comparison(KEY_TEXT, &text);
	else
		count = is_binary &&
				(recognise_equality(&call, readings) || recognise_containment(&call, readings) ||
				 recognise_limit(&call, readings));
	return count + (is_binary && recognise_order(&call, &readings[count]));
}

KeyKind
comparison_mirror(KeyKind kind)
{
	if (kind == KEY_ALL || kind == KEY_COVER)
		return kind == KEY_ALL ? KEY_COVER : KEY_ALL;
	if (kind == KEY_BELOW || kind == KEY_ABOVE)
		return kind == KEY_BELOW ? KEY_ABOVE : KEY_BELOW;
	return kind;
}
