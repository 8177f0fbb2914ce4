/*
 * draft.c
 *	  A translation in the making.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "nodes/value.h"

#include "dialect/draft.h"

Piece *
draft_copy(Draft *draft, const Token *token)
{
	Piece *piece = palloc(sizeof(Piece));

	CHECK_FOR_INTERRUPTS();
	*piece = (Piece){.token = token, .is_copy = true};
	draft->pieces = lappend(draft->pieces, piece);
	return piece;
}

void
draft_copy_span(Draft *draft, Span span)
{
	for (const Token *at = span.first; at < span.end; at++)
		(void) draft_copy(draft, at);
}

Piece *
draft_add(Draft *draft, const Token *cause, const char *format, ...)
{
	Piece *piece = draft_copy(draft, cause);
	StringInfoData text;
	int needed = 0;

	initStringInfo(&text);
	do
	{
		va_list arguments;

		enlargeStringInfo(&text, needed);
		va_start(arguments, format);
		needed = appendStringInfoVA(&text, format, arguments);
		va_end(arguments);
	} while (needed > 0);
	piece->is_copy = false;
	piece->text = text.data;
	return piece;
}

const char *
draft_make_alias(Draft *draft, const char *stem)
{
	char *alias = psprintf("%s_%d", stem, list_length(draft->made_aliases) + 1);

	draft->made_aliases = lappend(draft->made_aliases, makeString(alias));
	return alias;
}

/* The blanks and comments that stand before the token, if any; else what keeps the pieces apart. */
static void
put_gap(StringInfo sql, const Piece *before, const Piece *piece, const char *text)
{
	const Token *token = piece->token;
	int gap = token[-1].start + (int) strlen(token[-1].text);
	bool is_as_written = piece->is_copy && !piece->text && token->kind != TOKEN_PARAMETER &&
						 before->is_copy && !before->text && before->token == token - 1;

	if (before->text && strchr("([", sql->data[sql->len - 1]))
		return;
	if (piece->is_copy && gap < token->start)
	{
		appendBinaryStringInfo(sql, token->source + gap, token->start - gap);
		if (text[0] == '@' && sql->data[sql->len - 1] == '/')
			appendStringInfoChar(sql, ' ');
	}
	else if (!is_as_written && !strchr("([", sql->data[sql->len - 1]) &&
			 !strchr(piece->text ? "),]:" : "(),", text[0]))
		appendStringInfoChar(sql, ' ');
}

char *
draft_render(Draft *draft, bool for_parser)
{
	const Piece *before = NULL;
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	foreach(cell, draft->pieces)
	{
		Piece *piece = lfirst(cell);
		const char *text = piece->text ? piece->text : piece->token->text;

		if (for_parser && !piece->text && piece->token->kind == TOKEN_PARAMETER)
			text = "$1";
		if (piece->is_dropped)
			continue;
		if (before)
			put_gap(&sql, before, piece, text);
		piece->offset = sql.len;
		appendStringInfoString(&sql, text);
		before = piece;
	}
	return sql.data;
}

int
draft_find(const Draft *draft, int offset)
{
	int low = 0;
	int high = list_length(draft->pieces);

	while (high - low > 1)
	{
		int middle = (low + high) / 2;

		if (((Piece *) list_nth(draft->pieces, middle))->offset <= offset)
			low = middle;
		else
			high = middle;
	}
	return low;
}
