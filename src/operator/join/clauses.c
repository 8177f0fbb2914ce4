/*
 * clauses.c
 *	  A step's key, worked out for the bound rows, in the matcher's terms.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "meaning/meaning.h"
#include "operator/join/clauses.h"

/* Multiplying ORs out may give this many clauses, or twice as many as their tests have in all. */
#define MAX_PRODUCT 256

typedef struct Work
{
	MatchJoin *join;
	const Step *step;
	Clauses clauses;
	Offer *offer;
	bool known;
} Work;

static Clauses key_clauses(const Work *work, const Key *key);

static Clauses
make_clauses(int count)
{
	return (Clauses){palloc0(sizeof(Clause) * count), count, count};
}

/* Equal values have equal hashes; the condition itself is checked afterwards. */
static Term
hashed_term(Oid function, Oid collation, Datum value, int source)
{
	uint32 *hash = palloc(sizeof(uint32));
	Term term;

	*hash = DatumGetUInt32(OidFunctionCall1Coll(function, collation, value));
	term = term_make((const char *) hash, sizeof(uint32));
	term.space = (uint8) source;
	return term;
}

static Clauses
equal_clauses(const Key *key, const Source *source, Datum value)
{
	Datum *values = &value;
	bool *nulls = &(bool){false};
	int count = 1;
	Clauses clauses;

	if (key->kind == KEY_ANY)
	{
		ArrayType *array = DatumGetArrayTypeP(value);
		int16 length;
		bool by_value;
		char align;

		get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &align);
		deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, align, &values, &nulls,
						  &count);
	}
	clauses = make_clauses(count);
	clauses.count = 0;
	for (int i = 0; i < count; i++)
	{
		Term *term;

		if (nulls[i])
			continue;
		term = palloc(sizeof(Term));
		*term = hashed_term(key->hash_function, source->collation, values[i], key->source);
		clauses.items[clauses.count++] = (Clause){NULL, term, 1};
	}
	return clauses;
}

static Clauses
place_clauses(const Source *source, Datum value, double distance)
{
	Rect *rects = palloc(sizeof(Rect) * GEO_MAX_RECTS);
	Clauses clauses = make_clauses(geo_reach(value, source->frame, distance, rects));

	for (int i = 0; i < clauses.count; i++)
		clauses.items[i].rect = &rects[i];
	return clauses;
}

static Clauses
text_clauses(const Key *key, Datum value, double threshold)
{
	TermClauses wanted = key->text.test == TEXT_RELATED
							 ? meaning_topic_clauses(value)
							 : text_pattern_clauses(&key->text, value, threshold);
	Clauses clauses = make_clauses(wanted.count);

	clauses.loose = wanted.loose;
	for (int i = 0; i < wanted.count; i++)
	{
		clauses.items[i] = (Clause){NULL, wanted.clauses[i].terms, wanted.clauses[i].count};
		for (int t = 0; t < wanted.clauses[i].count; t++)
			wanted.clauses[i].terms[t].space = (uint8) key->source;
	}
	return clauses;
}

static double
half_perimeter(const Rect *rect)
{
	return (rect->xmax - rect->xmin) + (rect->ymax - rect->ymin);
}

/* A line can meet two rectangles and not their intersection, so the smaller one stands for both. */
static Clause
conjoin(const Clause *a, const Clause *b)
{
	Clause both = a->nterms > 0 ? *a : *b;

	both.rect = !a->rect || (b->rect && half_perimeter(b->rect) < half_perimeter(a->rect))
					? b->rect
					: a->rect;
	if (a->nterms > 0 && b->nterms > 0)
	{
		both.nterms = a->nterms + b->nterms;
		both.terms = palloc(sizeof(Term) * both.nterms);
		memcpy(both.terms, a->terms, sizeof(Term) * a->nterms);
		memcpy(both.terms + a->nterms, b->terms, sizeof(Term) * b->nterms);
	}
	return both;
}

static Clauses
multiply(Clauses a, Clauses b)
{
	int64 count = (int64) a.count * b.count;
	Clauses product;

	if (count > Max(MAX_PRODUCT, 2 * (a.written + b.written)))
	{
		product = a.count < b.count ? a : b;
		product.loose = true;
		return product;
	}
	product = make_clauses((int) count);
	product.written = a.written + b.written;
	product.loose = a.loose || b.loose;
	for (int i = 0; i < product.count; i++)
		product.items[i] = conjoin(&a.items[i / b.count], &b.items[i % b.count]);
	return product;
}

/* The sum takes over the items of the first.  Their room doubles, since an OR may have thousands.
 */
static Clauses
add(Clauses sum, Clauses more)
{
	Size size = sizeof(Clause) * ((Size) sum.count + more.count);

	if (size > sum.room)
	{
		sum.room = Max(size, 2 * sum.room);
		sum.items = repalloc_huge(sum.items, sum.room);
	}
	memcpy(sum.items + sum.count, more.items, sizeof(Clause) * more.count);
	sum.count += more.count;
	sum.written += more.written;
	sum.loose |= more.loose;
	return sum;
}

static Clauses
combined_clauses(const Work *work, const Key *key)
{
	Clauses clauses = key_clauses(work, linitial(key->children));
	ListCell *cell;

	check_stack_depth();
	for_each_from(cell, key->children, 1)
	{
		CHECK_FOR_INTERRUPTS();
		clauses = (key->kind == KEY_AND ? multiply : add)(clauses, key_clauses(work, lfirst(cell)));
	}
	return clauses;
}

/* The tests are strict, so NULL satisfies nothing. */
static Clauses
key_clauses(const Work *work, const Key *key)
{
	double amount = 0;
	bool is_null = false;
	Datum value;

	if (key->kind == KEY_AND || key->kind == KEY_OR)
		return combined_clauses(work, key);
	if (key->kind == KEY_FLAG)
		return make_clauses(frame_holds(work->join, key->value));
	if (key->amount)
	{
		value = frame_value(work->join, key->amount, &is_null);
		if (is_null)
			return make_clauses(0);
		amount = DatumGetFloat8(value);
	}
	value = frame_value(work->join, key->value, &is_null);
	if (is_null)
		return make_clauses(0);
	if (key->kind == KEY_TEXT)
		return text_clauses(key, value, amount);
	if (key->kind == KEY_PLACE)
		return place_clauses(list_nth(work->step->sources, key->source), value, amount);
	return equal_clauses(key, list_nth(work->step->sources, key->source), value);
}

static void
find_clauses(void *arg)
{
	Work *work = arg;

	work->clauses = key_clauses(work, work->step->key);
}

Clauses
clauses_of_row(MatchJoin *join, const Step *step)
{
	Work work = {join, step};

	if ((join->broken & step->stored) || !frame_try(join, step->stored, find_clauses, &work))
	{
		work.clauses = make_clauses(1);
		work.clauses.loose = true;
	}
	return work.clauses;
}

/* The first source's terms are taken as they are, since mostly there is just one. */
static void
offer_terms(Offer *offer, TermList terms, int source)
{
	for (int i = 0; source > 0 && i < terms.count; i++)
		terms.terms[i].space = (uint8) source;
	if (offer->nterms > 0 && terms.count > 0)
	{
		Term *both =
			palloc_extended(sizeof(Term) * ((Size) offer->nterms + terms.count), MCXT_ALLOC_HUGE);

		memcpy(both, offer->terms, sizeof(Term) * offer->nterms);
		memcpy(both + offer->nterms, terms.terms, sizeof(Term) * terms.count);
		terms.terms = both;
	}
	if (terms.count > 0)
		offer->terms = terms.terms;
	offer->nterms += terms.count;
}

static void
offer_source(Work *work, const Source *source, int number)
{
	Offer *offer = work->offer;
	Datum distance = Float8GetDatum(0);
	bool is_null;
	Datum value = frame_value(work->join, source->value, &is_null);

	if (!is_null && source->distance)
		distance = frame_value(work->join, source->distance, &is_null);
	offer->lacks_text |= is_null && source->kind == SOURCE_TEXT;
	if (is_null)
		work->known &= !(work->join->broken & ~work->step->stored);
	else if (source->kind == SOURCE_PLACE)
		offer->nrects += geo_bounds(value, source->frame, DatumGetFloat8(distance),
									offer->rects + offer->nrects);
	else if (source->kind == SOURCE_TEXT)
		offer_terms(offer, text_document_terms(source->terms, value), number);
	else
	{
		Term *term = palloc(sizeof(Term));

		*term = hashed_term(source->hash_function, source->collation, value, number);
		offer_terms(offer, (TermList){term, 1}, number);
	}
}

static void
find_offer(void *arg)
{
	Work *work = arg;
	ListCell *cell;

	*work->offer = (Offer){palloc(sizeof(Rect) * GEO_MAX_RECTS * list_length(work->step->sources))};
	foreach(cell, work->step->sources)
		offer_source(work, lfirst(cell), foreach_current_index(cell));
}

bool
clauses_offer(MatchJoin *join, const Step *step, Offer *offer)
{
	Work work = {join, step, .offer = offer, .known = true};

	return frame_try(join, 0, find_offer, &work) && work.known;
}
