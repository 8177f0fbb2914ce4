/*
 * space.c
 *	  Finding pages to write on.
 *
 * A page is free if the manifest does not own its stamp.  The free space map only hints where to
 * look, so nothing is lost for good, or handed out twice, when it is wrong after a crash.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/freespace.h"
#include "storage/indexfsm.h"
#include "storage/lmgr.h"

#include "index/storage.h"

void
kd_space_open(KdSpace *space, Relation index)
{
	space->index = index;
	space->nblocks = 0;
	kd_manifest_read(index, &space->manifest);
}

/* Lock a block exclusively if our copy of the manifest proves it free. */
static Buffer
claim_block(KdSpace *space, BlockNumber block)
{
	Buffer buffer = kd_page_pin(space->index, block);
	const KdStamp *stamp;

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	stamp = kd_page_stamp(BufferGetPage(buffer));
	if (PageIsNew(BufferGetPage(buffer)) ||
		(stamp != NULL && !kd_manifest_owns(&space->manifest, stamp)))
		return buffer;
	UnlockReleaseBuffer(buffer);
	return InvalidBuffer;
}

/* Follow a hint of the free space map. */
static Buffer
claim_hinted_block(KdSpace *space, BlockNumber block)
{
	Buffer buffer;

	if (block >= space->nblocks)
		space->nblocks = RelationGetNumberOfBlocks(space->index);
	if (block == KD_META_BLOCK || block >= space->nblocks)
		return InvalidBuffer;
	buffer = claim_block(space, block);
	if (BufferIsValid(buffer))
		return buffer;

	pfree(space->manifest.segments);
	kd_manifest_read(space->index, &space->manifest);
	return claim_block(space, block);
}

/* A free page, locked exclusively.  The caller holds no buffer lock, and must stamp it. */
Buffer
kd_space_take(KdSpace *space)
{
	Relation index = space->index;
	bool shared = !RELATION_IS_LOCAL(index);
	BlockNumber block;
	Buffer buffer;

	while ((block = GetFreeIndexPage(index)) != InvalidBlockNumber)
	{
		buffer = claim_hinted_block(space, block);
		if (BufferIsValid(buffer))
			return buffer;
		CHECK_FOR_INTERRUPTS();
	}

	/* It comes locked, or someone who follows a hint could take it for a free page. */
	if (shared)
		LockRelationForExtension(index, ExclusiveLock);
	buffer = ReadBufferExtended(index, MAIN_FORKNUM, P_NEW, RBM_ZERO_AND_LOCK, NULL);
	if (shared)
		UnlockRelationForExtension(index, ExclusiveLock);
	return buffer;
}

/* Announce pages that the manifest has given up. */
void
kd_space_return(Relation index, const BlockNumber *blocks, uint32 count)
{
	BlockNumber lowest = MaxBlockNumber;
	BlockNumber highest = 0;

	for (uint32 i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		RecordFreeIndexPage(index, blocks[i]);
		lowest = Min(lowest, blocks[i]);
		highest = Max(highest, blocks[i]);
	}
	if (count > 0)
		FreeSpaceMapVacuumRange(index, lowest, highest + 1);
}

static inline void
mark_used(bits8 *used, BlockNumber nblocks, BlockNumber block)
{
	if (block < nblocks)
		used[block / BITS_PER_BYTE] |= 1 << (block % BITS_PER_BYTE);
}

/* A file that a writer has merged away meanwhile is rightly left unmarked. */
static void
mark_file_used(Relation index, bits8 *used, BlockNumber nblocks, const KdFileRef *ref)
{
	KdReader reader = {.index = index, .unlocked = true};
	KdFile file;

	kd_file_open(&file, &reader, ref);
	for (uint32 number = 0; number < file.pages; number++)
		mark_used(used, nblocks, kd_file_block(&file, number));
}

/* Announce all pages that nothing refers to, such as a failed job's; returns their number. */
BlockNumber
kd_space_sweep(Relation index)
{
	BlockNumber nblocks = RelationGetNumberOfBlocks(index);
	bits8 *used = palloc0(nblocks / BITS_PER_BYTE + 1);
	BlockNumber unused = 0;
	KdManifest manifest;

	kd_manifest_read(index, &manifest);
	for (uint32 i = 0; i < manifest.meta.npending; i++)
		mark_used(used, nblocks, manifest.meta.pending[i]);
	if (manifest.meta.archive.id != 0)
		mark_file_used(index, used, nblocks, &manifest.meta.archive);
	for (int i = 0; i < manifest.count; i++)
		mark_file_used(index, used, nblocks, &manifest.segments[i].file);

	for (BlockNumber block = KD_META_BLOCK + 1; block < nblocks; block++)
	{
		CHECK_FOR_INTERRUPTS();
		if (used[block / BITS_PER_BYTE] & (1 << (block % BITS_PER_BYTE)))
			continue;
		RecordFreeIndexPage(index, block);
		unused++;
	}
	IndexFreeSpaceMapVacuum(index);
	return unused;
}
