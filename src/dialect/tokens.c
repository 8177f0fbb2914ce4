/*
 * tokens.c
 *	  A statement, cut up by PostgreSQL's scanner.
 */
#include "postgres.h"

#include "common/keywords.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "parser/scanner.h"
#include "parser/scansup.h"
#include "utils/guc.h"

#include "dialect/tokens.h"

#define MAX_STATEMENT_BYTES (4 * 1024 * 1024)
#define BLANKS " \t\r\n"
#define DIGITS "0123456789"

int
token_position(const Token *token)
{
	internalerrquery(token->source);
	return internalerrposition(pg_mbstrlen_with_len(token->source, token->start) + 1);
}

void
syntax_error(const Token *token, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
			token->kind == TOKEN_END ? errmsg("syntax error at end of input")
									 : errmsg("syntax error at or near \"%s\"", token->text),
			hint ? errhint("%s", hint) : 0, token_position(token));
}

static bool
starts_word(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || IS_HIGHBIT_SET(c);
}

/*
 * The scanner refuses letters right behind a number, so it is shown [1min] as [_min].  That does no
 * harm in a string or a comment, since the text of each token is taken from the original.
 */
static char *
mask_windows(const char *source)
{
	char *masked = pstrdup(source);

	for (char *at = strchr(masked, '['); at; at = strchr(at + 1, '['))
	{
		char *number = at + 1 + strspn(at + 1, BLANKS);
		size_t length = strspn(number, DIGITS ".");

		if (strspn(number, DIGITS) > 0 && starts_word(number[length]))
			memset(number, '_', length);
	}
	return masked;
}

static char *
without_quotes(const char *text)
{
	StringInfoData name;

	initStringInfo(&name);
	for (const char *at = text + 1; at[1]; at += *at == '"' ? 2 : 1)
		appendStringInfoChar(&name, *at);
	return name.data;
}

static Token
make_token(const char *source, int start, int length)
{
	Token token = {TOKEN_OTHER, source, start, pnstrdup(source + start, length)};

	if (length == 0)
		token.kind = TOKEN_END;
	else if (token.text[0] == '"')
	{
		token.kind = TOKEN_QUOTED;
		token.name = without_quotes(token.text);
	}
	else if (starts_word(token.text[0]) && !strpbrk(token.text, "'\""))
	{
		int keyword = ScanKeywordLookup(token.text, &ScanKeywords);

		token.kind = TOKEN_WORD;
		token.name = downcase_truncate_identifier(token.text, length, false);
		token.is_reserved = keyword >= 0 && ScanKeywordCategories[keyword] > COL_NAME_KEYWORD;
	}
	return token;
}

/* The papers put no blanks around a comparison, and the scanner takes "=@" for one operator. */
static List *
add_token(List *tokens, Token token)
{
	Token *last = llast(tokens);
	int length = (int) strlen(last->text);

	if (token.kind == TOKEN_WORD && last->start + length == token.start &&
		(is_symbol(last, "@") || is_symbol(last, "=@") || is_symbol(last, "<=@") ||
		 is_symbol(last, ">=@") || is_symbol(last, ">@") || is_symbol(last, "<>@")))
	{
		token = (Token){TOKEN_PARAMETER, token.source, token.start - 1, psprintf("@%s", token.text),
						token.text};
		last->text[length - 1] = '\0';
		if (length == 1)
			tokens = list_delete_last(tokens);
	}
	return lappend(tokens, memcpy(palloc(sizeof(Token)), &token, sizeof(Token)));
}

static void
point_into_source(void *source)
{
	int position = geterrposition();

	if (position <= 0)
		return;
	errposition(0);
	internalerrposition(position);
	internalerrquery(source);
}

static List *
run_scanner(const char *source)
{
	ErrorContextCallback context = {error_context_stack, point_into_source, (void *) source};
	core_yy_extra_type extra;
	core_yyscan_t scanner =
		scanner_init(mask_windows(source), &extra, &ScanKeywords, ScanKeywordTokens);
	Token *edge = palloc(sizeof(Token));
	List *tokens = list_make1(edge);
	int level = NewGUCNestLevel();
	core_YYSTYPE value;
	YYLTYPE start;

	/* It would give notice of cutting a long name short, which here may be a string. */
	(void) set_config_option("client_min_messages", "warning", PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, 0, false);
	*edge = make_token(source, 0, 0);
	extra.escape_string_warning = false;
	error_context_stack = &context;
	while (core_yylex(&value, &start, scanner) != 0)
	{
		CHECK_FOR_INTERRUPTS();

		/* Flex ends the token at hand with a zero byte, which pg_stat_statements counts on too. */
		tokens = add_token(tokens, make_token(source, start, (int) strlen(extra.scanbuf + start)));
	}
	error_context_stack = context.previous;
	scanner_finish(scanner);
	AtEOXact_GUC(true, level);
	return add_token(tokens, make_token(source, (int) strlen(source), 0));
}

static void
pair_brackets(Token *token)
{
	List *open = NIL;

	for (; token->kind != TOKEN_END; token++)
		if (is_symbol(token, "(") || is_symbol(token, "["))
			open = lappend(open, token);
		else if (is_symbol(token, ")") || is_symbol(token, "]"))
		{
			Token *partner = open ? llast(open) : NULL;

			if (!partner || is_symbol(partner, "(") != is_symbol(token, ")"))
				syntax_error(token, NULL);
			partner->width = (int) (token - partner);
			open = list_delete_last(open);
		}
	if (open)
		syntax_error(llast(open), "This bracket is never closed.");
}

Span
tokens_scan(const char *source)
{
	List *list;
	Token *tokens;

	if (strlen(source) > MAX_STATEMENT_BYTES)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("statement is too long"),
			errdetail("It has %zu bytes, and may have %d.", strlen(source), MAX_STATEMENT_BYTES),
			errhint("Pass large values as parameters."));
	list = run_scanner(source);
	tokens = palloc(list_length(list) * sizeof(Token));
	for (int i = 0; i < list_length(list); i++)
		tokens[i] = *(Token *) list_nth(list, i);
	pair_brackets(tokens + 1);
	return (Span){tokens + 1, tokens + list_length(list) - 1};
}

List *
span_split(Span span, const char *separator)
{
	List *parts = NIL;
	const Token *first = span.first;

	for (const Token *at = span.first; at <= span.end; at = step_over(at))
		if (at == span.end || is_symbol(at, separator) || is_word(at, separator))
		{
			Span *part = palloc(sizeof(Span));

			*part = (Span){first, at};
			parts = lappend(parts, part);
			first = at + 1;
		}
	return parts;
}

char *
span_text(Span span)
{
	const Token *last = span.end - 1;

	if (span_length(span) == 0)
		return "";
	return pnstrdup(span.first->source + span.first->start,
					last->start + strlen(last->text) - span.first->start);
}
