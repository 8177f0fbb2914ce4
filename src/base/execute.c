/*
 * execute.c
 *	  Runs an analysed SELECT, and hands each row to a function.
 */
#include "postgres.h"

#include "commands/explain.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_state.h"
#endif
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "base/execute.h"

typedef struct Destination
{
	DestReceiver methods;
	RowReceiver receiver;
	void *arg;
	MemoryContext context;
} Destination;

void
receive_into_set(const Datum *values, const bool *nulls, void *arg)
{
	const ReturnSetInfo *result = arg;

	tuplestore_putvalues(result->setResult, result->setDesc, unconstify(Datum *, values),
						 unconstify(bool *, nulls));
}

Node *
make_only_if(Expr *filter, Node *value)
{
	CaseExpr *choice;
	CaseWhen *branch;

	if (!filter)
		return value;
	branch = makeNode(CaseWhen);
	*branch = (CaseWhen){branch->xpr, filter, (Expr *) value, -1};
	choice = makeNode(CaseExpr);
	choice->casetype = exprType(value);
	choice->casecollid = exprCollation(value);
	choice->args = list_make1(branch);
	choice->defresult = (Expr *) makeNullConst(choice->casetype, -1, choice->casecollid);
	choice->location = -1;
	return (Node *) choice;
}

Node *
make_parameter(int id, Oid type, int32 typmod, Oid collation)
{
	Param *param = makeNode(Param);

	param->paramkind = PARAM_EXTERN;
	param->paramid = id;
	param->paramtype = type;
	param->paramtypmod = typmod;
	param->paramcollid = collation;
	param->location = -1;
	return (Node *) param;
}

Query *
make_select(RangeTblEntry *from, List *values)
{
	Query *query = makeNode(Query);
	RangeTblRef *reference = makeNode(RangeTblRef);
	ListCell *cell;

	foreach(cell, values)
		query->targetList =
			lappend(query->targetList,
					makeTargetEntry(lfirst(cell), (AttrNumber) (foreach_current_index(cell) + 1),
									"value", false));
	from->inFromCl = true;
	reference->rtindex = 1;
	query->commandType = CMD_SELECT;
	query->rtable = list_make1(from);
	query->jointree = makeFromExpr(list_make1(reference), NULL);
	return query;
}

Query *
rewrite_select(const Query *query)
{
	Query *copy = copyObjectImpl(query);

	AcquireRewriteLocks(copy, true, false);
	return linitial_node(Query, QueryRewrite(copy));
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *self)
{
	Destination *destination = (Destination *) self;
	MemoryContext caller;

	slot_getallattrs(slot);
	caller = MemoryContextSwitchTo(destination->context);
	destination->receiver(slot->tts_values, slot->tts_isnull, destination->arg);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(destination->context);
	return true;
}

void
execute_select(PlannedStmt *plan, ParamListInfo params, QueryEnvironment *environment,
			   RowReceiver receiver, void *arg)
{
	Destination destination = {*None_Receiver, receiver, arg};
	QueryDesc *desc = CreateQueryDesc(plan, "", GetActiveSnapshot(), InvalidSnapshot,
									  &destination.methods, params, environment, 0);

	destination.methods.receiveSlot = receive_row;
	ExecutorStart(desc, receiver ? 0 : EXEC_FLAG_EXPLAIN_ONLY);
	if (receiver)
	{
		destination.context = AllocSetContextCreate(desc->estate->es_query_cxt, "tornado row",
													ALLOCSET_DEFAULT_SIZES);
		executor_run_all(desc);
		ExecutorFinish(desc);
	}
	ExecutorEnd(desc);
	FreeQueryDesc(desc);
}

char *
explain_select(PlannedStmt *plan, ParamListInfo params)
{
	ExplainState *state = NewExplainState();
	QueryDesc *desc = CreateQueryDesc(plan, "", GetActiveSnapshot(), InvalidSnapshot, None_Receiver,
									  params, NULL, 0);

	state->costs = false;
	ExecutorStart(desc, EXEC_FLAG_EXPLAIN_ONLY);
	ExplainPrintPlan(state, desc);
	ExecutorEnd(desc);
	FreeQueryDesc(desc);
	return state->str->data;
}
