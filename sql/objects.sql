-- Moving objects: _latest, _moves and trajectories.
\i test/lib/begin.psql

CREATE TABLE vehicles (id text, geom geometry(Point, 4326), t timestamptz, label text);
CREATE TABLE fences (name text, area geometry);
INSERT INTO fences VALUES ('triangle', 'SRID=4326;POLYGON((0 0, 4 0, 0 4, 0 0))'), ('wall', 'SRID=4326;LINESTRING(10 0, 10 9)');
SELECT tornado.create_stream('vehicles', text_column => 'label', object_column => 'id', clock => 'event');
CREATE FUNCTION minute(n int) RETURNS timestamptz RETURN timestamptz '2020-01-01' + n * interval '1 min';

SELECT register('inside', 'SELECT v.id, f.name FROM vehicles_latest v JOIN fences f ON tornado.inside(v.geom, f.area)');
SELECT register('crossed', 'SELECT m.id, f.name FROM vehicles_moves m JOIN fences f ON ST_Intersects(m.path, f.area)');
SELECT register('paths', 'SELECT id, ST_AsText(path) AS path FROM vehicles_moves', 'changes');
SELECT register('pairs', $$SELECT a.id, b.id AS other FROM vehicles_latest a JOIN vehicles_latest b
                           ON a.id < b.id AND tornado.within_distance(a.geom, b.geom, 1000)$$);

-- Enter and exit count row by row, also inside one statement.  (3 3) is in the triangle's box only.
INSERT INTO vehicles VALUES ('a', xy(3, 3), minute(1)), ('a', xy(1, 1), minute(2)), ('a', xy(3, 3), minute(3)), ('a', xy(2, 2), minute(4));
SELECT news('inside');
SELECT news('crossed');

-- A vehicle that stands still stays inside, and its path of no length meets the fence.
INSERT INTO vehicles VALUES ('a', xy(1, 1), minute(5));
SELECT count(*) FROM news('crossed');
INSERT INTO vehicles VALUES ('a', xy(1, 1), minute(6)), ('a', xy(1, 1), minute(7));
SELECT news('inside');
SELECT news('crossed');
SELECT compare();

-- A late report does not move the object, but it splits a move in two.
INSERT INTO vehicles VALUES ('b', xy(8, 1), minute(1)), ('b', xy(9, 1), minute(5));
SELECT count(*) FROM news('paths');
INSERT INTO vehicles VALUES ('b', xy(11, 1), minute(3));
SELECT sorted_news('paths');
SELECT news('crossed');
SELECT id, ST_AsText(geom), t FROM vehicles_latest ORDER BY id;

-- Deleting the last row puts the object back where it was before.
INSERT INTO vehicles VALUES ('b', xy(1, 1.001), minute(6));
SELECT news('inside');
SELECT news('pairs');
DELETE FROM vehicles WHERE id = 'b' AND t = minute(6);
SELECT news('inside');
SELECT news('pairs');

-- A fence moves.
UPDATE fences SET area = ST_Translate(area, 8, 0) WHERE name = 'triangle';
SELECT news('inside');

-- A report without a place takes the object out of every fence.
INSERT INTO vehicles VALUES ('b', NULL, minute(7));
SELECT news('inside');

-- Rows without a time or an object, twins, and a row that changes its object
INSERT INTO vehicles VALUES ('c', xy(9, 1), NULL), (NULL, xy(9, 1), minute(1)), ('c', 'POINT EMPTY', minute(1));
SELECT compare();
INSERT INTO vehicles SELECT * FROM vehicles;
SELECT compare();
UPDATE vehicles SET id = 'a' WHERE id = 'b' AND t = minute(5);
DELETE FROM vehicles WHERE ctid = (SELECT max(ctid) FROM vehicles WHERE t = minute(3));
SELECT compare();
TRUNCATE vehicles;
SELECT compare();

-- A trajectory has one vertex for each time, in order.
INSERT INTO vehicles VALUES ('a', xy(2, 0), minute(2), 'second'), ('a', xy(1, 0), minute(1), 'first'),
    ('a', xy(3, 0), minute(9), 'third'), ('a', xy(3, 0), minute(9), 'third'), ('b', xy(5, 5), minute(1), 'alone');
SELECT object, ST_AsEWKT(path), texts, first_at, last_at FROM tornado.trajectories('vehicles') ORDER BY object;
SELECT ST_IsValidTrajectory(path) FROM tornado.trajectories('vehicles') WHERE object = 'a';
SELECT object, ST_AsText(path) FROM tornado.trajectories('vehicles', within => '450 s');

-- The primary key orders rows of one time.
CREATE TABLE "Odd ships" (n int PRIMARY KEY, "call sign" int, "Place" geography(Point), at timestamp);
SELECT tornado.create_stream('"Odd ships"', object_column => 'call sign');
SELECT register('ships', 'SELECT n FROM "Odd ships_latest"');
INSERT INTO "Odd ships" VALUES (9, 1, 'POINT(179 0)', '2020-01-01'), (10, 1, 'POINT(-179 0)', '2020-01-01'), (2, 1, NULL, '2020-01-01');
SELECT news('ships');
SELECT n, pg_typeof(path), round(ST_Length(path) / 1000) FROM "Odd ships_moves" ORDER BY n;

-- The views follow their table's columns and name, and go with it.
CREATE TABLE bikes (id int, geom geometry, t timestamptz, gears int, bell boolean);
SELECT tornado.create_stream('bikes', object_column => 'id');
INSERT INTO bikes VALUES (1, NULL, '2020-01-01', 3, true);
ALTER TABLE bikes ADD colour text DEFAULT 'red', DROP bell, ALTER gears TYPE text;
ALTER TABLE bikes RENAME id TO frame;
ALTER TABLE bikes RENAME TO cycles;
SELECT to_jsonb(c) FROM cycles_latest c;
SELECT register('cycles', 'SELECT frame, colour FROM cycles_latest');
ALTER TABLE cycles ADD owner text DEFAULT 'ann';
INSERT INTO cycles (frame, t, colour) VALUES (1, '2020-01-02', 'blue');
SELECT news('cycles');
SELECT owner FROM cycles_moves;
SELECT tornado.unregister_query('cycles');
DROP TABLE cycles;
SELECT to_regclass('cycles_latest'), to_regclass('cycles_moves');

-- Rows that were written before a column came are still the table's rows.
BEGIN;
INSERT INTO vehicles VALUES ('d', xy(1, 1), minute(1)), ('d', xy(2, 1), minute(2));
ALTER TABLE vehicles ADD wheels int DEFAULT 4;
COMMIT;
SELECT compare();
BEGIN;
INSERT INTO vehicles VALUES ('d', xy(3, 1), minute(3));
ALTER TABLE vehicles ADD n serial;
DELETE FROM vehicles WHERE id = 'd' AND t = minute(1);
COMMIT;
SELECT compare();

\i test/lib/end.psql
