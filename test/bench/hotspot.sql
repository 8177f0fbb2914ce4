-- Four evaluators, a million subscriptions all over a country, and posts that crowd in one town after
-- another.  Work is counted rather than timed, so the figures hold with fewer cores than evaluators.
SELECT bench.scaled(1000000) AS subscriptions, 4 AS towns, 14 AS seconds_in_town, 0 AS batches \gset
SELECT format('hotspot: %s subscriptions, 30,000 posts a second, 4 evaluators', bench.commas(:subscriptions));

\ir posts.psql

CREATE FUNCTION anywhere() RETURNS geometry RETURN ST_Point(-125 + 55 * random(), 25 + 24 * random(), 4326);

CALL bench.progress('generating subscriptions');
CREATE TABLE subscriptions AS
SELECT id, ST_Expand(anywhere(), 0.01 + 0.2 * random(), 0.01 + 0.2 * random()) AS area,
       keywords(1 + id % 3, 30) AS keywords
FROM generate_series(1, :subscriptions) AS id;
VACUUM ANALYZE subscriptions;

-- Nine posts in ten are in the town, so a batch is made of offsets from wherever that is.
CREATE TABLE drafts AS
SELECT n, n % 10 > 0 AS is_hot, 0.3 * bench.gauss() AS dx, 0.3 * bench.gauss() AS dy, anywhere() AS elsewhere,
       array_to_string(words(12, 1), ' ') AS body
FROM generate_series(0, 59999) n;
CREATE INDEX ON drafts (n);
VACUUM ANALYZE drafts;

CREATE TABLE posts (id bigserial, geom geometry(Point, 4326), body text, is_first boolean);
CREATE TABLE readings (adaptive boolean, town integer, second integer, slot integer, work bigint);

ALTER SYSTEM SET tornado.evaluators = 4;
SELECT FROM pg_reload_conf();
SELECT tornado.create_stream('posts', create_index => false);
CALL bench.progress('registering');
SELECT FROM tornado.register_query('alerts', $$
    SELECT p.id, s.id AS subscription FROM posts p JOIN subscriptions s
    ON ST_Intersects(s.area, p.geom) AND tornado.contains(p.body, VARIADIC s.keywords)$$);

-- Were the next query to wait for its loading, it would move to a lane, which has no partitions.
SELECT tornado.sync('1 hour');

-- Has a result for each batch, which shows when that was delivered.
SELECT FROM tornado.register_query('pulse', 'SELECT id FROM posts WHERE is_first');
SELECT tornado.sync('1 hour');

-- A batch of 300 posts every 10 ms, and a reading of the evaluators' work every second.
CREATE PROCEDURE visit(town integer, centre geometry, seconds integer) LANGUAGE plpgsql AS $$
DECLARE
    start timestamptz = clock_timestamp();
BEGIN
    FOR batch IN 0 .. 100 * seconds LOOP
        PERFORM pg_sleep_until(start + batch * interval '10 ms');
        INSERT INTO posts (geom, body, is_first)
        SELECT CASE WHEN is_hot THEN ST_Translate(centre, dx, dy) ELSE elsewhere END, body, n % 300 = 0
        FROM drafts WHERE n BETWEEN batch % 200 * 300 AND batch % 200 * 300 + 299;
        IF batch % 100 = 0 THEN
            INSERT INTO readings
            SELECT current_setting('tornado.adaptive')::boolean, town, batch / 100, slot, work
            FROM tornado.evaluators WHERE role = 'active';
            CALL bench.progress('posting in town ' || town, batch, 100 * seconds);
        END IF;
        COMMIT;
    END LOOP;
END $$;

SET synchronous_commit = off;
CHECKPOINT;
SELECT clock_timestamp() AS start \gset
SELECT format('CALL visit(%s, anywhere(), %s)', town, :seconds_in_town) FROM generate_series(1, :towns) town \gexec
SELECT clock_timestamp() AS finish \gset

ALTER SYSTEM SET tornado.adaptive = off;
SELECT FROM pg_reload_conf(), tornado.sync();
SELECT format('CALL visit(%s, anywhere(), 3)', :towns + town) FROM generate_series(1, :towns) town \gexec
SELECT tornado.sync('1 hour');

CREATE VIEW imbalance AS
SELECT adaptive, town, second, max(work) / avg(work) AS ratio
FROM (SELECT adaptive, town, second, work - lag(work) OVER (PARTITION BY town, slot ORDER BY second) AS work
      FROM readings) each_second
WHERE work IS NOT NULL GROUP BY 1, 2, 3;

SELECT bench.figure('busiest over mean, from the 10th second after a move: worst', max(ratio), 'times')
FROM imbalance WHERE adaptive AND second >= 10;
SELECT bench.figure('until it stays within 1.3 times: longest', max(second), 's')
FROM imbalance WHERE adaptive AND ratio > 1.3;
SELECT bench.figure('busiest over mean with tornado.adaptive off: mean', avg(ratio), 'times')
FROM imbalance WHERE NOT adaptive;

CREATE TABLE steps AS SELECT min(at - duration) AS began, max(at) AS ended FROM tornado.migrations
GROUP BY date_trunc('milliseconds', at - duration);
SELECT bench.figure('steps', count(*), ''),
       bench.figure('a step takes: mean', extract(epoch FROM avg(ended - began)), 's') FROM steps \g (fieldsep='\n')

CREATE TABLE gaps AS
SELECT at, lag(at) OVER (ORDER BY at) AS before FROM (SELECT DISTINCT at FROM tornado.results('pulse')) rounds
WHERE at BETWEEN :'start' AND :'finish';
SELECT bench.figure('longest gap in delivery ' || CASE WHEN moves THEN 'during a step' ELSE 'otherwise' END,
                    1000 * extract(epoch FROM max(at - before)), 'ms')
FROM gaps, LATERAL (SELECT EXISTS (SELECT FROM steps WHERE at >= began AND before <= ended) AS moves) step
GROUP BY moves ORDER BY moves DESC;

ALTER SYSTEM RESET tornado.adaptive;
ALTER SYSTEM RESET tornado.evaluators;
SELECT FROM pg_reload_conf();

CALL bench.progress('matching a sample with plain PostGIS');
CREATE INDEX ON subscriptions USING gist (area);
CREATE TABLE expected AS
SELECT p.id, s.id AS subscription FROM posts p JOIN subscriptions s
ON ST_Intersects(s.area, p.geom) AND string_to_array(p.body, ' ') @> s.keywords WHERE p.id % 97 = 0;
CREATE TABLE got AS
SELECT (data->>'id')::bigint AS id, (data->>'subscription')::integer AS subscription FROM tornado.results('alerts')
WHERE (data->>'id')::bigint % 97 = 0;
SELECT bench.check('got', 'expected');
