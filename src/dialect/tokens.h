/*
 * tokens.h
 *	  A statement, cut up by PostgreSQL's scanner.
 *
 * The array has a TOKEN_END before its first token and behind its last, so a token's neighbours can
 * always be looked at, and a run of tests such as is_word(at, "ts") && is_word(at + 1, "join")
 * never leaves it.
 */
#ifndef TORNADO_TOKENS_H
#define TORNADO_TOKENS_H

typedef enum TokenKind
{
	TOKEN_END,
	TOKEN_WORD,		 /* a name or a keyword */
	TOKEN_QUOTED,	 /* in double quotes: a name in SQL, a string in the papers */
	TOKEN_PARAMETER, /* @name */
	TOKEN_OTHER
} TokenKind;

typedef struct Token
{
	TokenKind kind;
	const char *source; /* the whole statement */
	int start;			/* in bytes */
	char *text;			/* as written */
	char *name;			/* a word in lower case, or what stands in the quotes or behind the @ */
	bool is_reserved;	/* a keyword that cannot be an alias */
	int width;			/* of an opening bracket: how many tokens later it is closed */
} Token;

/* The tokens from first up to end, which is not one of them.  Brackets in it are balanced. */
typedef struct Span
{
	const Token *first;
	const Token *end;
} Span;

extern Span tokens_scan(const char *source);

/* The parts of a span between commas, or some word, outside brackets; a list of Span. */
extern List *span_split(Span span, const char *separator);

/* As written, comments and all. */
extern char *span_text(Span span);

/* For ereport(): points at the token. */
extern int token_position(const Token *token);

extern void syntax_error(const Token *token, const char *hint) __attribute__((noreturn));

static inline bool
is_symbol(const Token *token, const char *symbol)
{
	return token->kind == TOKEN_OTHER && strcmp(token->text, symbol) == 0;
}

/* Behind a dot, any word is a mere name. */
static inline bool
is_word(const Token *token, const char *word)
{
	return token->kind == TOKEN_WORD && strcmp(token->name, word) == 0 &&
		   !is_symbol(token - 1, ".");
}

/* The words end with a null pointer. */
static inline bool
is_any_word(const Token *token, const char *const *words)
{
	while (*words && !is_word(token, *words))
		words++;
	return *words != NULL;
}

static inline bool
is_name(const Token *token)
{
	return token->kind == TOKEN_QUOTED || (token->kind == TOKEN_WORD && !token->is_reserved);
}

/* The next token, or for an opening bracket the one behind its partner. */
static inline const Token *
step_over(const Token *token)
{
	return token + token->width + 1;
}

static inline Span
inside_of(const Token *bracket)
{
	return (Span){bracket + 1, bracket + bracket->width};
}

static inline int
span_length(Span span)
{
	return (int) (span.end - span.first);
}

#endif
