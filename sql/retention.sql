-- Retention deletes around the rows that it cannot delete.
\i test/lib/begin.psql

CREATE TABLE posts (id int PRIMARY KEY, t timestamptz) PARTITION BY HASH (id);
CREATE TABLE posts_0 PARTITION OF posts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE posts_1 PARTITION OF posts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE pinned (id int REFERENCES posts);
CREATE TABLE deferred (id int REFERENCES posts INITIALLY DEFERRED);
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no''; END';
CREATE TRIGGER refuse BEFORE DELETE ON posts FOR EACH ROW WHEN (OLD.id = 5000) EXECUTE FUNCTION refuse();
INSERT INTO posts SELECT generate_series(1, 6000), '2020-01-01';
INSERT INTO pinned VALUES (1), (2), (3), (6000);
INSERT INTO deferred VALUES (77);

SELECT tornado.create_stream('posts', retention => '1 day', clock => 'event');
SELECT register('kept', 'SELECT id FROM posts WHERE id % 100 < 4', 'changes');
INSERT INTO posts VALUES (0, '2020-01-03');
SELECT compare();
SELECT array_agg(id ORDER BY id) FROM posts;

-- They are tried again.
DELETE FROM pinned WHERE id > 1;
DELETE FROM deferred;
SELECT tornado.create_stream('posts', retention => '25 hours', clock => 'event', replace => true);
SELECT compare();
SELECT array_agg(id ORDER BY id) FROM posts;

\i test/lib/end.psql
