/*
 * general.c
 *	  The strategy for any SELECT: PostgreSQL's executor runs it.
 *
 * Under 'changes' it runs at the end of a round, and the merge compares its answer with what has
 * been announced.  Under 'matches' the results are its answer over the masters after some changes,
 * less its answer over them before.  Where a row's results do not depend on the master's other
 * rows, the changed rows alone can stand for the master; else its whole contents are read, before
 * and after.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "base/execute.h"
#include "operator/general.h"
#include "operator/table.h"
#include "query/masters.h"

/* A query that can change by itself runs this often, but takes a tenth of the time at most. */
#define PERIOD_USECS USECS_PER_SEC
#define REST_FACTOR 9

/* In a stored query's flags, where ROW_RAISES and ROW_LOOSE have no use. */
#define QUERY_OUTDATED ROW_RAISES
#define QUERY_RAISED ROW_LOOSE

struct General
{
	Pipeline *pipeline;
	bool linear;
	bool periodic;
	TimestampTz due;
	bool any_outdated;
	bool all_outdated;

	/* in the round's context, until the next flush */
	List *changes;
	Spool *before[MAX_INPUTS];
	Spool *after[MAX_INPUTS];
};

/* One execution for the bound query. */
typedef struct Run
{
	General *general;
	int first; /* of the changes that it is for */
	int count;
	int sign;
	uint32 rank;
	PlannedStmt *plan;
	uint64 epoch; /* of the plan */
	MemoryContext context;
} Run;

General *
general_create(Pipeline *pipeline)
{
	const ShapePlan *plan = pipeline->plan;
	General *general = palloc0(sizeof(General));
	ListCell *cell;

	general->pipeline = pipeline;
	general->due = DT_NOEND;
	general->linear = survey_is_linear(plan->survey, plan->shape->masters);
	general->periodic = plan->survey->unsteady || plan->has_policies;
	foreach(cell, plan->survey->readings)
		general->periodic |=
			!list_member_oid(plan->shape->followed, ((Reading *) lfirst(cell))->relation);
	general->periodic &= plan->shape->changes;
	return general;
}

TimestampTz
general_due(const General *general)
{
	return general->due;
}

void
general_outdate(General *general, bool all)
{
	const Side *queries = &general->pipeline->sides[QUERIES];

	general->any_outdated = true;
	general->all_outdated |= all;
	if (!all)
		rowset_member(store_rows(queries->store), queries->stored)->flags |= QUERY_OUTDATED;
}

/* All rows of each master, as of now. */
static void
read_masters(General *general, Spool **spools)
{
	Pipeline *pipeline = general->pipeline;

	for (int i = 1; i < pipeline->plan->ninputs; i++)
	{
		MemoryContext caller = MemoryContextSwitchTo(pipeline->round->context);

		spools[i] = spool_create();
		MemoryContextSwitchTo(caller);
		join_rows(&pipeline->sides[i], NULL, NULL, join_spool_row,
				  &(SideSpool){&pipeline->sides[i], spools[i]});
	}
}

static void
pass_row(Side *side, const Row *row, int sign)
{
	if (!row)
		return;
	side_bind_row(side, row);
	table_pass(side->table, sign);
}

void
general_apply(General *general, const Change *change)
{
	Pipeline *pipeline = general->pipeline;
	MemoryContext caller;

	if (pipeline->plan->shape->changes)
		general_outdate(general, true);
	for (int i = 1; i < pipeline->plan->ninputs; i++)
	{
		if (pipeline->plan->inputs[i].relation != change->relation)
			continue;
		if (!general->linear)
		{
			if (change->new_row && !general->changes)
				read_masters(general, general->before);
			pass_row(&pipeline->sides[i], change->old_row, -1);
			pass_row(&pipeline->sides[i], change->new_row, 1);
		}
		caller = MemoryContextSwitchTo(pipeline->round->context);
		if (change->new_row)
			general->changes = lappend(general->changes, unconstify(Change *, change));
		MemoryContextSwitchTo(caller);
	}
}

/* Put the bound row of a master in its tuplestore. */
static void
store_master_row(const Side *side, Tuplestorestate *rows, TupleDesc desc, Datum *values,
				 bool *nulls)
{
	const Pipeline *pipeline = side->pipeline;

	for (int i = 0; i < side->nbase; i++)
	{
		int place = side->base[i].place;
		AttrNumber attnum = plan_column(pipeline->plan, place)->attnum;

		/* The table may have changed in ways that the query does not depend on. */
		if (TupleDescAttr(desc, attnum - 1)->atttypid != side->base[i].type)
			continue;
		values[attnum - 1] = pipeline->values[place];
		nulls[attnum - 1] = pipeline->nulls[place];
	}
	tuplestore_putvalues(rows, desc, values, nulls);
}

/* What stands for a master in this run. */
static EphemeralNamedRelation
fill_master(const Run *run, Side *side)
{
	const General *general = run->general;
	EphemeralNamedRelation master = palloc0(sizeof(EphemeralNamedRelationData));
	Relation table = table_open(side->input->relation, AccessShareLock);
	TupleDesc desc = RelationGetDescr(table);
	Datum *values = palloc0(sizeof(Datum) * desc->natts);
	bool *nulls = memset(palloc(sizeof(bool) * desc->natts), true, sizeof(bool) * desc->natts);
	Spool *contents = (run->sign > 0 ? general->after : general->before)[side->number];
	uint64 position = 0;
	const Image *image;

	master->md = (EphemeralNamedRelationMetadataData){masters_name(side->input->relation),
													  side->input->relation};
	master->reldata = tuplestore_begin_heap(false, false, work_mem);
	while (!general->linear && (image = spool_read(contents, &position)))
	{
		side_bind_image(side, image);
		store_master_row(side, master->reldata, desc, values, nulls);
	}
	for (int i = run->first; general->linear && i < run->first + run->count; i++)
	{
		const Change *change = list_nth(general->changes, i);
		const Row *row = run->sign > 0 ? change->new_row : change->old_row;

		if (!row || change->relation != side->input->relation)
			continue;
		side_bind_row(side, row);
		store_master_row(side, master->reldata, desc, values, nulls);
	}
	table_close(table, NoLock);
	return master;
}

static ParamListInfo
bound_arguments(const Pipeline *pipeline)
{
	List *types = pipeline->plan->shape->types;
	ParamListInfo params = makeParamList(list_length(types));

	for (int i = 0; i < params->numParams; i++)
		params->params[i] = (ParamExternData){pipeline->values[COLUMN_ARGUMENTS + i],
											  pipeline->nulls[COLUMN_ARGUMENTS + i],
											  PARAM_FLAG_CONST, list_nth_oid(types, i)};
	return params;
}

static void
send_row(const Datum *values, const bool *nulls, void *arg)
{
	Run *run = arg;
	Pipeline *pipeline = run->general->pipeline;
	StringInfo json = &pipeline->output.json;
	QueryResult result = {pipeline->number, run->rank, run->sign > 0 ? RESULT_ADD : RESULT_REMOVE,
						  output_query(pipeline)};

	resetStringInfo(json);
	row_writer_write(pipeline->output.writer, json, values, nulls);
	result.data = json->data;
	result.length = json->len;
	result_write(pipeline->round->results, &result);
	run->rank += run->rank > 0;
}

static void
execute(void *arg)
{
	Run *run = arg;
	Pipeline *pipeline = run->general->pipeline;
	const Shape *shape = pipeline->plan->shape;
	ParamListInfo params = bound_arguments(pipeline);
	QueryEnvironment *environment = create_queryEnv();
	List *masters = NIL;
	ListCell *cell;

	if (run->epoch != guard_epoch)
	{
		MemoryContext caller = MemoryContextSwitchTo(run->context);
		Query *query = rewrite_select(shape->query);

		if (!shape->changes)
			masters_replace(query, shape->masters);
		run->plan = pg_plan_query(query, NULL, 0, params);
		run->epoch = guard_epoch;
		MemoryContextSwitchTo(caller);
	}
	for (int i = 1; i < pipeline->plan->ninputs; i++)
	{
		masters = lappend(masters, fill_master(run, &pipeline->sides[i]));
		register_ENR(environment, llast(masters));
	}
	execute_select(run->plan, params, environment, send_row, run);
	foreach(cell, masters)
		tuplestore_end(((EphemeralNamedRelation) lfirst(cell))->reldata);
}

/*
 * Send the answer after the run's changes, less the one before; or nothing, if that raises an
 * error.
 */
static bool
try_run(Run *run, bool subtracts)
{
	Pipeline *pipeline = run->general->pipeline;
	uint64 mark = spool_size(pipeline->round->results);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado run", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	bool succeeded;

	run->sign = 1;
	run->rank = subtracts || pipeline->plan->shape->changes ? 0 : 1;
	succeeded = guard_run(execute, run);
	run->sign = -1;

	/* An old row that raises an error has announced nothing. */
	if (succeeded && subtracts && !guard_run(execute, run))
		succeeded = run->general->linear && !guard_error.fatal;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	if (!succeeded)
		spool_truncate(pipeline->round->results, mark);
	if (!succeeded && guard_error.fatal)
		output_fail(pipeline, guard_error.message);
	return succeeded;
}

/* Halve the changes until the one that raises an error is alone. */
static void
match_changes(Run *run, int first, int count)
{
	General *general = run->general;
	Pipeline *pipeline = general->pipeline;
	const Change *last = list_nth(general->changes, first + count - 1);

	/* A branch of a UNION that has no master gives its rows every time. */
	bool subtracts = !general->linear || last->old_row || pipeline->plan->survey->has_set_operation;

	run->first = first;
	run->count = count;
	pipeline->number = last->number;
	if (frame_doomed(pipeline, INPUT_BIT(QUERIES)) || try_run(run, subtracts) || guard_error.fatal)
		return;
	if (count == 1 || !general->linear)
		output_error(pipeline, guard_error.message);
	else
	{
		match_changes(run, first, count / 2);
		match_changes(run, first + count / 2, count - count / 2);
	}
}

/* Insertions are run together, and each update by itself. */
static void
match_query(Side *side, int64 count, bool proved, void *arg)
{
	General *general = arg;
	Run run = {general, .context = CurrentMemoryContext};
	int first = 0;

	for (int i = 0; i < list_length(general->changes); i++)
	{
		bool is_last = i + 1 == list_length(general->changes);

		if (is_last ||
			(general->linear && (((Change *) list_nth(general->changes, i))->old_row ||
								 ((Change *) list_nth(general->changes, i + 1))->old_row)))
		{
			match_changes(&run, first, i + 1 - first);
			first = i + 1;
		}
	}
}

/* While the query raises an error, its answer stands, and the error is reported once. */
static void
answer_query(Side *side, int64 count, bool proved, void *arg)
{
	General *general = arg;
	Pipeline *pipeline = general->pipeline;
	Member *member = rowset_member(store_rows(side->store), side->stored);
	Run run = {general, .context = CurrentMemoryContext};
	QueryRef query = output_query(pipeline);

	if (!general->all_outdated && !(member->flags & QUERY_OUTDATED))
		return;
	if (try_run(&run, false))
	{
		output_result(pipeline, &query, RESULT_RESET, NULL, 0);
		member->flags = 0;
		return;
	}
	if (!guard_error.fatal && !(member->flags & QUERY_RAISED))
		output_error(pipeline, guard_error.message);
	member->flags = QUERY_RAISED;
}

static void
flush_answers(General *general)
{
	Pipeline *pipeline = general->pipeline;
	TimestampTz start = GetCurrentTimestamp();

	if (general->periodic && (pipeline->round->forced || general->due <= start))
		general_outdate(general, true);
	if (!general->any_outdated)
		return;
	store_search(pipeline->sides[QUERIES].store, NULL, answer_query, general);
	if (general->periodic && (general->all_outdated || general->due == DT_NOEND))
	{
		TimestampTz end = GetCurrentTimestamp();

		general->due = end + Max(PERIOD_USECS, REST_FACTOR * (end - start));
	}
	general->any_outdated = general->all_outdated = false;
}

void
general_flush(General *general, bool at_end)
{
	Pipeline *pipeline = general->pipeline;
	uint32 number = pipeline->number;

	if (pipeline->plan->shape->changes && at_end)
		flush_answers(general);
	if (!general->changes)
		return;
	if (!general->linear)
		read_masters(general, general->after);
	store_search(pipeline->sides[QUERIES].store, NULL, match_query, general);
	general->changes = NIL;
	pipeline->number = number;
}
