/*
 * reader.h
 *	  A stream's last rows as a snapshot shows them, without reading its history.
 *
 * The caller has checked privileges, and that no policy applies.
 */
#ifndef TORNADO_LATEST_READER_H
#define TORNADO_LATEST_READER_H

#include "geo/geo.h"
#include "latest/store.h"

typedef struct LatestReader
{
	MemoryContext context;
	LatestForm *form;
	Snapshot snapshot;
	LatestStore store;
	LatestSet *recent;	   /* the objects for which the base does not hold */
	LastRow **recent_rows; /* of those the known ones */
	LastBox *recent_boxes;
	int64 nrecent;
	Row *row;

	/* of the base, as far as they have been needed */
	RowPage *pages;
	LastBox *boxes;
	int64 nboxes;
} LatestReader;

/* Where a row's location may be. */
typedef struct LatestRegion
{
	GeoFrame frame;
	int nrects;
	Rect rects[GEO_MAX_RECTS];
} LatestRegion;

/* Which rows are wanted.  More may be found.  Start with zeroes. */
typedef struct LatestSearch
{
	/* Those of one object: the function compares an object with this value, as for a B-tree. */
	FmgrInfo *compare;
	Datum object;

	List *regions; /* a row must meet each */

	/* If not NULL, marks the rows that have been found, and are not to be again. */
	bool *found;
} LatestSearch;

/* NULL if the store cannot tell, so that the view's SELECT must. */
extern LatestReader *latest_reader_open(const Stream *stream, Snapshot snapshot);

/* Room for LatestSearch.found. */
extern bool *latest_reader_make_marks(LatestReader *reader);

/* Images, in the order of their objects.  They last as long as the reader. */
extern List *latest_reader_search(LatestReader *reader, const LatestSearch *search);

#endif
