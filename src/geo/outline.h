/*
 * outline.h
 *	  Is a point clearly inside a polygon, or clearly outside?  Needs no server; private to this
 *	  folder.
 */
#ifndef TORNADO_OUTLINE_H
#define TORNADO_OUTLINE_H

#include "geo/rect.h"

/* PostGIS leaves out edges of less than a tenth of this, but only once it has cached a polygon. */
#define OUTLINE_LEAST_EDGE 1e-11

typedef enum Location
{
	LOCATION_OUTSIDE,
	LOCATION_INSIDE,
	LOCATION_BOUNDARY, /* exactly; outline_locate() never says so */
	LOCATION_UNCLEAR
} Location;

/* Neighbours of the same ring make an edge.  Rings are closed, and holes follow their shell. */
typedef struct Vertex
{
	double x;
	double y;
	int32 ring;
	int32 shell; /* the ring itself, unless it is a hole */
} Vertex;

/* The rings of a polygon or multipolygon, which need not be valid. */
typedef struct Outline
{
	const Vertex *vertices;
	uint32 nvertices;
	Rect extent;
	double margin;

	/* Optional: band b of the extent, counted upward, has edges[starts[b] .. starts[b + 1]). */
	uint32 nbands;
	double bands_per_unit;
	uint32 *starts;
	uint32 *edges;
} Outline;

/* A point within the margin of an edge is unclear.  It is raised to cover rounding errors. */
extern void outline_init(Outline *outline, const Vertex *vertices, uint32 nvertices, double margin);

/* Sort the edges into bands, in memory of the caller's, so that a test visits few of them. */
extern Size outline_bands_size(const Outline *outline);
extern void outline_make_bands(Outline *outline, void *memory);

/* Also unclear wherever rings overlap so that the rules for what is inside could differ. */
extern Location outline_locate(const Outline *outline, double x, double y);

#endif
