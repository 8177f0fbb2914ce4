-- TS JOIN, once and continuously.
\i test/lib/begin.psql
CREATE TABLE lens (n integer);
CREATE TABLE shared (camera text, n integer, t timestamptz, video text, "Sound Level" real);
CREATE TABLE own (n integer PRIMARY KEY, t timestamp, picture bytea);
CREATE TABLE timeless (n integer);
SELECT tornado.create_stream('shared', text_column => 'video', clock => 'event'), tornado.create_stream('own', clock => 'event');
SELECT tornado.create_stream('timeless');
SELECT count(tornado.create_source(name, 'table', 'shared', '{"relation": "lens", "cursor": "n", "source_column": "camera"}'))
FROM unnest('{North, South, "it''s"}'::text[]) name;
SELECT tornado.create_source('Gate', 'table', 'own', '{"relation": "lens", "cursor": "n"}');
INSERT INTO shared SELECT camera, n, timestamptz '2020-01-01' + n * interval '10 s', left(camera, 1) || n, n / 2.0
FROM unnest('{North, South, "it''s"}'::text[]) camera, generate_series(1, 4) n;
INSERT INTO own VALUES (2, '2020-01-01 00:01', 'b'), (1, '2020-01-01 00:01', 'a'), (3, '2020-01-01', 'c');
INSERT INTO timeless VALUES (5), (3), (4);

-- A source's own rows, or a whole stream's; renamed, and cast to the column list.
SELECT * FROM tornado.ts_join('North', '{video, Sound Level}') AS v(frame text, level numeric) ORDER BY 1;
SELECT * FROM tornado.ts_join('it''s', '{VIDEO}', newest => 2) AS v(frame text);
SELECT name, (SELECT count(*) FROM tornado.ts_join(name, '{n}') AS v(n integer))
FROM unnest('{shared, Shared, testing.shared, "\"own\"", Gate, NULL}'::text[]) name;

-- Windows go by the stream's clock.  Rows of one time are in the order of their key, or else of storage.
SELECT * FROM tornado.ts_join('South', '{n}', within => '20 s') AS v(n integer) ORDER BY 1;
SELECT * FROM tornado.ts_join('South', '{n}', within => '20 s', newest => 1) AS v(n integer);
SELECT * FROM tornado.ts_join('South', '{n}', newest => 0) AS v(n integer);
SET timezone = 'Asia/Tokyo';
SELECT * FROM tornado.ts_join('Gate', '{n}', within => '30 s', newest => 5) AS v(n integer);
SET timezone = 'UTC';
SELECT * FROM tornado.ts_join('timeless', '{n}', newest => 2) AS v(n integer);

-- The same as the plain SELECT, for every source, window and count at one call site.
SELECT count(*), count(*) FILTER (WHERE
    ARRAY(SELECT * FROM tornado.ts_join(name, '{video}', within, newest) AS v(video text) ORDER BY 1) <>
    ARRAY(SELECT * FROM (SELECT video FROM shared
                         WHERE camera = name AND (within IS NULL OR t > tornado.clock('shared') - within)
                         ORDER BY t DESC LIMIT newest) plain ORDER BY 1))
FROM unnest('{North, South, "it''s"}'::text[]) name, unnest('{NULL, 0, 10 s, 11 s, 1 h}'::interval[]) within,
     unnest('{NULL, 0, 1, 3, 9}'::integer[]) newest;

-- Names are data.
SELECT refusal(format('SELECT * FROM tornado.ts_join(%s) AS v(x text)', arguments)) FROM unnest(ARRAY[
    $$'pg_authid', '{rolname}'$$, $$'lens', '{n}'$$, $$'shared; DROP TABLE lens', '{n}'$$, $$'', '{n}'$$,
    $$'a.b.c', '{n}'$$, $$'north', '{n}'$$, $$'North', '{version()}'$$, $$'North', '{ctid}'$$, $$'North', '{NULL}'$$,
    $$'North', '{}'$$, $$'North', '{n, n}'$$, $$'North', '{n}', newest => -1$$, $$'North', '{n}', '-1 s'$$,
    $$'timeless', '{n}', '1 s'$$]) arguments;
SELECT tornado.ts_join('North', '{n}');

-- It reads as its caller.
CREATE ROLE regress_viewer;
SET ROLE regress_viewer;
SELECT * FROM tornado.ts_join('North', '{n}') AS v(n integer);
RESET ROLE;
GRANT SELECT (camera, n) ON shared TO regress_viewer;
ALTER TABLE shared ENABLE ROW LEVEL SECURITY;
CREATE POLICY odd ON shared USING (n % 2 = 1);
SET ROLE regress_viewer;
SELECT * FROM tornado.ts_join('North', '{n}') AS v(n integer);
SELECT * FROM tornado.ts_join('North', '{video}') AS v(video text);
RESET ROLE;
DROP OWNED BY regress_viewer;
DROP ROLE regress_viewer;

-- The cameras near an object.  A name that means nothing costs its row, and no other.
CREATE TABLE positions (n serial PRIMARY KEY, name text, geom geometry);
SELECT tornado.create_stream('positions', object_column => 'name');
CREATE TABLE cameras (name text, attribute text, geom geometry);
INSERT INTO cameras VALUES ('North', 'video', 'POINT(0 100)'), ('Gate', 'picture', 'POINT(0 0)'), ('Gone', 'video', 'POINT(0 50)');
\set near 'JOIN cameras c ON ST_DWithin(c.geom, p.geom, 5), tornado.ts_join(c.name, ARRAY[c.attribute], newest => 1) AS v(frame text)'
SELECT register('seen', 'SELECT p.n, v.frame FROM positions p ' || :'near');
INSERT INTO positions (name, geom) VALUES ('A', 'POINT(0 1)'), ('A', 'POINT(0 20)'), ('A', 'POINT(0 51)'), ('A', 'POINT(0 99)');
SELECT news('seen');

-- Under 'changes' it follows the source's rows too.
SELECT register('showing', 'SELECT v.frame FROM positions_latest p ' || :'near');
SELECT news('showing');
INSERT INTO shared VALUES ('North', 5, '2020-01-02', 'N5');
SELECT news('showing');
SELECT compare();
\i test/lib/end.psql
