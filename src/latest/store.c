/*
 * store.c
 *	  The stored last rows of a stream: a base, and a log of what has changed since.
 *
 * A page of the base has images, and one of the log a run of those as base/delta.h packs it.  Page
 * numbers only rise, so nobody has to pass the dead pages that an old snapshot keeps around.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "base/catalog.h"
#include "base/compat.h"
#include "base/delta.h"
#include "base/large.h"
#include "geo/geo.h"
#include "geo/serial.h"
#include "latest/store.h"
#include "stream/recycle.h"

/* Of rows, which are fetched from memory before their turn. */
#define LOOKAHEAD 8

enum
{
	STORE_RELATION,
	STORE_FORMAT,
	STORE_SIGNATURE,
	STORE_FIRST_PAGE,
	STORE_ROW_PAGES,
	STORE_BOX_PAGES
};

enum
{
	PAGE_RELATION,
	PAGE_NUMBER,
	PAGE_DATA,
	PAGE_COLUMNS
};

/* Pages of this number and above are empty, and void the store. */
#define VOID_PAGES (INT64CONST(1) << 62)

typedef struct PageWriter
{
	LatestStore *store;
	StringInfoData page;
} PageWriter;

static int64
first_log_page(const LatestStore *store)
{
	return store->first_page + store->row_pages + store->box_pages;
}

static LatestStore
read_header(const CatalogScan *row)
{
	LatestStore store = {
		DatumGetObjectId(row->values[STORE_RELATION]), DatumGetInt64(row->values[STORE_FIRST_PAGE]),
		DatumGetInt32(row->values[STORE_ROW_PAGES]), DatumGetInt32(row->values[STORE_BOX_PAGES])};

	store.next_page = first_log_page(&store);
	return store;
}

bool
latest_store_open(LatestStore *store, const LatestForm *form, Snapshot snapshot)
{
	CatalogScan row;
	bool fits = catalog_find(&row, "latest_store", snapshot, ObjectIdGetDatum(form->relation)) &&
				DatumGetInt16(row.values[STORE_FORMAT]) == LATEST_FORMAT &&
				DatumGetInt64(row.values[STORE_SIGNATURE]) == form->signature;

	if (fits)
		*store = read_header(&row);
	catalog_end(&row);
	return fits;
}

/* The pages from one number up to another, without that. */
static void
scan_pages(CatalogScan *scan, Oid relation, Snapshot snapshot, int64 from, int64 to)
{
	catalog_scan(scan, "latest_page", "latest_page_pkey", snapshot);
	catalog_where(scan, PAGE_RELATION, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relation));
	catalog_where(scan, PAGE_NUMBER, BTGreaterEqualStrategyNumber, F_INT8GE, Int64GetDatum(from));
	catalog_where(scan, PAGE_NUMBER, BTLessStrategyNumber, F_INT8LT, Int64GetDatum(to));
}

static RowPage
copy_page(const CatalogScan *scan)
{
	const bytea *data = DatumGetByteaPP(scan->values[PAGE_DATA]);
	Size size = VARSIZE_ANY_EXHDR(data);

	return (RowPage){memcpy(palloc(size), VARDATA_ANY(data), size), size};
}

static void
check_count(const LatestStore *store, int found, int expected)
{
	if (found != expected)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("the stored last rows of %s lack pages",
					   catalog_qualified_name(store->relation)),
				errhint("Delete its row of tornado.latest_store, and restart the workers."));
}

void
latest_store_read_rows(const LatestStore *store, Snapshot snapshot, int from, int count,
					   RowPage *pages)
{
	CatalogScan scan;
	int found = 0;

	scan_pages(&scan, store->relation, snapshot, store->first_page + from,
			   store->first_page + from + count);
	while (found < count && catalog_next(&scan))
		pages[from + found++] = copy_page(&scan);
	catalog_end(&scan);
	check_count(store, found, count);
}

LastBox *
latest_store_read_boxes(const LatestStore *store, Snapshot snapshot, int64 *count)
{
	char *boxes = palloc((Size) PAGE_VALUE_SIZE * store->box_pages);
	Size size = 0;
	int found = 0;
	CatalogScan scan;

	scan_pages(&scan, store->relation, snapshot, store->first_page + store->row_pages,
			   first_log_page(store));
	for (; found < store->box_pages && catalog_next(&scan); found++)
	{
		const bytea *data = DatumGetByteaPP(scan.values[PAGE_DATA]);

		Assert(VARSIZE_ANY_EXHDR(data) <= PAGE_VALUE_SIZE);
		memcpy(boxes + size, VARDATA_ANY(data), VARSIZE_ANY_EXHDR(data));
		size += VARSIZE_ANY_EXHDR(data);
	}
	catalog_end(&scan);
	check_count(store, found, store->box_pages);
	*count = (int64) (size / sizeof(LastBox));
	return (LastBox *) boxes;
}

/* The pages that void a store are empty. */
static RowPage
unpack_page(const CatalogScan *scan)
{
	RowPage run = copy_page(scan);
	Size size = delta_items_size(run.images, run.size);
	RowPage page = {palloc(size), size};

	if (run.size > 0 && !delta_unpack(run.images, run.size, page.images))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("page of tornado.latest_page is damaged"));
	pfree(run.images);
	return page;
}

bool
latest_store_read_log(LatestStore *store, LatestSet *set, Snapshot snapshot)
{
	CatalogScan scan;

	scan_pages(&scan, store->relation, snapshot, first_log_page(store), PG_INT64_MAX);
	while (store->next_page <= VOID_PAGES && catalog_next(&scan))
	{
		RowPage page = unpack_page(&scan);

		for (const Image *image = (Image *) page.images; (char *) image < page.images + page.size;
			 image = image_after(image))
		{
			LastState state = image_layout_number(image);

			form_unpack(set->form, image, set->row);
			latest_set_put(set, latest_set_enter(set, form_object(set->form, set->row)), state,
						   state == LAST_KNOWN ? image : NULL);
		}
		store->next_page = DatumGetInt64(scan.values[PAGE_NUMBER]) + 1;
		store->log_bytes += page.size;
		pfree(page.images);
	}
	catalog_end(&scan);
	return store->next_page <= VOID_PAGES;
}

LastBox
latest_box_of(const LatestForm *form, const Row *row)
{
	int place = form->location.attnum - 1;
	Rect rects[GEO_MAX_RECTS];
	Rect bounds = RECT_EVERYWHERE;
	bool is_on_globe = false;
	double x;
	double y;

	/* The conditions that boxes are used for do not hold for NULL. */
	if (row->nulls[place])
		return (LastBox){INFINITY, INFINITY, -INFINITY, -INFINITY, .is_on_globe = true};
	if (geo_point(row->values[place], &x, &y) && fabs(x) < 180 && fabs(y) < 90)
	{
		bounds = (Rect){x, y, x, y};
		is_on_globe = true;
	}
	else if (form->location.base_type == geo_geometry_type() &&
			 geo_bounds(row->values[place], GEO_PLANAR, 0, rects) == 1 &&
			 rect_magnitude(&rects[0]) < FLT_MAX)
		bounds = rects[0];
	return (LastBox){float_below(bounds.xmin), float_below(bounds.ymin), float_above(bounds.xmax),
					 float_above(bounds.ymax), .is_on_globe = is_on_globe};
}

static void
insert_page(Oid relation, int64 number, const void *data)
{
	Datum values[] = {ObjectIdGetDatum(relation), Int64GetDatum(number), PointerGetDatum(data)};

	catalog_insert("latest_page", values, (bool[PAGE_COLUMNS]){0});
}

static PageWriter
writer_begin(LatestStore *store)
{
	PageWriter writer = {store};

	initStringInfo(&writer.page);
	appendStringInfoSpaces(&writer.page, VARHDRSZ);
	return writer;
}

static void
writer_flush(PageWriter *writer)
{
	if (writer->page.len == VARHDRSZ)
		return;
	SET_VARSIZE(writer->page.data, writer->page.len);
	insert_page(writer->store->relation, writer->store->next_page++, writer->page.data);
	writer->page.len = VARHDRSZ;
}

/* Returns the item's offset in the page that is next_page.  A large item has a page to itself. */
static int
writer_add(PageWriter *writer, const void *item, Size size)
{
	CHECK_FOR_INTERRUPTS();
	if (writer->page.len + size > PAGE_VALUE_SIZE)
		writer_flush(writer);
	appendBinaryStringInfo(&writer->page, item, (int) size);
	return writer->page.len - (int) size - VARHDRSZ;
}

/* An object without a known row has one of NULLs. */
static const Image *
log_image(LatestSet *set, const LastRow *last)
{
	const LatestForm *form = set->form;
	Image *image;

	if (last->state == LAST_KNOWN)
		return last->image;
	memset(set->row->nulls, true, form->width);
	set->row->values[form->object] = last->object.value;
	set->row->nulls[form->object] = last->object.isnull;
	image = image_pack(form->columns, form->ncolumns, set->row->values, set->row->nulls);
	image->layout |= last->state;
	return image;
}

static void
end_run(PageWriter *writer, DeltaState *delta)
{
	if (delta->size == 0)
		return;
	writer->page.len += (int) delta_end(delta, writer->page.data + writer->page.len);
	writer->store->log_bytes += delta->size;
	writer_flush(writer);
	*delta = (DeltaState){0};
}

static void
write_log(LatestStore *store, LatestSet *set, List *rows)
{
	PageWriter writer = writer_begin(store);
	DeltaState delta = {0};
	ListCell *cell;

	foreach(cell, rows)
	{
		int ahead = Min(foreach_current_index(cell) + LOOKAHEAD, list_length(rows) - 1);
		const Image *image = log_image(set, lfirst(cell));
		Size room = DELTA_BOUND(image->size) + DELTA_END_SIZE;

		CHECK_FOR_INTERRUPTS();
		prefetch(((const LastRow *) list_nth(rows, ahead))->image);
		if (writer.page.len + room > PAGE_VALUE_SIZE)
			end_run(&writer, &delta);
		enlargeStringInfo(&writer.page, (int) room);
		writer.page.len += (int) delta_pack(&delta, image, writer.page.data + writer.page.len);
	}
	end_run(&writer, &delta);
}

void
latest_store_append(LatestStore *store, LatestSet *set)
{
	write_log(store, set, latest_set_take_changed(set));
}

static void
delete_pages(Oid relation, int64 from, int64 to)
{
	CatalogScan scan;

	scan_pages(&scan, relation, NULL, from, to);
	while (catalog_next(&scan))
		recycle_row(&scan);
	catalog_end(&scan);
}

static void
write_base(LatestStore *store, LatestSet *set, LastRow **rows, int64 count)
{
	PageWriter writer = writer_begin(store);
	LastBox *boxes = set->form->location.attnum ? palloc(sizeof(LastBox) * count) : NULL;

	store->first_page = store->next_page;
	for (int64 i = 0; i < count; i++)
	{
		int offset = writer_add(&writer, rows[i]->image, rows[i]->image->size);

		if (!boxes)
			continue;
		form_unpack(set->form, rows[i]->image, set->row);
		boxes[i] = latest_box_of(set->form, set->row);
		boxes[i].page = (uint32) (store->next_page - store->first_page);
		boxes[i].offset = (uint16) offset;
	}
	writer_flush(&writer);
	store->row_pages = (int32) (store->next_page - store->first_page);
	for (int64 i = 0; boxes && i < count; i++)
		(void) writer_add(&writer, &boxes[i], sizeof(LastBox));
	writer_flush(&writer);
	store->box_pages = (int32) (store->next_page - store->first_page) - store->row_pages;
	store->log_bytes = 0;
}

static void
write_header(const LatestStore *store, const LatestForm *form)
{
	CatalogScan row;

	(void) catalog_find(&row, "latest_store", NULL, ObjectIdGetDatum(store->relation));
	memset(row.nulls, false, sizeof(row.nulls));
	row.values[STORE_RELATION] = ObjectIdGetDatum(store->relation);
	row.values[STORE_FORMAT] = Int16GetDatum(LATEST_FORMAT);
	row.values[STORE_SIGNATURE] = Int64GetDatum(form->signature);
	row.values[STORE_FIRST_PAGE] = Int64GetDatum(store->first_page);
	row.values[STORE_ROW_PAGES] = Int32GetDatum(store->row_pages);
	row.values[STORE_BOX_PAGES] = Int32GetDatum(store->box_pages);
	catalog_store(&row);
	catalog_end(&row);
}

void
latest_store_rewrite(LatestStore *store, LatestSet *set)
{
	List *unknown = NIL;
	int64 count = 0;
	LastRow **rows;

	(void) latest_set_take_changed(set);
	latest_set_prune(set);
	rows = latest_set_all(set);
	for (LastRow **last = rows; *last; last++)
		if ((*last)->state == LAST_KNOWN)
			rows[count++] = *last;
		else
			unknown = lappend(unknown, *last);
	latest_set_sort(set, rows, count);

	delete_pages(store->relation, store->first_page, store->next_page);
	write_base(store, set, rows, count);
	write_header(store, set->form);
	write_log(store, set, unknown);
}

void
latest_store_drop(LatestStore *store)
{
	catalog_remove("latest_store", ObjectIdGetDatum(store->relation));
	delete_pages(store->relation, 0, PG_INT64_MAX);
	*store = (LatestStore){store->relation,
						   .next_page = store->next_page < VOID_PAGES ? store->next_page : 0};
}

List *
latest_store_list(void)
{
	List *relations = NIL;
	CatalogScan scan;

	catalog_scan(&scan, "latest_store", NULL, NULL);
	while (catalog_next(&scan))
		relations = lappend_oid(relations, DatumGetObjectId(scan.values[STORE_RELATION]));
	catalog_end(&scan);
	return relations;
}

/* Each writer has a number of its own, so that none waits for another. */
void
latest_store_void_all(void)
{
	ListCell *cell;

	foreach(cell, latest_store_list())
	{
		CatalogScan scan;

		scan_pages(&scan, lfirst_oid(cell), NULL, VOID_PAGES, PG_INT64_MAX);
		if (!catalog_next(&scan))
			insert_page(lfirst_oid(cell),
						VOID_PAGES + (int64) U64FromFullTransactionId(GetTopFullTransactionId()),
						cstring_to_text(""));
		catalog_end(&scan);
	}
}
