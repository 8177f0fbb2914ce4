-- Reading results: the feed, answers, their JSON, errors, keep and ttl.
\i test/lib/begin.psql

CREATE TABLE posts (id int, body text);
SELECT tornado.create_stream('posts');
SELECT register('matches', 'SELECT id FROM posts'), register('changes', 'SELECT body FROM posts', 'changes');

-- An empty answer is one row.
SELECT tornado.sync();
SELECT data FROM tornado.answer('changes');
SELECT * FROM tornado.answer('matches');

-- Paging
INSERT INTO posts VALUES (1, 'a'), (2, 'a'), (3, 'b');
INSERT INTO posts VALUES (4, 'c');
SELECT tornado.sync();
SELECT max(seq) AS after, bool_and(at BETWEEN now() - interval '10 min' AND clock_timestamp()) AS recent
FROM tornado.results('matches', max_rows => 2) \gset
SELECT :'recent', op, data FROM tornado.results('matches', :after);
SELECT data FROM tornado.results('matches', :after, 1, wait => '1 hour');
SELECT count(*) FROM tornado.results('matches', max_rows => 0);
SELECT count(*) FROM tornado.results('matches', 9223372036854775807, wait => '10 ms');
SELECT results, errors FROM tornado.queries WHERE name = 'matches';

-- An answer has each copy of a row, and says where the feed goes on.
SELECT data FROM tornado.answer('changes') ORDER BY data;
SELECT DISTINCT seq AS after FROM tornado.answer('changes') \gset
DELETE FROM posts WHERE id = 1;
SELECT op, data FROM tornado.results('changes', :after, wait => '1 min');

SELECT refusal('SELECT tornado.' || call) FROM unnest(ARRAY[
    $$results('unknown')$$, $$answer('unknown')$$, $$listen('unknown')$$, $$results('matches', max_rows => -1)$$,
    $$results('matches', wait => '-1 s')$$, $$sync('-1 s')$$]) call;

SELECT tornado.register_query('public', 'TABLE posts', channel => 'A channel'), tornado.listen('public');
SELECT pg_listening_channels();
UNLISTEN *;

-- A row that raises an error costs one result of one query.
SELECT register('output', 'SELECT 12 / id AS share FROM posts'),
       register('filter', 'SELECT id FROM posts WHERE 12 / id > 1 AND body IS NULL', 'changes'),
       register('guarded', 'SELECT id FROM posts WHERE CASE WHEN id = 0 THEN true ELSE 12 / id > 1 END'),
       register('general', 'SELECT (SELECT 12 / id LIMIT 1) AS share FROM posts');
INSERT INTO posts VALUES (6), (0), (3);
SELECT news('output');
SELECT news('filter');
SELECT news('guarded');
SELECT sorted_news('general');
DELETE FROM posts WHERE id IN (0, 6);
SELECT news('filter');
SELECT name, state, errors, last_error FROM tornado.queries WHERE errors > 0 ORDER BY name;
SELECT count(tornado.unregister_query(name)) FROM tornado.queries;

-- So does one that recurses without end, or writes.
CREATE FUNCTION endless(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN testing.endless($1); END';
CREATE FUNCTION write() RETURNS int LANGUAGE sql AS 'INSERT INTO testing.posts VALUES (0) RETURNING id';
CREATE FUNCTION sly(int) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN testing.write(); END';
SELECT register('endless', 'SELECT endless(id) FROM posts'), register('sly', 'SELECT sly(id) FROM posts');
INSERT INTO posts VALUES (7);
SELECT news('endless');
SELECT news('sly');
SELECT count(tornado.unregister_query(name)) FROM tornado.queries;

-- data is what to_jsonb writes, in UTC whatever the zone of the registration.
CREATE TYPE mood AS ENUM ('calm');
CREATE TYPE pair AS (a int, b text);
CREATE TABLE typed (t timestamptz, local timestamp, day date, span interval, bytes bytea, f float8, n numeric, doc json,
                    list int[], mood mood, pair pair, range int4range, id uuid, "a ""key" text, yes boolean);
SELECT tornado.create_stream('typed', time_column => 't');
SET timezone = 'Asia/Tokyo';
SELECT register('typed', 'TABLE typed', 'changes');
INSERT INTO typed VALUES ('2020-01-01 09:00', '2020-01-01 09:00', '2020-01-01', '90 min', '\x00ff', 0.1, 1.10, E'{"a":\n1}',
                          '{{1,NULL}}', 'calm', (1, 'x'), '[1,3]', md5('')::uuid, E'"\\\n\x01é😀', true);
SET timezone = 'UTC';
SELECT key, value FROM tornado.sync(), tornado.answer('typed'), jsonb_each(data) ORDER BY key COLLATE "C";
INSERT INTO typed (t, f, n) VALUES ('infinity', 'NaN', 'Infinity'), ('0044-03-15 BC', '-Infinity', 1e40), (NULL, 1e300, NULL);
SELECT compare();

-- Shapes are GeoJSON.  One that has none is an error, and the feed stays readable.
CREATE TABLE shapes (flat geometry, round geography);
SELECT tornado.create_stream('shapes', 'flat'), register('shapes', 'TABLE shapes');
INSERT INTO shapes VALUES ('POINT(1 2 3)', 'LINESTRING(0 0, 1.123456789 1)'), ('CIRCULARSTRING(0 0, 1 1, 2 0)', NULL),
                          (ST_MakePoint('Infinity', 0), NULL), (NULL, 'POINT(1 2)');
SELECT op, data #- '{flat,crs}' #- '{round,crs}' #- '{message}' FROM tornado.sync(), tornado.results('shapes');

SELECT jsonb_path_query_array(result, 'strict $.**.coordinates')
FROM tornado.run_query('SELECT ARRAY[round], s FROM shapes s WHERE flat IS NULL') result;

-- A reader that keep has left behind gets an error, not a gap.
SELECT tornado.register_query('forgetful', 'SELECT id FROM posts', keep => '0') \gset
SELECT register('mindful', 'SELECT id FROM posts');
INSERT INTO posts VALUES (8);
SELECT max(seq) AS after FROM tornado.sync(), tornado.results('mindful') \gset
INSERT INTO posts VALUES (9);
SELECT tornado.sync(), tornado.sync();
SELECT count(*) FROM tornado.results('forgetful');
SELECT regexp_replace(refusal(format($$SELECT tornado.results('forgetful', %s)$$, :after)), ' \d+ ', ' N ');
SELECT results FROM tornado.queries WHERE name = 'forgetful';

-- A query ends with its ttl, and replace starts it again.
SELECT tornado.register_query('brief', 'SELECT id FROM posts', ttl => '10 ms') \gset
SELECT op, data FROM tornado.results('brief', wait => '1 min');
INSERT INTO posts VALUES (10);
SELECT state FROM tornado.queries WHERE name = 'brief';
SELECT tornado.register_query('brief', 'SELECT id FROM posts', replace => true) \gset
INSERT INTO posts VALUES (11);
SELECT news('brief');
SELECT state FROM tornado.queries WHERE name = 'brief';

-- Results of every size around a page's, and far above it, are found again.
SELECT tornado.register_query('sizes', $$ SELECT repeat('x', id) AS text FROM posts $$) \gset
INSERT INTO posts SELECT generate_series(7900, 8300, 7) UNION ALL VALUES (20000), (1000000);
SELECT FROM tornado.sync();
SELECT count(*), sum(length(data->>'text')) = (SELECT sum(id) FROM posts WHERE id >= 7900) AS whole
FROM tornado.results('sizes');

\i test/lib/end.psql
