/*
 * select.c
 *	  The clauses of one SELECT, and kNN.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "dialect/rewrite.h"

/* Each clause is without its keyword.  One that is missing is empty, and stands where it would. */
typedef struct Block
{
	const Token *select;
	Span targets;
	Span from;
	Span where;
	Span ts_joins; /* those behind WHERE */
	bool has_from;
	bool has_where;
} Block;

typedef struct Search
{
	const Token *cause; /* the first mention of kNN; NULL if there is none */
	Span k;
	Span focal;
	List *conditions; /* the others, as Spans */
} Search;

bool
starts_query(const Token *token)
{
	static const char *const words[] = {"select", "with", "values", "table", NULL};

	return is_any_word(token, words);
}

static bool
starts_clause(const Token *at)
{
	static const char *const words[] = {"from",	 "where",	  "group",	"having", "window",
										"order", "limit",	  "offset", "fetch",  "for",
										"union", "intersect", "except", NULL};

	if (!is_any_word(at, words) || is_word(at - 1, "as"))
		return false;
	if (is_word(at, "from"))
		return !is_word(at - 1, "rows") &&
			   !(is_word(at - 1, "distinct") && (is_word(at - 2, "is") || is_word(at - 2, "not")));
	return !(is_word(at, "group") && is_word(at - 1, "within"));
}

static Span
clause_at(const Token *first, const Token *end, bool ends_at_ts_join)
{
	const Token *at = first;

	while (at < end && !starts_clause(at) && !(ends_at_ts_join && starts_ts_join(at)))
		at = step_over(at);
	return (Span){first, at};
}

static Block
read_block(Span span)
{
	Block block = {span.first, clause_at(span.first + 1, span.end, false)};
	const Token *at = block.targets.end;

	block.has_from = at < span.end && is_word(at, "from");
	block.from = block.has_from ? clause_at(at + 1, span.end, false) : (Span){at, at};
	at = block.from.end;
	block.has_where = at < span.end && is_word(at, "where");
	block.where = block.has_where ? clause_at(at + 1, span.end, block.has_from) : (Span){at, at};
	at = block.where.end;
	block.ts_joins = starts_ts_join(at) ? clause_at(at, span.end, false) : (Span){at, at};
	return block;
}

static bool
is_knn_member(const Token *at, const char *member)
{
	return is_word(at, "knn") && is_symbol(at + 1, ".") && at[2].kind == TOKEN_WORD &&
		   strcmp(at[2].name, member) == 0;
}

static bool
is_knn_target(Span target)
{
	return span_length(target) == 1 && is_word(target.first, "knn");
}

/* Takes in one of the conditions that AND joins. */
static void
read_condition(Search *search, Span *condition)
{
	const Token *at = condition->first;
	bool is_k = is_knn_member(at, "k");

	if (!is_k && !is_knn_member(at, "focal"))
	{
		search->conditions = lappend(search->conditions, condition);
		return;
	}
	if ((is_k ? search->k : search->focal).first)
		syntax_error(at, "Give kNN.k and kNN.Focal once each.");
	search->cause = search->cause ? search->cause : at;
	if (is_k && is_symbol(at + 3, "=") && at + 4 < condition->end)
		search->k = (Span){at + 4, condition->end};
	else if (!is_k && is_symbol(at + 3, "(") && at[3].width > 1 &&
			 step_over(at + 3) == condition->end)
		search->focal = inside_of(at + 3);
	else
		syntax_error(at + 3, "Write kNN.k = number AND kNN.Focal(location).");
}

static Search
read_search(const Block *block)
{
	Search search = {is_knn_target(block->targets) ? block->targets.first : NULL};
	List *alternatives = span_split(block->where, "or");
	ListCell *cell;

	foreach(cell, span_split(block->where, "and"))
		read_condition(&search, lfirst(cell));
	if (search.cause && list_length(alternatives) > 1)
		syntax_error(((Span *) linitial(alternatives))->end,
					 "The conditions of a kNN query are joined by AND: put this OR in brackets.");
	if (search.cause && (!search.k.first || !search.focal.first))
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("kNN query lacks %s", search.k.first ? "kNN.Focal" : "kNN.k"),
				errhint("Add the conditions kNN.k = number AND kNN.Focal(location)."),
				token_position(search.cause));
	return search;
}

static void
rewrite_targets(Rewriter *rewriter, const Block *block)
{
	draft_copy(&rewriter->draft, block->select)->text =
		is_word(block->select, "select") ? NULL : "SELECT";
	if (is_knn_target(block->targets))
		draft_copy(&rewriter->draft, block->targets.first)->text = "*";
	else
		rewrite_span(rewriter, block->targets);
	if (block->has_from)
		(void) draft_copy(&rewriter->draft, block->targets.end);
}

static void
rewrite_late_ts_joins(Rewriter *rewriter, Span span)
{
	for (const Token *at = span.first; at < span.end; at = rewrite_ts_join(rewriter, at))
		if (!starts_ts_join(at))
			syntax_error(at, NULL);
}

/* WHERE without the conditions on kNN, and ORDER BY and LIMIT in their place. */
static void
rewrite_search(Rewriter *rewriter, const Block *block, const Search *search, const Token *table)
{
	Draft *draft = &rewriter->draft;
	bool is_simple = span_length(search->focal) == 1;
	ListCell *cell;

	foreach(cell, search->conditions)
	{
		const Span *condition = lfirst(cell);

		(void) draft_copy(draft, cell == list_head(search->conditions) ? block->from.end
																	   : condition->first - 1);
		rewrite_span(rewriter, *condition);
	}
	(void) draft_add(draft, search->cause, "ORDER BY");
	draft_copy(draft, table)->purpose = PURPOSE_NEIGHBOUR;
	(void) draft_add(draft, search->focal.first, "%s%s", spell_postgis_operator("<->"),
					 is_simple ? "" : " (");
	if (is_simple)
		draft_copy(draft, search->focal.first)->purpose = PURPOSE_LOCATION;
	else
		rewrite_span(rewriter, search->focal);
	(void) draft_add(draft, search->k.first, is_simple ? "LIMIT" : ") LIMIT");
	rewrite_span(rewriter, search->k);
}

/* Is the focal point that of a row of some table before the last? */
static bool
is_knn_join(const Search *search, List *items)
{
	for (int i = 0; i < list_length(items) - 1; i++)
	{
		const FromItem *item = list_nth(items, i);

		if (item->name && is_name(search->focal.first) &&
			strcmp(item->name->name, search->focal.first->name) == 0)
			return true;
	}
	return false;
}

static void
rewrite_knn(Rewriter *rewriter, const Block *block, const Search *search)
{
	List *items = from_items(block->from);
	bool is_join = is_knn_join(search, items);
	const FromItem *searched = !items ? NULL : is_join ? llast(items) : linitial(items);
	const Token *first = searched ? searched->body.first : NULL;

	if (!searched || !searched->name)
		syntax_error(block->from.first, "A kNN query needs a table to search, or an alias.");
	if (is_join && !is_symbol(first - 1, ","))
		syntax_error(first - 1, "The table that a kNN join searches comes last, behind a comma.");

	if (is_join)
	{
		rewrite_from(rewriter, (Span){block->from.first, first}, NULL);
		(void) draft_add(&rewriter->draft, first, "LATERAL (SELECT * FROM");
	}
	rewrite_from(rewriter, (Span){is_join ? first : block->from.first, block->from.end}, first);
	rewrite_late_ts_joins(rewriter, block->ts_joins);
	rewrite_search(rewriter, block, search, searched->name);
	if (is_join)
		(void) draft_add(&rewriter->draft, first, ") AS %s",
						 quote_identifier(searched->name->name));
}

const Token *
rewrite_select_block(Rewriter *rewriter, Span span)
{
	Block block = read_block(span);
	Search search = read_search(&block);

	rewrite_targets(rewriter, &block);
	if (search.cause)
		rewrite_knn(rewriter, &block, &search);
	else
	{
		rewrite_from(rewriter, block.from, NULL);
		rewrite_late_ts_joins(rewriter, block.ts_joins);
		rewrite_span(rewriter, (Span){block.from.end, block.where.end});
	}
	return block.ts_joins.end;
}
