/*
 * area.c
 *	  Where a point lies in a serialised polygon.
 *
 * A geography is projected on the plane that touches the globe at its first vertex.  Its edges are
 * straight there, so one test serves both frames.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "geo/area.h"

/* Radians from an edge within which PostGIS may take a point to be on it: well under a metre. */
#define SPHERICAL_MARGIN 1e-7

/* Copy the rings; returns the number of vertices, 0 unless all of them are sound and tame. */
static uint32
read_rings(const Serial *value, Vertex *vertices)
{
	Vertex vertex = {0};
	uint32 nvertices = 0;
	SerialWalk walk;

	for (serial_walk_begin(&walk, value); serial_walk_next(&walk); vertex.ring++)
	{
		if (walk.type != SERIAL_POLYGON || !serial_ring_is_sound(&walk))
			return 0;
		if (!walk.is_hole)
			vertex.shell = vertex.ring;
		for (uint32 i = 0; i < walk.npoints; i++)
		{
			serial_walk_point(&walk, i, &vertex.x, &vertex.y);
			if (!(fabs(vertex.x) < TAME_COORDINATE && fabs(vertex.y) < TAME_COORDINATE))
				return 0;
			vertices[nvertices++] = vertex;
		}
	}
	return walk.met_empty || walk.met_unknown ? 0 : nvertices;
}

/* Project rings in place; false if they are too large, or it is unknown which side is inside. */
static bool
project_rings(Tangent *plane, Vertex *vertices, uint32 nvertices, double *greatest_stretch)
{
	SphereExtent extent;
	Rect span;

	sphere_extent_init(&extent);
	tangent_init(plane, vertices[0].x, vertices[0].y);
	for (uint32 i = 0; i < nvertices; i++)
	{
		Vertex *vertex = &vertices[i];
		double stretch;

		CHECK_FOR_INTERRUPTS();
		if (!sphere_in_range(vertex->x, vertex->y))
			return false;
		sphere_extent_add(&extent, vertex->x, vertex->y, i > 0 && vertex[-1].ring == vertex->ring);
		if (!tangent_project(plane, extent.last, &vertex->x, &vertex->y))
			return false;
		stretch = 1 + vertex->x * vertex->x + vertex->y * vertex->y;
		*greatest_stretch = Max(*greatest_stretch, stretch);
	}
	return sphere_extent_span(&extent, true, &span);
}

bool
area_load(Area *area, const Serial *value, bool spherical, Vertex *vertices)
{
	uint32 nvertices = is_polygonal(value) ? read_rings(value, vertices) : 0;
	double stretch = 1;

	if (nvertices == 0 ||
		(spherical && !project_rings(&area->plane, vertices, nvertices, &stretch)))
		return false;
	area->spherical = spherical;
	outline_init(&area->outline, vertices, nvertices, spherical ? SPHERICAL_MARGIN * stretch : 0);
	return true;
}

/*
 * PostGIS counts crossings along an arc to a corner of the geocentric box, and can miscount if the
 * arc grazes a vertex.  In general that takes a coincidence to a dozen digits.  But on a mirror
 * plane of the axes, such as at (0, 0), any symmetrical polygon brings it about.
 */
static bool
on_mirror_plane(Vector place)
{
	double x = fabs(place.x);
	double y = fabs(place.y);
	double z = fabs(place.z);

	return Min(x, Min(y, z)) < SPHERICAL_MARGIN ||
		   Min(fabs(x - y), Min(fabs(y - z), fabs(z - x))) < SPHERICAL_MARGIN;
}

Location
area_locate(const Area *area, double x, double y)
{
	if (area->spherical)
	{
		Vector place = sphere_vector(x, y);

		if (on_mirror_plane(place) || !tangent_project(&area->plane, place, &x, &y))
			return LOCATION_UNCLEAR;
	}
	return outline_locate(&area->outline, x, y);
}
