-- Subscriptions and posts that defeat an index which is built on a guess.
SELECT bench.scaled(30) AS batches \gset
SELECT format('skew: %s subscriptions, %s posts; each answer is checked', bench.commas(bench.scaled(1000000)),
              bench.commas(:batches * 10000));

\ir posts.psql
\ir trial.psql

CALL trial('boxes', 'box_near_town() AS area, keywords(1 + id % 3, 100) AS keywords');

CALL trial('all have the commonest word', 'box_near_town() AS area, word(1) || keywords(1 + id % 2, 100) AS keywords');

CALL trial('all are that word alone',
           'ST_Expand(near_town(bench.zipf(1, 500)), 0.0005 + 0.004 * random()) AS area, ARRAY[word(1)] AS keywords');

-- The first town has a ninth of the posts.
-- Plain PostGIS does best there without its spatial index.
CALL prepare_trial('all are one box',
    format('%L::geometry AS area, keywords(2 + id %% 2, 100) AS keywords', ST_Expand(near_town(1), 1)),
    bench.scaled(1000000), 'ST_Intersects(s.area, p.geom) AND tornado.contains(p.body, VARIADIC s.keywords)',
    'geom geometry(Point, 4326)');
CALL time_trial('all are one box', 'posts', :batches);
CALL check_trial('all are one box', 'ST_Distance(s.area, p.geom) = 0 AND split(p.body) @> s.keywords');

-- A tenth of the subscriptions have one of ten rare words as their rarest.  Then those are in every post.
CALL bench.generate('news', format($$
    SELECT id, near_town(bench.zipf(1, 500)), timestamptz '2024-01-01', array_to_string(words(9, 1) ||
           ARRAY['news' || id %%%% 10, 'news' || (id + 1) %%%% 10, 'news' || (id + 2) %%%% 10], ' ')
    FROM generate_series(%%1$s * 10000 - 9999, %%1$s * 10000) AS id$$), :batches);
CALL prepare_trial('rare words become common',
    $$box_near_town() AS area, CASE WHEN id % 20 < 2 THEN ARRAY['news' || id / 20 % 10] || keywords(1, 100)
                                    ELSE keywords(1 + id % 3, 100) END AS keywords$$,
    bench.scaled(1000000), 'ST_Intersects(s.area, p.geom) AND tornado.contains(p.body, VARIADIC s.keywords)',
    'geom geometry(Point, 4326)');
INSERT INTO posts (id, geom, body) SELECT 0, NULL, array_to_string(words(12, 1), ' ') FROM generate_series(1, 50000);
SELECT tornado.sync('1 hour');
CALL time_trial('rare words become common', 'news', :batches);
CALL check_trial('rare words become common', 'ST_Intersects(s.area, p.geom) AND split(p.body) @> s.keywords');

TABLE report;
