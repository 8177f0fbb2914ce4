-- The stored answers of 'changes' queries.
\i test/lib/begin.psql

CREATE TABLE things (id integer, note text);
SELECT tornado.create_stream('things');
SELECT register('all', 'SELECT id, note FROM things', 'changes'), register('odd', 'SELECT id % 2 AS odd FROM things', 'changes');

CREATE FUNCTION stored(name text, OUT bytes bigint, OUT formats smallint[]) LANGUAGE sql AS $$
    SELECT tornado.sync();
    SELECT sum(length(data)), array_agg(DISTINCT format)
    FROM tornado.announced a JOIN tornado.query_catalog q ON q.id = a.query WHERE q.name = $1
$$;

-- Rows of any size and content, also equal ones.
INSERT INTO things SELECT i, E'a "line"\n1 0 and\ta tab' FROM generate_series(1, 1000) i;
INSERT INTO things VALUES (0, repeat('long', 10000)), (0, NULL), (0, NULL);
SELECT compare();

-- However many rounds change the answer, its log stays about its size.
SELECT bytes AS first FROM stored('all') \gset
\set ECHO none
SELECT format('UPDATE things SET id = -id WHERE id %% 3 = %s', i % 3), 'SELECT FROM tornado.sync()'
FROM generate_series(1, 20) i \gexec
\set ECHO all
SELECT bytes < 2.1 * :first FROM stored('all');
SELECT compare();

-- The rows of 0.1.0 are read beside newer ones, and go when the log is written anew.
SELECT register('old', 'SELECT id % 2 AS odd FROM things WHERE id > 0', 'changes');
SELECT count(*) FROM news('old');
BEGIN;
CREATE TABLE old_rows AS
SELECT q.id AS query, 0 AS checksum, 0 AS node, count(*), replace(data::text, ' ', '') AS data
FROM tornado.query_catalog q, tornado.answer(q.name) WHERE q.name = 'old' GROUP BY q.id, data;
DELETE FROM tornado.announced WHERE query IN (SELECT query FROM old_rows);
INSERT INTO tornado.announced TABLE old_rows;
COMMIT;
DELETE FROM things WHERE id IN (1, -1, 2, -2, 3, -3);
SELECT formats FROM stored('old');
SELECT compare();
DELETE FROM things WHERE abs(id) > 10;
SELECT formats FROM stored('old');
SELECT compare();

-- A row that was never added is not removed, even if the query says so.
CREATE TABLE switch AS SELECT 'before' AS state;
CREATE FUNCTION fickle(integer) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN (TABLE testing.switch); END';
SELECT register('fickle', 'SELECT fickle(id) FROM things WHERE id = 77', 'changes');
INSERT INTO things VALUES (77);
SELECT news('fickle');
UPDATE switch SET state = 'after';
DELETE FROM things WHERE id = 77;
SELECT count(*) FROM news('fickle');

-- Nothing is left of a query that is gone.
SELECT count(tornado.unregister_query(name)) FROM tornado.queries;
SELECT tornado.sync();
SELECT count(*) FROM tornado.announced;

\i test/lib/end.psql
