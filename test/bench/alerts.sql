-- A million subscriptions, each a box and one to three words, against a million posts.
SELECT bench.scaled(1000000) AS subscriptions, bench.scaled(100) AS batches, 'posts' AS name \gset
SELECT format('alerts: %s subscriptions, %s posts', bench.commas(:subscriptions), bench.commas(:batches * 10000));

\ir posts.psql

CALL bench.progress('generating subscriptions');
CREATE TABLE subscriptions AS
SELECT id, ST_Expand(near_town(bench.zipf(1, 500)), 0.01 + 0.2 * random(), 0.01 + 0.2 * random()) AS area,
       keywords(1 + id % 3, 100) AS keywords
FROM generate_series(1, :subscriptions) AS id;
ALTER TABLE subscriptions ADD PRIMARY KEY (id);
VACUUM ANALYZE subscriptions;

CREATE TABLE posts (id bigint, geom geometry(Point, 4326), t timestamptz, body text);
SELECT tornado.create_stream('posts', create_index => false);

CALL bench.progress('registering');
SELECT clock_timestamp() AS start \gset
SELECT FROM tornado.register_query('alerts', $$
    SELECT p.id, s.id AS subscription FROM posts p JOIN subscriptions s
    ON ST_Intersects(s.area, p.geom) AND tornado.contains(p.body, VARIADIC s.keywords)$$);
SELECT tornado.sync('1 hour');
SELECT bench.figure('Tornado: from registering until ready', bench.since(:'start'), 's');

\ir timed_load.psql

-- Plain PostGIS would take hours over all the posts, so it gets 2,000 from all along the stream.
CALL bench.progress('matching a sample with plain PostGIS');
CREATE INDEX ON subscriptions USING gist (area);
CREATE INDEX ON subscriptions USING gin (keywords);
CREATE TABLE sample AS SELECT * FROM posts WHERE id % (5 * :batches) = 0;
ANALYZE sample;
SELECT clock_timestamp() AS start \gset
CREATE TABLE expected AS
SELECT p.id, s.id AS subscription FROM sample p JOIN subscriptions s
ON ST_Intersects(s.area, p.geom) AND string_to_array(p.body, ' ') @> s.keywords;
SELECT bench.figure('plain PostGIS with GiST and GIN, matching alone', 2000 / bench.since(:'start'), 'rows/s');

CREATE TABLE feed AS
SELECT (data->>'id')::bigint AS id, (data->>'subscription')::integer AS subscription FROM tornado.results('alerts');
CREATE VIEW got AS SELECT * FROM feed WHERE id IN (SELECT id FROM sample);
SELECT bench.figure('in the feed', count(*), 'results') FROM feed;
SELECT bench.figure('Tornado: for each post or result', 1e6 * :seconds / (:rows + count(*)), 'µs') FROM feed;
SELECT bench.check('got', 'expected');
