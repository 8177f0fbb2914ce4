/*
 * table_function.c
 *	  XMLTABLE and JSON_TABLE, for the rows that a join has at hand.
 *
 * PostgreSQL runs these only as nodes of a plan.  So each becomes a SELECT of its own, whose
 * parameters are the join's columns that it reads.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "tcop/tcopprot.h"

#include "base/execute.h"
#include "operator/join/table_function.h"

struct TableFunction
{
	TupleDesc desc;
	List *arguments; /* a Var for each parameter */
	PlannedStmt *statement;
};

static Node *
columns_to_parameters(Node *node, void *arg)
{
	TableFunction *function = arg;

	if (!node || !IsA(node, Var))
		return expression_tree_mutator(node, columns_to_parameters, arg);
	function->arguments = lappend(function->arguments, node);
	return make_parameter(list_length(function->arguments), exprType(node), exprTypmod(node),
						  exprCollation(node));
}

TableFunction *
table_function_create(const FunctionCall *call)
{
	TableFunction *function = palloc0(sizeof(TableFunction));
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	List *values = NIL;

	function->desc = call->desc;
	rte->rtekind = RTE_TABLEFUNC;
	rte->tablefunc = (TableFunc *) columns_to_parameters(copyObjectImpl(call->expr), function);
	rte->eref = makeAlias("function", rte->tablefunc->colnames);
	rte->coltypes = rte->tablefunc->coltypes;
	rte->coltypmods = rte->tablefunc->coltypmods;
	rte->colcollations = rte->tablefunc->colcollations;
	for (int i = 0; i < call->desc->natts; i++)
		values = lappend(values, makeVar(1, (AttrNumber) (i + 1), list_nth_oid(rte->coltypes, i),
										 list_nth_int(rte->coltypmods, i),
										 list_nth_oid(rte->colcollations, i), 0));
	function->statement = pg_plan_query(make_select(rte, values), NULL, 0, NULL);
	return function;
}

Tuplestorestate *
table_function_run(const TableFunction *function, MatchJoin *join)
{
	ParamListInfo parameters = makeParamList(list_length(function->arguments));
	ReturnSetInfo rows = {.setResult = tuplestore_begin_heap(false, false, work_mem),
						  .setDesc = function->desc};
	ListCell *cell;

	foreach(cell, function->arguments)
	{
		ParamExternData *parameter = &parameters->params[foreach_current_index(cell)];

		*parameter = (ParamExternData){.ptype = exprType(lfirst(cell))};
		parameter->value = frame_value(join, lfirst(cell), &parameter->isnull);
	}
	execute_select(function->statement, parameters, NULL, receive_into_set, &rows);
	return rows.setResult;
}
