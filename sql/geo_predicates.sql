-- inside() and within_distance(): what they mean, how calls resolve, and what they refuse.
\pset null NULL

-- The boundary counts; a hole does not.
SELECT place, tornado.inside(place::geometry,
                             'POLYGON((0 0,10 0,10 10,0 10,0 0),(4 4,6 4,6 6,4 6,4 4))')
FROM unnest(ARRAY['POINT(2 2)', 'POINT(0 5)', 'POINT(10 10)', 'POINT(4 5)', 'POINT(5 5)',
                  'POINT(11 5)', 'POINT ZM(2 2 99 99)', 'LINESTRING(1 1,1 9)',
                  'LINESTRING(1 1,9 9)', 'POINT EMPTY', NULL]) AS place;

-- The area's type decides whether its edges are straight or bulge toward the pole.
SELECT lat,
       tornado.inside(place, area) AS both_geometry,
       tornado.inside(place::geography, area) AS geometry_area,
       tornado.inside(place, area::geography) AS geography_area,
       tornado.inside(place::geography, area::geography) AS both_geography
FROM unnest(ARRAY[30.5, 35, 41]) AS lat, ST_Point(-91, lat, 4326) AS place,
     ST_MakeEnvelope(-120, 30, -60, 40, 4326) AS area;

-- A degree of the equator is 111,319.49 m.  Other SRIDs have their own units.
SELECT distance,
       tornado.within_distance(a, b, distance) AS wgs84,
       tornado.within_distance(a::geography, b, distance) AS mixed,
       tornado.within_distance(a::geography, b::geography, distance) AS geography,
       tornado.within_distance(ST_SetSRID(a, 3857), ST_SetSRID(b, 3857), distance) AS planar
FROM ST_Point(0, 0, 4326) AS a, ST_Point(1, 0, 4326) AS b,
     unnest('{0, 0.99, 1, 111319.49, 111319.5, Infinity, NULL}'::float8[]) AS distance;

-- One place under two names.
SELECT tornado.within_distance('POINT(180 10)'::geography, 'POINT(-180 10)', 0.001) AS antimeridian,
       tornado.within_distance('POINT(10 90)'::geography, 'POINT(-70 90)', 0.001) AS pole;

-- An untyped literal takes the other argument's type; two of them are geometries.
\set area '''POLYGON((-120 30,-60 30,-60 40,-120 40,-120 30))'''
\set place '''POINT(-91 41)'''
SELECT tornado.inside(:place::geography, :area) AS geography,
       tornado.inside(:place, :area::geography) AS geography,
       tornado.inside(:place::geometry, :area) AS geometry,
       tornado.inside(:place, :area::geometry) AS geometry,
       tornado.inside(:place, :area) AS geometry;
SELECT tornado.within_distance(:place::geography, 'POINT(-91 42)', 2) AS metres,
       tornado.within_distance(:place, 'POINT(-91 42)'::geography, 2) AS metres,
       tornado.within_distance(:place::geometry, 'POINT(-91 42)', 2) AS units,
       tornado.within_distance(:place, 'POINT(-91 42)'::geometry, 2) AS units,
       tornado.within_distance(:place, 'POINT(-91 42)', 2) AS units;

-- What PostGIS refuses is refused, however plain the answer looks.
CREATE FUNCTION pg_temp.error_of(call text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'SELECT tornado.' || call;
    RETURN NULL;
EXCEPTION WHEN OTHERS THEN
    RETURN substring(SQLERRM FROM 'mixed SRID|less than zero|Antipodal');
END $$;
SELECT call, pg_temp.error_of(call) FROM (VALUES
    ('inside(ST_Point(1, 1, 4326), ST_MakeEnvelope(0, 0, 2, 2))'),
    ('inside(ST_Point(9, 9)::geography, ST_MakeEnvelope(0, 0, 2, 2, 3857))'),
    ('within_distance(ST_Point(1, 1, 4326), ST_Point(1, 1), 5)'),
    ('within_distance(ST_Point(1, 1, 4269)::geography, ST_Point(1, 1), 5)'),
    ('within_distance(ST_Point(1, 1), ST_Point(5, 5), -1)'),
    ('within_distance(ST_Point(1, 1, 4326), ''SRID=4326;LINESTRING(0 0,180 0)'', 1)')) AS v(call);

-- PL/pgSQL keeps one call site while the area changes.
CREATE FUNCTION pg_temp.in_circles() RETURNS SETOF boolean LANGUAGE plpgsql AS $$
DECLARE
    area geometry;
BEGIN
    FOR radius IN 1..3 LOOP
        area := ST_Buffer(ST_Point(0, 0), radius);
        RETURN NEXT tornado.inside(ST_Point(1.5, 0.1), area);
    END LOOP;
END $$;
SELECT pg_temp.in_circles();

-- Toasted areas, compressed and not.
CREATE TEMP TABLE large (compressed geometry, external geometry);
ALTER TABLE large ALTER external SET STORAGE EXTERNAL;
INSERT INTO large SELECT area, area FROM ST_Segmentize(ST_MakeEnvelope(0, 0, 8, 8, 4326), 1 / 64.0) AS area;
SELECT x, tornado.inside(place, compressed), tornado.inside(place, external),
       tornado.within_distance(place, compressed, 120000), tornado.within_distance(external, place, 120000)
FROM large, generate_series(7, 10) AS x, ST_Point(x, 1, 4326) AS place;
