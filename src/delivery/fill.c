/*
 * fill.c
 *	  Gives a materialized answer its first rows.
 *
 * They must be those that the feed has announced, which are known only by their JSON.  So if that
 * can have lost anything, the SELECT is run once for the exact values of the rows that it still
 *has.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/execute.h"
#include "delivery/fill.h"
#include "delivery/route.h"
#include "delivery/table.h"
#include "event/answer.h"
#include "feed/json.h"
#include "query/params.h"

#define PORTION_BYTES ((Size) 8 * 1024 * 1024)

typedef struct Json
{
	const char *data;
	int length;
} Json;

typedef struct ExactRow
{
	Json json;
	const char *exact;
	int exact_length;
	char status;
} ExactRow;

#define SH_PREFIX exact_rows
#define SH_ELEMENT_TYPE ExactRow
#define SH_KEY_TYPE Json
#define SH_KEY json
#define SH_HASH_KEY(table, key) hash_bytes((const unsigned char *) (key).data, (key).length)
#define SH_EQUAL(table, a, b)                                                                      \
	((a).length == (b).length && memcmp((a).data, (b).data, (a).length) == 0)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef struct Filling
{
	const Consumer *sink;
	const Origin *query;
	RowWriter *writer;
	exact_rows_hash *exact_rows; /* only those of which the JSON has lost something */
	MemoryContext portion;
	List *deliveries;
	Size bytes;
} Filling;

static bool
may_lose_anything(const Shape *shape)
{
	ListCell *cell;

	foreach(cell, shape->query->targetList)
	{
		const TargetEntry *target = lfirst(cell);
		TYPCATEGORY category = TypeCategory(exprType((Node *) target->expr));

		if (!target->resjunk && category != TYPCATEGORY_BOOLEAN &&
			category != TYPCATEGORY_NUMERIC && category != TYPCATEGORY_STRING &&
			category != TYPCATEGORY_DATETIME && category != TYPCATEGORY_ENUM)
			return true;
	}
	return false;
}

static void
note_selected(const Datum *values, const bool *nulls, void *arg)
{
	Filling *filling = arg;
	ExactRow row = {0};
	StringInfoData text;
	ExactRow *stored;
	bool found;

	initStringInfo(&text);
	row_writer_write(filling->writer, &text, values, nulls);
	if (!memchr(text.data, EXACT_SEPARATOR, text.len))
		return;
	row.json = (Json){MemoryContextStrdup(filling->exact_rows->ctx, text.data), text.len};
	row_split_exact(row.json.data, &row.json.length, &row.exact, &row.exact_length);
	stored = exact_rows_insert(filling->exact_rows, row.json, &found);
	stored->exact = row.exact;
	stored->exact_length = row.exact_length;
}

static void
run_select(Filling *filling, const Shape *shape)
{
	ParamListInfo params = makeParamList(list_length(shape->types));
	Identity owner = shape_identity(shape);
	CatalogScan row;
	Caller caller;
	ListCell *cell;

	(void) catalog_find(&row, "query_catalog", NULL, Int64GetDatum(filling->query->id));
	caller = act_as(owner.role, owner.settings);
	foreach(cell, query_arguments(shape, row.values[QUERY_ARGUMENTS]))
	{
		const Const *value = lfirst(cell);

		params->params[foreach_current_index(cell)] = (ParamExternData){
			value->constvalue, value->constisnull, PARAM_FLAG_CONST, value->consttype};
	}
	catalog_end(&row);
	XactReadOnly = true;
	filling->writer = row_writer_create(shape->query->targetList);
	PushActiveSnapshot(GetLatestSnapshot());
	execute_select(pg_plan_query(rewrite_select(shape->query), "", 0, params), params, NULL,
				   note_selected, filling);
	PopActiveSnapshot();
	stop_acting(&caller);
}

/* A continuous query skips a row that raises an error, where the SELECT gives up. */
static void
find_exact_values(Filling *filling, const Shape *shape)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		run_select(filling, shape);
	}
	PG_CATCH();
	{
		ErrorData *error;

		if (ERRCODE_TO_CATEGORY(geterrcode()) == ERRCODE_OPERATOR_INTERVENTION)
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		ereport(NOTICE, errmsg("the first rows of the table may have only the feed's precision"),
				errdetail("Running the query once failed: %s.", error->message));
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
}

static void
write_portion(Filling *filling)
{
	MemoryContext caller = MemoryContextSwitchTo(filling->portion);

	table_append(filling->sink->relation, filling->deliveries);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(filling->portion);
	filling->deliveries = NIL;
	filling->bytes = 0;
}

static void
add_announced(const CountedRow *row, const FeedEntry *add, void *arg)
{
	Filling *filling = arg;
	const ExactRow *selected =
		exact_rows_lookup(filling->exact_rows, (Json){row->data, row->length});
	FeedEntry entry = add ? *add : (FeedEntry){FEED_ADD, row->data, row->length};

	if (selected)
	{
		entry.exact = selected->exact;
		entry.exact_length = selected->exact_length;
	}
	entry.at = GetCurrentStatementStartTimestamp();
	for (int64 i = 0; i < row->count; i++)
	{
		MemoryContext caller = MemoryContextSwitchTo(filling->portion);
		Delivery *delivery = palloc(sizeof(Delivery));

		*delivery = (Delivery){entry, filling->query};
		delivery->entry.data = pnstrdup(entry.data, entry.length);
		if (entry.exact)
			delivery->entry.exact = pnstrdup(entry.exact, entry.exact_length);
		filling->deliveries = lappend(filling->deliveries, delivery);
		filling->bytes += sizeof(Delivery) + feed_line_size(&entry);
		MemoryContextSwitchTo(caller);
		if (filling->bytes >= PORTION_BYTES)
			write_portion(filling);
	}
}

void
fill_table(const Consumer *sink, const Origin *query, const Shape *shape)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado filling", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Filling filling = {
		sink,
		query,
		.exact_rows = exact_rows_create(context, 64, NULL),
		.portion = AllocSetContextCreate(context, "tornado portion", ALLOCSET_DEFAULT_SIZES),
	};
	Snapshot snapshot = route_restart(sink);
	Identity owner = identity_make(GetUserId(), sink->settings);
	Caller session;

	if (!shape->sharded && may_lose_anything(shape))
		find_exact_values(&filling, shape);
	session = act_as(owner.role, owner.settings);
	answer_visit(query->id, snapshot, add_announced, &filling);
	write_portion(&filling);
	stop_acting(&session);
	UnregisterSnapshot(snapshot);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
