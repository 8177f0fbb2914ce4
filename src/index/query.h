/*
 * query.h
 *	  What a scan asks for, and how a segment is searched for it.
 */
#ifndef TORNADO_INDEX_QUERY_H
#define TORNADO_INDEX_QUERY_H

#include "access/skey.h"

#include "geo/geo.h"
#include "index/index.h"
#include "index/segment.h"

/*
 * region.c
 */

/* The SQL type tornado.region: where a location must reach if a spatial condition is to hold. */
typedef struct KdRegion
{
	int32 frame; /* a GeoFrame, but not GEO_BY_SRID */
	int32 count;
	Rect rects[GEO_MAX_RECTS];
} KdRegion;

/* What an ordered scan measures from. */
typedef struct KdOrigin
{
	KdRegion region;
	double radius;				   /* of the sphere */
	double cosines[GEO_MAX_RECTS]; /* the least, of each rectangle's latitudes */
} KdOrigin;

/* Around an empty value, for a test that may hold for that: it asks nothing of a row. */
static inline bool
kd_region_is_anything(const KdRegion *region)
{
	return region->frame == GEO_PLANAR_OR_EMPTY;
}

/* Is the box that of a row that may be in the region, or of a node with such a row? */
static inline bool
kd_region_meets(const KdRegion *region, const KdBox *box)
{
	bool meets = region->frame != GEO_PLANAR && !kd_box_is_on_globe(box) && region->count > 0;

	/* Without branches, for no single comparison is predictable. */
	for (int i = 0; i < region->count; i++)
	{
		const Rect *rect = &region->rects[i];

		meets |= (rect->xmin <= box->xmax) & (box->xmin <= rect->xmax) & (rect->ymin <= box->ymax) &
				 (box->ymin <= rect->ymax);
	}
	return meets && !kd_box_is_empty(box);
}

extern const char *kd_frame_name(GeoFrame frame);
extern KdRegion kd_region_around(Datum value, GeoFrame frame, double distance);
extern void kd_origin_init(KdOrigin *origin, ScanKey key);
extern double kd_rough_distance(const KdOrigin *origin, const KdBox *box);
extern double kd_distance(const KdOrigin *origin, const KdBox *box);

/*
 * query.c
 */

/* A row needs a term, or so many of the parts. */
typedef struct KdNeed
{
	uint64 key;	  /* 0 if it has parts */
	bool negated; /* it must lack the term */
	int required;
	int nparts;
	struct KdNeed *parts;
} KdNeed;

typedef struct KdQuery
{
	KdColumns columns;
	bool impossible;
	bool recheck;
	KdRegion *regions; /* all must be met */
	int nregions;
	bool timed;
	int64 earliest;
	int64 latest;
	bool in_order; /* of time */
	bool descending;
	KdNeed text; /* no parts if it needs no terms */
} KdQuery;

/* The box of a geometry that is no point does not cover what && compares after a cast. */
static inline bool
kd_region_is_blind(const KdQuery *query, const KdRegion *region)
{
	return region->frame == GEO_SPHERE_BOX && !query->columns.geography;
}

/* May a node have a row in all regions?  It has "shapes" if it may have more than points. */
static inline bool
kd_query_meets(const KdQuery *query, const KdBox *box, bool shapes)
{
	for (int i = 0; i < query->nregions; i++)
	{
		const KdRegion *region = &query->regions[i];

		if (!kd_region_meets(region, box) && !(shapes && kd_region_is_blind(query, region)))
			return false;
	}
	return true;
}

static inline bool
kd_query_meets_row(const KdQuery *query, const KdBox *box)
{
	for (int i = 0; i < query->nregions; i++)
	{
		const KdRegion *region = &query->regions[i];

		if (!kd_region_meets(region, box) &&
			!(kd_region_is_blind(query, region) && !kd_box_is_point(box)))
			return false;
	}
	return true;
}

extern void kd_query_init(KdQuery *query, const KdColumns *columns, const ScanKeyData *keys,
						  int nkeys);
extern bool kd_query_may_match(const KdQuery *query, const KdSegment *segment);
extern KdRow *kd_query_pending(const KdQuery *query, KdReader *reader, const KdMeta *meta,
							   int *count);

/*
 * times.c
 */
extern void kd_query_add_time(KdQuery *query, const ScanKeyData *key);
extern bool kd_time_span(KdView *view, int64 earliest, int64 latest, uint32 *first, uint32 *end);

/*
 * filter.c
 */

/* The rows of one segment that have what is needed. */
typedef struct KdFilter
{
	uint32 most; /* rows that pass */
	int required;
	int nparts; /* 0 for a list */
	struct KdFilter **parts;
	uint32 from; /* no row passes from here to before "next" */
	uint32 next;
	bool passes;  /* "next" is known to */
	bool negated; /* rows pass that are not in the list */
	KdPostings postings;
} KdFilter;

extern KdFilter *kd_filter_open(KdView *view, const KdNeed *need);
extern KdFilter *kd_filter_restrict(KdFilter *filter, uint32 *rows, uint32 count);
extern uint32 kd_filter_seek(KdFilter *filter, uint32 row, uint32 limit);

/*
 * search.c
 */
typedef struct KdSearch
{
	KdView view;
	const KdQuery *query;
	KdFilter *filter; /* NULL if any row passes */
	bool shapes;	  /* the segment has more than points */
	bool test_time;
	uint32 leaves_timed; /* whose times have been read */
	uint32 span_first;	 /* the window's rows, in order of time */
	uint32 span_end;
	bool span_in_filter;
	uint32 parents[KD_MAX_LEVELS]; /* whose children were last tested, at each level */
	uint32 meeting[KD_MAX_LEVELS]; /* and which of them meet the query, as bits */
	uint32 row;					   /* where kd_search_next() goes on */
} KdSearch;

extern KdSearch *kd_search_open(KdReader *reader, const KdSegment *segment, const KdQuery *query);
extern uint32 kd_search_seek(KdSearch *search, uint32 row, uint32 limit);
extern uint32 kd_search_leaf(KdSearch *search, uint32 leaf, KdBox *boxes);
extern uint32 kd_search_next_leaf(KdSearch *search, uint32 *first);
extern int kd_search_next(KdSearch *search, ItemPointerData *tids);

/*
 * nearest.c
 */
typedef struct KdNearest KdNearest;

extern KdNearest *kd_nearest_begin(KdReader *reader, const KdManifest *manifest,
								   const KdQuery *query, const KdOrigin *origin);
extern bool kd_nearest_next(KdNearest *nearest, ItemPointer tid, double *distance);

/*
 * timeline.c
 */
typedef struct KdTimeline KdTimeline;

extern KdTimeline *kd_timeline_begin(KdReader *reader, const KdManifest *manifest,
									 const KdQuery *query);
extern bool kd_timeline_next(KdTimeline *timeline, ItemPointer tid);

/*
 * tidset.c
 */
typedef struct KdTidSet KdTidSet;

extern KdTidSet *kd_tidset_create(void);
extern void kd_tidset_add(KdTidSet *set, const ItemPointerData *tid);
extern bool kd_tidset_has(KdTidSet *set, const ItemPointerData *tid);

#endif
