-- Taking parameters and constants out of a query does not change what it means.
\i test/lib/begin.psql

CREATE TABLE posts (id int, geom geometry, body text, tag uuid);
CREATE TABLE others (id int);
SELECT tornado.create_stream('posts');
INSERT INTO others VALUES (100);

-- Two parameters that happen to be equal at first
SELECT register('two', 'SELECT id, geom <-> @home::geometry AS d FROM posts ORDER BY geom <-> @here::geometry LIMIT 1',
                NULL, '{"home": "SRID=4326;POINT(0 0)", "here": "SRID=4326;POINT(0 0)"}');
-- Casts that leave no trace on the first value
SELECT register('cast', 'SELECT id FROM posts WHERE ST_Intersects(geom::geography, ST_Buffer( @p::geography, 10))',
                'changes', '{"p": null}'),
       register('array', 'SELECT id FROM posts WHERE tag = ANY ( @tags::uuid[])', 'changes', '{"tags": []}');
-- A condition that the planner needs as it is written
SELECT register('full', 'SELECT p.id, o.id AS other FROM posts p FULL JOIN others o ON 1 = 1');
-- More alternatives than can be multiplied out
SELECT register('many', 'SELECT id FROM posts WHERE ' || string_agg(
           format('(tornado.contains(body, %L) OR tornado.contains(body, %L))', 'w' || n, 'all'), ' AND '), 'changes')
FROM generate_series(1, 40) n;

INSERT INTO posts VALUES (1, xy(0, 0), 'all', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'), (2, xy(5, 0), 'w1 w2', NULL);
SELECT tornado.set_params('two', '{"here": "SRID=4326;POINT(9 0)"}'),
       tornado.set_params('cast', '{"p": {"type": "Point", "coordinates": [0, 0]}}'),
       tornado.set_params('array', '{"tags": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]}');
SELECT compare();
SELECT name, data FROM tornado.queries, tornado.answer(name) ORDER BY 1, 2;

-- The casts hold too when the text no longer parses.
SELECT tornado.set_params('cast', '{"p": null}');
ALTER TABLE posts RENAME geom TO place;
SELECT tornado.set_params('cast', '{"p": {"type": "Point", "coordinates": [5, 0]}}');
SELECT tornado.sync();
SELECT data FROM tornado.answer('cast');

-- A branch without a master is no news, however deep the UNION is.
SELECT register('union', 'SELECT * FROM (SELECT id FROM posts UNION ALL SELECT id FROM others) u');
INSERT INTO posts VALUES (3);
SELECT news('union');

-- What GROUP BY reads and calls counts like anything else.
SELECT register('grouped', 'SELECT (SELECT max(id) FROM others) AS most, count(*) FROM posts GROUP BY 1');
SELECT news('grouped');
INSERT INTO others VALUES (200);
SELECT news('grouped');
SELECT refusal($$SELECT register('random', 'SELECT count(*) FROM posts GROUP BY random()')$$);

-- A table that is joined to the nearest rows is left to the executor.
SELECT register('joined', $$SELECT o.id FROM (SELECT id FROM posts ORDER BY place <-> xy(0, 0) LIMIT 3) p
                            JOIN others o USING (id)$$, 'changes');

\i test/lib/end.psql
