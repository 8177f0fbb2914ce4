/*
 * intake.c
 *	  The transactions that wait in the inbox, in the order in which they apply.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "engine/intake.h"
#include "fusion/fuser.h"

/* Of batches.  Enough to spread a commit's cost thin, and little enough to stay in the caches. */
#define ROUND_SIZE ((Size) 2 * 1024 * 1024)

/* Of transactions in a round. */
#define CROWD 6

static struct
{
	Horizon horizon;
	Pending *queue;
	int head;
	int length;
	bool is_crowded;
} intake;

bool
intake_is_crowded(void)
{
	return intake.is_crowded;
}

const Pending *
intake_first(void)
{
	return intake.head < intake.length ? &intake.queue[intake.head] : NULL;
}

void
intake_start(void)
{
	intake.horizon.context = TopMemoryContext;
	intake.queue = MemoryContextAlloc(TopMemoryContext, sizeof(Pending));
}

/* They are merged into the queue from its end. */
void
intake_discover(void)
{
	int count;
	const Pending *found = inbox_discover(GetActiveSnapshot(), &intake.horizon, &count);
	int old = intake.length - intake.head;
	Pending *queue = intake.queue;

	/* A commit is visible before it has sent its invalidations, and releases its locks after. */
	for (int i = 0; i < count; i++)
		XactLockTableWait((TransactionId) found[i].position.xid, NULL, NULL, XLTW_None);
	AcceptInvalidationMessages();
	intake.is_crowded = count >= CROWD;
	if (count == 0)
		return;
	if (intake.head >= old)
	{
		memmove(queue, queue + intake.head, sizeof(Pending) * old);
		intake.head = 0;
	}
	intake.length = intake.head + old + count;
	intake.queue = repalloc_huge(queue, sizeof(Pending) * intake.length);
	queue = intake.queue + intake.head;
	while (count > 0)
	{
		bool is_old =
			old > 0 && position_compare(&queue[old - 1].position, &found[count - 1].position) > 0;

		queue[old + count - 1] = is_old ? queue[old - 1] : found[count - 1];
		old -= is_old;
		count -= !is_old;
	}
}

/* Dispatch and delete the parts of the first transaction in the queue, as far as there is room. */
static Size
consume(Dispatch *dispatch, Size room)
{
	Pending *pending = &intake.queue[intake.head];
	bool is_whole = true;
	InboxReader reader;
	Size size = 0;

	inbox_open(&reader, GetActiveSnapshot(), pending);
	while (inbox_next_part(&reader))
	{
		const Record *record;

		if (size >= room || fuser_ends_round())
		{
			pending->position.part = reader.part.position.part;
			is_whole = false;
			break;
		}
		dispatch_part(dispatch, &reader.part);
		while ((record = inbox_next_record(&reader)))
			dispatch_record(dispatch, record);
		size += VARSIZE(reader.batch);
		catalog_delete(&reader.scan);
	}
	inbox_close(&reader);
	intake.head += is_whole;
	return size;
}

void
intake_dispatch(Dispatch *dispatch)
{
	for (Size size = 0; size < ROUND_SIZE && intake_first() && !fuser_ends_round();)
		size += consume(dispatch, ROUND_SIZE - size);
}
