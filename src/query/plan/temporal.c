/*
 * temporal.c
 *	  How an expression over attributes changes as time passes.
 *
 * An expression that moves with the clock in one direction and in steps is an "atom": the moment of
 * its next step can be found by bisection.  Any expression that reads the clock only through atoms,
 * in a CASE, an OR or a user's function, stays the same until the first of them steps.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_oper.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"

#include "query/plan/temporal.h"

/* How a built-in function moves with its first two arguments, and whether it moves in steps. */
static const struct
{
	const char *name;
	Trend with[2];
	bool steps;
} functions[] = {
	{"age", {RISES, FALLS}},
	{"timezone", {WANDERS, RISES}},
	{"timestamptz", {RISES, WANDERS}},
	{"timestamp", {RISES, WANDERS}},
	{"to_timestamp", {RISES, WANDERS}},
	{"float4", {RISES, WANDERS}},
	{"float8", {RISES, WANDERS}},
	{"numeric", {RISES, WANDERS}},
	{"exp", {RISES, WANDERS}},
	{"date_trunc", {WANDERS, RISES}, true},
	{"date_bin", {WANDERS, RISES}, true},
	{"date", {RISES, WANDERS}, true},
	{"int4", {RISES, WANDERS}, true},
	{"int8", {RISES, WANDERS}, true},
	{"floor", {RISES, WANDERS}, true},
	{"ceil", {RISES, WANDERS}, true},
	{"ceiling", {RISES, WANDERS}, true},
	{"round", {RISES, WANDERS}, true},
	{"trunc", {RISES, WANDERS}, true},
};

typedef struct AtomSearch
{
	const ShapePlan *plan;
	List **atoms;
} AtomSearch;

Bitmapset *
time_clocks_in(const ShapePlan *plan, const void *expr)
{
	const Bitmapset *attributes = plan->clocks ? attributes_in(expr) : NULL;
	Bitmapset *clocks = NULL;

	for (int number = -1; (number = bms_next_member(attributes, number)) >= 0;)
		if (plan_attribute(plan, number)->kind == ATTRIBUTE_CLOCK)
			clocks = bms_add_member(clocks, number);
	return clocks;
}

static bool
find_unsteady(Node *node, void *arg)
{
	return node && (node_is_unsteady(node) || expression_tree_walker(node, find_unsteady, arg));
}

bool
expr_is_unsteady(const void *expr)
{
	return find_unsteady(unconstify(void *, expr), NULL);
}

/* The name of a built-in function or operator that the node calls; else "". */
static const char *
name_of_call(const Node *node)
{
	if (IsA(node, OpExpr) && ((const OpExpr *) node)->opno < FirstNormalObjectId)
		return get_opname(((const OpExpr *) node)->opno);
	if (IsA(node, FuncExpr) && ((const FuncExpr *) node)->funcid < FirstNormalObjectId)
		return get_func_name(((const FuncExpr *) node)->funcid);
	return "";
}

static bool
is_among(const char *name, const char *names)
{
	return strstr(names, psprintf(" %s ", name)) != NULL;
}

static List *
arguments_of(Node *node)
{
	switch (nodeTag(node))
	{
		case T_OpExpr:
			return ((OpExpr *) node)->args;
		case T_FuncExpr:
			return ((FuncExpr *) node)->args;
		case T_BoolExpr:
			return ((BoolExpr *) node)->args;
		case T_MinMaxExpr:
			return ((MinMaxExpr *) node)->args;
		case T_RelabelType:
			return list_make1(((RelabelType *) node)->arg);
		default:
			return NIL;
	}
}

/* The field that extract() takes; "" if the node is no such call. */
static const char *
extracted_field(Node *node)
{
	const Const *field =
		is_among(name_of_call(node), " extract date_part ") ? linitial(arguments_of(node)) : NULL;

	const char *name;

	if (!field || !IsA(field, Const) || field->constisnull)
		return "";
	name = TextDatumGetCString(field->constvalue);
	return asc_tolower(name, strlen(name));
}

/* Whose order is that of a line: not text, and not times of day, which go round. */
static bool
is_quantity(Node *node)
{
	Oid type = exprType(node);
	TYPCATEGORY category = TypeCategory(type);

	return category == TYPCATEGORY_NUMERIC || category == TYPCATEGORY_TIMESPAN ||
		   (category == TYPCATEGORY_DATETIME && type != TIMEOID && type != TIMETZOID);
}

/* How a product moves with one factor, given the other. */
static Trend
trend_of_factor(Node *other)
{
	const Const *value = (Const *) other;
	Oid output;
	bool is_varlena;

	if (!IsA(other, Const) || value->constisnull ||
		TypeCategory(value->consttype) != TYPCATEGORY_NUMERIC)
		return MONOTONIC;
	getTypeOutputInfo(value->consttype, &output, &is_varlena);
	return OidOutputFunctionCall(output, value->constvalue)[0] == '-' ? FALLS : RISES;
}

/* How a call moves with one of its arguments. */
static Trend
trend_with(const ShapePlan *plan, Node *node, List *args, int number)
{
	const char *name = name_of_call(node);
	bool is_last = number == list_length(args) - 1;

	if (IsA(node, BoolExpr))
		return is_notclause(node) ? FALLS : RISES;
	if (!is_quantity(list_nth(args, number)))
		return WANDERS;
	if (IsA(node, MinMaxExpr) || IsA(node, RelabelType))
		return RISES;
	if (is_among(name, " < <= > >= "))
		return (name[0] == '>') == (number == 0) ? RISES : FALLS;
	if (number > 1 || !is_quantity(node))
		return WANDERS;
	if (is_among(name, " + - "))
		return name[0] == '-' && is_last ? FALLS : RISES;
	if (is_among(name, number == 0 ? " * / " : " * ") && list_length(args) == 2)
		return time_clocks_in(plan, list_nth(args, 1 - number))
				   ? WANDERS
				   : trend_of_factor(list_nth(args, 1 - number));
	if (number == 1 && strcmp(extracted_field(node), "epoch") == 0)
		return RISES;
	for (size_t i = 0; i < lengthof(functions); i++)
		if (strcmp(name, functions[i].name) == 0)
			return functions[i].with[number];
	return WANDERS;
}

Trend
time_trend(const ShapePlan *plan, Node *expr)
{
	List *args = arguments_of(expr);
	Trend trend = STAYS;
	ListCell *cell;

	check_stack_depth();
	if (!time_clocks_in(plan, expr))
		return STAYS;
	if (!args)
		return IsA(expr, Var) ? RISES : WANDERS;
	foreach(cell, args)
	{
		Trend inner = time_trend(plan, lfirst(cell));
		Trend outer =
			inner == STAYS ? STAYS : trend_with(plan, expr, args, foreach_current_index(cell));
		Trend both = inner == MONOTONIC || outer == MONOTONIC ? MONOTONIC : inner * outer;

		if (inner == STAYS)
			continue;
		if (inner == WANDERS || outer == WANDERS ||
			(trend != STAYS && (trend != both || both == MONOTONIC)))
			return WANDERS;
		trend = both;
	}
	return trend;
}

static bool
moves_in_steps(Node *node)
{
	for (size_t i = 0; i < lengthof(functions); i++)
		if (functions[i].steps && strcmp(name_of_call(node), functions[i].name) == 0)
			return true;
	return exprType(node) == BOOLOID;
}

static void
add_atom(const AtomSearch *search, Node *expr, Trend trend)
{
	TimeAtom *atom = palloc0(sizeof(TimeAtom));
	ListCell *cell;

	*atom = (TimeAtom){(Expr *) expr, trend};
	foreach(cell, attribute_vars(search->plan, attributes_in(expr)))
		if (!atom->hint && attribute_of(search->plan, lfirst(cell))->kind != ATTRIBUTE_CLOCK &&
			(exprType(lfirst(cell)) == TIMESTAMPTZOID || exprType(lfirst(cell)) == TIMESTAMPOID))
			atom->hint = lfirst(cell);
	*search->atoms = lappend(*search->atoms, atom);
}

/* Atoms for when one value reaches another, and for when it passes that.  False if it cannot. */
static bool
add_crossing(const AtomSearch *search, Node *moving, Node *fixed, Oid collation)
{
	static char *const symbols[] = {">=", ">"};

	for (size_t i = 0; i < lengthof(symbols); i++)
	{
		Oid operator=
			LookupOperName(NULL, list_make2(makeString("pg_catalog"), makeString(symbols[i])),
						   exprType(moving), exprType(fixed), true, -1);
		Expr *test;

		if (!OidIsValid(operator))
			return false;
		test = make_opclause(operator, BOOLOID, false, (Expr *) moving, (Expr *) fixed, InvalidOid,
							 collation);
		set_opfuncid((OpExpr *) test);
		add_atom(search, (Node *) test, MONOTONIC);
	}
	return true;
}

/*
 * An atom for when a unit of a timestamp is over.  False if it is none, or does not move steadily.
 */
static bool
add_unit(const AtomSearch *search, Node *time, const char *unit)
{
	Oid type = exprType(time);
	Const *name =
		makeConst(TEXTOID, -1, DEFAULT_COLLATION_OID, -1, CStringGetTextDatum(unit), false, false);

	if ((type != TIMESTAMPTZOID && type != TIMESTAMPOID) || time_trend(search->plan, time) != RISES)
		return false;
	add_atom(search,
			 (Node *) makeFuncExpr(type == TIMESTAMPOID ? F_DATE_TRUNC_TEXT_TIMESTAMP
														: F_DATE_TRUNC_TEXT_TIMESTAMPTZ,
								   type, list_make2(name, time), InvalidOid, DEFAULT_COLLATION_OID,
								   COERCE_EXPLICIT_CALL),
			 RISES);
	return true;
}

/* The two ends of a range, or else the value itself. */
static List *
ends_of(const AtomSearch *search, Node *value)
{
	static const Oid bounds[] = {F_LOWER_ANYRANGE, F_UPPER_ANYRANGE};
	Oid element = get_range_subtype(exprType(value));
	List *args = arguments_of(value);
	List *ends = NIL;

	if (is_among(name_of_call(value), " tstzrange tsrange ") &&
		!time_clocks_in(search->plan, list_copy_tail(args, 2)))
		return list_make2(linitial(args), lsecond(args));
	if (!OidIsValid(element) || time_clocks_in(search->plan, value))
		return list_make1(value);
	for (size_t i = 0; i < lengthof(bounds); i++)
		ends = lappend(ends, makeFuncExpr(bounds[i], element, list_make1(value), InvalidOid,
										  InvalidOid, COERCE_EXPLICIT_CALL));
	return ends;
}

/* Is it the clock, or that with a fixed interval added?  Two such times do not pass each other. */
static bool
keeps_pace(const AtomSearch *search, Node *time)
{
	List *args = arguments_of(time);

	return IsA(time, Var) || (is_among(name_of_call(time), " + - ") && IsA(linitial(args), Var) &&
							  !time_clocks_in(search->plan, llast(args)));
}

/* A test between two periods, of which one may be a moment, changes only as their ends cross. */
static bool
add_periods(const AtomSearch *search, List *first, List *second)
{
	List *moving = NIL;
	List *fixed = NIL;
	ListCell *cell;
	ListCell *other;

	if (time_clocks_in(search->plan, first) && time_clocks_in(search->plan, second))
		return false;
	foreach(cell, list_concat_copy(first, second))
		if (time_clocks_in(search->plan, lfirst(cell)))
			moving = lappend(moving, lfirst(cell));
		else
			fixed = lappend(fixed, lfirst(cell));
	foreach(cell, moving)
		if (time_trend(search->plan, lfirst(cell)) == WANDERS || !is_quantity(lfirst(cell)) ||
			(list_length(moving) > 1 && !keeps_pace(search, lfirst(cell))))
			return false;
	foreach(cell, moving)
		foreach(other, fixed)
			if (!add_crossing(search, lfirst(cell), lfirst(other), InvalidOid))
				return false;
	return moving != NIL;
}

/* OVERLAPS, or an operator of ranges. */
static bool
add_range_test(const AtomSearch *search, Node *node)
{
	const char *name = name_of_call(node);
	List *args = arguments_of(node);

	if (strcmp(name, "overlaps") == 0 && list_length(args) == 4)
		return add_periods(search, list_make2(linitial(args), lsecond(args)),
						   list_copy_tail(args, 2));
	return is_among(name, " @> <@ && << >> &< &> -|- ") && list_length(args) == 2 &&
		   (type_is_range(exprType(linitial(args))) || type_is_range(exprType(lsecond(args)))) &&
		   add_periods(search, ends_of(search, linitial(args)), ends_of(search, lsecond(args)));
}

/*
 * A comparison of a moving value with a fixed one that is not monotonic: equality, or one of the
 * time of day or of an absolute value.  Those are monotonic until midnight or until the sign
 * changes, and atoms are searched in their order.
 */
static bool
add_comparison(const AtomSearch *search, Node *node)
{
	const char *name = name_of_call(node);
	List *args = arguments_of(node);
	int side = list_length(args) == 2 && time_clocks_in(search->plan, lsecond(args)) ? 1 : 0;
	Node *moving;
	Node *fixed;

	if (!IsA(node, OpExpr) || list_length(args) != 2 ||
		time_clocks_in(search->plan, list_nth(args, 1 - side)))
		return false;
	moving = list_nth(args, side);
	fixed = list_nth(args, 1 - side);
	if (is_among(name, " = <> < <= > >= ") && exprType(moving) == TIMEOID &&
		strcmp(name_of_call(moving), "time") == 0)
		return add_unit(search, linitial(arguments_of(moving)), "day") &&
			   add_crossing(search, moving, fixed, InvalidOid);
	if (is_among(name, " = <> < <= > >= ") && strcmp(name_of_call(moving), "abs") == 0)
		return time_trend(search->plan, linitial(arguments_of(moving))) != WANDERS &&
			   add_crossing(search, linitial(arguments_of(moving)), moving, InvalidOid) &&
			   add_crossing(search, moving, fixed, InvalidOid);
	if (time_trend(search->plan, moving) == WANDERS || !is_quantity(moving))
		return false;
	return is_among(name, " = <> ") &&
		   add_crossing(search, moving, fixed, ((OpExpr *) node)->inputcollid);
}

/* A field of a timestamp stays the same at least until its unit is over. */
static bool
add_field(const AtomSearch *search, Node *node)
{
	const char *field = extracted_field(node);

	if (is_among(field, " minute hour "))
		return add_unit(search, lsecond(arguments_of(node)), field);
	return is_among(field, " day dow isodow doy week month quarter year isoyear ") &&
		   add_unit(search, lsecond(arguments_of(node)), "day");
}

/* True if it comes upon a clock that is in no atom. */
static bool
find_atoms(Node *node, void *arg)
{
	const AtomSearch *search = arg;

	if (!node || !time_clocks_in(search->plan, node))
		return false;
	if (IsA(node, Var))
		return true;
	if (arguments_of(node) && moves_in_steps(node) && time_trend(search->plan, node) != WANDERS)
	{
		add_atom(search, node, time_trend(search->plan, node));
		return false;
	}
	if (add_comparison(search, node) || add_range_test(search, node) || add_field(search, node))
		return false;
	return expression_tree_walker(node, find_atoms, arg);
}

bool
time_add_atoms(const ShapePlan *plan, Node *expr, List **atoms)
{
	return !find_atoms(expr, &(AtomSearch){plan, atoms});
}
