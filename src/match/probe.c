/*
 * probe.c
 *	  Finds the clauses that rows satisfy.
 *
 * The time goes in waiting for memory.  So the trees of all the terms of several rows are searched
 * together, breadth first, and each node is prefetched well before its turn.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "base/large.h"
#include "match/internal.h"

/* How many nodes are prefetched ahead, and how much of one whose size is not known. */
#define LOOKAHEAD 16
#define USUAL_LINES 4

/* Candidates wait for their cache lines until the search ends, or there are this many. */
#define MAX_CANDIDATES 128

/* One near miss in about this many is looked into.  Moving a clause costs about as many. */
#define CHECK_INTERVAL 64

/* A probe moves the clock by one, and by one for each check, up to this. */
#define MAX_TICKS 256

/* One far child blurs the sketches of the rest, so after this many the boxes are looked at. */
#define TRUSTED_SKETCHES 4

/* Ranges of second terms are heeded for rows with up to this many terms. */
#define MAX_RANGE_TERMS 128

/* The terms of a row that has more are sorted.  For fewer, that costs more than it saves. */
#define FEW_TERMS 256

/* A loop of a fixed length is one that compilers turn into vector instructions. */
#define TERM_GROUP 8

/* A node to visit. */
typedef struct Visit
{
	const TreeNode *node;
	TermId term; /* whose tree it is in */
	uint16 lines;
	uint16 row;
} Visit;

/* A clause that met the row, and had the term that it is filed under, but lacked another. */
typedef struct NearMiss
{
	TermId term;
	Clause key;
} NearMiss;

/* A clause whose sketch and tag suit the row. */
typedef struct Candidate
{
	const Clause *clause;
	TermId term;
	uint32 row;
} Candidate;

/* A row's number in the high half, and an entry in the low one. */
typedef uint64 Find;

/* A row, in the matcher's terms. */
typedef struct Subject
{
	MatchWindow window; /* of the rectangle at hand */
	TermId *terms;		/* those that some clause has, each once */
	int nterms;
	bool *has_tag; /* by tag: for NO_TERM and for each of the terms */
} Subject;

typedef struct Probe
{
	Matcher *matcher;
	Subject *subjects;
	int nvisits;
	int ncandidates;
	Size nfinds;
	int nmisses;
} Probe;

/* Give a row a time that no term was last seen at. */
static void
advance_clock(Matcher *matcher)
{
	if (unlikely(matcher->clock >= PG_UINT32_MAX - MAX_TICKS))
	{
		for (TermId id = 1; id <= matcher->dictionary.last; id++)
		{
			TermRecord *record = matcher_record(matcher, id);

			record->heat = matcher_heat(matcher, record);
			record->last_seen = 0;
		}
		matcher->clock = 0;
	}
	matcher->clock++;
}

/* Mark a row's terms as seen now, and leave each once. */
static void
note_terms(Matcher *matcher, Subject *subject, int known)
{
	advance_clock(matcher);
	subject->has_tag[NO_TERM] = true;
	subject->nterms = 0;
	for (int i = 0; i < known; i++)
	{
		TermId id = subject->terms[i];
		TermRecord *record = matcher_record(matcher, id);

		if (record->last_seen == matcher->clock)
			continue;
		record->heat = matcher_heat(matcher, record) + 1;
		record->last_seen = matcher->clock;
		subject->terms[subject->nterms++] = id;
		subject->has_tag[term_tag(id)] = true;
	}
	if (subject->nterms > FEW_TERMS)
		matcher_sort_ids(subject->terms, subject->nterms);
}

static void
number_terms(Probe *probe, const MatchRow *rows, int nrows)
{
	Matcher *matcher = probe->matcher;
	const Dictionary *dictionary = &matcher->dictionary;
	Size total = 1;
	TermId *ids;

	for (int r = 0; r < nrows; r++)
	{
		dictionary_expect(dictionary, rows[r].terms, rows[r].nterms);
		total += rows[r].nterms;
	}
	ids = matcher_scratch(matcher, &matcher->ids, total * sizeof(TermId));
	(void) matcher_scratch(matcher, &matcher->queue, (total + nrows) * sizeof(Visit));
	for (int r = 0; r < nrows; ids += rows[r++].nterms)
		dictionary_guess(dictionary, rows[r].terms, rows[r].nterms, probe->subjects[r].terms = ids);
	for (int r = 0; r < nrows; r++)
		note_terms(matcher, &probe->subjects[r],
				   dictionary_confirm(dictionary, rows[r].terms, rows[r].nterms,
									  probe->subjects[r].terms));
}

/* The queue has room for the roots of all rows. */
static void
queue_roots(Probe *probe, int row)
{
	const Matcher *matcher = probe->matcher;
	const Subject *subject = &probe->subjects[row];
	Visit *queue = matcher->queue.data;

	for (int i = 0; i < subject->nterms; i++)
	{
		const TermRecord *record = matcher_record(matcher, subject->terms[i]);

		queue[probe->nvisits] = (Visit){record->root, subject->terms[i], record->root_lines, row};
		probe->nvisits += record->root != NULL;
	}
	if (matcher->termless != NULL)
		queue[probe->nvisits++] = (Visit){matcher->termless, NO_TERM, 1, row};
}

static inline bool
has_term(const Subject *subject, TermId id)
{
	const TermId *terms = subject->terms;
	int count = subject->nterms;
	int found = 0;

	if (!subject->has_tag[term_tag(id)])
		return false;
	for (; count > FEW_TERMS; count -= count / 2)
		terms += terms[count / 2] <= id ? count / 2 : 0;
	for (; count >= TERM_GROUP; count -= TERM_GROUP, terms += TERM_GROUP)
		for (int i = 0; i < TERM_GROUP; i++)
			found |= terms[i] == id;
	for (int i = 0; i < count; i++)
		found |= terms[i] == id;
	return found != 0;
}

/* Has the row the terms of a clause, beyond the one that it is filed under? */
static inline bool
has_other_terms(const Matcher *matcher, const Subject *subject, const Clause *clause)
{
	const TermId *list;
	int count;

	if (clause->second == NO_TERM)
		return true;
	if (!has_term(subject, clause->second))
		return false;
	if ((clause->third & TERM_LIST) == 0)
		return clause->third == NO_TERM || has_term(subject, clause->third);

	list = matcher_term_list(matcher, clause->third, &count);
	while (count > 0 && has_term(subject, list[count - 1]))
		count--;
	return count == 0;
}

/* May the row have the second term of a clause below this child? */
static inline bool
may_have_second(const Subject *subject, const TreeChild *child)
{
	if (child->least_second == NO_TERM || subject->nterms > MAX_RANGE_TERMS)
		return true;
	for (int i = 0; i < subject->nterms; i++)
	{
		if (subject->terms[i] - child->least_second <= child->greatest_second - child->least_second)
			return true;
	}
	return false;
}

/* Keep one of the clauses that have a bit, by chance so as to fit no pattern of rows. */
static pg_noinline void
sample_miss(Probe *probe, TermId term, const Clause *clauses, uint64 missed)
{
	Matcher *matcher = probe->matcher;
	uint64 chance = term_stir(matcher->clock, probe->nmisses);
	NearMiss *misses =
		matcher_scratch(matcher, &matcher->misses, (probe->nmisses + 1) * sizeof(NearMiss));

	for (uint64 skip = (chance >> 32) % pg_popcount64(missed); skip > 0; skip--)
		missed &= missed - 1;
	misses[probe->nmisses++] = (NearMiss){term, clauses[pg_rightmost_one_pos64(missed)]};
	matcher->next_check = (int) (chance % (2 * CHECK_INTERVAL));
}

/* Count near misses, and now and then keep one for after the search. */
static inline void
count_misses(Probe *probe, TermId term, const Clause *clauses, uint64 missed, int count)
{
	probe->matcher->next_check -= count;
	if (unlikely(probe->matcher->next_check < 0))
		sample_miss(probe, term, clauses, missed);
}

/* Take the entries of the candidates that their rows satisfy. */
static void
check_candidates(Probe *probe)
{
	Matcher *matcher = probe->matcher;
	const Candidate *candidates = matcher->candidates.data;
	Find *finds = matcher_scratch(matcher, &matcher->finds,
								  (probe->nfinds + probe->ncandidates) * sizeof(Find));

	for (int i = 0; i < probe->ncandidates; i++)
	{
		const Clause *clause = candidates[i].clause;
		const Subject *subject = &probe->subjects[candidates[i].row];

		if (!box_meets(&clause->box, &subject->window))
			continue;
		if (has_other_terms(matcher, subject, clause))
			finds[probe->nfinds++] = (Find) candidates[i].row << 32 | clause->entry;
		else
			count_misses(probe, candidates[i].term, clause, 1, 1);
	}
	probe->ncandidates = 0;
}

/* Of the clauses whose sketches meet the row, make candidates of those whose tags suit it. */
static inline void
visit_leaf(Probe *probe, Visit visit, uint64 meeting)
{
	const uint8 *tags = leaf_tags(visit.node);
	const Clause *clauses = leaf_clauses(visit.node);
	Candidate *candidates =
		matcher_scratch(probe->matcher, &probe->matcher->candidates,
						(probe->ncandidates + visit.node->count) * sizeof(Candidate));
	int count = probe->ncandidates;
	int misses = 0;
	uint64 missed = 0;

	for (; meeting != 0; meeting &= meeting - 1)
	{
		int index = pg_rightmost_one_pos64(meeting);
		bool suits = probe->subjects[visit.row].has_tag[tags[index]];

		candidates[count] = (Candidate){&clauses[index], visit.term, visit.row};
		count += suits;
		misses += !suits;
		missed |= (uint64) !suits << index;
	}
	for (; probe->ncandidates < count; probe->ncandidates++)
	{
		prefetch(&candidates[probe->ncandidates].clause->box);
		prefetch(&candidates[probe->ncandidates].clause->entry);
	}
	count_misses(probe, visit.term, clauses, missed, misses);
	if (count >= MAX_CANDIDATES)
		check_candidates(probe);
}

/* Queue the children that meet the row. */
static inline void
visit_branch(Probe *probe, Visit visit, uint64 meeting)
{
	const Subject *subject = &probe->subjects[visit.row];
	Visit *queue = matcher_scratch(probe->matcher, &probe->matcher->queue,
								   ((Size) probe->nvisits + visit.node->count) * sizeof(Visit));

	for (int seen = 0; meeting != 0; meeting &= meeting - 1, seen++)
	{
		int index = pg_rightmost_one_pos64(meeting);
		const TreeChild *child = &branch_children(visit.node)[index];

		if (seen >= TRUSTED_SKETCHES && !box_meets(node_box(visit.node, index), &subject->window))
			continue;
		if (may_have_second(subject, child))
			queue[probe->nvisits++] = (Visit){child->node, visit.term, USUAL_LINES, visit.row};
	}
}

/* Go through the queue, and all that is below it. */
static void
search(Probe *probe)
{
	int fetched = 0;

	for (int i = 0; i < probe->nvisits; i++)
	{
		const Visit *queue = probe->matcher->queue.data;
		Visit visit = queue[i];
		uint64 meeting;

		for (; fetched < Min(probe->nvisits, i + LOOKAHEAD); fetched++)
		{
			for (int line = 0; line < queue[fetched].lines; line++)
				prefetch((const char *) queue[fetched].node + line * CACHE_LINE);
		}
		meeting =
			sketches_meeting(visit.node->sketches, visit.node->count,
							 sketch_of(probe->subjects[visit.row].window.edge, &visit.node->scale));
		if (meeting == 0)
			continue;
		if (visit.node->height == 0)
			visit_leaf(probe, visit, meeting);
		else
			visit_branch(probe, visit, meeting);
	}
	check_candidates(probe);
}

/* Leave each find once, with a table of the places, from 1, of those that were kept. */
static void
drop_duplicates(Probe *probe)
{
	Matcher *matcher = probe->matcher;
	Find *finds = matcher->finds.data;
	int bits = (int) pg_ceil_log2_64(probe->nfinds) + 1;
	Size size = (Size) 1 << bits;
	Size *places = matcher_scratch(matcher, &matcher->seen, size * sizeof(Size));
	Size kept = 0;

	memset(places, 0, size * sizeof(Size));
	for (Size i = 0; i < probe->nfinds; i++)
	{
		Size slot = finds[i] * UINT64CONST(0x9E3779B97F4A7C15) >> (64 - bits);

		while (places[slot] > 0 && finds[places[slot] - 1] != finds[i])
			slot = (slot + 1) & (size - 1);
		if (places[slot] == 0)
		{
			finds[kept++] = finds[i];
			places[slot] = kept;
		}
	}
	probe->nfinds = kept;
}

/* Search for the first rectangle of each row, then for the second, and so on. */
static void
search_rows(Probe *probe, const MatchRow *rows, int nrows)
{
	Size distinct = 0;
	bool has_more = true;

	for (int i = 0; has_more; i++)
	{
		has_more = false;
		probe->nvisits = 0;
		for (int r = 0; r < nrows; r++)
		{
			if (i >= Max(rows[r].nrects, 1))
				continue;
			probe->subjects[r].window =
				rows[r].nrects > 0 ? window_of_rect(&rows[r].rects[i]) : WINDOW_NO_PLACE;
			queue_roots(probe, r);
			has_more |= i + 1 < rows[r].nrects;
		}
		search(probe);

		/* Also between rectangles, or many of those could find more entries than there are. */
		if (probe->nfinds > Max(1, has_more ? 2 * distinct : distinct))
		{
			drop_duplicates(probe);
			distinct = probe->nfinds;
		}
	}
}

static void
sort_by_row(const Probe *probe, MatchRow *rows, int nrows)
{
	Matcher *matcher = probe->matcher;
	const Find *finds = matcher->finds.data;
	uint32 *entries =
		matcher_scratch(matcher, &matcher->entries, (probe->nfinds + 1) * sizeof(uint32));
	uint32 *next[MATCH_BATCH];

	for (int r = 0; r < nrows; r++)
		rows[r].nentries = 0;
	for (Size i = 0; i < probe->nfinds; i++)
		rows[finds[i] >> 32].nentries++;
	for (int r = 0; r < nrows; entries += rows[r++].nentries)
		rows[r].entries = next[r] = entries;
	for (Size i = 0; i < probe->nfinds; i++)
		*next[finds[i] >> 32]++ = (uint32) finds[i];
}

void
matcher_probe_rows(Matcher *matcher, MatchRow *rows, int nrows)
{
	Subject subjects[MATCH_BATCH];
	bool tags[MATCH_BATCH][PG_UINT8_MAX + 1];
	Probe probe = {matcher, subjects};

	Assert(nrows <= MATCH_BATCH);
	memset(tags, false, nrows * sizeof(tags[0]));
	for (int r = 0; r < nrows; r++)
		subjects[r].has_tag = tags[r];
	number_terms(&probe, rows, nrows);
	search_rows(&probe, rows, nrows);
	sort_by_row(&probe, rows, nrows);
	for (int i = 0; i < probe.nmisses; i++)
	{
		const NearMiss *miss = (const NearMiss *) matcher->misses.data + i;

		matcher_reconsider(matcher, miss->term, &miss->key);
	}

	/* The more is wasted, the sooner the past is forgotten. */
	matcher->clock += Min(probe.nmisses, MAX_TICKS - 1);
}
