/*
 * postgis.h
 *	  Finding and calling PostGIS's functions.  Private to this folder.
 */
#ifndef TORNADO_POSTGIS_H
#define TORNADO_POSTGIS_H

#include "fmgr.h"

/*
 * The function of a name in a schema, or InvalidOid.  The signature has a letter for each argument:
 * m for geometry, g for geography, t for text, d for float8, i for integer and b for boolean.
 */
extern Oid postgis_lookup(Oid schema, const char *name, const char *signature);

/* One of PostGIS's own functions; raises an error if it is missing. */
extern Oid postgis_function(const char *name, const char *signature);

/* No radius of curvature of this SRID's spheroid is less, in metres.  It may be any body's. */
extern double postgis_least_radius(int32 srid);

/* The casts. */
extern Oid postgis_to_geometry(void);
extern Oid postgis_to_geography(void);

#endif
