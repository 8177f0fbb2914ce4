/*
 * adopt.c
 *	  Registers the queries of a hub on one of its nodes.
 *
 * This runs in the replication worker, so a query arrives in its place among the changes of the
 * tables that it joins.  An error would stop all of that for good; so it fails the one query.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/resowner.h"

#include "cluster/adopt.h"
#include "cluster/runs.h"
#include "query/define.h"
#include "query/event_options.h"
#include "query/parse.h"
#include "query/register.h"
#include "query/shard.h"
#include "stream/capture.h"
#include "stream/follow.h"

PG_FUNCTION_INFO_V1(tornado_adopt_query);

static Datum
local_id(const Datum *run)
{
	return Int64GetDatum(-DatumGetInt64(run[RUN_ID]));
}

/* Each name in an array, as this input function reads it. */
static List *
resolve(Datum names, PGFunction input)
{
	List *objects = NIL;
	ListCell *cell;

	foreach(cell, catalog_text_list(names))
		objects = lappend_oid(
			objects, DatumGetObjectId(DirectFunctionCall1(input, CStringGetDatum(lfirst(cell)))));
	return objects;
}

/* The hub has asked for the privilege to follow the tables. */
static const ShapePlan *
define_shared(const CatalogScan *shape, const Datum *run, Request *request)
{
	Oid owner = get_role_oid(NameStr(*DatumGetName(shape->values[SHARED_SHAPE_OWNER])), false);
	List *types = resolve(shape->values[SHARED_SHAPE_TYPES], regtypein);
	List *values = NIL;
	const ShapePlan *plan;
	Caller caller;
	Parsed parsed;
	ListCell *type;
	ListCell *cell;

	foreach(cell, resolve(shape->values[SHARED_SHAPE_FOLLOWED], regclassin))
		follow_start(lfirst_oid(cell));
	request->emit = DatumGetBool(run[RUN_CHANGES]) ? EMIT_CHANGES : EMIT_MATCHES;
	request->masters = resolve(shape->values[SHARED_SHAPE_MASTERS], regclassin);
	request->settings = catalog_text_list(shape->values[SHARED_SHAPE_SETTINGS]);
	request->stepwise = strcmp(linitial(request->settings), SHARED_STEPWISE) == 0;
	if (request->stepwise)
		request->settings = list_delete_first(request->settings);

	caller = act_as(owner, identity_make(owner, request->settings).settings);
	forboth(type, types, cell, catalog_text_list(run[RUN_ARGUMENTS]))
		values = lappend(values, argument_from_text(lfirst_oid(type), lfirst(cell)));
	parsed = parse_numbered(catalog_get_text(shape, SHARED_SHAPE_QUERY),
							catalog_text_list(shape->values[SHARED_SHAPE_PARAMETERS]), values);
	request->lifted = lift_constants(&parsed);
	plan = define_and_store(request);
	stop_acting(&caller);
	return plan;
}

/* A shape that is gone has only queries whose next change is on its way. */
static void
register_run(const Datum *run)
{
	Request request = {0};
	CatalogScan shape;
	CatalogScan row;

	if (catalog_find(&shape, "shared_shape", NULL, run[RUN_SHAPE]))
	{
		const ShapePlan *plan = define_shared(&shape, run, &request);
		EventOptions options = {.delays[DELAY_EVERY] = request.stepwise ? &(Interval){0} : NULL};

		(void) catalog_find(&row, "query_catalog", NULL, local_id(run));
		memset(row.nulls, 0, sizeof(row.nulls));
		row.values[QUERY_ID] = local_id(run);
		row.values[QUERY_VERSION] = run[RUN_VERSION];
		row.values[QUERY_KEEP] = run[RUN_KEEP];
		row.nulls[QUERY_EXPIRES] = true;
		row.values[QUERY_NAME] =
			CStringGetTextDatum(psprintf("hub " INT64_FORMAT ": %s", DatumGetInt64(run[RUN_ID]),
										 TextDatumGetCString(run[RUN_NAME])));
		row.values[QUERY_CHANNEL] = run[RUN_CHANNEL];
		row.values[QUERY_SIGNATURE] = Int64GetDatum(0);
		row.values[QUERY_TEXT] = shape.values[SHARED_SHAPE_QUERY];
		row.values[QUERY_PARAMS] = DirectFunctionCall1(jsonb_in, CStringGetDatum("{}"));
		event_options_store(&options, &row);
		query_store(&row, plan, &request.lifted);
		catalog_end(&row);
	}
	catalog_end(&shape);
}

static void
report_failure(const Datum *run, const char *message)
{
	NodeResult end = {DatumGetInt64(run[RUN_ID]), DatumGetInt32(run[RUN_VERSION]), FEED_END,
					  message, (int) strlen(message)};
	StringInfoData body = {0};

	outbox_add_result(&body, &end);
	outbox_flush_results(&body);
}

/* Then replication tries the transaction again.  RAISE can give any code, and does not count. */
static bool
is_transient(const ErrorData *error)
{
	int code = error->sqlerrcode;

	return error_is_transient(error) ||
		   ((code == ERRCODE_LOCK_NOT_AVAILABLE || code == ERRCODE_QUERY_CANCELED) &&
			strcmp(error->domain, PG_TEXTDOMAIN("postgres")) == 0);
}

static void
adopt(const Datum *run)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tornado adoption", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(scratch);
	PG_TRY();
	{
		register_run(run);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(scratch);
		error = CopyErrorData();
		if (is_transient(error))
			PG_RE_THROW();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
	if (error)
		report_failure(run, error->message);
	MemoryContextDelete(scratch);
}

static void
abandon(const Datum *run)
{
	CatalogScan row;

	if (catalog_find(&row, "query_catalog", NULL, local_id(run)))
		query_remove(&row);
	catalog_end(&row);
}

void
adopt_waiting(const HubLink *link, int64 layout)
{
	CatalogScan scan;

	catalog_scan(&scan, "shared_query", "shared_query_layout", NULL);
	catalog_where(&scan, RUN_LAYOUT, BTGreaterStrategyNumber, F_INT8GT,
				  Int64GetDatum(link->layout));
	catalog_where(&scan, RUN_LAYOUT, BTLessEqualStrategyNumber, F_INT8LE, Int64GetDatum(layout));
	while (catalog_next(&scan))
		adopt(scan.values);
	catalog_end(&scan);
}

Datum
tornado_adopt_query(PG_FUNCTION_ARGS)
{
	const TriggerData *trigger = (const TriggerData *) fcinfo->context;
	Datum run[RUN_COLUMNS];
	bool nulls[RUN_COLUMNS];

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_FOR_ROW(trigger->tg_event) ||
		RelationGetRelid(trigger->tg_relation) != catalog_relation("shared_query"))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("tornado.adopt_query() must be fired for a row of tornado.shared_query"));
	heap_deform_tuple(trigger->tg_newtuple ? trigger->tg_newtuple : trigger->tg_trigtuple,
					  RelationGetDescr(trigger->tg_relation), run, nulls);
	if (TRIGGER_FIRED_BY_DELETE(trigger->tg_event))
		abandon(run);
	else if (DatumGetInt64(run[RUN_LAYOUT]) <= hub_link_read().layout)
		adopt(run);
	return PointerGetDatum(NULL);
}
