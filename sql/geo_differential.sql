-- inside() and within_distance() answer as PostGIS does, on random shapes and on hostile ones.
SET client_min_messages = warning;
SELECT FROM setseed(0.25);

-- A ring around a centre: a box, a star, or with shuffled corners a tangle.
CREATE FUNCTION pg_temp.ring(x float8, y float8, size float8) RETURNS geometry LANGUAGE sql AS $$
    SELECT CASE WHEN random() < 0.25
                THEN ST_ExteriorRing(ST_MakeEnvelope(x - size, y - size / 2, x + size / 2, y + size))
                ELSE ST_AddPoint(line, ST_StartPoint(line)) END
    FROM (SELECT ST_MakeLine(ST_Point(x + radius * cos(angle), y + radius * sin(angle))
                             ORDER BY CASE WHEN tangled THEN radius ELSE angle END) AS line
          FROM (SELECT random() < 0.2 AS tangled, 3 + (60 * random() ^ 3)::int AS corners) AS shape,
               LATERAL (SELECT 2 * pi() * random() AS angle, size * (1 + random()) / 2 AS radius
                        FROM generate_series(1, corners)) AS corner) AS ring
$$;
CREATE FUNCTION pg_temp.polygon(x float8, y float8, size float8) RETURNS geometry LANGUAGE sql AS $$
    SELECT CASE WHEN random() < 0.6 THEN ST_MakePolygon(pg_temp.ring(x, y, size))
                ELSE ST_MakePolygon(pg_temp.ring(x, y, size), ARRAY[pg_temp.ring(x, y, size / 3)]) END
$$;

-- From metres to countries, some across the antimeridian, some of two parts, some with Z and M.
CREATE TEMP TABLE areas AS
SELECT id, x, y, size, ST_SetSRID(CASE WHEN id % 7 = 0 THEN ST_Force4D(area) ELSE area END, 4326) AS area
FROM (SELECT *, CASE WHEN id % 4 = 0
                     THEN ST_Collect(pg_temp.polygon(x, y, size), pg_temp.polygon(x + size, y, size))
                     ELSE pg_temp.polygon(x, y, size) END AS area
      FROM (SELECT id, CASE WHEN id % 5 = 0 THEN 180 ELSE 360 * random() - 180 END AS x,
                   150 * random() - 75 AS y, 10 ^ (5 * random() - 4) AS size
            FROM generate_series(1, 120) AS id) AS centres) AS shapes;

-- Points around each area, and on or next to its vertices and edges.
CREATE TEMP TABLE places AS
SELECT id, ST_Point(x + size * (3 * random() - 1.5), y + size * (3 * random() - 1.5), 4326) AS place
FROM areas, generate_series(1, 50)
UNION ALL
SELECT id, ST_Translate(ST_LineInterpolatePoint(ST_ExteriorRing(ST_GeometryN(ST_Multi(area), 1)), along),
                        nudge * (random() - 0.5), nudge * (random() - 0.5))
FROM areas, unnest('{0, 0.1, 0.4, 0.8}'::float8[]) AS along, unnest('{0, 1e-13, 1e-9, 1e-5}'::float8[]) AS nudge;

-- With the area as a constant, which is prepared, and as a column.
CREATE FUNCTION pg_temp.compare(ours text, theirs text, OUT both_answers boolean, OUT differences bigint)
LANGUAGE plpgsql AS $$
DECLARE
    one record;
    tally record;
    held bigint := 0;
    total bigint := 0;
BEGIN
    differences := 0;
    FOR one IN SELECT id, format('%L::geometry', area) AS literal FROM areas LOOP
        EXECUTE format('SELECT count(*) AS total, count(*) FILTER (WHERE theirs) AS held,
                               count(*) FILTER (WHERE theirs <> constant OR theirs <> variable) AS wrong
                        FROM (SELECT %s AS theirs, %s AS constant, %s AS variable
                              FROM areas JOIN places USING (id) WHERE id = $1 OFFSET 0) AS answers',
                       theirs, replace(ours, 'area', one.literal), ours)
            INTO tally USING one.id;
        total := total + tally.total;
        held := held + tally.held;
        differences := differences + tally.wrong;
    END LOOP;
    both_answers := held BETWEEN total / 10 AND total * 9 / 10;
END $$;

SELECT ours, result.* FROM (VALUES
    ('inside(place, area)', 'ST_Covers(area, place)'),
    ('inside(place::geography, area)', 'ST_Covers(area, place::geography::geometry)'),
    ('inside(place, area::geography)', 'ST_Covers(area::geography, place::geography)'),
    ('within_distance(place, area, size * 1e4)', 'ST_DWithin(place::geography, area::geography, size * 1e4)'),
    ('within_distance(ST_SetSRID(area, 0), ST_SetSRID(place, 0), size / 9)', 'ST_DWithin(area, place, size / 9)')
) AS v(ours, theirs), pg_temp.compare('tornado.' || ours, theirs) AS result;

-- Points from millimetres to half the world apart, against limits on both sides of their distance.
CREATE TEMP TABLE pairs AS
SELECT a, ST_Project(a::geography, 10 ^ (10.3 * random() - 3), 2 * pi() * random())::geometry AS b
FROM (SELECT ST_Point(360 * random() - 180, CASE WHEN i % 9 = 0 THEN 89.999 ELSE 180 * random() - 90 END, 4326) AS a
      FROM generate_series(1, 1500) AS i) AS starts;
SELECT factor,
       count(*) FILTER (WHERE tornado.within_distance(a, b, metres)
                              <> ST_DWithin(a::geography, b::geography, metres)) AS on_spheroid,
       count(*) FILTER (WHERE tornado.within_distance(ST_SetSRID(a, 0), ST_SetSRID(b, 0), units)
                              <> ST_DWithin(a, b, units)) AS in_plane
FROM pairs, unnest('{0, 0.99, 0.999, 0.999999, 0.999999999, 1, 1.000000001, 1.000001, 1.001, 1.01}'::float8[]) AS factor,
     LATERAL (SELECT factor * ST_Distance(a::geography, b::geography) AS metres,
                     factor * ST_Distance(a, b) AS units) AS limits
GROUP BY factor ORDER BY factor;

-- Every pair of odd values gives PostGIS's answer, or its error.
CREATE TEMP TABLE odd AS SELECT ST_SetSRID(value, 4326) AS value FROM unnest(ARRAY[
    'POINT EMPTY', 'POLYGON EMPTY', 'POINT(0 0)', 'POINT(1 1.5)', 'POINT(5e-324 1)', 'POINT(361 1.5)',
    'POINT(1e300 1)', ST_Point('NaN', 1), ST_Point(1, 'Infinity'), 'MULTIPOINT(1 1,5 5)',
    'POLYGON((0 0,0 2,2 2,2 0,0 0))', 'POLYGON((0 0,0 2,0 2,0 0,0 0))', 'POLYGON((0 0,2 2,2 0,0 2,0 0))',
    'POLYGON((-1 -1,1 -1,1 1,-1 1,-1 -1))', 'POLYGON((0 0,0 1e-13,1e-13 1e-13,1e-13 0,0 0))',
    'POLYGON((0 0,0 2,2 2,2 0,0 0,0 2,2 2,2 0,0 0))', 'POLYGON((5 5,5 6,6 6,5 5),(0 0,0 3,3 3,0 0))',
    ST_MakeEnvelope(-1e300, -1e300, 1e300, 1e300), ST_MakeEnvelope(-180, -90, 180, 90),
    'CURVEPOLYGON(CIRCULARSTRING(-3 0,3 0,-3 0))', 'TRIANGLE((0 0,0 9,9 0,0 0))',
    'GEOMETRYCOLLECTION(POINT(1 1.5),LINESTRING(0 0,1 0))']::geometry[]) AS value;
CREATE FUNCTION pg_temp.outcome(call text, a geometry, b geometry) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    answer text;
BEGIN
    EXECUTE 'SELECT ' || call INTO answer USING a, b;
    RETURN answer;
EXCEPTION WHEN OTHERS THEN
    RETURN 'error';
END $$;
SELECT ours, ST_AsText(a.value) AS a, ST_AsText(b.value) AS b
FROM odd a, odd b, (VALUES
    ('inside($1, $2)', 'ST_Covers($2, $1)'),
    ('inside($1, $2::geography)', 'ST_Covers($2::geography, $1::geography)'),
    ('within_distance(ST_SetSRID($1, 0), ST_SetSRID($2, 0), 1)', 'ST_DWithin($1, $2, 1)')
) AS v(ours, theirs)
WHERE pg_temp.outcome('tornado.' || ours, a.value, b.value) IS DISTINCT FROM pg_temp.outcome(theirs, a.value, b.value);
