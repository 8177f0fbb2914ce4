/*
 * sieve.c
 *	  One matcher for each stream, in front of all pipelines: tells which of them a row concerns.
 *
 * A thousand small shapes would each unpack and tokenise every row to find that it is not for them.
 * So they file here what their queries ask of a row (join/filing.c), and pass over the rows that
 * satisfy none of that.  The sieve may let too much through, since the pipelines decide as ever.
 * It runs no role's code (see lens.c), so it needs no role's policies.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "match/matcher.h"
#include "operator/sieve.h"

/* A term's space is a byte. */
#define MAX_LENSES 128

/* The first so many are for columns, since any role can make up any number of expressions. */
#define COLUMN_LENSES 64

typedef struct Mount
{
	MemoryContext context; /* NULL if it is free */
	Lens *lens;
	Matcher *matcher; /* if that is a place */
	int users;		  /* clauses; a lens without any is not looked through */
	uint64 round;	  /* in which it was last asked for */
} Mount;

typedef struct Sieve
{
	Oid relation;
	MemoryContext context;
	int nmembers; /* the pipelines that rely on it */
	Mount mounts[MAX_LENSES];
	List *in_use;	   /* the numbers of those that have users, as of the start of the round */
	Matcher *anywhere; /* for the clauses without one */
} Sieve;

/* A clause, as it was added. */
typedef struct Filed
{
	Sieve *sieve;
	int place; /* -1 for anywhere */
	Rect rect;
	int nterms;
	Term terms[FLEXIBLE_ARRAY_MEMBER]; /* their bytes follow */
} Filed;

struct Filing
{
	uint32 entry;
	List *clauses; /* Fileds */
	List *sieves;  /* those that it is complete in */

	/* the places in the round of the changes that were found for it */
	uint64 round;
	List *found;
	int next;
};

static List *sieves;

/* By their entries in the matchers.  Some are NULL, and are listed as vacant. */
static List *pipelines;
static List *vacant;

static Sieve *
find_sieve(Oid relation)
{
	ListCell *cell;

	foreach(cell, sieves)
		if (((Sieve *) lfirst(cell))->relation == relation)
			return lfirst(cell);
	return NULL;
}

static Sieve *
sieve_of(Oid relation)
{
	Sieve *sieve = find_sieve(relation);
	MemoryContext context;
	MemoryContext caller;

	if (sieve)
		return sieve;
	context = AllocSetContextCreate(TopMemoryContext, "tornado sieve", ALLOCSET_START_SMALL_SIZES);
	caller = MemoryContextSwitchTo(TopMemoryContext);
	sieve = MemoryContextAllocZero(context, sizeof(Sieve));
	sieve->relation = relation;
	sieve->context = context;
	sieve->anywhere = matcher_create(context);
	sieves = lappend(sieves, sieve);
	MemoryContextSwitchTo(caller);
	return sieve;
}

static void
mount_lens(const Sieve *sieve, Mount *mount, const Lens *lens)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado lens", ALLOCSET_START_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Mount made = {context, lens_copy(lens), lens_is_place(lens) ? matcher_create(context) : NULL};

	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(context, sieve->context);
	if (mount->context)
		MemoryContextDelete(mount->context);
	*mount = made;
}

int
sieve_lens(Oid relation, const Lens *lens, const Round *round)
{
	Sieve *sieve = sieve_of(relation);
	int first = lens_is_column(lens) ? 0 : COLUMN_LENSES;
	int end = lens_is_column(lens) ? COLUMN_LENSES : MAX_LENSES;
	int chosen = -1;

	for (int i = first; i < end; i++)
	{
		Mount *mount = &sieve->mounts[i];

		if (mount->context && lens_equal(mount->lens, lens))
		{
			mount->round = round->serial;
			return i;
		}
		if (chosen < 0 && mount->users == 0 && mount->round != round->serial)
			chosen = i;
	}
	if (chosen < 0)
		return -1;
	mount_lens(sieve, &sieve->mounts[chosen], lens);
	sieve->mounts[chosen].round = round->serial;
	return chosen;
}

static Filing *
filing_of(Pipeline *pipeline)
{
	MemoryContext caller;
	int entry = list_length(pipelines);

	if (pipeline->filing)
		return pipeline->filing;
	caller = MemoryContextSwitchTo(TopMemoryContext);
	if (vacant)
	{
		entry = llast_int(vacant);
		vacant = list_delete_last(vacant);
		lfirst(list_nth_cell(pipelines, entry)) = pipeline;
	}
	else
		pipelines = lappend(pipelines, pipeline);
	MemoryContextSwitchTo(caller);
	pipeline->filing = MemoryContextAllocZero(pipeline->context, sizeof(Filing));
	pipeline->filing->entry = entry;
	return pipeline->filing;
}

static void
file_clause(const Filed *filed, uint32 entry, int sign)
{
	Sieve *sieve = filed->sieve;
	Matcher *matcher = filed->place < 0 ? sieve->anywhere : sieve->mounts[filed->place].matcher;
	const Rect *rect = filed->place < 0 ? NULL : &filed->rect;

	if (sign > 0)
		matcher_add(matcher, entry, rect, filed->terms, filed->nterms);
	else
		(void) matcher_remove(matcher, entry, rect, filed->terms, filed->nterms);
	if (filed->place >= 0)
		sieve->mounts[filed->place].users += sign;
	for (int i = 0; i < filed->nterms; i++)
		sieve->mounts[filed->terms[i].space].users += sign;
}

/* Without memory for a clause a matcher is of no use, and not only to this pipeline. */
void
sieve_add(Pipeline *pipeline, Oid relation, int place, const Clause *clause)
{
	Filing *filing = filing_of(pipeline);
	MemoryContext caller = MemoryContextSwitchTo(pipeline->context);
	Size size = offsetof(Filed, terms) + sizeof(Term) * clause->nterms;
	Filed *filed;
	char *bytes;

	for (int i = 0; i < clause->nterms; i++)
		size += clause->terms[i].length;
	filed = palloc(size);
	filed->sieve = sieve_of(relation);
	filed->place = clause->rect ? place : -1;
	filed->rect = clause->rect ? *clause->rect : RECT_NOWHERE;
	filed->nterms = clause->nterms;
	bytes = (char *) &filed->terms[clause->nterms];
	for (int i = 0; i < clause->nterms; i++)
	{
		filed->terms[i] = clause->terms[i];
		filed->terms[i].bytes = memcpy(bytes, clause->terms[i].bytes, clause->terms[i].length);
		bytes += clause->terms[i].length;
	}
	filing->clauses = lappend(filing->clauses, filed);
	MemoryContextSwitchTo(caller);
	ExitOnAnyError = true;
	file_clause(filed, filing->entry, 1);
	ExitOnAnyError = false;
}

void
sieve_complete(Pipeline *pipeline, Oid relation)
{
	Filing *filing = filing_of(pipeline);
	Sieve *sieve = sieve_of(relation);
	MemoryContext caller = MemoryContextSwitchTo(pipeline->context);

	filing->sieves = lappend(filing->sieves, sieve);
	sieve->nmembers++;
	MemoryContextSwitchTo(caller);
}

void
sieve_remove(Pipeline *pipeline)
{
	Filing *filing = pipeline->filing;
	MemoryContext caller;
	ListCell *cell;

	pipeline->is_filed = pipeline->is_sieved = false;
	if (!filing)
		return;
	ExitOnAnyError = true;
	foreach(cell, filing->clauses)
		file_clause(lfirst(cell), filing->entry, -1);
	foreach(cell, filing->sieves)
		((Sieve *) lfirst(cell))->nmembers--;
	caller = MemoryContextSwitchTo(TopMemoryContext);
	lfirst(list_nth_cell(pipelines, (int) filing->entry)) = NULL;
	vacant = lappend_int(vacant, (int) filing->entry);
	MemoryContextSwitchTo(caller);
	ExitOnAnyError = false;
	list_free_deep(filing->clauses);
	list_free(filing->sieves);
	pfree(filing);
	pipeline->filing = NULL;
}

/* A pipeline for which most rows are found is not worth a list of them. */
static bool
has_found_most(const Filing *filing, const Round *round)
{
	return filing->round == round->serial && list_length(filing->found) > round->nchanges / 2;
}

static void
probe(Round *round, int index, Matcher *matcher, const Rect *rects, int nrects, TermList terms)
{
	const uint32 *entries;
	int count = matcher_probe(matcher, rects, nrects, terms.terms, terms.count, &entries);
	MemoryContext caller = MemoryContextSwitchTo(round->context);

	for (int i = 0; i < count; i++)
	{
		Filing *filing = ((Pipeline *) list_nth(pipelines, (int) entries[i]))->filing;

		if (filing->round != round->serial)
			filing->found = NIL;
		filing->round = round->serial;
		if (!has_found_most(filing, round) && (!filing->found || llast_int(filing->found) != index))
			filing->found = lappend_int(filing->found, index);
	}
	MemoryContextSwitchTo(caller);
}

static TermList
terms_of_row(const Sieve *sieve, const Row *row)
{
	TermList all = {0};
	ListCell *cell;

	foreach(cell, sieve->in_use)
	{
		const Lens *lens = sieve->mounts[lfirst_int(cell)].lens;
		TermList terms;
		Datum value;

		if (lens_is_place(lens) || !lens_value(lens, row, &value))
			continue;
		terms = clauses_terms_offered(&lens->source, value);
		for (int t = 0; t < terms.count; t++)
			terms.terms[t].space = (uint8) lfirst_int(cell);
		if (all.count > 0 && terms.count > 0)
		{
			Term *both = palloc(sizeof(Term) * (all.count + terms.count));

			memcpy(both, all.terms, sizeof(Term) * all.count);
			memcpy(both + all.count, terms.terms, sizeof(Term) * terms.count);
			terms = (TermList){.terms = both, .count = all.count + terms.count};
		}
		all = terms.count > 0 ? terms : all;
	}
	return all;
}

static int
rects_of_row(const Lens *lens, const Row *row, Rect *rects)
{
	Datum value;
	Span span;

	if (!lens_is_place(lens) || !lens_value(lens, row, &value))
		return 0;
	if (lens->source.kind == SOURCE_PLACE)
		return geo_bounds(value, lens->source.frame, 0, rects);
	span = axis_span(lens->source.type, value);
	rects[0] = (Rect){span.low, 0, span.high, 0};
	return 1;
}

static void
sift_row(Round *round, int index, const Sieve *sieve, const Row *row)
{
	TermList terms = terms_of_row(sieve, row);
	ListCell *cell;

	probe(round, index, sieve->anywhere, NULL, 0, terms);
	foreach(cell, sieve->in_use)
	{
		const Mount *mount = &sieve->mounts[lfirst_int(cell)];
		Rect rects[GEO_MAX_RECTS];
		int nrects = rects_of_row(mount->lens, row, rects);

		if (nrects > 0)
			probe(round, index, mount->matcher, rects, nrects, terms);
	}
}

static bool
is_sieved(const Round *round, const Change *change)
{
	return (change->old_row || change->new_row) && list_member_oid(round->sieved, change->relation);
}

static void
sift_rows(void *arg)
{
	Round *round = arg;
	MemoryContext scratch =
		AllocSetContextCreate(round->context, "tornado sieved row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (int i = 0; i < round->nchanges; i++)
	{
		const Change *change = &round->changes[i];

		if (!is_sieved(round, change))
			continue;
		CHECK_FOR_INTERRUPTS();
		guard_progress();
		if (change->old_row)
			sift_row(round, i, find_sieve(change->relation), change->old_row);
		if (change->new_row)
			sift_row(round, i, find_sieve(change->relation), change->new_row);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
}

/* Let each change tell of the next that any pipeline must see.  The last is one of those. */
static void
link_changes(Round *round)
{
	int unsieved = round->nchanges - 1;
	int timeless = unsieved;

	for (int i = round->nchanges - 2; i >= 0; i--)
	{
		Change *change = &round->changes[i];

		change->next_unsieved = unsieved;
		change->next_timeless = timeless;
		if (is_sieved(round, change))
		{
			round->first_sieved = change->position;
			continue;
		}
		unsieved = i;
		if (change->kind == RECORD_PART || change->kind == RECORD_CLOCK)
			continue;
		timeless = i;
		round->unsieved = list_append_unique_oid(round->unsieved, change->relation);
	}
}

/* If a value cannot be read, the pipelines find out for themselves whose error that is. */
void
sieve_round(Round *round)
{
	Identity identity = {GetUserId()};
	ListCell *cell;

	round->sieved = round->unsieved = NIL;
	foreach(cell, sieves)
	{
		Sieve *sieve = lfirst(cell);

		if (sieve->nmembers < 2 || !list_member_oid(round->relations, sieve->relation))
			continue;
		round->sieved = lappend_oid(round->sieved, sieve->relation);
		sieve->in_use = NIL;
		for (int i = 0; i < MAX_LENSES; i++)
			if (sieve->mounts[i].users > 0)
				sieve->in_use = lappend_int(sieve->in_use, i);
	}
	if (!round->sieved)
		return;
	guard_enter(&identity);
	if (!guard_run(sift_rows, round))
		round->sieved = NIL;
	guard_leave();
	round->first_sieved = (Position){PG_UINT64_MAX};
	link_changes(round);
}

/* A pipeline that has read a table must pass all the changes that it has undone in that. */
bool
sieve_begin(Pipeline *pipeline, const Round *round)
{
	Filing *filing = pipeline->filing;
	ListCell *cell;

	if (!filing || !pipeline->is_filed || !round->sieved || has_found_most(filing, round) ||
		position_compare(&pipeline->undone_until, &round->first_sieved) >= 0)
		return false;
	foreach(cell, round->sieved)
		if (list_member_oid(pipeline->shape->followed, lfirst_oid(cell)) &&
			!list_member_ptr(filing->sieves, find_sieve(lfirst_oid(cell))))
			return false;
	if (filing->round != round->serial)
		filing->found = NIL;
	filing->next = 0;
	return true;
}

bool
sieve_found_none(const Pipeline *pipeline)
{
	return pipeline->filing->found == NIL;
}

const Change *
sieve_next(Pipeline *pipeline, const Change *change)
{
	Filing *filing = pipeline->filing;
	const Change *changes = pipeline->round->changes;
	int next = pipeline->plan->clocks ? change->next_unsieved : change->next_timeless;

	while (filing->next < list_length(filing->found) &&
		   list_nth_int(filing->found, filing->next) <= change - changes)
		filing->next++;
	if (filing->next < list_length(filing->found))
		next = Min(next, list_nth_int(filing->found, filing->next));
	return &changes[next];
}
