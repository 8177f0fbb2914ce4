-- Every kind of write reaches the queries, once and in the order written.
\i test/lib/begin.psql

CREATE TABLE posts (id int PRIMARY KEY, n int DEFAULT 1, body text, twice int GENERATED ALWAYS AS (n * 2) STORED);
SELECT tornado.create_stream('posts');
SELECT register('rows', 'SELECT id, n FROM posts', 'changes');
SELECT register('digests', 'SELECT id, twice, md5(body) FROM posts', 'changes');

INSERT INTO posts VALUES (1);
COPY posts (id, n) FROM stdin;
2	1
3	1
\.
UPDATE posts SET n = 2 WHERE id = 1;
DELETE FROM posts WHERE id = 2;
SELECT news('rows');

-- A write that leaves the output as it was sends nothing.
UPDATE posts SET body = 'unseen';
SELECT news('rows');

INSERT INTO posts VALUES (1, 3), (4, 1) ON CONFLICT (id) DO UPDATE SET n = excluded.n;
INSERT INTO posts VALUES (4, 9) ON CONFLICT DO NOTHING;
SELECT news('rows');
MERGE INTO posts USING (VALUES (1), (3), (5)) AS given (key) ON id = key
WHEN MATCHED AND id = 1 THEN DELETE
WHEN MATCHED THEN UPDATE SET n = 7
WHEN NOT MATCHED THEN INSERT VALUES (key);
SELECT sorted_news('rows');
WITH gone AS (DELETE FROM posts WHERE id = 5 RETURNING n) INSERT INTO posts SELECT 6, n FROM gone;
SELECT sorted_news('rows');
TRUNCATE posts;
SELECT sorted_news('rows');

-- What is rolled back is never seen.
BEGIN;
INSERT INTO posts VALUES (10);
ROLLBACK;
INSERT INTO posts VALUES (11), (11);
BEGIN;
INSERT INTO posts VALUES (12);
SAVEPOINT outer_one;
INSERT INTO posts VALUES (13);
SAVEPOINT inner_one;
TRUNCATE posts;
RELEASE inner_one;
ROLLBACK TO outer_one;
INSERT INTO posts VALUES (14);
COMMIT;
DO $$
BEGIN
    FOR i IN 15..18 LOOP
        BEGIN
            INSERT INTO posts VALUES (i);
            PERFORM 1 / (i % 2);
        EXCEPTION WHEN division_by_zero THEN
        END;
        COMMIT;
    END LOOP;
END
$$;
SELECT news('rows');
TRUNCATE posts;
SELECT count(*) FROM news('rows');

-- A user's trigger that writes comes after the statement's rows, whether it fires before or after Tornado's.
CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN UPDATE testing.posts SET n = n + 1 WHERE id = NEW.id; RETURN NULL; END';
CREATE TRIGGER aaa AFTER INSERT ON posts FOR EACH ROW EXECUTE FUNCTION bump();
INSERT INTO posts VALUES (20), (21);
SELECT news('rows');
ALTER TRIGGER aaa ON posts RENAME TO zzz;
INSERT INTO posts VALUES (22), (23);
SELECT news('rows');
DROP TRIGGER zzz ON posts;

-- A deferred trigger writes during COMMIT.
CREATE CONSTRAINT TRIGGER late AFTER INSERT ON posts INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION bump();
BEGIN;
INSERT INTO posts VALUES (24);
INSERT INTO posts VALUES (25);
COMMIT;
SELECT news('rows');
DROP TRIGGER late ON posts;

-- A BEFORE trigger decides what is written.
CREATE FUNCTION censor() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN NEW.n = 0; RETURN CASE WHEN NEW.id % 2 = 0 THEN NEW END; END';
CREATE TRIGGER censor BEFORE INSERT ON posts FOR EACH ROW EXECUTE FUNCTION censor();
INSERT INTO posts VALUES (26), (27);
SELECT news('rows');
DROP TRIGGER censor ON posts;

-- Logical replication writes in this mode.
SET session_replication_role = replica;
INSERT INTO posts VALUES (28);
RESET session_replication_role;
SELECT news('rows');

-- Compressed and out-of-line values are read even if their row is gone by the commit.
SELECT register('lengths', 'SELECT id, n, length(body) FROM posts');
BEGIN;
INSERT INTO posts VALUES (30, 1, repeat('ab ', 100000));
INSERT INTO posts SELECT 31, 1, string_agg(md5(i::text), '') FROM generate_series(1, 200000) i;
UPDATE posts SET n = 2 WHERE id = 31;
TRUNCATE posts;
COMMIT;
SELECT news('lengths');
SELECT compare();

-- Columns come and go between the rows of one transaction.
BEGIN;
INSERT INTO posts VALUES (40);
ALTER TABLE posts ADD extra int DEFAULT 5;
INSERT INTO posts VALUES (41);
ALTER TABLE posts ALTER extra TYPE text;
INSERT INTO posts VALUES (42);
ALTER TABLE posts DROP extra;
INSERT INTO posts VALUES (43);
COMMIT;
SELECT news('lengths');

-- Old rows have the default of a new column.
ALTER TABLE posts ADD colour text DEFAULT 'red';
SELECT register('colours', 'SELECT id, colour FROM posts', 'changes');
DELETE FROM posts WHERE id = 40;
SELECT compare();

-- Rewriting the table is no change.
VACUUM FULL posts;
CLUSTER posts USING posts_pkey;
SELECT news('lengths');

-- Foreign keys write too.
CREATE TABLE likes (post int REFERENCES posts ON DELETE CASCADE ON UPDATE CASCADE, who text);
INSERT INTO likes VALUES (41, 'ann'), (42, 'bob'), (43, 'cy');
SELECT register('liked', 'SELECT id, who FROM posts JOIN likes ON post = id', 'changes');
DELETE FROM posts WHERE id = 41;
UPDATE posts SET id = 52 WHERE id = 42;
SELECT compare();

-- An answer catches up with what was written while triggers were off.
ALTER TABLE posts DISABLE TRIGGER ALL;
INSERT INTO posts VALUES (60);
ALTER TABLE posts ENABLE TRIGGER ALL;
SELECT compare();
SET session_replication_role = replica;
INSERT INTO posts VALUES (61);
RESET session_replication_role;
SELECT compare();

-- A trigger of Tornado's that is dropped comes back.
SELECT format('DROP TRIGGER %I ON posts', tgname) FROM pg_trigger WHERE tgrelid = 'posts'::regclass AND NOT tgisinternal
ORDER BY tgname \gexec
SELECT tornado.sync();
INSERT INTO posts VALUES (62);
SELECT compare();
TRUNCATE posts, likes;
SELECT compare();

\i test/lib/end.psql
