/*
 * outline_test.c
 *	  Points in polygons, against polygons whose inside is known by construction.
 */
#include "postgres.h"

#include "geo/outline.h"
#include "unit.h"

#define MAX_VERTICES 5000

typedef struct Figure
{
	Vertex vertices[MAX_VERTICES];
	uint32 nvertices;
	int32 nrings;
	int32 shell;
	Outline plain;
	Outline banded;
} Figure;

static void
add_vertex(Figure *figure, double x, double y)
{
	figure->vertices[figure->nvertices++] = (Vertex){x, y, figure->nrings - 1, figure->shell};
}

static void
begin_ring(Figure *figure, bool is_hole)
{
	if (!is_hole)
		figure->shell = figure->nrings;
	figure->nrings++;
}

static void
add_square(Figure *figure, double low, double high, bool is_hole)
{
	begin_ring(figure, is_hole);
	for (int i = 0; i <= 4; i++)
		add_vertex(figure, i == 1 || i == 2 ? high : low, i == 2 || i == 3 ? high : low);
}

/* Returns the size of the bands. */
static Size
finish(Figure *figure)
{
	Size size;

	outline_init(&figure->plain, figure->vertices, figure->nvertices, 0);
	figure->banded = figure->plain;
	size = outline_bands_size(&figure->banded);
	outline_make_bands(&figure->banded, palloc(size));
	return size;
}

static bool
lies(const Figure *figure, double x, double y, Location location)
{
	return outline_locate(&figure->plain, x, y) == location &&
		   outline_locate(&figure->banded, x, y) == location;
}

/* Columns of whole heights side by side, so that rays pass through vertices and along edges. */
static bool
skyline_is_right(int ncolumns, int tallest)
{
	Figure *figure = palloc0(sizeof(Figure));
	int *heights = palloc(ncolumns * sizeof(int));
	bool right;

	begin_ring(figure, false);
	add_vertex(figure, 0, 0);
	for (int i = 0; i < ncolumns; i++)
	{
		heights[i] = random_int(1, tallest);
		add_vertex(figure, i, heights[i]);
		add_vertex(figure, i + 1, heights[i]);
	}
	add_vertex(figure, ncolumns, 0);
	add_vertex(figure, 0, 0);

	/* However long the edges are, the bands stay in proportion to their number. */
	right = finish(figure) <= (figure->nvertices + 1) * sizeof(uint32) * 5;

	for (int i = 0; right && i < 200; i++)
	{
		int column = random_int(0, ncolumns - 1);
		double y = random_int(-2, 2 * tallest + 2) / 2.0;
		Location location = y > 0 && y < heights[column] ? LOCATION_INSIDE : LOCATION_OUTSIDE;

		if (y == 0 || y == heights[column])
			location = LOCATION_UNCLEAR;
		right = lies(figure, column + random_double(0.01, 0.99), y, location);
	}
	return right;
}

static void
test_rings(void)
{
	Figure *figure = palloc0(sizeof(Figure));

	add_square(figure, 0, 10, false);
	add_square(figure, 2, 8, true);
	add_square(figure, 4, 6, false);
	finish(figure);
	ok(lies(figure, 1, 5, LOCATION_INSIDE), "on the shore");
	ok(lies(figure, 3, 5, LOCATION_OUTSIDE), "in the lake");
	ok(lies(figure, 5, 5, LOCATION_INSIDE), "on the island");
	ok(lies(figure, 11, 5, LOCATION_OUTSIDE), "at sea");
	ok(lies(figure, 2 + 1e-13, 5, LOCATION_UNCLEAR), "within rounding of an edge");
	ok(lies(figure, 2 + 1e-8, 5, LOCATION_OUTSIDE), "just clear of it");

	add_square(figure, 20, 21, true);
	add_square(figure, 9, 12, false);
	finish(figure);
	ok(lies(figure, 20.5, 20.5, LOCATION_UNCLEAR), "in a hole outside its shell");
	ok(lies(figure, 9.5, 9.5, LOCATION_UNCLEAR), "where two parts overlap");
	ok(lies(figure, 11, 11, LOCATION_INSIDE), "elsewhere in such a polygon");
}

void
unit_main(void)
{
	bool right = true;

	for (int i = 0; i < 100; i++)
		right &= skyline_is_right(random_int(1, 40), random_int(1, 20));
	ok(right, "small skylines");
	ok(skyline_is_right(2000, 3), "a long and low skyline");
	ok(skyline_is_right(2000, 100000), "a skyline of long edges");
	test_rings();
}
