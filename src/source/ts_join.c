/*
 * ts_join.c
 *	  TS JOIN: reads the source or stream, and the columns, that a row's values name.
 *
 * The names are looked up, and only what is found goes into the SELECT.  That runs as the caller
 * and under the caller's snapshot, like a subquery.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/varlena.h"

#include "base/arguments.h"
#include "base/catalog.h"
#include "base/compat.h"
#include "base/execute.h"
#include "net/options.h"
#include "source/columns.h"
#include "source/source.h"
#include "stream/views.h"

/* For each call site.  Sources that share a table share a plan. */
#define MAX_PLANS 1000

enum
{
	ARG_SOURCE,
	ARG_ATTRIBUTES,
	ARG_WITHIN,
	ARG_NEWEST,
	ARG_COUNT
};

typedef struct KeptSelect
{
	char *text;
	PlannedStmt *plan;
} KeptSelect;

/* The SELECT has the call's arguments as its parameters. */
static const Oid argument_types[ARG_COUNT] = {TEXTOID, TEXTARRAYOID, INTERVALOID, INT4OID};

PG_FUNCTION_INFO_V1(tornado_ts_join);

/* The name as it is, or as SQL would read it. */
static Stream *
stream_named(const char *name)
{
	Oid relation = strlen(name) < NAMEDATALEN ? RelnameGetRelid(name) : InvalidOid;
	Stream *stream = OidIsValid(relation) ? stream_find(relation) : NULL;
	List *parts;

	if (stream || !SplitIdentifierString(pstrdup(name), '.', &parts))
		return stream;
	if (list_length(parts) == 1)
		relation = RelnameGetRelid(linitial(parts));
	else if (list_length(parts) == 2)
		relation = get_relname_relid(lsecond(parts), get_namespace_oid(linitial(parts), true));
	return OidIsValid(relation) ? stream_find(relation) : NULL;
}

static void
append_columns(StringInfo select, Relation table, List *attributes, TupleDesc wanted)
{
	if (list_length(attributes) != wanted->natts)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("ts_join() was given %d attributes, but its column list has %d",
					   list_length(attributes), wanted->natts));
	for (int i = 0; i < wanted->natts; i++)
	{
		const char *name = list_nth(attributes, i);
		Form_pg_attribute output = TupleDescAttr(wanted, i);

		if (!name)
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("attribute name must not be null"));
		appendStringInfo(
			select, "%ss.%s::%s", i > 0 ? ", " : "", column_quoted(column_require(table, name)),
			format_type_extended(output->atttypid, output->atttypmod,
								 FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
	}
}

static void
append_window(StringInfo select, const Stream *stream)
{
	if (!stream->time.attnum)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream %s has no time column", catalog_qualified_name(stream->relation)),
				errhint("Name one in tornado.create_stream(), or leave out \"within\"."));
	appendStringInfo(select,
					 " AND s.%s OPERATOR(pg_catalog.>) (SELECT (tornado.clock(%u::pg_catalog.oid) "
					 "OPERATOR(pg_catalog.-) $3)%s)",
					 quoted_column(stream, &stream->time), stream->relation,
					 stream->time.base_type == TIMESTAMPOID ? " AT TIME ZONE 'UTC'" : "");
}

/* Without a key, rows of one time come as they are stored: their text could be a whole video. */
static void
append_newest(StringInfo select, const Stream *stream, Relation table)
{
	appendStringInfoString(select, " ORDER BY ");
	if (OidIsValid(relation_primary_key(table)))
		appendStringInfoString(select, row_order(stream, " DESC"));
	else if (stream->time.attnum)
		appendStringInfo(select, "s.%s DESC, s.ctid DESC", quoted_column(stream, &stream->time));
	else
		appendStringInfoString(select, "s.ctid DESC");
	appendStringInfoString(select, " LIMIT $4");
}

static char *
select_text(FunctionCallInfo fcinfo, TupleDesc wanted)
{
	const char *name = text_to_cstring(PG_GETARG_TEXT_PP(ARG_SOURCE));
	const DataSource *source = source_named(name);
	const Stream *stream = source ? stream_get(source->target) : stream_named(name);
	const char *source_column = source ? option_text(source->options, "source_column", NULL) : NULL;
	StringInfoData select;
	Relation table;

	if (!stream)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("\"%s\" is neither a source nor a stream", name),
				errhint("The views tornado.sources and tornado.streams list them."));
	table = table_open(stream->relation, AccessShareLock);
	initStringInfo(&select);
	appendStringInfoString(&select, "SELECT ");
	append_columns(&select, table, catalog_text_list(PG_GETARG_DATUM(ARG_ATTRIBUTES)), wanted);
	appendStringInfo(&select, " FROM %s s WHERE true", catalog_qualified_name(stream->relation));
	if (source_column)
		appendStringInfo(&select, " AND s.%s OPERATOR(pg_catalog.=) $1",
						 column_quoted(column_require(table, source_column)));
	if (!PG_ARGISNULL(ARG_WITHIN))
		append_window(&select, stream);
	if (!PG_ARGISNULL(ARG_NEWEST))
		append_newest(&select, stream, table);
	table_close(table, NoLock);
	return select.data;
}

/* A kept plan lasts as long as the calling query, and so as its locks.  It suits any values. */
static PlannedStmt *
find_plan(FmgrInfo *site, const char *text, ParamListInfo estimates)
{
	bool keeps = list_length(site->fn_extra) < MAX_PLANS;
	MemoryContext caller;
	PlannedStmt *plan;
	List *queries;
	ListCell *cell;

	foreach(cell, (List *) site->fn_extra)
		if (strcmp(((KeptSelect *) lfirst(cell))->text, text) == 0)
			return ((KeptSelect *) lfirst(cell))->plan;
	queries = pg_analyze_and_rewrite_fixedparams(linitial(pg_parse_query(text)), text,
												 argument_types, ARG_COUNT, NULL);
	plan = pg_plan_query(linitial(queries), text, 0, estimates);
	if (keeps)
	{
		KeptSelect *kept;

		caller = MemoryContextSwitchTo(site->fn_mcxt);
		kept = palloc(sizeof(KeptSelect));
		*kept = (KeptSelect){pstrdup(text), copyObjectImpl(plan)};
		site->fn_extra = lappend(site->fn_extra, kept);
		MemoryContextSwitchTo(caller);
	}
	return plan;
}

Datum
tornado_ts_join(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ParamListInfo params = makeParamList(ARG_COUNT);

	if (result && IsA(result, ReturnSetInfo) && !result->expectedDesc)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("ts_join() needs a column list"),
				errhint("Call it in FROM, as in tornado.ts_join(...) AS v(frame bytea)."));
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	if (PG_ARGISNULL(ARG_SOURCE) || PG_ARGISNULL(ARG_ATTRIBUTES))
		return (Datum) 0;
	if (!PG_ARGISNULL(ARG_WITHIN))
		(void) duration_argument(PG_GETARG_INTERVAL_P(ARG_WITHIN), "within");
	if (!PG_ARGISNULL(ARG_NEWEST) && PG_GETARG_INT32(ARG_NEWEST) < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("argument \"newest\" must not be negative"));
	for (int i = 0; i < ARG_COUNT; i++)
		params->params[i] =
			(ParamExternData){PG_GETARG_DATUM(i), PG_ARGISNULL(i), 0, argument_types[i]};
	execute_select(find_plan(fcinfo->flinfo, select_text(fcinfo, result->setDesc), params), params,
				   NULL, receive_into_set, result);
	return (Datum) 0;
}
