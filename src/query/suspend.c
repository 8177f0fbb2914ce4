/*
 * suspend.c
 *	  Has queries let go of a table for part of a transaction, so that it can be altered.
 *
 * What stands in the way of ALTER TABLE is a shape's function.  Suspending prints its SELECT and
 * drops the function; resuming parses that text and creates the function again under the same id.
 * No other transaction sees the gap, and the rows of the queries do not change.  So the workers
 * find only that a definition has changed, as when a view is replaced.
 *
 * The lists here only grow.  Each entry has the id of the subtransaction that made it, and no
 * longer counts once that has rolled back.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/ruleutils.h"

#include "base/arguments.h"
#include "base/attempt.h"
#include "base/compat.h"
#include "query/blockers.h"
#include "query/define.h"
#include "query/register.h"
#include "query/stranded.h"
#include "query/suspend.h"

typedef struct Suspended
{
	TransactionId since;
	const Shape *shape;
	char *text;
	List *relations; /* that it reads */
} Suspended;

/* A call of suspend_queries(). */
typedef struct Hold
{
	TransactionId since;
	TransactionId until;
	List *relations; /* the table, and then its partitions */
	char *name;		 /* by which a table that takes its place is known */
} Hold;

/* In TopTransactionContext. */
static List *suspensions;
static List *holds;

PG_FUNCTION_INFO_V1(tornado_suspend_queries);
PG_FUNCTION_INFO_V1(tornado_resume_queries);

static bool
overlap(const List *a, const List *b)
{
	return list_length(list_difference_oid(a, b)) < list_length(a);
}

/* The Suspended that still wait.  Of several for one shape, the first in the list is the latest. */
static List *
waiting_shapes(void)
{
	List *waiting = NIL;
	ListCell *cell;

	foreach(cell, suspensions)
	{
		Suspended *suspended = lfirst(cell);
		bool waits = TransactionIdIsCurrentTransactionId(suspended->since) &&
					 !OidIsValid(shape_function(suspended->shape->id)) &&
					 catalog_shape_has_queries(suspended->shape->id);

		for (int i = 0; waits && i < list_length(waiting); i++)
			waits = ((Suspended *) list_nth(waiting, i))->shape->id != suspended->shape->id;
		if (waits)
			waiting = lappend(waiting, suspended);
	}
	return waiting;
}

static bool
is_held(const Suspended *suspended)
{
	ListCell *cell;

	foreach(cell, holds)
	{
		const Hold *hold = lfirst(cell);

		if (TransactionIdIsCurrentTransactionId(hold->since) &&
			!TransactionIdIsCurrentTransactionId(hold->until) &&
			overlap(hold->relations, suspended->relations))
			return true;
	}
	return false;
}

static void
scan_queries(CatalogScan *scan, const Shape *shape)
{
	catalog_scan(scan, "query_catalog", "query_catalog_shape", NULL);
	catalog_where(scan, QUERY_SHAPE, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(shape->id));
}

static int64
count_queries(const Shape *shape)
{
	CatalogScan scan;
	int64 count = 0;

	scan_queries(&scan, shape);
	while (catalog_next(&scan))
		count++;
	catalog_end(&scan);
	return count;
}

static List *
relations_read(const Shape *shape)
{
	return list_concat_unique_oid(blockers_relations_of(shape->function), shape->followed);
}

static void
suspend_shape(int64 id)
{
	MemoryContext context = MemoryContextSwitchTo(TopTransactionContext);
	Suspended *suspended = palloc(sizeof(Suspended));
	const Shape *shape = shape_lock_alone(id) ? shape_load(id) : NULL;

	if (shape && shape->sharded)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot suspend %s, which the nodes run", blockers_describe(id)),
				errhint("Unregister it, and register it again after the change."));
	if (shape)
	{
		Caller caller = act_as(shape->owner, shape->settings);

		*suspended = (Suspended){GetCurrentTransactionId(), shape,
								 pg_get_querydef(copyObjectImpl(shape->query), false),
								 relations_read(shape)};
		stop_acting(&caller);
		suspensions = lcons(suspended, suspensions);
	}
	MemoryContextSwitchTo(context);
	if (shape)
		shape_drop_function(id);
}

/* If all streams were masters they all are again, even one that is a new table by now. */
static Request
request_again(const Shape *shape, const Parsed *parsed)
{
	Request request = request_like(shape, (Lifted){parsed->query});

	if (equal(shape->masters, shape->streams))
		request.masters = NIL;
	return request;
}

/* Parse the shape's text with $1, $2, ... of the types that they had. */
static void
restore_shape(void *arg)
{
	const Suspended *suspended = arg;
	const Shape *shape = suspended->shape;
	Caller caller = act_as(shape->owner, shape->settings);
	Parsed parsed = parse_with_types(suspended->text, shape->types);
	Request request = request_again(shape, &parsed);
	ListCell *cell;

	request.lifted.names = shape->names;
	foreach(cell, shape->types)
		request.lifted.values =
			lappend(request.lifted.values, makeNullConst(lfirst_oid(cell), -1, InvalidOid));
	define_in_place(&request, shape->id);
	stop_acting(&caller);
}

/* Give the query at hand the shape that registering its text would give it now. */
static void
register_again(const Shape *shape, CatalogScan *row)
{
	Caller caller = act_as(shape->owner, shape->settings);
	Parsed parsed = parse_select(TextDatumGetCString(row->values[QUERY_TEXT]),
								 DatumGetJsonbP(row->values[QUERY_PARAMS]));
	Request request = request_again(shape, &parsed);
	const ShapePlan *plan;

	request.lifted = lift_constants(&parsed);
	plan = define_and_store(&request);
	stop_acting(&caller);
	query_store(row, plan, &request.lifted);
}

typedef struct Retry
{
	const Shape *shape;
	char name[MAX_QUERY_NAME_BYTES + 1]; /* of the query at hand */
} Retry;

static void
register_all_again(void *arg)
{
	Retry *retry = arg;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tornado resuming", ALLOCSET_DEFAULT_SIZES);
	CatalogScan scan;

	scan_queries(&scan, retry->shape);
	while (catalog_next(&scan))
	{
		MemoryContext caller;

		if (!catalog_lock(&scan))
			continue;
		caller = MemoryContextSwitchTo(scratch);
		strlcpy(retry->name, catalog_get_text(&scan, QUERY_NAME), sizeof(retry->name));
		register_again(retry->shape, &scan);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	catalog_end(&scan);
	MemoryContextDelete(scratch);
}

/*
 * A shape has its constants' types and the columns of SELECT * built in.  If it no longer fits, the
 * text of its queries still may, as status = 'open' does when the column has become an enum.
 */
static void
resume_shape(const Suspended *suspended)
{
	Retry retry = {suspended->shape};
	ErrorData *error = attempt(restore_shape, unconstify(Suspended *, suspended));

	if (!error)
	{
		CommandCounterIncrement();
		stranded_check_columns(suspended->shape);
		return;
	}
	error = attempt(register_all_again, &retry);
	if (error && error->sqlerrcode == ERRCODE_OBJECT_IN_USE)
		ReThrowError(error);
	if (error)
		ereport(ERROR, errcode(error->sqlerrcode),
				errmsg("query \"%s\" no longer fits: %s", retry.name, error->message),
				errhint("Between tornado.suspend_queries() and tornado.resume_queries(), "
						"unregister it, or register it with replace => true."));
}

/* The shape has no function that could be kept for the rows that wait, as a retired one's is. */
void
suspend_note_departure(int64 shape, const text *query)
{
	ListCell *cell;

	foreach(cell, suspensions)
	{
		const Suspended *suspended = lfirst(cell);

		if (suspended->shape->id == shape && TransactionIdIsCurrentTransactionId(suspended->since))
		{
			if (!OidIsValid(shape_function(shape)) && !catalog_shape_has_queries(shape))
				stranded_check_rows(suspended->shape, text_to_cstring(query));
			return;
		}
	}
}

void
suspend_outwait(Shape *shape)
{
	while (OidIsValid(shape->function))
	{
		const Shape *fresh;
		MemoryContext caller;
		ListCell *cell;

		foreach(cell, blockers_relations_of(shape->function))
			LockRelationOid(lfirst_oid(cell), AccessShareLock);
		AcceptInvalidationMessages();
		if (shape_function(shape->id) == shape->function)
			return;
		caller = MemoryContextSwitchTo(GetMemoryChunkContext(shape));
		fresh = shape_load(shape->id);
		MemoryContextSwitchTo(caller);
		if (!fresh)
			return;
		*shape = *fresh;
	}
}

static Oid
owned_relation_argument(FunctionCallInfo fcinfo, const char *function)
{
	Oid relation;

	require_argument(fcinfo, 0, "relation");
	PreventCommandIfReadOnly(function);
	relation = PG_GETARG_OID(0);
	if (!get_rel_name(relation))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relation));
	if (!has_privs_of_role(GetUserId(), relation_owner(relation)))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(relation));
	return relation;
}

/* The Shapes that read one of these relations and are not suspended. */
static List *
shapes_reading(const List *relations)
{
	List *shapes = NIL;
	CatalogScan scan;

	catalog_scan(&scan, "shape_catalog", NULL, NULL);
	while (catalog_next(&scan))
	{
		Shape *shape = shape_load(DatumGetInt64(scan.values[SHAPE_ID]));

		if (shape && OidIsValid(shape->function) && overlap(relations_read(shape), relations))
			shapes = lappend(shapes, shape);
	}
	catalog_end(&scan);
	return shapes;
}

Datum
tornado_suspend_queries(PG_FUNCTION_ARGS)
{
	Oid relation = owned_relation_argument(fcinfo, "suspend_queries()");
	MemoryContext caller;
	Hold *hold;
	List *shapes;
	int64 count = 0;
	ListCell *cell;

	/* Writers wait from here on.  The workers may still read, to work off the backlog. */
	LockRelationOid(relation, ShareRowExclusiveLock);
	caller = MemoryContextSwitchTo(TopTransactionContext);
	hold = palloc(sizeof(Hold));
	*hold = (Hold){GetCurrentTransactionId(), InvalidTransactionId,
				   find_all_inheritors(relation, ShareRowExclusiveLock, NULL),
				   catalog_qualified_name(relation)};
	holds = lappend(holds, hold);
	MemoryContextSwitchTo(caller);

	shapes = shapes_reading(hold->relations);
	if (shapes)
		stranded_await(relation);
	foreach(cell, shapes)
		suspend_shape(((Shape *) lfirst(cell))->id);
	foreach(cell, waiting_shapes())
		if (overlap(((Suspended *) lfirst(cell))->relations, hold->relations))
			count += count_queries(((Suspended *) lfirst(cell))->shape);
	PG_RETURN_INT64(count);
}

Datum
tornado_resume_queries(PG_FUNCTION_ARGS)
{
	Oid relation = owned_relation_argument(fcinfo, "resume_queries()");
	const char *name = catalog_qualified_name(relation);
	int64 count = 0;
	ListCell *cell;

	foreach(cell, holds)
	{
		Hold *hold = lfirst(cell);

		if (!TransactionIdIsCurrentTransactionId(hold->until) &&
			(linitial_oid(hold->relations) == relation || strcmp(hold->name, name) == 0))
			hold->until = GetCurrentTransactionId();
	}
	foreach(cell, waiting_shapes())
	{
		const Suspended *suspended = lfirst(cell);

		if (is_held(suspended))
			continue;
		count += count_queries(suspended->shape);
		resume_shape(suspended);
	}
	PG_RETURN_INT64(count);
}

static void
on_transaction(XactEvent event, void *arg)
{
	List *waiting = NIL;

	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		waiting = suspensions && OidIsValid(catalog_extension()) ? waiting_shapes() : NIL;
	else
		suspensions = holds = NIL;
	if (waiting)
		ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_TERMINATION),
				errmsg("cannot commit without resuming %s",
					   blockers_describe(((Suspended *) linitial(waiting))->shape->id)),
				errhint("Call tornado.suspend_queries() and tornado.resume_queries() in one "
						"transaction."));
}

void
suspend_install(void)
{
	RegisterXactCallback(on_transaction, NULL);
}
