/*
 * from.c
 *	  The FROM clause, and TS JOIN.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "dialect/rewrite.h"
#include "stream/stream.h"

#define TS_JOIN_HINT "Write TS JOIN attribute, ... AS name, ... IN source."

bool
starts_ts_join(const Token *token)
{
	return is_word(token, "ts") && is_word(token + 1, "join") && !is_word(token - 1, "as");
}

const Token *
skip_name(const Token *at)
{
	for (at++; is_symbol(at, ".") && (at[1].kind == TOKEN_WORD || at[1].kind == TOKEN_QUOTED);)
		at += 2;
	return at;
}

char *
relation_name(Oid relation)
{
	return DatumGetCString(DirectFunctionCall1(regclassout, ObjectIdGetDatum(relation)));
}

Oid
named_relation(Span name, bool missing_ok)
{
	char *schema = span_length(name) > 1 ? name.end[-3].name : NULL;
	Oid relation =
		RangeVarGetRelid(makeRangeVar(schema, name.end[-1].name, -1), AccessShareLock, true);

	if (!OidIsValid(relation) && !missing_ok)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation \"%s\" does not exist", name.end[-1].name),
				token_position(name.first));
	return relation;
}

/* Returns the token behind the window, if one starts here. */
static const Token *
read_window(FromItem *item, const Token *at)
{
	if (!is_symbol(at, "[") || item->window)
		return at;
	if (!item->is_table)
		syntax_error(at, "A window goes behind the name of a stream.");
	item->window = at;
	return step_over(at);
}

/* The window may stand before the alias or behind it. */
static FromItem *
read_item(const Token *at, const Token *end)
{
	FromItem *item = palloc0(sizeof(FromItem));
	const Token *behind = at->width > 0 ? at : skip_name(at);

	item->is_table = !is_symbol(behind, "(");
	item->body = (Span){at, item->is_table ? behind : step_over(behind)};
	item->name = behind > at ? behind - 1 : NULL;
	at = item->alias.first = read_window(item, item->body.end);
	if (at < end && is_word(at, "as") && at + 1 < end && is_name(at + 1))
		at++;
	if (at < end && is_name(at) && !starts_ts_join(at))
	{
		item->name = at++;
		at = is_symbol(at, "(") ? step_over(at) : at;
	}
	item->alias.end = at;
	item->end = read_window(item, at);
	return item;
}

static bool
starts_item(const Token *at, Span from)
{
	static const char *const leaders[] = {"join", "lateral", "only", NULL};

	return (is_name(at) || is_symbol(at, "(")) &&
		   (at == from.first || is_symbol(at - 1, ",") || is_any_word(at - 1, leaders));
}

/* Brackets around joins, not around a query. */
static bool
is_nested_join(const FromItem *item)
{
	const Token *at = item->body.first;

	if (!is_symbol(at, "("))
		return false;
	while (is_symbol(at + 1, "(") && at[1].width == at->width - 2)
		at++;
	for (const Token *inner = at + 1; inner < at + at->width; inner = step_over(inner))
		if (starts_query(inner))
			return false;
		else if (is_word(inner, "join"))
			return true;
	return false;
}

/* The IN of the TS JOIN that starts here. */
static const Token *
find_in(const Token *at)
{
	while (!is_word(at, "in"))
	{
		if (at->kind == TOKEN_END || is_symbol(at, ")") || is_symbol(at, "]") ||
			is_word(at, "where"))
			syntax_error(at, TS_JOIN_HINT);
		at = step_over(at);
	}
	return at;
}

/* The source is a column, a string, a parameter, a call, or any expression in brackets. */
static Span
read_source(const Token *in)
{
	const Token *at = in + 1;
	const Token *end = is_name(at) ? skip_name(at) : step_over(at);

	if (at->kind == TOKEN_END || at->is_reserved ||
		(at->kind == TOKEN_OTHER && !is_symbol(at, "(") && !strchr(at->text, '\'')))
		syntax_error(at, TS_JOIN_HINT);
	return (Span){at, is_name(at) && is_symbol(end, "(") ? step_over(end) : end};
}

List *
from_items(Span from)
{
	List *items = NIL;
	const Token *at = from.first;

	check_stack_depth();
	while (at < from.end)
		if (starts_ts_join(at))
			at = read_source(find_in(at)).end;
		else if (starts_item(at, from))
		{
			FromItem *item = read_item(at, from.end);

			items = is_nested_join(item) ? list_concat(items, from_items(inside_of(at)))
										 : lappend(items, item);
			at = item->end;
		}
		else
			at = step_over(at);
	return items;
}

/* Which column is read is data, so its type cannot be known: it is text unless one is given. */
static void
rewrite_ts_columns(Rewriter *rewriter, List *names)
{
	ListCell *cell;

	foreach(cell, names)
	{
		const Span *name = lfirst(cell);

		if (span_length(*name) == 0 || !is_name(name->first))
			syntax_error(name->first, TS_JOIN_HINT);
		draft_copy_span(&rewriter->draft, *name);
		(void) draft_add(&rewriter->draft, name->first, "%s%s",
						 span_length(*name) == 1 ? "text" : "", lnext(names, cell) ? "," : ")");
	}
}

const Token *
rewrite_ts_join(Rewriter *rewriter, const Token *at)
{
	Draft *draft = &rewriter->draft;
	const Token *in = find_in(at);
	Span source = read_source(in);
	List *halves = span_split((Span){at + 2, in}, "as");
	const Span *attributes = linitial(halves);
	List *names = span_split(*(Span *) llast(halves), ",");
	bool has_window = is_symbol(source.end, "[");

	if (list_length(halves) != 2 || span_length(*attributes) == 0)
		syntax_error(attributes->end, TS_JOIN_HINT);
	if (list_length(span_split(*attributes, ",")) != list_length(names))
		syntax_error(attributes->end, "TS JOIN takes one name for each attribute.");

	draft_copy(draft, at)->text = "CROSS JOIN LATERAL tornado.ts_join(";
	rewrite_span(rewriter, source);
	(void) draft_add(draft, at, ", ARRAY[");
	rewrite_span(rewriter, *attributes);
	(void) draft_add(draft, at, "]::text[]");
	if (has_window && window_is_now(source.end))
		(void) draft_add(draft, source.end, ", newest => 1");
	else if (has_window)
	{
		(void) draft_add(draft, source.end, ", within =>");
		rewrite_window_length(rewriter, source.end);
	}
	(void) draft_add(draft, at, ") AS %s(", draft_make_alias(draft, "ts_join"));
	rewrite_ts_columns(rewriter, names);
	return has_window ? step_over(source.end) : source.end;
}

static bool
is_master(const Rewriter *rewriter, const FromItem *item)
{
	Oid relation = item->is_table ? named_relation(item->body, true) : InvalidOid;

	if (!rewriter->is_continuous || !OidIsValid(relation))
		return false;
	return rewriter->masters ? list_member_oid(rewriter->masters, relation)
							 : stream_find(relation) || stream_of_view(relation);
}

/* The nearest moving objects are those that are nearest now. */
static bool
rewrite_as_latest(Rewriter *rewriter, const FromItem *item)
{
	Oid relation = item->is_table ? named_relation(item->body, true) : InvalidOid;
	const Stream *stream = OidIsValid(relation) ? stream_find(relation) : NULL;

	if (!stream || !OidIsValid(stream->latest_view))
		return false;
	draft_copy(&rewriter->draft, item->body.first)->text = relation_name(stream->latest_view);
	rewrite_alias(rewriter, item);
	return true;
}

void
rewrite_alias(Rewriter *rewriter, const FromItem *item)
{
	if (span_length(item->alias) > 0)
		draft_copy_span(&rewriter->draft, item->alias);
	else
		(void) draft_add(&rewriter->draft, item->body.first, "AS %s",
						 item->name ? quote_identifier(item->name->name)
									: draft_make_alias(&rewriter->draft, "subquery"));
}

static void
rewrite_items(Rewriter *rewriter, Span from, const Token *searched, bool has_one_master)
{
	const Token *copied = from.first;
	const Token *at = from.first;

	check_stack_depth();
	while (at < from.end)
	{
		const FromItem *item;

		if (!starts_ts_join(at) && !starts_item(at, from))
		{
			at = step_over(at);
			continue;
		}
		rewrite_span(rewriter, (Span){copied, at});
		if (starts_ts_join(at))
		{
			copied = at = rewrite_ts_join(rewriter, at);
			continue;
		}
		item = read_item(at, from.end);
		if (item->window)
			rewrite_window(rewriter, item, has_one_master && is_master(rewriter, item));
		else if (is_nested_join(item))
		{
			(void) draft_copy(&rewriter->draft, at);
			rewrite_items(rewriter, inside_of(at), searched, has_one_master);
			draft_copy_span(&rewriter->draft, (Span){at + at->width, item->end});
		}
		else if (at != searched || !rewrite_as_latest(rewriter, item))
		{
			rewrite_span(rewriter, item->body);
			if (span_length(item->alias) > 0 || (!item->name && !is_word(at - 1, "only")))
				rewrite_alias(rewriter, item);
		}
		copied = at = item->end;
	}
	rewrite_span(rewriter, (Span){copied, from.end});
}

void
rewrite_from(Rewriter *rewriter, Span from, const Token *searched)
{
	int masters = 0;
	ListCell *cell;

	foreach(cell, from_items(from))
		masters += is_master(rewriter, lfirst(cell));
	rewrite_items(rewriter, from, searched, masters == 1 && !searched);
}
