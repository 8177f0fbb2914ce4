-- Rectangles and arrays of strings are kept in memory in fewer bytes, and must come back as they were.
\i test/lib/begin.psql

CREATE TABLE posts (id int, geom geometry);
SELECT tornado.create_stream('posts', create_index => false);
CREATE TABLE things (id serial, area geometry, keywords text[], labels varchar[]);

-- Each way round a rectangle, from each corner, and what is nearly one.
INSERT INTO things (area)
SELECT ST_SetSRID(shape, srid)
FROM (VALUES (0.1, 0.2, 0.3, 0.4), (0.3, 0.4, 0.1, 0.2), (0.1, 0.4, 0.3, 0.2), (1, 1, 1, 1), (1, 1, 1, 2),
             (-1e300, -0.0, 1e300, 1e-320), ('-0'::float8, 0, 0, 1)) corners(a, b, c, d),
     ST_MakeEnvelope(a, b, c, d) box, unnest('{0, 4326}'::int[]) srid,
     unnest(ARRAY[box, ST_Reverse(box), ST_Boundary(box), ST_Force3D(box), ST_Affine(box, 1, 0.5, 0, 1, 0, 0),
                  postgis_dropbbox(box), ST_Multi(box)]) shape;
INSERT INTO things (area, keywords, labels)
SELECT 'POLYGON EMPTY', words, words
FROM (VALUES ('{}'::text[]), ('{""}'), ('{a}'), ('{abcd,"",abcde,水}'), ('{a,NULL}'), ('{{a},{b}}'), ('[0:1]={a,b}'), (NULL)
      UNION ALL SELECT ARRAY[repeat('x', n)] FROM generate_series(220, 240) n
      UNION ALL SELECT array_fill(''::text, ARRAY[n]) FROM generate_series(55, 60) n) arrays(words);

SELECT register('things', $$
    SELECT t.id, ST_AsEWKB(CASE WHEN p.id > 0 THEN t.area END) AS area,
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
