
-- Spatial predicates.
--
-- A geometry beside a geography is cast to geography, as in PostGIS, except as the area of inside().
-- An untyped literal takes the type of the other argument.  The forms on text exist only to settle
-- the calls in which that leaves a choice; the planner inlines them.
--
-- The costs are those of a point against a point or a polygon, which needs no call of PostGIS.

CREATE FUNCTION tornado.inside(location geometry, area geometry) RETURNS boolean
    AS 'MODULE_PATHNAME', 'tornado_inside_geometry'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION tornado.inside(geometry, geometry) IS
    'is the location in the area or on its boundary?';

CREATE FUNCTION tornado.inside(location geography, area geometry) RETURNS boolean
    AS 'MODULE_PATHNAME', 'tornado_geography_inside_geometry'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION tornado.inside(geography, geometry) IS
    'is the location in the area or on its boundary, whose edges are straight on a map?';

CREATE FUNCTION tornado.inside(location geography, area geography) RETURNS boolean
    AS 'MODULE_PATHNAME', 'tornado_inside_geography'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION tornado.inside(geography, geography) IS
    'is the location in the area or on its boundary, whose edges are great circles?';

CREATE FUNCTION tornado.inside(location text, area geometry) RETURNS boolean
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN tornado.inside(location::geometry, area);
COMMENT ON FUNCTION tornado.inside(text, geometry) IS
    'is the location, read as a geometry, in the area or on its boundary?';

CREATE FUNCTION tornado.within_distance(a geometry, b geometry, distance float8) RETURNS boolean
    AS 'MODULE_PATHNAME', 'tornado_within_distance_geometry'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 25;
COMMENT ON FUNCTION tornado.within_distance(geometry, geometry, float8) IS
    'are they within the distance: metres on the spheroid in SRID 4326, else the SRID''s units?';

CREATE FUNCTION tornado.within_distance(a geography, b geography, distance float8) RETURNS boolean
    AS 'MODULE_PATHNAME', 'tornado_within_distance_geography'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 25;
COMMENT ON FUNCTION tornado.within_distance(geography, geography, float8) IS
    'are they within the distance, in metres on the spheroid?';

CREATE FUNCTION tornado.within_distance(a text, b text, distance float8) RETURNS boolean
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN tornado.within_distance(a::geometry, b::geometry, distance);
COMMENT ON FUNCTION tornado.within_distance(text, text, float8) IS
    'are they, read as geometries, within the distance?';
