-- 100,000 interests, each an embedding of 384 dimensions and a cosine distance, against 10,000 posts.
-- Nothing else narrows them down.  It needs pgvector.
SELECT bench.scaled(100000) AS interests, bench.scaled(10) AS batches, 'posts' AS name \gset
SELECT NOT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'vector') AS is_missing \gset
\if :is_missing
\echo 'embeddings: skipped, since pgvector is not installed; PG_CONFIG chooses another server'
\quit
\endif
SELECT format('embeddings: %s interests, %s posts, 384 dimensions', bench.commas(:interests), bench.commas(:batches * 1000));
CREATE EXTENSION vector;

-- As a language model's are, all embeddings are somewhat alike, and those of one topic more so.
CALL bench.progress('generating interests');
CREATE FUNCTION noise(size float8) RETURNS vector
RETURN ARRAY(SELECT size * sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random()) FROM generate_series(1, 384))::vector;
SELECT noise(0.6) AS common \gset
CREATE TABLE topics AS SELECT id, :'common'::vector + noise(1) AS e FROM generate_series(1, 2000) AS id;
ALTER TABLE topics ADD PRIMARY KEY (id);
CREATE FUNCTION embed(topic integer) RETURNS vector
RETURN (SELECT e FROM topics WHERE id = topic) + noise(0.5 + 0.5 * random());

CREATE TABLE interests (id integer PRIMARY KEY, e vector(384), reach float8);
ALTER TABLE interests ALTER e SET STORAGE PLAIN;
INSERT INTO interests SELECT id, embed(1 + id % 2000), 0.2 + 0.1 * random() FROM generate_series(1, :interests) AS id;
VACUUM ANALYZE interests;
CALL bench.generate('posts', $$
    SELECT id, embed(bench.zipf(1, 2000)) FROM generate_series(%1$s * 1000 - 999, %1$s * 1000) AS id$$, :batches);

CREATE TABLE posts (id bigint, e vector(384));
SELECT tornado.create_stream('posts', create_index => false);

CALL bench.progress('registering');
SELECT clock_timestamp() AS start \gset
SELECT FROM tornado.register_query('interests', 'SELECT p.id, i.id AS interest FROM posts p JOIN interests i ON p.e <=> i.e < i.reach');
SELECT tornado.sync('1 hour');
SELECT bench.figure('Tornado: from registering until ready', bench.since(:'start'), 's');

\ir timed_load.psql

-- pgvector's indexes are approximate, and cannot search by a distance that each row has for itself.
CALL bench.progress('matching a sample with plain pgvector');
CREATE TABLE sample AS SELECT * FROM posts WHERE id % (10 * :batches) = 0;
ANALYZE sample;
SELECT clock_timestamp() AS start \gset
CREATE TABLE expected AS
SELECT p.id, i.id AS interest FROM sample p, LATERAL (SELECT id FROM interests WHERE p.e <=> e < reach OFFSET 0) i;
SELECT 100 / bench.since(:'start') AS plain \gset
SELECT bench.figure('pgvector''s exact scan for each post, matching alone', :plain, 'rows/s');
SELECT bench.figure('Tornado''s rate over that', :rows / :seconds / :plain, 'times');

CREATE TABLE feed AS
SELECT (data->>'id')::bigint AS id, (data->>'interest')::integer AS interest FROM tornado.results('interests');
CREATE VIEW got AS SELECT * FROM feed WHERE id IN (SELECT id FROM sample);
SELECT bench.figure('in the feed', count(*), 'results') FROM feed;
SELECT bench.check('got', 'expected');
