-- Limits on pgvector's distances find exactly what pgvector does.  Skipped where it is not installed.
SELECT NOT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'vector') AS is_missing \gset
\if :is_missing
\quit
\endif
\i test/lib/begin.psql
CREATE EXTENSION vector SCHEMA testing;

SELECT FROM setseed(0.7);

-- Near one of four directions, of various lengths; now and then NULL or zero.
CREATE FUNCTION embed(dimensions int = 70) RETURNS vector LANGUAGE sql AS $$
    SELECT CASE WHEN random() < 0.95 THEN ARRAY(SELECT length * (sin(topic * n) + random() - 0.5) FROM generate_series(1, dimensions) n)::vector END
    FROM (SELECT 1 + floor(4 * random()) AS topic, ('{0,0.00001,0.2,0.2,0.2,0.2,0.2,0.2,0.3,900}'::float8[])[1 + floor(10 * random())] AS length) kind$$;
CREATE TABLE posts (id serial, e vector DEFAULT embed(), h halfvec DEFAULT embed(), kind int DEFAULT 3 * random(),
                    geom geometry DEFAULT xy(random(), random()), reach float8 DEFAULT 0.1 + 0.1 * random());
CREATE TABLE interests (LIKE posts INCLUDING DEFAULTS);
SELECT tornado.create_stream('posts');
INSERT INTO interests SELECT FROM generate_series(1, 60);
INSERT INTO interests (reach) SELECT unnest('{NULL,NaN,Infinity,-Infinity,-1,0,2}'::float8[]);
INSERT INTO interests (e) SELECT embed() * array_fill(factor, '{70}')::vector FROM unnest('{1e-20,1e-10,1e12,1e25}'::real[]) factor;

CREATE TABLE conditions (number serial, condition text);
COPY conditions (condition) FROM stdin;
p.e <=> i.e < 0.14
p.e <=> i.e <= i.reach
p.reach > (i.e <=> p.e)
1 - (p.e <=> i.e) > 1 - i.reach
p.e <-> i.e <= 5 * i.reach
p.e <-> i.e < 5 * p.reach
p.e <+> i.e < 4.5
p.e <#> i.e < -10 * i.reach
(p.e <#> i.e) * -1 >= 1.4
inner_product(p.e, i.e) > 10 * p.reach
p.h <=> i.h < i.reach
p.h <-> i.h < 0.7
p.h <#> i.h < -1.4
p.h::vector <=> i.e < 0.14
p.e <=> i.e < i.reach AND ST_DWithin(p.geom, i.geom, 0.4) AND p.kind <= i.kind
(i.e IS NULL OR p.e <=> i.e < 0.14) AND (i.kind = 0 OR p.kind = i.kind)
p.e <=> i.e < 0.14 OR p.kind = i.kind
p.e <=> i.e < 0.14 AND p.h <-> i.h < 0.8
p.e <=> i.e < 0.14 OR p.e <=> i.h::vector < 0.14
p.e <=> i.e > 0.9
\.
SELECT DISTINCT register('q' || number, 'SELECT p.id, i.id AS interest FROM posts p JOIN interests i ON ' || condition, 'changes') FROM conditions;
SELECT condition FROM conditions WHERE NOT EXISTS (SELECT FROM tornado.explain_query('q' || number) line WHERE line LIKE '%indexed: %');
SELECT DISTINCT register('own ' || id, 'SELECT id FROM posts WHERE e <=> @e < 0.14', 'changes', jsonb_build_object('e', e::text))
FROM interests WHERE id <= 5 AND e IS NOT NULL;
SELECT count(*) FROM tornado.explain_query('SELECT id FROM posts WHERE e <=> @e < 0.14', '{"e": "[1,2]"}') line WHERE line LIKE '%indexed: %';
SELECT DISTINCT register('literal ' || id, format('SELECT id FROM posts WHERE 1 - (e <=> %L) > %s', e, 1 - reach), 'changes')
FROM interests WHERE id <= 5 AND e IS NOT NULL;
SELECT count(DISTINCT shape) FROM tornado.queries WHERE name LIKE 'literal %';

INSERT INTO posts SELECT FROM generate_series(1, 40);
INSERT INTO posts (e, h) SELECT e, h FROM interests WHERE id <= 5;
DELETE FROM interests WHERE id % 7 = 0;
UPDATE interests SET e = DEFAULT WHERE id % 7 = 1;

-- Limits that are met exactly.
INSERT INTO interests (e, reach) SELECT i.e, p.e <=> i.e FROM posts p JOIN interests i USING (id) WHERE id <= 20;
DELETE FROM posts WHERE id <= 20 AND id % 2 = 0;
SELECT compare();
SELECT condition FROM conditions WHERE NOT EXISTS (SELECT FROM tornado.answer('q' || number));
SELECT count(tornado.unregister_query(name)) > 0 FROM tornado.queries;

-- With many interests, several posts are compared at once.
INSERT INTO interests SELECT FROM generate_series(1, 1000);
SELECT register('many', 'SELECT p.id, i.id AS interest FROM posts p JOIN interests i ON p.e <=> i.e < 0.11', 'changes');
SELECT register('some', 'SELECT p.id, i.id AS interest FROM posts p JOIN interests i ON p.e <=> i.e < 0.11 WHERE p.kind <> 1', 'changes');
INSERT INTO posts SELECT FROM generate_series(1, 70);
SELECT compare();

-- pgvector is asked about few of the pairs, other than those with a zero vector.
SELECT register('thin', 'SELECT p.id FROM posts p JOIN interests i ON p.e <=> i.e < 0.11 WHERE vector_norm(i.e) > 0');
INSERT INTO posts (e) SELECT e FROM posts WHERE vector_norm(e) > 0 ORDER BY id LIMIT 50;
SELECT tornado.sync();
SELECT s.candidates BETWEEN 1 AND 50 * 1000 / 5 FROM tornado.queries q JOIN tornado.shapes s USING (shape) WHERE name = 'thin';
SELECT count(tornado.unregister_query(name)) FROM tornado.queries;

-- Another number of dimensions is an error of the pair, as it is in SQL.
TRUNCATE interests;
INSERT INTO interests (id, e) VALUES (1, '[1,0]'), (2, '[0,0,1]');
SELECT register('mixed', 'SELECT i.id FROM posts p JOIN interests i ON p.e <=> i.e < 0.1');
INSERT INTO posts (e) VALUES ('[2,0]');
SELECT sorted_news('mixed');

\i test/lib/end.psql
