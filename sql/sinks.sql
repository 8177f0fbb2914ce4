-- Table sinks: what goes to which column, with what precision, and what becomes of results that do not fit.
\i test/lib/begin.psql

CREATE TABLE posts (id int, body text);
SELECT tornado.sync(), tornado.create_stream('posts');
CREATE FUNCTION sink(name text, queries text[] = NULL, more jsonb = '{}', from_start boolean = false) RETURNS void
    RETURN tornado.create_sink(name, 'table', jsonb_build_object('relation', name) || more, queries, NULL, from_start, true);
CREATE VIEW status AS SELECT name, pending, state, delivered, errors, last_error FROM tornado.sinks;

-- Output columns go by name, and the result's own fields where no output column has theirs.
SELECT register('plain', 'SELECT id, body, 100 / id AS share FROM posts', 'changes');
SELECT register('shadowing', $$SELECT id, 'mine' AS op, 1.5 AS share FROM posts WHERE id = 1$$);
CREATE TABLE log (number serial, query name, seq numeric, at timestamptz, op text, data jsonb, since timestamptz,
                  id bigint, body text DEFAULT 'none', share int, twice bigint GENERATED ALWAYS AS (2 * id) STORED);
CREATE TABLE removed (id text);
SELECT sink('log'), sink('removed', '{plain}', '{"ops": ["remove"]}');
INSERT INTO posts VALUES (1, E'it''s "so"\\\n\t{}'), (0, ''), (2, NULL);
DELETE FROM posts WHERE id = 2;
SELECT tornado.unregister_query('shadowing');
SELECT tornado.sync();
SELECT query, op, data - 'rows', since, id, to_json(body), share, twice FROM log ORDER BY query, number;
SELECT ARRAY(SELECT (seq::bigint, at, op, data) FROM log WHERE query = 'plain' ORDER BY number)
     = ARRAY(SELECT (seq, at, op, data) FROM tornado.results('plain'));
TABLE removed;
TABLE status;

-- A sink outlasts the renaming of its table, and goes with the table.
ALTER TABLE removed RENAME TO gone;
DELETE FROM posts WHERE id = 1;
SELECT tornado.sync();
TABLE gone;
DROP TABLE gone;
SELECT tornado.drop_sink('log'), tornado.drop_sink('log', if_exists => true), tornado.unregister_query('plain');
SELECT count(*) FROM tornado.sinks;

-- Nothing is lost to JSON, whatever the query's settings.
CREATE TYPE pair AS (place geometry, weight float8);
CREATE DOMAIN positive AS float8 CHECK (VALUE > 0);
CREATE TABLE samples (
    id serial, shape geometry, place geography, number float8, small float4, amount numeric, document json,
    tree jsonb, numbers int[], words text[], places geometry[], pair pair, bytes bytea, span interval, day date,
    moment timestamp, period tstzrange, lexemes tsvector, letters char(3), size positive);
SELECT tornado.create_stream('samples', 'shape', 'lexemes', 'moment', create_index => false);
CREATE TABLE copies (LIKE samples);
CREATE TABLE odd_copies (LIKE samples);
SELECT register('usual style', 'TABLE samples');
SET extra_float_digits = -3; SET datestyle = 'SQL, DMY'; SET intervalstyle = sql_standard; SET bytea_output = escape;
SELECT register('odd style', 'TABLE samples');
RESET extra_float_digits; SET datestyle = 'ISO, MDY'; SET intervalstyle = postgres; RESET bytea_output;
SELECT sink('copies', '{usual style}', '{"ops": "add"}'), sink('odd_copies', '{odd style}', '{"ops": "add"}');
INSERT INTO samples VALUES
    (DEFAULT, 'POINT M (1 2 3)', 'POINT(0.1234567890123456789 1)', '-0', 0.1, 1.500, '{"b": 1,  "a": 2, "a": 3}', 'null',
     '[0:1]={1,NULL}', '{"a,b",NULL,"\""}', ARRAY['SRID=3857;POINT(1e-20 1)'::geometry], ('POINT(0.1 1e-30)', 1e300),
     '\x00ff5c', '-1 year 2 days -3 hours', '0044-03-15 BC', 'infinity', '[2024-02-01, 2024-02-03)', 'a:1A b', 'x', 0.1),
    (DEFAULT, 'SRID=3857;POINT Z (1 -0 2e15)', 'LINESTRING(0 0, 1 1)', 'NaN', '-Infinity', 'NaN', '"text"', '"text"',
     '{}', '{}', '{}', (NULL, NULL), '', '0', 'infinity', '2024-02-01 03:04:05.678901', 'empty', '', '', 1e-320),
    (DEFAULT, 'SRID=990000;POINT(1 2)', 'POINT EMPTY', 0.1::float8 + 0.2, 1e-40, 1e-30, 'null', '{"a": [1.0, null]}',
     '{{1,2},{3,4}}', NULL, NULL, NULL, NULL, '-1 day -1 hour', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO samples (shape) VALUES (NULL), ('POINT(1 2)'), ('SRID=4326;POINT Z (1 2 3)'), ('POLYGON EMPTY'),
    ('POLYGON((0 0, 0 1, 1 1, 0 0), (0.1 0.5, 0.2 0.5, 0.2 0.6, 0.1 0.5))'), ('SRID=102100;LINESTRING(0 0, 1 1)'),
    ('GEOMETRYCOLLECTION(POINT(1 2), LINESTRING EMPTY)'), ('LINESTRING ZM (0 0 0 0, 1 1 1 1)');
SELECT setseed(0.5);
INSERT INTO samples (shape, number)
SELECT ST_SetSRID(CASE n % 4 WHEN 0 THEN a WHEN 1 THEN ST_MakeLine(a, b) WHEN 2 THEN ST_Collect(a, b)
                             ELSE ST_Multi(ST_Envelope(ST_Collect(a, b))) END, (ARRAY[0, 4326, 3857])[1 + n % 3]), x
FROM (SELECT n, x, ST_Point(x, -x) AS a, ST_Point(1, x + 1) AS b
      FROM (SELECT n, round((random() * 10 ^ (random() * 24 - 7))::text::numeric, (random() * 20)::int)::float8 AS x
            FROM generate_series(1, 3000) n) numbers) points;
SELECT tornado.sync();
SELECT count(*), count(*) FILTER (WHERE c::text = s::text), count(*) FILTER (WHERE o::text = s::text)
FROM samples s LEFT JOIN copies c USING (id) LEFT JOIN odd_copies o USING (id);
TABLE status;

-- Readers of the feed see none of that.
SELECT bool_and(data - 'place' = to_jsonb(s) - 'place')
FROM tornado.results('usual style') JOIN samples s ON id = (data->>'id')::int;

-- A column may be of another type.  Results from before a sink existed have the feed's precision.
SELECT tornado.drop_sink('copies'), tornado.drop_sink('odd_copies');
SELECT register('before the sink', 'SELECT shape, place, numbers, pair, amount, tree FROM samples WHERE id = 1', 'changes');
SELECT tornado.sync();
CREATE TABLE others (shape jsonb, place geometry, numbers bigint[], pair pair, amount int, tree text);
SELECT sink('others', '{before the sink}', from_start => true);
UPDATE samples SET amount = 2.5 WHERE id = 1;
SELECT tornado.sync();
SELECT shape, ST_X(place), numbers, ST_AsEWKT((pair).place), amount, tree FROM others ORDER BY amount, ctid LIMIT 1;
SELECT shape, ST_X(place), numbers, ST_Y((pair).place), amount, tree FROM others WHERE amount = 3;

-- A remove that comes from comparing whole answers is exact too.
TRUNCATE others, samples;
SELECT tornado.sync();
SELECT ST_X(place), numbers FROM others;
DROP TABLE others;
SELECT count(tornado.unregister_query(name)) FROM tornado.queries;
SELECT tornado.sync();

-- A result that the table can never take is set aside, and can be sent again.
SELECT register('ids', 'SELECT id, body FROM posts');
CREATE TABLE picky (id int UNIQUE DEFERRABLE INITIALLY DEFERRED CHECK (id <> 13), body int, author name DEFAULT current_user);
CREATE FUNCTION object() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not %', NEW.id; END $$;
CREATE TRIGGER object AFTER INSERT ON picky FOR EACH ROW WHEN (NEW.id = 50) EXECUTE FUNCTION object();
CREATE ROLE regress_owner;
CREATE ROLE regress_stranger;
CREATE ROLE regress_monitor IN ROLE pg_monitor;
GRANT SELECT ON status TO PUBLIC;
GRANT SELECT ON posts TO regress_owner;
SET ROLE regress_owner;
SELECT register('owned', 'SELECT id, body FROM posts'), refusal($$SELECT sink('picky')$$);
RESET ROLE;
GRANT EXECUTE ON FUNCTION tornado.create_sink TO regress_owner;
SET ROLE regress_owner;
SELECT refusal($$SELECT sink('picky')$$);
RESET ROLE;
GRANT INSERT ON picky TO regress_owner;
SET ROLE regress_owner;
SELECT sink('picky');
RESET ROLE;
INSERT INTO posts SELECT n, CASE n WHEN 70 THEN 'seventy' END FROM generate_series(1, 100) n UNION ALL SELECT 1, NULL;
SELECT tornado.sync();
SELECT count(*), min(author), max(author) FROM picky;
SELECT sink, query, op, data, error FROM tornado.rejected;
TABLE status;
SET ROLE regress_stranger;
SELECT (SELECT count(*) FROM tornado.rejected), (SELECT count(*) FROM tornado.sinks);
SELECT refusal($$SELECT tornado.resend('picky')$$), refusal($$SELECT tornado.drop_sink('picky')$$);
SET ROLE regress_monitor;
SELECT name, errors, last_error, options, (SELECT count(*) FROM tornado.rejected) FROM tornado.sinks;
RESET ROLE;
DROP TRIGGER object ON picky;
SELECT tornado.resend('picky', array_agg(seq)) FROM tornado.rejected WHERE data->>'id' IN ('13', '50');
SELECT tornado.sync();
SELECT data->'id' FROM tornado.rejected;
SELECT tornado.discard_rejected('picky'), count(*) FROM picky;

-- A table that takes nothing for now fails the sink, which loses nothing.  sync() waits for one try.
REVOKE INSERT ON picky FROM regress_owner;
INSERT INTO posts VALUES (101), (102);
SELECT tornado.sync();
TABLE status;
GRANT INSERT ON picky TO regress_owner;
SELECT tornado.sync();
SELECT pending, state, delivered FROM status;

-- So does a policy apply, and a replacement by someone else leaves the sink its owner's.
ALTER TABLE picky ENABLE ROW LEVEL SECURITY;
CREATE POLICY small ON picky WITH CHECK (id < 104);
SELECT sink('picky', '{owned}');
INSERT INTO posts VALUES (103), (104);
SELECT tornado.sync();
SELECT owner, delivered, (SELECT array_agg(data->>'id') FROM tornado.rejected) FROM tornado.sinks;
DROP OWNED BY regress_owner;
SELECT count(*) FROM tornado.sinks;
SELECT count(*) FROM tornado.rejected_result;

-- A sink cannot feed on its own table, whichever link of the chain comes last.
CREATE TABLE first (id int);
CREATE TABLE second (id int);
SELECT tornado.create_stream('first'), tornado.create_stream('second');
SELECT sink('first', '{ids,last}', '{"ops": "add"}'), register('middle', 'TABLE first'), sink('second', '{middle}');
SELECT refusal($$SELECT register('last', 'TABLE second')$$), register('beyond', 'TABLE second');
SELECT refusal($$SELECT sink('first', '{beyond}')$$), refusal($$SELECT sink('first')$$);
INSERT INTO posts VALUES (7);
SELECT news('beyond');

SELECT refusal(format('SELECT tornado.create_sink(%s)', arguments)) FROM unnest(ARRAY[
    $$'s', 'pigeon', '{}'$$, $$'s', NULL, '{}'$$, $$'s', 'table', NULL$$, $$'s', 'table', '[]'$$, $$'s', 'table', '{}'$$,
    $$'s', 'table', '{"relation": "none"}'$$, $$'s', 'table', '{"relation": "status"}'$$,
    $$'s', 'table', '{"relation": "log", "ops": ["insert"]}'$$, $$'s', 'table', '{"relation": "log", "url": ""}'$$,
    $$'first', 'table', '{"relation": "log"}'$$]) arguments;

\i test/lib/end.psql
DROP ROLE regress_owner, regress_stranger, regress_monitor;
