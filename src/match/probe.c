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
#define USUAL_LINES 6

/* One near miss in about this many is looked into.  Moving a clause costs about as many. */
#define CHECK_INTERVAL 64

/* A probe moves the clock by one, and by one for each check, up to this. */
#define MAX_TICKS 256

/* The bits of the filter that spares most visits to the records of terms that a row lacks. */
#define FILTER_BITS 512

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
	TreeKey key;
} NearMiss;

typedef struct Probe
{
	Matcher *matcher;
	const TermId *terms; /* those of the row that some clause has, each once */
	int nterms;
	int nroots; /* the queue begins with these */
	int nvisits;
	int nentries;
	int nmisses;
	uint64 filter[FILTER_BITS / 64];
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
		probe->filter[id % FILTER_BITS / 64] |= UINT64CONST(1) << id % 64;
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
	return (probe->filter[id % FILTER_BITS / 64] >> id % 64 & 1) != 0 &&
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

/* Keep a near miss for after the search.  The interval varies, so as to fit no pattern of rows. */
static pg_noinline void
sample_miss(Probe *probe, TermId term, const TreeNode *leaf, int index)
{
	Matcher *matcher = probe->matcher;
	NearMiss *misses =
		matcher_scratch(matcher, &matcher->misses, (probe->nmisses + 1) * sizeof(NearMiss));

	misses[probe->nmisses++] = (NearMiss){term, {leaf->boxes[index], node_clauses(leaf)[index]}};
	matcher->next_check = (int) (term_stir(matcher->clock, probe->nmisses) % (2 * CHECK_INTERVAL));
}

static inline void
visit_leaf(Probe *probe, Visit visit, uint32 meeting)
{
	Matcher *matcher = probe->matcher;
	uint32 *entries = matcher_scratch(
		matcher, &matcher->entries, ((Size) probe->nentries + visit.node->count) * sizeof(uint32));

	for (; meeting != 0; meeting &= meeting - 1)
	{
		int index = pg_rightmost_one_pos32(meeting);
		const Clause *clause = &node_clauses(visit.node)[index];

		if (has_other_terms(probe, clause))
			entries[probe->nentries++] = clause->entry;
		else if (--matcher->next_check < 0)
			sample_miss(probe, visit.term, visit.node, index);
	}
}

static inline void
visit_branch(Probe *probe, Visit visit, uint32 meeting)
{
	Visit *queue = matcher_scratch(probe->matcher, &probe->matcher->queue,
								   ((Size) probe->nvisits + visit.node->count) * sizeof(Visit));

	for (; meeting != 0; meeting &= meeting - 1)
	{
		const TreeChild *child = &node_children(visit.node)[pg_rightmost_one_pos32(meeting)];

		if (may_have_second(probe, child))
			queue[probe->nvisits++] = (Visit){child->node, visit.term, USUAL_LINES};
	}
}

/* Collect the entries for one of the row's rectangles. */
static void
search(Probe *probe, MatchWindow window)
{
	int fetched = 0;

	probe->nvisits = probe->nroots;
	for (int i = 0; i < probe->nvisits; i++)
	{
		const Visit *queue = probe->matcher->queue.data;
		Visit visit = queue[i];
		uint32 meeting;

		for (; fetched < Min(probe->nvisits, i + LOOKAHEAD); fetched++)
		{
			for (int line = 0; line < queue[fetched].lines; line++)
				__builtin_prefetch((const char *) queue[fetched].node + line * CACHE_LINE);
		}
		meeting = boxes_meeting(visit.node->boxes, visit.node->count, &window);
		if (meeting == 0)
			continue;
		if (visit.node->height == 0)
			visit_leaf(probe, visit, meeting);
		else
			visit_branch(probe, visit, meeting);
	}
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
	Probe probe = {.matcher = matcher};
	int distinct = 0;

	begin_probe(&probe, terms, nterms);
	for (int i = 0; i < Max(nrects, 1); i++)
	{
		search(&probe, nrects > 0 ? window_of_rect(&rects[i]) : WINDOW_NO_PLACE);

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
