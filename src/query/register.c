/*
 * register.c
 *	  Registers, changes and unregisters queries.
 *
 * A change of the catalog is captured like a row of a stream, and so takes effect in its place
 * among the rows.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "tcop/utility.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "base/compat.h"
#include "base/registry.h"
#include "feed/outbox.h"
#include "feed/status.h"
#include "geo/geo.h"
#include "query/define.h"
#include "query/event_options.h"
#include "query/limits.h"
#include "query/lookup.h"
#include "query/params.h"
#include "query/plan/advice.h"
#include "query/register.h"
#include "query/setting_values.h"
#include "query/suspend.h"
#include "query/waiting.h"
#include "stream/capture.h"

#define LON_LAT 4326

enum
{
	ARG_NAME,
	ARG_QUERY,
	ARG_PARAMS,
	ARG_EMIT,
	ARG_MASTER,
	ARG_CHANNEL,
	ARG_ACTION,
	ARG_TTL,
	ARG_KEEP,
	ARG_REPLACE,
	ARG_KEY /* and the other EventOptions */
};

void (*query_stored_hook)(int64 id, const Shape *shape, bool is_new);

PG_FUNCTION_INFO_V1(tornado_register_query);
PG_FUNCTION_INFO_V1(tornado_set_params);
PG_FUNCTION_INFO_V1(tornado_unregister_query);

static bool
is_lon_lat(Node *operand, List *values)
{
	if (IsA(operand, Param))
		operand = list_nth(values, ((Param *) operand)->paramid - 1);
	if (IsA(operand, Const) && ((Const *) operand)->consttype == geo_geometry_type())
		return !((Const *) operand)->constisnull &&
			   geo_srid(((Const *) operand)->constvalue) == LON_LAT;
	return geo_declared_srid(exprType(operand), exprTypmod(operand)) == LON_LAT;
}

static bool
measures_degrees(Node *node, void *values)
{
	GeoCall call;

	if (node && IsA(node, Query))
		return query_tree_walker((Query *) node, measures_degrees, values, 0);
	if (node && (IsA(node, FuncExpr) || IsA(node, OpExpr)) &&
		(geo_recognise_distance((Expr *) node, &call) ||
		 (geo_recognise((Expr *) node, &call) && call.test == GEO_DWITHIN)) &&
		call.frame == GEO_PLANAR &&
		(is_lon_lat((Node *) call.args[0], values) || is_lon_lat((Node *) call.args[1], values)))
		return true;
	return expression_tree_walker(node, measures_degrees, values);
}

static void
advise(const text *name, const ShapePlan *plan, const Lifted *lifted)
{
	if (plan->general)
		ereport(
			NOTICE, errmsg("query \"%s\" runs with the strategy general", text_to_cstring(name)),
			errdetail("%s", plan->general),
			plan->shape->changes ||
					survey_master_use(plan->survey, plan->shape->masters) != USE_WHOLE
				? errhint("PostgreSQL's executor runs it in each round in which its tables change.")
				: errhint(
					  "PostgreSQL's executor reads its masters whole in each round.  If it joins streams, naming one as master may avoid that."));
	else
		advise_of_joins(text_to_cstring(name), plan, lifted->values);
	setting_values_advise(text_to_cstring(name), plan->shape);
	if (plan->survey->unsteady)
		advise_of_waiting(text_to_cstring(name), plan->shape);
	if (measures_degrees((Node *) lifted->query, lifted->values))
		ereport(NOTICE,
				errmsg("query \"%s\" measures a distance in degrees", text_to_cstring(name)),
				errdetail("PostGIS measures geometry in SRID 4326 in its own units."),
				errhint("For metres, cast to geography or use tornado.within_distance()."));
}

void
query_store(CatalogScan *row, const ShapePlan *plan, const Lifted *lifted)
{
	Relation catalog = table_open(RelationGetRelid(row->table), RowExclusiveLock);
	int64 old_shape = row->tuple ? DatumGetInt64(row->values[QUERY_SHAPE]) : 0;
	HeapTuple tuple;

	row->values[QUERY_SHAPE] = Int64GetDatum(plan->shape->id);
	row->values[QUERY_CHANGES] = BoolGetDatum(plan->shape->changes);
	row->values[QUERY_SHARDED] = BoolGetDatum(plan->shape->sharded);
	row->values[QUERY_ARGUMENTS] = catalog_text_array(arguments_to_text(lifted->values));
	tuple = heap_form_tuple(RelationGetDescr(catalog), row->values, row->nulls);
	capture_query(catalog, row->tuple, tuple);
	if (row->tuple)
		CatalogTupleUpdate(catalog, &row->tuple->t_self, tuple);
	else
		CatalogTupleInsert(catalog, tuple);
	table_close(catalog, NoLock);
	CommandCounterIncrement();
	if (query_stored_hook)
		query_stored_hook(DatumGetInt64(row->values[QUERY_ID]), plan->shape, !row->tuple);
	if (!old_shape || old_shape == plan->shape->id)
		return;
	suspend_note_departure(old_shape, DatumGetTextPP(row->values[QUERY_NAME]));
	(void) shape_release(old_shape);
}

static Emit
emit_argument(FunctionCallInfo fcinfo)
{
	const char *emit;

	if (PG_ARGISNULL(ARG_EMIT))
		return EMIT_DEFAULT;
	emit = text_to_cstring(PG_GETARG_TEXT_PP(ARG_EMIT));
	if (strcmp(emit, "matches") != 0 && strcmp(emit, "changes") != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown emit \"%s\"", emit),
				errhint("A query emits 'matches' or 'changes'."));
	return emit[0] == 'm' ? EMIT_MATCHES : EMIT_CHANGES;
}

static ActionKind
action_argument(FunctionCallInfo fcinfo)
{
	const char *action;

	if (PG_ARGISNULL(ARG_ACTION))
		return ACTION_NONE;
	action = text_to_cstring(PG_GETARG_TEXT_PP(ARG_ACTION));
	if (strcmp(action, "activate") != 0 && strcmp(action, "deactivate") != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown action \"%s\"", action),
				errhint("A query can 'activate' or 'deactivate' sources."));
	return action[0] == 'a' ? ACTION_ACTIVATE : ACTION_DEACTIVATE;
}

static List *
master_argument(FunctionCallInfo fcinfo)
{
	List *masters;

	if (PG_ARGISNULL(ARG_MASTER))
		return NIL;
	masters = array_contains_nulls(PG_GETARG_ARRAYTYPE_P(ARG_MASTER))
				  ? NIL
				  : catalog_regclass_list(PG_GETARG_DATUM(ARG_MASTER));
	if (!masters)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("master must name one stream or more, and no null"),
				errhint("Leave it out to make every stream of the query a master."));
	return masters;
}

/* Microseconds; for NULL, for ever. */
static int64
duration_or_forever(FunctionCallInfo fcinfo, int number, const char *name)
{
	return PG_ARGISNULL(number) ? PG_INT64_MAX
								: duration_argument(PG_GETARG_INTERVAL_P(number), name);
}

/* Of the call as it was written, so that it is known after set_params(), a rename or a dump. */
static int64
call_signature(FunctionCallInfo fcinfo, const Request *request, Jsonb *params,
			   const EventOptions *events)
{
	const text *query = PG_GETARG_TEXT_PP(ARG_QUERY);
	StringInfoData call;
	ListCell *cell;

	initStringInfo(&call);
	appendBinaryStringInfo(&call, VARDATA_ANY(query), (int) VARSIZE_ANY_EXHDR(query));
	appendStringInfo(
		&call, "\n%d %d " INT64_FORMAT " " INT64_FORMAT " %s\n", request->emit, request->action,
		duration_or_forever(fcinfo, ARG_TTL, "ttl"), duration_or_forever(fcinfo, ARG_KEEP, "keep"),
		PG_ARGISNULL(ARG_CHANNEL) ? "" : text_to_cstring(PG_GETARG_TEXT_PP(ARG_CHANNEL)));
	(void) JsonbToCString(&call, &params->root, 16);
	foreach(cell, request->masters)
		appendStringInfoString(&call, catalog_qualified_name(lfirst_oid(cell)));
	event_options_describe(events, &call);
	return (int64) hash_bytes_extended((const unsigned char *) call.data, call.len, 0);
}

/* Anyone can listen on a channel whose name they know. */
static Datum
secret_channel(void)
{
	char random[16];
	char hex[2 * sizeof(random) + 1] = {0};

	if (!pg_strong_random(random, sizeof(random)))
		ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR),
				errmsg("could not generate a channel name"));
	(void) hex_encode(random, sizeof(random), hex);
	return CStringGetTextDatum(psprintf("tornado_%s", hex));
}

/* Fill in what the call says of the query itself, for a new row or a replacement. */
static void
describe_query(FunctionCallInfo fcinfo, CatalogScan *row, Jsonb *params, int64 signature)
{
	int64 ttl = duration_or_forever(fcinfo, ARG_TTL, "ttl");

	if (!row->tuple)
	{
		row->values[QUERY_ID] = Int64GetDatum(catalog_next_id());
		row->values[QUERY_VERSION] = Int32GetDatum(0);
		row->values[QUERY_NAME] = PointerGetDatum(PG_GETARG_TEXT_PP(ARG_NAME));
	}
	if (!PG_ARGISNULL(ARG_CHANNEL))
		row->values[QUERY_CHANNEL] = PointerGetDatum(PG_GETARG_TEXT_PP(ARG_CHANNEL));
	else if (!row->tuple)
		row->values[QUERY_CHANNEL] = secret_channel();
	memset(row->nulls, 0, sizeof(row->nulls));
	row->values[QUERY_VERSION] = Int32GetDatum(DatumGetInt32(row->values[QUERY_VERSION]) + 1);
	row->values[QUERY_KEEP] = Int64GetDatum(duration_or_forever(fcinfo, ARG_KEEP, "keep"));
	row->values[QUERY_EXPIRES] = TimestampTzGetDatum(time_after(GetCurrentTimestamp(), ttl));
	row->nulls[QUERY_EXPIRES] = ttl == PG_INT64_MAX;
	row->values[QUERY_SIGNATURE] = Int64GetDatum(signature);
	row->values[QUERY_TEXT] = PointerGetDatum(PG_GETARG_TEXT_PP(ARG_QUERY));
	row->values[QUERY_PARAMS] = JsonbPGetDatum(params);
}

static void
check_registration(FunctionCallInfo fcinfo)
{
	require_argument(fcinfo, ARG_NAME, "name");
	require_argument(fcinfo, ARG_QUERY, "query");
	registry_require_workers();
	PreventCommandIfReadOnly("register_query()");
	require_name_length(PG_GETARG_TEXT_PP(ARG_NAME), "query name", MAX_QUERY_NAME_BYTES);
	if (!PG_ARGISNULL(ARG_CHANNEL))
		require_name_length(PG_GETARG_TEXT_PP(ARG_CHANNEL), "channel name", NAMEDATALEN - 1);
}

/* Repeating a registration does nothing, which would hide that the query has failed or expired. */
static void
warn_if_ended(const text *name, const CatalogScan *row)
{
	Status status = status_read(DatumGetInt64(row->values[QUERY_ID]), NULL);

	if (status.ended_version >= DatumGetInt32(row->values[QUERY_VERSION]))
		ereport(
			WARNING,
			errmsg("query \"%s\" already exists, and has %s", text_to_cstring(name), status.reason),
			errhint("Pass replace => true to start it again."));
}

/* A query that someone else replaces stays its owner's, and must do with the owner's privileges. */
Datum
tornado_register_query(PG_FUNCTION_ARGS)
{
	Request request = {0};
	const text *name;
	Jsonb *params;
	EventOptions events;
	int64 signature;
	CatalogScan row;
	text *channel;

	check_registration(fcinfo);
	name = PG_GETARG_TEXT_PP(ARG_NAME);
	params = params_argument(fcinfo, ARG_PARAMS);
	request.emit = emit_argument(fcinfo);
	request.action = action_argument(fcinfo);
	request.masters = master_argument(fcinfo);
	events = event_options_of_call(fcinfo, ARG_KEY);
	signature = call_signature(fcinfo, &request, params, &events);

	query_claim_name(name);
	if (!query_open(&row, name, true) || PG_GETARG_FLAG(ARG_REPLACE))
	{
		Caller caller = act_as(
			row.tuple ? shape_owner(DatumGetInt64(row.values[QUERY_SHAPE])) : GetUserId(), NIL);
		Parsed parsed = parse_select(text_to_cstring(PG_GETARG_TEXT_PP(ARG_QUERY)), params);
		const ShapePlan *plan;

		if (!row.tuple)
			limits_check_count();
		request.lifted = lift_constants(&parsed);
		request.settings = define_settings(request.lifted.query);
		event_options_apply(&events, &request);
		plan = define_and_store(&request);
		stop_acting(&caller);
		advise(name, plan, &request.lifted);
		describe_query(fcinfo, &row, params, signature);
		event_options_store(&events, &row);
		query_store(&row, plan, &request.lifted);
	}
	else if (DatumGetInt64(row.values[QUERY_SIGNATURE]) != signature)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("query \"%s\" already exists, with other arguments", text_to_cstring(name)),
				errhint("Pass replace => true to change it."));
	else
	{
		const Shape *shape = shape_load(DatumGetInt64(row.values[QUERY_SHAPE]));

		if (shape)
			setting_values_compare(text_to_cstring(name), shape);
		warn_if_ended(name, &row);
	}
	channel = DatumGetTextPCopy(row.values[QUERY_CHANNEL]);
	catalog_end(&row);
	query_release_name(name);
	PG_RETURN_TEXT_P(channel);
}

/* Of the first member of params that is not among the names of the query's parameters. */
static void
advise_of_unused(const text *query, Jsonb *params, List *names)
{
	JsonbIterator *iterator = JsonbIteratorInit(&params->root);
	JsonbIteratorToken token;
	JsonbValue value;
	List *known = NIL;
	StringInfoData list;
	ListCell *cell;

	foreach(cell, names)
		known = list_append_unique(known, makeString(lfirst(cell)));
	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
	{
		char *key = token == WJB_KEY ? pnstrdup(value.val.string.val, value.val.string.len) : NULL;

		if (!key || list_member(known, makeString(key)))
			continue;
		initStringInfo(&list);
		foreach(cell, known)
			appendStringInfo(&list, "%s\"%s\"", list.len ? ", " : "", strVal(lfirst(cell)));
		ereport(NOTICE, errcode(ERRCODE_UNDEFINED_PARAMETER),
				errmsg("query \"%s\" has no parameter @%s", text_to_cstring(query), key),
				known ? errhint("The keys that it uses are %s.", list.data)
					  : errhint("To change a constant, register it with replace => true."));
		return;
	}
}

Datum
tornado_set_params(PG_FUNCTION_ARGS)
{
	Jsonb *params = params_argument(fcinfo, 1);
	const Shape *shape;
	const ShapePlan *plan;
	Request request;
	CatalogScan row;
	Caller caller;
	Datum merged;

	require_argument(fcinfo, 0, "name");
	registry_require_workers();
	PreventCommandIfReadOnly("set_params()");
	if (!query_open(&row, PG_GETARG_TEXT_PP(0), true))
		query_report_missing(PG_GETARG_TEXT_PP(0));
	shape = query_shape(&row);

	merged = DirectFunctionCall2(jsonb_concat, row.values[QUERY_PARAMS], JsonbPGetDatum(params));
	limits_check_length("", DatumGetJsonbP(merged));
	caller = act_as(shape->owner, shape->settings);
	request = request_like(shape, params_apply(shape, &row, params, DatumGetJsonbP(merged)));
	plan = define_and_store(&request);
	stop_acting(&caller);

	advise_of_unused(PG_GETARG_TEXT_PP(0), params, request.lifted.names);
	row.values[QUERY_PARAMS] = merged;
	query_store(&row, plan, &request.lifted);
	catalog_end(&row);
	PG_RETURN_VOID();
}

/* Its feed stays readable, so that a client that polls gets to its end. */
static void
remove_query(CatalogScan *row)
{
	Oid owner = shape_owner(DatumGetInt64(row->values[QUERY_SHAPE]));
	const char *owner_name = GetUserNameFromId(owner, true);
	Datum values[RETIRED_COLUMNS];
	bool nulls[RETIRED_COLUMNS] = {0};

	values[RETIRED_ID] = row->values[QUERY_ID];
	values[RETIRED_NAME] = row->values[QUERY_NAME];
	values[RETIRED_OWNER] = ObjectIdGetDatum(owner);
	values[RETIRED_OWNER_NAME] = CStringGetTextDatum(owner_name ? owner_name : "");
	values[RETIRED_KEY] = row->values[QUERY_KEY];
	nulls[RETIRED_KEY] = row->nulls[QUERY_KEY];
	if (!query_is_hubs(DatumGetInt64(row->values[QUERY_ID])))
		catalog_insert("retired_query", values, nulls);
	capture_query(row->table, row->tuple, NULL);
	catalog_delete(row);
}

void
query_remove(CatalogScan *row)
{
	remove_query(row);
	(void) shape_release(DatumGetInt64(row->values[QUERY_SHAPE]));
}

Datum
tornado_unregister_query(PG_FUNCTION_ARGS)
{
	CatalogScan row;

	require_argument(fcinfo, 0, "name");
	PreventCommandIfReadOnly("unregister_query()");
	if (query_open(&row, PG_GETARG_TEXT_PP(0), true))
		query_remove(&row);
	else if (!PG_GETARG_FLAG(1))
		query_report_missing(PG_GETARG_TEXT_PP(0));
	catalog_end(&row);
	PG_RETURN_VOID();
}

void
unregister_shape(int64 id)
{
	CatalogScan scan;

	catalog_scan(&scan, "query_catalog", "query_catalog_shape", NULL);
	catalog_where(&scan, QUERY_SHAPE, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(id));
	while (catalog_next(&scan))
		if (catalog_lock(&scan))
			remove_query(&scan);
	catalog_end(&scan);
	(void) shape_release(id);
}
