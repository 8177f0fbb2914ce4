/*
 * write.c
 *	  Writing a segment: first all its rows, and then its terms one by one.
 */
#include "postgres.h"

#include "index/index.h"
#include "index/segment.h"

/* Makes signed times sort as unsigned keys, and back. */
#define TIME_BIAS (UINT64CONST(1) << 63)

/* The rows being written, in the order that they are to have. */
typedef struct OrderedRows
{
	const KdRow *rows;
	const uint32 *order;
	uint32 count;
} OrderedRows;

/* Fill in what a segment's description says of its rows. */
static void
describe_rows(KdSegment *segment, const KdColumns *columns, const OrderedRows *input)
{
	bool points = true;

	segment->rows = input->count;
	segment->box = KD_EMPTY_BOX;
	segment->earliest = PG_INT64_MAX;
	segment->latest = PG_INT64_MIN;
	for (uint32 i = 0; i < input->count; i++)
	{
		const KdRow *row = &input->rows[input->order[i]];

		points &= kd_box_is_point(&row->box);
		kd_segment_include(segment, row);
	}
	if (columns->location >= 0)
		segment->flags |= points ? KD_SEGMENT_POINTS : KD_SEGMENT_BOXES;
	if (columns->time >= 0)
		segment->flags |= KD_SEGMENT_TIMES;
}

static void
write_tids(KdFileWriter *file, const OrderedRows *input)
{
	ItemPointerData tids[KD_LEAF_ROWS];

	for (uint32 first = 0; first < input->count; first += KD_LEAF_ROWS)
	{
		uint32 count = Min(KD_LEAF_ROWS, input->count - first);

		for (uint32 i = 0; i < count; i++)
			tids[i] = input->rows[input->order[first + i]].tid;
		kd_file_append(file, tids, count * sizeof(ItemPointerData));
	}
}

/* Write the rows' places, and return the boxes of the leaves. */
static KdBox *
write_places(KdFileWriter *file, const OrderedRows *input, bool as_points)
{
	KdBox *leaves = palloc(kd_node_count(input->count, 0) * sizeof(KdBox));
	KdBox boxes[KD_LEAF_ROWS];
	KdPoint points[KD_LEAF_ROWS];

	for (uint32 first = 0; first < input->count; first += KD_LEAF_ROWS)
	{
		uint32 count = Min(KD_LEAF_ROWS, input->count - first);
		KdBox leaf = KD_EMPTY_BOX;

		for (uint32 i = 0; i < count; i++)
		{
			boxes[i] = input->rows[input->order[first + i]].box;
			points[i] = kd_box_is_empty(&boxes[i]) ? (KdPoint){NAN, NAN}
												   : (KdPoint){boxes[i].xmin, boxes[i].ymin};
			kd_box_extend(&leaf, &boxes[i]);
		}
		if (as_points)
			kd_file_append(file, points, count * sizeof(KdPoint));
		else
			kd_file_append(file, boxes, count * sizeof(KdBox));
		leaves[first / KD_LEAF_ROWS] = leaf;
	}
	return leaves;
}

/* Write each row's time, then the rows in order of time, then the fences of that order. */
static void
write_times(KdFileWriter *file, const OrderedRows *input, const KdSections *at)
{
	KdPair *pairs = palloc(input->count * sizeof(KdPair));
	int64 times[KD_LEAF_ROWS];
	uint32 rows[KD_LEAF_ROWS];

	kd_file_pad(file, at->times);
	for (uint32 first = 0; first < input->count; first += KD_LEAF_ROWS)
	{
		uint32 count = Min(KD_LEAF_ROWS, input->count - first);

		for (uint32 i = 0; i < count; i++)
		{
			times[i] = input->rows[input->order[first + i]].time;
			pairs[first + i] = (KdPair){(uint64) times[i] ^ TIME_BIAS, first + i};
		}
		kd_file_append(file, times, count * sizeof(int64));
	}

	pairs = kd_sort_pairs(pairs, input->count);
	kd_file_pad(file, at->by_time);
	for (uint32 first = 0; first < input->count; first += KD_LEAF_ROWS)
	{
		uint32 count = Min(KD_LEAF_ROWS, input->count - first);

		for (uint32 i = 0; i < count; i++)
			rows[i] = pairs[first + i].value;
		kd_file_append(file, rows, count * sizeof(uint32));
	}

	kd_file_pad(file, at->fences);
	for (uint32 i = 0; i < input->count; i += KD_FENCE_ROWS)
	{
		int64 fence = (int64) (pairs[i].key ^ TIME_BIAS);

		kd_file_append(file, &fence, sizeof(fence));
	}
	pfree(pairs);
}

/* Write the tree from the leaves up, folding each level into the next. */
static void
write_tree(KdFileWriter *file, KdBox *nodes, uint32 rows, const KdSections *at)
{
	for (int level = 0; level < at->levels; level++)
	{
		uint32 count = kd_node_count(rows, level);

		kd_file_pad(file, at->nodes[level]);
		kd_file_append(file, nodes, count * sizeof(KdBox));
		for (uint32 i = 0; i < count; i++)
		{
			if (i % KD_FANOUT == 0)
				nodes[i / KD_FANOUT] = nodes[i];
			else
				kd_box_extend(&nodes[i / KD_FANOUT], &nodes[i]);
		}
	}
}

static void
write_sections(KdSegmentWriter *writer, const OrderedRows *input)
{
	const KdSegment *segment = &writer->segment;
	KdFileWriter *file = &writer->file;
	KdBox *leaves = NULL;
	KdSections at;

	kd_sections(segment, &at);
	write_tids(file, input);
	kd_file_pad(file, at.places);
	if (kd_has_places(segment))
		leaves = write_places(file, input, segment->flags & KD_SEGMENT_POINTS);
	if (segment->flags & KD_SEGMENT_TIMES)
		write_times(file, input, &at);
	if (leaves != NULL)
		write_tree(file, leaves, input->count, &at);
	kd_file_pad(file, at.postings);
}

/*
 * Begin a job's segment with these rows, less the dead ones; NULL if that leaves none.  The caller
 * adds the terms to the writer's dictionary.
 */
KdSegmentWriter *
kd_write_rows(KdJob *job, const KdRow *rows, uint32 count, uint64 most_terms)
{
	KdSegmentWriter *writer = palloc(sizeof(KdSegmentWriter));
	uint32 *order = kd_order_rows(rows, count);
	OrderedRows input = {rows, order, 0};
	KdColumns columns = kd_columns(job->space.index);

	Assert(count <= KD_MAX_ROWS);
	writer->order = order;
	while (order[input.count] != KD_NO_ROW)
		input.count++;
	if (input.count == 0)
		return NULL;

	writer->segment = (KdSegment){.flags = job->role == KD_ROLE_VACUUM ? KD_SEGMENT_SETTLED : 0};
	describe_rows(&writer->segment, &columns, &input);
	kd_file_create(&writer->file, &job->space, job->id);
	writer->file.throttled = job->role == KD_ROLE_VACUUM;
	write_sections(writer, &input);
	kd_dictionary_begin(&writer->dictionary, &writer->file, &writer->segment, most_terms);
	return writer;
}

const KdSegment *
kd_write_finish(KdSegmentWriter *writer)
{
	kd_dictionary_finish(&writer->dictionary);
	writer->segment.file = kd_file_finish(&writer->file);
	return &writer->segment;
}
