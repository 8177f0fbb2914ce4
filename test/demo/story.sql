-- The demo, for show.pl.  This session listens as any client would; all the data is made up here.
SET client_min_messages = warning;
CREATE EXTENSION tornado CASCADE;
SELECT setseed(0.42) \gset
LISTEN demo;

-- psql prints notifications between statements, so each of these is a statement of its own.
CREATE FUNCTION step(caption text, statement text, seconds float8) RETURNS SETOF text
BEGIN ATOMIC
    VALUES (format('SELECT %L', '> ' || caption)), (statement), ('SELECT tornado.sync()'),
           (format('SELECT pg_sleep(%s)', seconds * :pace));
END;

-- Show a query, and register it.
CREATE FUNCTION watch(name text, query text) RETURNS SETOF text
BEGIN ATOMIC
    VALUES (format('SELECT %L', query)),
           (format('SELECT FROM tornado.register_query(%L, %L, channel => ''demo'')', name, query)),
           ('SELECT tornado.sync()'), (format('SELECT pg_sleep(%s)', 1.5 * :pace));
END;

-- So many kilometres east and north of the middle of Chicago.
CREATE FUNCTION place(east float8, north float8) RETURNS geography
RETURN ST_Point(-87.63 + east / 82.9, 41.88 + north / 111.1, 4326);


\echo # 1. A SELECT that keeps running: floods within 5 km of the city centre
CREATE TABLE posts (id serial, geom geography(Point), t timestamptz DEFAULT now(), body text);
SELECT tornado.create_stream('posts');

SELECT watch('floods', $$SELECT id, body FROM posts
WHERE ST_DWithin(geom, 'POINT(-87.63 41.88)'::geography, 5000)
  AND tornado.contains(body, 'flood')$$) \gexec

SELECT step(format('%s km away: "%s"', km, body),
            format('INSERT INTO posts (geom, body) VALUES (place(%s, 0), %L)', -km, body), 0.7)
FROM (VALUES (1, 'Lovely morning by the river'),
             (2, 'Flood on Lake Street'),
             (40, 'Our basement is one big flood'),
             (4, 'FLOOD under the viaduct, turn back')) AS script (km, body) \gexec
SELECT tornado.unregister_query('floods');


\echo # 2. One query for 100,000 subscribers, each with a place and two words
CREATE TABLE vocabulary AS
SELECT '{loud,free,lost,broken,fresh,stolen,huge,tiny,late,cheap,wild,frozen,burning,empty,
         golden,muddy,rare,strange,sleepy,flying}'::text[] AS adjectives,
       '{coffee,dog,bicycle,concert,pizza,parade,kite,piano,bridge,market,cat,bus,goose,umbrella,
         fountain,bakery,tram,drone,sofa,choir}'::text[] AS nouns;

CREATE FUNCTION any_of(words text[]) RETURNS text
RETURN words[1 + floor(random() * cardinality(words))];

CREATE FUNCTION anywhere() RETURNS geography
RETURN place(-40 * random(), 40 * random() - 20);

CREATE TABLE subscriptions AS
SELECT id, anywhere() AS home, ARRAY[any_of(adjectives), any_of(nouns)] AS keywords
FROM vocabulary, generate_series(1, 100000) AS id;

\set alerts 'SELECT s.id AS subscriber, p.body FROM posts p JOIN subscriptions s\n'
\set alerts :alerts '  ON ST_DWithin(p.geom, s.home, 100) AND tornado.contains(p.body, VARIADIC s.keywords)'
TRUNCATE posts;
SELECT watch('alerts', :'alerts') \gexec

SELECT step('5,000 new posts', $$
    INSERT INTO posts (geom, body)
    SELECT anywhere(), concat_ws(' ', any_of('{Look:,Just saw a,Anyone want a,There is a}'),
                                 any_of(adjectives), any_of(nouns))
    FROM vocabulary, generate_series(1, 5000)$$, 1)
FROM generate_series(1, 3) \gexec

\echo > Checking against the same SELECT, run once by plain PostgreSQL:
CREATE INDEX ON subscriptions USING gist (home);
ANALYZE posts, subscriptions;
CREATE TABLE selected AS SELECT to_jsonb(q) AS data FROM (:alerts) q;
CREATE TABLE heard AS SELECT data FROM tornado.results('alerts');
DO $$
BEGIN
    IF EXISTS ((TABLE selected EXCEPT ALL TABLE heard) UNION ALL (TABLE heard EXCEPT ALL TABLE selected)) THEN
        RAISE 'the feed differs from the SELECT';
    END IF;
END $$;
SELECT format('> the same %s matches.', count(*)) FROM heard;
SELECT pg_sleep(:pace);


\echo # 3. Things that move: who is in which zone, and which taxi is nearest
CREATE TABLE taxis (n serial PRIMARY KEY, taxi text, geom geography(Point), t timestamptz DEFAULT now());
SELECT tornado.create_stream('taxis', object_column => 'taxi', text_column => 'taxi');
CREATE TABLE zones AS
SELECT name, ST_Buffer(place(east, 0), 1500) AS area
FROM (VALUES ('airport', -12), ('stadium', -6), ('centre', 0)) AS zones (name, east);

SELECT watch('zones', $$SELECT v.taxi, z.name AS zone
FROM taxis_latest v JOIN zones z ON tornado.inside(v.geom, z.area)$$) \gexec
SELECT watch('nearest', $$SELECT taxi FROM taxis_latest
ORDER BY geom <-> 'POINT(-87.63 41.88)'::geography LIMIT 1$$) \gexec

-- Red drives in from the airport while Blue drives out to it.
SELECT step(format('%s  %s', to_char(time '09:00' + make_interval(mins => 4 * tick), 'HH24:MI'),
                   overlay(overlay('airport ............. centre' PLACING 'B' FROM 21 + blue)
                           PLACING 'R' FROM 21 + red)),
            format($$INSERT INTO taxis (taxi, geom) VALUES ('Red', place(%s, 0.1)), ('Blue', place(%s, -0.1))$$,
                   red, blue), 0.8)
FROM generate_series(0, 6) AS tick, LATERAL (SELECT 2 * tick - 12, greatest(-3 * tick, -12)) AS km (red, blue) \gexec

\echo # That was test/demo/story.sql. README.md shows how to start on your own data.
