/*
 * candidates.c
 *	  The clusters that a row may join, by the time, place and text of their first rows.
 *
 * Time is cut into spans no shorter than the fusion's interval, so a row looks into three at most.
 * A span is read from the copy when a row first comes near it, which makes late rows and restarts
 * no special case.  It has a grid, and each cell of that is a crowd.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "common/int.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "base/catalog.h"
#include "base/compat.h"
#include "base/guard.h"
#include "fusion/candidates.h"
#include "fusion/writing.h"
#include "geo/geo.h"
#include "text/terms.h"

/* In bytes.  A longer text is not compared. */
#define MAX_TEXT (1024 * 1024)

#define MIN_SPAN USECS_PER_SEC

/* A cell is so many times the distance wide, so that most rows need look into only one or two. */
#define CELL_DISTANCES 8
#define MIN_CELL 1e-6
#define METRES_PER_DEGREE 111000.0

/* A location that is in more cells than this is filed in the span's crowd of wide ones. */
#define MAX_CELLS 4

/*
 * Over the first size, spans go that no row has needed for a while; over the second, for a period.
 */
#define KEPT_MEMORY ((Size) 64 * 1024 * 1024)
#define AMPLE_MEMORY ((Size) 512 * 1024 * 1024)
#define IDLE_MS 10000
#define TRIM_PERIOD_MS 1000

/* A cluster's first row.  Its trigrams and its location follow. */
typedef struct Candidate
{
	Traits traits;	 /* first, so that a crowd's set is the candidate */
	int64 cluster;	 /* 0 once it is removed */
	slist_node node; /* in its span's list of those not numbered */
} Candidate;

typedef struct CellKey
{
	int64 x;
	int64 y;
} CellKey;

/* The cells of a rectangle, both ends included. */
typedef struct CellRange
{
	CellKey low;
	CellKey high;
} CellRange;

typedef struct Cell
{
	CellKey key;
	Crowd crowd;
	char status;
} Cell;

/* Of a table from numbers to pointers. */
typedef struct Numbered
{
	int64 number;
	void *pointer;
	char status;
} Numbered;

#define hash_number(number) ((uint32) term_stir(0, number))
#define hash_cell(x, y) ((uint32) term_stir(x, y))

#define SH_PREFIX cells
#define SH_ELEMENT_TYPE Cell
#define SH_KEY_TYPE CellKey
#define SH_KEY key
#define SH_HASH_KEY(table, key) hash_cell((key).x, (key).y)
#define SH_EQUAL(table, a, b) ((a).x == (b).x && (a).y == (b).y)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

#define SH_PREFIX numbered
#define SH_ELEMENT_TYPE Numbered
#define SH_KEY_TYPE int64
#define SH_KEY number
#define SH_HASH_KEY(table, key) hash_number(key)
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef struct Span
{
	dlist_node node;
	int64 number;
	MemoryContext context;
	TimestampTz used;
	cells_hash *cells;
	Crowd wide;
	numbered_hash *clusters; /* Candidates that are not removed */
	slist_head unnumbered;	 /* the others, which join those only when one is to be removed */
	int64 removed;
} Span;

struct Candidates
{
	MemoryContext context;
	Suspect suspect;
	GeoCall call;
	double distance;
	int64 within;
	float similarity;
	numbered_hash *spans;
	dlist_head by_use; /* the latest first */
	TimestampTz now;   /* as of the last trimming */
};

typedef struct Search
{
	const Candidates *candidates;
	const Traits *traits;
	const Candidate *best;
} Search;

typedef struct Question
{
	const Candidates *candidates;
	const Datum *locations;
	bool is_near;
} Question;

Candidates *
candidates_create(const Fusion *fusion, const Stream *stream)
{
	Candidates *candidates = palloc(sizeof(Candidates));
	bool is_geography = stream->location.base_type == geo_geography_type();

	*candidates = (Candidates){
		.context = AllocSetContextCreate(CurrentMemoryContext, "tornado candidates",
										 ALLOCSET_START_SMALL_SIZES),
		.call = {GEO_DWITHIN, is_geography ? GEO_SPHERE : GEO_BY_SRID, .surface = GEO_ON_SPHEROID},
		.distance = fusion->distance,
		.within = duration_argument(&fusion->within, "within"),
		.similarity = fusion->similarity,
		.now = GetCurrentTimestamp(),
		.suspect = {SUSPECT_FUSION, fusion->stream},
	};
	candidates_clear(candidates);
	return candidates;
}

void
candidates_clear(Candidates *candidates)
{
	MemoryContextReset(candidates->context);
	candidates->spans = numbered_create(candidates->context, 16, NULL);
	dlist_init(&candidates->by_use);
}

static void
drop_span(Candidates *candidates, Span *span)
{
	dlist_delete(&span->node);
	numbered_delete(candidates->spans, span->number);
	MemoryContextDelete(span->context);
}

/* Adding up the memory of many small spans takes time, so it is done only now and then. */
void
candidates_trim(Candidates *candidates)
{
	TimestampTz now = GetCurrentTimestamp();
	Size used;

	if (!TimestampDifferenceExceeds(candidates->now, now, TRIM_PERIOD_MS))
		return;
	candidates->now = now;
	used = MemoryContextMemAllocated(candidates->context, true);
	while (used > KEPT_MEMORY && !dlist_is_empty(&candidates->by_use))
	{
		const Span *latest = dlist_head_element(Span, node, &candidates->by_use);
		Span *span = dlist_tail_element(Span, node, &candidates->by_use);

		if (!TimestampDifferenceExceeds(span->used, latest->used,
										used > AMPLE_MEMORY ? TRIM_PERIOD_MS : IDLE_MS))
			break;
		used -= MemoryContextMemAllocated(span->context, false);
		drop_span(candidates, span);
	}
}

bool
traits_of(const Members *members, const Member *member, Traits *traits)
{
	const int columns[] = {members->location, members->text, members->time};

	for (size_t i = 0; i < lengthof(columns); i++)
		if (columns[i] < 0 || member->nulls[columns[i]])
			return false;
	traits->body = DatumGetTextPP(member->values[members->text]);
	traits->time = DatumGetTimestampTz(member->values[members->time]);
	traits->print = member_get(member, MEMBER_PRINT);
	traits->location = PointerGetDatum(PG_DETOAST_DATUM(member->values[members->location]));
	return !TIMESTAMP_NOT_FINITE(traits->time) && VARSIZE_ANY_EXHDR(traits->body) <= MAX_TEXT;
}

static void
need_trigrams(Traits *traits)
{
	StringInfoData trigrams;

	if (!traits->body)
		return;
	initStringInfo(&trigrams);
	trigrams_for_similarity(&trigrams, traits->body);
	traits->text = trigram_set_make(trigrams.data, trigrams.len / 3);
	traits->body = NULL;
}

static int64
span_length(const Candidates *candidates)
{
	return Min(Max(candidates->within, MIN_SPAN), PG_INT64_MAX / 4);
}

static int64
span_number(const Candidates *candidates, TimestampTz time)
{
	return time / span_length(candidates) - (time % span_length(candidates) < 0);
}

/* Any number will do for what is out of range, as long as the order is kept. */
static int64
cell_number(double coordinate, double size)
{
	return (int64) fmax(fmin(floor(coordinate / size), 1e18), -1e18);
}

/* Those that a location is in; or that have all that is within the distance of it. */
static int
cell_ranges(const Candidates *candidates, Datum location, bool around, CellRange *ranges)
{
	GeoFrame frame = candidates->call.frame;
	bool in_metres = frame == GEO_SPHERE || geo_srid(location) == 4326;
	double size = candidates->distance * CELL_DISTANCES / (in_metres ? METRES_PER_DEGREE : 1);
	Rect rects[GEO_MAX_RECTS];
	int count = around ? geo_reach(location, frame, candidates->distance, rects)
					   : geo_bounds(location, frame, 0, rects);

	size = fmin(fmax(size, MIN_CELL), DBL_MAX);
	for (int i = 0; i < count; i++)
		ranges[i] =
			(CellRange){{cell_number(rects[i].xmin, size), cell_number(rects[i].ymin, size)},
						{cell_number(rects[i].xmax, size), cell_number(rects[i].ymax, size)}};
	return count;
}

static double
count_cells(const CellRange *ranges, int count)
{
	double cells = 0;

	for (int i = 0; i < count; i++)
		cells += (double) (ranges[i].high.x - ranges[i].low.x + 1) *
				 (double) (ranges[i].high.y - ranges[i].low.y + 1);
	return cells;
}

static Candidate *
make_candidate(MemoryContext context, int64 cluster, const Traits *traits)
{
	Size text_size = MAXALIGN(sizeof(uint32) * traits->text.count);
	Size location_size = VARSIZE(DatumGetPointer(traits->location));
	Candidate *candidate =
		MemoryContextAllocHuge(context, sizeof(Candidate) + text_size + location_size);

	*candidate = (Candidate){*traits, cluster};
	candidate->traits.text.trigrams =
		memcpy(candidate + 1, traits->text.trigrams, sizeof(uint32) * traits->text.count);
	candidate->traits.location = PointerGetDatum(memcpy(
		(char *) (candidate + 1) + text_size, DatumGetPointer(traits->location), location_size));
	return candidate;
}

static void
add_to_span(const Candidates *candidates, Span *span, int64 cluster, Traits *traits)
{
	Candidate *candidate;
	CellRange ranges[GEO_MAX_RECTS];
	int count = cell_ranges(candidates, traits->location, false, ranges);
	bool found;

	need_trigrams(traits);
	candidate = make_candidate(span->context, cluster, traits);
	slist_push_head(&span->unnumbered, &candidate->node);
	if (count_cells(ranges, count) > MAX_CELLS)
	{
		crowd_add(&span->wide, &candidate->traits.text, span->context);
		return;
	}

	/*
	 * Most cells that are looked for are not there, and finding that out is slow in a full table.
	 */
	if (span->cells->members > span->cells->size / 2)
		cells_grow(span->cells, span->cells->size * 2);
	for (int i = 0; i < count; i++)
		for (int64 x = ranges[i].low.x; x <= ranges[i].high.x; x++)
			for (int64 y = ranges[i].low.y; y <= ranges[i].high.y; y++)
			{
				Cell *cell = cells_insert(span->cells, (CellKey){x, y}, &found);

				if (!found)
					cell->crowd = crowd_make(candidates->similarity);
				crowd_add(&cell->crowd, &candidate->traits.text, span->context);
			}
}

static void
read_span(const Candidates *candidates, Members *members, Span *span)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(caller, "tornado anchor", ALLOCSET_DEFAULT_SIZES);
	MemberRange range = {.low = span->number * span_length(candidates)};
	const Member *member;
	MemberScan scan;

	if (pg_add_s64_overflow(range.low, span_length(candidates) - 1, &range.high))
		range.high = PG_INT64_MAX;
	members_flush(members);
	members_scan(&scan, members, BY_TIME, range, ForwardScanDirection);
	MemoryContextSwitchTo(scratch);
	while ((member = members_next(&scan)))
	{
		Traits traits;

		if (member_is(member, MEMBER_ANCHOR) && traits_of(members, member, &traits))
			add_to_span(candidates, span, member_cluster(member), &traits);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	members_end(&scan);
	MemoryContextDelete(scratch);
}

static Span *
known_span(const Candidates *candidates, int64 number)
{
	const Numbered *entry = numbered_lookup(candidates->spans, number);

	return entry ? entry->pointer : NULL;
}

static Span *
use_span(Candidates *candidates, Members *members, int64 number)
{
	Span *span = known_span(candidates, number);
	bool found;

	if (span)
		dlist_delete(&span->node);
	else
	{
		/* Little is freed before the whole is, and this kind does not round sizes up. */
		MemoryContext context = GenerationContextCreate(candidates->context, "tornado span",
														ALLOCSET_START_SMALL_SIZES);

		span = MemoryContextAlloc(context, sizeof(Span));
		*span = (Span){.number = number,
					   .context = context,
					   .cells = cells_create(context, 2, NULL),
					   .wide = crowd_make(candidates->similarity),
					   .clusters = numbered_create(context, 2, NULL)};
		numbered_insert(candidates->spans, number, &found)->pointer = span;
		read_span(candidates, members, span);
	}
	span->used = candidates->now;
	dlist_push_head(&candidates->by_use, &span->node);
	return span;
}

void
candidates_add(Candidates *candidates, int64 cluster, Traits *traits)
{
	Span *span = known_span(candidates, span_number(candidates, traits->time));

	if (span)
		add_to_span(candidates, span, cluster, traits);
}

/* The entry of a cluster's candidate; NULL if the span has none. */
static Numbered *
find_cluster(Span *span, int64 cluster)
{
	while (!slist_is_empty(&span->unnumbered))
	{
		Candidate *candidate =
			slist_container(Candidate, node, slist_pop_head_node(&span->unnumbered));
		bool found;

		numbered_insert(span->clusters, candidate->cluster, &found)->pointer = candidate;
	}
	return numbered_lookup(span->clusters, cluster);
}

/* A crowd cannot lose a set, so a span that is mostly removed ones is read anew. */
void
candidates_remove(Candidates *candidates, const Member *anchor)
{
	Span *span = known_span(candidates, span_number(candidates, member_get(anchor, MEMBER_TIME)));
	Numbered *entry = span ? find_cluster(span, member_cluster(anchor)) : NULL;

	if (!entry)
		return;
	((Candidate *) entry->pointer)->cluster = 0;
	numbered_delete_item(span->clusters, entry);
	if (++span->removed > span->clusters->members)
		drop_span(candidates, span);
}

static void
put_question(void *arg)
{
	Question *question = arg;
	const Candidates *candidates = question->candidates;
	Oid type = candidates->call.frame == GEO_SPHERE ? geo_geography_type() : geo_geometry_type();
	Oid function = catalog_function("within_distance", 3, (Oid[]){type, type, FLOAT8OID});

	blame_check(candidates->suspect);
	question->is_near =
		DatumGetBool(OidFunctionCall3(function, question->locations[0], question->locations[1],
									  Float8GetDatum(candidates->distance)));
}

/* Locations that PostGIS refuses to compare are not near each other. */
static bool
ask_postgis(const Candidates *candidates, const Datum *locations)
{
	Identity identity = {GetUserId(), .suspect = candidates->suspect};
	Question question = {candidates, locations};

	guard_enter(&identity);
	(void) guard_run(put_question, &question);
	guard_leave();
	return question.is_near;
}

static bool
is_near(const Candidates *candidates, const Traits *a, const Traits *b)
{
	const Datum locations[] = {a->location, b->location};
	GeoVerdict verdict = geo_decide(&candidates->call, locations, NULL, candidates->distance);

	if (verdict != GEO_UNSURE)
		return verdict == GEO_YES;
	return geo_srid(a->location) == geo_srid(b->location) && ask_postgis(candidates, locations);
}

static void
consider(TrigramSet *set, void *arg)
{
	Search *search = arg;
	const Candidate *candidate = (const Candidate *) set;
	TimestampTz earlier = Min(candidate->traits.time, search->traits->time);
	TimestampTz later = Max(candidate->traits.time, search->traits->time);

	if (candidate->cluster != 0 && (!search->best || candidate->cluster < search->best->cluster) &&
		(uint64) later - (uint64) earlier <= (uint64) search->candidates->within &&
		crowd_similarity(set) >= search->candidates->similarity &&
		is_near(search->candidates, &candidate->traits, search->traits))
		search->best = candidate;
}

/* A range may have far more cells than are in use. */
static void
search_cells(Search *search, const Span *span, const CellRange *range)
{
	cells_iterator iterator;
	const Cell *cell;

	if (count_cells(range, 1) <= span->cells->members)
	{
		for (int64 x = range->low.x; x <= range->high.x; x++)
			for (int64 y = range->low.y; y <= range->high.y; y++)
				if ((cell = cells_lookup(span->cells, (CellKey){x, y})))
					crowd_search(&cell->crowd, consider, search);
		return;
	}
	cells_start_iterate(span->cells, &iterator);
	while ((cell = cells_iterate(span->cells, &iterator)))
		if (cell->key.x >= range->low.x && cell->key.x <= range->high.x &&
			cell->key.y >= range->low.y && cell->key.y <= range->high.y)
			crowd_search(&cell->crowd, consider, search);
}

/* Have the cells at a range's corners fetched from memory.  Mostly those are all. */
static void
expect_cells(const Span *span, const CellRange *range)
{
	const cells_hash *cells = span->cells;

	for (int corner = 0; corner < 4; corner++)
	{
		uint32 hash = hash_cell(corner & 1 ? range->high.x : range->low.x,
								corner & 2 ? range->high.y : range->low.y);

		__builtin_prefetch(&cells->data[hash & cells->sizemask]);
		__builtin_prefetch(&cells->data[hash & cells->sizemask].status);
	}
}

static TimestampTz
time_before(TimestampTz time, int64 duration)
{
	TimestampTz start;

	return pg_sub_s64_overflow(time, duration, &start) ? MIN_TIMESTAMP : Max(start, MIN_TIMESTAMP);
}

int64
candidates_find(Candidates *candidates, Members *members, Traits *traits, const Traits **first)
{
	int64 start = span_number(candidates, time_before(traits->time, candidates->within));
	int64 last =
		span_number(candidates, Min(time_after(traits->time, candidates->within), END_TIMESTAMP));
	Search search = {candidates, traits};
	CellRange ranges[GEO_MAX_RECTS];
	int count = cell_ranges(candidates, traits->location, true, ranges);

	if (count == 0)
		return 0;

	/* The cells arrive while the text is read. */
	for (int64 number = start; number <= last; number++)
		expect_cells(use_span(candidates, members, number), &ranges[0]);
	need_trigrams(traits);

	crowd_seek(&traits->text);
	for (int64 number = start; number <= last; number++)
	{
		const Span *span = known_span(candidates, number);

		for (int i = 0; i < count; i++)
			search_cells(&search, span, &ranges[i]);
		crowd_search(&span->wide, consider, &search);
	}
	crowd_seek_end();
	if (!search.best)
		return 0;
	*first = &search.best->traits;
	return search.best->cluster;
}
