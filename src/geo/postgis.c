/*
 * postgis.c
 *	  Finding PostGIS's types and functions in the extension's own schema.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/float.h"
#include "utils/lsyscache.h"

#include "base/extension.h"
#include "geo/geo.h"
#include "geo/postgis.h"

#define MAX_ARGS 4
#define REMEMBERED_FUNCTIONS 64
#define REMEMBERED_RADII 61

/* Where a type modifier keeps its SRID, which has a sign. */
#define TYPMOD_SRID_SHIFT 8
#define TYPMOD_SRID_DIGITS 0x0FFFFF
#define TYPMOD_SRID_SIGN 0x100000

typedef struct Radius
{
	int32 srid;
	double metres;
} Radius;

typedef struct Ownership
{
	Oid function;
	bool is_owned;
} Ownership;

typedef struct Installation
{
	uint64 generation;
	Oid schema;
	Oid geometry;
	Oid geography;
	Oid to_geometry;
	Oid to_geography;
	Ownership owned[REMEMBERED_FUNCTIONS];
	Radius radii[REMEMBERED_RADII];
} Installation;

/* PostGIS as this database has it now; all InvalidOid if it has none. */
static Installation *
installation(void)
{
	static Installation known;
	uint64 generation = extension_generation();

	if (unlikely(known.generation != generation))
	{
		known.schema = extension_schema("postgis");
		known.geometry = schema_type(known.schema, "geometry");
		known.geography = schema_type(known.schema, "geography");
		known.to_geometry = schema_function(known.schema, "geometry", 1, &known.geography);
		known.to_geography = schema_function(known.schema, "geography", 1, &known.geometry);
		memset(known.owned, 0, sizeof(known.owned));
		memset(known.radii, 0, sizeof(known.radii));
		known.generation = generation;
	}
	return &known;
}

Oid
geo_geometry_type(void)
{
	return installation()->geometry;
}

Oid
geo_geography_type(void)
{
	return installation()->geography;
}

Oid
postgis_to_geometry(void)
{
	return installation()->to_geometry;
}

Oid
postgis_to_geography(void)
{
	return installation()->to_geography;
}

/* The type that a letter of a signature stands for. */
static Oid
type_of_letter(char letter)
{
	switch (letter)
	{
		case 'm':
			return geo_geometry_type();
		case 'g':
			return geo_geography_type();
		case 't':
			return TEXTOID;
		case 'd':
			return FLOAT8OID;
		case 'i':
			return INT4OID;
		default:
			Assert(letter == 'b');
			return BOOLOID;
	}
}

Oid
postgis_lookup(Oid schema, const char *name, const char *signature)
{
	Oid argtypes[MAX_ARGS];
	int nargs = 0;

	Assert(strlen(signature) <= MAX_ARGS);
	for (; signature[nargs] != '\0'; nargs++)
		argtypes[nargs] = type_of_letter(signature[nargs]);
	return schema_function(schema, name, nargs, argtypes);
}

Oid
postgis_function(const char *name, const char *signature)
{
	Oid function = postgis_lookup(installation()->schema, name, signature);

	if (!OidIsValid(function))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FUNCTION),
						errmsg("could not find the PostGIS function \"%s\"", name),
						errhint("Install PostGIS 3.3 or later in this database.")));
	return function;
}

/* Finding out takes two index scans, and a registration asks for each of its functions. */
bool
geo_owns_function(Oid function)
{
	Ownership *known = &installation()->owned[function % REMEMBERED_FUNCTIONS];

	if (known->function != function)
		*known = (Ownership){function, extension_has_function("postgis", function)};
	return known->is_owned;
}

/* The metres to a radian, from the equator one degree to the north. */
static double
measure_radius(int32 srid)
{
	Datum points[2];
	Oid input;
	Oid parameter;

	getTypeInputInfo(geo_geography_type(), &input, &parameter);
	for (int i = 0; i < 2; i++)
		points[i] =
			OidInputFunctionCall(input, psprintf("SRID=%d;POINT(0 %d)", srid, i), parameter, -1);
	return DatumGetFloat8(OidFunctionCall3(postgis_function("st_distance", "ggb"), points[0],
										   points[1], BoolGetDatum(true))) /
		   RADIANS_PER_DEGREE;
}

/* A flattened body curves most along a meridian at the equator.  The margin is as for the Earth. */
double
postgis_least_radius(int32 srid)
{
	Radius *known = &installation()->radii[(uint32) srid % REMEMBERED_RADII];

	if (known->srid != srid || known->metres == 0)
		*known = (Radius){srid, 0.999 * measure_radius(srid)};
	return known->metres;
}

int32
geo_declared_srid(Oid type, int32 typmod)
{
	int32 field;

	type = getBaseTypeAndTypmod(type, &typmod);
	if (typmod < 0 || (type != geo_geometry_type() && type != geo_geography_type()))
		return 0;
	field = typmod >> TYPMOD_SRID_SHIFT;
	return (field & TYPMOD_SRID_DIGITS) - (field & TYPMOD_SRID_SIGN);
}
