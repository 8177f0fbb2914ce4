-- The arguments "valid" and "previous" of create_stream().
\i test/lib/begin.psql

CREATE TABLE trucks (id int, geom geometry(Point, 4326), t timestamptz, accuracy int, ignition boolean);
CREATE FUNCTION minute(n int) RETURNS timestamptz RETURN timestamptz '2020-01-01' + n * interval '1 min';
CREATE FUNCTION try(valid text, previous name[] = NULL) RETURNS text RETURN refusal(format(
    $$SELECT tornado.create_stream('trucks', object_column => 'id', valid => %L, previous => %L)$$, valid, previous));
SELECT try(valid) FROM unnest(ARRAY['', 'accuracy', 'speed > 0', 't < now()', 'id IN (SELECT 1)', 'count(*) > 0', 'true, false',
                                    'true FROM pg_class', 'true; SELECT 1', 'true) OR (true', 'xmin <> 1', 'trucks IS NULL']) valid;
SELECT try(NULL, '{speed}'), try(NULL, '{NULL}');
SELECT refusal($$SELECT tornado.create_stream('trucks', previous => '{t}')$$);

-- Rows that are there already are judged too.  NULL is not true.
INSERT INTO trucks VALUES (1, xy(1, 1), minute(1), 5, false), (1, xy(9, 9), minute(90), 500, true), (2, xy(2, 2), minute(2), NULL, false);
SELECT tornado.create_stream('trucks', object_column => 'id', clock => 'event', previous => '{t,ignition,t}',
                             valid => 'trucks.geom IS NOT NULL AND 100 / accuracy > 2 -- metres');
SELECT tornado.create_stream('trucks', object_column => 'id', clock => 'event', previous => '{t,ignition}',
                             valid => 'geom is not null and (100/accuracy) > 2');
SELECT valid, previous, tornado.clock(stream) FROM tornado.streams;
SELECT register('all', 'SELECT id, t FROM trucks', 'changes');
SELECT register('last', 'SELECT id, t FROM trucks_latest');
SELECT register('starts', 'SELECT id, t - previous_t AS parked FROM trucks_moves WHERE ignition AND NOT previous_ignition', 'changes');
SELECT register('now', $$SELECT id, t FROM trucks WHERE t > tornado.clock('trucks') - interval '2 min'$$, 'changes');
INSERT INTO trucks VALUES (1, NULL, minute(80), 5, true), (1, xy(3, 3), minute(10), 5, true), (3, xy(3, 3), minute(99), 99, true);
SELECT news('last');
SELECT news('starts');
SELECT object, ST_NPoints(path), last_at, tornado.clock('trucks') FROM tornado.trajectories('trucks');

-- A late report comes between two; an update can make a row count, or stop it.
INSERT INTO trucks VALUES (1, xy(2, 2), minute(7), 5, false), (1, xy(2, 2), minute(8), 77, false);
SELECT news('starts');
UPDATE trucks SET accuracy = 5 WHERE id = 2;
UPDATE trucks SET accuracy = 60 WHERE t = minute(10);
SELECT news('last');
BEGIN;
INSERT INTO trucks VALUES (4, NULL, minute(200), 1, true);
SELECT tornado.clock('trucks');
COMMIT;
SELECT compare();

-- A row for which the condition raises an error is refused, since no view could be read after it.
SELECT refusal('INSERT INTO trucks VALUES (1, xy(0, 0), minute(11), 0)');

-- The condition can change, and "previous" can grow, under running queries.
SELECT refusal($$SELECT tornado.create_stream('trucks', object_column => 'id', clock => 'event', previous => '{t,ignition}')$$);
SELECT tornado.create_stream('trucks', object_column => 'id', clock => 'event', previous => '{t,ignition,geom}',
                             valid => 'accuracy < 100', replace => true);
INSERT INTO trucks VALUES (2, NULL, minute(300), 99, true), (2, NULL, minute(400), 100, true);
SELECT compare(), tornado.clock('trucks');
SELECT refusal($$SELECT tornado.create_stream('trucks', object_column => 'id', previous => '{t}', replace => true)$$);

-- A query on a view blocks only the columns that it reads, and those that order the rows.
ALTER TABLE trucks ADD spare int, ADD load int, ADD fuel int DEFAULT 1;
SELECT register('general', $$WITH RECURSIVE r (n) AS (SELECT max(fuel) FROM trucks_latest WHERE id > 0
                                                      UNION SELECT n - 1 FROM r WHERE n > 0) TABLE r$$);
SELECT register('joined', 'SELECT id, l.fuel FROM trucks_latest l JOIN trucks_moves m USING (id, t) WHERE m.path IS NOT NULL');
SELECT split_part(refusal('ALTER TABLE trucks ' || change), ' ', 1)
FROM unnest('{DROP fuel, ALTER fuel TYPE bigint, DROP ignition, DROP geom, DROP t, ALTER id TYPE bigint}'::text[]) change;
BEGIN;
INSERT INTO trucks VALUES (5, xy(0, 0), minute(1), 1, true, 1, 2, 3);
ALTER TABLE trucks DROP spare, ALTER load TYPE text;
INSERT INTO trucks VALUES (5, xy(1, 0), minute(2), 1, true, 'full', 4);
COMMIT;
SELECT compare();
ALTER TABLE trucks ADD extra int;
SELECT register('by position', 'SELECT g FROM trucks_latest v (a, b, c, d, e, f, g)');
SELECT refusal('ALTER TABLE trucks DROP load');
SELECT tornado.unregister_query('by position');
ALTER TABLE trucks DROP load CASCADE, DROP extra;
INSERT INTO trucks VALUES (5, xy(2, 0), minute(3), 1, true, 5);
SELECT compare();

-- Both follow renames.
SELECT count(tornado.unregister_query(name)) FROM tornado.queries;
SELECT tornado.sync();
ALTER TABLE trucks RENAME accuracy TO error;
ALTER TABLE trucks RENAME ignition TO running;
ALTER TABLE trucks RENAME TO vans;
ALTER TABLE vans DROP geom, DROP fuel;
ALTER TABLE vans ADD driver text;
SELECT valid, previous FROM tornado.streams;
SELECT to_jsonb(m) FROM vans_moves m WHERE id = 2 ORDER BY t;
SELECT refusal('ALTER TABLE vans DROP error'), refusal('ALTER TABLE vans ADD previous_t int');
SELECT tornado.create_stream('vans', object_column => 'id', replace => true);
SELECT to_regclass('vans_valid'), to_regclass('vans_moves'), (SELECT t FROM vans_latest WHERE id = 2);

-- Without objects it governs the clock.  It runs as the table's owner, in partitions of any layout.
CREATE ROLE regress_keeper;
SET ROLE regress_keeper;
CREATE FUNCTION is_keeper() RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$BEGIN RETURN current_user = 'regress_keeper'; END$$;
CREATE TABLE readings (sound boolean, t timestamptz) PARTITION BY RANGE (t);
CREATE TABLE readings_all (t timestamptz, sound boolean);
ALTER TABLE readings ATTACH PARTITION readings_all DEFAULT;
SELECT tornado.create_stream('readings', clock => 'event', valid => 'sound AND is_keeper()');
RESET ROLE;
INSERT INTO readings VALUES (true, minute(1)), (false, minute(2));
SELECT tornado.sync();
SELECT tornado.clock('readings');
DROP VIEW readings_valid;
INSERT INTO readings VALUES (false, minute(3));
SELECT tornado.clock('readings');
SELECT tornado.create_stream('readings', clock => 'event', valid => 'sound', replace => true);
DROP TABLE readings;
DROP OWNED BY regress_keeper;
DROP ROLE regress_keeper;

\i test/lib/end.psql
