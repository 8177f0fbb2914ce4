/*
 * keyindex_probe.c
 *	  Finds the entries that an offer may satisfy, and those that are filed in a poor plane.
 *
 * An entry that one plane's matcher finds, and that then fails in another plane, is a near miss.
 * Some of those are tried against recent offers, and move if another plane lets far fewer through.
 *
 * The entries that ask only for an embedding are gone through in order, for all offers of a batch
 * at once, so that their codes are read from memory once for the batch.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "base/large.h"
#include "operator/join/keyindex_private.h"

/*
 * So many recent offers are kept; an entry moves only if that spares half of them and the margin.
 */
#define SAMPLE_SIZE 256
#define MOVE_MARGIN 8

/* One near miss in about this many is looked into.  Moving an entry costs about as many. */
#define CHECK_INTERVAL 64

/* How many entries ahead their boxes and embeddings are prefetched. */
#define LOOKAHEAD 8

#define ST_SORT sort_entries
#define ST_ELEMENT_TYPE uint32
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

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
		index->sample = resize(index, NULL, sizeof(MatchWindow) * SAMPLE_SIZE * index->nplanes);
	if (index->suspects.count < index->room)
		note_found(index, &index->suspects, entry);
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
			prefetch(&index->boxes[(Size) row->entries[i + LOOKAHEAD] * nplanes]);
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
			prefetch(&index->boxes[(Size) rows[r].entries[i] * index->nplanes]);
	for (int r = 0; r < count; r++)
		sift_by_boxes(index, &rows[r], windows[r], &index->found[r]);
}

static inline void
prefetch_codes(const KeyIndex *index, uint32 entry)
{
	const Embedding *embedding = &index->embeddings[entry];

	if (index->states[entry] & (IS_SCANNED | NEEDS_EMBEDDING))
		for (int at = 0; at < embedding->dimensions; at += CACHE_LINE)
			prefetch(embedding->codes + at);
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
			prefetch(&index->embeddings[found->entries[i + LOOKAHEAD]]);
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
	while (index->suspects.count > 0)
	{
		uint32 candidate = index->suspects.entries[--index->suspects.count];
		int current = index->states[candidate] & PLANE_MASK;
		int least;

		CHECK_FOR_INTERRUPTS();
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
