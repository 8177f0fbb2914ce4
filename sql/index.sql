-- The index access method: what it takes, when the planner picks it, and its limits.
SET client_min_messages = warning;
CREATE SCHEMA index_test;
SET search_path = index_test, public;
SET timezone = UTC;
SET max_parallel_workers_per_gather = 0;
SELECT FROM setseed(0.5);

SELECT opcname, amvalidate(c.oid) FROM pg_opclass c JOIN pg_am a ON a.oid = opcmethod
WHERE amname = 'tornado' ORDER BY 1;

-- How a query is run: the tables' scans, and what their indexes are asked.
CREATE FUNCTION plan(query text, OUT scans text, OUT conditions int, OUT ordered boolean)
LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT json) ' || query INTO plan;
    SELECT string_agg(DISTINCT coalesce(node ->> 'Index Name', 'sequential'), ', '),
           sum(cardinality(string_to_array(node ->> 'Index Cond', ' AND '))),
           bool_or(node ? 'Order By')
    INTO scans, conditions, ordered
    FROM jsonb_path_query(plan, 'strict $.** ? (exists (@."Index Name") || @."Node Type" == "Seq Scan")') node;
END $$;

-- Is the planner's estimate of a query's rows within a factor of two?
CREATE FUNCTION well_estimated(query text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT json) ' || query INTO plan;
    RETURN (plan #> '{0, Plan, Plan Rows}')::float8 / greatest((plan #> '{0, Plan, Actual Rows}')::float8, 1)
        BETWEEN 0.5 AND 2;
END $$;

-- How many buffers a query touches.
CREATE FUNCTION buffers(query text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, BUFFERS, FORMAT json) ' || query INTO plan;
    RETURN (SELECT sum(value::int) FROM jsonb_each(plan #> '{0, Plan}') WHERE key ~ '(Shared|Local) (Hit|Read) Blocks');
END $$;

CREATE TABLE posts WITH (autovacuum_enabled = off) AS
SELECT id, ST_Point(random() * 20, 40 + random() * 10, 4326) AS geom,
       timestamptz '2024-01-01' + id * interval '1 s' AS t,
       concat_ws(' ', 'common', 'tenth' || id % 10, 'word' || id % 500, CASE WHEN id % 5000 = 0 THEN 'rare' END) AS body
FROM generate_series(1, 20000) id;
CREATE INDEX kd ON posts USING tornado (geom, body, t);
CREATE TABLE places AS SELECT id, geom FROM posts WHERE id <= 5;
ANALYZE posts, places;

-- The planner picks the index where it pays, and only there.
SELECT condition, p.* FROM unnest(ARRAY[
    $$tornado.contains(body, 'word7')$$,
    $$tornado.contains(body, 'common')$$,
    $$tornado.overlaps(body, 'rare absent')$$,
    $$tornado.inside(geom, ST_MakeEnvelope(1, 41, 2, 42, 4326))$$,
    $$tornado.inside(geom, ST_MakeEnvelope(-1, 0, 30, 60, 4326))$$,
    $$tornado.within_distance(geom, ST_Point(5, 45, 4326), 9000)$$,
    $$ST_Covers(ST_MakeEnvelope(1, 41, 2, 42, 4326), geom) AND tornado.contains(body, 'tenth1')$$,
    $$ST_DWithin(geom::geography, 'POINT(5 45)', 9000) AND t > now() - interval '1 h'$$,
    $$ST_DWithin(geom::geography, 'POINT(5 45)', 9000000)$$,
    $$ST_Distance(geom, ST_Point(5, 45, 4326)) < 0.1 OR tornado.contains(body, 'rare')$$,
    $$NOT ST_Intersects(geom, ST_Point(5, 45, 4326))$$,
    $$ST_DWithin(geom, geom, 1)$$,
    $$ST_DWithin(geom, ST_Point(5, 45, 4326), random())$$,
    $$t BETWEEN '2024-01-01 01:00' AND '2024-01-01 01:00:10'$$,
    $$t > '2023-01-01'$$,
    $$true ORDER BY geom <-> ST_Point(5, 45, 4326) LIMIT 5$$,
    $$tornado.contains(body, 'tenth1') ORDER BY geom::geography <-> 'POINT(5 45)' LIMIT 5$$]) condition,
    plan('SELECT id FROM posts WHERE ' || condition) p;

SELECT p.* FROM unnest(ARRAY[
    $$places a JOIN posts b ON ST_DWithin(a.geom, b.geom, 0.1)$$,
    $$places a LEFT JOIN posts b ON tornado.within_distance(a.geom, b.geom, 500)$$,
    $$places a, LATERAL (SELECT id FROM posts ORDER BY geom <-> a.geom LIMIT 3) b$$]) joined,
    plan('SELECT b.id FROM ' || joined) p;

SELECT bool_and(well_estimated('SELECT id FROM posts WHERE ' || condition)) FROM unnest(ARRAY[
    $$tornado.contains(body, 'common')$$, $$tornado.contains(body, 'tenth3')$$,
    $$tornado.contains(body, 'rare')$$, $$tornado.contains(body, 'absent')$$,
    $$tornado.overlaps(body, 'word1 word2 word3')$$,
    $$tornado.inside(geom, ST_MakeEnvelope(1, 41, 3, 42, 4326))$$,
    $$tornado.within_distance(geom, ST_Point(5, 45, 4326), 100000)$$]) condition;

-- Without the index, ANALYZE's statistics are used.
CREATE TABLE bare AS SELECT * FROM posts WHERE id <= 5000;
ANALYZE bare;
SELECT well_estimated($$SELECT id FROM bare WHERE tornado.inside(geom, ST_MakeEnvelope(1, 41, 9, 45, 4326))$$) AS area,
       well_estimated($$SELECT id FROM bare WHERE tornado.contains(body, 'common')$$) AS word;

-- A generic plan has its parameters as index conditions.
SET plan_cache_mode = force_generic_plan;
PREPARE probe(geography, float8, timestamptz, text[]) AS
SELECT count(*) FROM posts WHERE ST_DWithin(geom::geography, $1, $2) AND t <= $3 AND tornado.contains(body, VARIADIC $4);
SELECT * FROM plan($$EXECUTE probe('POINT(5 45)', 1e7, 'infinity', '{rare}')$$);
EXECUTE probe('POINT(5 45)', 1e7, 'infinity', '{rare}');
EXECUTE probe('POINT(5 45)', NULL, 'infinity', '{rare}');
EXECUTE probe('POINT EMPTY', 1e7, 'infinity', '{rare}');
EXECUTE probe('POINT(5 45)', 1e7, 'infinity', '{rare, NULL}');
EXECUTE probe('POINT(5 45)', 1e7, '2024-01-01 00:00:09', '{}');
DEALLOCATE probe;
RESET plan_cache_mode;

-- The nearest rows are found without a walk through the others, however few match.
SET enable_sort = off;
SELECT condition, buffers(format('SELECT id FROM posts WHERE %s ORDER BY geom <-> ST_Point(5, 45, 4326) LIMIT 5', condition)) < 100 AS few_reads
FROM unnest(ARRAY[
    $$tornado.contains(body, 'common')$$, $$tornado.contains(body, 'rare')$$, $$tornado.contains(body, 'absent')$$,
    $$tornado.contains(body, 'tenth1 word2')$$, $$t = '2024-01-01 01:00'$$]) condition;
RESET enable_sort;

-- So are the first rows in time, from anywhere on.
SELECT rest, (plan(query)).scans, buffers(query) < 250 AS few_reads
FROM unnest(ARRAY[
    $$ORDER BY t DESC$$, $$WHERE tornado.contains(body, 'common') ORDER BY t, id$$,
    $$WHERE tornado.contains(body, 'tenth1') AND t < '2024-01-01 01:00' ORDER BY t DESC$$,
    $$WHERE tornado.contains(body, 'rare') ORDER BY t DESC$$]) rest,
    format('SELECT id FROM posts %s LIMIT 5', rest) query;
SELECT * FROM plan('SELECT id FROM posts ORDER BY t DESC NULLS LAST LIMIT 5');
SELECT * FROM plan('SELECT max(t) FROM posts');
SELECT min(t), max(t) FROM posts;
SELECT id FROM posts WHERE t OPERATOR(tornado.?>) false AND t = ANY ('{2024-01-01 00:30, 2024-01-01 00:31}') ORDER BY t DESC LIMIT 1;

-- After VACUUM, rows that died together cost next to nothing, whether they were many or few.
CREATE TEMP TABLE mortal (LIKE posts); -- so that no other session holds VACUUM back
INSERT INTO mortal
SELECT id, geom, t, concat_ws(' ', body, CASE WHEN id % 41 < 20 THEN 'half' END) FROM posts;
CREATE INDEX mortal_index ON mortal USING tornado (geom, body, t);
SET enable_sort = off;
SET enable_seqscan = off;
\set ECHO none
SELECT command FROM unnest(ARRAY[
    $$tornado.contains(body, 'half')$$, $$tornado.contains(body, 'tenth3')$$,
    $$geom && ST_MakeEnvelope(0, 40, 4, 45, 4326)$$, $$t < '2024-01-01 00:30'$$]) condition, unnest(ARRAY[
    'DELETE FROM mortal WHERE ' || condition,
    'VACUUM (INDEX_CLEANUP on) mortal',
    format('SELECT %L AS deleted, buffers(%L) < 60 AS few_reads', condition,
           format('SELECT id FROM mortal WHERE %s ORDER BY geom <-> ST_Point(5, 45, 4326) LIMIT 5', condition))]) command \gexec
\set ECHO all
RESET enable_sort;
RESET enable_seqscan;

-- A few scattered ones are only marked.
DELETE FROM mortal WHERE hashint4(id) % 20 = 0;
VACUUM (INDEX_CLEANUP on) mortal;
SELECT sum(dead) > 100 AS marked, tornado.verify_index('mortal_index') FROM tornado.index_segments('mortal_index');
DROP TABLE mortal;

-- A cursor goes on, without loss or repetition, after its segments' pages have been reused.
CREATE TABLE churn (LIKE posts) WITH (autovacuum_enabled = off);
CREATE INDEX churn_index ON churn USING tornado (geom, body) WITH (pending_rows = 64);
CREATE FUNCTION read_through_merges(query text) RETURNS TABLE (rows bigint, distinct_rows bigint, in_order boolean)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    cursor refcursor;
    ids int[];
    distances float8[];
    found_row record;
BEGIN
    DELETE FROM churn;
    INSERT INTO churn SELECT * FROM posts WHERE id <= 1000;
    OPEN cursor FOR EXECUTE query;
    LOOP
        FETCH cursor INTO found_row;
        EXIT WHEN NOT found;
        ids := ids || found_row.id;
        distances := distances || found_row.distance;
        IF cardinality(ids) % 100 = 1 THEN
            INSERT INTO churn SELECT * FROM posts WHERE id <= 700;
            ANALYZE churn;
        END IF;
    END LOOP;
    RETURN QUERY SELECT count(*), count(DISTINCT id), distances = (SELECT array_agg(d ORDER BY d) FROM unnest(distances) d)
                 FROM unnest(ids) id;
END $$;
SELECT * FROM read_through_merges($$SELECT id, 0::float8 AS distance FROM churn WHERE tornado.contains(body, 'common')$$);
TRUNCATE churn;
SELECT * FROM read_through_merges($$SELECT id, geom <-> ST_Point(5, 45, 4326) AS distance FROM churn ORDER BY 2$$);
TRUNCATE churn;
CREATE INDEX churn_in_time ON churn USING tornado (t) WITH (pending_rows = 64);
SELECT * FROM read_through_merges($$SELECT id, -id::float8 AS distance FROM churn ORDER BY t DESC$$);
DROP INDEX churn_in_time;

-- More segments than the metapage can list.
TRUNCATE churn;
ALTER INDEX churn_index SET (merge_limit = 0);
DO $$
DECLARE
    part posts[];
BEGIN
    FOR part IN SELECT array_agg(posts) FROM posts WHERE id <= 15000 GROUP BY id / 64 ORDER BY id / 64 LOOP
        INSERT INTO churn SELECT * FROM unnest(part);
    END LOOP;
END $$;
SET enable_seqscan = off;
SELECT count(*) > 200 AS many FROM tornado.index_segments('churn_index');
SELECT count(*), tornado.verify_index('churn_index') FROM churn WHERE tornado.contains(body, 'tenth4');
DELETE FROM churn WHERE id <= 1000 OR id % 20 = 4;
VACUUM churn;
SELECT count(*) AS segments, sum(rows) AS rows FROM tornado.index_segments('churn_index');
SELECT count(*), tornado.verify_index('churn_index') FROM churn WHERE tornado.contains(body, 'tenth4');

-- Under steady insertion and expiry, the index stops growing.
TRUNCATE churn;
ALTER INDEX churn_index SET (pending_rows = 256, merge_limit = 512);
CREATE TABLE sizes (round int, size bigint);
\set ECHO none
SELECT command FROM generate_series(1, 30) round, unnest(ARRAY[
    format('INSERT INTO churn SELECT id + %s, geom, t, body FROM posts WHERE id <= 1500', round * 1500),
    format('DELETE FROM churn WHERE id <= %s', (round - 4) * 1500),
    'VACUUM churn',
    format('INSERT INTO sizes VALUES (%s, pg_relation_size(''churn_index''))', round)]) command \gexec
\set ECHO all
SELECT max(size) <= 1.05 * max(size) FILTER (WHERE round <= 15) AS steady FROM sizes;
DELETE FROM churn;
VACUUM churn;
SELECT count(*) FROM tornado.index_segments('churn_index');

-- Texts of megabytes, and words of thousands of letters.
CREATE TABLE books (id int, body text);
CREATE INDEX books_words ON books USING tornado (body);
INSERT INTO books
SELECT 1, string_agg('w' || n, ' ') FROM generate_series(1, 300000) n
UNION ALL SELECT 2, 'w7 ' || repeat('x', 9000) || 'a'
UNION ALL SELECT 3, repeat('x', 9000) || 'b'
UNION ALL SELECT n, (SELECT string_agg('w' || i, ' ') FROM generate_series(1, n) i) FROM generate_series(1005, 1025) n;
CREATE INDEX books_trigrams ON books USING tornado (body tornado.trigram_ops);
SELECT id FROM books WHERE tornado.contains(body, 'w1 w299999');
SELECT id FROM books WHERE tornado.contains(body, repeat('x', 9000) || 'a');
SELECT count(*) FROM books WHERE tornado.contains(body, 'w1010');
SELECT id FROM books WHERE body LIKE '%w123456 %';
SELECT tornado.verify_index('books_words'), tornado.verify_index('books_trigrams');

-- Any subset of the columns, several texts, expressions, domains and predicates.
CREATE DOMAIN moment AS timestamptz;
CREATE TABLE parts AS SELECT id, geom, t::moment, body, 'tenth' || id % 7 AS title FROM posts WHERE id <= 2000;
CREATE FUNCTION through(definition text, query text, OUT conditions int, OUT same boolean) LANGUAGE plpgsql AS $$
DECLARE
    want text;
    got text;
BEGIN
    query := 'SELECT array_agg(id ORDER BY id) FROM parts WHERE ' || query;
    EXECUTE query INTO want;
    EXECUTE 'CREATE INDEX parts_index ON parts USING tornado ' || definition;
    conditions := (plan(query)).conditions;
    EXECUTE query INTO got;
    same := got = want;
    PERFORM tornado.verify_index('parts_index');
    DROP INDEX parts_index;
END $$;
SELECT definition, r.* FROM (VALUES
    ('(t)', $$t > '2024-01-01 00:30'$$),
    ('(t)', $$t = ANY ('{2024-01-01 00:30, 2024-01-01 00:31}')$$),
    ('(t)', $$t < date '999999-01-01' AND t > '-infinity'$$),
    ('(t)', $$t > 'infinity' OR t >= date '999999-01-01' OR t = '2024-01-01 00:30'$$),
    ('(body tornado.trigram_ops)', $$similarity(body, (SELECT 'common tenth1 word1'::varchar)) > 0.8$$),
    ('(id)', $$id IN (7, 1999, 5000)$$),
    ('(title tornado.whole_text_ops, (id::smallint))', $$title = 'tenth1' AND id::smallint = 8::bigint$$),
    ('(geom)', $$geom && ST_MakeEnvelope(1, 41, 3, 44, 4326)$$),
    ('(title, body)', $$tornado.contains(title, 'tenth1') AND tornado.contains(body, 'tenth2')$$),
    ('(body, body tornado.trigram_ops)', $$tornado.contains(body, 'tenth1') AND body LIKE '%d11'$$),
    ('((geom::geography))', $$ST_DWithin(geom::geography, 'POINT(5 45)', 90000)$$),
    ('(to_tsvector(''english'', body))', $$to_tsvector('english', body) @@ 'word7'$$),
    ('(geom) WHERE id % 2 = 0', $$id % 2 = 0 AND ST_DWithin(geom, ST_Point(5, 45, 4326), 1)$$)
    ) v(definition, query), through(definition, query) r;

-- A query that needs no column.
CREATE INDEX parts_index ON parts USING tornado (t);
VACUUM parts;
SET enable_bitmapscan = off;
SELECT count(*) FROM parts;
RESET enable_bitmapscan;

-- Coordinates that are off the globe, out of a float's range or no numbers; other spheres.
CREATE TABLE odd (id int, geom geometry);
CREATE INDEX odd_index ON odd USING tornado (geom);
INSERT INTO odd VALUES (1, 'POINT(370 10)'), (2, 'POINT(180.000001 10)'), (3, 'POINT(0 0)'), (4, 'POINT EMPTY'), (5, NULL);
SELECT id FROM odd WHERE ST_DWithin(geom::geography, 'POINT(10 10)', 10);
SELECT id FROM odd WHERE ST_DWithin(geom::geography, 'POINT(-179.999999 10)', 0.01);
SELECT id, round(geom::geography <-> 'POINT(10 10)') FROM odd WHERE id <> 5 ORDER BY geom::geography <-> 'POINT(10 10)';
INSERT INTO odd VALUES (6, ST_Point(1e300, -1e300)), (7, ST_Point('NaN', 1)), (8, ST_Point('infinity', 1)), (9, ST_Point(-1e-320, 1e30));
VACUUM odd;
SELECT id FROM odd WHERE ST_DWithin(geom, ST_Point(1e300, -1e300), 1) AND id <> 7;
SELECT id FROM odd WHERE id IN (1, 2, 3, 9) ORDER BY geom <-> 'POINT(200 0)', geom <-> 'POINT(0 0)';
SELECT count(*) FROM (SELECT FROM odd ORDER BY geom <-> (SELECT NULL::geometry)) x;
SELECT tornado.verify_index('odd_index');
CREATE TABLE nad83 AS SELECT id, ST_SetSRID(geom, 4269)::geography AS geom FROM posts WHERE id <= 500;
CREATE INDEX ON nad83 USING tornado (geom);
SELECT (SELECT array_agg(id) FROM (SELECT id FROM nad83 ORDER BY geom <-> p LIMIT 40) x) =
       (SELECT array_agg(id) FROM (SELECT id FROM nad83 ORDER BY (geom <-> p) + 0 LIMIT 40) x) AS same
FROM CAST('SRID=4269;POINT(-100 -3)' AS geography) p;

-- Building in little memory, concurrently and again; unlogged, temporary and partitioned tables.
SET maintenance_work_mem = '1MB';
REINDEX INDEX kd;
SELECT count(*) > 1 AS several, sum(rows) AS rows FROM tornado.index_segments('kd');
RESET maintenance_work_mem;
REINDEX INDEX CONCURRENTLY kd;
SELECT count(*) AS segments, tornado.verify_index('kd') FROM tornado.index_segments('kd');

CREATE TABLE whole (LIKE posts) PARTITION BY RANGE (id);
CREATE UNLOGGED TABLE first_part PARTITION OF whole FOR VALUES FROM (0) TO (2000);
CREATE TABLE second_part (body text, t timestamptz, geom geometry, id int);
ALTER TABLE whole ATTACH PARTITION second_part DEFAULT;
CREATE INDEX whole_index ON whole USING tornado (geom, body, t);
CREATE TEMP TABLE passing (LIKE posts INCLUDING INDEXES);
INSERT INTO whole SELECT * FROM posts WHERE id <= 5000;
INSERT INTO passing SELECT * FROM whole;
ANALYZE whole, passing;
SELECT p.* FROM unnest(ARRAY[
    $$WHERE ST_DWithin(geom::geography, 'POINT(5 45)', 9000) AND tornado.contains(body, 'tenth1')$$,
    $$ORDER BY geom::geography <-> 'POINT(5 45)' LIMIT 3$$]) rest, plan('SELECT id FROM whole ' || rest) p;
SELECT (SELECT array_agg(id) FROM (SELECT id FROM whole ORDER BY geom::geography <-> 'POINT(5 45)' LIMIT 30) x) =
       (SELECT array_agg(id) FROM (SELECT id FROM passing ORDER BY (geom::geography <-> 'POINT(5 45)') + 0 LIMIT 30) x) AS same;
SELECT count(*) FROM passing WHERE tornado.contains(body, 'tenth1');
SELECT tornado.verify_index('whole_index'), tornado.verify_index('passing_geom_body_t_idx');
DROP TABLE passing;
RESET enable_seqscan;

-- verify_index() notices an index that no longer agrees with its table.
CREATE FUNCTION label(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';
CREATE INDEX fickle ON parts USING tornado (label(title));
CREATE OR REPLACE FUNCTION label(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 || '' more''; END';
SELECT tornado.verify_index('fickle');

-- Refusals.
CREATE INDEX ON posts USING tornado (geom, geom);
CREATE INDEX ON posts USING tornado (t, t);
CREATE INDEX ON posts USING tornado (body, body, body, body, body, body, body, body, body);
CREATE INDEX ON posts USING tornado (geom) WITH (pending_rows = 1);
CREATE INDEX by_id ON posts (id);
SELECT tornado.verify_index('by_id');
SELECT tornado.verify_index('posts');
SELECT tornado.verify_index(0);
CREATE ROLE regress_index_stranger;
GRANT USAGE ON SCHEMA index_test TO regress_index_stranger;
SET ROLE regress_index_stranger;
SELECT tornado.verify_index('kd');
SELECT * FROM tornado.index_segments('kd');
RESET ROLE;

-- Under row-level security an estimate does not tell what the hidden rows hold.
ALTER TABLE posts ENABLE ROW LEVEL SECURITY;
CREATE POLICY some_rows ON posts USING (id % 5000 <> 0);
GRANT SELECT ON posts TO regress_index_stranger;
CREATE FUNCTION estimate(word text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE format('EXPLAIN (FORMAT json) SELECT FROM posts WHERE tornado.contains(body, %L)', word) INTO plan;
    RETURN plan #> '{0, Plan, Plan Rows}';
END $$;
SET ROLE regress_index_stranger;
SELECT estimate('rare') = estimate('absent') AS same, count(*) FROM posts WHERE tornado.contains(body, 'rare');
RESET ROLE;

-- Regions as text.
SELECT r::tornado.region, 'POINT(1 1)'::geometry OPERATOR(tornado.?&) r::tornado.region AS met
FROM unnest(ARRAY['planar', 'planar (0,0,1,1e+30)', 'spherical (170,0,180,1) (-Infinity,0,-170,1)', 'geocentric (2,2,3,3)']) r;
SELECT 'planar (1,1,0,0)'::tornado.region;
SELECT 'planar (0,0,1'::tornado.region;
SELECT tornado.region_around('POINT(0 0)'::geometry, 1, 'flat');

RESET search_path;
DROP SCHEMA index_test CASCADE;
DROP ROLE regress_index_stranger;
