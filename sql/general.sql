-- The strategy "general": SELECTs that PostgreSQL's executor runs in each round.
\i test/lib/begin.psql

CREATE TABLE posts (id int, author text, body text);
CREATE TABLE photos (id int);
CREATE TABLE blocked (author text);
CREATE TABLE profiles (author text, city text);
SELECT tornado.create_stream('posts', text_column => 'body'), tornado.create_stream('photos');
INSERT INTO blocked VALUES ('troll');
INSERT INTO profiles VALUES ('ann', 'Oslo');

-- No operator takes recursion, so this much of it makes any SELECT general.
CREATE VIEW once AS WITH RECURSIVE r (i) AS (SELECT 1 UNION SELECT i FROM r) SELECT FROM r;
SELECT tornado.register_query('noticed', 'SELECT id FROM posts, once') \gset
SELECT line FROM tornado.explain_query('noticed') line WHERE line !~ '^ ';
SELECT count(*) FROM tornado.explain_query('noticed') line WHERE line ~ 'Recursive Union';

-- Under 'changes', the difference between one round's answer and the next
SELECT register('counts', 'SELECT author, count(*) FROM posts, once GROUP BY author');
SELECT register('quiet', 'SELECT author FROM profiles a, once WHERE NOT EXISTS (SELECT FROM posts p WHERE p.author = a.author)');
SELECT news('quiet');
INSERT INTO posts VALUES (1, 'ann', 'a'), (2, 'ann', 'b'), (3, 'bob', 'c');
SELECT sorted_news('counts');
SELECT news('quiet');
DELETE FROM posts WHERE id = 1;
SELECT news('counts');
UPDATE posts SET body = 'same counts';
SELECT news('counts');
INSERT INTO profiles VALUES ('cy', 'Rome');
SELECT news('quiet');

-- Under 'matches', what the masters' new rows add
SELECT register('allowed', 'SELECT id FROM posts, once WHERE author NOT IN (SELECT author FROM blocked)');
SELECT register('cities', 'SELECT id, city FROM once, posts LEFT JOIN profiles USING (author)');
SELECT register('words', 'SELECT id, unnest(tornado.words(body)) AS word FROM posts, once');
SELECT register('either', 'SELECT id FROM posts, once UNION SELECT id FROM photos');
SELECT register('pictured', 'SELECT id FROM posts, once WHERE id IN (SELECT id FROM photos)');
CREATE VIEW all_news AS SELECT name, sorted_news(name) FROM unnest('{allowed,cities,words,either,pictured}'::text[]) name;
TABLE all_news;
INSERT INTO posts VALUES (4, 'ann', 'red sky'), (5, 'troll', NULL);
TABLE all_news;

-- An update sends only what is newly true.
UPDATE posts SET body = 'red sea' WHERE id = 4;
TABLE all_news;

-- The other stream is a master too.
INSERT INTO photos VALUES (4), (6);
TABLE all_news;

-- Other tables cause nothing, and nothing is taken back.
DELETE FROM blocked;
INSERT INTO profiles VALUES ('troll', 'Bergen');
DELETE FROM posts WHERE id = 4;
TABLE all_news;

-- A row matches even if another with the same output goes in the same round.
BEGIN;
INSERT INTO posts VALUES (3, 'bob', NULL);
DELETE FROM posts WHERE id = 3 AND body IS NOT NULL;
COMMIT;
SELECT news('allowed');

-- An aggregate over a stream that is no master
SELECT tornado.register_query('so far', 'SELECT id, (SELECT count(*) FROM photos) FROM posts, once', master => '{posts}') \gset
INSERT INTO photos VALUES (7);
INSERT INTO posts VALUES (8, 'bob', NULL);
SELECT news('so far');

-- An answer that cannot be computed is an error, and the query goes on.
SELECT register('ratio', 'SELECT 6 / count(*) AS ratio FROM photos, once');
SELECT news('ratio');
TRUNCATE photos;
SELECT news('ratio');
INSERT INTO photos VALUES (1);
SELECT news('ratio');

-- What can change unseen is general under 'changes' only.
CREATE FUNCTION is_blocked(text) RETURNS boolean STABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 IN (TABLE testing.blocked); END';
SELECT register('unseen', 'SELECT id FROM posts WHERE is_blocked(author)', 'changes'),
       register('seen once', 'SELECT id FROM posts WHERE is_blocked(author)');
SELECT line FROM tornado.explain_query('unseen') line WHERE line !~ '^ ';
INSERT INTO blocked VALUES ('bob');
SELECT sorted_news('unseen');

\i test/lib/end.psql
