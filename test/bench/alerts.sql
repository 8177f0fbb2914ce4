-- A million subscriptions, each a box and one to three words, against a million posts.
SELECT bench.scaled(1000000) AS subscriptions, bench.scaled(100) AS batches \gset
SELECT format('alerts: %s subscriptions, %s posts', bench.commas(:subscriptions), bench.commas(:batches * 10000));

\ir posts.psql

CALL bench.progress('generating subscriptions');
CREATE TABLE subscriptions AS
SELECT id, ST_Expand(near_town(bench.zipf(1, 500)), 0.01 + 0.2 * random(), 0.01 + 0.2 * random()) AS area,
       keywords(1 + id % 3, 100) AS keywords
FROM generate_series(1, :subscriptions) AS id;
ALTER TABLE subscriptions ADD PRIMARY KEY (id);
VACUUM ANALYZE subscriptions;

CREATE FUNCTION reach(s subscriptions) RETURNS geometry RETURN s.area;
CREATE FUNCTION split(body text) RETURNS text[] IMMUTABLE RETURN string_to_array(body, ' ');

\set columns 'id bigint, geom geometry(Point, 4326), t timestamptz, body text'
\set near 'ST_Intersects(s.area, p.geom)'
\ir subscribed.psql
