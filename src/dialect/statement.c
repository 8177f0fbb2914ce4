/*
 * statement.c
 *	  execute() and translate(), and what stands before a statement's query:
 *
 *		[ REGISTER QUERY name AS | RUN QUERY name AS ] [ MASTER stream, ... ] query [ ; ]
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "executor/tstoreReceiver.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/params.h"
#include "utils/builtins.h"

#include "base/arguments.h"
#include "dialect/names.h"
#include "dialect/rewrite.h"
#include "query/parse.h"
#include "query/survey.h"

typedef struct Statement
{
	bool is_continuous;
	const char *name;	/* NULL if it is to be generated */
	List *masters;		/* OIDs */
	const char *action; /* or NULL */
	bool emits_matches; /* otherwise the default of register_query() holds */
	const char *select;
	Jsonb *params; /* NULL if they are not known */
} Statement;

PG_FUNCTION_INFO_V1(tornado_execute);
PG_FUNCTION_INFO_V1(tornado_translate);

static const Token *
read_heading(Statement *statement, const Token *at)
{
	const char *hint = "Write REGISTER QUERY name AS ..., or RUN QUERY name AS ...";

	if (!is_word(at, "register") && !is_word(at, "run"))
		return at;
	if (!is_word(at + 1, "query"))
		syntax_error(at + 1, hint);
	if (!is_name(at + 2))
		syntax_error(at + 2, hint);
	if (!is_word(at + 3, "as"))
		syntax_error(at + 3, hint);
	statement->is_continuous = is_word(at, "register");
	statement->name = at[2].name;
	return at + 4;
}

static const Token *
read_masters(Statement *statement, const Token *at)
{
	if (!is_word(at, "master"))
		return at;
	do
	{
		Span name = {++at};

		if (!is_name(at))
			syntax_error(at, "MASTER takes the names of streams.");
		at = name.end = skip_name(at);
		statement->masters =
			list_append_unique_oid(statement->masters, named_relation(name, false));
	} while (is_symbol(at, ","));
	return at;
}

static Span
without_semicolon(Span query)
{
	for (const Token *at = query.first; at < query.end; at++)
		if (is_symbol(at, ";") && at + 1 < query.end)
			syntax_error(at + 1, "Pass one statement at a time.");
	return (Span){query.first, is_symbol(query.end - 1, ";") ? query.end - 1 : query.end};
}

static void
rewrite_query(Rewriter *rewriter, const Statement *statement, Span query)
{
	if (statement->action)
		query.first = rewrite_select_block(rewriter, query);
	rewrite_span(rewriter, query);
}

/*
 * The papers run a query anew for each row of its master.  If it aggregates that row, or takes it
 * into a UNION or under a LIMIT, SQL says so with a LATERAL join.
 */
static void
translate_query(Statement *statement, Span query)
{
	const Rewriter fresh = {.is_continuous = statement->is_continuous,
							.masters = statement->masters};
	Rewriter rewriter = fresh;
	Query *analysed;

	rewrite_query(&rewriter, statement, query);
	analysed = resolve_names(&rewriter.draft, statement->params);
	if (list_length(rewriter.triggers) == 1 &&
		survey_master_use(survey_query(analysed), rewriter.triggers) != USE_ALONE)
	{
		Oid master = linitial_oid(rewriter.triggers);

		rewriter = fresh;
		rewriter.trigger_alias = draft_make_alias(&rewriter.draft, "master");
		(void) draft_add(&rewriter.draft, query.first, "SELECT answer.* FROM %s %s, LATERAL (",
						 relation_name(master), rewriter.trigger_alias);
		rewrite_query(&rewriter, statement, query);
		(void) draft_add(&rewriter.draft, query.end, ") answer");
		(void) resolve_names(&rewriter.draft, statement->params);
	}
	statement->emits_matches = rewriter.triggers || statement->action;
	statement->select = draft_render(&rewriter.draft, false);
}

static Statement
read_statement(const char *source, Jsonb *params)
{
	Statement statement = {.params = params};
	Span query = tokens_scan(source);
	const Token *verb = read_masters(&statement, read_heading(&statement, query.first));

	if (is_word(verb, "activate") || is_word(verb, "deactivate"))
		statement.action = verb->name;
	else if (!starts_query(verb) && !is_symbol(verb, "("))
		syntax_error(verb, "A query starts with SELECT, ACTIVATE or DEACTIVATE.");
	if (!statement.name)
		statement.is_continuous = statement.masters || statement.action;
	if (statement.action && !statement.is_continuous)
		syntax_error(verb, "Only a registered query switches sources.  To switch one now, call "
						   "tornado.activate() or tornado.deactivate().");
	translate_query(&statement, without_semicolon((Span){verb, query.end}));
	return statement;
}

/* Dollar quotes keep the query readable. */
static char *
dollar_quoted(const char *text)
{
	char *closed = psprintf("%s$", text);
	char *tag = "$$";

	for (int i = 1; strstr(closed, tag); i++)
	{
		CHECK_FOR_INTERRUPTS();
		tag = psprintf("$q%d$", i);
	}
	return psprintf("%s%s%s", tag, text, tag);
}

/* The arguments of register_query() that follow the name. */
static char *
registration_arguments(const Statement *statement)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfoString(&sql, dollar_quoted(statement->select));
	if (statement->params && JB_ROOT_COUNT(statement->params) > 0)
		appendStringInfo(&sql, ", %s",
						 quote_literal_cstr(JsonbToCString(NULL, &statement->params->root, 64)));
	foreach(cell, statement->masters)
		appendStringInfo(&sql, "%s%s",
						 cell == list_head(statement->masters) ? ", master => ARRAY[" : ", ",
						 quote_literal_cstr(relation_name(lfirst_oid(cell))));
	if (statement->masters)
		appendStringInfoString(&sql, "]::regclass[]");
	if (statement->emits_matches)
		appendStringInfoString(&sql, ", emit => 'matches'");
	if (statement->action)
		appendStringInfo(&sql, ", action => '%s'", statement->action);
	return sql.data;
}

/* A generated name follows from the statement and the role, so that repeating it does nothing. */
static const char *
query_name(const Statement *statement, const char *arguments)
{
	char *call = psprintf("%s %s", GetUserNameFromId(GetUserId(), false), arguments);
	uint64 hash = hash_bytes_extended((const unsigned char *) call, (int) strlen(call), 0);

	if (statement->name)
		return statement->name;
	return psprintf("%s_%016llx", statement->action ? statement->action : "query",
					(unsigned long long) hash);
}

static char *
registration(const char *name, const char *arguments, bool replace)
{
	return psprintf("tornado.register_query(%s, %s%s)", quote_literal_cstr(name), arguments,
					replace ? ", replace => true" : "");
}

Datum
tornado_translate(PG_FUNCTION_ARGS)
{
	Statement statement;
	char *arguments;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	statement = read_statement(text_to_cstring(PG_GETARG_TEXT_PP(0)),
							   PG_ARGISNULL(1) ? NULL : params_argument(fcinfo, 1));
	if (!statement.is_continuous)
		PG_RETURN_TEXT_P(cstring_to_text(statement.select));
	arguments = registration_arguments(&statement);
	PG_RETURN_TEXT_P(cstring_to_text(
		psprintf("SELECT %s", registration(query_name(&statement, arguments), arguments, false))));
}

/* By SQL, so that it takes the privilege to call the function that does the work. */
static void
return_rows(FunctionCallInfo fcinfo, const char *sql, const char *first, Jsonb *second)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	SPIExecuteOptions options = {.params = makeParamList(2)};

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	options.params->params[0] =
		(ParamExternData){CStringGetTextDatum(first), false, PARAM_FLAG_CONST, TEXTOID};
	options.params->params[1] =
		(ParamExternData){JsonbPGetDatum(second), false, PARAM_FLAG_CONST, JSONBOID};
	options.dest = CreateDestReceiver(DestTuplestore);
	SetTuplestoreDestReceiverParams(options.dest, set->setResult, CurrentMemoryContext, true, NULL,
									NULL);
	SPI_connect();
	if (SPI_execute_extended(sql, &options) < 0)
		elog(ERROR, "could not run \"%s\"", sql);
	SPI_finish();
}

Datum
tornado_execute(PG_FUNCTION_ARGS)
{
	Statement statement;

	require_argument(fcinfo, 0, "statement");
	statement = read_statement(text_to_cstring(PG_GETARG_TEXT_PP(0)), params_argument(fcinfo, 1));
	if (statement.is_continuous)
	{
		char *arguments = registration_arguments(&statement);
		const char *name = query_name(&statement, arguments);

		return_rows(fcinfo,
					psprintf("SELECT pg_catalog.jsonb_build_object('query', $1, 'channel', %s)",
							 registration(name, arguments, PG_GETARG_FLAG(2))),
					name, statement.params);
	}
	else
		return_rows(fcinfo, "SELECT tornado.run_query($1, $2)", statement.select, statement.params);
	return (Datum) 0;
}
