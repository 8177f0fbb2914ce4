-- deduplicate(), the view of clusters, and queries over it.
\i test/lib/begin.psql
CREATE TABLE posts (id integer, geom geometry(Point, 4326), t timestamptz, body text);
SELECT tornado.create_stream('posts');
CREATE FUNCTION post(id integer, body text, minute integer = 0, x float8 = 0) RETURNS void
BEGIN ATOMIC INSERT INTO posts (id, geom, t, body) VALUES (id, xy(x, 0), timestamptz '2020-01-01' + minute * interval '1 min', body); END;
CREATE FUNCTION clusters() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM tornado.sync();
    RETURN (SELECT string_agg(id || '+' || duplicates, ' ' ORDER BY id) FROM posts_fused);
END $$;

-- Rows that are there already are clustered too.
SELECT post(1, 'Fire at Main Street bakery'), post(2, 'fire at main street bakery!', 1);
SELECT tornado.deduplicate('posts', 200, '10 min', 0.5);
SELECT tornado.deduplicate('posts', 200, '600 s', 0.5);
SELECT clusters();
TABLE tornado.fusions;
SELECT stream FROM tornado.streams;

SELECT register('all', 'SELECT id, duplicates FROM posts_fused', 'changes');
SELECT register('fire', $$SELECT id FROM posts_fused WHERE tornado.contains(body, 'fire')$$);
SELECT register('big', $$SELECT id FROM posts_fused WHERE tornado.contains(body, 'big')$$);
SELECT register('confirmed', 'SELECT id FROM posts_fused WHERE duplicates >= 3');
SELECT register('count', 'SELECT count(*) FROM posts_fused');
SELECT register('general', $$SELECT id FROM posts_fused WHERE EXISTS (SELECT WHERE body ~* 'big')$$);

-- The limits count, in either direction of time.  A row without place, time or text stays alone.
SELECT post(3, 'Big fire at Main Street bakery', 10, 0.00179), post(4, 'Fire at Main Street bakery', -10);
SELECT post(5, 'Fire at Main Street bakery', 11), post(6, 'Fire at Main Street bakery', 0, 0.0018), post(7, 'Concert');
SELECT post(8, NULL), post(9, 'Concert', NULL), post(10, 'Concert', 0, NULL), post(11, '!'), post(12, '!');
SELECT clusters();
SELECT news('fire');
SELECT news('confirmed');
DELETE FROM posts WHERE id > 4;

-- A cluster is announced once, though the row that stands for it stops matching and matches again.
SELECT post(13, 'A huge fire at Main Street bakery'), post(14, 'A big big fire at the Main Street bakery');
SELECT clusters();
SELECT news('big');
SELECT news('confirmed');

-- The next best row takes the place of one that goes, and the earliest that of the first.
DELETE FROM posts WHERE id IN (14, 1, 2);
SELECT clusters();
SELECT post(15, 'Big fire at Main Street bakery', 20, 0.003);
SELECT clusters();

-- An update keeps a row where it is, unless it changes its place, time or text.
UPDATE posts SET id = id + 100;
SELECT clusters();
UPDATE posts SET body = 'Big concert' WHERE id = 113;
SELECT clusters();
UPDATE posts SET body = 'Big concert and fire' WHERE id = 113;
SELECT news('big');
SELECT news('fire');
SELECT compare();

-- Rows that are equal in every column are taken one at a time.
SELECT count(post(30, 'Twins')) FROM generate_series(1, 4);
BEGIN;
DELETE FROM posts WHERE ctid = (SELECT min(ctid) FROM posts WHERE id = 30);
SELECT post(30, 'Twins');
UPDATE posts SET id = id;
UPDATE posts SET id = 31 WHERE id = 30;
DELETE FROM posts WHERE ctid = (SELECT min(ctid) FROM posts WHERE id = 31);
COMMIT;
SELECT clusters();

-- Changes apply in the order written, TRUNCATE among them.
BEGIN;
SELECT post(20, 'Fire on the hill');
TRUNCATE posts;
SELECT post(21, 'Fire on the hill'), post(22, 'Big fire on the hill');
SELECT register('late', 'SELECT id FROM posts_fused');
SELECT post(23, 'A very big fire on the hill'), post(24, 'Rain');
COMMIT;
SELECT clusters();
SELECT news('fire');
SELECT news('late');
SELECT news('general');

-- Other arguments cluster all rows anew, and announce nothing.
SELECT refusal($$SELECT tornado.deduplicate('posts', 200, '10 min', 0.9)$$);
SELECT tornado.deduplicate('posts', 200, '10 min', 0.9, replace => true);
SELECT clusters();
SELECT tornado.deduplicate('posts', 0, '0', 0, replace => true);
SELECT clusters();
SELECT news('fire');
SELECT compare();

-- The view follows the table.
ALTER TABLE posts ADD likes integer DEFAULT 7;
ALTER TABLE posts RENAME body TO message;
ALTER TABLE posts RENAME TO notes;
SELECT tornado.sync();
SELECT id, message, duplicates, likes FROM notes_fused;
SELECT refusal(statement) FROM unnest(ARRAY[
    'DELETE FROM notes_fused', 'DROP TABLE notes', 'ALTER TABLE notes DROP likes', 'ALTER TABLE notes ADD duplicates integer',
    'ALTER TABLE notes ENABLE ROW LEVEL SECURITY', $$SELECT tornado.drop_fusion('notes')$$,
    $$SELECT tornado.drop_stream('notes')$$]) statement;
SELECT count(tornado.unregister_query(name)) FROM tornado.queries;
DROP FUNCTION post;
ALTER TABLE notes DROP likes, ALTER id TYPE text USING 'no. ' || id;
DELETE FROM notes WHERE id = 'no. 23';
SELECT tornado.sync();
SELECT id, duplicates FROM notes_fused;

-- Those may read it who may read the stream.
CREATE ROLE regress_reader;
CREATE ROLE regress_heir;
CREATE FUNCTION reads(role name) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('role', role, true);
    RETURN concat_ws(', ', left(refusal('TABLE notes_fused'), 8), left(refusal('TABLE tornado.posts_clusters'), 8),
                     left(refusal('DELETE FROM tornado.posts_clusters'), 8));
END $$;
SELECT reads('regress_reader');
GRANT ALL ON notes TO regress_reader;
SELECT reads('regress_reader');
REVOKE SELECT ON notes FROM regress_reader;
SELECT reads('regress_reader');
ALTER TABLE notes OWNER TO regress_reader;
SELECT reads('regress_reader');
REASSIGN OWNED BY regress_reader TO regress_heir;
SELECT reads('regress_reader');
SELECT reads('regress_heir');
SET ROLE regress_reader;
SELECT refusal($$SELECT tornado.deduplicate('notes', 1, '1 s', replace => true)$$);
SELECT refusal($$SELECT tornado.drop_fusion('notes')$$);
RESET ROLE;
ALTER TABLE notes OWNER TO CURRENT_USER;

-- Each way of ending it leaves nothing behind.
CREATE VIEW remains AS
SELECT (SELECT count(*) FROM tornado.fusions) + (SELECT count(*) FROM pg_class WHERE relname ~ '_fused$|_clusters$');
SELECT tornado.drop_fusion('notes');
SELECT tornado.drop_fusion('notes', if_exists => true), refusal($$SELECT tornado.drop_fusion('notes')$$);
TABLE remains;
SET ROLE regress_heir;
CREATE DOMAIN short AS text NOT NULL CHECK (length(VALUE) < 20);
CREATE TABLE mine (geom geography, t timestamp, body short);
SELECT tornado.create_stream('mine'), tornado.deduplicate('mine', 10, '1 s');
INSERT INTO mine VALUES ('POINT(179.99999 0)', '2020-01-01', 'date line'), ('POINT(-179.99999 0)', '2020-01-01', 'date line');
SELECT tornado.sync();
SELECT body, duplicates FROM mine_fused;
SELECT tornado.drop_stream('mine');
SELECT tornado.create_stream('mine'), tornado.deduplicate('mine', 10, '1 s');
DROP VIEW mine_fused;
SELECT tornado.deduplicate('mine', 10, '1 s');
SELECT register('mine', 'SELECT body FROM mine_fused');
SET client_min_messages = warning;
DROP TABLE mine CASCADE;
RESET client_min_messages;
DROP DOMAIN short;
RESET ROLE;
TABLE remains;

CREATE TABLE bare (geom geometry, body text);
CREATE TABLE guarded (geom geometry, t timestamptz, body text);
CREATE TABLE clash (geom geometry, t timestamptz, body text, duplicates integer);
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
SELECT tornado.create_stream('bare'), tornado.create_stream('guarded'), tornado.create_stream('clash');
SELECT refusal(format('SELECT tornado.deduplicate(%s)', arguments)) FROM unnest(ARRAY[
    $$'read_so_far', 1, '1 s'$$, $$'bare', 1, '1 s'$$, $$'guarded', 1, '1 s'$$, $$'clash', 1, '1 s'$$,
    $$'notes', -1, '1 s'$$, $$'notes', 'NaN', '1 s'$$, $$'notes', 1, '-1 s'$$, $$'notes', 1, NULL$$,
    $$'notes', 1, '1 s', 1.1$$]) arguments;

-- Rows that PostGIS cannot compare, and values at the limits.
CREATE TABLE odd (id integer, geom geometry, t timestamptz, body text);
SELECT tornado.create_stream('odd'), tornado.deduplicate('odd', 1, '100000000 years');
INSERT INTO odd VALUES
    (1, 'POINT(0 0)', '4000-01-01 BC', 'same'), (2, 'LINESTRING(1 -90, 1 90)', '200000-01-01', 'same'),
    (3, 'SRID=3857;POINT(0 0)', '2020-01-01', 'same'), (4, 'POINT EMPTY', '2020-01-01', 'same'),
    (5, 'POINT(0 0)', 'infinity', 'same'), (6, 'POINT(1e300 NaN)', '2020-01-01', 'same'),
    (7, 'SRID=4326;LINESTRING(0 0, 180 0)', '2020-01-01', 'same'), (8, 'SRID=4326;LINESTRING(0 0, 180 0)', '2020-01-01', 'same');
INSERT INTO odd SELECT 9, 'POINT(0 0)', '2020-01-01', string_agg(md5(i::text), ' ') FROM generate_series(1, 3000) i, generate_series(1, 2) n GROUP BY n;
SELECT tornado.sync();
SELECT id, duplicates, length(body) FROM odd_fused ORDER BY id;
DELETE FROM odd;
SELECT tornado.sync();
SELECT count(*) FROM tornado.odd_clusters;

\i test/lib/end.psql
DROP ROLE regress_reader, regress_heir;
