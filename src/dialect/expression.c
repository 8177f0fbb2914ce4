/*
 * expression.c
 *	  The papers' predicates and functions.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/extension.h"
#include "dialect/rewrite.h"

/* A letter for each leading argument: l is a location, t a text.  Further ones are keywords. */
static const struct
{
	const char *name;
	const char *arguments;
} predicates[] = {
	{"inside", "ll"},  {"within_distance", "llt"}, {"contains", "t"},
	{"overlaps", "t"}, {"related", "t"},		   {"relatedness", "t"},
};

/* NULL if the search path finds it. */
static const char *
postgis_schema(void)
{
	Oid schema = extension_schema("postgis");

	if (list_member_oid(fetch_search_path(true), schema))
		return NULL;
	return quote_identifier(get_namespace_name(schema));
}

const char *
spell_postgis_name(const char *name)
{
	const char *schema = postgis_schema();

	return schema ? psprintf("%s.%s", schema, name) : name;
}

const char *
spell_postgis_operator(const char *name)
{
	const char *schema = postgis_schema();

	return schema ? psprintf("OPERATOR(%s.%s)", schema, name) : name;
}

/* A keyword in double quotes is a string even if some column has that name. */
static void
rewrite_argument(Rewriter *rewriter, Span argument, char kind)
{
	if (span_length(argument) == 1 && kind == 'l' && is_name(argument.first))
		draft_copy(&rewriter->draft, argument.first)->purpose = PURPOSE_LOCATION;
	else if (span_length(argument) == 1 && kind == '\0' && argument.first->kind == TOKEN_QUOTED)
		draft_copy(&rewriter->draft, argument.first)->text =
			quote_literal_cstr(argument.first->name);
	else
		rewrite_span(rewriter, argument);
}

static void
rewrite_predicate(Rewriter *rewriter, const Token *name, const char *kinds)
{
	ListCell *cell;

	draft_copy(&rewriter->draft, name)->text = psprintf("tornado.%s", name->name);
	(void) draft_copy(&rewriter->draft, name + 1);
	foreach(cell, span_split(inside_of(name + 1), ","))
	{
		const Span *argument = lfirst(cell);

		rewrite_argument(rewriter, *argument, *kinds);
		(void) draft_copy(&rewriter->draft, argument->end);
		kinds += *kinds != '\0';
	}
}

/* As the distance of two points, for the matcher knows what to do with that. */
static void
rewrite_distance(Rewriter *rewriter, const Token *name, List *arguments)
{
	const char *point = spell_postgis_name("ST_Point");
	const char *const behind[] = {",", psprintf("), %s(", point), ",", "))"};

	draft_copy(&rewriter->draft, name)->text =
		psprintf("%s(%s(", spell_postgis_name("ST_Distance"), point);
	for (size_t i = 0; i < lengthof(behind); i++)
	{
		const Span *argument = list_nth(arguments, (int) i);

		rewrite_span(rewriter, *argument);
		draft_copy(&rewriter->draft, argument->end)->text = behind[i];
	}
}

/* False if no call of the papers' starts here.  SQL's own OVERLAPS stands between two rows. */
static bool
rewrite_call(Rewriter *rewriter, const Token *name)
{
	if (name->kind != TOKEN_WORD || !is_symbol(name + 1, "(") || is_word(name - 1, "as") ||
		(is_symbol(name - 1, ")") && is_word(name, "overlaps")))
		return false;
	for (size_t i = 0; i < lengthof(predicates); i++)
		if (is_word(name, predicates[i].name))
		{
			rewrite_predicate(rewriter, name, predicates[i].arguments);
			return true;
		}
	if (!is_word(name, "distance") || list_length(span_split(inside_of(name + 1), ",")) != 4)
		return false;
	rewrite_distance(rewriter, name, span_split(inside_of(name + 1), ","));
	return true;
}

void
rewrite_span(Rewriter *rewriter, Span span)
{
	const Token *at = span.first;

	check_stack_depth();
	while (at < span.end)
		if (is_word(at, "select") && (at == span.first || !is_word(at - 1, "as")))
			at = rewrite_select_block(rewriter, (Span){at, span.end});
		else if (at + 1 < span.end && rewrite_call(rewriter, at))
			at = step_over(at + 1);
		else
		{
			(void) draft_copy(&rewriter->draft, at);
			if (at->width > 0)
			{
				rewrite_span(rewriter, inside_of(at));
				(void) draft_copy(&rewriter->draft, at + at->width);
			}
			at = step_over(at);
		}
}
