/*
 * clauses.c
 *	  A step's key, worked out for the bound rows, in the matcher's terms.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "meaning/meaning.h"
#include "operator/join/clauses.h"
#include "text/terms.h"

/* Multiplying ORs out may give this many clauses, or twice as many as their tests have in all. */
#define MAX_PRODUCT 256

/* More than the relative error of a subtraction in float4. */
#define SUBTRACTION_ERROR 1e-6

typedef struct Work
{
	MatchJoin *join;
	const Step *step;
	Languages *languages; /* or NULL */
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

/* What an array or a document without elements offers, since every other one contains it. */
static TermList
no_elements(void)
{
	Term *term = palloc(sizeof(Term));

	*term = term_make("", 0);
	return (TermList){term, 1};
}

static Clauses
term_clauses(TermClauses wanted, int source)
{
	Clauses clauses = make_clauses(wanted.count);

	clauses.loose = wanted.loose;
	for (int i = 0; i < wanted.count; i++)
	{
		clauses.items[i] = (Clause){NULL, wanted.clauses[i].terms, wanted.clauses[i].count};
		for (int t = 0; t < wanted.clauses[i].count; t++)
			wanted.clauses[i].terms[t].space = (uint8) source;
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
	return term_clauses(key->text.test == TEXT_RELATED
							? meaning_topic_clauses(value)
							: text_pattern_clauses(&key->text, value, threshold),
						key->source);
}

/* All that is within the distance of a value, as far as a rounded subtraction can tell. */
static Span
span_around(Oid type, Datum value, double distance)
{
	Span span = axis_span(type, value);

	if (distance <= 0)
		return span;
	if (!isfinite(distance) || !isfinite(span.low))
		return (Span){-INFINITY, INFINITY};
	distance += distance * SUBTRACTION_ERROR + fabs(span.low) * 4 * DBL_EPSILON;
	return (Span){span.low - distance, span.high + distance};
}

static Clauses
span_clauses(const Key *key, const Source *source, Datum value, double distance)
{
	Clauses clauses = make_clauses(1);
	AxisSpan *wanted = palloc(sizeof(AxisSpan));

	*wanted = (AxisSpan){source->axis, span_around(key->type, value, distance)};
	if (key->kind == KEY_BELOW)
		wanted->span.low = -INFINITY;
	else if (key->kind == KEY_ABOVE)
		wanted->span.high = INFINITY;
	*clauses.items = (Clause){.nspans = 1, .spans = wanted};
	return clauses;
}

static const Embedding *
quantise(const Source *source, Datum value, double limit)
{
	Embedding *embedding = palloc(sizeof(Embedding));

	pgvector_quantise(&source->metric, value, limit, embedding);
	return embedding;
}

/* Two arrays, one after the other.  Neither is copied if the other is empty. */
static void *
concatenate(void *a, Size a_size, void *b, Size b_size)
{
	char *both;

	if (a_size == 0 || b_size == 0)
		return a_size == 0 ? b : a;
	both = palloc_extended(a_size + b_size, MCXT_ALLOC_HUGE);
	memcpy(both, a, a_size);
	memcpy(both + a_size, b, b_size);
	return both;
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
	bool takes_second = !a->rect || (b->rect && half_perimeter(b->rect) < half_perimeter(a->rect));

	return (Clause){
		takes_second ? b->rect : a->rect,
		concatenate(a->terms, sizeof(Term) * a->nterms, b->terms, sizeof(Term) * b->nterms),
		a->nterms + b->nterms,
		a->nspans + b->nspans,
		concatenate(a->spans, sizeof(AxisSpan) * a->nspans, b->spans, sizeof(AxisSpan) * b->nspans),
		a->embedding ? a->embedding : b->embedding};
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

/* Add alternatives.  The sum is the caller's own, and grows by doubling. */
static void
add(Clauses *sum, Clauses more)
{
	if (more.count > sum->room - sum->count)
	{
		Clause *items;

		sum->room = 2 * (sum->count + more.count);
		items = palloc_extended(sizeof(Clause) * sum->room, MCXT_ALLOC_HUGE);
		sum->items =
			sum->count > 0 ? memcpy(items, sum->items, sizeof(Clause) * sum->count) : items;
	}
	for (int i = 0; i < more.count; i++)
		sum->items[sum->count++] = more.items[i];
	sum->written += more.written;
	sum->loose |= more.loose;
}

static Clauses
element_clauses(const Key *key, const Source *source, Datum value)
{
	TermList terms = elements_terms(key->split, key->hash_function, source->collation, value);
	Clauses clauses =
		term_clauses(key->kind == KEY_ALL ? terms_all(terms) : terms_any(terms), key->source);

	if (key->kind == KEY_COVER)
		add(&clauses, term_clauses(terms_all(no_elements()), key->source));
	return clauses;
}

static Clauses
pattern_clauses(const Key *key, Datum array)
{
	Clauses clauses = make_clauses(key->kind == KEY_ALL_TEXT);
	Datum *patterns;
	int count = elements_of_array(array, &patterns);

	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (key->kind == KEY_ALL_TEXT)
			clauses = multiply(clauses, text_clauses(key, patterns[i], 0));
		else
			add(&clauses, text_clauses(key, patterns[i], 0));
	}
	return clauses;
}

/* Lexemes of different languages share a space.  That only lets a few more candidates through. */
static Clauses
language_clauses(const Work *work, const Key *key, const Source *source)
{
	Clauses clauses = make_clauses(0);
	bool is_null;
	Datum query;
	ListCell *cell;

	if (!work->languages ||
		(source->stored_language && !languages_note(work->languages, &work->languages->stored,
													work->join, source->stored_language)))
		return make_clauses(1);
	if (!source->offered_language)
	{
		query = frame_value(work->join, key->value, &is_null);
		return is_null ? clauses : text_clauses(key, query, 0);
	}
	foreach(cell, work->languages->offered)
	{
		query = languages_evaluate(work->join, key->value, source->offered_language,
								   lfirst_oid(cell), &is_null);
		if (!is_null)
			add(&clauses, text_clauses(key, query, 0));
	}
	return clauses;
}

/* As in SQL, a part is not evaluated once the whole is decided. */
static Clauses
combined_clauses(const Work *work, const Key *key)
{
	Clauses clauses = key_clauses(work, linitial(key->children));
	ListCell *cell;

	check_stack_depth();
	for_each_from(cell, key->children, 1)
	{
		CHECK_FOR_INTERRUPTS();
		if (key->kind == KEY_AND && clauses.count > 0)
			clauses = multiply(clauses, key_clauses(work, lfirst(cell)));
		else if (key->kind == KEY_OR)
		{
			if (clauses.count > 0 && clause_asks_nothing(&clauses.items[clauses.count - 1]))
				break;
			add(&clauses, key_clauses(work, lfirst(cell)));
		}
	}
	if (clauses.count > 1 && clause_asks_nothing(&clauses.items[clauses.count - 1]))
		return (Clauses){&clauses.items[clauses.count - 1], 1, 1, true};
	return clauses;
}

static Clauses
test_clauses(const Key *key, const Source *source, Datum value, double amount)
{
	Clauses clauses;

	switch (key->kind)
	{
		case KEY_PLACE:
			return place_clauses(source, value, amount);
		case KEY_TEXT:
			return text_clauses(key, value, amount);
		case KEY_ANY_TEXT:
		case KEY_ALL_TEXT:
			return pattern_clauses(key, value);
		case KEY_RANGE:
		case KEY_BELOW:
		case KEY_ABOVE:
			return span_clauses(key, source, value, amount);
		case KEY_EMBEDDING:
			clauses = make_clauses(1);
			clauses.items->embedding = quantise(source, value, amount);
			return clauses;
		default:
			return element_clauses(key, source, value);
	}
}

/* The tests are strict, so NULL satisfies nothing. */
static Clauses
key_clauses(const Work *work, const Key *key)
{
	const Source *source;
	double amount = 0;
	bool is_null = false;
	Datum value;

	if (key->kind == KEY_AND || key->kind == KEY_OR)
		return combined_clauses(work, key);
	if (key->kind == KEY_FLAG)
		return make_clauses(frame_holds(work->join, key->value));
	source = list_nth(work->step->sources, key->source);
	if (source->kind == SOURCE_LANGUAGES)
		return language_clauses(work, key, source);
	if (key->amount)
	{
		value = frame_value(work->join, key->amount, &is_null);
		if (is_null)
			return make_clauses(0);
		amount = DatumGetFloat8(value);
	}
	value = frame_value(work->join, key->value, &is_null);
	return is_null ? make_clauses(0) : test_clauses(key, source, value, amount);
}

static void
find_clauses(void *arg)
{
	Work *work = arg;

	work->clauses = key_clauses(work, work->step->key);
}

Clauses
clauses_in_languages(MatchJoin *join, const Step *step, Languages *languages)
{
	Work work = {join, step, languages};

	if ((join->broken & step->stored) || !frame_try(join, step->stored, find_clauses, &work))
	{
		work.clauses = make_clauses(1);
		work.clauses.loose = true;
	}
	return work.clauses;
}

static bool
is_base_column(const MatchJoin *join, const Expr *expr)
{
	return IsA(expr, Var) && plan_column(join->plan, var_place(expr))->kind == COLUMN_BASE;
}

/*
 * Can a test be worked out without fail?  Not in metres on a geometry, whose SRID may have no
 * radius.
 */
static bool
is_plain_place(const MatchJoin *join, const Step *step, const Key *key)
{
	if (key->kind != KEY_PLACE || !is_base_column(join, key->value))
		return false;
	if (!key->amount)
		return true;
	return (IsA(key->amount, Const) || is_base_column(join, key->amount)) &&
		   (((const Source *) list_nth(step->sources, key->source))->frame == GEO_PLANAR ||
			exprType((Node *) key->value) == geo_geography_type());
}

bool
clauses_of_place(MatchJoin *join, const Step *step, Clauses *clauses)
{
	const Key *place = is_plain_place(join, step, step->key) ? step->key : NULL;
	ListCell *cell;

	foreach(cell, step->key->kind == KEY_AND ? step->key->children : NIL)
		if (!place && is_plain_place(join, step, lfirst(cell)))
			place = lfirst(cell);
	if (place)
		*clauses = key_clauses(&(Work){join, step}, place);
	return place != NULL;
}

Clauses
clauses_of_row(MatchJoin *join, const Step *step)
{
	return clauses_in_languages(join, step, NULL);
}

/* The first source's terms are taken as they are, since mostly there is just one. */
static void
offer_terms(Offer *offer, TermList terms, int source)
{
	for (int i = 0; source > 0 && i < terms.count; i++)
		terms.terms[i].space = (uint8) source;
	offer->terms = concatenate(offer->terms, sizeof(Term) * offer->nterms, terms.terms,
							   sizeof(Term) * terms.count);
	offer->nterms += terms.count;
}

TermList
clauses_terms_offered(const Source *source, Datum value)
{
	TermList terms;

	if (source->kind == SOURCE_TEXT || source->kind == SOURCE_LANGUAGES)
		return text_document_terms(source->terms, value);
	terms = elements_terms(source->split, source->hash_function, source->collation, value);
	return terms.count > 0 ? terms : no_elements();
}

static void
offer_value(Work *work, const Source *source, int number, Datum value, double distance)
{
	Offer *offer = work->offer;

	switch (source->kind)
	{
		case SOURCE_PLACE:
			offer->nrects +=
				geo_bounds(value, source->frame, distance, offer->rects + offer->nrects);
			break;
		case SOURCE_SPAN:
			if (!offer->spans)
				offer->spans = palloc(sizeof(AxisSpan) * 2 * work->step->nplanes);
			offer->spans[offer->nspans++] =
				(AxisSpan){source->axis, span_around(source->type, value, distance)};
			break;
		case SOURCE_EMBEDDING:
			offer->embedding = quantise(source, value, distance);
			break;
		default:
			offer_terms(offer, clauses_terms_offered(source, value), number);
			break;
	}
}

static void
offer_source(Work *work, const Source *source, int number)
{
	Datum distance = Float8GetDatum(0);
	bool is_null;
	Datum value = frame_value(work->join, source->value, &is_null);

	if (!is_null && source->distance)
		distance = frame_value(work->join, source->distance, &is_null);
	work->offer->lacks_text |= is_null && source->kind == SOURCE_TEXT;
	if (is_null)
		work->known &= !(work->join->broken & ~work->step->stored);
	else
		offer_value(work, source, number, value, DatumGetFloat8(distance));
}

static void
offer_languages(Work *work, const Source *source, int number)
{
	ListCell *cell;

	if (!work->languages)
		return;
	work->known &= !(work->join->broken & ~work->step->stored);
	if (source->offered_language)
		work->known &= languages_note(work->languages, &work->languages->offered, work->join,
									  source->offered_language);
	if (!source->stored_language)
	{
		offer_source(work, source, number);
		return;
	}
	foreach(cell, work->languages->stored)
	{
		bool is_null;
		Datum document = languages_evaluate(work->join, source->value, source->stored_language,
											lfirst_oid(cell), &is_null);

		if (!is_null)
			offer_value(work, source, number, document, 0);
	}
}

static void
find_offer(void *arg)
{
	Work *work = arg;
	ListCell *cell;

	*work->offer = (Offer){palloc(sizeof(Rect) * GEO_MAX_RECTS * list_length(work->step->sources))};
	foreach(cell, work->step->sources)
	{
		const Source *source = lfirst(cell);

		if (source->kind == SOURCE_LANGUAGES)
			offer_languages(work, source, foreach_current_index(cell));
		else
			offer_source(work, source, foreach_current_index(cell));
	}
}

bool
clauses_offer_in_languages(MatchJoin *join, const Step *step, Languages *languages, Offer *offer)
{
	Work work = {join, step, languages, .offer = offer, .known = true};

	return frame_try(join, 0, find_offer, &work) && work.known;
}

bool
clauses_offer(MatchJoin *join, const Step *step, Offer *offer)
{
	return clauses_offer_in_languages(join, step, NULL, offer);
}
