-- Saved searches as applications store them.  Each condition is tried with the listings as the stream
-- and the searches in memory, and the other way round, on values that include all the odd ones.
\i test/lib/begin.psql

SELECT FROM setseed(0.21);
SET timezone = 'Pacific/Auckland';
CREATE FUNCTION one_of(choices anyarray) RETURNS anyelement LANGUAGE sql
AS $$SELECT choices[1 + floor(random() * cardinality(choices))::int]$$;
CREATE FUNCTION number() RETURNS numeric
RETURN CASE WHEN random() < 0.75 THEN floor(random() * 24) / 2 - 2
            ELSE one_of('{NULL,NULL,NULL,NaN,Infinity,-Infinity,1e39,-1e39,1e-50,16777216,16777217}'::numeric[]) END;
CREATE FUNCTION small() RETURNS int RETURN nullif(floor(random() * 6), 5);
CREATE FUNCTION day() RETURNS date
RETURN CASE WHEN random() < 0.85 THEN date '2024-01-01' + small() ELSE one_of('{infinity,-infinity,300000-01-01}'::date[]) END;
CREATE FUNCTION moment() RETURNS timestamp
RETURN CASE WHEN random() < 0.9 THEN timestamp '2024-01-01' + small() * interval '1 day' + one_of('{-1,0,1}'::int[]) * interval '1 us'
            ELSE one_of('{infinity,-infinity}'::timestamp[]) END;
CREATE FUNCTION span() RETURNS interval
RETURN one_of('{NULL,1 mon,30 days,720 hours,29 days 25 hours,-1 day,-24 hours,-1 us,0,1 day -25 hours}'::interval[]);
CREATE FUNCTION prices() RETURNS numrange LANGUAGE sql AS $$
    SELECT CASE WHEN random() < 0.1 THEN NULL WHEN a > b THEN numrange(b, b + 1) ELSE numrange(a, b, one_of('{[],(),[)}'::text[])) END
    FROM (SELECT number() a, number() b OFFSET 0) ends$$;
CREATE FUNCTION tags() RETURNS text[] LANGUAGE sql AS $$
    SELECT CASE WHEN random() < 0.9 THEN ARRAY(SELECT 't' || small() FROM generate_series(1, small())) END$$;
CREATE FUNCTION document() RETURNS jsonb
RETURN one_of(ARRAY[NULL, '{}', '[]', '"t1"', '1', '1.0', 'null', '["t1", "t2"]', '[1, [2, 3]]', '[[2]]', '{"t1": 1}', '{"t1": 1.00, "t2": null}',
                    '{"t1": {}}', '{"t1": {"t2": [1, {"t3": true}]}, "t2": null}', '{"t1": {"t2": [{"t3": true}]}}', '{"t1": [1]}',
                    '[{"t1": 1}, {"t2": 2}]', '[{"t1": 1, "t2": 2}]']::jsonb[]);
CREATE FUNCTION words() RETURNS text
RETURN one_of('{NULL,house,houses,Häuser,Haus,the,red houses,rote Häuser,running dogs,run,""}'::text[]);
CREATE FUNCTION tongue() RETURNS text RETURN one_of('{NULL,english,english,german,simple}'::text[]);

CREATE TABLE listings (
    id serial, price numeric DEFAULT number(), weight float8 DEFAULT number(), rooms int DEFAULT small(),
    kind varchar(5) DEFAULT 't' || small(), day date DEFAULT day(), age interval DEFAULT span(), prices numrange DEFAULT prices(),
    tags text[] DEFAULT tags(), attributes jsonb DEFAULT document(), lon float8 DEFAULT small() / 100.0, lat float8 DEFAULT small() / 100.0,
    title text DEFAULT words(), language text DEFAULT tongue(), config regconfig DEFAULT tongue()::regconfig);
CREATE TABLE searches (
    LIKE listings INCLUDING DEFAULTS, low numeric DEFAULT number(), high numeric DEFAULT number(), since timestamp DEFAULT moment(),
    patterns text[] DEFAULT ARRAY['%' || words() || '%', words() || '_'], ranges nummultirange DEFAULT one_of('{NULL,"{}","{[1,2],[5,)}","{(,0),[3,4)}"}'::nummultirange[]));
CREATE TABLE held_listings (LIKE listings INCLUDING DEFAULTS);
CREATE TABLE new_searches (LIKE searches INCLUDING DEFAULTS);
SELECT tornado.create_stream('listings', text_column => 'title'), tornado.create_stream('new_searches', text_column => 'title');

CREATE PROCEDURE write(count int) LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{searches,held_listings,listings,new_searches}'::text[] LOOP
        EXECUTE format('DELETE FROM %I WHERE random() < 0.15', name);
        EXECUTE format('UPDATE %I SET price = DEFAULT, tags = DEFAULT, config = DEFAULT WHERE random() < 0.1', name);
        EXECUTE format('INSERT INTO %I SELECT FROM generate_series(1, %s)', name, count);
    END LOOP;
END $$;
CALL write(5);

CREATE TABLE conditions (number serial, condition text);
COPY conditions (condition) FROM stdin;
l.price BETWEEN s.low AND s.high
l.price NOT BETWEEN s.low AND s.high
l.price BETWEEN SYMMETRIC s.low AND s.high
l.weight > s.weight AND l.rooms <= s.rooms::bigint AND l.age >= s.age
l.lon::real < s.lon
l.day <= s.since
l.age < s.age OR l.kind = s.kind
l.lat BETWEEN s.lat - 0.01 AND s.lat + 0.01 AND l.lon BETWEEN s.lon - 0.01 AND s.lon + 0.01
abs(l.lat - s.lat) <= 0.01 AND abs(s.lon - l.lon) < s.rooms * 0.01
abs(l.price - s.price) <= s.high
s.prices @> l.price
l.price <@ numrange(least(s.low, s.high), s.high)
s.prices && l.prices
s.prices @> l.prices AND l.prices @> s.price
s.prices <@ l.prices
s.ranges @> l.price OR s.ranges @> l.prices
(s.low IS NULL OR l.price >= s.low) AND (s.high IS NULL OR l.price <= s.high) AND l.rooms = coalesce(s.rooms, l.rooms)
l.price BETWEEN coalesce(s.low, l.price) AND coalesce(s.high, l.price)
l.kind = coalesce(nullif(s.kind, 't0'), l.kind)
coalesce(l.price >= s.low, true) AND coalesce(l.kind = s.kind, s.rooms = 1)
(l.price BETWEEN s.low AND s.high) IS NOT FALSE
(l.price < s.low) IS NOT TRUE AND (l.kind = s.kind) IS TRUE
(l.tags && s.tags OR l.rooms = s.rooms) IS NOT FALSE
CASE WHEN s.kind IS NULL THEN true WHEN s.rooms = 1 THEN false ELSE l.kind = s.kind END
l.rooms = CASE WHEN s.rooms > 0 THEN s.rooms ELSE l.rooms END
l.kind IS NOT DISTINCT FROM s.kind
l.price IS NULL OR l.price <= s.high
l.tags && s.tags
l.tags @> s.tags
l.tags <@ s.tags
s.kind = ANY (l.tags) AND l.kind = ANY (s.tags)
cardinality(s.tags) = 0 OR s.tags IS NULL OR ARRAY[l.rooms, 1] @> ARRAY[s.rooms]
l.attributes @> s.attributes
l.attributes <@ s.attributes
l.attributes ? s.kind
l.attributes ?| s.tags
l.attributes ?& s.tags
ST_Distance(ST_Point(l.lon, l.lat)::geography, ST_Point(s.lon, s.lat)::geography) / 1000 < s.rooms
s.weight >= 100 * ST_Distance(ST_Point(l.lon, l.lat), ST_Point(s.lon, s.lat)) + 1
3 - (ST_Point(l.lon, l.lat) <-> ST_Point(s.lon, s.lat)) * 100 >= l.rooms
(s.lon IS NULL OR ST_DWithin(ST_Point(l.lon, l.lat), ST_Point(s.lon, s.lat), 0.02)) AND l.price <= coalesce(s.high, l.price) AND l.tags && s.tags
l.title @@ plainto_tsquery('english', s.title)
l.title @@ s.title
to_tsvector(s.config, l.title) @@ plainto_tsquery(s.config, s.title)
to_tsvector(s.language::regconfig, l.title) @@ websearch_to_tsquery(s.language::regconfig, s.title)
to_tsvector(l.config, l.title) @@ plainto_tsquery(l.config, s.title)
to_tsvector(s.config, l.title) @@ plainto_tsquery(l.config, s.title)
l.title ILIKE ANY (s.patterns)
l.title LIKE ALL (s.patterns[1:s.rooms])
(l.kind = ANY (s.tags)) IS NOT FALSE
l.kind < s.kind
l.day <= s.since::timestamptz
upper(l.kind) = upper(coalesce(s.kind, l.kind))
CASE s.kind WHEN 't0' THEN true WHEN 't1' THEN l.price < s.high ELSE l.kind = s.kind END
\.

-- The ways round in which nothing is indexed.
CREATE VIEW queries AS
SELECT way || number AS name, condition, format('SELECT l.id, s.id AS search FROM %s ON %s', tables, condition) AS query
FROM conditions, (VALUES ('new listing ', 'listings l JOIN searches s'), ('new search ', 'held_listings l JOIN new_searches s')) ways (way, tables);
SELECT DISTINCT register(name, query, 'changes') FROM queries;
SELECT name, condition FROM queries WHERE NOT EXISTS (SELECT FROM tornado.explain_query(name) line WHERE line LIKE '%indexed: %')
ORDER BY name COLLATE "C";

SET client_min_messages = warning;
CALL write(15);
SELECT compare();
CALL write(15);
SELECT compare();
SELECT name FROM queries WHERE NOT EXISTS (SELECT FROM tornado.answer(name));
SELECT count(tornado.unregister_query(name)) FROM queries;
RESET client_min_messages;

-- All searches have the same place, so they move to the plane of their prices.  None may be lost.
CREATE TABLE flats (id serial, geom geometry DEFAULT xy(random(), random()), price int DEFAULT 10000 * random());
CREATE TABLE wishes AS
SELECT n AS id, ST_Expand(xy(0, 0), 2) AS area, n * 5 AS low, n * 5 + 9 AS high FROM generate_series(1, 2000) n;
SELECT tornado.create_stream('flats');
SELECT register('wishes', $$
    SELECT f.id, w.id AS wish FROM flats f JOIN wishes w ON f.price BETWEEN w.low AND w.high AND ST_Intersects(w.area, f.geom)$$, 'changes');
INSERT INTO flats SELECT FROM generate_series(1, 500);
DELETE FROM wishes WHERE id % 9 = 0;
UPDATE wishes SET high = high + 20 WHERE id % 9 = 1;
INSERT INTO flats SELECT FROM generate_series(1, 100);
SELECT compare();

-- Of 100,000 pairs, few more than the matches reach the exact check.
CREATE TABLE items (id int, price numeric, tags text[], attributes jsonb, title text, config regconfig);
CREATE TABLE filters AS
SELECT n AS id, nullif(n, 1)::numeric AS low, nullif(n + 1, 1001)::numeric AS high, ARRAY['t' || n] AS tags, jsonb_build_object('make', n) AS attributes,
       'w' || n AS words, ARRAY['%item w' || n || ' %'] AS patterns, (ARRAY['english', 'german'])[1 + n % 2]::regconfig AS config
FROM generate_series(1, 1000) n;
SELECT tornado.create_stream('items');
SELECT DISTINCT register('narrow ' || number, 'SELECT i.id FROM items i JOIN filters f ON ' || condition)
FROM unnest(ARRAY[
    '(i.price BETWEEN f.low AND f.high) IS NOT FALSE', 'i.price BETWEEN coalesce(f.low, i.price) AND coalesce(f.high, i.price)',
    'numrange(f.low, f.high) @> i.price', 'abs(i.id - f.id) < 1', 'i.tags && f.tags', 'i.tags <@ f.tags', 'i.attributes @> f.attributes',
    'to_tsvector(f.config, i.title) @@ plainto_tsquery(f.config, f.words)', 'to_tsvector(i.config, i.title) @@ plainto_tsquery(i.config, f.words)',
    'i.title @@ f.words', 'i.title LIKE ANY (f.patterns)']) WITH ORDINALITY AS conditions (condition, number);
INSERT INTO items SELECT n, n, ARRAY['t' || n], jsonb_build_object('make', n), 'item w' || n || ' for sale', 'english' FROM generate_series(10, 1000, 10) n;
SELECT tornado.sync();
SELECT count(*) AS queries, count(*) FILTER (WHERE s.candidates BETWEEN 100 AND 1000) AS narrowed
FROM tornado.queries q JOIN tornado.shapes s USING (shape) WHERE name LIKE 'narrow %';

-- A language may change under the rows that have it, and a row may name one that does not exist.
CREATE TEXT SEARCH CONFIGURATION ours (COPY = english);
CREATE TABLE notes (id int, config regconfig, body text);
CREATE TABLE topics AS SELECT * FROM (VALUES (1, 'houses'), (2, 'house')) topics (id, words);
SELECT tornado.create_stream('notes');
SELECT register('topics', $$
    SELECT n.id, t.id AS topic FROM notes n JOIN topics t ON to_tsvector(n.config, n.body) @@ plainto_tsquery(n.config, t.words)$$);
INSERT INTO notes VALUES (1, 'ours', 'house');
SELECT sorted_news('topics');
ALTER TEXT SEARCH CONFIGURATION ours ALTER MAPPING REPLACE english_stem WITH simple;
INSERT INTO notes VALUES (2, 'ours', 'houses'), (3, 1::oid, 'house'), (4, 'simple', 'house');
DELETE FROM topics WHERE id = 1;
INSERT INTO notes VALUES (5, 'ours', 'houses and a house');
SELECT sorted_news('topics');

-- Queries that differ only in the place and the limit of a scaled distance are one shape.
SELECT register('near ' || n, format('SELECT id FROM flats WHERE ST_Distance(geom::geography, %L) / 1000 < %s', xy(n / 4.0, 0.5), 10 * n), 'changes')
FROM generate_series(1, 3) n;
SELECT count(DISTINCT shape) FROM tornado.queries WHERE name LIKE 'near %';
SELECT count(*) > 0 FROM tornado.explain_query('near 1') line WHERE line LIKE '%indexed: %';
INSERT INTO flats SELECT FROM generate_series(1, 100);
SELECT compare();

-- A join that nothing narrows down says so, also that of a subquery.
SELECT FROM tornado.register_query('pairs', $$SELECT l.id FROM listings l JOIN searches s ON md5(l.title || s.title) < '01'$$);
SELECT FROM tornado.register_query('exists', $$
    SELECT l.id FROM listings l WHERE EXISTS (SELECT FROM searches s WHERE strpos(l.title, s.title) > 0)$$);
SELECT FROM tornado.register_query('narrowed', $$
    SELECT l.id FROM listings l JOIN searches s ON md5(l.title || s.title) < '01' AND l.price < s.high$$);
SELECT FROM tornado.register_query('no join', $$SELECT id FROM listings WHERE strpos(title, 'house') > 0$$);

-- unaccent() is stable only for its dictionary.
CREATE EXTENSION unaccent SCHEMA testing;
CREATE TABLE menus (id int, dish text);
SELECT tornado.create_stream('menus');
SELECT register('plain letters', $$SELECT id FROM menus WHERE unaccent(dish) = 'creme brulee'$$, 'changes');
INSERT INTO menus VALUES (1, 'crème brûlée'), (2, 'crêpe');
SELECT news('plain letters');

\i test/lib/end.psql
