/*
 * box.h
 *	  The matcher's rectangles: four floats that one vector instruction compares.
 *
 * Rounding and clamping never reverse the order of two numbers.  Since the rectangles of clauses
 * and of rows get the same treatment, two that meet as doubles meet as boxes.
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
box_area(MatchBox box)
{
	return ((double) box.edge[0] + box.edge[2]) * ((double) box.edge[1] + box.edge[3]);
}

/* A bit for each of up to 32 boxes that the window meets.  May read three boxes too many. */
static inline uint32
boxes_meeting(const MatchBox *boxes, int count, const MatchWindow *window)
{
	uint32 bits = 0;

#ifdef __SSE2__
	__m128 edges = _mm_loadu_ps(window->edge);

	for (int i = 0; i < count; i += 4)
	{
		__m128i a = _mm_castps_si128(_mm_cmpgt_ps(_mm_loadu_ps(boxes[i].edge), edges));
		__m128i b = _mm_castps_si128(_mm_cmpgt_ps(_mm_loadu_ps(boxes[i + 1].edge), edges));
		__m128i c = _mm_castps_si128(_mm_cmpgt_ps(_mm_loadu_ps(boxes[i + 2].edge), edges));
		__m128i d = _mm_castps_si128(_mm_cmpgt_ps(_mm_loadu_ps(boxes[i + 3].edge), edges));
		__m128i apart = _mm_packs_epi16(_mm_packs_epi32(a, b), _mm_packs_epi32(c, d));
		__m128i meet = _mm_cmpeq_epi32(apart, _mm_setzero_si128());

		bits |= (uint32) _mm_movemask_ps(_mm_castsi128_ps(meet)) << i;
	}
	bits &= (uint32) ((UINT64CONST(1) << count) - 1);
#else
	for (int i = 0; i < count; i++)
	{
		uint32 meets = 1;

		for (int j = 0; j < 4; j++)
			meets &= boxes[i].edge[j] <= window->edge[j];
		bits |= meets << i;
	}
#endif
	return bits;
}

#endif
