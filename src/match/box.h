/*
 * box.h
 *	  The matcher's rectangles: four floats, and a sketch of those in four bytes.
 *
 * Rounding, scaling and clamping never reverse the order of two numbers.  Since the rectangles of
 * clauses and of rows get the same treatment, two that meet as doubles meet as boxes and as
 * sketches.
 */
#ifndef TORNADO_BOX_H
#define TORNADO_BOX_H

#include <float.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "geo/rect.h"

/* xmin, ymin, -xmax and -ymax, so that for every edge less means further out. */
typedef struct MatchBox
{
	float edge[4];
} MatchBox;

/* xmax, ymax, -xmin and -ymin of a row's rectangle.  It meets a box that has no greater edge. */
typedef struct MatchWindow
{
	float edge[4];
} MatchWindow;

/* A box or a window, with each edge as a step of a Scale. */
typedef struct Sketch
{
	uint8 edge[4];
} Sketch;

/* Any scale gives right answers; one that fits the boxes tells them apart. */
typedef struct Scale
{
	float origin[4];
	float steps_per_unit; /* finite and positive */
} Scale;

#define LAST_STEP 255.0F

/* Sketches are read this many at a time. */
#define SKETCH_GROUP 8

/* Rectangles are clamped to this.  Beyond it lies the place of rows that have none. */
#define BOX_LIMIT (FLT_MAX / 2)
#define BOX_ANY_PLACE ((MatchBox){{-FLT_MAX, -FLT_MAX, -FLT_MAX, -FLT_MAX}})
#define WINDOW_NO_PLACE ((MatchWindow){{FLT_MAX, FLT_MAX, -FLT_MAX, -FLT_MAX}})

/* Adding zero turns -0 into 0, so that equal boxes have equal bits. */
static inline float
box_edge(double coordinate)
{
	return (float) Max(-BOX_LIMIT, Min(coordinate, BOX_LIMIT)) + 0.0F;
}

static inline MatchBox
box_of_rect(const Rect *rect)
{
	return (MatchBox){
		{box_edge(rect->xmin), box_edge(rect->ymin), box_edge(-rect->xmax), box_edge(-rect->ymax)}};
}

static inline MatchWindow
window_of_rect(const Rect *rect)
{
	return (MatchWindow){
		{box_edge(rect->xmax), box_edge(rect->ymax), box_edge(-rect->xmin), box_edge(-rect->ymin)}};
}

static inline MatchBox
box_union(MatchBox a, MatchBox b)
{
	for (int i = 0; i < 4; i++)
		a.edge[i] = Min(a.edge[i], b.edge[i]);
	return a;
}

static inline double
box_covered_area(MatchBox box)
{
	return ((double) box.edge[0] + box.edge[2]) * ((double) box.edge[1] + box.edge[3]);
}

static inline bool
box_meets(const MatchBox *box, const MatchWindow *window)
{
	return (box->edge[0] <= window->edge[0]) & (box->edge[1] <= window->edge[1]) &
		   (box->edge[2] <= window->edge[2]) & (box->edge[3] <= window->edge[3]);
}

/* The sketch of a box's or a window's edges.  The origin is step 1. */
static inline Sketch
sketch_of(const float *edges, const Scale *scale)
{
	Sketch sketch;

#ifdef __SSE2__
	__m128 steps = _mm_mul_ps(_mm_sub_ps(_mm_loadu_ps(edges), _mm_loadu_ps(scale->origin)),
							  _mm_set1_ps(scale->steps_per_unit));
	__m128i whole = _mm_cvttps_epi32(_mm_min_ps(steps, _mm_set1_ps(LAST_STEP - 1)));
	int bytes;

	/* Packing turns what is negative into 0. */
	whole = _mm_add_epi32(whole, _mm_set1_epi32(1));
	whole = _mm_packs_epi32(whole, whole);
	bytes = _mm_cvtsi128_si32(_mm_packus_epi16(whole, whole));
	memcpy(&sketch, &bytes, sizeof(sketch));
#else
	for (int i = 0; i < 4; i++)
	{
		float step = (edges[i] - scale->origin[i]) * scale->steps_per_unit;

		sketch.edge[i] = (uint8) ((int) Max(-1, Min(step, LAST_STEP - 1)) + 1);
	}
#endif
	return sketch;
}

#ifdef __SSE2__
/* For each of four sketches, all ones if no edge is greater than the window's. */
static inline __m128i
four_meeting(const Sketch *sketches, __m128i window)
{
	__m128i excess = _mm_subs_epu8(_mm_loadu_si128((const __m128i *) sketches), window);

	return _mm_cmpeq_epi32(excess, _mm_setzero_si128());
}
#endif

/* A bit for each of 1 to 64 sketches that the window's meets.  Reads whole groups. */
static inline uint64
sketches_meeting(const Sketch *sketches, int count, Sketch window)
{
	uint64 bits = 0;

#ifdef __SSE2__
	int bytes;
	__m128i edges;

	memcpy(&bytes, &window, sizeof(bytes));
	edges = _mm_set1_epi32(bytes);
	for (int i = 0; i < count; i += 2 * SKETCH_GROUP)
	{
		const Sketch *first = sketches + i;
		const Sketch *second = count - i > SKETCH_GROUP ? first + SKETCH_GROUP : first;
		__m128i low = _mm_packs_epi32(four_meeting(first, edges), four_meeting(first + 4, edges));
		__m128i high =
			_mm_packs_epi32(four_meeting(second, edges), four_meeting(second + 4, edges));

		bits |= (uint64) _mm_movemask_epi8(_mm_packs_epi16(low, high)) << i;
	}
	bits &= PG_UINT64_MAX >> (64 - count) % 64;
#else
	for (int i = 0; i < count; i++)
	{
		uint64 meets = 1;

		for (int j = 0; j < 4; j++)
			meets &= sketches[i].edge[j] <= window.edge[j];
		bits |= meets << i;
	}
#endif
	return bits;
}

#endif
