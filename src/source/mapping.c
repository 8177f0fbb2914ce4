/*
 * mapping.c
 *	  The option "select": a SELECT that makes any number of rows from a message.
 *
 * Starting the executor costs more than most such SELECTs, so it is started once for many messages,
 * and rewound for each.  A rewind keeps what a plan has gathered, such as a function's rows, unless
 * that depends on a value from an outer row.  So the SELECT is made a lateral subquery, whose one
 * outer row is the message.  One with volatile functions is started anew for each message.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "common/keywords.h"
#include "executor/executor.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "parser/scanner.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/execute.h"
#include "source/decode.h"
#include "source/mapping.h"
#include "source/parse.h"

#define MAX_ROWS 1000000

enum
{
	PARAM_JSON, /* of an object or an array */
	PARAM_TEXT, /* of any other message */
	PARAM_TOPIC,
	PARAM_EVENT,
	PARAM_COUNT
};

static const Oid param_types[] = {JSONBOID, TEXTOID, TEXTOID, TEXTOID};

/* OFFSET keeps the planner from merging the subqueries. */
#define WRAPPED_SELECT                                                                                        \
	"SELECT r.* FROM (SELECT $1, $2, $3, $4 OFFSET 0) \"@\" (\"@json\", \"@text\", \"@topic\", \"@event\"), " \
	"LATERAL (SELECT * FROM (%s\n) r OFFSET 0) r"

/* A message that is no JSON, such as a heartbeat, is an error only if the SELECT looks at it. */
static const struct
{
	const char *name;
	const char *expression;
} parameters[] = {
	{"message", "(coalesce(\"@\".\"@json\", \"@\".\"@text\"::pg_catalog.jsonb))"},
	{"topic", "(\"@\".\"@topic\")"},
	{"event", "(\"@\".\"@event\")"},
};

struct Mapping
{
	MemoryContext context;
	PlannedStmt *plan;
	bool is_volatile;
	ParamListInfo params;
	QueryDesc *query;
	TupleDesc desc;
	MemoryContext scratch; /* for the message at hand */
};

/* Which one a token that begins here names, after an @ that ends no operator such as <@; or -1. */
static int
parameter_at(const char *text, int location)
{
	if (location < 2 || text[location - 1] != '@' || strchr("<@^", text[location - 2]))
		return -1;
	for (int i = 0; i < (int) lengthof(parameters); i++)
	{
		size_t length = strlen(parameters[i].name);

		if (pg_strncasecmp(text + location, parameters[i].name, length) == 0 &&
			!isalnum((uint8) text[location + length]) && text[location + length] != '_')
			return i;
	}
	return -1;
}

/* PostgreSQL's scanner knows what is a string or a comment. */
static char *
replace_parameters(const char *text)
{
	core_yy_extra_type extra;
	core_yyscan_t scanner = scanner_init(text, &extra, &ScanKeywords, ScanKeywordTokens);
	core_YYSTYPE token;
	YYLTYPE location;
	StringInfoData out;
	int copied = 0;

	initStringInfo(&out);
	extra.escape_string_warning = false;
	while (core_yylex(&token, &location, scanner) != 0)
	{
		int index = parameter_at(text, location);

		if (text[location] == '$' && isdigit((uint8) text[location + 1]))
			option_refuse("select", "Its parameters are @message, @topic and @event.");
		if (index < 0)
			continue;
		appendBinaryStringInfo(&out, text + copied, location - 1 - copied);
		appendStringInfoString(&out, parameters[index].expression);
		copied = location + (int) strlen(parameters[index].name);
	}
	scanner_finish(scanner);
	appendStringInfoString(&out, text + copied);
	return out.data;
}

/* The user's text is parsed alone first, so that it cannot reach out of its parentheses. */
static char *
wrapped_select(const DataSource *source)
{
	char *text = replace_parameters(option_text(source->options, "select", NULL));
	List *statements = raw_parser(text, RAW_PARSE_DEFAULT);
	const RawStmt *statement = list_length(statements) == 1 ? linitial(statements) : NULL;

	if (!statement || !IsA(statement->stmt, SelectStmt))
		option_refuse("select", "Give exactly one SELECT.");
	else if (statement->stmt_len > 0)
		text[statement->stmt_location + statement->stmt_len] = '\0';
	return psprintf(WRAPPED_SELECT, text + strspn(text, "; \t\r\n"));
}

/* A position would be one in a text that the user has not seen. */
static void
name_option(void *arg)
{
	if (geterrcode() == ERRCODE_UNDEFINED_COLUMN && geterrposition() > 0)
		errhint(
			"The message is @message, as in @message->>'id'; there are also @topic and @event.");
	errposition(0);
	errcontext("option \"select\"");
}

static void
plan_select(Mapping *mapping, const DataSource *source)
{
	ErrorContextCallback context = {error_context_stack, name_option};
	const char *text;
	Query *query;

	error_context_stack = &context;
	text = wrapped_select(source);
	query = parse_analyze_fixedparams(linitial(raw_parser(text, RAW_PARSE_DEFAULT)), text,
									  param_types, PARAM_COUNT, NULL);
	query = rewrite_select(query);
	mapping->is_volatile = contain_volatile_functions((Node *) query);
	mapping->plan = pg_plan_query(query, text, 0, NULL);
	if (!CommandIsReadOnly(mapping->plan))
		option_refuse("select", "Give a SELECT that only reads.");
	error_context_stack = context.previous;
}

/* A column that matters to no row is a mistake, or the target has changed. */
static TupleDesc
checked_desc(const DataSource *source, TupleDesc output)
{
	Relation target = table_open(source->target, AccessShareLock);
	TupleDesc desc = CreateTupleDescCopy(output);

	if (desc->natts == 0)
		option_refuse("select", "Give a SELECT with columns.");
	for (int i = 0; i < desc->natts; i++)
	{
		char *name = NameStr(TupleDescAttr(desc, i)->attname);

		/* A bare @topic or @event goes to the column of that name. */
		if (strcmp(name, "@topic") == 0 || strcmp(name, "@event") == 0)
			memmove(name, name + 1, strlen(name));
		if (!decode_uses(RelationGetDescr(target), name))
			ereport(
				ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg(
					"option \"select\" gives a column \"%s\", which relation \"%s\" does not have",
					name, RelationGetRelationName(target)),
				errhint("Name each of its columns with AS, after a column of the target."));
		for (int j = 0; j < i; j++)
			if (strcmp(name, NameStr(TupleDescAttr(desc, j)->attname)) == 0)
				ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
						errmsg("option \"select\" gives two columns named \"%s\"", name));
	}
	table_close(target, NoLock);
	return desc;
}

/* It checks the privileges, and reads nothing. */
static void
start_executor(Mapping *mapping)
{
	MemoryContext caller = MemoryContextSwitchTo(mapping->context);

	mapping->query = CreateQueryDesc(mapping->plan, "", GetActiveSnapshot(), InvalidSnapshot,
									 None_Receiver, mapping->params, NULL, 0);
	ExecutorStart(mapping->query, 0);
	MemoryContextSwitchTo(caller);
}

Mapping *
mapping_begin(const DataSource *source)
{
	Mapping *mapping = palloc(sizeof(Mapping));

	*mapping = (Mapping){.context = CurrentMemoryContext,
						 .params = makeParamList(PARAM_COUNT),
						 .scratch = AllocSetContextCreate(CurrentMemoryContext, "tornado message",
														  ALLOCSET_DEFAULT_SIZES)};
	for (int i = 0; i < PARAM_COUNT; i++)
		mapping->params->params[i] = (ParamExternData){.isnull = true, .ptype = param_types[i]};
	plan_select(mapping, source);
	start_executor(mapping);
	mapping->desc = checked_desc(source, mapping->query->tupDesc);
	return mapping;
}

void
mapping_end(Mapping *mapping)
{
	ExecutorFinish(mapping->query);
	ExecutorEnd(mapping->query);
	FreeQueryDesc(mapping->query);
}

void
mapping_check(const DataSource *source)
{
	if (option_value(source->options, "select"))
		mapping_end(mapping_begin(source));
}

TupleDesc
mapping_desc(const Mapping *mapping)
{
	return mapping->desc;
}

static void
set_text(ParamExternData *param, const char *utf8)
{
	param->isnull = !utf8;
	if (utf8)
		param->value = CStringGetTextDatum(pg_any_to_server(utf8, (int) strlen(utf8), PG_UTF8));
}

/* Bytes that are no text are no JSON either, and "?" is refused as well as they would be. */
static void
set_parameters(ParamExternData *params, const Message *message)
{
	char first = message->data[strspn(message->data, " \t\r\n\xEF\xBB\xBF")];
	bool is_parsed = first == '{' || first == '[';

	params[PARAM_JSON].isnull = !is_parsed;
	if (is_parsed)
		params[PARAM_JSON].value = JsonbPGetDatum(json_parse(message->data, message->length));
	if (is_parsed || pg_verify_mbstr(PG_UTF8, message->data, message->length, true))
		set_text(&params[PARAM_TEXT], is_parsed ? NULL : message->data);
	else
		set_text(&params[PARAM_TEXT], "?");
	set_text(&params[PARAM_TOPIC], message->topic);
	set_text(&params[PARAM_EVENT], message->event);
}

List *
mapping_run(Mapping *mapping, const Message *message)
{
	EState *executor;
	MemoryContext caller = MemoryContextSwitchTo(mapping->scratch);
	List *rows = NIL;

	MemoryContextReset(mapping->scratch);
	set_parameters(mapping->params->params, message);
	if (mapping->is_volatile)
	{
		mapping_end(mapping);
		start_executor(mapping);
	}
	else
		ExecutorRewind(mapping->query);
	executor = mapping->query->estate;
	executor->es_direction = ForwardScanDirection;
	for (;;)
	{
		TupleTableSlot *slot;

		MemoryContextSwitchTo(executor->es_query_cxt);
		ResetPerTupleExprContext(executor);
		slot = ExecProcNode(mapping->query->planstate);
		MemoryContextSwitchTo(caller);
		if (TupIsNull(slot))
			return rows;
		if (list_length(rows) == MAX_ROWS)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("option \"select\" makes more than a million rows of it"));
		rows = lappend(rows, ExecCopySlotHeapTuple(slot));
	}
}
