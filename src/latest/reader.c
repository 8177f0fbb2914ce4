/*
 * reader.c
 *	  A stream's last rows as a snapshot shows them, without reading its history.
 *
 * They are the store's base, then its log, then what waits in the inbox, and then the changes of
 * the reader's own transaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/version.h"
#include "latest/keeper.h"
#include "latest/lookup.h"
#include "latest/reader.h"
#include "stream/floor.h"
#include "stream/journal.h"

typedef struct Replay
{
	LatestReader *reader;
	CommandId command; /* of the last record of this transaction */
	bool has_failed;
} Replay;

static NullableDatum
object_of(LatestReader *reader, const Image *image)
{
	form_unpack(reader->form, image, reader->row);
	return form_object(reader->form, reader->row);
}

/* Have so many pages from this one on, in as few scans as may be. */
static const RowPage *
load_pages(LatestReader *reader, int from, int count)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->context);

	for (int start = from, end; start < from + count; start = end + 1)
	{
		for (end = start; end < from + count && !reader->pages[end].images;)
			end++;
		if (end > start)
			latest_store_read_rows(&reader->store, reader->snapshot, start, end - start,
								   reader->pages);
	}
	MemoryContextSwitchTo(caller);
	return &reader->pages[from];
}

/* Compare an object with the one that is sought: by a function, or else as two of a type. */
static int
compare_with(LatestReader *reader, NullableDatum object, NullableDatum sought, FmgrInfo *compare)
{
	if (!compare || object.isnull)
		return form_compare_objects(reader->form, object, sought);
	return DatumGetInt32(FunctionCall2Coll(compare, reader->form->object_order.ssup_collation,
										   object.value, sought.value));
}

/* An object's row in the base, or NULL. */
static const Image *
find_in_base(LatestReader *reader, NullableDatum sought, FmgrInfo *compare)
{
	int low = 0;
	int high = reader->store.row_pages;
	const RowPage *page;

	if (high == 0)
		return NULL;
	while (high - low > 1)
	{
		int middle = low + (high - low) / 2;
		const Image *first = (Image *) load_pages(reader, middle, 1)->images;

		if (compare_with(reader, object_of(reader, first), sought, compare) <= 0)
			low = middle;
		else
			high = middle;
	}
	page = load_pages(reader, low, 1);
	for (const Image *image = (Image *) page->images; (char *) image < page->images + page->size;
		 image = image_after(image))
	{
		int order = compare_with(reader, object_of(reader, image), sought, compare);

		if (order >= 0)
			return order == 0 ? image : NULL;
	}
	return NULL;
}

static const Image *
find_earlier(NullableDatum object, void *reader)
{
	return find_in_base(reader, object, NULL);
}

static void
replay_committed(const Record *record, const Position *position, const LayoutSet *layouts,
				 void *arg)
{
	Replay *replay = arg;

	replay->has_failed =
		replay->has_failed || !latest_set_apply(replay->reader->recent, record, layouts);
}

/* A user's trigger that writes can get its change recorded before the one that fired it. */
static void
replay_own(const Record *record, const Position *position, const LayoutSet *layouts, void *arg)
{
	Replay *replay = arg;

	CHECK_FOR_INTERRUPTS();
	if (record_is_write(record))
	{
		if (record->order >= replay->reader->snapshot->curcid)
			return;
		replay->has_failed |= record->order < replay->command;
		replay->command = record->order;
	}
	replay_committed(record, position, layouts, arg);
}

/* A row is in its table before its trigger has put it in the journal. */
static bool
has_unrecorded_rows(const LatestForm *form)
{
	ListCell *cell;

	foreach(cell, form->tables)
		if (AfterTriggerPendingOnRel(lfirst_oid(cell)))
			return true;
	return false;
}

static bool
load(LatestReader *reader, const Stream *stream)
{
	Replay replay = {reader};

	/* What is known of the triggers must be no older than the snapshot. */
	AcceptInvalidationMessages();
	reader->form = latest_form(stream);
	if (!reader->form || has_unrecorded_rows(reader->form) ||
		!latest_store_open(&reader->store, reader->form, reader->snapshot))
		return false;
	reader->row = form_make_row(reader->form);
	reader->pages = palloc0(sizeof(RowPage) * reader->store.row_pages);
	reader->recent = latest_set_create(reader->form);
	if (!latest_store_read_log(&reader->store, reader->recent, reader->snapshot))
		return false;

	reader->recent->find_earlier = find_earlier;
	reader->recent->arg = reader;
	floor_visit_inbox(reader->snapshot, stream->relation, replay_committed, &replay);
	journal_visit(stream->relation, replay_own, &replay);
	if (replay.has_failed)
		return false;
	lookup_unknown(reader->recent, reader->snapshot);
	reader->recent_rows = latest_set_all(reader->recent);
	for (LastRow **last = reader->recent_rows; *last; last++)
		if ((*last)->state == LAST_KNOWN)
			reader->recent_rows[reader->nrecent++] = *last;
	return true;
}

/* A serializable transaction has to meet the rows themselves, to find its conflicts. */
LatestReader *
latest_reader_open(const Stream *stream, Snapshot snapshot)
{
	MemoryContext context;
	MemoryContext caller;
	LatestReader *reader;
	bool is_loaded;

	if (IsolationIsSerializable() || snapshot->snapshot_type != SNAPSHOT_MVCC ||
		version_state() != VERSION_CURRENT ||
		(latest_is_in_round() && snapshot->curcid != FirstCommandId))
		return NULL;
	context = AllocSetContextCreate(CurrentMemoryContext, "tornado latest reader",
									ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(context);
	reader = palloc(sizeof(LatestReader));
	*reader = (LatestReader){context, .snapshot = snapshot};
	is_loaded = load(reader, stream);
	MemoryContextSwitchTo(caller);
	if (is_loaded)
		return reader;
	MemoryContextDelete(context);
	return NULL;
}

static void
load_boxes(LatestReader *reader)
{
	MemoryContext caller;

	if (reader->boxes)
		return;
	caller = MemoryContextSwitchTo(reader->context);
	reader->boxes = latest_store_read_boxes(&reader->store, reader->snapshot, &reader->nboxes);
	reader->recent_boxes = palloc(sizeof(LastBox) * reader->nrecent);
	for (int64 i = 0; i < reader->nrecent; i++)
	{
		form_unpack(reader->form, reader->recent_rows[i]->image, reader->row);
		reader->recent_boxes[i] = latest_box_of(reader->form, reader->row);
	}
	MemoryContextSwitchTo(caller);
}

bool *
latest_reader_make_marks(LatestReader *reader)
{
	load_boxes(reader);
	return palloc0(reader->nboxes + reader->nrecent);
}

static inline bool
meets_region(const LastBox *box, const LatestRegion *region)
{
	Rect rect = {box->xmin, box->ymin, box->xmax, box->ymax};

	for (int i = 0; i < region->nrects; i++)
		if (rect_intersects(&rect, &region->rects[i]))
			return true;
	return !box->is_on_globe && (region->frame != GEO_PLANAR || isinf(box->xmin));
}

static inline bool
meets_regions(const LastBox *box, List *regions)
{
	for (int i = 0; i < list_length(regions); i++)
		if (!meets_region(box, list_nth(regions, i)))
			return false;
	return true;
}

/* A box around the first region; it is_on_globe if the boxes that are not tell nothing there. */
static LastBox
make_sieve(List *regions)
{
	const LatestRegion *region = regions ? linitial(regions) : NULL;
	Rect hull = region ? RECT_NOWHERE : RECT_EVERYWHERE;

	for (int i = 0; region && i < region->nrects; i++)
	{
		rect_include(&hull, region->rects[i].xmin, region->rects[i].ymin);
		rect_include(&hull, region->rects[i].xmax, region->rects[i].ymax);
	}

	/* Rounding keeps the order, and what it is compared with are floats. */
	return (LastBox){(float) hull.xmin, (float) hull.ymin, (float) hull.xmax, (float) hull.ymax,
					 .is_on_globe = region && region->frame != GEO_PLANAR};
}

/* Most boxes fail, each at a side that cannot be foreseen; so this has no branches. */
static inline bool
passes_sieve(const LastBox *box, const LastBox *sieve)
{
	return ((box->xmin <= sieve->xmax) & (box->xmax >= sieve->xmin) & (box->ymin <= sieve->ymax) &
			(box->ymax >= sieve->ymin)) |
		   (box->is_on_globe < sieve->is_on_globe);
}

static List *
search_boxes(LatestReader *reader, const LatestSearch *search)
{
	LastBox sieve = make_sieve(search->regions);
	List *images = NIL;

	load_boxes(reader);
	for (const LastBox *box = reader->boxes, *end = box + reader->nboxes; box < end; box++)
	{
		int64 i = box - reader->boxes;

		if (!passes_sieve(box, &sieve) || !meets_regions(box, search->regions) ||
			(search->found && search->found[i]))
			continue;
		if (search->found)
			search->found[i] = true;
		images = lappend(images, load_pages(reader, (int) box->page, 1)->images + box->offset);
	}
	return images;
}

static List *
search_base(LatestReader *reader, const LatestSearch *search)
{
	List *images = NIL;
	const RowPage *pages;

	if (search->compare)
	{
		const Image *image = find_in_base(reader, (NullableDatum){search->object}, search->compare);

		return image ? list_make1(unconstify(Image *, image)) : NIL;
	}
	if (search->regions || search->found)
		return search_boxes(reader, search);
	pages = load_pages(reader, 0, reader->store.row_pages);
	for (int i = 0; i < reader->store.row_pages; i++)
		for (char *image = pages[i].images; image < pages[i].images + pages[i].size;
			 image += ((Image *) image)->size)
			images = lappend(images, image);
	return images;
}

/* The recent objects that are wanted, sorted, and then NULL. */
static LastRow **
search_recent(LatestReader *reader, const LatestSearch *search)
{
	LastRow **rows = palloc(sizeof(LastRow *) * (reader->nrecent + 1));
	bool *found = search->found ? search->found + reader->nboxes : NULL;
	int64 count = 0;

	for (int64 i = 0; i < reader->nrecent; i++)
	{
		LastRow *last = reader->recent_rows[i];

		if (search->compare
				? compare_with(reader, last->object, (NullableDatum){search->object},
							   search->compare) != 0
				: (search->regions && !meets_regions(&reader->recent_boxes[i], search->regions)) ||
					  (found && found[i]))
			continue;
		if (found)
			found[i] = true;
		rows[count++] = last;
	}
	rows[count] = NULL;
	latest_set_sort(reader->recent, rows, count);
	return rows;
}

List *
latest_reader_search(LatestReader *reader, const LatestSearch *search)
{
	List *base = search_base(reader, search);
	LastRow **recent;
	List *images = NIL;
	ListCell *cell;

	if (latest_set_count(reader->recent) == 0)
		return base;
	recent = search_recent(reader, search);
	foreach(cell, base)
	{
		NullableDatum object = object_of(reader, lfirst(cell));

		CHECK_FOR_INTERRUPTS();
		while (*recent && form_compare_objects(reader->form, (*recent)->object, object) < 0)
			images = lappend(images, (*recent++)->image);
		if (!latest_set_find(reader->recent, object))
			images = lappend(images, lfirst(cell));
	}
	while (*recent)
		images = lappend(images, (*recent++)->image);
	return images;
}
