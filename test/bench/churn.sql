-- Subscriptions are inserted, moved and deleted at 10,000 a second while posts arrive.
SELECT bench.scaled(100) AS batches, bench.scaled(1000000) AS size \gset
SELECT format('churn: %s subscriptions, 10,000 changes and 100,000 posts a second', bench.commas(:size));

\ir posts.psql
\ir trial.psql

\set condition 'ST_Intersects(s.area, p.geom) AND tornado.contains(p.body, VARIADIC s.keywords)'
CALL prepare_trial('churn', 'box_near_town() AS area, keywords(1 + id % 3, 100) AS keywords', :size, :'condition',
                   'geom geometry(Point, 4326)');
CREATE INDEX ON subscriptions (id);
CREATE TABLE fresh AS
SELECT id, box_near_town() AS area, keywords(1 + id % 3, 100) AS keywords FROM generate_series(1, 1000 * :batches) id;
CREATE INDEX ON fresh (id);
ANALYZE subscriptions, fresh;
SELECT pid AS evaluator FROM tornado.sync(), tornado.evaluators ORDER BY slot LIMIT 1 \gset
CREATE TABLE commits (batch integer, at timestamptz);

-- Every tenth of a second: 400 updates, 300 deletions, 300 insertions, and 10,000 posts.
CREATE PROCEDURE churn(size integer, batches integer) LANGUAGE plpgsql AS $$
DECLARE
    start timestamptz = clock_timestamp();
BEGIN
    FOR batch IN 1 .. batches LOOP
        PERFORM pg_sleep_until(start + (batch - 1) * interval '100 ms');
        UPDATE subscriptions s SET area = f.area, keywords = f.keywords FROM fresh f
        WHERE f.id BETWEEN 1000 * batch - 999 AND 1000 * batch - 600 AND s.id = f.id::bigint * 7919 % size + 1;
        DELETE FROM subscriptions
        WHERE id = ANY (ARRAY(SELECT n::bigint * 7919 % size + 1 FROM generate_series(1000 * batch - 599, 1000 * batch - 300) n));
        INSERT INTO subscriptions SELECT size + id, area, keywords FROM fresh WHERE id BETWEEN 1000 * batch - 299 AND 1000 * batch;
        -- The posts that are checked come last, when the subscriptions are as they stay.
        EXECUTE format('COPY posts (id, geom, t, body) FROM %L', bench.file('posts', batches + 1 - batch));
        INSERT INTO commits VALUES (batches + 1 - batch, clock_timestamp());
        COMMIT;
        CALL bench.progress('changing subscriptions', batch, batches);
    END LOOP;
    PERFORM tornado.sync('1 hour');
    UPDATE trials SET seconds = bench.since(start), posts = 10000 * batches;
END $$;
CALL churn(:size, :batches);

CREATE TABLE delays AS
SELECT extract(epoch FROM max(r.at) - c.at) AS seconds
FROM commits c JOIN tornado.results('trial') r ON ((r.data->>'id')::bigint + 9999) / 10000 = c.batch GROUP BY c.batch, c.at;

SELECT bench.figure('subscription changes', posts / 10 / seconds, 'a second') || E'\n' ||
       bench.figure('posts beside them', posts / seconds, 'a second') FROM trials;
SELECT bench.figure('from a batch''s commit to its last result''s time: mean', 1000 * avg(seconds), 'ms') || E'\n' ||
       bench.figure('the same: longest', 1000 * max(seconds), 'ms') FROM delays;
SELECT bench.figure('evaluators that were started anew', count(*) FILTER (WHERE slot = 0 AND pid <> :evaluator), '')
FROM tornado.evaluators;

CREATE INDEX ON subscriptions USING gist (area);
CREATE TABLE sample AS SELECT * FROM posts WHERE id <= 1000;
SELECT clock_timestamp() AS start \gset
CREATE TABLE expected AS
SELECT p.id, s.id AS subscription FROM sample p JOIN subscriptions s ON ST_Intersects(s.area, p.geom) AND split(p.body) @> s.keywords;
SELECT bench.figure('plain PostGIS with GiST, matching alone', 1000 / bench.since(:'start'), 'posts/s');
CREATE TABLE got AS
SELECT (data->>'id')::bigint AS id, (data->>'subscription')::integer AS subscription FROM tornado.results('trial')
WHERE (data->>'id')::bigint <= 1000;
SELECT bench.check('got', 'expected');
