/*
 * store.h
 *	  The stored last rows of a stream: a base, and a log of what has changed since.
 *
 * A store is a row of latest_store, and a run of numbered pages in latest_page:
 *
 *	  row pages		images, sorted by object
 *	  box pages		a LastBox for each of those images, if the stream has a location
 *	  log pages		images with a LastState for their layout's number; a later one wins
 *
 * Raise LATEST_FORMAT for any change.  A store of another format is made anew.
 */
#ifndef TORNADO_LATEST_STORE_H
#define TORNADO_LATEST_STORE_H

#include "latest/set.h"

#define LATEST_FORMAT 1

typedef struct LatestStore
{
	Oid relation;
	int64 first_page;
	int32 row_pages;
	int32 box_pages;
	int64 next_page;
	Size log_bytes;
} LatestStore;

typedef struct LastBox
{
	float xmin;
	float ymin;
	float xmax;
	float ymax;
	uint32 page; /* counted from the first */
	uint16 offset;
	uint16 is_on_globe; /* it is a point whose box also holds for distances on the sphere */
} LastBox;

/* Aligned for any value. */
typedef struct RowPage
{
	char *images;
	Size size;
} RowPage;

/* False if the snapshot shows no store of this form.  It may be NULL, as in catalog.h. */
extern bool latest_store_open(LatestStore *store, const LatestForm *form, Snapshot snapshot);

/* Put the log in the set, over what that has.  False if the store was voided. */
extern bool latest_store_read_log(LatestStore *store, LatestSet *set, Snapshot snapshot);

/* Read row pages, counted from the first, to the same places in an array. */
extern void latest_store_read_rows(const LatestStore *store, Snapshot snapshot, int from, int count,
								   RowPage *pages);
extern LastBox *latest_store_read_boxes(const LatestStore *store, Snapshot snapshot, int64 *count);

/* The box of a row, but for its page and offset. */
extern LastBox latest_box_of(const LatestForm *form, const Row *row);

/* For the coordinator.  Both write what has changed in the set; the second drops the log. */
extern void latest_store_append(LatestStore *store, LatestSet *set);
extern void latest_store_rewrite(LatestStore *store, LatestSet *set);

/* Likewise.  Numbers go on from next_page. */
extern void latest_store_drop(LatestStore *store);

/* The streams that have one. */
extern List *latest_store_list(void);

/* For a writer whose changes will not reach the inbox. */
extern void latest_store_void_all(void);

#endif
