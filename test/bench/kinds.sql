-- Other kinds of subscription than a box and words, a million of each.
SELECT bench.scaled(30) AS batches \gset
SELECT format('kinds: %s subscriptions, %s posts; each answer is checked', bench.commas(bench.scaled(1000000)),
              bench.commas(:batches * 10000));

\ir posts.psql
\ir trial.psql

CALL trial('boxes', 'box_near_town() AS area, keywords(1 + id % 3, 100) AS keywords');

CALL trial('circles on geography',
           'near_town(bench.zipf(1, 500))::geography AS centre, 1000 + 20000 * random() AS radius,
            keywords(1 + id % 3, 100) AS keywords',
           'ST_DWithin(p.geom, s.centre, s.radius) AND tornado.contains(p.body, VARIADIC s.keywords)',
           posts => 'geom geography(Point)');

SELECT ST_MakePolygon(ST_AddPoint(line, ST_StartPoint(line))) AS star
FROM (SELECT ST_MakeLine(ST_Point(r * cos(n * pi() / 10), r * sin(n * pi() / 10), 4326) ORDER BY n) AS line
      FROM (SELECT n, 0.7 + 0.6 * random() AS r FROM generate_series(1, 20) n) rays) outline \gset
CREATE FUNCTION star_at(centre geometry, size float8) RETURNS geometry
RETURN ST_Affine(:'star'::geometry, size, 0, 0, size, ST_X(centre), ST_Y(centre));
CALL trial('polygons of 20 corners',
           'star_at(near_town(bench.zipf(1, 500)), 0.01 + 0.2 * random()) AS area, keywords(1 + id % 3, 100) AS keywords');

-- The posts' words are taken as lexemes, so that to_tsvector is not what is timed.
CREATE FUNCTION parsed(body text) RETURNS tsvector IMMUTABLE RETURN body::tsvector;
CALL trial('tsquery with OR and NOT',
           $$box_near_town() AS area, format('(%s | %s) & !%s', VARIADIC keywords(3, 400))::tsquery AS tsq$$,
           'ST_Intersects(s.area, p.geom) AND p.tsv @@ s.tsq',
           posts => 'geom geometry(Point, 4326), tsv tsvector GENERATED ALWAYS AS (parsed(body)) STORED');

CALL trial('no words', 'ST_Expand(near_town(bench.zipf(1, 500)), 0.0005 + 0.004 * random()) AS area',
           'ST_Intersects(s.area, p.geom)');

CALL trial('no place', 'keywords(2 + id % 2, 300) AS keywords', 'tornado.contains(p.body, VARIADIC s.keywords)');

TABLE report;
