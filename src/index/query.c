/*
 * query.c
 *	  From scan keys to a region, a window of time and the terms that a row needs.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "tsearch/ts_type.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "index/query.h"
#include "meaning/meaning.h"

/* This also bounds how deep needs and filters nest. */
#define MAX_PLAIN_ITEMS 64

/* What each text operator is, from KD_ALL_WORDS on. */
static const TextCall text_calls[] = {
	{.test = TEXT_CONTAINS, .kind = TERMS_WORDS, .exact = true},
	{.test = TEXT_OVERLAPS, .kind = TERMS_WORDS, .exact = true},
	{.test = TEXT_SHARES_LEXEME, .kind = TERMS_LEXEMES, .exact = true},
	{.test = TEXT_TSQUERY, .kind = TERMS_LEXEMES},
	{.test = TEXT_LIKE, .kind = TERMS_TRIGRAMS},
	{.test = TEXT_LIKE, .kind = TERMS_TRIGRAMS},
	{.test = TEXT_SIMILAR, .kind = TERMS_TRIGRAMS, .setting = "pg_trgm.similarity_threshold"},
	{.test = TEXT_WORD_SIMILAR,
	 .kind = TERMS_TRIGRAMS,
	 .setting = "pg_trgm.word_similarity_threshold"},
	{.test = TEXT_WORD_SIMILAR,
	 .kind = TERMS_TRIGRAMS,
	 .setting = "pg_trgm.strict_word_similarity_threshold"},
	{.test = TEXT_WORD_SIMILAR, .kind = TERMS_TRIGRAMS},
	{.test = TEXT_RELATED, .kind = TERMS_WORDS, .exact = true}};

/* Are these keys all that is needed? */
static bool
has_need(const KdNeed *need, const uint64 *keys, int nkeys)
{
	int missing = need->required;
	bool found = false;

	if (need->key != 0)
	{
		for (int i = 0; i < nkeys; i++)
			found |= keys[i] == need->key;
		return found != need->negated;
	}
	for (int i = 0; missing > 0 && missing <= need->nparts - i; i++)
		missing -= has_need(&need->parts[i], keys, nkeys);
	return missing == 0;
}

static KdNeed
make_group(int room, int required)
{
	return (KdNeed){.required = required,
					.parts = palloc_extended(room * sizeof(KdNeed), MCXT_ALLOC_HUGE)};
}

static void
add_terms(KdQuery *query, KdNeed *group, const TermList *terms, int text_column)
{
	for (int i = 0; i < terms->count; i++)
	{
		group->parts[group->nparts++] = (KdNeed){.key = kd_term_key(&terms->terms[i], text_column)};
		query->recheck |= !kd_key_is_exact(&terms->terms[i]);
	}
}

static KdNeed
simplified(KdNeed group)
{
	return group.nparts == 1 ? group.parts[0] : group;
}

static KdNeed
need_some_clause(KdQuery *query, const TermClauses *clauses, int text_column)
{
	KdNeed any = make_group(clauses->count, 1);

	for (int i = 0; i < clauses->count; i++)
	{
		KdNeed all = make_group(clauses->clauses[i].count, clauses->clauses[i].count);

		add_terms(query, &all, &clauses->clauses[i], text_column);
		any.parts[any.nparts++] = simplified(all);
	}
	return simplified(any);
}

/*
 * The clauses of a similarity share out the pattern's trigrams, and are one more than a match may
 * lack.  Counting the trigrams lets far fewer rows through than asking for a whole clause.
 */
static KdNeed
need_most_trigrams(KdQuery *query, const TermClauses *clauses, int text_column)
{
	KdNeed most;
	int total = 0;

	for (int i = 0; i < clauses->count; i++)
		total += clauses->clauses[i].count;
	most = make_group(total, total - (clauses->count - 1));
	for (int i = 0; i < clauses->count; i++)
		add_terms(query, &most, &clauses->clauses[i], text_column);
	return simplified(most);
}

static Term
lexeme_of(TSQuery tsquery, const QueryItem *item)
{
	return (Term){.bytes = GETOPERAND(tsquery) + item->qoperand.distance,
				  .length = item->qoperand.length};
}

/* A hashed key cannot prove that a row has a lexeme, so it cannot rule the row out for it. */
static bool
is_plain_item(TSQuery tsquery, const QueryItem *item)
{
	Term lexeme;

	if (item->type == QI_VAL)
		return !item->qoperand.prefix && item->qoperand.weight == 0;
	if (item->qoperator.oper != OP_NOT)
		return item->qoperator.oper != OP_PHRASE;
	if (item[1].type != QI_VAL)
		return false;
	lexeme = lexeme_of(tsquery, &item[1]);
	return kd_key_is_exact(&lexeme);
}

/* Is it short, and only lexemes or their negations, joined by AND and OR?  Then terms decide it. */
static bool
is_plain(TSQuery tsquery)
{
	if (tsquery->size == 0 || tsquery->size > MAX_PLAIN_ITEMS)
		return false;
	for (int i = 0; i < tsquery->size; i++)
		if (!is_plain_item(tsquery, GETQUERY(tsquery) + i))
			return false;
	return true;
}

/* Add an item of a plain tsquery to a group, which takes in the parts of one of its own sort. */
static void
add_item(KdQuery *query, KdNeed *group, int8 joint, TSQuery tsquery, const QueryItem *item,
		 int text_column)
{
	KdNeed inner;

	if (item->type == QI_VAL || item->qoperator.oper == OP_NOT)
	{
		bool negated = item->type != QI_VAL;
		Term lexeme = lexeme_of(tsquery, item + negated);

		add_terms(query, group, &(TermList){&lexeme, 1}, text_column);
		group->parts[group->nparts - 1].negated = negated;
	}
	else if (item->qoperator.oper == joint)
	{
		add_item(query, group, joint, tsquery, item + 1, text_column);
		add_item(query, group, joint, tsquery, item + item->qoperator.left, text_column);
	}
	else
	{
		inner = make_group(tsquery->size, 1);
		add_item(query, &inner, item->qoperator.oper, tsquery, item, text_column);
		group->parts[group->nparts++] = inner;
	}
	group->required = joint == OP_AND ? group->nparts : 1;
}

static void
require(KdQuery *query, KdNeed need)
{
	query->text.parts[query->text.nparts++] = need;
	query->text.required++;
}

static bool
add_if_plain(KdQuery *query, TSQuery tsquery, int text_column)
{
	KdNeed all;

	if (!is_plain(tsquery))
		return false;
	all = make_group(tsquery->size, 0);
	add_item(query, &all, OP_AND, tsquery, GETQUERY(tsquery), text_column);
	require(query, simplified(all));

	/* If a vector without lexemes will do, the index takes NULL for one. */
	query->recheck |= has_need(&all, NULL, 0);
	return true;
}

/* The clauses of a text key; none if it cannot hold. */
static TermClauses
key_clauses(const TextCall *call, const ScanKeyData *key)
{
	HeapTupleHeader likeness;
	Datum pattern;
	Datum threshold;
	bool isnull[2];

	if (key->sk_strategy == KD_ABOUT)
		return meaning_topic_clauses(key->sk_argument);
	if (key->sk_strategy != KD_RESEMBLES)
		return text_pattern_clauses(call, key->sk_argument, 0);

	likeness = DatumGetHeapTupleHeader(key->sk_argument);
	pattern = GetAttributeByNum(likeness, 1, &isnull[0]);
	threshold = GetAttributeByNum(likeness, 2, &isnull[1]);
	if (isnull[0] || isnull[1])
		return (TermClauses){NULL, 0};
	return text_pattern_clauses(call, pattern, DatumGetFloat8(threshold));
}

static void
add_text(KdQuery *query, const ScanKeyData *key, int text_column)
{
	const TextCall *call = &text_calls[key->sk_strategy - KD_ALL_WORDS];
	TermClauses clauses;

	if (call->test == TEXT_TSQUERY &&
		add_if_plain(query, (TSQuery) PG_DETOAST_DATUM(key->sk_argument), text_column))
		return;
	query->recheck |= !call->exact;

	/* A nondeterministic collation equates texts that share no trigram. */
	if (call->test == TEXT_LIKE &&
		!(OidIsValid(key->sk_collation) && get_collation_isdeterministic(key->sk_collation)))
		return;

	clauses = key_clauses(call, key);
	query->recheck |= clauses.loose;
	query->impossible |= clauses.count == 0;
	for (int i = 0; i < clauses.count; i++)
	{
		/* Any text will do, but the index cannot tell an empty one from NULL. */
		if (clauses.clauses[i].count == 0)
		{
			query->recheck = true;
			return;
		}
	}
	if (query->impossible)
		return;
	if (call->test == TEXT_SIMILAR || call->test == TEXT_WORD_SIMILAR)
		require(query, need_most_trigrams(query, &clauses, text_column));
	else
		require(query, need_some_clause(query, &clauses, text_column));
}

/* A nondeterministic collation equates texts whose bytes differ. */
static void
add_equality(KdQuery *query, const ScanKeyData *key, int text_column)
{
	Term term;

	if (OidIsValid(key->sk_collation) && !get_collation_isdeterministic(key->sk_collation))
	{
		query->recheck = true;
		return;
	}
	term = kd_whole_term(key->sk_argument, OidIsValid(key->sk_subtype)
											   ? key->sk_subtype
											   : query->columns.whole_types[text_column]);
	require(query, (KdNeed){.key = kd_term_key(&term, text_column)});
	query->recheck |= !kd_key_is_exact(&term);
}

static void
add_region(KdQuery *query, const ScanKeyData *key)
{
	KdRegion *region = &query->regions[query->nregions++];

	if (key->sk_strategy == KD_MEETS)
		*region = *(KdRegion *) DatumGetPointer(key->sk_argument);
	else
	{
		GeoFrame frame = key->sk_strategy == KD_GEOMETRY_OVERLAPS ? GEO_PLANAR : GEO_SPHERE_BOX;

		*region = kd_region_around(key->sk_argument, frame, 0);
		query->recheck = true;
	}
	if (kd_region_is_anything(region))
	{
		query->nregions--;
		query->recheck = true;
	}
	else
		query->impossible |= region->count == 0;
}

static void
add_key(KdQuery *query, const ScanKeyData *key)
{
	const KdColumns *columns = &query->columns;
	int position = key->sk_attno - 1;
	int strategy = key->sk_strategy;

	if (position == columns->time && strategy <= BTMaxStrategyNumber)
	{
		kd_query_add_time(query, key);
		return;
	}
	if (position == columns->location && strategy >= KD_MEETS && strategy <= KD_GEOGRAPHY_OVERLAPS)
	{
		add_region(query, key);
		return;
	}
	for (int i = 0; i < columns->ntexts && strategy >= KD_ALL_WORDS; i++)
	{
		if (position != columns->texts[i])
			continue;
		if (OidIsValid(columns->whole_types[i]) && strategy == KD_EQUALS)
			add_equality(query, key, i);
		else if (strategy <= KD_ABOUT &&
				 text_calls[strategy - KD_ALL_WORDS].kind == columns->kinds[i])
			add_text(query, key, i);
		else
			break;
		return;
	}
	elog(ERROR, "unrecognized strategy %d for column %d", strategy, key->sk_attno);
}

/* The query lives in the current memory context, and does not point into the keys. */
void
kd_query_init(KdQuery *query, const KdColumns *columns, const ScanKeyData *keys, int nkeys)
{
	*query = (KdQuery){.columns = *columns,
					   .regions = palloc(nkeys * sizeof(KdRegion)),
					   .earliest = KD_TIME_FIRST,
					   .latest = PG_INT64_MAX,
					   .text = make_group(nkeys, 0)};

	for (int i = 0; i < nkeys && !query->impossible; i++)
	{
		if (keys[i].sk_strategy == KD_IN_ORDER && keys[i].sk_attno - 1 == columns->time)
		{
			query->in_order = true;
			query->descending = DatumGetBool(keys[i].sk_argument);
		}
		else if (keys[i].sk_flags & SK_ISNULL)
			query->impossible = true;
		else
			add_key(query, &keys[i]);
	}
}

/* Does a pending row match?  Its keys are looked at only if the query needs terms. */
static inline bool
admits(const KdQuery *query, const KdRow *row, const uint64 *keys)
{
	if (query->timed && (row->time < query->earliest || row->time > query->latest))
		return false;
	return kd_query_meets_row(query, &row->box) &&
		   (query->text.nparts == 0 || has_need(&query->text, keys, row->nkeys));
}

/* As far as the manifest tells. */
bool
kd_query_may_match(const KdQuery *query, const KdSegment *segment)
{
	if (query->timed && (segment->latest < query->earliest || segment->earliest > query->latest))
		return false;
	return kd_query_meets(query, &segment->box, segment->flags & KD_SEGMENT_BOXES);
}

/* The pending rows that match, unless the reader gets lost. */
KdRow *
kd_query_pending(const KdQuery *query, KdReader *reader, const KdMeta *meta, int *count)
{
	bool with_keys = query->text.nparts > 0;
	int room = KD_PENDING_PAGE_ROWS;
	KdRow *rows = palloc(room * sizeof(KdRow));
	KdPendingPage page;

	*count = 0;
	for (uint32 position = 0; position < meta->npending; position++)
	{
		if (!kd_pending_read(reader, meta, position, with_keys, &page))
			break;
		if (*count + page.count > room)
		{
			room *= 2;
			rows = repalloc(rows, room * sizeof(KdRow));
		}
		for (int i = 0; i < page.count; i++)
			if (admits(query, &page.rows[i], with_keys ? page.keys[i] : NULL))
				rows[(*count)++] = page.rows[i];
	}
	return rows;
}

/* The function of the operator that stands for "similarity(...) >= threshold" in an index. */
PG_FUNCTION_INFO_V1(tornado_resembles);
Datum
tornado_resembles(PG_FUNCTION_ARGS)
{
	ScanKeyData key = {
		.sk_attno = 1, .sk_strategy = KD_RESEMBLES, .sk_argument = PG_GETARG_DATUM(1)};
	KdColumns columns = {.location = -1, .time = -1, .ntexts = 1, .kinds = {TERMS_TRIGRAMS}};
	Datum document = PG_GETARG_DATUM(0);
	bool isnull = false;
	ItemPointerData tid = {0};
	KdFormedRow formed = kd_form_row(&columns, &document, &isnull, &tid);
	KdQuery query;

	kd_query_init(&query, &columns, &key, 1);
	PG_RETURN_BOOL(!query.impossible && has_need(&query.text, formed.keys, formed.nkeys));
}
