/*
 * segment.c
 *	  Reading a segment's rows and its tree.
 *
 * Functions that return a bool return false if the reader is lost.
 */
#include "postgres.h"

#include "index/segment.h"

/* How many rows kd_view_rows() reads at once. */
#define ROWS_AT_ONCE 512

/* Give a section its place.  Each begins a sector, so that a leaf or a node is seldom in two. */
static uint32
reserve(uint32 *end, uint32 count, Size size)
{
	uint32 offset = *end;

	*end = TYPEALIGN(KD_SECTOR, offset + count * size);
	return offset;
}

void
kd_sections(const KdSegment *segment, KdSections *at)
{
	uint32 rows = segment->rows;
	uint32 timed = segment->flags & KD_SEGMENT_TIMES ? rows : 0;
	uint32 placed = kd_has_places(segment) ? rows : 0;
	uint32 end = 0;

	reserve(&end, rows, sizeof(ItemPointerData));
	at->places =
		reserve(&end, placed, segment->flags & KD_SEGMENT_BOXES ? sizeof(KdBox) : sizeof(KdPoint));
	at->times = reserve(&end, timed, sizeof(int64));
	at->by_time = reserve(&end, timed, sizeof(uint32));
	at->fences = reserve(&end, timed > 0 ? kd_fence_count(rows) : 0, sizeof(int64));

	at->levels = 0;
	for (uint32 nodes = placed; nodes > 0 && (at->levels == 0 || nodes > KD_FANOUT); at->levels++)
	{
		nodes = kd_node_count(rows, at->levels);
		at->nodes[at->levels] = reserve(&end, nodes, sizeof(KdBox));
	}
	at->postings = end;
}

void
kd_view_damaged(const KdView *view, const char *part)
{
	kd_damaged(view->file.reader->index, "Segment " UINT64_FORMAT " has an invalid %s.",
			   view->segment.file.id, part);
}

void
kd_view_open(KdView *view, KdReader *reader, const KdSegment *segment)
{
	view->segment = *segment;
	kd_file_open(&view->file, reader, &segment->file);
	if (segment->rows == 0 || segment->rows > KD_MAX_ROWS ||
		segment->bucket_bits > KD_MAX_BUCKET_BITS)
		kd_view_damaged(view, "description");
	kd_sections(segment, &view->at);
}

bool
kd_view_tids(KdView *view, uint32 first, uint32 count, ItemPointerData *tids)
{
	return kd_file_read(&view->file, first * sizeof(*tids), tids, count * sizeof(*tids));
}

/* The boxes of at most ROWS_AT_ONCE rows, of a segment that has places. */
bool
kd_view_boxes(KdView *view, uint32 first, uint32 count, KdBox *boxes)
{
	KdPoint points[ROWS_AT_ONCE];
	bool found;

	if (view->segment.flags & KD_SEGMENT_BOXES)
		return kd_file_read(&view->file, view->at.places + first * sizeof(KdBox), boxes,
							count * sizeof(KdBox));

	Assert(count <= ROWS_AT_ONCE);
	found = kd_file_read(&view->file, view->at.places + first * sizeof(KdPoint), points,
						 count * sizeof(KdPoint));
	for (uint32 i = 0; i < count; i++)
		boxes[i] = kd_box_of_point(points[i]);
	return found;
}

bool
kd_view_times(KdView *view, uint32 first, uint32 count, int64 *times)
{
	return kd_file_read(&view->file, view->at.times + first * sizeof(int64), times,
						count * sizeof(int64));
}

/* All rows, the dead ones too. */
bool
kd_view_rows(KdView *view, KdRow *rows)
{
	bool placed = kd_has_places(&view->segment);
	bool timed = view->segment.flags & KD_SEGMENT_TIMES;
	ItemPointerData tids[ROWS_AT_ONCE];
	KdBox boxes[ROWS_AT_ONCE];
	int64 times[ROWS_AT_ONCE];

	for (uint32 first = 0; first < view->segment.rows; first += ROWS_AT_ONCE)
	{
		uint32 count = Min(ROWS_AT_ONCE, view->segment.rows - first);

		if (!kd_view_tids(view, first, count, tids) ||
			(placed && !kd_view_boxes(view, first, count, boxes)) ||
			(timed && !kd_view_times(view, first, count, times)))
			return false;
		for (uint32 i = 0; i < count; i++)
			rows[first + i] = (KdRow){.box = placed ? boxes[i] : KD_EMPTY_BOX,
									  .time = timed ? times[i] : KD_TIME_NULL,
									  .tid = tids[i]};
	}
	return true;
}

/*
 * The boxes of the nodes at a level that have this parent, which is 0 for the highest level.
 * Returns their number, or 0 if the reader is lost.
 */
int
kd_view_children(KdView *view, int level, uint32 parent, KdBox *boxes)
{
	uint32 first = parent * KD_FANOUT;
	int count = Min(KD_FANOUT, kd_node_count(view->segment.rows, level) - first);

	if (!kd_file_read(&view->file, view->at.nodes[level] + first * sizeof(KdBox), boxes,
					  count * sizeof(KdBox)))
		return 0;
	return count;
}
