/*
 * probe.c
 *	  Finds the clauses that a row satisfies.
 *
 * The time goes in waiting for memory.  So the trees of all the row's terms are searched together,
 * breadth first, and each node is prefetched well before its turn.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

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

/* A node to visit. */
typedef struct Visit
{
	const TreeNode *node;
	TermId term; /* whose tree it is in */
	int lines;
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
} Candidate;

typedef struct Probe
{
	Matcher *matcher;
	MatchWindow window;
	const TermId *terms; /* those of the row that some clause has, each once */
	int nterms;
	int nroots; /* the queue begins with these */
	int nvisits;
	int ncandidates;
	int nentries;
	int nmisses;
	bool has_tag[256]; /* for NO_TERM and for each of the terms */
} Probe;

/* Give the probe a time that no term was last seen at. */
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

/* Mark the row's terms as seen now, and queue the roots of their trees. */
static void
begin_probe(Probe *probe, const Term *terms, int nterms)
{
	Matcher *matcher = probe->matcher;
	TermId *ids = matcher_scratch(matcher, &matcher->ids, nterms * sizeof(TermId));
	int known = dictionary_find_all(&matcher->dictionary, terms, nterms, ids);
	Visit *queue = matcher_scratch(matcher, &matcher->queue, (known + 1) * sizeof(Visit));

	advance_clock(matcher);
	for (int i = 0; i < known; i++)
	{
		TermId id = ids[i];
		TermRecord *record = matcher_record(matcher, id);

		if (record->last_seen == matcher->clock)
			continue;
		record->heat = matcher_heat(matcher, record) + 1;
		record->last_seen = matcher->clock;
		ids[probe->nterms++] = id;
		probe->has_tag[term_tag(id)] = true;
		queue[probe->nroots] = (Visit){record->root, id, record->root_lines};
		probe->nroots += record->root != NULL;
	}
	if (matcher->termless != NULL)
		queue[probe->nroots++] = (Visit){matcher->termless, NO_TERM, 1};
	probe->terms = ids;
}

static inline bool
has_term(const Probe *probe, TermId id)
{
	return probe->has_tag[term_tag(id)] &&
		   matcher_record(probe->matcher, id)->last_seen == probe->matcher->clock;
}

/* Has the row the terms of a clause, beyond the one that it is filed under? */
static inline bool
has_other_terms(const Probe *probe, const Clause *clause)
{
	const TermId *list;
	int count;

	if (clause->second == NO_TERM)
		return true;
	if (!has_term(probe, clause->second))
		return false;
	if ((clause->third & TERM_LIST) == 0)
		return clause->third == NO_TERM || has_term(probe, clause->third);

	list = matcher_term_list(probe->matcher, clause->third, &count);
	while (count > 0 && has_term(probe, list[count - 1]))
		count--;
	return count == 0;
}

/* May the row have the second term of a clause below this child? */
static inline bool
may_have_second(const Probe *probe, const TreeChild *child)
{
	if (child->least_second == NO_TERM || probe->nterms > MAX_RANGE_TERMS)
		return true;
	for (int i = 0; i < probe->nterms; i++)
	{
		if (probe->terms[i] - child->least_second <= child->greatest_second - child->least_second)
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

/* Take the entries of the candidates that the row satisfies. */
static void
check_candidates(Probe *probe)
{
	Matcher *matcher = probe->matcher;
	const Candidate *candidates = matcher->candidates.data;
	uint32 *entries = matcher_scratch(
		matcher, &matcher->entries, ((Size) probe->nentries + probe->ncandidates) * sizeof(uint32));

	for (int i = 0; i < probe->ncandidates; i++)
	{
		const Clause *clause = candidates[i].clause;

		if (!box_meets(&clause->box, &probe->window))
			continue;
		if (has_other_terms(probe, clause))
			entries[probe->nentries++] = clause->entry;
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
		bool suits = probe->has_tag[tags[index]];

		candidates[count] = (Candidate){&clauses[index], visit.term};
		count += suits;
		misses += !suits;
		missed |= (uint64) !suits << index;
	}
	for (; probe->ncandidates < count; probe->ncandidates++)
	{
		__builtin_prefetch(&candidates[probe->ncandidates].clause->box);
		__builtin_prefetch(&candidates[probe->ncandidates].clause->entry);
	}
	count_misses(probe, visit.term, clauses, missed, misses);
	if (count >= MAX_CANDIDATES)
		check_candidates(probe);
}

/* Queue the children that meet the row. */
static inline void
visit_branch(Probe *probe, Visit visit, uint64 meeting)
{
	Visit *queue = matcher_scratch(probe->matcher, &probe->matcher->queue,
								   ((Size) probe->nvisits + visit.node->count) * sizeof(Visit));

	for (int seen = 0; meeting != 0; meeting &= meeting - 1, seen++)
	{
		int index = pg_rightmost_one_pos64(meeting);
		const TreeChild *child = &branch_children(visit.node)[index];

		if (seen >= TRUSTED_SKETCHES && !box_meets(node_box(visit.node, index), &probe->window))
			continue;
		if (may_have_second(probe, child))
			queue[probe->nvisits++] = (Visit){child->node, visit.term, USUAL_LINES};
	}
}

/* Collect the entries for the probe's window. */
static void
search(Probe *probe)
{
	int fetched = 0;

	probe->nvisits = probe->nroots;
	for (int i = 0; i < probe->nvisits; i++)
	{
		const Visit *queue = probe->matcher->queue.data;
		Visit visit = queue[i];
		uint64 meeting;

		for (; fetched < Min(probe->nvisits, i + LOOKAHEAD); fetched++)
		{
			for (int line = 0; line < queue[fetched].lines; line++)
				__builtin_prefetch((const char *) queue[fetched].node + line * CACHE_LINE);
		}
		meeting = sketches_meeting(visit.node->sketches, visit.node->count,
								   sketch_of(probe->window.edge, &visit.node->scale));
		if (meeting == 0)
			continue;
		if (visit.node->height == 0)
			visit_leaf(probe, visit, meeting);
		else
			visit_branch(probe, visit, meeting);
	}
	check_candidates(probe);
}

/* Leave each entry once, with a table of the places of those that were kept. */
static void
drop_duplicates(Probe *probe)
{
	Matcher *matcher = probe->matcher;
	uint32 *entries = matcher->entries.data;
	int bits = (int) pg_ceil_log2_32(probe->nentries) + 1;
	Size size = (Size) 1 << bits;
	int *places = matcher_scratch(matcher, &matcher->seen, size * sizeof(int));
	int kept = 0;

	memset(places, -1, size * sizeof(int));
	for (int i = 0; i < probe->nentries; i++)
	{
		Size slot = entries[i] * UINT64CONST(0x9E3779B97F4A7C15) >> (64 - bits);

		while (places[slot] >= 0 && entries[places[slot]] != entries[i])
			slot = (slot + 1) & (size - 1);
		if (places[slot] < 0)
		{
			places[slot] = kept;
			entries[kept++] = entries[i];
		}
	}
	probe->nentries = kept;
}

int
matcher_probe(Matcher *matcher, const Rect *rects, int nrects, const Term *terms, int nterms,
			  const uint32 **entries)
{
	Probe probe = {.matcher = matcher, .has_tag = {true}};
	int distinct = 0;

	begin_probe(&probe, terms, nterms);
	for (int i = 0; i < Max(nrects, 1); i++)
	{
		probe.window = nrects > 0 ? window_of_rect(&rects[i]) : WINDOW_NO_PLACE;
		search(&probe);

		/* Also between rectangles, or many of those could find more entries than there are. */
		if (probe.nentries > Max(1, i + 1 < nrects ? 2 * distinct : distinct))
		{
			drop_duplicates(&probe);
			distinct = probe.nentries;
		}
	}

	for (int i = 0; i < probe.nmisses; i++)
	{
		const NearMiss *miss = (const NearMiss *) matcher->misses.data + i;

		matcher_reconsider(matcher, miss->term, &miss->key);
	}

	/* The more is wasted, the sooner the past is forgotten. */
	matcher->clock += Min(probe.nmisses, MAX_TICKS - 1);

	*entries = matcher->entries.data;
	return probe.nentries;
}
