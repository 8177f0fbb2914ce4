/*
 * fit.h
 *	  Makes a geometry that comes from outside fit a geometry or geography column.
 */
#ifndef TORNADO_GEO_FIT_H
#define TORNADO_GEO_FIT_H

/* Does a column with this type modifier demand an altitude; does it allow none? */
extern bool geo_column_has_z(int32 typmod);
extern bool geo_column_is_flat(int32 typmod);

/* Raise an error unless all points are longitudes and latitudes, which PostGIS would make them. */
extern void geo_check_degrees(Datum geometry);

/*
 * The same place with the dimensions and the kind that the column declares, as far as that invents
 * nothing; and in this SRID, if both that and the geometry's own are known.
 */
extern Datum geo_fit(Datum geometry, int32 typmod, int32 srid);

#endif
