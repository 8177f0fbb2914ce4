/*
 * scan.c
 *	  Reads an input's rows from its table with the executor.
 *
 * The other inputs' columns become parameters, so the planner can use the table's indexes.  Rows
 * are spooled before anything is done with them, since no executor may be running when a guard
 * fails.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/execute.h"
#include "operator/join/placement.h"
#include "operator/join/scan.h"
#include "query/setting_values.h"

/* Plans last as long as the locks that they were made under. */
struct Scanner
{
	Side *side;
	MemoryContext context;
	uint64 epoch;
	PlannedStmt **plans; /* by the step's number plus one */
	ParamListInfo params;
	uint64 round;
	Spool *rows;

	/* the read at hand */
	const Step *step;
	const ScanLimit *limit;
	ScanEffort effort;
};

/* Parameter n is the frame's column n; the one after the last is the limit. */
static ParamExternData *
fetch_parameter(ParamListInfo params, int id, bool speculative, ParamExternData *workspace)
{
	const Scanner *scanner = params->paramFetchArg;
	const MatchJoin *join = scanner->side->join;

	if (id == params->numParams)
		*workspace = (ParamExternData){Int64GetDatum(scanner->limit ? scanner->limit->count : 0),
									   false, 0, INT8OID};
	else
		*workspace = (ParamExternData){join->values[id - 1], join->nulls[id - 1], 0,
									   plan_column(join->plan, id - 1)->var->vartype};
	return workspace;
}

Scanner *
scanner_create(Side *side)
{
	Scanner *scanner = palloc0(sizeof(Scanner));

	scanner->side = side;
	scanner->context = AllocSetContextCreate(CurrentMemoryContext, "tornado scan plans",
											 ALLOCSET_START_SMALL_SIZES);
	scanner->params = makeParamList(0);
	scanner->params->numParams = list_length(side->join->plan->columns) + 1;
	scanner->params->paramFetch = fetch_parameter;
	scanner->params->paramFetchArg = scanner;
	return scanner;
}

static Node *
replace_columns(Node *node, void *arg)
{
	const Side *side = arg;
	const Var *var = (Var *) node;
	const Column *column;

	if (!node || !IsA(node, Var))
		return expression_tree_mutator(node, replace_columns, arg);
	column = plan_column(side->join->plan, var_place((Expr *) var));
	if (column->input != side->number || column->kind == COLUMN_CLOCK)
		return make_parameter(var->varattno, var->vartype, var->vartypmod, var->varcollid);
	if (column->kind == COLUMN_DERIVED)
		return replace_columns((Node *) column->expr, arg);
	return (Node *) makeVar(1, column->attnum, var->vartype, var->vartypmod, var->varcollid, 0);
}

static TargetEntry *
add_target(Query *query, Expr *expr, Side *side, bool is_junk)
{
	TargetEntry *target =
		makeTargetEntry((Expr *) replace_columns((Node *) expr, side),
						(AttrNumber) (list_length(query->targetList) + 1), NULL, is_junk);

	query->targetList = lappend(query->targetList, target);
	return target;
}

/*
 * The plan has checked the privileges; the policies may need columns that the owner cannot select.
 */
static Query *
build_query(const Scanner *scanner)
{
	Side *side = scanner->side;
	Query *query = plan_scan_query(side->input->relation, side->input->check_as);
	List *quals = NIL;
	ListCell *cell;

	foreach(cell, side->input->base)
		(void) add_target(query, (Expr *) plan_column(side->join->plan, lfirst_int(cell))->var,
						  side, false);
	foreach(cell, scanner->step ? scanner->step->pushed : NIL)
		quals = lappend(quals, replace_columns((Node *) ((Condition *) lfirst(cell))->expr, side));
	query->jointree->quals = quals ? (Node *) make_ands_explicit(quals) : NULL;
	if (!scanner->limit)
		return query;

	foreach(cell, scanner->limit->order)
	{
		const SortKey *key = lfirst(cell);
		SortGroupClause *clause = copyObjectImpl(key->clause);

		clause->tleSortGroupRef = foreach_current_index(cell) + 1;
		add_target(query, key->expr, side, true)->ressortgroupref = clause->tleSortGroupRef;
		query->sortClause = lappend(query->sortClause, clause);
	}
	query->limitCount = make_parameter(scanner->params->numParams, INT8OID, -1, InvalidOid);
	query->limitOption = LIMIT_OPTION_COUNT;
	return query;
}

/* TRUNCATE and ALTER TABLE's rewrite leave nothing for an earlier snapshot to see. */
static void
require_same_storage(Oid relation)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	HeapTuple now = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relation));
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple then;

	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relation));
	scan = systable_beginscan(catalog, ClassOidIndexId, true, GetActiveSnapshot(), 1, &key);
	then = systable_getnext(scan);
	if (then && now &&
		((Form_pg_class) GETSTRUCT(then))->relfilenode !=
			((Form_pg_class) GETSTRUCT(now))->relfilenode)
		guard_give_up();
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

static PlannedStmt *
plan_read(Scanner *scanner)
{
	MemoryContext caller = MemoryContextSwitchTo(scanner->context);
	int index = scanner->step ? scanner->step->number + 1 : 0;
	ListCell *cell;

	if (scanner->epoch != guard_epoch)
	{
		MemoryContextReset(scanner->context);
		scanner->epoch = 0;
		scanner->plans =
			palloc0(sizeof(PlannedStmt *) * (list_length(scanner->side->join->plan->steps) + 1));
		LockRelationOid(scanner->side->input->relation, AccessShareLock);
		foreach(cell, find_all_inheritors(scanner->side->input->relation, AccessShareLock, NULL))
			require_same_storage(lfirst_oid(cell));
		scanner->epoch = guard_epoch;
	}
	if (!scanner->plans[index])
		scanner->plans[index] =
			pg_plan_query(rewrite_for_shape(scanner->side->join->plan->shape, build_query(scanner)),
						  NULL, 0, scanner->params);
	MemoryContextSwitchTo(caller);
	return scanner->plans[index];
}

/* The frame's columns of this input are free, since it is the one that is being looked for. */
static void
receive_row(const Datum *values, const bool *nulls, void *arg)
{
	Scanner *scanner = arg;
	const Side *side = scanner->side;

	for (int i = 0; i < side->nbase; i++)
	{
		side->join->values[side->base[i].place] = values[i];
		side->join->nulls[side->base[i].place] = nulls[i];
	}
	if (side->input->kind != INPUT_TABLE || placement_may_have_row(side))
		spool_copy(scanner->rows, side_pack(side));
	scanner->effort.rows++;
	guard_progress();
}

static void
read_rows(void *arg)
{
	Scanner *scanner = arg;
	PlannedStmt *plan = plan_read(scanner);
	TimestampTz start = GetCurrentTimestamp();

	spool_truncate(scanner->rows, 0);
	scanner->effort.rows = 0;
	execute_select(plan, scanner->params, NULL, receive_row, scanner);
	scanner->effort.usecs = (double) (GetCurrentTimestamp() - start);
}

ScanEffort
scanner_last_effort(const Scanner *scanner)
{
	return scanner->effort;
}

static void
plan_only(void *scanner)
{
	(void) plan_read(scanner);
}

ScanEstimate
scanner_estimate(Scanner *scanner, const Step *step)
{
	const Plan *plan;

	scanner->step = step;
	scanner->limit = NULL;
	if (!frame_try(scanner->side->join, 0, plan_only, scanner))
		return (ScanEstimate){0};
	plan = plan_read(scanner)->planTree;
	return (ScanEstimate){plan->total_cost, plan->plan_rows, plan->plan_width};
}

/* If some row makes a pushed condition raise an error, all are read, to be checked one by one. */
Spool *
scanner_read(Scanner *scanner, const Step *step, const ScanLimit *limit)
{
	MatchJoin *join = scanner->side->join;

	if (scanner->round != join->pipeline->round->serial)
	{
		MemoryContext caller = MemoryContextSwitchTo(join->pipeline->round->context);

		scanner->rows = spool_create();
		scanner->round = join->pipeline->round->serial;
		MemoryContextSwitchTo(caller);
	}
	scanner->step = step;
	scanner->limit = limit;
	if (!step || (join->broken & ~INPUT_BIT(scanner->side->number)) ||
		!frame_try(join, 0, read_rows, scanner))
	{
		scanner->step = NULL;
		scanner->limit = NULL;
		read_rows(scanner);
	}
	return scanner->rows;
}
