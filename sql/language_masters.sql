-- The papers' language: MASTER, TS JOIN and ACTIVATE.
\i test/lib/begin.psql
SET client_min_messages = warning;
CREATE TABLE position (name text, x float8, y float8, t timestamptz DEFAULT clock_timestamp());
CREATE TABLE sensor (temperature float8, t timestamptz DEFAULT clock_timestamp());
CREATE TABLE camloc (name text, attribute text, x float8, y float8);
SELECT count(tornado.create_stream(s)) FROM unnest('{position,sensor}'::regclass[]) s;
SELECT format('CREATE TABLE camera%s (video text, t timestamptz DEFAULT clock_timestamp())', n),
       format($$SELECT FROM tornado.create_stream('camera%s')$$, n),
       format($$INSERT INTO camera%1$s VALUES ('old %1$s', now() - interval '1 h'), ('new %1$s', now())$$, n),
       format($$INSERT INTO camloc VALUES ('Camera%s', 'video', %s, 0)$$, n, 100 * n)
FROM generate_series(1, 10) n
\set ECHO none
\gexec
\set ECHO all

-- Registers a statement, and returns the query's name.
CREATE FUNCTION named(statement text) RETURNS text LANGUAGE sql AS $$
    SELECT r->>'query' FROM tornado.execute(statement) r
$$;

-- The second paper's figure 8, for all ten cameras
SELECT 'MASTER Position SELECT * FROM(' || string_agg(format($$
  SELECT Camera%1$s.Video
  FROM Position[1msec],Camera%1$s[1min],CamLoc
  WHERE Position.Name='A'
  AND CamLoc.Name = 'Camera%1$s'
  AND distance(CamLoc.X,CamLoc.Y,Position.X,Position.Y)<50
$$, n), 'UNION' ORDER BY n) || ')AS AllCamera' AS figure FROM generate_series(1, 10) n \gset
SELECT named(:'figure') AS name \gset
SELECT :'name' ~ '^query_[0-9a-f]{16}$', named(:'figure') = :'name', count(*) FROM tornado.queries;
INSERT INTO position VALUES ('A', 120, 0), ('B', 200, 0), ('A', 550, 0);
SELECT news(:'name');
INSERT INTO camera1 VALUES ('no master');
SELECT news(:'name');
INSERT INTO position VALUES ('A', 1000, 49), ('A', 110, 0);
SELECT sorted_news(:'name');
SELECT tornado.unregister_query(:'name');

-- LIMIT and aggregates, like that UNION, are of one triggering row.
\set closest 'REGISTER QUERY closest AS MASTER Position SELECT C.Name FROM Position[now] P, CamLoc C ORDER BY distance(C.X, C.Y, P.X, P.Y) LIMIT 1'
SELECT tornado.translate(:'closest');
SELECT named(:'closest'), named('REGISTER QUERY behind AS SELECT count(*) FROM Position[now] P JOIN CamLoc C ON C.X < P.X');
INSERT INTO position VALUES ('A', 290, 0), ('B', 290, 0), ('A', 310, 0);
SELECT sorted_news('closest'), sorted_news('behind');
SELECT tornado.unregister_query('closest'), tornado.unregister_query('behind');

-- The distance is indexed.
SELECT tornado.translate($$REGISTER QUERY near AS MASTER Position SELECT CamLoc.Name FROM Position[now],CamLoc
    WHERE distance(CamLoc.X,CamLoc.Y,Position.X,Position.Y)<10$$) AS sql \gset
\echo :sql
:sql \gset
SELECT tornado.explain_query('near');

-- Only a master triggers, and sees of another stream the window, or the newest row.
SELECT named('REGISTER QUERY minute AS MASTER Sensor
    SELECT Video, Temperature FROM Sensor[now], Camera1[1min] WHERE Temperature > 40');
SELECT named('REGISTER QUERY newest AS MASTER Sensor
    SELECT Video, Temperature FROM Sensor[now], Camera1[now] WHERE Temperature > 40');
SELECT named('REGISTER QUERY either AS MASTER Sensor, Camera1
    SELECT Video, Temperature FROM Sensor[now], Camera1[now] WHERE Temperature > 40');
SELECT named('REGISTER QUERY counted AS MASTER Sensor SELECT count(*) FROM Sensor[1h]');
SELECT name, strategy, emit FROM tornado.queries ORDER BY 1;
CREATE VIEW all_news AS
SELECT name, sorted_news(name) FROM unnest('{minute,newest,either,counted}'::text[]) name;
SELECT * FROM all_news;
INSERT INTO sensor VALUES (30), (41);
SELECT * FROM all_news;
INSERT INTO camera1 VALUES ('later');
SELECT * FROM all_news;
INSERT INTO sensor VALUES (42);
SELECT * FROM all_news;
SELECT count(tornado.unregister_query(name)) FROM tornado.queries;

-- TS JOIN in FROM, behind WHERE, and behind a subquery
CREATE TABLE lens (n int, video text);
SELECT count(tornado.create_source(name, 'table', name::regclass, '{"relation": "lens", "cursor": "n"}')) FROM camloc;
TRUNCATE position;
SELECT named($$REGISTER QUERY in_from AS MASTER Position
    SELECT CamLoc.Name, Frame FROM Position[now], CamLoc TS JOIN CamLoc.Attribute AS Frame IN CamLoc.Name[now]
    WHERE distance(CamLoc.X,CamLoc.Y,Position.X,Position.Y)<5$$);
SELECT named($$REGISTER QUERY behind_where AS MASTER Position
    SELECT Frame, At < now() AS past FROM Position[now] P, CamLoc C WHERE distance(C.X,C.Y,P.X,P.Y)<5
    TS JOIN Attribute, 't' AS Frame, At timestamptz IN C.Name[1min]$$);
SELECT named($$REGISTER QUERY behind_subquery AS MASTER Position
    SELECT Position.Name, Frame
    FROM (SELECT * FROM Position[now], CamLoc WHERE distance(CamLoc.X,CamLoc.Y,Position.X,Position.Y)<5)
    TS JOIN CamLoc.Attribute AS Frame IN CamLoc.Name$$);
INSERT INTO position VALUES ('A', 201, 0), ('A', 250, 0), ('B', 300, 4);
SELECT name, sorted_news(name) FROM unnest('{in_from,behind_where,behind_subquery}'::text[]) name;
SELECT tornado.translate('SELECT * FROM CamLoc TS JOIN Attribute AS Frame IN Name[@span]');
SELECT count(tornado.unregister_query(name)) FROM tornado.queries;

-- Figures 4 and 5
SELECT left(named($$MASTER Position
ACTIVATE CamLoc.Name
FROM Position[now],CamLoc
WHERE Position.Name='A'
AND distance(CamLoc.X,CamLoc.Y,Position.X,Position.Y)<10$$), -16);
SELECT left(named($$MASTER Position
DEACTIVATE CamLoc.Name
FROM Position[now],CamLoc
WHERE Position.Name='A'
AND distance(CamLoc.X,CamLoc.Y,Position.X,Position.Y)>=10$$), -16);
INSERT INTO position VALUES ('A', 95, 0), ('B', 500, 0);
SELECT tornado.sync();
SELECT name FROM tornado.sources WHERE switched_on;
INSERT INTO position VALUES ('A', 195, 0);
SELECT tornado.sync();
SELECT name FROM tornado.sources WHERE switched_on;
SELECT count(tornado.drop_source(name)) FROM tornado.sources;
\i test/lib/end.psql
