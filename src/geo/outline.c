/*
 * outline.c
 *	  Is a point clearly inside a polygon, or clearly outside?
 *
 * Counts how often each ring winds around the point, by the edges that cross the horizontal line
 * to its right.
 */
#include "postgres.h"

#include "geo/outline.h"

/* The least margin: a fraction of the coordinates, far above their rounding errors. */
#define RELATIVE_MARGIN 1e-12

/* What the rings around a point add up to. */
typedef struct Tally
{
	int32 open_shell; /* the last one around the point, until a hole of it is too */
	int nparts;		  /* polygons that hold the point */
	bool irregular;
} Tally;

void
outline_init(Outline *outline, const Vertex *vertices, uint32 nvertices, double margin)
{
	Rect extent = RECT_NOWHERE;

	for (uint32 i = 0; i < nvertices; i++)
		rect_include(&extent, vertices[i].x, vertices[i].y);
	*outline = (Outline){.vertices = vertices,
						 .nvertices = nvertices,
						 .extent = extent,
						 .margin = margin + RELATIVE_MARGIN * rect_magnitude(&extent) +
								   OUTLINE_LEAST_EDGE};
}

static inline bool
starts_edge(const Vertex *vertex)
{
	return vertex[0].ring == vertex[1].ring;
}

/* Choose as many bands as leave each edge in about two of them. */
static void
choose_bands(Outline *outline)
{
	double height = outline->extent.ymax - outline->extent.ymin + outline->margin;
	double climb = height;

	for (uint32 i = 0; i + 1 < outline->nvertices; i++)
	{
		const Vertex *from = &outline->vertices[i];

		if (starts_edge(from))
			climb += fabs(from[1].y - from[0].y) + 2 * outline->margin;
	}
	outline->nbands = 1 + (uint32) (outline->nvertices * height / climb);
	outline->bands_per_unit = outline->nbands / height;
}

static inline uint32
band_at(const Outline *outline, double y)
{
	double band = (y - outline->extent.ymin) * outline->bands_per_unit;

	return band <= 0 ? 0 : (uint32) Min(band, outline->nbands - 1);
}

/* The bands that an edge or its margin reaches: from *first up to, but without, the result. */
static uint32
bands_of_edge(const Outline *outline, uint32 edge, uint32 *first)
{
	const Vertex *from = &outline->vertices[edge];

	*first = band_at(outline, Min(from[0].y, from[1].y) - outline->margin);
	if (!starts_edge(from))
		return *first;
	return band_at(outline, Max(from[0].y, from[1].y) + outline->margin) + 1;
}

Size
outline_bands_size(const Outline *outline)
{
	Outline banded = *outline;
	Size nentries = 0;

	choose_bands(&banded);
	for (uint32 edge = 0; edge + 1 < banded.nvertices; edge++)
	{
		uint32 first;
		uint32 end = bands_of_edge(&banded, edge, &first);

		nentries += end - first;
	}
	return (banded.nbands + 1 + nentries) * sizeof(uint32);
}

/* A counting sort, filled from the back so that each band has its edges in the rings' order. */
void
outline_make_bands(Outline *outline, void *memory)
{
	uint32 *starts = memory;
	uint32 band, end;

	choose_bands(outline);
	outline->starts = starts;
	outline->edges = starts + outline->nbands + 1;
	memset(starts, 0, (outline->nbands + 1) * sizeof(uint32));

	for (uint32 edge = 0; edge + 1 < outline->nvertices; edge++)
		for (end = bands_of_edge(outline, edge, &band); band < end; band++)
			starts[band]++;
	for (band = 1; band <= outline->nbands; band++)
		starts[band] += starts[band - 1];
	for (uint32 edge = outline->nvertices - 1; edge-- > 0;)
		for (end = bands_of_edge(outline, edge, &band); band < end; band++)
			outline->edges[--starts[band]] = edge;
}

/* Add an edge's share to its ring's winding number; false if it is too close to tell. */
static inline bool
wind(const Vertex *from, double x, double y, double margin, int *winding)
{
	const Vertex *to = from + 1;
	double dx = to->x - from->x;
	double dy = to->y - from->y;
	double side;

	if (y < Min(from->y, to->y) - margin || y > Max(from->y, to->y) + margin)
		return true;

	side = dx * (y - from->y) - (x - from->x) * dy;
	if (x >= Min(from->x, to->x) - margin && x <= Max(from->x, to->x) + margin &&
		fabs(side) <= margin * (fabs(dx) + fabs(dy)))
		return false;

	if ((from->y <= y) == (to->y <= y))
		return true;
	if ((side > 0) == (dy > 0))
		*winding += dy > 0 ? 1 : -1;
	return fabs(dy) >= OUTLINE_LEAST_EDGE;
}

/* Count the ring of a vertex, given how often it winds around the point. */
static inline void
tally_ring(Tally *tally, const Vertex *vertex, int winding)
{
	if (winding == 0)
		return;
	tally->irregular |= abs(winding) > 1;
	if (vertex->ring == vertex->shell)
	{
		tally->open_shell = vertex->shell;
		tally->nparts++;
	}
	else
	{
		tally->irregular |= tally->open_shell != vertex->shell;
		tally->open_shell = -1;
		tally->nparts--;
	}
}

Location
outline_locate(const Outline *outline, double x, double y)
{
	double margin = outline->margin;
	Rect near = {x - margin, y - margin, x + margin, y + margin};
	Tally tally = {.open_shell = -1};
	const Vertex *previous = outline->vertices;
	uint32 first = 0;
	uint32 end = outline->nvertices - 1;
	int winding = 0;

	if (!rect_intersects(&near, &outline->extent))
		return LOCATION_OUTSIDE;
	if (outline->edges != NULL)
	{
		uint32 band = band_at(outline, y);

		first = outline->starts[band];
		end = outline->starts[band + 1];
	}

	for (uint32 i = first; i < end; i++)
	{
		const Vertex *from = &outline->vertices[outline->edges != NULL ? outline->edges[i] : i];

		if (from->ring != previous->ring)
		{
			tally_ring(&tally, previous, winding);
			previous = from;
			winding = 0;
		}
		if (starts_edge(from) && !wind(from, x, y, margin, &winding))
			return LOCATION_UNCLEAR;
	}
	tally_ring(&tally, previous, winding);

	if (tally.irregular || tally.nparts > 1)
		return LOCATION_UNCLEAR;
	return tally.nparts == 1 ? LOCATION_INSIDE : LOCATION_OUTSIDE;
}
