/*
 * recycle.c
 *	  Gives the inbox's pages back to writers as soon as they are consumed.
 *
 * Between two vacuums, a bulk load would add a page to the file for each batch, and push as many
 *other pages out of the buffers.  So the coordinator prunes the pages that it has emptied and
 *enters them in the free space map.  All that it misses, and the rows' index entries, are left to
 *vacuum.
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

#include "base/catalog.h"
#include "stream/recycle.h"

/* So many are remembered while an old snapshot keeps their rows. */
#define MAX_PAGES 4096

typedef struct Emptied
{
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
recycle_note(HeapTuple row)
{
	if (row->t_len > BLCKSZ / 2 && emptied.end - emptied.first < MAX_PAGES)
		emptied.pages[emptied.end++ % MAX_PAGES] =
			(Emptied){ItemPointerGetBlockNumber(&row->t_self), GetTopFullTransactionId()};
}

static void
free_page(Relation inbox, BlockNumber block)
{
	Buffer buffer = ReadBuffer(inbox, block);
	Size space;

	heap_page_prune_opt(inbox, buffer);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	space = PageGetHeapFreeSpace(BufferGetPage(buffer));
	UnlockReleaseBuffer(buffer);
	RecordPageWithFreeSpace(inbox, block, space);
}

void
recycle_pages(void)
{
	BlockNumber least = InvalidBlockNumber;
	BlockNumber end = 0;
	BlockNumber nblocks;
	Relation inbox;

	if (emptied.first == emptied.end)
		return;
	inbox = table_open(catalog_relation("inbox"), RowExclusiveLock);
	nblocks = RelationGetNumberOfBlocks(inbox);
	for (; emptied.first < emptied.end; emptied.first++)
	{
		const Emptied *page = &emptied.pages[emptied.first % MAX_PAGES];

		CHECK_FOR_INTERRUPTS();
		if (!GlobalVisCheckRemovableFullXid(inbox, page->deleter))
			break;
		if (page->block >= nblocks)
			continue;
		free_page(inbox, page->block);
		least = Min(least, page->block);
		end = Max(end, page->block + 1);
	}
	if (end > 0)
		FreeSpaceMapVacuumRange(inbox, least, end);
	table_close(inbox, NoLock);
}
