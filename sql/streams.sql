-- Creating, changing and dropping streams.
\i test/lib/begin.psql

CREATE VIEW shown AS
SELECT stream, location_column, text_column, time_column, object_column, retention, clock
FROM tornado.streams ORDER BY stream::text;

-- The only column of a fitting type is guessed, also a generated one or one of a domain.
CREATE DOMAIN place AS geography(Point);
CREATE TABLE posts (id int, geom geography(Point), t timestamptz, body text);
CREATE TABLE derived (lon float8, lat float8, at timestamp, words tsvector,
                      geom geometry GENERATED ALWAYS AS (ST_MakePoint(lon, lat)) STORED);
CREATE TABLE "Odd ""name" ("Wo?" place, "%s" varchar(20));
CREATE TABLE bare ();
SELECT count(tornado.create_stream(t)) FROM unnest('{posts,derived,bare}'::regclass[] || '"Odd ""name"'::regclass) t;
TABLE shown;
SELECT indexdef FROM pg_indexes WHERE schemaname = 'testing' AND indexdef ~ 'tornado' ORDER BY indexname;
SELECT register('bare', 'SELECT FROM bare');
INSERT INTO bare DEFAULT VALUES;
SELECT news('bare');
SELECT backlog FROM tornado.streams WHERE stream = 'bare'::regclass;

-- An object is a column of the tornado index if it can be, and otherwise gets a B-tree.  A second call adds nothing.
CREATE TABLE by_number (id smallint, t timestamptz);
CREATE TABLE by_name (id varchar, geom geometry, t timestamp);
CREATE TABLE by_numeric (id numeric, t timestamptz);
CREATE TABLE by_key (id uuid, t timestamptz, PRIMARY KEY (id, t));
CREATE TABLE by_day (id int, t timestamptz) PARTITION BY RANGE (t);
SELECT count(tornado.create_stream(oid, object_column => 'id', replace => true))
FROM pg_class, generate_series(1, 2) WHERE relname ~ '^by_' AND relkind IN ('r', 'p');
SELECT tablename, substring(indexdef FROM 'USING .*') FROM pg_indexes WHERE tablename ~ '^by_' ORDER BY 1, 2;
DROP TABLE by_number, by_name, by_numeric, by_key, by_day;

-- With several, the error names them.
CREATE TABLE trips (id int, origin geometry, goal geometry, note text, driver text, began timestamptz, ended timestamptz);
SELECT tornado.create_stream('trips');
SELECT tornado.create_stream('trips', 'origin');
SELECT tornado.create_stream('trips', 'origin', 'note');
SELECT tornado.create_stream('trips', 'origin', 'note', 'began', create_index => false);
SELECT count(*) FROM pg_indexes WHERE tablename = 'trips';

-- The same call again does nothing; another needs replace.
SELECT tornado.create_stream('posts');
SELECT count(*) FROM pg_indexes WHERE tablename = 'posts';
SELECT tornado.create_stream('posts', retention => '1 day');
SELECT tornado.create_stream('posts', object_column => 'id', retention => '1 day', clock => 'event', replace => true);
SELECT * FROM shown WHERE stream = 'posts'::regclass;
SELECT to_regclass('posts_latest'), to_regclass('posts_moves');
SELECT tornado.create_stream('posts', replace => true);
SELECT to_regclass('posts_latest'), to_regclass('posts_moves');

-- Bad arguments
CREATE TABLE other (id int, doc json, geom geometry);
CREATE TEMP TABLE fleeting (id int);
CREATE TABLE parent (id int);
CREATE TABLE child () INHERITS (parent);
SELECT refusal(format('SELECT tornado.create_stream(%s)', arguments)) FROM unnest(ARRAY[
    $$NULL$$, $$'shown'$$, $$'pg_class'$$, $$'parent'$$, $$4000000000$$,
    $$'other', 'nowhere'$$, $$'other', 'id'$$, $$'other', text_column => 'geom'$$, $$'other', time_column => 'id'$$,
    $$'other', object_column => 'doc'$$, $$'other', object_column => 'ctid'$$,
    $$'other', retention => '1 day'$$, $$'other', clock => 'cuckoo'$$,
    $$'posts', retention => '-1 day', replace => true$$]) arguments;
SELECT refusal($$SELECT tornado.create_stream('fleeting')$$) ~ 'cannot be a stream';
CREATE TABLE heir () INHERITS (posts);
SELECT tornado.clock('other');
SELECT tornado.advance_clock('posts', now());
SELECT tornado.trajectories('posts');

-- Creating and dropping roll back.
BEGIN;
SELECT tornado.create_stream('other'), tornado.drop_stream('derived');
ROLLBACK;
SELECT stream FROM shown;

-- A stream follows renames.
ALTER TABLE trips RENAME origin TO start;
ALTER TABLE trips RENAME TO rides;
SELECT * FROM shown WHERE stream = 'rides'::regclass;

-- drop_stream waits for the queries to go, and leaves a plain table with its rows.
SELECT tornado.drop_stream('bare');
SELECT tornado.unregister_query('bare'), tornado.drop_stream('bare');
SELECT count(*) FROM bare;
SELECT count(*) FROM pg_trigger WHERE tgrelid = 'bare'::regclass;
SELECT tornado.drop_stream('bare');
SELECT tornado.drop_stream('bare', if_exists => true), tornado.drop_stream(to_regclass('never'), if_exists => true);
DROP TABLE rides;
SELECT stream FROM shown;

\i test/lib/end.psql
