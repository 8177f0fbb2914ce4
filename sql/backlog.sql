-- Changes that are evaluated together, well after they were written, give what they would one by one.
\i test/lib/begin.psql

CREATE TABLE posts (id int, geom geometry, body text);
CREATE TABLE subs (id int);
SELECT tornado.create_stream('posts');
INSERT INTO subs VALUES (7);

-- The joined table is followed for as long as a change needs its past.
BEGIN;
SELECT register('brief', 'SELECT id FROM posts JOIN subs USING (id)');
INSERT INTO posts VALUES (7);
SELECT tornado.unregister_query('brief');
DELETE FROM subs;
COMMIT;
SELECT news('brief');

-- A statement can unregister the last query on the table that it writes to.
CREATE TABLE names (id int, name text);
INSERT INTO names VALUES (1, 'own');
SELECT register('own', 'SELECT id FROM posts JOIN names USING (id)');
DELETE FROM names RETURNING tornado.unregister_query(name);
SELECT news('own');

-- A query that expires at the end of a round leaves the others where they are.
SELECT register('nearest', 'SELECT id FROM posts ORDER BY geom <-> xy(0, 0) LIMIT 1');
BEGIN;
SELECT FROM tornado.register_query('expired', 'SELECT id FROM posts WHERE false', ttl => '0');
INSERT INTO posts SELECT n, xy(n, 0) FROM generate_series(101, 120) n;
COMMIT;
SELECT news('expired'), compare();

-- A query expires in its time, though it has been replaced or unregistered by when that is evaluated.
CREATE TABLE ticks (id int);
SELECT tornado.create_stream('ticks');
BEGIN;
SELECT FROM tornado.register_query('renewed', 'TABLE ticks', ttl => '0');
SELECT FROM tornado.register_query('removed', 'TABLE ticks', ttl => '0');
INSERT INTO ticks SELECT generate_series(1, 2000);
SELECT FROM tornado.register_query('renewed', 'TABLE ticks', replace => true);
SELECT tornado.unregister_query('removed');
INSERT INTO ticks VALUES (0);
COMMIT;
SELECT result FROM news('renewed') result WHERE result ~ 'end| (0|2000)}';
SELECT result FROM news('removed') result WHERE result ~ 'end| (0|2000)}';

-- The nearest rows are yet to be written when the query is registered, or already deleted.
BEGIN;
SELECT register('between', 'SELECT id FROM posts ORDER BY geom <-> xy(50, 0) LIMIT 2');
INSERT INTO posts SELECT n, xy(n, 0) FROM generate_series(1, 100) n;
DELETE FROM posts WHERE id BETWEEN 101 AND 110 OR id = 51;
COMMIT;
SELECT news('between');
SELECT compare();

-- Many late reports of one vehicle, and many deleted ones, take another way than a few do.
CREATE TABLE cars (n int PRIMARY KEY, id int, geom geometry, t timestamptz);
SELECT tornado.create_stream('cars', object_column => 'id');
SELECT register('moves', 'SELECT n, ST_AsText(path) FROM cars_moves', 'changes'),
       register('latest', 'SELECT n FROM cars_latest');
INSERT INTO cars SELECT n, n % 2, xy(n, 0), timestamptz '2020-01-01' + n * 37 % 50 * interval '1 s'
FROM generate_series(1, 400) n;
SELECT compare();
DELETE FROM cars WHERE n % 3 > 0;
UPDATE cars SET t = t - n * interval '1 s' WHERE n % 9 = 0;
SELECT compare();

-- Rows that wait lack a column that was added since, and are the table's rows all the same.
CREATE TABLE vans (id int, geom geometry, t timestamptz);
SELECT tornado.create_stream('vans', object_column => 'id');
BEGIN;
SELECT register('vans', 'SELECT ST_AsText(path) FROM vans_moves');
INSERT INTO vans VALUES (1, xy(2, 1), '2020-01-02'), (1, xy(1, 1), '2020-01-01');
ALTER TABLE vans ADD wheels int DEFAULT 4, ADD serial serial;
INSERT INTO vans VALUES (1, xy(3, 1), '2020-01-03');
COMMIT;
SELECT news('vans');

-- A general query over two masters pairs each row once, with the rows that there were at its time.
CREATE TABLE lefts (id int, k int);
CREATE TABLE rights (id int, k int);
INSERT INTO lefts VALUES (1, 1);
INSERT INTO rights VALUES (10, 1), (11, 2);
SELECT tornado.create_stream('lefts'), tornado.create_stream('rights');
BEGIN;
SELECT register('pairs', 'SELECT l.id AS l, r.id AS r, (SELECT 1 LIMIT 1) AS one FROM lefts l JOIN rights r USING (k)');
INSERT INTO lefts VALUES (2, 2);
INSERT INTO rights VALUES (12, 2), (13, 1);
SELECT tornado.set_params('pairs', '{}');
DELETE FROM rights WHERE id = 11;
UPDATE lefts SET id = id WHERE id = 1;
COMMIT;
SELECT sorted_news('pairs');
UPDATE lefts SET k = 2 WHERE id = 1;
SELECT news('pairs');
SELECT tornado.explain_query('pairs');

-- So does one that reads a master three times: 3 rows of one key give 27 results, of which 1 is old.
TRUNCATE lefts;
INSERT INTO lefts VALUES (1, 1);
SELECT register('triples', 'SELECT a.id AS a, b.id AS b, c.id AS c, (SELECT 1 LIMIT 1) AS one
                            FROM lefts a JOIN lefts b USING (k) JOIN lefts c USING (k)');
INSERT INTO lefts VALUES (2, 1), (3, 1);
SELECT count(*), count(DISTINCT result) FROM news('triples') result;

\i test/lib/end.psql
