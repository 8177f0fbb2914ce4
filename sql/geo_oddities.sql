-- Empty geometries, which some tests hold for, and bodies other than the Earth.
\i test/lib/begin.psql

CREATE TABLE shapes (id serial, geom geometry);
CREATE TABLE zones (id serial, area geometry);
SELECT tornado.create_stream('shapes');
CREATE VIEW samples (geom) AS
SELECT unnest('{POINT EMPTY:POLYGON EMPTY:POINT(1 1):LINESTRING(0 0,2 2):POINT(50 50)}'::geometry[]);

-- IS TRUE keeps the oracle off the index.
CREATE TABLE conditions AS
SELECT format(test, 's.geom', other) AS condition
FROM unnest('{"ST_Equals(%s, %s)", "ST_OrderingEquals(%s, %s)", "%s ~= %s", "%s @ %s", "%s ~ %s"}'::text[]) test,
     unnest(ARRAY['z.area', '''POINT EMPTY''::geometry', '''LINESTRING(0 0,2 2)''::geometry']) other;
CREATE FUNCTION selected(condition text) RETURNS SETOF jsonb BEGIN ATOMIC
    SELECT tornado.run_query(format('SELECT s.id, z.id AS zone FROM shapes s, zones z WHERE (%s) IS TRUE', condition));
END;
CREATE VIEW wrong AS
SELECT name FROM conditions, tornado.queries
WHERE name = emit || condition
  AND ARRAY(SELECT data FROM tornado.results(name) ORDER BY 1) <> ARRAY(SELECT selected(condition) ORDER BY 1);

INSERT INTO zones (area) TABLE samples;
SELECT DISTINCT register('matches' || condition, 'SELECT s.id, z.id AS zone FROM shapes s, zones z WHERE ' || condition)
FROM conditions;
INSERT INTO shapes (geom) TABLE samples;
SELECT DISTINCT register('changes' || condition, 'SELECT s.id, z.id AS zone FROM shapes s, zones z WHERE ' || condition, 'changes')
FROM conditions WHERE condition !~ ' [@~] ';
SELECT tornado.sync();
TABLE wrong;
SELECT count(*) FROM tornado.results('matchesST_Equals(s.geom, z.area)');

SET enable_seqscan = off;
SELECT z.id, ARRAY(SELECT id FROM shapes s WHERE ST_Equals(s.geom, z.area) ORDER BY 1) FROM zones z;
RESET enable_seqscan;

-- A degree on the Moon is 30 km.
INSERT INTO spatial_ref_sys VALUES (30100, 'IAU', 30100, '', '+proj=longlat +a=1737400 +b=1737400 +no_defs');
CREATE TABLE craters (id int, geom geography(Point, 30100));
SELECT tornado.create_stream('craters');
SELECT register('near', $$SELECT id FROM craters WHERE ST_DWithin(geom, 'SRID=30100;POINT(0 0)'::geography, 70000)$$);
INSERT INTO craters SELECT i, ST_Point(i, 0, 30100) FROM generate_series(1, 3) i;
SELECT news('near');
SET enable_seqscan = off;
SELECT id FROM craters WHERE tornado.within_distance(geom, 'SRID=30100;POINT(0 0)'::geography, 70000) ORDER BY 1;
RESET enable_seqscan;
DELETE FROM spatial_ref_sys WHERE srid = 30100;

\i test/lib/end.psql
