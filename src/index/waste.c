/*
 * waste.c
 *	  Whether a segment's dead rows cost so much that it should be rewritten without them.
 *
 * A search learns that a row is dead only when it has found it.  That costs little while the dead
 * are spread among the living.  But rows often die together: all that have some word, or are in
 * some place, or are older than some time.  A search for just those would then read them all, to
 * find nothing.  Each of these is a long run of dead rows in one of the orders that searches go by.
 */
#include "postgres.h"

#include "commands/vacuum.h"

#include "base/compat.h"
#include "index/segment.h"

/* Short of so large a share, rows that die at random never make so long a run. */
#define MOST_DEAD_SHARE 0.25
#define LONG_RUN 32

/* The list has numbers of the segment's rows. */
static bool
has_long_run(const KdView *view, const uint32 *list, uint32 count, const bits8 *dead)
{
	uint32 run = 0;

	compat_vacuum_delay_point();
	for (uint32 i = 0; i < count && run < LONG_RUN; i++)
	{
		uint32 row = list[i];

		if (row >= view->segment.rows)
			kd_view_damaged(view, "list of rows");
		run = (run + 1) * (dead[row / BITS_PER_BYTE] >> row % BITS_PER_BYTE & 1);
	}
	return run == LONG_RUN;
}

/* There is a bit for each row, set for the dead.  This leaves garbage in the memory context. */
bool
kd_is_wasteful(KdView *view, const bits8 *dead, uint32 ndead)
{
	uint32 rows = view->segment.rows;
	uint32 *list;
	KdTermScan scan;

	if (ndead >= MOST_DEAD_SHARE * rows)
		return true;
	if (ndead < LONG_RUN)
		return false;

	list = palloc(rows * sizeof(uint32));
	for (uint32 row = 0; row < rows; row++)
		list[row] = row;
	if (has_long_run(view, list, rows, dead))
		return true;

	if ((view->segment.flags & KD_SEGMENT_TIMES) &&
		kd_file_read(&view->file, view->at.by_time, list, rows * sizeof(uint32)) &&
		has_long_run(view, list, rows, dead))
		return true;

	for (kd_terms_begin(&scan, view); kd_terms_next(&scan);)
		if (scan.entry.count >= LONG_RUN && kd_postings_read(view, &scan.entry, list) &&
			has_long_run(view, list, scan.entry.count, dead))
			return true;
	return false;
}
