/*
 * window.c
 *	  [now] and [1min].
 *
 * A window becomes a subquery, which the planner of continuous queries flattens.  A condition in
 * WHERE would mean something else on the nullable side of an outer join.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "dialect/rewrite.h"
#include "stream/views.h"

static void
point_at_window(void *bracket)
{
	(void) token_position((const Token *) bracket + 1);
}

bool
window_is_now(const Token *bracket)
{
	return bracket->width == 2 && is_word(bracket + 1, "now");
}

static bool
is_parameter(const Token *bracket)
{
	return bracket->width == 2 && bracket[1].kind == TOKEN_PARAMETER;
}

/* In microseconds, of a window that is written out. */
static int64
window_length(const Token *bracket)
{
	ErrorContextCallback context = {error_context_stack, point_at_window, (void *) bracket};
	const char *text = span_text(inside_of(bracket));
	int64 length;

	if (!isdigit((unsigned char) text[0]) || !isalpha((unsigned char) text[strlen(text) - 1]))
		syntax_error(bracket + 1, "A window is [now], a time such as [1min], or [@parameter].");
	error_context_stack = &context;
	length = duration_argument(
		DatumGetIntervalP(DirectFunctionCall3(interval_in, CStringGetDatum(text),
											  ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1))),
		"window");
	error_context_stack = context.previous;
	return length;
}

void
rewrite_window_length(Rewriter *rewriter, const Token *bracket)
{
	if (is_parameter(bracket))
	{
		(void) draft_copy(&rewriter->draft, bracket + 1);
		(void) draft_add(&rewriter->draft, bracket, "::interval");
		return;
	}
	(void) window_length(bracket);
	(void) draft_add(&rewriter->draft, bracket, "interval %s",
					 quote_literal_cstr(span_text(inside_of(bracket))));
}

static const Stream *
windowed_stream(const FromItem *item, Oid relation)
{
	const Stream *stream = stream_find(relation);

	stream = stream ? stream : stream_of_view(relation);
	if (!stream)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" has a window, but is no stream", get_rel_name(relation)),
				errhint("Leave the window out, or call tornado.create_stream()."),
				token_position(item->window));
	return stream;
}

/* By the time that a row is committed, it is older than such a window. */
static bool
is_instant(const Token *bracket)
{
	return window_is_now(bracket) ||
		   (!is_parameter(bracket) && window_length(bracket) < USECS_PER_SEC);
}

static void
rewrite_bound(Rewriter *rewriter, const Token *window, const Stream *stream)
{
	char *name = relation_name(stream->relation);

	(void) draft_add(&rewriter->draft, window, "s WHERE s.%s > tornado.clock(%s)%s -",
					 quoted_column(stream, &stream->time), quote_literal_cstr(name),
					 stream->time.base_type == TIMESTAMPOID ? " AT TIME ZONE 'UTC'" : "");
	rewrite_window_length(rewriter, window);
	(void) draft_add(&rewriter->draft, window, ")");
}

/* A query that emits matches sees of its master only the row that triggers it. */
static void
rewrite_trigger(Rewriter *rewriter, const FromItem *item, Oid master)
{
	rewriter->triggers = list_append_unique_oid(rewriter->triggers, master);
	if (rewriter->trigger_alias)
	{
		draft_copy(&rewriter->draft, item->body.first)->text =
			psprintf("(SELECT %s.*)", rewriter->trigger_alias);
		rewrite_alias(rewriter, item);
		return;
	}
	draft_copy_span(&rewriter->draft, item->body);
	draft_copy_span(&rewriter->draft, item->alias);
}

/* Where two masters meet, each row of one is joined with the whole of the other. */
void
rewrite_window(Rewriter *rewriter, const FromItem *item, bool is_only_master)
{
	Oid relation = named_relation(item->body, false);
	const Stream *stream = windowed_stream(item, relation);

	if (is_instant(item->window) && is_only_master && relation == stream->relation)
	{
		rewrite_trigger(rewriter, item, relation);
		return;
	}
	if (!stream->time.attnum)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" has a window, but no time column",
					   get_rel_name(stream->relation)),
				errhint("Name one in tornado.create_stream()."), token_position(item->window));
	draft_copy(&rewriter->draft, item->body.first)->text =
		psprintf("(SELECT * FROM %s", span_text(item->body));
	if (window_is_now(item->window))
		(void) draft_add(&rewriter->draft, item->window, "s ORDER BY %s LIMIT 1)",
						 row_order(stream, " DESC"));
	else
		rewrite_bound(rewriter, item->window, stream);
	rewrite_alias(rewriter, item);
}
