-- One-off reads of _latest, from the stored last rows.  The view's own SELECT is the oracle.
\i test/lib/begin.psql
\set ECHO none
\i test/lib/latest.psql
\set ECHO all
SELECT setseed(0.18);

CREATE TABLE keyed (n serial PRIMARY KEY, id bigint, geom geometry(Geometry, 4326), t timestamptz);
CREATE TABLE keyless (gone int, id varchar, geom geography, t timestamp, note text DEFAULT 'x');
ALTER TABLE keyless DROP gone;
CREATE TABLE parted (id int, geom geometry, t timestamptz) PARTITION BY RANGE (t);
CREATE TABLE parted_early (t timestamptz, geom geometry, id int);
ALTER TABLE parted ATTACH PARTITION parted_early FOR VALUES FROM (MINVALUE) TO ('2020-01-01 00:30');
CREATE TABLE parted_late PARTITION OF parted DEFAULT;
CREATE VIEW streams AS SELECT unnest('{keyed,keyless,parted}'::text[]) AS stream;
SELECT count(write_at_random(stream, 300)) FROM streams, generate_series(1, 8);
SELECT tornado.create_stream('keyed', object_column => 'id'),
       tornado.create_stream('keyless', object_column => 'id', create_index => false),
       tornado.create_stream('parted', object_column => 'id', valid => 'geom IS NOT NULL AND id IS DISTINCT FROM 4');
CALL await_store('keyed');
CALL await_store('keyless');
CALL await_store('parted');

-- With the transaction's own writes, then with those in the inbox or the log, and then in the base.
CREATE PROCEDURE shake(rounds int) LANGUAGE plpgsql AS $$
DECLARE
    fault text;
BEGIN
    FOR i IN 1..rounds * 2 LOOP
        PERFORM write_at_random(stream, 300) FROM streams, generate_series(1, i % 2 * 3);
        FOR fault IN SELECT differences(stream) FROM streams UNION ALL
                     SELECT stream FROM streams WHERE read_from(format('TABLE %s_latest', stream)) <> 'last rows'
        LOOP
            RAISE NOTICE 'round %: %', i, fault;
        END LOOP;
        COMMIT;
        PERFORM tornado.sync() WHERE i % 3 = 0;
    END LOOP;
END
$$;
CALL shake(8);

-- What the store is asked.
CREATE FUNCTION searched_by(query text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (VERBOSE, FORMAT JSON) ' || query INTO plan;
    RETURN jsonb_path_query_first(plan, '$.**."Searched By"');
END
$$;
SELECT searched_by('SELECT * FROM keyed_latest WHERE id = 5'), searched_by($$SELECT t FROM keyless_latest WHERE 'a' = id$$),
       searched_by('SELECT id FROM parted_latest WHERE geom && ST_Expand(xy(0, 0), 9)'),
       searched_by('SELECT id FROM parted_latest ORDER BY xy(1, 1) <-> geom LIMIT 1');

-- A cursor keeps its snapshot, and a savepoint's rows go with it.
BEGIN;
INSERT INTO keyed (id, t) VALUES (1000, '2021-01-01');
DECLARE before CURSOR FOR SELECT t FROM keyed_latest WHERE id = 1000;
INSERT INTO keyed (id, t) VALUES (1000, '2022-01-01');
SAVEPOINT s;
INSERT INTO keyed (id, t) VALUES (1000, '2023-01-01');
ROLLBACK TO s;
FETCH ALL before;
SELECT t FROM keyed_latest WHERE id = 1000;
COMMIT;

-- A trigger sees rows that are not captured yet, and may write before they are.
CREATE FUNCTION peek() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '%', (SELECT t FROM keyed_latest WHERE id = NEW.id);
    DELETE FROM keyed WHERE n = NEW.n;
    RETURN NULL;
END
$$;
CREATE TRIGGER a_peek AFTER INSERT ON keyed FOR EACH ROW EXECUTE FUNCTION peek();
BEGIN;
INSERT INTO keyed (id, t) VALUES (1000, '2024-01-01');
SELECT t FROM keyed_latest WHERE id = 1000;
COMMIT;
DROP TRIGGER a_peek ON keyed;

-- Changes that no row trigger sees.
ALTER TABLE keyed DISABLE TRIGGER ALL;
DELETE FROM keyed WHERE id < 20;
SELECT read_from('TABLE keyed_latest'), ARRAY(SELECT differences('keyed'));
ALTER TABLE keyed ENABLE TRIGGER ALL;
TRUNCATE parted_late;
ALTER TABLE keyless ALTER id TYPE text COLLATE "C" USING reverse(id), ADD speed int DEFAULT 5;
SELECT differences(stream) FROM streams;
CALL await_store('keyed');
CALL await_store('keyless');
CALL await_store('parted');
CALL shake(1);
VACUUM FULL keyed;
SELECT tornado.create_stream('parted', object_column => 'id', valid => 'id > 9', replace => true);
UPDATE keyless SET note = (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 999) n) WHERE id = '7';
SELECT differences(stream) FROM streams;
CALL await_store('keyed');
CALL await_store('parted');
CALL shake(1);

-- Privileges, policies and serializable transactions are as without a store; so is a view that was changed.
CREATE ROLE regress_viewer;
SET ROLE regress_viewer;
SELECT refusal('TABLE keyed_latest');
RESET ROLE;
GRANT SELECT ON keyed, parted TO regress_viewer;
ALTER TABLE keyed ENABLE ROW LEVEL SECURITY;
CREATE POLICY old ON keyed USING (t < '2022-01-01');
SET ROLE regress_viewer;
SELECT t, read_from('TABLE keyed_latest'), read_from('TABLE parted_latest') FROM keyed_latest WHERE id = 1000;
RESET ROLE;
DROP OWNED BY regress_viewer;
DROP ROLE regress_viewer;
BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT read_from('TABLE keyed_latest'), ARRAY(SELECT differences('keyed'));
COMMIT;
CREATE OR REPLACE VIEW keyed_latest AS SELECT DISTINCT ON (id) * FROM keyed ORDER BY id, t, n;
SELECT t, read_from('TABLE keyed_latest') FROM keyed_latest WHERE id = 1000;

-- A query that starts behind a backlog takes the stored rows back to its own time.
CREATE TABLE long (n serial PRIMARY KEY, id int, geom geometry, t timestamptz);
SELECT tornado.create_stream('long', object_column => 'id');
INSERT INTO long (id, t) SELECT n % 4, timestamptz '2020-01-01' + n * interval '1 s' FROM generate_series(1, 4000) n;
CALL await_store('long');
BEGIN;
SELECT register('last', 'SELECT id, n FROM long_latest');
INSERT INTO long (id, t) VALUES (1, '2021-01-01'), (1, '2022-01-01'), (9, '2021-01-01');
DELETE FROM long WHERE n = 3998;
COMMIT;
SELECT news('last');
DELETE FROM long WHERE n IN (3999, 4003);
SELECT news('last');

-- Coordinates that cannot be longitude and latitude are counted, and pointed out at a registration.
INSERT INTO long (id, geom) VALUES (5, xy(30.3, -97.7)), (5, xy(621000, 3350000)), (5, xy(350, 90)), (5, 'POINT(621000 3350000)'),
                                   (5, ST_Expand(xy(30.3, -97.7), 1));
SELECT tornado.sync();
SELECT stream, bad_coordinates FROM tornado.streams WHERE stream IN ('long'::regclass, 'keyed'::regclass) ORDER BY 2;
CREATE TABLE zones AS SELECT ST_Expand(xy(30.3, -97.7), 1) AS area, ST_Expand(xy(-97.7, 30.3), 1) AS sound;
SELECT FROM tornado.register_query('joined', 'SELECT id FROM keyed JOIN zones ON ST_Intersects(geom, area)');
SELECT FROM tornado.register_query('swapped', 'SELECT id FROM keyed WHERE tornado.within_distance(geom, @spot, 1)',
                              '{"spot": {"type": "Point", "coordinates": [30.3, -97.7]}}');
SELECT FROM tornado.register_query('written', 'SELECT id FROM keyed WHERE ST_Intersects(geom, ST_MakeEnvelope(30, -98, 31, -97, 4326))');
SELECT tornado.set_params('swapped', '{"spot": {"type": "Point", "coordinates": [621000, 3350000]}}');
SELECT tornado.set_params('swapped', '{"spot": {"type": "Point", "coordinates": [-97.7, 30.3]}}');

\i test/lib/end.psql
