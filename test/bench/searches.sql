-- A million saved searches against 200,000 listings.  A search has a category, up to two tags, a
-- range of prices and a radius around a place, and leaves out any of them by NULL.
SELECT bench.scaled(1000000) AS searches, bench.scaled(20) AS batches, 'listings' AS name \gset
SELECT format('searches: %s saved searches, %s listings', bench.commas(:searches), bench.commas(:batches * 10000));

SELECT array_agg(-125 + 55 * random()) AS xs, array_agg(25 + 24 * random()) AS ys
FROM generate_series(1, 500) \gset
CREATE FUNCTION near_town(town integer) RETURNS geography
RETURN ST_Point((:'xs'::float8[])[town] + 0.3 * bench.gauss(), (:'ys'::float8[])[town] + 0.3 * bench.gauss(), 4326);
CREATE FUNCTION price() RETURNS numeric RETURN round(exp(5 + 1.5 * bench.gauss())::numeric, 2);
CREATE FUNCTION category() RETURNS integer RETURN bench.zipf(10, 1000);
CREATE FUNCTION tag(commonest integer) RETURNS text RETURN 'tag' || bench.zipf(commonest, 20000);

CALL bench.generate('listings', $$
    SELECT id, near_town(bench.zipf(1, 500)), price(), category(), ARRAY[tag(1), tag(1), tag(1), tag(1), tag(1)]
    FROM generate_series(%1$s * 10000 - 9999, %1$s * 10000) AS id$$, :batches);

-- Each of the four is missing from a fifth, and so is either end of a range.  A site would refuse
-- searches that match much of all it has, so a search has at least two of category, tags and place.
CALL bench.progress('generating searches');
CREATE TABLE searches AS
SELECT id, CASE WHEN id % 5 <> 0 THEN category() END AS category,
       CASE WHEN id % 5 <> 1 THEN (ARRAY[tag(100), tag(100)])[1:1 + id % 2] END AS tags,
       CASE WHEN id % 5 <> 2 THEN near_town(bench.zipf(1, 500)) END AS centre,
       CASE WHEN id % 5 <> 2 THEN 1000 + 20000 * random() END AS radius,
       CASE WHEN has_prices AND random() < 0.8 THEN round(price * 0.7) END AS low,
       CASE WHEN has_prices AND random() < 0.8 THEN round(price * 1.3) END AS high
FROM (SELECT id, price(), random() < 0.8 AS has_prices FROM generate_series(1, :searches) AS id) chosen;
ALTER TABLE searches ADD PRIMARY KEY (id);
VACUUM ANALYZE searches;

CREATE TABLE listings (id bigint, place geography(Point, 4326), price numeric, category integer, tags text[]);
SELECT tornado.create_stream('listings', create_index => false);

SELECT $$(s.category IS NULL OR l.category = s.category) AND (s.tags IS NULL OR l.tags @> s.tags)
    AND (s.low IS NULL OR l.price >= s.low) AND (s.high IS NULL OR l.price <= s.high)
    AND (s.centre IS NULL OR ST_DWithin(l.place, s.centre, s.radius))$$ AS condition \gset

CALL bench.progress('registering');
SELECT clock_timestamp() AS start \gset
SELECT FROM tornado.register_query('searches', 'SELECT l.id, s.id AS search FROM listings l JOIN searches s ON ' || :'condition');
SELECT tornado.sync('1 hour');
SELECT bench.figure('Tornado: from registering until ready', bench.since(:'start'), 's');

\ir timed_load.psql

CREATE TABLE feed AS
SELECT (data->>'id')::bigint AS id, (data->>'search')::integer AS search FROM tornado.results('searches');
SELECT bench.figure('in the feed', count(*), 'results') FROM feed;
SELECT bench.figure('Tornado: for each listing or result', 1e6 * :seconds / (:rows + count(*)), 'µs') FROM feed;

-- No one index serves an optional filter, so plain SQL does best with a branch for each kind of
-- search.  It gets 1,000 listings from all along the stream.
CALL bench.progress('matching a sample with plain PostGIS');
CREATE EXTENSION btree_gist;
CREATE INDEX ON searches USING gist (category, centre) WHERE tags IS NULL;
CREATE INDEX ON searches ((tags[1]), category) WHERE tags IS NOT NULL;
ANALYZE searches;
CREATE TABLE sample AS SELECT * FROM listings WHERE id % (10 * :batches) = 0;
ANALYZE sample;
SET jit = off;
SELECT clock_timestamp() AS start \gset
CREATE TABLE expected AS
SELECT l.id, s.id AS search FROM sample l, LATERAL (
    SELECT * FROM searches WHERE tags IS NULL AND category = l.category AND ST_DWithin(centre, l.place, 21000)
    UNION ALL SELECT * FROM searches WHERE tags IS NOT NULL AND tags[1] = ANY (l.tags) AND category = l.category
    UNION ALL SELECT * FROM searches WHERE tags IS NOT NULL AND tags[1] = ANY (l.tags) AND category IS NULL
    OFFSET 0) s
WHERE :condition;
SELECT bench.figure('plain PostGIS with GiST and B-tree, matching alone', 1000 / bench.since(:'start'), 'rows/s');

CREATE VIEW got AS SELECT * FROM feed WHERE id IN (SELECT id FROM sample);
SELECT bench.check('got', 'expected');
