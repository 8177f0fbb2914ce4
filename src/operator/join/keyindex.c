/*
 * keyindex.c
 *	  Files the clauses of a step's key.
 *
 * There is a matcher for each plane: the place, and each pair of axes.  A clause is in one of them,
 * with all of its terms.  What a matcher finds is then held against the entry's boxes in all
 * planes, and against its embedding.  A key of places and terms alone needs only the first matcher.
 *
 * A clause starts in the plane where it has the most bounds.  One that asks only for an embedding
 * is in no matcher.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "operator/join/keyindex_private.h"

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
