-- Continuous searches for the nearest, and joins of them.
\i test/lib/begin.psql

CREATE TABLE taxis (id int, geom geography(Point), at timestamptz DEFAULT clock_timestamp(), label text DEFAULT 'free');
CREATE TABLE riders (id int, geom geography(Point), at timestamptz DEFAULT clock_timestamp());
SELECT tornado.create_stream('taxis', object_column => 'id'), tornado.create_stream('riders', object_column => 'id');

SELECT register('two', $$SELECT id FROM taxis_latest WHERE tornado.contains(label, 'free') ORDER BY geom <-> @here LIMIT @k$$,
                NULL, '{"here": {"type": "Point", "coordinates": [0, 0]}, "k": 2}');
SELECT register('each rider', $$
    SELECT r.id AS rider, t.id AS taxi
    FROM riders_latest r, LATERAL (SELECT id FROM taxis_latest t ORDER BY t.geom <-> r.geom LIMIT 1) t$$);

-- Fewer than k, then a nearer one, then one that is too far
INSERT INTO taxis VALUES (1, xy(1, 0));
SELECT news('two');
INSERT INTO taxis VALUES (2, xy(3, 0));
SELECT news('two');
INSERT INTO taxis VALUES (3, xy(2, 0));
SELECT news('two');
INSERT INTO taxis VALUES (4, xy(40, 0));
SELECT news('two');

-- Changing places inside the answer is no change.
INSERT INTO taxis VALUES (1, xy(2.5, 0));
SELECT news('two');

-- The answer is refilled when a neighbour drives off, is taken, or is deleted.
INSERT INTO taxis VALUES (1, xy(179.9, 0));
SELECT news('two');
INSERT INTO taxis (id, geom, label) VALUES (3, xy(2, 0), 'taken');
SELECT news('two');
DELETE FROM taxis WHERE id = 2;
SELECT news('two');

-- k changes, and the focal point moves across the date line.
SELECT tornado.set_params('two', '{"k": 1}');
SELECT news('two');
SELECT tornado.set_params('two', '{"here": {"type": "Point", "coordinates": [-179.9, 0]}}');
SELECT news('two');

-- Either side of a join moves.
INSERT INTO riders VALUES (1, xy(0, 0)), (2, xy(50, 0));
SELECT sorted_news('each rider');
INSERT INTO riders VALUES (1, xy(-170, 0));
SELECT news('each rider');
INSERT INTO taxis VALUES (3, xy(51, 0));
SELECT news('each rider');
DELETE FROM riders WHERE id = 1;
SELECT news('each rider');

-- Other forms, among taxis that are never equally far
SELECT register(query, query, 'changes'), query FROM unnest(ARRAY[
    $$SELECT id FROM taxis_latest ORDER BY 'POINT(0 90)' <-> geom LIMIT 3$$,
    $$SELECT id FROM taxis_latest ORDER BY geom::geometry <-> xy(5, 5) LIMIT 3$$,
    $$SELECT id FROM taxis_latest ORDER BY geom <-> 'LINESTRING(170 1, -170 1)' LIMIT 3$$,
    $$SELECT id FROM taxis_latest ORDER BY ST_Distance(geom, 'POINT(9 9)') LIMIT 3$$,
    $$SELECT id FROM taxis_latest ORDER BY geom <-> 'POINT(9 9)' LIMIT 1000$$,
    $$SELECT id FROM taxis_latest ORDER BY geom <-> 'POINT(9 9)' LIMIT 0$$,
    $$SELECT id FROM taxis_latest ORDER BY geom <-> 'POINT(9 9)' LIMIT 2 OFFSET 1$$,
    $$SELECT id FROM taxis_latest ORDER BY geom <-> 'POINT(9 9)' DESC LIMIT 2$$,
    $$SELECT id, round(geom <-> 'POINT(9 9)') FROM taxis ORDER BY geom <-> 'POINT(9 9)' LIMIT 3$$,
    $$SELECT label FROM taxis_latest ORDER BY geom <-> 'POINT(9 9)' LIMIT 5$$,
    $$SELECT * FROM (SELECT id FROM taxis_latest ORDER BY geom <-> 'POINT(9 9)' LIMIT 5) five WHERE id % 2 = 0$$,
    $$SELECT a.id, b.id AS other FROM taxis_latest a, LATERAL (SELECT id FROM taxis_latest b WHERE b.id <> a.id
        ORDER BY b.geom <-> a.geom LIMIT 2) b WHERE a.geom IS NOT NULL$$]) query;
INSERT INTO taxis SELECT i % 40, xy(180 * sin(i), 80 * cos(i * 7)) FROM generate_series(1, 120) i;
INSERT INTO taxis VALUES (99, NULL);
SELECT compare();
DELETE FROM taxis WHERE id % 3 = 1 OR ST_Y(geom::geometry) > 30;
SELECT compare();
TRUNCATE taxis;
SELECT compare();

-- The nearest among those that still report
CREATE TABLE buses (id int, geom geometry(Point, 4326), t timestamptz);
SELECT tornado.create_stream('buses', object_column => 'id', clock => 'event');
SELECT register('reporting', $$
    SELECT id FROM buses_latest WHERE t > tornado.clock('buses') - interval '5 min' ORDER BY geom <-> xy(0, 0) LIMIT 1$$);
INSERT INTO buses VALUES (1, xy(1, 0), '2020-01-01 00:00'), (2, xy(2, 0), '2020-01-01 00:03');
SELECT news('reporting');
SELECT tornado.advance_clock('buses', '2020-01-01 00:05');
SELECT news('reporting');
INSERT INTO buses VALUES (1, xy(1, 0), '2020-01-01 00:06');
SELECT news('reporting');

\i test/lib/end.psql
