/*
 * filing.c
 *	  Tells the sieve which rows of its streams can have any effect on a pipeline.
 *
 * A stream's row that a join does not hold has an effect only if it passes the input's policies and
 * filter, and then finds a partner in the first step of its route.  So it must have the values that
 * those conditions equate its columns with, and satisfy a clause of one of the step's rows.  What
 * the sieve cannot test of a clause is left out.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "operator/join/filing.h"
#include "operator/join/store.h"
#include "operator/join/table.h"
#include "operator/sieve.h"

/* They are filed anew when one comes.  A larger store is worth a search of its own. */
#define MAX_ROWS 2048
#define MAX_CLAUSES (4 * MAX_ROWS)

/* A clause in the sieve's term spaces. */
typedef struct Request
{
	int place;
	Clause clause;
} Request;

/* Finds the hash of the value that a condition asks a column for. */
typedef struct Equation
{
	MatchJoin *join;
	Expr *value;
	Oid hash_function;
	Oid collation;
	TermList terms;
} Equation;

static Expr *
strip_relabel(Expr *expr)
{
	return IsA(expr, RelabelType) ? ((RelabelType *) expr)->arg : expr;
}

/* -1 if the sieve has none for it. */
static int
lens_of_source(const Side *side, const Source *source)
{
	Lens lens;

	return lens_make(&lens, side, source)
			   ? sieve_lens(side->input->relation, &lens, side->join->pipeline->round)
			   : -1;
}

/* A constant, the role's name, or an immutable function of one of those, such as a cast. */
static bool
is_fixed(Expr *expr)
{
	expr = strip_relabel(expr);
	if (IsA(expr, FuncExpr) && list_length(((FuncExpr *) expr)->args) == 1)
		return func_volatile(((FuncExpr *) expr)->funcid) == PROVOLATILE_IMMUTABLE &&
			   is_fixed(linitial(((FuncExpr *) expr)->args));
	if (IsA(expr, SQLValueFunction))
		return ((SQLValueFunction *) expr)->op == SVFOP_CURRENT_USER ||
			   ((SQLValueFunction *) expr)->op == SVFOP_CURRENT_ROLE ||
			   ((SQLValueFunction *) expr)->op == SVFOP_USER;
	return IsA(expr, Const);
}

static void
solve(void *arg)
{
	Equation *equation = arg;
	bool is_null;
	Datum value = frame_value(equation->join, equation->value, &is_null);

	if (!is_null)
		equation->terms =
			elements_terms(SPLIT_NONE, equation->hash_function, equation->collation, value);
}

/* Append the term that a condition asks for, if it is "column = fixed value". */
static void
add_equation(const Side *side, const Condition *condition, Clause *clause)
{
	const OpExpr *op = (const OpExpr *) condition->original;
	RegProcedure hashes[2];
	Equation equation;
	int column;
	int lens;

	if (!IsA(op, OpExpr) || list_length(op->args) != 2 || !op_strict(op->opno) ||
		!op_hashjoinable(op->opno, exprType(linitial(op->args))) ||
		!get_op_hash_functions(op->opno, &hashes[0], &hashes[1]))
		return;
	column = is_fixed(linitial(op->args));
	equation =
		(Equation){side->join, list_nth(op->args, !column), hashes[!column], op->inputcollid};
	if (!is_fixed(equation.value))
		return;
	lens = lens_of_source(side,
						  &(Source){SOURCE_EQUAL, list_nth(op->args, column),
									.hash_function = hashes[column], .collation = op->inputcollid});
	if (lens < 0 || !frame_try(side->join, 0, solve, &equation) || equation.terms.count != 1)
		return;
	clause->terms[clause->nterms] = equation.terms.terms[0];
	clause->terms[clause->nterms++].space = (uint8) lens;
}

static Clause
clause_of_equations(const Side *side)
{
	List *conditions = list_concat_copy(side->input->policies, side->input->filter);
	Clause clause = {.terms = palloc(sizeof(Term) * list_length(conditions))};
	ListCell *cell;

	foreach(cell, conditions)
		add_equation(side, lfirst(cell), &clause);
	return clause;
}

/* What a clause asks along an axis, as a rectangle.  Its bounds may have crossed. */
static const Rect *
rect_on_axis(const Clause *clause, int axis)
{
	Rect *rect = palloc(sizeof(Rect));
	Span span = {-INFINITY, INFINITY};

	for (int i = 0; i < clause->nspans; i++)
		if (clause->spans[i].axis == axis)
			span = (Span){Max(span.low, clause->spans[i].span.low),
						  Min(span.high, clause->spans[i].span.high)};
	*rect = (Rect){Min(span.low, span.high), 0, Max(span.low, span.high), 0};
	return rect;
}

/* Have a request without a place ask for its clause's first span instead, if it has one. */
static void
add_span(Request *request, const Clause *clause, const Step *step, const int *lenses)
{
	ListCell *cell;

	foreach(cell, request->clause.rect || clause->nspans == 0 ? NIL : step->sources)
	{
		const Source *source = lfirst(cell);

		if (source->kind != SOURCE_SPAN || source->axis != clause->spans[0].axis ||
			lenses[foreach_current_index(cell)] < 0)
			continue;
		request->place = lenses[foreach_current_index(cell)];
		request->clause.rect = rect_on_axis(clause, source->axis);
	}
}

/* What the sieve can test of a clause, along with the equations.  Sources have these lenses. */
static Request *
translate(const Clause *clause, const int *lenses, int place, const Clause *equations)
{
	Request *request = palloc0(sizeof(Request));
	Term *terms = palloc(sizeof(Term) * (clause->nterms + equations->nterms));
	int nterms = equations->nterms;

	memcpy(terms, equations->terms, sizeof(Term) * nterms);
	for (int i = 0; i < clause->nterms; i++)
	{
		if (lenses[clause->terms[i].space] < 0)
			continue;
		terms[nterms] = clause->terms[i];
		terms[nterms++].space = (uint8) lenses[clause->terms[i].space];
	}
	request->place = place;
	request->clause = (Clause){place < 0 ? NULL : clause->rect, terms, nterms};
	return request;
}

/* Append a Request for each clause of the step's rows.  False if those would not narrow it down. */
static bool
request_partners(const Side *side, const Step *step, const Clause *equations, List **requests)
{
	Side *partner = &side->join->sides[step->input];
	int *lenses = palloc(sizeof(int) * list_length(step->sources));
	int nplaces = 0;
	int place = -1;
	const RowSet *rows;
	ListCell *cell;

	if (!step->key || !partner->store || rowset_count(store_rows(partner->store)) > MAX_ROWS ||
		(partner->input->kind != INPUT_QUERIES && partner->input->kind != INPUT_TABLE))
		return false;
	foreach(cell, step->sources)
	{
		int lens = lenses[foreach_current_index(cell)] = lens_of_source(side, lfirst(cell));

		if (((const Source *) lfirst(cell))->kind == SOURCE_PLACE)
			place = nplaces++ == 0 ? lens : -1;
	}
	partner->is_filed = true;
	rows = store_rows(partner->store);
	for (int32 id = 0; id < rowset_limit(rows); id++)
	{
		Clauses clauses;

		if (!rowset_member(rows, id))
			continue;
		store_bind(partner->store, id);
		clauses = clauses_of_row(side->join, step);
		side_set_flags(partner, 0, NO_MEMBER);
		for (int i = 0; i < clauses.count; i++)
		{
			*requests = lappend(*requests, translate(&clauses.items[i], lenses, place, equations));
			add_span(llast(*requests), &clauses.items[i], step, lenses);
			if (clause_asks_nothing(&((Request *) llast(*requests))->clause) ||
				list_length(*requests) > MAX_CLAUSES)
				return false;
		}
	}
	return true;
}

/* False if any row may have an effect. */
static bool
request_rows(const Side *side, List **requests)
{
	const Input *input = side->input;
	int before = list_length(*requests);
	Clause equations;

	if (input->kind != INPUT_STREAM || input->held || input->fused || !input->route ||
		side->join->plan->nearest || (side->table && table_is_cached(side->table)))
		return false;
	equations = clause_of_equations(side);
	if (input->route->steps &&
		request_partners(side, linitial(input->route->steps), &equations, requests))
		return true;
	*requests =
		lappend(list_truncate(*requests, before), translate(&(Clause){0}, NULL, -1, &equations));
	return equations.nterms > 0;
}

static void
file_relation(Pipeline *pipeline, Oid relation)
{
	List *requests = NIL;
	ListCell *cell;

	foreach(cell, pipeline->readers)
	{
		MatchJoin *join = lfirst(cell);

		for (int i = 1; i < join->plan->ninputs; i++)
			if (join->plan->inputs[i].relation == relation &&
				!request_rows(&join->sides[i], &requests))
				return;
	}
	foreach(cell, requests)
	{
		const Request *request = lfirst(cell);

		sieve_add(pipeline, relation, request->place, &request->clause);
	}
	sieve_complete(pipeline, relation);
}

void
filing_renew(Pipeline *pipeline)
{
	ListCell *cell;

	sieve_remove(pipeline);
	foreach(cell, pipeline->plan->general ? NIL : pipeline->shape->followed)
		file_relation(pipeline, lfirst_oid(cell));
	pipeline->is_filed = true;
}

void
filing_note_change(Side *side)
{
	if (side->is_filed)
		sieve_remove(side->join->pipeline);
	side->is_filed = false;
}
