-- The last rows of objects are dropped from a join's store while nothing searches it, and come back when something does.
\i test/lib/begin.psql

CREATE TABLE cars (id int, geom geometry(Point, 4326), t timestamptz);
SELECT tornado.create_stream('cars', object_column => 'id', create_index => false);

-- So many that the zones of several reports are searched for at once.
CREATE TABLE zones AS
SELECT 40 * x + y AS id, ST_MakeEnvelope(x, y, x + 1.5, y + 1.5, 4326) AS area
FROM generate_series(0, 39) x, generate_series(0, 39) y;

CREATE SEQUENCE ticks;
CREATE PROCEDURE drive(reports int) LANGUAGE sql AS $$
    INSERT INTO cars
    SELECT tick % 20, xy((hashint8(tick) & 511) / 10.0, (hashint8(-tick) & 511) / 10.0),
           timestamptz '2026-01-01' + (tick - 50 * (tick % 7 = 0)::int) * interval '1 s'
    FROM (SELECT nextval('ticks') AS tick FROM generate_series(1, reports)) next
$$;

SELECT register('in', 'SELECT c.id, z.id AS zone FROM cars_latest c JOIN zones z ON ST_Intersects(z.area, c.geom)');
SELECT register('counts', $$
    SELECT z.id, count(c.id) FROM zones z LEFT JOIN cars_latest c ON ST_Intersects(z.area, c.geom) GROUP BY 1$$);
SELECT register('pairs', $$
    SELECT a.id, b.id AS other FROM cars_latest a JOIN cars_latest b ON ST_DWithin(a.geom, b.geom, 9)$$);
CALL drive(300);
SELECT compare();

BEGIN;
UPDATE zones SET area = ST_Translate(area, 7, 3) WHERE id % 2 = 0;
CALL drive(10);
DELETE FROM zones WHERE id % 3 = 0;
CALL drive(300);
INSERT INTO zones VALUES (-1, ST_MakeEnvelope(0, 0, 30, 30, 4326));
CALL drive(300);
DELETE FROM cars WHERE t > (SELECT max(t) - interval '30 s' FROM cars);
COMMIT;
SELECT compare();

CALL drive(300);
SELECT register('too', 'SELECT c.id, z.id AS zone FROM cars_latest c JOIN zones z ON ST_Intersects(z.area, c.geom)');
SELECT compare();

\i test/lib/end.psql
