/*
 * keyindex.c
 *	  Holds the clauses of a step's key, and finds the entries that an offer may satisfy.
 *
 * There is a matcher for each plane: the place, and each pair of axes.  A clause is in one of them,
 * with all of its terms.  What a matcher finds is then held against the entry's boxes in all
 *planes, and against its embedding.  A key of places and terms alone needs only the first matcher.
 *
 * A clause starts in the plane where it has the most bounds.  An entry that is found, and then
 *fails in another plane, is a near miss.  Some of those are tried against recent offers, and move
 *if another plane lets far fewer through.
 *
 * A clause that asks only for an embedding is in no matcher.  Such entries are gone through in
 *order, for all offers of a batch at once, so that their codes are read from memory once for the
 *batch.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "match/box.h"
#include "operator/join/keyindex.h"

/* So many recent offers are kept; an entry moves only if that spares half of them and the margin.
 */
#define SAMPLE_SIZE 256
#define MOVE_MARGIN 8

/* One near miss in about this many is looked into, but only so many for one probe. */
#define CHECK_INTERVAL 128
#define MAX_SUSPECTS 256

/* How many entries ahead their boxes and embeddings are prefetched. */
#define LOOKAHEAD 8

#define CACHE_LINE_BYTES 64

/* An entry's state is the plane that it prefers, and these. */
#define PLANE_MASK 0x0F
#define IS_FILED 0x10		 /* it has a clause in a matcher */
#define IS_SCATTERED 0x20	 /* more than one matcher, or a matcher and the scan, may find it */
#define IS_SCANNED 0x40		 /* a clause asks only for its embedding */
#define NEEDS_EMBEDDING 0x80 /* all of its clauses ask for that */

typedef struct Found
{
	uint32 *entries;
	int count;
	int room;
	bool may_repeat;
} Found;

struct KeyIndex
{
	MemoryContext context;
	int nplanes;
	bool has_embeddings;
	Matcher *matchers[MAX_PLANES]; /* NULL until one is needed */

	/* by entry; unless the key is plain */
	int32 room;
	uint8 *states;
	MatchBox *boxes; /* for each plane, around those of the clauses; only if there are axes */
	Embedding *embeddings;
	int32 nscanned;

	Found *found; /* for each offer of a batch */

	/* from the first near miss on */
	MatchWindow *sample; /* for each plane, SAMPLE_SIZE of them */
	uint64 nsampled;
	pg_prng_state random;
	int next_check;
	uint32 *suspects;
	int nsuspects;
};

StaticAssertDecl(MAX_PLANES <= PLANE_MASK + 1, "a plane's number must fit an entry's state");

#define ST_SORT sort_entries
#define ST_ELEMENT_TYPE uint32
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

KeyIndex *
keyindex_create(MemoryContext context, const Step *step)
{
	KeyIndex *index = MemoryContextAllocZero(context, sizeof(KeyIndex));

	index->context = context;
	index->nplanes = step->nplanes;
	index->has_embeddings = step->has_embedding;
	index->matchers[0] = matcher_create(context);
	pg_prng_seed(&index->random, 0);
	return index;
}

static bool
is_plain(const KeyIndex *index)
{
	return index->nplanes == 1 && !index->has_embeddings;
}

static void *
resize(const KeyIndex *index, void *array, Size size)
{
	return array ? repalloc_huge(array, size) : MemoryContextAllocHuge(index->context, size);
}

static void
make_room(KeyIndex *index, int32 entry)
{
	Size room = (Size) entry + entry / 4 + 8;

	if (entry < index->room)
		return;
	index->states = resize(index, index->states, room);
	memset(index->states + index->room, 0, room - index->room);
	if (index->nplanes > 1)
		index->boxes = resize(index, index->boxes, room * index->nplanes * sizeof(MatchBox));
	if (index->has_embeddings)
		index->embeddings = resize(index, index->embeddings, room * sizeof(Embedding));
	index->room = (int32) room;
}

/* A clause's box in each plane.  Along an axis that it asks nothing of, that is BOX_ANY_PLACE's. */
static void
clause_boxes(const KeyIndex *index, const Clause *clause, MatchBox *boxes)
{
	boxes[0] = clause->rect ? box_of_rect(clause->rect) : BOX_ANY_PLACE;
	for (int plane = 1; plane < index->nplanes; plane++)
		boxes[plane] = BOX_ANY_PLACE;
	for (int i = 0; i < clause->nspans; i++)
	{
		const AxisSpan *wanted = &clause->spans[i];
		float *edges = &boxes[wanted->axis / 2].edge[wanted->axis % 2];

		edges[0] = Max(edges[0], box_edge(wanted->span.low));
		edges[2] = Max(edges[2], box_edge(-wanted->span.high));
	}
}

static int
count_bounds(const MatchBox *box)
{
	int count = 0;

	for (int i = 0; i < 4; i++)
		count += box->edge[i] > -BOX_LIMIT;
	return count;
}

/* The preferred plane if the clause has a bound there; else the first with the most. */
static int
choose_plane(const KeyIndex *index, const MatchBox *boxes, int preferred)
{
	int best = 0;

	if (preferred != ANY_PLANE && count_bounds(&boxes[preferred]) > 0)
		return preferred;
	for (int plane = 1; plane < index->nplanes; plane++)
		if (count_bounds(&boxes[plane]) > count_bounds(&boxes[best]))
			best = plane;
	return best;
}

/* Bounds may have crossed.  A span that satisfies both of them covers what lies between. */
static Rect
rect_of_box(const MatchBox *box)
{
	const float *edge = box->edge;

	return (Rect){Min(edge[0], -edge[2]), Min(edge[1], -edge[3]), Max(edge[0], -edge[2]),
				  Max(edge[1], -edge[3])};
}

/* Add a clause to a plane's matcher, or remove it.  Only a plain key does without the boxes. */
static bool
file_clause(KeyIndex *index, int32 entry, const Clause *clause, const MatchBox *boxes, int plane,
			bool adds)
{
	const Rect *rect = clause->rect;
	Rect bounds;

	CHECK_FOR_INTERRUPTS();
	if (plane > 0)
	{
		bounds = rect_of_box(&boxes[plane]);
		rect = &bounds;
	}
	if (!index->matchers[plane])
		index->matchers[plane] = matcher_create(index->context);
	if (!adds)
		return matcher_remove(index->matchers[plane], entry, rect, clause->terms, clause->nterms);
	matcher_add(index->matchers[plane], entry, rect, clause->terms, clause->nterms);
	return true;
}

/* An entry keeps one embedding.  A clause with another is taken to have none. */
static const Embedding *
first_embedding(const Clauses *clauses)
{
	for (int i = 0; i < clauses->count; i++)
		if (clauses->items[i].embedding)
			return clauses->items[i].embedding;
	return NULL;
}

static bool
asks_only_for(const Clause *clause, const Embedding *embedding)
{
	return embedding && clause->embedding == embedding && !clause->rect && clause->nterms == 0 &&
		   clause->nspans == 0;
}

static void
keep_embedding(KeyIndex *index, int32 entry, const Embedding *embedding)
{
	Size size = TYPEALIGN(CODE_BLOCK, embedding->dimensions);

	index->embeddings[entry] = *embedding;
	index->embeddings[entry].codes =
		memcpy(MemoryContextAlloc(index->context, size), embedding->codes, size);
}

/* Widen an entry's boxes to hold those of a clause, which may be its first. */
static void
include_boxes(KeyIndex *index, int32 entry, const MatchBox *boxes, bool is_first)
{
	for (int plane = 0; index->nplanes > 1 && plane < index->nplanes; plane++)
	{
		MatchBox *around = &index->boxes[(Size) entry * index->nplanes + plane];

		*around = is_first ? boxes[plane] : box_union(*around, boxes[plane]);
	}
}

void
keyindex_add(KeyIndex *index, int32 entry, const Clauses *clauses, int plane)
{
	const Embedding *embedding = first_embedding(clauses);
	uint8 state = IS_FILED | (embedding ? NEEDS_EMBEDDING : 0);
	uint32 planes = 0;

	if (is_plain(index))
	{
		for (int i = 0; i < clauses->count; i++)
			(void) file_clause(index, entry, &clauses->items[i], NULL, 0, true);
		return;
	}
	make_room(index, entry);
	for (int i = 0; i < clauses->count; i++)
	{
		const Clause *clause = &clauses->items[i];
		MatchBox boxes[MAX_PLANES];
		int chosen;

		if (clause->embedding != embedding)
			state &= ~NEEDS_EMBEDDING;
		if (asks_only_for(clause, embedding))
		{
			state |= IS_SCANNED;
			continue;
		}
		clause_boxes(index, clause, boxes);
		chosen = choose_plane(index, boxes, plane);
		plane = plane == ANY_PLANE ? chosen : plane;
		include_boxes(index, entry, boxes, planes == 0);
		planes |= 1U << chosen;
		(void) file_clause(index, entry, clause, boxes, chosen, true);
	}
	if (pg_popcount32(planes) + ((state & IS_SCANNED) != 0) > 1)
		state |= IS_SCATTERED;
	if (state & (IS_SCANNED | NEEDS_EMBEDDING))
		keep_embedding(index, entry, embedding);
	index->nscanned += (state & IS_SCANNED) != 0;
	index->states[entry] = planes == 0 ? state & ~IS_FILED : state | plane;
}

bool
keyindex_remove(KeyIndex *index, int32 entry, const Clauses *clauses)
{
	const Embedding *embedding = first_embedding(clauses);
	uint8 state = is_plain(index) ? 0 : index->states[entry];

	for (int i = 0; i < clauses->count; i++)
	{
		const Clause *clause = &clauses->items[i];
		MatchBox boxes[MAX_PLANES];

		if (asks_only_for(clause, embedding))
			continue;
		clause_boxes(index, clause, boxes);
		if (!file_clause(index, entry, clause, boxes,
						 choose_plane(index, boxes, state & PLANE_MASK), false))
			return false;
	}
	if (state & (IS_SCANNED | NEEDS_EMBEDDING))
		pfree(index->embeddings[entry].codes);
	index->nscanned -= (state & IS_SCANNED) != 0;
	if (!is_plain(index))
		index->states[entry] = 0;
	return true;
}

/*
 * An offer's window in each plane.  Along an axis where it has no value, that is WINDOW_NO_PLACE's,
 * which meets only the boxes that ask nothing there.
 */
static void
offer_windows(const KeyIndex *index, const Offer *offer, MatchWindow *windows)
{
	Rect around = RECT_NOWHERE;

	for (int i = 0; i < offer->nrects; i++)
	{
		rect_include(&around, offer->rects[i].xmin, offer->rects[i].ymin);
		rect_include(&around, offer->rects[i].xmax, offer->rects[i].ymax);
	}
	windows[0] = offer->nrects > 0 ? window_of_rect(&around) : WINDOW_NO_PLACE;
	for (int plane = 1; plane < index->nplanes; plane++)
		windows[plane] = WINDOW_NO_PLACE;
	for (int i = 0; i < offer->nspans; i++)
	{
		const AxisSpan *offered = &offer->spans[i];
		float *edges = &windows[offered->axis / 2].edge[offered->axis % 2];

		edges[0] = box_edge(offered->span.high);
		edges[2] = box_edge(-offered->span.low);
	}
}

static inline void
note_found(KeyIndex *index, Found *found, uint32 entry)
{
	if (unlikely(found->count == found->room))
	{
		found->room = Max(16, 2 * found->room);
		found->entries = resize(index, found->entries, sizeof(uint32) * found->room);
	}
	found->entries[found->count++] = entry;
	found->may_repeat |= (index->states[entry] & IS_SCATTERED) != 0;
}

static pg_noinline void
suspect(KeyIndex *index, uint32 entry)
{
	if (!index->sample)
	{
		index->sample = resize(index, NULL, sizeof(MatchWindow) * SAMPLE_SIZE * index->nplanes);
		index->suspects = resize(index, NULL, sizeof(uint32) * MAX_SUSPECTS);
	}
	if (index->nsuspects < MAX_SUSPECTS)
		index->suspects[index->nsuspects++] = entry;
	index->next_check = (int) (pg_prng_uint32(&index->random) % (2 * CHECK_INTERVAL));
}

/* Keep those of a matcher's entries whose boxes meet the offer's windows in all planes. */
static void
sift_by_boxes(KeyIndex *index, const MatchRow *row, const MatchWindow *windows, Found *found)
{
	int nplanes = index->boxes ? index->nplanes : 0;

	for (int i = 0; i < row->nentries; i++)
	{
		uint32 entry = row->entries[i];
		bool meets = true;

		if (nplanes > 0 && i + LOOKAHEAD < row->nentries)
			__builtin_prefetch(&index->boxes[(Size) row->entries[i + LOOKAHEAD] * nplanes]);
		for (int plane = 0; plane < nplanes; plane++)
			meets &= box_meets(&index->boxes[(Size) entry * nplanes + plane], &windows[plane]);
		if (meets)
			note_found(index, found, entry);
		else if (unlikely(--index->next_check < 0))
			suspect(index, entry);
	}
}

static void
probe_plane(KeyIndex *index, int plane, const Offer *offers, MatchWindow (*windows)[MAX_PLANES],
			int count)
{
	MatchRow rows[MATCH_BATCH];
	Rect rects[MATCH_BATCH];

	for (int r = 0; r < count; r++)
	{
		const float *edge = windows[r][plane].edge;

		rects[r] = (Rect){-edge[2], -edge[3], edge[0], edge[1]};
		rows[r] = (MatchRow){plane == 0 ? offers[r].rects : &rects[r],
							 plane == 0 ? offers[r].nrects : 1, offers[r].terms, offers[r].nterms};
	}
	matcher_probe_rows(index->matchers[plane], rows, count);
	for (int r = 0; index->boxes && r < count; r++)
		for (int i = 0; i < Min(rows[r].nentries, LOOKAHEAD); i++)
			__builtin_prefetch(&index->boxes[(Size) rows[r].entries[i] * index->nplanes]);
	for (int r = 0; r < count; r++)
		sift_by_boxes(index, &rows[r], windows[r], &index->found[r]);
}

static inline void
prefetch_codes(const KeyIndex *index, uint32 entry)
{
	const Embedding *embedding = &index->embeddings[entry];

	if (index->states[entry] & (IS_SCANNED | NEEDS_EMBEDDING))
		for (int at = 0; at < embedding->dimensions; at += CACHE_LINE_BYTES)
			__builtin_prefetch(embedding->codes + at);
}

/* Drop the entries that need an embedding which is too far from the offer's. */
static void
sift_by_embedding(const KeyIndex *index, const Offer *offer, Found *found)
{
	int kept = 0;

	for (int i = 0; i < found->count; i++)
	{
		uint32 entry = found->entries[i];

		CHECK_FOR_INTERRUPTS();
		if (i + LOOKAHEAD < found->count)
			__builtin_prefetch(&index->embeddings[found->entries[i + LOOKAHEAD]]);
		if (i + LOOKAHEAD / 2 < found->count)
			prefetch_codes(index, found->entries[i + LOOKAHEAD / 2]);
		if (!(index->states[entry] & NEEDS_EMBEDDING) ||
			(offer->embedding && embedding_compare(&index->embeddings[entry], offer->embedding, 1)))
			found->entries[kept++] = entry;
	}
	found->count = kept;
}

static void
scan_embeddings(KeyIndex *index, const Offer *offers, int count)
{
	Embedding batch[MATCH_BATCH];
	Found *found[MATCH_BATCH];
	int size = 0;

	for (int r = 0; r < count; r++)
	{
		if (!offers[r].embedding)
			continue;
		batch[size] = *offers[r].embedding;
		found[size++] = &index->found[r];
	}
	for (int32 entry = 0; size > 0 && entry < index->room; entry++)
	{
		if (entry + LOOKAHEAD / 2 < index->room)
			prefetch_codes(index, entry + LOOKAHEAD / 2);
		if (!(index->states[entry] & IS_SCANNED))
			continue;
		CHECK_FOR_INTERRUPTS();
		for (uint32 near = embedding_compare(&index->embeddings[entry], batch, size); near != 0;
			 near &= near - 1)
			note_found(index, found[pg_rightmost_one_pos32(near)], entry);
	}
}

static void
drop_repeats(Found *found)
{
	int kept = 0;

	sort_entries(found->entries, found->count);
	for (int i = 0; i < found->count; i++)
		if (kept == 0 || found->entries[i] != found->entries[kept - 1])
			found->entries[kept++] = found->entries[i];
	found->count = kept;
}

static void
add_to_sample(KeyIndex *index, const MatchWindow *windows)
{
	for (int plane = 0; plane < index->nplanes; plane++)
		index->sample[(Size) plane * SAMPLE_SIZE + index->nsampled % SAMPLE_SIZE] = windows[plane];
	index->nsampled++;
}

static void
probe_all(KeyIndex *index, const Offer *offers, MatchRow *rows, int count)
{
	MatchWindow windows[MATCH_BATCH][MAX_PLANES];

	if (!index->found)
		index->found = MemoryContextAllocZero(index->context, sizeof(Found) * MATCH_BATCH);
	for (int r = 0; r < count; r++)
	{
		index->found[r].count = 0;
		index->found[r].may_repeat = false;
		offer_windows(index, &offers[r], windows[r]);
		if (index->sample)
			add_to_sample(index, windows[r]);
	}
	for (int plane = 0; plane < index->nplanes; plane++)
		if (index->matchers[plane])
			probe_plane(index, plane, offers, windows, count);
	for (int r = 0; index->has_embeddings && r < count; r++)
		sift_by_embedding(index, &offers[r], &index->found[r]);
	if (index->nscanned > 0)
		scan_embeddings(index, offers, count);
	for (int r = 0; r < count; r++)
	{
		if (index->found[r].may_repeat)
			drop_repeats(&index->found[r]);
		rows[r] = (MatchRow){.entries = index->found[r].entries, .nentries = index->found[r].count};
	}
}

void
keyindex_probe(KeyIndex *index, const Offer *offers, MatchRow *rows, int count)
{
	Assert(count <= MATCH_BATCH);
	if (!is_plain(index))
	{
		probe_all(index, offers, rows, count);
		return;
	}
	for (int r = 0; r < count; r++)
		rows[r] = (MatchRow){offers[r].rects, offers[r].nrects, offers[r].terms, offers[r].nterms};
	matcher_probe_rows(index->matchers[0], rows, count);
}

/* How many of the recent offers meet an entry's box in a plane. */
static int
count_meeting(const KeyIndex *index, uint32 entry, int plane)
{
	const MatchBox *box = &index->boxes[(Size) entry * index->nplanes + plane];
	const MatchWindow *windows = &index->sample[(Size) plane * SAMPLE_SIZE];
	int count = 0;

	for (uint64 i = 0; i < Min(index->nsampled, SAMPLE_SIZE); i++)
		count += box_meets(box, &windows[i]);
	return count;
}

bool
keyindex_next_misfiled(KeyIndex *index, int32 *entry, int *plane)
{
	while (index->nsuspects > 0)
	{
		uint32 candidate = index->suspects[--index->nsuspects];
		int current = index->states[candidate] & PLANE_MASK;
		int least;

		if (!(index->states[candidate] & IS_FILED))
			continue;
		least = (count_meeting(index, candidate, current) - MOVE_MARGIN) / 2;
		*plane = current;
		for (int other = 0; least > 0 && other < index->nplanes; other++)
		{
			int count = other == current ? least : count_meeting(index, candidate, other);

			*plane = count < least ? other : *plane;
			least = Min(count, least);
		}
		*entry = (int32) candidate;
		if (*plane != current)
			return true;
	}
	return false;
}
