/*
 * implied.c
 *	  Spells out the ways in which SQL says that a filter is optional.
 *
 *	  p.kind = coalesce(s.kind, p.kind)		p.kind = s.kind OR (s.kind IS NULL AND p.kind = p.kind)
 *	  (p.price >= s.low) IS NOT FALSE		p.price >= s.low OR p.price IS NULL OR s.low IS NULL
 *
 * The result serves only to make a key.  The condition is checked as it was written.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "port/pg_bitutils.h"

#include "query/plan/algebra.h"
#include "query/plan/comparison.h"
#include "query/plan/implied.h"

/* One of the values that a CASE or a coalesce can have. */
typedef struct Branch
{
	List *guards; /* these hold if it is taken */
	Expr *value;
} Branch;

/* Each branch repeats the guards of those before it. */
#define MAX_BRANCHES 16

static bool
is_joining(const JoinPlan *plan, Expr *expr)
{
	return pg_popcount32(plan_inputs_of(plan, (Node *) expr)) > 1;
}

static Expr *
boolean_test(Expr *expr, BoolTestType type)
{
	BooleanTest *test = makeNode(BooleanTest);

	test->arg = expr;
	test->booltesttype = type;
	test->location = -1;
	return (Expr *) test;
}

static List *
add_branch(List *branches, List *guards, Expr *value)
{
	Branch *branch = palloc(sizeof(Branch));

	*branch = (Branch){list_copy(guards), value};
	return lappend(branches, branch);
}

static List *
arguments_of(Expr *expr)
{
	if (IsA(expr, OpExpr))
		return ((OpExpr *) expr)->args;
	if (IsA(expr, ScalarArrayOpExpr))
		return ((ScalarArrayOpExpr *) expr)->args;
	return IsA(expr, FuncExpr) ? ((FuncExpr *) expr)->args : NIL;
}

/* The place of an argument's value, beneath casts and other functions of that value alone. */
static Expr **
bare_argument(Expr *call, int number)
{
	Expr **place = (Expr **) &lfirst(list_nth_cell(arguments_of(call), number));

	for (;;)
	{
		if (IsA(*place, RelabelType))
			place = &((RelabelType *) *place)->arg;
		else if (IsA(*place, FuncExpr) && list_length(arguments_of(*place)) == 1)
			place = (Expr **) &linitial(arguments_of(*place));
		else
			return place;
	}
}

/* "CASE x WHEN y" has a placeholder for x in its test.  NULL if that is not where it usually is. */
static Expr *
when_test(const CaseExpr *expr, const CaseWhen *when)
{
	Expr *test = copyObjectImpl(when->expr);

	if (!expr->arg)
		return test;
	if (!IsA(test, OpExpr) || !IsA(*bare_argument(test, 0), CaseTestExpr))
		return NULL;
	*bare_argument(test, 0) = expr->arg;
	return test;
}

/* NIL for another kind of expression. */
static List *
branches_of(Expr *expr)
{
	List *branches = NIL;
	List *passed = NIL;
	ListCell *cell;

	if (IsA(expr, CoalesceExpr) && list_length(((CoalesceExpr *) expr)->args) <= MAX_BRANCHES)
	{
		foreach(cell, ((CoalesceExpr *) expr)->args)
		{
			branches = add_branch(branches, passed, lfirst(cell));
			passed = lappend(passed, make_is_null(lfirst(cell)));
		}
	}
	else if (IsA(expr, CaseExpr) && list_length(((CaseExpr *) expr)->args) < MAX_BRANCHES)
	{
		foreach(cell, ((CaseExpr *) expr)->args)
		{
			const CaseWhen *when = lfirst(cell);
			Expr *test = when_test((CaseExpr *) expr, when);

			if (!test)
				return NIL;
			branches = add_branch(branches, lappend(list_copy(passed), test), when->result);
			passed = lappend(passed, boolean_test(test, IS_NOT_TRUE));
		}
		branches = add_branch(branches, passed, ((CaseExpr *) expr)->defresult);
	}
	return branches;
}

/* Some branch is taken, and its value is true. */
static Expr *
any_branch(List *branches)
{
	List *alternatives = NIL;
	ListCell *cell;

	foreach(cell, branches)
	{
		const Branch *branch = lfirst(cell);

		alternatives =
			lappend(alternatives, make_ands_explicit(lappend(branch->guards, branch->value)));
	}
	return make_orclause(alternatives);
}

/* Make the call once for each branch of its first argument that has any. */
static Expr *
lift_branches(const JoinPlan *plan, Expr *call)
{
	for (int i = 0; i < list_length(arguments_of(call)); i++)
	{
		Expr *argument = *bare_argument(call, i);
		List *branches = is_joining(plan, argument) ? branches_of(argument) : NIL;
		ListCell *cell;

		foreach(cell, branches)
		{
			Branch *branch = lfirst(cell);
			Expr *copy = copyObjectImpl(call);

			*bare_argument(copy, i) = branch->value;
			branch->value = copy;
		}
		if (branches)
			return any_branch(branches);
	}
	return NULL;
}

/* What follows from a test's being NULL; NULL if nothing is known to. */
static Expr *
why_null(Expr *test)
{
	Comparison readings[MAX_READINGS];
	int count = comparison_readings(test, readings);
	List *reasons = NIL;
	ListCell *cell;

	if (!is_andclause(test) && !is_orclause(test) && (count == 0 || !readings[count - 1].is_total))
		return NULL;
	foreach(cell, IsA(test, BoolExpr) ? ((BoolExpr *) test)->args : arguments_of(test))
		reasons = lappend(reasons, make_is_null(lfirst(cell)));
	return make_orclause(reasons);
}

/* AND is not false if none of its parts is, and OR if one is not. */
static Expr *
not_false(Expr *test)
{
	List *parts = NIL;
	ListCell *cell;

	if (!is_andclause(test) && !is_orclause(test))
		return make_orclause(list_make2(test, make_is_null(test)));
	foreach(cell, ((BoolExpr *) test)->args)
		parts = lappend(parts, boolean_test(lfirst(cell), IS_NOT_FALSE));
	return makeBoolExpr(((BoolExpr *) test)->boolop, parts, -1);
}

static Expr *
of_boolean_test(const BooleanTest *test)
{
	switch (test->booltesttype)
	{
		case IS_TRUE:
			return test->arg;
		case IS_FALSE:
			return (Expr *) negate_clause((Node *) test->arg);
		case IS_NOT_FALSE:
			return not_false(test->arg);
		case IS_NOT_TRUE:
			return not_false((Expr *) negate_clause((Node *) test->arg));
		default:
			return NULL;
	}
}

static Expr *
not_distinct(const DistinctExpr *distinct)
{
	Expr *left = linitial(distinct->args);
	Expr *right = lsecond(distinct->args);
	Expr *same = make_opclause(distinct->opno, BOOLOID, false, left, right, InvalidOid,
							   distinct->inputcollid);

	set_opfuncid((OpExpr *) same);
	return make_orclause(
		list_make2(same, make_andclause(list_make2(make_is_null(left), make_is_null(right)))));
}

Expr *
implied_condition(const JoinPlan *plan, Expr *test)
{
	List *branches = branches_of(test);

	if (!is_joining(plan, test))
		return NULL;
	if (IsA(test, CoalesceExpr) && list_length(branches) == 2)
	{
		const Const *otherwise = lsecond(((CoalesceExpr *) test)->args);

		if (IsA(otherwise, Const) && DatumGetBool(otherwise->constvalue))
			return not_false(linitial(((CoalesceExpr *) test)->args));
	}
	if (branches)
		return any_branch(branches);
	if (IsA(test, BooleanTest))
		return of_boolean_test((BooleanTest *) test);
	if (IsA(test, NullTest) && ((NullTest *) test)->nulltesttype == IS_NULL)
		return why_null(((NullTest *) test)->arg);
	if (is_notclause(test) && IsA(get_notclausearg(test), DistinctExpr))
		return not_distinct((DistinctExpr *) get_notclausearg(test));
	return lift_branches(plan, test);
}
