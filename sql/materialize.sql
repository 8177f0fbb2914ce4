-- materialize(): a table that stays equal to the answer of a query.
\i test/lib/begin.psql

CREATE TABLE cars (id int PRIMARY KEY, make text COLLATE "C", speed int, geom geometry(PointM, 4326), notes json);
SELECT tornado.create_stream('cars', create_index => false);

-- Compares each materialized table, bit for bit, with what its query's SELECT returns.
CREATE FUNCTION check_tables() RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    s record;
    wrong bigint;
BEGIN
    PERFORM tornado.sync();
    FOR s IN SELECT k.*, q.query FROM tornado.sinks k JOIN tornado.queries q ON q.name = k.queries[1] ORDER BY k.name LOOP
        EXECUTE format('WITH a AS (SELECT t::text FROM %s t), b AS (SELECT q::text FROM (%s) q) '
                       'SELECT count(*) FROM ((TABLE a EXCEPT ALL TABLE b) UNION ALL (TABLE b EXCEPT ALL TABLE a)) d',
                       s.relation, s.query) INTO wrong;
        IF wrong > 0 OR s.errors > 0 OR s.state <> 'running' THEN
            RETURN NEXT format('%s: %s wrong, %s, %s', s.name, wrong, s.state, s.last_error);
        END IF;
    END LOOP;
END
$$;
CREATE PROCEDURE stir(writes int) LANGUAGE plpgsql AS $$
DECLARE
    car int;
BEGIN
    FOR i IN 1..writes LOOP
        car = random() * 60;
        IF random() < 0.25 THEN
            DELETE FROM cars WHERE id = car;
        ELSE
            INSERT INTO cars
            VALUES (car, (ARRAY['a', 'b', NULL])[ceil(random() * 3)], random() * 3,
                    ST_SetSRID(ST_MakePointM(random() / 3, 1, random()), 4326), format('{"z": %s,  "a": null}', car)::json)
            ON CONFLICT (id) DO UPDATE SET make = excluded.make, speed = excluded.speed, geom = excluded.geom;
        END IF;
        IF random() < 0.1 THEN
            COMMIT;
        END IF;
    END LOOP;
END
$$;
CREATE FUNCTION columns(relation regclass) RETURNS text
    RETURN (SELECT string_agg(concat_ws(' ', attname, format_type(atttypid, atttypmod),
                                        nullif(nullif(attcollation, 0), 100)::regcollation), ', ' ORDER BY attnum)
            FROM pg_attribute WHERE attrelid = relation AND attnum > 0);

-- Rows with and without a primary key, equal rows, NULLs, and types that have no equality.
SELECT setseed(0.25);
CALL stir(80);
SELECT register('whole', 'SELECT * FROM cars WHERE speed > 0', 'changes'),
       register('repeated', 'SELECT make, speed FROM cars', 'changes'),
       register('counted', 'SELECT speed, count(*), array_agg(id ORDER BY id) AS ids FROM cars GROUP BY 1') IS NULL;
SELECT tornado.sync();
SELECT tornado.materialize('whole', 'whole'), tornado.materialize('whole', 'testing."Whole by id"', '{id}'),
       tornado.materialize('repeated', 'repeated'), tornado.materialize('counted', 'counted', '{speed}');
SELECT name, relation, columns(relation) FROM tornado.sinks;
SELECT count(*) > 10, (SELECT count(*) FROM check_tables()) FROM whole;
CALL stir(300);
SELECT check_tables();
CALL stir(300);
SELECT check_tables();

-- Removes that come from comparing whole answers.
SELECT tornado.register_query('whole', 'SELECT * FROM cars WHERE speed > 1', emit => 'changes', replace => true) IS NULL;
SELECT check_tables();
TRUNCATE cars;
SELECT check_tables();

-- With a primary key, a row that changes is updated in place, and keeps the columns that users add.
INSERT INTO cars (id, speed) VALUES (1, 2), (2, 2);
SELECT tornado.sync();
ALTER TABLE "Whole by id" ADD remark text;
UPDATE "Whole by id" SET remark = 'seen';
UPDATE cars SET speed = 3 WHERE id = 1;
SELECT tornado.sync();
SELECT id, speed, remark FROM "Whole by id" ORDER BY id;

-- A row that someone has deleted comes back when it changes.
DELETE FROM "Whole by id" WHERE id = 2;
UPDATE cars SET speed = 4 WHERE id = 2;
SELECT tornado.sync();
SELECT id, speed, remark FROM "Whole by id" ORDER BY id;

-- The table outlives its sink, without the sink's index.
SELECT tornado.drop_sink('testing.Whole by id'), tornado.drop_sink('counted');
SELECT indexrelid::regclass FROM pg_index WHERE indrelid = 'counted'::regclass;

-- A second row with one primary key is set aside, and its going leaves the first alone.
SELECT register('makes', 'SELECT make, id FROM cars', 'changes');
UPDATE cars SET make = 'a';
SELECT tornado.sync();
SELECT refusal($$SELECT tornado.materialize('makes', 'makes', '{make}')$$);
UPDATE cars SET make = 'b' WHERE id = 2;
SELECT tornado.sync();
SELECT tornado.materialize('makes', 'makes', '{make}');
INSERT INTO cars (id, make) VALUES (3, 'a');
SELECT tornado.sync();
DELETE FROM cars WHERE id = 3;
SELECT tornado.sync();
SELECT *, (SELECT array_agg(data) FROM tornado.rejected) FROM makes ORDER BY id;
DROP TABLE makes;

-- A query with a key shows the rows that brought the keys, and since when.
CREATE TABLE reports (id int, speed int, t timestamptz);
SELECT tornado.create_stream('reports', object_column => 'id', clock => 'event');
SELECT tornado.register_query('speeding', 'SELECT id, speed FROM reports_latest WHERE speed > 100', key => '{id}') IS NULL;
INSERT INTO reports VALUES (1, 110, '2024-01-01 10:00'), (1, 120, '2024-01-01 10:01'), (NULL, 130, '2024-01-01 10:02');
SELECT tornado.sync();
SELECT tornado.materialize('speeding', 'speeding');
SELECT * FROM speeding ORDER BY id;
INSERT INTO reports VALUES (1, 90, '2024-01-01 10:03'), (2, 140, '2024-01-01 10:04'), (NULL, 135, '2024-01-01 10:05'),
                           (NULL, 0, '2024-01-01 10:06'), (1, 150, '2024-01-01 10:07');
SELECT tornado.sync();
SELECT * FROM speeding ORDER BY id;
DROP TABLE speeding;

-- It can be a stream for further queries, in the transaction that registers them too; but not for its own.
BEGIN;
SELECT tornado.create_stream('repeated'), register('fast', 'SELECT make FROM repeated WHERE speed > 3', 'changes');
SELECT tornado.materialize('fast', 'fast');
SELECT tornado.create_stream('fast');
SELECT register('last', 'TABLE fast', 'changes');
COMMIT;
UPDATE cars SET speed = 5;
SELECT tornado.sync();
SELECT data FROM tornado.answer('last') ORDER BY data;
SELECT refusal($$SELECT tornado.register_query('repeated', 'SELECT make, 9 AS speed FROM fast', emit => 'changes', replace => true)$$);
SELECT register('circular', 'SELECT make, 9 AS speed FROM fast', 'changes');
SELECT refusal($$SELECT tornado.materialize('circular', 'repeated', replace => true)$$);

-- The same call is no error.  A replacement keeps the table if that fits, and else makes it anew.
SELECT tornado.materialize('whole', 'whole'), refusal($$SELECT tornado.materialize('whole', 'whole', '{id}')$$);
SELECT 'whole'::regclass::oid AS table_before \gset
DELETE FROM whole;
SELECT tornado.materialize('whole', 'whole', replace => true);
SELECT count(*), 'whole'::regclass = :table_before FROM whole;
SELECT tornado.materialize('repeated', 'whole', replace => true);
SELECT columns('whole');
SELECT check_tables();

-- The sink stops when its query is no longer what the table was made for.
SELECT tornado.unregister_query('repeated');
SELECT register('repeated', 'SELECT make, speed FROM cars WHERE id = 1', 'changes');
SELECT tornado.register_query('fast', 'SELECT make FROM cars', replace => true) IS NULL;
INSERT INTO cars (id) VALUES (4);
SELECT tornado.sync();
SELECT name, state, last_error, (SELECT count(*) FROM whole) FROM tornado.sinks;
SELECT tornado.materialize('repeated', 'whole', replace => true);
SELECT state, (SELECT count(*) FROM whole) FROM tornado.sinks WHERE name = 'whole';

-- The end of an earlier query of the name is not this one's.
BEGIN;
SELECT tornado.unregister_query('repeated'), register('repeated', 'SELECT make, speed FROM cars', 'changes');
SELECT tornado.materialize('repeated', 'whole', replace => true);
COMMIT;
SELECT tornado.sync();
SELECT state, (SELECT count(*) FROM whole) FROM tornado.sinks WHERE name = 'whole';

-- Nor are its matches from before it was replaced.
BEGIN;
INSERT INTO cars (id) VALUES (6);
SELECT tornado.register_query('fast', 'SELECT make FROM cars', emit => 'changes', replace => true) IS NULL;
SELECT tornado.materialize('fast', 'fast', replace => true);
COMMIT;
SELECT tornado.drop_sink('repeated');
SELECT check_tables();
DELETE FROM cars WHERE id = 6;

-- It takes no grant; only the right to read the query, for as long as the table is to be kept.
CREATE ROLE regress_author;
CREATE ROLE regress_member IN ROLE regress_author;
GRANT SELECT ON cars TO regress_author;
SET ROLE regress_author;
SELECT register('shares', $$SELECT id, ROW(id, 100 / (id - 1)) AS share, geom FROM cars$$, 'changes');
SELECT tornado.sync();
SET ROLE regress_member;
SELECT refusal($$SELECT tornado.materialize('whole', 'stolen')$$), tornado.materialize('shares', 'shares');
RESET ROLE;
REVOKE regress_author FROM regress_member;
INSERT INTO cars (id) VALUES (5);
SELECT tornado.sync();
SELECT id, share FROM shares ORDER BY id;
SELECT owner, state, last_error FROM tornado.sinks WHERE name = 'shares';

SELECT register('alerts', 'TABLE cars');
SELECT refusal(format('SELECT tornado.materialize(%s)', arguments)) FROM unnest(ARRAY[
    $$'none', 't'$$, $$'alerts', 't'$$, $$'whole', NULL$$, $$'whole', ''$$, $$'whole', 'cars'$$, $$'whole', 'cars', replace => true$$,
    $$'whole', 'pg_temp.t'$$, $$'whole', 'none.t'$$, $$'whole', 't', '{none}'$$, $$'whole', 't', '{NULL}'$$]) arguments;

\i test/lib/end.psql
DROP ROLE regress_author, regress_member;
