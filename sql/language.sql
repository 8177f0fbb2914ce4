-- The papers' language: execute() and translate().
\i test/lib/begin.psql
CREATE TABLE tweets (id int PRIMARY KEY, loc geometry(Point, 4326), origin geometry, t timestamptz DEFAULT now(),
                     body text, author text);
CREATE TABLE osmdata (id int, loc geography, text text, kind text);
CREATE TABLE vehicles (id int, loc geometry(Point, 4326), t timestamp, label text);
SELECT tornado.create_stream('tweets', 'loc', 'body'),
       tornado.create_stream('vehicles', object_column => 'id', clock => 'event');
INSERT INTO osmdata VALUES (7, 'POINT(1 1)', 'Aquarium attraction', 'x'), (8, 'POINT(1 1)', 'Aquarium shop', 'x');

-- The first paper's tourist.  T is the table here, although it has a column t.
\set q1 'REGISTER QUERY q1 AS\nSELECT * FROM OSMData AS O, Tweets AS T\nWHERE WITHIN_DISTANCE(T, O, Threshold)\nand INSIDE (T, @currentMapView)\nand INSIDE (O, @currentMapView)\nand CONTAINS(O.text, "attraction")\nand OVERLAPS(T.text, O.text);'
\set params '{"Threshold": 200, "currentMapView": {"type": "Polygon", "coordinates": [[[0,0],[2,0],[2,2],[0,2],[0,0]]]}}'
SELECT tornado.translate(:'q1');
SELECT r->>'query', r->>'channel' LIKE 'tornado\_%' FROM tornado.execute(:'q1', :'params') r;
SELECT r->>'channel' = (SELECT channel FROM tornado.queries) FROM tornado.execute(:'q1', :'params') r;
SELECT strategy, emit FROM tornado.queries;
INSERT INTO tweets (id, loc, body) VALUES
    (1, xy(1.001, 1), 'The aquarium is full'), (2, xy(1.01, 1), 'aquarium'), (3, xy(1, 1), 'lunch');
SELECT tornado.set_params('q1', '{"Threshold": 2000}');
INSERT INTO tweets (id, loc, body) VALUES (4, xy(1.01, 1), 'aquarium');
SELECT tornado.sync();
SELECT data->'t_id', data->'o_id', data->>'t_body' FROM tornado.results('q1');
SELECT refusal($$SELECT tornado.execute('REGISTER QUERY q1 AS SELECT id FROM tweets')$$);
SELECT r->>'query' FROM tornado.execute('REGISTER QUERY Q1 AS SELECT id FROM tweets', replace => true) r;

-- Its taxis.  Each counts where it is now, and at 60 degrees north a degree east is the shorter one.
INSERT INTO vehicles VALUES
    (1, xy(0, 60), '2020-01-01 10:00', 'Taxi Company'), (1, xy(9, 60), '2020-01-01 10:05', 'Taxi Company'),
    (2, xy(0, 60.8), '2020-01-01 10:00', 'Taxi Company'), (3, xy(1, 60), '2020-01-01 10:04:30', 'Taxi Company'),
    (4, xy(0, 60), '2020-01-01 10:00', 'Bus Company');
\set q2 'RUN QUERY q2 AS\nSELECT kNN FROM Vehicles AS V\nWHERE CONTAINS(V.text, "Taxi", "Company")\nand kNN.k=5 and kNN.Focal (@myLoc);'
\set here '{"myLoc": {"type": "Point", "coordinates": [0, 60]}, "k": 1}'
SELECT tornado.translate(:'q2');
SELECT r->'id' FROM tornado.execute(:'q2', :'here') r;
SELECT r->>'query' FROM tornado.execute('REGISTER QUERY nearest AS
    SELECT id FROM Vehicles WHERE kNN.Focal(myloc) AND id BETWEEN 1 AND 3 AND kNN.k=@k', :'here') r;
SELECT news('nearest');
SELECT tornado.set_params('nearest', '{"myLoc": {"type": "Point", "coordinates": [8, 60]}}');
SELECT news('nearest');

-- A kNN join
\set pairs 'SELECT T.id, V.id AS taxi FROM Tweets T, Vehicles V WHERE T.id < 3 AND kNN.k = 1 AND kNN.Focal(T)'
SELECT tornado.translate(:'pairs');
SELECT tornado.execute(:'pairs') ORDER BY 1;
SELECT r->>'query' FROM tornado.execute('REGISTER QUERY pairs AS ' || :'pairs') r;
SELECT name, strategy, emit FROM tornado.queries ORDER BY 1;

-- Windows
SELECT tornado.sync();
SELECT statement, tornado.translate(statement), ARRAY(SELECT tornado.execute(statement, '{"w": "10 s"}') ORDER BY 1)
FROM unnest(ARRAY[
    'SELECT id FROM Vehicles[1min]', 'SELECT V.id FROM Vehicles V [ 0.25 min ]', 'SELECT id FROM Vehicles[@w] AS V',
    'SELECT id, V.text FROM testing.Vehicles[now] V', 'SELECT id FROM Vehicles_latest[1h] WHERE id < 3',
    'SELECT O.id, V.id AS v FROM (OSMData O LEFT JOIN Vehicles[1.5sec] V ON V.id = O.id - 6)']) statement;

-- Names
SELECT tornado.translate(statement), (SELECT tornado.execute(statement, '{"LIMIT_": 1, "id": 0}') LIMIT 1)
FROM unnest(ARRAY[
    'SELECT O FROM OSMData O',
    'SELECT T.text FROM Tweets T WHERE t IS NOT NULL ORDER BY text DESC LIMIT limit_',
    'SELECT "id" FROM OSMData WHERE text LIKE"%shop" AND NOT CONTAINS(text, "kind") AND id<>@id',
    'SELECT "it''s ""[1min]""; --" AS said',
    'SELECT DISTINCT * FROM (SELECT 1 AS x) a JOIN (SELECT 1 AS x) b USING (x) ORDER BY a.x',
    'SELECT a.x, b_y FROM (SELECT * FROM (SELECT 1 AS x) a, (SELECT 2 AS y) b)',
    'SELECT id FROM OSMData O WHERE EXISTS (SELECT FROM Tweets[1h] T WHERE WITHIN_DISTANCE(O, T, 1))',
    'SELECT distance(0, 0, 3, 2 + 2)']) statement;
SELECT tornado.execute(format('SELECT CONTAINS(%L, %I)', repeat('x', 100), repeat('X', 100)));

SELECT tornado.translate('REGISTER QUERY "it''s" AS SELECT $$a$$ AS a, RELATED(T.text, "id") AS b$q1 FROM Tweets T');

-- Plain SQL stays as it is.
SELECT count(*), bool_and(tornado.translate(statement) = statement) FROM unnest(ARRAY[
    E'SELECT (ARRAY[1, 2])[1], ''[1min]'' /* TS JOIN */ -- kNN.k\n, $x$"$x$ AS "select"',
    'SELECT (now(), now()) OVERLAPS (now(), now()), 1 IS DISTINCT FROM 2, extract(year FROM now())',
    'WITH RECURSIVE n(i) AS (VALUES (1) UNION SELECT i + 1 FROM n WHERE i < 3) SELECT * FROM n',
    'SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY id), count(*) FILTER (WHERE id > 1) FROM ONLY (tweets)',
    'SELECT n FROM ROWS FROM (generate_series(1, 2)) WITH ORDINALITY AS g(x, n), LATERAL (SELECT x) AS ts JOIN osmdata ON true',
    '(SELECT id FROM tweets) EXCEPT (SELECT id FROM osmdata) ORDER BY 1', 'TABLE tweets']) statement;

-- An error points at its place.
CREATE FUNCTION blame(statement text) RETURNS SETOF jsonb LANGUAGE sql AS 'SELECT tornado.execute($1)';
SELECT blame('REGISTER q AS SELECT 1');
SELECT blame('RUN QUERY q AS SELECT * FROM Vehicles[1min] V WHERE CONTAINS(V.text, "é") AND AND true');
SELECT blame('SELECT * FROM Vehicles[1min] V WHERE');
SELECT blame('SELECT kNN FROM Vehicles V WHERE kNN.k = 5 AND kNN.Focal(nowhere)');
SELECT blame('SELECT kNN FROM Vehicles V WHERE kNN.k = 5');
SELECT blame('SELECT kNN FROM Vehicles V WHERE id = 1 OR id = 2 AND kNN.k = 5 AND kNN.Focal(V)');
SELECT blame('SELECT kNN FROM Vehicles V WHERE kNN.k < 5');
SELECT blame('SELECT id FROM Vehicles V WHERE INSIDE(V, @view)');
SELECT blame('SELECT id FROM Vehicles V WHERE CONTAINS(V.text, "open');
SELECT blame('SELECT id FROM Vehicles V WHERE CONTAINS(V.text, "a"');
SELECT blame('SELECT 1 FROM read_so_far R, Vehicles V WHERE INSIDE(V, R)');
SELECT blame('SELECT id FROM Vehicles[1fortnight]');
SELECT blame('SELECT id FROM Vehicles[10]');
SELECT blame('SELECT id FROM OSMData[now]');
SELECT blame('MASTER Nothing SELECT 1');
SELECT blame('SELECT 1; DROP TABLE tweets');
SELECT blame('DELETE FROM tweets');
SELECT blame('WITH gone AS (DELETE FROM tweets RETURNING id) SELECT id FROM gone');
SELECT blame('RUN QUERY q AS ACTIVATE name FROM read_so_far');
SELECT blame('SELECT 1 FROM OSMData TS JOIN kind, text AS a IN kind');
SELECT blame('SELECT 1 FROM OSMData TS JOIN kind AS a WHERE true');
SELECT blame('');
SELECT blame(NULL);
SELECT blame(repeat(' ', 5000000));
SELECT split_part(refusal(format('SELECT blame(%L)', repeat('(', 200000) || repeat(')', 200000))), ' ', 1);

-- PostGIS need not be on the search path.
SET search_path = testing;
SELECT tornado.translate('SELECT distance(0, 0, 1, 1) FROM Vehicles WHERE kNN.k = 1 AND kNN.Focal(''POINT(0 0)'')');
\i test/lib/end.psql
