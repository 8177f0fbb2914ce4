/*
 * general.c
 *	  The strategy for any SELECT: PostgreSQL's executor runs it.
 *
 * Under 'changes' it runs at the end of a round, and the merge compares its answer with what has
 * been announced.  Under 'matches' the results are its answer after some changes of the masters,
 * less its answer before.  How little need be read for that is the survey's MasterUse:
 *
 * - Alone, the changed rows stand for a master.
 * - Joined, they stand for one master at a time, with the earlier masters as they are after the
 *   changes and the later ones as before.  Such a state is the table, less its hidden rows, plus
 *   its ghosts (see table.c); and since the query is linear in each master, it is run for each of
 *   the three.
 * - Whole, all rows of the masters are read, before and after.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "operator/execution.h"
#include "operator/join/queries.h"
#include "operator/join/table.h"
#include "operator/output.h"

/* A query that can change by itself runs this often, but takes a tenth of the time at most. */
#define PERIOD_USECS USECS_PER_SEC
#define REST_FACTOR 9

/* In a stored query's flags, where ROW_RAISES and ROW_LOOSE have no use. */
#define QUERY_OUTDATED ROW_RAISES
#define QUERY_RAISED ROW_LOOSE

/* A master at one moment: for USE_WHOLE its rows, for USE_JOINED how it differs from its table. */
typedef struct State
{
	Spool *rows;
	Spool *hidden;
	Spool *ghosts;
} State;

typedef struct General
{
	OpNode node;
	MatchJoin
		*join; /* its child, which holds the queries and reads the masters, but joins nothing */
	MasterUse use;
	bool periodic;
	TimestampTz due;
	bool any_outdated;
	bool all_outdated;

	/* in the round's context, until the next flush */
	List *changes;
	State before[MAX_INPUTS];
	State after[MAX_INPUTS];
} General;

/* Some of the changes, for the bound query. */
typedef struct Run
{
	General *general;
	Execution execution;
	int first;
	int count;
} Run;

static TimestampTz
general_due(const OpNode *node, int clock)
{
	return ((const General *) node)->due;
}

void
general_outdate(OpNode *node)
{
	General *general = (General *) node;

	if (node->pipeline->shape->changes)
		general->any_outdated = general->all_outdated = true;
}

static void
general_open(OpNode *node, int32 binding)
{
	General *general = (General *) node;

	general->any_outdated = true;
	rowset_member(store_rows(general->join->sides[QUERIES].store), binding)->flags |=
		QUERY_OUTDATED;
}

static void
report_error(MatchJoin *join)
{
	op_fault(&join->node, &(Fault){join->binding, 1, guard_error.message});
}

/* Each master as of now. */
static void
read_masters(General *general, State *states)
{
	MatchJoin *join = general->join;

	for (int i = 1; i < join->plan->ninputs; i++)
	{
		MemoryContext caller = MemoryContextSwitchTo(join->pipeline->round->context);
		Side *side = &join->sides[i];

		states[i] = (State){spool_create(), spool_create(), spool_create()};
		MemoryContextSwitchTo(caller);
		if (general->use == USE_WHOLE)
			join_rows(side, NULL, NULL, join_spool_row, &(SideSpool){side, states[i].rows});
		else
			table_spool_difference(side->table, states[i].hidden, states[i].ghosts);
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

static void
general_apply(OpNode *node, const Change *change)
{
	General *general = (General *) node;
	MatchJoin *join = general->join;
	MemoryContext caller;

	if (node->pipeline->round->muted ||
		!list_member_oid(node->pipeline->shape->followed, change->relation))
		return;
	general_outdate(node);
	node->pipeline->is_unsettled = true;
	for (int i = 1; i < join->plan->ninputs; i++)
	{
		if (join->plan->inputs[i].relation != change->relation)
			continue;
		if (general->use != USE_ALONE)
		{
			if (change->new_row && !general->changes)
				read_masters(general, general->before);
			pass_row(&join->sides[i], change->old_row, -1);
			pass_row(&join->sides[i], change->new_row, 1);
		}
		caller = MemoryContextSwitchTo(join->pipeline->round->context);
		if (change->new_row)
			general->changes = lappend(general->changes, unconstify(Change *, change));
		MemoryContextSwitchTo(caller);
	}
}

static Run
start_run(General *general)
{
	MatchJoin *join = general->join;
	List *readings = join->pipeline->plan->readings;
	StandIn *stand_ins = palloc0(sizeof(StandIn) * list_length(readings));

	for (int n = 0; n < list_length(readings); n++)
		for (int i = 1; i < join->plan->ninputs; i++)
			if (join->plan->inputs[i].relation == list_nth_oid(readings, n))
				stand_ins[n].side = &join->sides[i];
	return (Run){general, {join, CurrentMemoryContext, stand_ins, list_length(readings)}};
}

static void
stand_in_changes(Run *run, int reading, bool old_rows)
{
	StandIn *stand_in = &run->execution.stand_ins[reading];

	*stand_in =
		(StandIn){stand_in->side, NULL, run->general->changes, run->first, run->count, old_rows};
}

/* NULL for the table itself. */
static void
stand_in_images(Run *run, int reading, Spool *images)
{
	StandIn *stand_in = &run->execution.stand_ins[reading];

	*stand_in = (StandIn){stand_in->side, images};
}

static bool
execute(Run *run, int sign)
{
	run->execution.sign = sign;
	return guard_run(execution_run, &run->execution);
}

/*
 * The changed rows are at one reading; go through the parts of the states of those from this one
 * on.
 */
static bool
execute_parts(Run *run, int changed, int reading, int sign)
{
	const State *state;
	Spool *parts[3] = {NULL};

	if (reading == run->execution.nstand_ins)
		return execute(run, sign);
	if (reading == changed)
		return execute_parts(run, changed, reading + 1, sign);
	state =
		&(reading < changed ? run->general->after
							: run->general->before)[run->execution.stand_ins[reading].side->number];
	parts[1] = state->hidden;
	parts[2] = state->ghosts;
	for (size_t i = 0; i < lengthof(parts); i++)
	{
		stand_in_images(run, reading, parts[i]);
		if ((!parts[i] || spool_size(parts[i]) > 0) &&
			!execute_parts(run, changed, reading + 1, parts[i] == state->hidden ? -sign : sign))
			return false;
	}
	return true;
}

static bool
run_concerns(const Run *run, const Side *side)
{
	for (int i = run->first; i < run->first + run->count; i++)
		if (((Change *) list_nth(run->general->changes, i))->relation == side->input->relation)
			return true;
	return false;
}

/* Send what the run's new rows add; with a negative sign, take away what was there before. */
static bool
execute_half(Run *run, int sign)
{
	const General *general = run->general;

	for (int n = 0; n < run->execution.nstand_ins; n++)
	{
		const Side *side = run->execution.stand_ins[n].side;

		if (general->use == USE_WHOLE)
			stand_in_images(run, n,
							(sign > 0 ? general->after : general->before)[side->number].rows);
		else
			stand_in_changes(run, n, sign < 0);
		if (general->use == USE_JOINED && run_concerns(run, side) &&
			!execute_parts(run, n, 0, sign))
			return false;
	}
	return (general->use == USE_JOINED && run->execution.nstand_ins > 0) || execute(run, sign);
}

/* Send the answer after the run's changes, less the one before; or nothing, after an error. */
static bool
try_run(Run *run, bool subtracts)
{
	MatchJoin *join = run->general->join;
	uint64 mark = spool_size(join->pipeline->round->results);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado run", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	bool succeeded;

	run->execution.rank =
		!subtracts && !join->plan->shape->changes && run->general->use == USE_ALONE;
	succeeded = execute_half(run, 1);

	/* An old row that raises an error has announced nothing. */
	if (succeeded && subtracts && !execute_half(run, -1))
		succeeded = run->general->use == USE_ALONE && !guard_error.fatal;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	if (!succeeded)
		spool_truncate(join->pipeline->round->results, mark);
	if (!succeeded && guard_error.fatal)
		join_fail(join, guard_error.message);
	return succeeded;
}

/* How many results a row of a master gives by itself; none if it raises an error. */
static int64
count_results(Run *run, const Row *row)
{
	Spool *results = run->general->join->pipeline->round->results;
	uint64 mark = spool_size(results);
	uint64 position = mark;
	Change change = *(Change *) list_nth(run->general->changes, run->first);
	int64 count = 0;

	change.new_row = row;
	for (int n = 0; n < run->execution.nstand_ins; n++)
		run->execution.stand_ins[n] =
			(StandIn){run->execution.stand_ins[n].side, NULL, list_make1(&change), 0, 1};
	if (execute(run, 1))
		while (spool_read(results, &position))
			count++;
	spool_truncate(results, mark);
	return count;
}

/* An update of a fusion is news only if the cluster gives more results than it has ever done. */
static bool
is_restated(Run *run, const Change *change)
{
	const JoinPlan *plan = run->general->join->plan;
	bool is_fused = false;
	int64 count;
	ListCell *cell;

	for (int i = 1; i < plan->ninputs; i++)
		is_fused |= plan->inputs[i].fused && plan->inputs[i].relation == change->relation;
	if (!is_fused || !change->old_row || run->general->use != USE_ALONE)
		return false;
	count = count_results(run, change->new_row);
	foreach(cell, count > 0
					  ? lcons(unconstify(Row *, change->old_row), list_copy(change->earlier_rows))
					  : NIL)
		if (count_results(run, lfirst(cell)) >= count)
			return true;
	return false;
}

/* Halve the changes until the one that raises an error is alone. */
static void
match_changes(Run *run, int first, int count)
{
	General *general = run->general;
	MatchJoin *join = general->join;
	const Change *last = list_nth(general->changes, first + count - 1);

	/* A branch of a UNION that has no master gives its rows every time. */
	bool subtracts = general->use == USE_WHOLE || last->old_row ||
					 join->pipeline->plan->survey->has_set_operation;

	run->first = first;
	run->count = count;
	join->pipeline->number = last->number;
	if (frame_doomed(join, INPUT_BIT(QUERIES)) || is_restated(run, last) ||
		try_run(run, subtracts) || guard_error.fatal)
		return;
	if (count == 1 || general->use == USE_WHOLE)
		report_error(join);
	else
	{
		match_changes(run, first, count / 2);
		match_changes(run, first + count / 2, count - count / 2);
	}
}

/* Insertions are run together; but each update by itself, and each row that may set a switch. */
static void
match_query(Side *side, int64 count, bool proved, void *arg)
{
	General *general = arg;
	bool acts = general->join->plan->shape->action.kind != ACTION_NONE;
	Run run = start_run(general);
	int first = 0;

	for (int i = 0; i < list_length(general->changes); i++)
	{
		bool is_last = i + 1 == list_length(general->changes);

		if (is_last || (general->use != USE_WHOLE &&
						(acts || ((Change *) list_nth(general->changes, i))->old_row ||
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
	MatchJoin *join = general->join;
	Member *member = rowset_member(store_rows(side->store), side->stored);
	Run run = start_run(general);
	QueryRef query = queries_bound_ref(join);

	if (!general->all_outdated && !(member->flags & QUERY_OUTDATED))
		return;
	if (try_run(&run, false))
	{
		output_result(join->pipeline, &query, RESULT_RESET, NULL, 0);
		member->flags = 0;
		return;
	}
	if (!guard_error.fatal && !(member->flags & QUERY_RAISED))
		report_error(join);
	member->flags = QUERY_RAISED;
}

static void
flush_answers(General *general)
{
	MatchJoin *join = general->join;
	TimestampTz start = GetCurrentTimestamp();

	if (general->periodic && (join->pipeline->round->forced || general->due <= start))
		general_outdate(&general->node);
	if (!general->any_outdated)
		return;
	store_search(join->sides[QUERIES].store, NULL, answer_query, general);
	if (general->periodic && (general->all_outdated || general->due == DT_NOEND))
	{
		TimestampTz end = GetCurrentTimestamp();

		general->due = end + Max(PERIOD_USECS, REST_FACTOR * (end - start));
	}
	general->any_outdated = general->all_outdated = false;
}

static void
general_settle(OpNode *node)
{
	General *general = (General *) node;
	MatchJoin *join = general->join;
	const Round *round = node->pipeline->round;
	uint32 number = node->pipeline->number;

	if (round->muted || !node->pipeline->is_loaded)
		return;
	if (node->pipeline->shape->changes &&
		node->pipeline->change == &round->changes[round->nchanges - 1])
		flush_answers(general);
	if (!general->changes)
		return;
	if (general->use != USE_ALONE)
		read_masters(general, general->after);
	store_search(join->sides[QUERIES].store, NULL, match_query, general);
	general->changes = NIL;
	join->pipeline->number = number;
}

OpNode *
general_create(Pipeline *pipeline)
{
	static const OpMethods methods = {
		.open = general_open, .settle = general_settle, .apply = general_apply, .due = general_due};
	const ShapePlan *plan = pipeline->plan;
	General *general = op_allocate(pipeline, NULL, &methods, sizeof(General));
	ListCell *cell;

	general->join = join_create(pipeline, plan->queries);
	op_adopt(&general->node, &general->join->node);
	general->due = DT_NOEND;
	general->use = survey_master_use(plan->survey, plan->shape->masters);
	general->periodic = plan->survey->unsteady || plan->has_policies;
	foreach(cell, plan->survey->readings)
		general->periodic |=
			!list_member_oid(plan->shape->followed, ((Reading *) lfirst(cell))->relation);
	general->periodic &= plan->shape->changes;
	return &general->node;
}
