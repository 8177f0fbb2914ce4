/*
 * recycle.c
 *	  Has the pages of a table that serves as a queue used again, without waiting for a vacuum.
 *
 * Between two vacuums, a bulk load would add a page to the inbox for each batch, and push as many
 * other pages out of the buffers.  So the coordinator prunes the pages that it has emptied and
 * enters them in the free space map.  All that it misses, and the rows' index entries, are left to
 * vacuum.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/freespace.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "stream/recycle.h"

/* So many are remembered while an old snapshot keeps their rows. */
#define MAX_PAGES 4096

typedef struct Emptied
{
	Oid table;
	BlockNumber block;
	FullTransactionId deleter;
} Emptied;

/* A ring, from the oldest on. */
static struct
{
	Emptied pages[MAX_PAGES];
	uint64 first;
	uint64 end;
} emptied;

/* A page of small rows is not empty yet, and lasts long. */
void
recycle_row(CatalogScan *scan)
{
	if (scan->tuple->t_len > BLCKSZ / 2 && emptied.end - emptied.first < MAX_PAGES)
		emptied.pages[emptied.end++ % MAX_PAGES] =
			(Emptied){RelationGetRelid(scan->table),
					  ItemPointerGetBlockNumber(&scan->tuple->t_self), GetTopFullTransactionId()};
	catalog_delete(scan);
}

static void
free_page(Relation table, BlockNumber block)
{
	Buffer buffer = ReadBuffer(table, block);
	Size space;

	heap_page_prune_opt(table, buffer);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	space = PageGetHeapFreeSpace(BufferGetPage(buffer));
	UnlockReleaseBuffer(buffer);
	RecordPageWithFreeSpace(table, block, space);
}

/* The oldest page, if it can be freed; or NULL. */
static const Emptied *
first_removable(Relation table)
{
	const Emptied *page = &emptied.pages[emptied.first % MAX_PAGES];

	return emptied.first < emptied.end && page->table == RelationGetRelid(table) &&
				   GlobalVisCheckRemovableFullXid(table, page->deleter)
			   ? page
			   : NULL;
}

/*
 * The oldest pages, as long as they are of this table.  Vacuum may have cut some off.  Were there
 * any?
 */
static bool
free_run(Relation table)
{
	BlockNumber nblocks = RelationGetNumberOfBlocks(table);
	BlockNumber least = InvalidBlockNumber;
	BlockNumber end = 0;
	uint64 first = emptied.first;

	for (const Emptied *page; (page = first_removable(table)); emptied.first++)
	{
		CHECK_FOR_INTERRUPTS();
		if (page->block >= nblocks)
			continue;
		free_page(table, page->block);
		least = Min(least, page->block);
		end = Max(end, page->block + 1);
	}
	if (end > 0)
		FreeSpaceMapVacuumRange(table, least, end);
	return emptied.first > first;
}

void
recycle_pages(void)
{
	for (bool has_more = true; has_more && emptied.first < emptied.end;)
	{
		Relation table =
			table_open(emptied.pages[emptied.first % MAX_PAGES].table, RowExclusiveLock);

		has_more = free_run(table);
		table_close(table, NoLock);
	}
}
