/*
 * execution.c
 *	  Has the executor run the bound query, with other rows standing in for its masters.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "tcop/tcopprot.h"
#include "utils/rel.h"
#include "utils/tuplestore.h"

#include "base/execute.h"
#include "operator/execution.h"
#include "operator/output.h"
#include "query/masters.h"
#include "query/rebind.h"
#include "query/setting_values.h"

typedef struct KeptPlan
{
	Bitmapset *tables; /* the places where the master itself is read */
	PlannedStmt *plan;
} KeptPlan;

/* Put the bound row of a master in its tuplestore. */
static void
store_master_row(const Side *side, Tuplestorestate *rows, TupleDesc desc, Datum *values,
				 bool *nulls)
{
	const MatchJoin *join = side->join;

	for (int i = 0; i < side->nbase; i++)
	{
		int place = side->base[i].place;
		AttrNumber attnum = plan_column(join->plan, place)->attnum;

		/* The table may have changed in ways that the query does not depend on. */
		if (TupleDescAttr(desc, attnum - 1)->atttypid != side->base[i].type)
			continue;
		values[attnum - 1] = join->values[place];
		nulls[attnum - 1] = join->nulls[place];
	}
	tuplestore_putvalues(rows, desc, values, nulls);
}

static EphemeralNamedRelation
fill_master(const StandIn *stand_in, int number)
{
	Side *side = stand_in->side;
	EphemeralNamedRelation master = palloc0(sizeof(EphemeralNamedRelationData));
	Relation table = table_open(side->input->relation, AccessShareLock);
	TupleDesc desc = RelationGetDescr(table);
	Datum *values = palloc0(sizeof(Datum) * desc->natts);
	bool *nulls = memset(palloc(sizeof(bool) * desc->natts), true, sizeof(bool) * desc->natts);
	uint64 position = 0;
	const Image *image;

	master->md = (EphemeralNamedRelationMetadataData){masters_name(number), side->input->relation};
	master->reldata = tuplestore_begin_heap(false, false, work_mem);
	while (stand_in->images && (image = spool_read(stand_in->images, &position)))
	{
		side_bind_image(side, image);
		store_master_row(side, master->reldata, desc, values, nulls);
	}
	for (int i = stand_in->first; i < stand_in->first + stand_in->count; i++)
	{
		const Change *change = list_nth(stand_in->changes, i);
		const Row *row = stand_in->old_rows ? change->old_row : change->new_row;

		if (!row || change->relation != side->input->relation)
			continue;
		side_bind_row(side, row);
		store_master_row(side, master->reldata, desc, values, nulls);
	}
	table_close(table, NoLock);
	return master;
}

static ParamListInfo
bound_arguments(const MatchJoin *join)
{
	List *types = join->plan->shape->types;
	ParamListInfo params = makeParamList(list_length(types));

	for (int i = 0; i < params->numParams; i++)
		params->params[i] =
			(ParamExternData){join->values[COLUMN_ARGUMENTS + i], join->nulls[COLUMN_ARGUMENTS + i],
							  PARAM_FLAG_CONST, list_nth_oid(types, i)};
	return params;
}

static void
send_row(const Datum *values, const bool *nulls, void *arg)
{
	Execution *execution = arg;
	const MatchJoin *join = execution->join;

	output_row(join->pipeline, &(Delta){join->binding, execution->sign, values, nulls},
			   execution->rank);
	execution->rank += execution->rank > 0;
}

/* A plan lasts as long as the locks that it was made under. */
static PlannedStmt *
find_plan(Execution *execution, const Bitmapset *tables, ParamListInfo params)
{
	const Shape *shape = execution->join->plan->shape;
	MemoryContext caller;
	KeptPlan *kept;
	Query *query;
	ListCell *cell;

	if (execution->epoch != guard_epoch)
		execution->plans = NIL;
	execution->epoch = guard_epoch;
	foreach(cell, execution->plans)
		if (bms_equal(((KeptPlan *) lfirst(cell))->tables, tables))
			return ((KeptPlan *) lfirst(cell))->plan;

	caller = MemoryContextSwitchTo(execution->context);
	rebind_lock_views(shape);
	query = rewrite_for_shape(shape, shape->query);
	if (!shape->changes && !equal(masters_replace(query, shape->masters, tables),
								  execution->join->pipeline->plan->readings))
		guard_give_up();
	kept = palloc(sizeof(KeptPlan));
	*kept = (KeptPlan){bms_copy(tables), pg_plan_query(query, NULL, 0, params)};
	execution->plans = lappend(execution->plans, kept);
	MemoryContextSwitchTo(caller);
	return kept->plan;
}

void
execution_run(void *arg)
{
	Execution *execution = arg;
	ParamListInfo params = bound_arguments(execution->join);
	QueryEnvironment *environment = create_queryEnv();
	Bitmapset *tables = NULL;
	List *masters = NIL;
	ListCell *cell;

	for (int i = 0; i < execution->nstand_ins; i++)
	{
		if (!execution->stand_ins[i].images && !execution->stand_ins[i].changes)
		{
			tables = bms_add_member(tables, i);
			continue;
		}
		masters = lappend(masters, fill_master(&execution->stand_ins[i], i));
		register_ENR(environment, llast(masters));
	}
	execute_select(find_plan(execution, tables, params), params, environment, send_row, execution);
	foreach(cell, masters)
		tuplestore_end(((EphemeralNamedRelation) lfirst(cell))->reldata);
}
