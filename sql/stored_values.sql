-- Rectangles, arrays of strings and bigints are kept in memory in fewer bytes, and must come back as they were.
\i test/lib/begin.psql

CREATE TABLE posts (id int, geom geometry);
SELECT tornado.create_stream('posts', create_index => false);
CREATE TABLE things (id serial, area geometry, keywords text[], labels varchar[], size bigint);

-- Each way round a rectangle, from each corner, and what is nearly one.
INSERT INTO things (area)
SELECT ST_SetSRID(shape, srid)
FROM (VALUES (0.1, 0.2, 0.3, 0.4), (0.3, 0.4, 0.1, 0.2), (0.1, 0.4, 0.3, 0.2), (1, 1, 1, 1), (1, 1, 1, 2),
             (-1e300, -0.0, 1e300, 1e-320), ('-0'::float8, 0, 0, 1),
             (-122.5623613, 45.1156457, -122.5459167, 45.1320903), (-122.56236131, 45, -122, 46), (pi(), 1, 4, 2),
             (500000.25, 4649776.22, 500100, 4649800), (0, 0, 2147483647, 1), (0, 0, 2147483646, 1),
             (-2147483648, 0, 0, 1), (1e-9, 2e-9, 2.147483646, 1)) corners(a, b, c, d),
     ST_MakeEnvelope(a, b, c, d) box, unnest('{0, 4326}'::int[]) srid,
     unnest(ARRAY[box, ST_Reverse(box), ST_Boundary(box), ST_Force3D(box), ST_Affine(box, 1, 0.5, 0, 1, 0, 0),
                  postgis_dropbbox(box), ST_Multi(box)]) shape;
INSERT INTO things (area, keywords, labels)
SELECT 'POLYGON EMPTY', words, words
FROM (VALUES ('{}'::text[]), ('{""}'), ('{a}'), ('{abcd,"",abcde,水}'), ('{a,NULL}'), ('{{a},{b}}'), ('[0:1]={a,b}'), (NULL)
      UNION ALL SELECT ARRAY[repeat('x', n)] FROM generate_series(220, 240) n
      UNION ALL SELECT array_fill(''::text, ARRAY[n]) FROM generate_series(55, 60) n) arrays(words);
INSERT INTO things (size)
SELECT sign * (2::numeric ^ bits + step)
FROM unnest('{1, -1}'::int[]) sign, unnest('{0, 31, 32, 62}'::int[]) bits, generate_series(-1, 1) step;

SELECT register('things', $$
    SELECT t.id, CASE WHEN p.id > 0 THEN t.size END AS size, ST_AsEWKB(CASE WHEN p.id > 0 THEN t.area END) AS area,
           Box2D(CASE WHEN p.id > 0 THEN t.area END)::text AS box,
           CASE WHEN p.id > 0 THEN t.keywords END::text AS keywords, CASE WHEN p.id > 0 THEN t.labels END::text AS labels
    FROM posts p, things t$$, 'changes');
INSERT INTO posts VALUES (1);
SELECT compare();
SELECT count(*) FROM tornado.answer('things');

DELETE FROM things WHERE id % 2 = 0;
INSERT INTO posts VALUES (2);
SELECT compare();

\i test/lib/end.psql
