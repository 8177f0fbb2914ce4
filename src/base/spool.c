/*
 * spool.c
 *	  A sequence of items that moves to a temporary file when it grows large.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "base/spool.h"

#define SPOOL_MEMORY ((Size) 4 * 1024 * 1024)
#define SPOOL_READ_AHEAD ((Size) 256 * 1024)

typedef struct Bytes
{
	char *data;
	Size used;
	Size capacity;
} Bytes;

struct Spool
{
	MemoryContext context;
	MemoryContextCallback on_reset;
	File file;		/* 0 until needed */
	uint64 spilled; /* the file holds the items before this position, the tail the others */
	Bytes tail;
	Bytes window; /* a part of the file */
	uint64 window_start;
};

static void
close_file(void *arg)
{
	Spool *spool = arg;

	if (spool->file > 0)
		FileClose(spool->file);
}

Spool *
spool_create(void)
{
	Spool *spool = palloc0(sizeof(Spool));

	spool->context = CurrentMemoryContext;
	spool->on_reset.func = close_file;
	spool->on_reset.arg = spool;
	MemoryContextRegisterResetCallback(spool->context, &spool->on_reset);
	return spool;
}

/* Make the capacity at least this large. */
static void
reserve(Spool *spool, Bytes *bytes, Size capacity)
{
	if (capacity <= bytes->capacity)
		return;
	capacity = Max(capacity, Max(Min(2 * bytes->capacity, SPOOL_MEMORY), 1024));
	bytes->data = bytes->data ? repalloc_huge(bytes->data, capacity)
							  : MemoryContextAllocHuge(spool->context, capacity);
	bytes->capacity = capacity;
}

/* Move the tail to the file. */
static void
spill(Spool *spool)
{
	int size = (int) spool->tail.used;

	if (spool->file <= 0)
		spool->file = OpenTemporaryFile(true);
	if (FileWrite(spool->file, spool->tail.data, size, (off_t) spool->spilled,
				  WAIT_EVENT_BUFFILE_WRITE) != size)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not write to file \"%s\": %m", FilePathName(spool->file)));
	spool->spilled += size;
	spool->tail.used = 0;
}

/* Room for an item of this aligned size. */
static char *
extend(Spool *spool, Size size)
{
	if (size > MaxAllocSize - SPOOL_MEMORY)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("row is too large"),
				errdetail("Tornado handles rows and results of up to %zu bytes.",
						  MaxAllocSize - SPOOL_MEMORY));
	if (spool->tail.used > 0 && spool->tail.used + size > SPOOL_MEMORY)
		spill(spool);
	reserve(spool, &spool->tail, spool->tail.used + size);
	spool->tail.used += size;
	return spool->tail.data + spool->tail.used - size;
}

void *
spool_add(Spool *spool, Size size)
{
	uint32 *item = memset(extend(spool, MAXALIGN(size)), 0, MAXALIGN(size));

	*item = (uint32) MAXALIGN(size);
	return item;
}

void
spool_copy(Spool *spool, const void *item)
{
	Assert(ITEM_SIZE(item) == MAXALIGN(ITEM_SIZE(item)));
	memcpy(extend(spool, MAXALIGN(ITEM_SIZE(item))), item, ITEM_SIZE(item));
}

uint64
spool_size(const Spool *spool)
{
	return spool->spilled + spool->tail.used;
}

void
spool_truncate(Spool *spool, uint64 mark)
{
	spool->spilled = Min(spool->spilled, mark);
	spool->tail.used = mark - spool->spilled;
	spool->window.used = 0;
}

/* Have these bytes of the file in the window. */
static const char *
view(Spool *spool, uint64 position, Size size)
{
	if (position < spool->window_start ||
		position + size > spool->window_start + spool->window.used)
	{
		int wanted = (int) Min(Max(size, SPOOL_READ_AHEAD), spool->spilled - position);

		spool->window.used = 0;
		reserve(spool, &spool->window, wanted);
		if (FileRead(spool->file, spool->window.data, wanted, (off_t) position,
					 WAIT_EVENT_BUFFILE_READ) != wanted)
			ereport(ERROR, errcode_for_file_access(),
					errmsg("could not read from file \"%s\": %m", FilePathName(spool->file)));
		spool->window_start = position;
		spool->window.used = wanted;
	}
	return spool->window.data + (position - spool->window_start);
}

const void *
spool_read(Spool *spool, uint64 *position)
{
	const char *item;

	CHECK_FOR_INTERRUPTS();
	if (*position >= spool_size(spool))
		return NULL;
	if (*position >= spool->spilled)
		item = spool->tail.data + (*position - spool->spilled);
	else
		item = view(spool, *position, ITEM_SIZE(view(spool, *position, sizeof(uint32))));
	*position += ITEM_SIZE(item);
	return item;
}
