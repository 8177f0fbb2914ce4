-- A query depends on what it reads as a view does, and keeps the settings of its registration.
\i test/lib/begin.psql

CREATE TABLE posts (id int, t timestamptz, body text, spare int);
CREATE TABLE topics (id int);
SELECT tornado.create_stream('posts');
INSERT INTO topics VALUES (1), (2), (3);
SELECT register('joined', 'SELECT id, body FROM posts JOIN topics USING (id) WHERE id >= @least', 'changes', '{"least": 1}');

-- It follows renames, and its output keeps its names.
CREATE SCHEMA elsewhere;
ALTER TABLE posts RENAME body TO message;
ALTER TABLE posts RENAME TO messages;
ALTER TABLE topics SET SCHEMA elsewhere;
INSERT INTO messages VALUES (1, NULL, 'one'), (2, NULL, 'two');
SELECT news('joined');
SELECT tornado.set_params('joined', '{"least": 2}');
SELECT news('joined');
SELECT tornado.set_params('joined', '{"least": 0.5}');
SELECT news('joined');
ALTER TABLE messages RENAME TO posts;
ALTER TABLE posts RENAME message TO body;

-- It blocks drops of what it reads, and only those.
SELECT left(refusal(statement), 5), statement FROM unnest(ARRAY[
    'DROP TABLE posts', 'DROP TABLE elsewhere.topics', 'ALTER TABLE posts DROP body']) statement;
ALTER TABLE posts DROP spare;

-- CASCADE unregisters it.
SET client_min_messages = warning;
DROP SCHEMA elsewhere CASCADE;
SELECT news('joined');
SELECT count(*) FROM tornado.queries;

-- A view or a function that is replaced counts in its new form.
CREATE TABLE extras (id int);
CREATE VIEW chosen AS SELECT id FROM posts WHERE id > 1;
CREATE FUNCTION shifted(int) RETURNS int IMMUTABLE RETURN $1 + 1;
SELECT register('chosen', 'SELECT id FROM chosen', 'changes'), register('shifted', 'SELECT shifted(id) FROM posts', 'changes');
SELECT compare();
CREATE OR REPLACE VIEW chosen AS SELECT id FROM posts UNION ALL SELECT id FROM extras;
CREATE OR REPLACE FUNCTION shifted(int) RETURNS int IMMUTABLE RETURN $1 + 100;
SELECT compare();
INSERT INTO extras VALUES (7);
DELETE FROM posts WHERE id = 1;
SELECT compare();

-- So does a type that is altered.
CREATE TYPE mood AS ENUM ('glad');
CREATE TYPE pair AS (a int);
CREATE TABLE typed (id int, mood mood, pair pair);
INSERT INTO typed VALUES (1, 'glad', ROW(1)), (2, 'glad', ROW(2));
SELECT tornado.create_stream('typed'), register('typed', 'TABLE typed', 'changes'), tornado.sync();
ALTER TYPE mood RENAME VALUE 'glad' TO 'happy';
ALTER TYPE pair ADD ATTRIBUTE b int;
DELETE FROM typed WHERE id = 1;
SELECT compare();

-- A joined table is followed no longer than it is read.
SELECT count(tornado.unregister_query(name)) FROM tornado.queries;
SELECT count(*) FROM pg_trigger WHERE tgrelid = 'extras'::regclass;

-- Each of two queries with one text has its own settings.
SET timezone = 'Asia/Tokyo';
SET default_text_search_config = english;
SET pg_trgm.similarity_threshold = 0.1;
\set query 'SELECT t, t::date AS day, to_tsvector(body) @@ ''flood'' AS stemmed, body % ''flood'' AS alike FROM posts'
SELECT register('tokyo', :'query');
SET timezone = 'UTC';
SET default_text_search_config = simple;
SET pg_trgm.similarity_threshold = 0.9;
SELECT register('london', :'query');
INSERT INTO posts VALUES (3, '2020-01-01 23:00+00', 'floods');
SELECT news('tokyo');
SELECT news('london');

\i test/lib/end.psql
