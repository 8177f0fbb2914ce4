-- Tables are altered under running queries.
\i test/lib/begin.psql

CREATE TABLE listings (id int, title varchar(5), status text, town int);
CREATE TABLE towns (id int, name varchar(5));
INSERT INTO towns VALUES (1, 'Oulu');
SELECT tornado.create_stream('listings', text_column => 'title');
SELECT register('first', 'SELECT id, title FROM listings WHERE id > 0'), register('second', 'SELECT id, title FROM listings WHERE id > 1');
SELECT register('open', $$SELECT name FROM listings l JOIN towns t ON t.id = town WHERE status = 'open'$$, 'changes');

-- A refusal names the queries.
ALTER TABLE listings ALTER title TYPE text;
ALTER TABLE listings DROP status;
DROP TABLE towns;

-- Nothing is missed, whether written before, during or after.
INSERT INTO listings VALUES (1, 'one', 'open', 1);
BEGIN;
INSERT INTO listings VALUES (2, 'two');
SELECT tornado.suspend_queries('listings'), tornado.suspend_queries('towns');
ALTER TABLE listings ALTER title TYPE text, ALTER id TYPE bigint;
INSERT INTO listings VALUES (3, 'the third');
SELECT tornado.resume_queries('listings');
ALTER TABLE towns ALTER name TYPE text USING name || '!';
SELECT tornado.resume_queries('towns');
COMMIT;
INSERT INTO listings VALUES (4, 'the fourth');
SELECT news('first');
SELECT compare();

-- A constant takes the new type of its column.
CREATE TYPE status AS ENUM ('open', 'sold');
BEGIN;
SELECT tornado.suspend_queries('listings');
ALTER TABLE listings ALTER status TYPE status USING status::status;
SELECT tornado.resume_queries('listings');
COMMIT;
UPDATE listings SET status = 'open', town = 1 WHERE id = 2;
SELECT compare();

-- A migration is refused if a query would miss or misread a row that it has written itself.
CREATE TYPE size AS ENUM ('S', 'L');
CREATE TABLE coats (id int, price int, size text);
SELECT tornado.create_stream('coats', create_index => false);
SELECT register('dear', 'SELECT id FROM coats WHERE price > 10'), register('large', $$SELECT id FROM coats WHERE size = 'L'$$);
CREATE FUNCTION migrate(change text) RETURNS text RETURN refusal(format(
    $$SELECT tornado.suspend_queries('coats'); INSERT INTO coats VALUES (1, 20, 'L'); %s; SELECT tornado.resume_queries('coats')$$,
    change));
SELECT migrate('ALTER TABLE coats ALTER price TYPE numeric');
SELECT migrate('ALTER TABLE coats DROP price, ADD price int');
SELECT migrate('ALTER TABLE coats ALTER size TYPE size USING size::size');
SELECT migrate($$SELECT tornado.register_query('dear', 'SELECT id FROM coats', replace => true)$$);
SELECT migrate($$ALTER TABLE coats RENAME TO rags; CREATE TABLE coats (LIKE rags); SELECT tornado.create_stream('coats')$$);
SELECT left(migrate('ALTER TABLE coats ALTER price TYPE bigint'), 8);
SELECT news('dear'), news('large');

-- CASCADE names the queries that it drops.
CREATE FUNCTION is_odd(int) RETURNS boolean IMMUTABLE RETURN $1 % 2 = 1;
SELECT register('odd', 'SELECT id FROM coats WHERE is_odd(id)');
DROP FUNCTION is_odd CASCADE;
DROP TABLE coats CASCADE;

-- A query that no longer fits, and a commit that comes too soon, undo the migration.
SELECT tornado.suspend_queries('towns');
BEGIN;
SELECT tornado.suspend_queries('towns');
ALTER TABLE towns DROP name;
SAVEPOINT altered;
SELECT tornado.resume_queries('towns');
ROLLBACK TO altered;
SELECT register('spare', 'SELECT town FROM listings'), tornado.unregister_query('open');
SELECT tornado.resume_queries('towns');
COMMIT;

-- Only a table's owner suspends.
CREATE ROLE regress_stranger;
SET ROLE regress_stranger;
SELECT refusal($$SELECT tornado.suspend_queries('listings')$$);
RESET ROLE;
DROP ROLE regress_stranger;

-- A query on _latest blocks only the columns that it reads.
CREATE TABLE cars (car int, t timestamptz, speed int, colour text, seats int);
SELECT tornado.create_stream('cars', object_column => 'car');
SELECT register('fast', 'SELECT car FROM cars_latest WHERE speed > 100');
INSERT INTO cars VALUES (1, '2026-01-01', 120), (2, '2026-01-01', 130);
ALTER TABLE cars DROP colour, ALTER seats TYPE bigint;
ALTER TABLE cars ALTER speed TYPE bigint;
SELECT left(refusal('ALTER TABLE cars DROP speed'), 5);
BEGIN;
SELECT tornado.suspend_queries('cars');
ALTER TABLE cars ALTER speed TYPE numeric;
SELECT tornado.resume_queries('cars');
COMMIT;
INSERT INTO cars VALUES (1, '2026-01-02', 80), (3, '2026-01-02', 100.5);
SELECT compare();

-- A dump of the schema alone leaves functions without queries.  They are in nobody's way.
SELECT format('CREATE FUNCTION tornado.shape_%s(int) RETURNS void BEGIN ATOMIC SELECT id FROM towns; END', last_value + n)
       AS orphans FROM tornado.id_seq, (VALUES (1)) next (n) \gset
:orphans;
CREATE FUNCTION tornado.shape_999999999() RETURNS void BEGIN ATOMIC SELECT id FROM towns; END;
SELECT register('after', 'SELECT status FROM listings', 'changes');
DROP TABLE towns;
CREATE FUNCTION half(int) RETURNS int RETURN $1 / 2;
CREATE COLLATION plain FROM "C";
CREATE FUNCTION tornado.shape_999999996(size[]) RETURNS void BEGIN ATOMIC SELECT $1; END;
CREATE FUNCTION tornado.shape_999999997() RETURNS void BEGIN ATOMIC SELECT half(4); END;
CREATE FUNCTION tornado.shape_999999998() RETURNS void BEGIN ATOMIC SELECT 'a' COLLATE plain; END;
DROP TYPE size;
DROP FUNCTION IF EXISTS nothing, half;
DROP COLLATION plain;
SELECT compare();

-- It also leaves the views of a stream, which create_stream() takes over if they are as it makes them.
CREATE TABLE vans (van int, t timestamptz);
CREATE VIEW vans_latest WITH (security_invoker) AS SELECT DISTINCT ON (van) * FROM vans s ORDER BY van, t;
SELECT tornado.create_stream('vans', object_column => 'van');
CREATE OR REPLACE VIEW vans_latest WITH (security_invoker) AS
    SELECT DISTINCT ON (van) * FROM vans s ORDER BY van, t DESC, ROW(van, t)::text DESC;
SELECT tornado.create_stream('vans', object_column => 'van');
SELECT register('vans', 'TABLE vans_latest');

\i test/lib/end.psql
