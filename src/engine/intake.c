/*
 * intake.c
 *	  The transactions that wait in the inbox, in the order in which they apply.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "engine/intake.h"
#include "engine/services.h"
#include "stream/recycle.h"

/*
 * Of batches.  Enough to spread a commit's cost thin, and little enough to stay in the caches.
 * With one batch more it is still short of the power of two at which its buffers would double.
 */
#define ROUND_SIZE ((Size) 1920 * 1024)

/*
 * Each query with results costs a round a row of the feed, whether it has one result or many.  So
 * where there are thousands, a round takes this much for each, up to a few times its usual size.
 */
#define SIZE_PER_QUERY 2048
#define LARGEST_ROUND (4 * ROUND_SIZE)

/* Of results.  A round takes fewer batches if those of the last one have given more than this. */
#define ROUND_RESULTS ((int64) 64 * 1024 * 1024)

/* Of transactions in a round. */
#define CROWD 6

static struct
{
	Horizon horizon;
	Pending *queue;
	int head;
	int length;
	bool is_crowded;
	Size room;	/* for the next round's batches; one always fits */
	Size taken; /* by the last round */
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
intake_start(bool is_cautious)
{
	intake.room = is_cautious ? 1 : ROUND_SIZE;
	intake.horizon.context = TopMemoryContext;
	intake.queue = MemoryContextAlloc(TopMemoryContext, sizeof(Pending));
}

/*
 * No transaction has committed later than the next one, or than now.  If it says so, the server's
 * clock was ahead, and the time would keep the wall clock ahead for all that follow.  Those before
 * first_new were in order already.
 */
static void
correct_times(int first_new)
{
	TimestampTz limit = GetCurrentTimestamp();

	for (int i = intake.length - 1; i >= intake.head; i--)
	{
		if (i < first_new && intake.queue[i].at <= limit)
			break;
		limit = intake.queue[i].at = Min(intake.queue[i].at, limit);
	}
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
	{
		correct_times(intake.length);
		return;
	}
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
	correct_times(intake.head + old);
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

		if (size >= room || services_cut_round_short())
		{
			pending->position.part = reader.part.position.part;
			is_whole = false;
			break;
		}
		dispatch_part(dispatch, &(Pending){reader.part.position, pending->at});
		while ((record = inbox_next_record(&reader)))
		{
			recording_add(&dispatch->recording, pending->position.xid, dispatch_wall, record);
			dispatch_record(dispatch, record);
		}
		size += VARSIZE(reader.batch);
		recycle_row(&reader.scan);
	}
	inbox_close(&reader);
	intake.head += is_whole;
	return size;
}

void
intake_dispatch(Dispatch *dispatch)
{
	recycle_pages();
	intake.taken = 0;
	while (intake.taken < intake.room && intake_first() && !services_cut_round_short())
		intake.taken += consume(dispatch, intake.room - intake.taken);
}

void
intake_note_results(int64 bytes, int64 queries)
{
	double fitting = (double) intake.taken * ROUND_RESULTS / (double) Max(bytes, 1);
	Size most = Max(ROUND_SIZE, Min((Size) queries * SIZE_PER_QUERY, LARGEST_ROUND));

	if (intake.taken > 0)
		intake.room =
			(Size) Max(Min(fitting, (double) Min(2 * Max(intake.room, intake.taken), most)), 1);
}
