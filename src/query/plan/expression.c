/*
 * expression.c
 *	  Rewrites an expression of a query as one over attributes.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "query/plan/translate.h"

static Node *translate(Node *node, void *arg);

Node *
translate_unsupported(ShapePlan *plan, const Node *node, const char *reason)
{
	plan_give_up(plan, reason);
	return (Node *) makeNullConst(exprType(node), exprTypmod(node), exprCollation(node));
}

static Scope *
scope_above(Scope *scope, Index levels)
{
	while (levels-- > 0)
		scope = scope->outer;
	return scope;
}

/* A captured row has no value for such a column. */
static Node *
translate_virtual(ShapePlan *plan, Rel *table, AttrNumber attnum)
{
	Relation relation = table_open(table->relation, AccessShareLock);
	Node *expr = generation_expression(relation, attnum);
	Scope *scope = scope_make(plan, plan_scan_query(table->relation, InvalidOid), NULL);

	table_close(relation, NoLock);
	scope->entries[1].table = table;
	return translate(expr, scope);
}

/* As it is before any outer join or grouping. */
static Node *
entry_column(Scope *scope, Index varno, AttrNumber attnum)
{
	const RangeTblEntry *rte = rt_fetch(varno, scope->query->rtable);
	const RangeEntry *entry = &scope->entries[varno];

	if (rte->rtekind == RTE_JOIN)
		return translate(list_nth(rte->joinaliasvars, attnum - 1), scope);
	if (!entry->table)
		return list_nth(entry->outputs, attnum - 1);
	if (get_attgenerated(rte->relid, attnum) == ATTRIBUTE_GENERATED_VIRTUAL)
		return translate_virtual(scope->plan, entry->table, attnum);
	return (Node *) table_attribute(scope->plan, entry->table, ATTRIBUTE_COLUMN, attnum);
}

static Node *
make_row(Oid type, List *fields, List *names)
{
	RowExpr *row = makeNode(RowExpr);

	row->args = fields;
	row->row_typeid = getBaseType(type);
	row->row_format = COERCE_IMPLICIT_CAST;
	row->colnames = type == RECORDOID ? names : NIL;
	row->location = -1;
	if (row->row_typeid == type)
		return (Node *) row;
	return (Node *) makeRelabelType((Expr *) row, type, -1, InvalidOid, COERCE_IMPLICIT_CAST);
}

static bool
has_outer_join(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->rtable)
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_JOIN &&
			lfirst_node(RangeTblEntry, cell)->jointype != JOIN_INNER)
			return true;
	return false;
}

static Node *
entry_row(Scope *scope, const Var *var)
{
	RangeTblEntry *rte = rt_fetch(var->varno, scope->query->rtable);
	TupleDesc desc = NULL;
	List *fields = NIL;

	if (!type_is_rowtype(var->vartype))
		return entry_column(scope, var->varno, 1);
	if (rte->rtekind == RTE_JOIN && has_outer_join(scope->query))
		return translate_unsupported(scope->plan, (Node *) var, "It uses a whole row of a join.");
	if (var->vartype != RECORDOID)
		desc = lookup_rowtype_tupdesc_copy(getBaseType(var->vartype), -1);
	for (int i = 0; i < (desc ? desc->natts : list_length(rte->eref->colnames)); i++)
		fields = lappend(fields, desc && TupleDescAttr(desc, i)->attisdropped
									 ? (Node *) makeNullConst(INT4OID, -1, InvalidOid)
									 : entry_column(scope, var->varno, (AttrNumber) (i + 1)));
	return make_row(var->vartype, fields, rte->eref->colnames);
}

/* What a value of one side of an outer join is in the join's rows. */
static Node *
pass_outer_join(ShapePlan *plan, const OuterJoin *join, Node *value)
{
	Node *null = (Node *) makeNullConst(exprType(value), exprTypmod(value), exprCollation(value));
	Node *joined = join->apply ? (Node *) rel_define(plan, join->apply, value, value) : value;

	if (!join->both)
		return joined;
	return (Node *) rel_define(plan, join->both,
							   (Node *) list_make2(joined, join->apply ? value : null), value);
}

static Node *
translate_column(Scope *scope, const Var *var)
{
	ShapePlan *plan = scope->plan;
	Node *value;
	ListCell *cell;

	if (plan->general || var->varattno < 0)
		return translate_unsupported(plan, (Node *) var, "It reads a system column.");
	value =
		var->varattno == 0 ? entry_row(scope, var) : entry_column(scope, var->varno, var->varattno);

	/* Only the tree of a retired shape can have outlived a column's type. */
	if (scope->entries[var->varno].table && exprType(value) != var->vartype)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("a column of the query was changed or dropped"));
	foreach(cell, scope->entries[var->varno].outer_joins)
		value = pass_outer_join(plan, lfirst(cell), value);
	return value;
}

/* The scope as it was before its rows were grouped. */
static Scope
scope_before_grouping(const Scope *scope)
{
	return (Scope){scope->plan, scope->query, scope->outer, scope->entries,
				   linitial(scope->group->inputs)};
}

/* A column that is no key depends on the keys, as on a primary key; so it may as well be one. */
static Node *
translate_var(Scope *scope, const Var *var)
{
	Scope ungrouped;
	Node *value;

	if (!scope->group)
		return translate_column(scope, var);
	ungrouped = scope_before_grouping(scope);
	value = translate_column(&ungrouped, var);
	if (!list_member(sort_key_exprs(scope->group->keys), value))
		scope->group->keys = lappend(scope->group->keys, sort_key_make((Expr *) value, NULL));
	return (Node *) rel_define(scope->plan, scope->group, value, value);
}

/* NULL unless the rows are grouped by this expression. */
static Node *
translate_key(const Scope *scope, const Node *node)
{
	ListCell *cell;

	foreach(cell, IsA(node, Const) || IsA(node, Param) ? NIL : scope->grouped)
		if (equal(lfirst_node(TargetEntry, cell)->expr, node))
		{
			const SortKey *key = list_nth(scope->group->keys, foreach_current_index(cell));

			return (Node *) rel_define(scope->plan, scope->group, (Node *) key->expr, node);
		}
	return NULL;
}

/* An Aggref or a GroupingFunc.  One in a subquery may belong to a query further out. */
static Node *
translate_aggregate(Scope *scope, Node *call, Index levels)
{
	Scope ungrouped;

	scope = scope_above(scope, levels);
	if (!scope->group)
		return translate_unsupported(scope->plan, call, "It has an aggregate in an odd place.");
	ungrouped = scope_before_grouping(scope);
	call = copyObjectImpl(call);
	IncrementVarSublevelsUp(call, -(int) levels, 0);
	if (IsA(call, Aggref))
		call = (Node *) expr_simplify(scope->plan,
									  expression_tree_mutator(call, translate, &ungrouped));
	else
		((GroupingFunc *) call)->args = NIL;
	return (Node *) rel_define(scope->plan, scope->group, call, call);
}

/* Without windows it is the lag() of a view of moves, which the objects of a join work out. */
static Node *
translate_window_function(Scope *scope, WindowFunc *call)
{
	const Var *var = list_length(call->args) == 1 ? linitial(call->args) : NULL;
	Scope before = *scope;
	ListCell *cell;

	before.join = scope->before_windows;
	foreach(cell, scope->windows)
		if (((Rel *) lfirst(cell))->window->winref == call->winref)
			return (Node *) rel_define(
				scope->plan, lfirst(cell),
				(Node *) expr_simplify(scope->plan,
									   expression_tree_mutator((Node *) call, translate, &before)),
				(Node *) call);
	if (call->winfnoid != F_LAG_ANYELEMENT || !var || !IsA(var, Var) || var->varattno <= 0 ||
		!scope->entries[var->varno].table)
		return translate_unsupported(scope->plan, (Node *) call,
									 "It reads a view that was changed.");
	return (Node *) table_attribute(scope->plan, scope->entries[var->varno].table,
									ATTRIBUTE_PREVIOUS, var->varattno);
}

/* Only a function can stand in FROM. */
static FuncExpr *
operator_call(const OpExpr *op)
{
	FuncExpr *call = makeFuncExpr(get_opcode(op->opno), op->opresulttype, op->args, op->opcollid,
								  op->inputcollid, COERCE_EXPLICIT_CALL);

	call->funcretset = true;
	return call;
}

/*
 * Calls that are nested equally deeply give their rows side by side, as in ROWS FROM.  The elements
 * of an array stay whole, since a row that is NULL would come back as a row of NULLs.
 */
static Node *
translate_set_call(Scope *scope, FuncExpr *original)
{
	int deepest = scope->set_depth;
	Node *call = (Node *) original;
	TupleDesc desc =
		original->funcid == F_UNNEST_ANYARRAY ? NULL : get_expr_result_tupdesc(call, true);
	List *names = NIL;
	List *columns;
	Rel *function;

	if (!desc && exprType(call) == RECORDOID)
		return translate_unsupported(scope->plan, call,
									 "It has a set of records of no known type.");
	scope->set_depth = 0;
	call = (Node *) expr_simplify(scope->plan, expression_tree_mutator(call, translate, scope));
	if (scope->set_depth == list_length(scope->set_functions))
	{
		scope->set_functions = lappend(scope->set_functions, rel_make(REL_FUNCTION, NIL));
		scope->join->inputs = lappend(scope->join->inputs, llast(scope->set_functions));
	}
	function = list_nth(scope->set_functions, scope->set_depth);
	scope->set_depth = Max(deepest, scope->set_depth + 1);
	columns = function_add_call(scope->plan, function, (Expr *) call, desc);
	for (int i = 0; desc && i < desc->natts; i++)
		names = lappend(names, makeString(NameStr(TupleDescAttr(desc, i)->attname)));
	return desc ? make_row(exprType(call), columns, names) : linitial(columns);
}

static Node *
translate(Node *node, void *arg)
{
	Scope *scope = arg;
	Node *key = node ? translate_key(scope, node) : NULL;

	if (!node || key)
		return key;
	CHECK_FOR_INTERRUPTS();
	if (IsA(node, Var))
		return translate_var(scope_above(scope, ((Var *) node)->varlevelsup), (Var *) node);
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXTERN)
		return (Node *) plan_attribute(scope->plan, ((Param *) node)->paramid)->var;
	if (IsA(node, Aggref))
		return translate_aggregate(scope, node, ((Aggref *) node)->agglevelsup);
	if (IsA(node, GroupingFunc))
		return translate_aggregate(scope, node, ((GroupingFunc *) node)->agglevelsup);
	if (IsA(node, WindowFunc))
		return translate_window_function(scope, (WindowFunc *) node);
	if (IsA(node, SubLink))
		return translate_sublink(scope, (SubLink *) node, false);
	if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcretset)
		return translate_set_call(scope, (FuncExpr *) node);
	if (IsA(node, OpExpr) && ((OpExpr *) node)->opretset)
		return translate_set_call(scope, operator_call((OpExpr *) node));
	return expression_tree_mutator(node, translate, arg);
}

Expr *
translate_expr(Scope *scope, Node *node)
{
	return expr_simplify(scope->plan, translate(node, scope));
}

/* The call itself is one in FROM, whose rows the caller deals with. */
Expr *
translate_call(Scope *scope, Node *call)
{
	if (!IsA(call, FuncExpr))
		return translate_expr(scope, call);
	return expr_simplify(scope->plan, expression_tree_mutator(call, translate, scope));
}

static Node *
translate_truth(Node *node, void *arg)
{
	Node *key = translate_key(arg, node);

	if (key)
		return key;
	if (IsA(node, List) || is_andclause(node) || is_orclause(node))
		return expression_tree_mutator(node, translate_truth, arg);
	return IsA(node, SubLink) ? translate_sublink(arg, (SubLink *) node, true)
							  : translate(node, arg);
}

Expr *
translate_qual(Scope *scope, Node *node)
{
	return expr_simplify(scope->plan,
						 node ? translate_truth(node, scope) : makeBoolConst(true, false));
}
