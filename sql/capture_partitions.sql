-- Streams that are partitioned tables.
\i test/lib/begin.psql

CREATE TABLE posts (id int, region int, geom geometry(Point, 4326), t timestamptz DEFAULT '2020-01-01')
    PARTITION BY LIST (region);
CREATE TABLE posts_1 PARTITION OF posts FOR VALUES IN (1);
-- Its columns are in other places.
CREATE TABLE posts_2 (t timestamptz, junk text, geom geometry(Point, 4326), region int, id int);
ALTER TABLE posts_2 DROP junk;
ALTER TABLE posts ATTACH PARTITION posts_2 FOR VALUES IN (2);
CREATE TABLE posts_34 PARTITION OF posts FOR VALUES IN (3, 4) PARTITION BY LIST (region);
CREATE TABLE posts_3 PARTITION OF posts_34 FOR VALUES IN (3);
SELECT tornado.create_stream('posts', object_column => 'id');

SELECT register('rows', 'SELECT id, region FROM posts', 'changes');
SELECT register('arrivals', 'SELECT id FROM posts');
SELECT register('latest', 'SELECT id, region FROM posts_latest');
SELECT register('count', 'SELECT count(*) FROM posts');
SELECT register('homes', 'SELECT id, tableoid FROM posts', 'changes');
SELECT register('with a partition', 'SELECT p.id, q.id AS other FROM posts p, posts_34 q', 'changes');

-- Through the root, and straight into a partition
INSERT INTO posts VALUES (1, 1), (2, 2), (3, 3);
INSERT INTO posts_2 (id, region) VALUES (4, 2);
SELECT news('rows');
SELECT count(*) FROM news('arrivals');

-- A row that moves to another partition is an update, not an arrival.
UPDATE posts SET region = 2 WHERE id = 1;
SELECT news('rows');
SELECT news('arrivals');
SELECT compare();

-- A new partition is followed, and so is its truncation.
CREATE TABLE posts_4 PARTITION OF posts_34 FOR VALUES IN (4);
INSERT INTO posts_4 VALUES (5, 4);
SELECT news('rows');
TRUNCATE posts_4;
SELECT news('rows');
TRUNCATE posts_34;
SELECT news('rows');
SELECT compare();

-- Attaching brings rows, detaching takes them away.
CREATE TABLE posts_5 (LIKE posts);
INSERT INTO posts_5 VALUES (6, 5);
ALTER TABLE posts ATTACH PARTITION posts_5 FOR VALUES IN (5);
SELECT news('rows');
SELECT compare();
ALTER TABLE posts DETACH PARTITION posts_5;
SELECT news('rows');
INSERT INTO posts_5 VALUES (7, 5);
TRUNCATE posts_5;
SELECT news('rows');
ALTER TABLE posts DETACH PARTITION posts_2 CONCURRENTLY;
SELECT sorted_news('rows');
SELECT compare();

-- Dropping a partition, by name or with its schema
CREATE SCHEMA archive;
CREATE TABLE archive.posts_6 PARTITION OF posts FOR VALUES IN (6);
INSERT INTO posts VALUES (8, 4), (9, 6);
SELECT news('rows');
DROP TABLE posts_4;
SELECT news('rows');
DROP SCHEMA archive CASCADE;
SELECT news('rows');

-- A row that its own transaction truncates has still arrived.
SELECT count(*) FROM news('arrivals');
BEGIN;
INSERT INTO posts VALUES (10, 1);
TRUNCATE posts_1;
INSERT INTO posts VALUES (11, 1);
COMMIT;
SELECT news('arrivals');
SELECT compare();

-- A partition may be a stream of its own.
SELECT tornado.create_stream('posts_1');
SELECT register('one partition', 'SELECT id FROM posts_1', 'changes');
INSERT INTO posts VALUES (12, 1);
SELECT news('arrivals');
SELECT compare();

\i test/lib/end.psql
