/*
 * event_options.c
 *	  The arguments of register_query() that turn a query's results into events.
 *
 * src/event acts on them.  They belong to a query and not to its shape, so queries that differ in
 * them still share a plan.
 */
#include "postgres.h"

#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "query/event_options.h"

static const char *const delay_names[DELAYS] = {"add_after", "remove_after", "cooldown", "every"};

static List *
key_argument(FunctionCallInfo fcinfo, int number)
{
	List *key;

	if (PG_ARGISNULL(number))
		return NIL;
	key = catalog_text_list(PG_GETARG_DATUM(number));
	if (!key || list_member_ptr(key, NULL))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("key must name one output column or more, and no null"),
				errhint("Leave it out to tell results apart by all of their columns."));
	return key;
}

EventOptions
event_options_of_call(FunctionCallInfo fcinfo, int first)
{
	EventOptions options = {0};

	if (PG_NARGS() <= first)
		return options;
	options.key = key_argument(fcinfo, first);
	for (int i = 0; i < DELAYS; i++)
		options.delays[i] =
			PG_ARGISNULL(first + 1 + i) ? NULL : PG_GETARG_INTERVAL_P(first + 1 + i);
	return options;
}

EventOptions
event_options_of_row(const Datum *values, const bool *nulls)
{
	EventOptions options = {nulls[QUERY_KEY] ? NIL : catalog_text_list(values[QUERY_KEY])};

	for (int i = 0; i < DELAYS; i++)
		if (!nulls[QUERY_ADD_AFTER + i])
			options.delays[i] = DatumGetIntervalP(values[QUERY_ADD_AFTER + i]);
	return options;
}

void
event_options_store(const EventOptions *options, CatalogScan *row)
{
	row->nulls[QUERY_KEY] = !options->key;
	if (options->key)
		row->values[QUERY_KEY] = catalog_text_array(options->key);
	for (int i = 0; i < DELAYS; i++)
	{
		row->nulls[QUERY_ADD_AFTER + i] = !options->delays[i];
		row->values[QUERY_ADD_AFTER + i] = PointerGetDatum(options->delays[i]);
	}
}

bool
event_options_have_key(const EventOptions *options)
{
	return options->key || options->delays[DELAY_ADD_AFTER] ||
		   options->delays[DELAY_REMOVE_AFTER] || options->delays[DELAY_COOLDOWN];
}

int64
event_options_delay(const EventOptions *options, Delay delay)
{
	return options->delays[delay] ? duration_argument(options->delays[delay], delay_names[delay])
								  : 0;
}

void
event_options_describe(const EventOptions *options, StringInfo out)
{
	ListCell *cell;

	foreach(cell, options->key)
		appendStringInfo(out, "\nkey %s", quote_identifier(lfirst(cell)));
	for (int i = 0; i < DELAYS; i++)
		if (options->delays[i])
			appendStringInfo(out, "\n%s " INT64_FORMAT, delay_names[i],
							 event_options_delay(options, i));
}

List *
event_options_explain(const EventOptions *options)
{
	const char *key = options->key ? NULL : "all columns";
	List *lines;
	ListCell *cell;

	foreach(cell, options->key)
		key = psprintf("%s%s%s", key ? key : "", key ? ", " : "", quote_identifier(lfirst(cell)));
	lines = event_options_have_key(options) ? list_make1(psprintf("key: %s", key)) : NIL;
	for (int i = 0; i < DELAYS; i++)
		if (options->delays[i])
		{
			Datum delay = DirectFunctionCall1(interval_out, PointerGetDatum(options->delays[i]));

			lines = lappend(lines, psprintf("%s: %s", delay_names[i], DatumGetCString(delay)));
		}
	return lines;
}

static void
check_key_column(const char *name, List *targets)
{
	StringInfoData columns;
	ListCell *cell;

	initStringInfo(&columns);
	foreach(cell, targets)
	{
		const TargetEntry *target = lfirst(cell);

		if (target->resjunk)
			continue;
		if (strcmp(target->resname, name) == 0)
			return;
		appendStringInfo(&columns, "%s\"%s\"", columns.len > 0 ? ", " : "", target->resname);
	}
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("key column \"%s\" is not an output column of the query", name),
			columns.len > 0 ? errdetail("The output columns are %s.", columns.data) : 0,
			errhint("Name a column as the results do, without its table and in the same case."));
}

static void
check_key(List *key, List *targets)
{
	for (int i = 0; i < list_length(key); i++)
	{
		const char *name = list_nth(key, i);

		check_key_column(name, targets);
		for (int j = 0; j < i; j++)
			if (strcmp(list_nth(key, j), name) == 0)
				ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
						errmsg("key names the column \"%s\" twice", name));
	}
}

/* Each delay works under one kind of emit, which is therefore the default. */
static void
settle_emit(Delay delay, Request *request)
{
	Emit needed = delay == DELAY_COOLDOWN ? EMIT_MATCHES : EMIT_CHANGES;

	if (request->emit != EMIT_DEFAULT && request->emit != needed)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s needs a query that emits '%s'", delay_names[delay],
					   needed == EMIT_MATCHES ? "matches" : "changes"),
				errhint("cooldown thins out 'matches'; add_after, remove_after and every delay "
						"'changes'."));
	request->emit = needed;
}

void
event_options_apply(const EventOptions *options, Request *request)
{
	check_key(options->key, request->lifted.query->targetList);
	for (int i = 0; i < DELAYS; i++)
		if (options->delays[i])
			settle_emit(i, request);
	request->stepwise = event_options_have_key(options) || options->delays[DELAY_EVERY];
}
