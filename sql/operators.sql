-- The edges of aggregates, ranks, subqueries and outer joins.
\i test/lib/begin.psql

CREATE TABLE cars (n int PRIMARY KEY, id int, geom geometry(Point, 4326), t timestamptz, speed float8, fare numeric, owner name);
CREATE TABLE zones (name text PRIMARY KEY, area geometry, lanes int);
SELECT tornado.create_stream('cars', object_column => 'id', clock => 'event');
INSERT INTO zones VALUES ('east', ST_MakeEnvelope(5, 0, 9, 9, 4326), 2), ('west', ST_MakeEnvelope(0, 0, 4, 9, 4326), 1);

CREATE PROCEDURE start_over() LANGUAGE sql AS $$
    SELECT count(tornado.unregister_query(name)) FROM tornado.queries;
    TRUNCATE cars;
$$;

-- The tree, in the user's own names
SELECT tornado.explain_query($$
    SELECT z.name, count(c.id) AS inside FROM zones z LEFT JOIN cars_latest c ON ST_Intersects(z.area, c.geom)
    GROUP BY 1 ORDER BY inside DESC, 1 LIMIT 3$$);
SELECT tornado.explain_query($$
    SELECT m.id, sum(ST_Length(m.path)) FROM cars_moves m
    WHERE NOT EXISTS (SELECT FROM zones z WHERE ST_Intersects(z.area, m.path)) AND m.t > tornado.clock('cars') - interval '1 day'
    GROUP BY 1 HAVING count(*) > 2$$);
SELECT tornado.explain_query('SELECT id, lag(speed) OVER (PARTITION BY id ORDER BY t) FROM cars EXCEPT SELECT lanes, 0 FROM zones');

-- An error costs only its row, and names it.
CREATE TABLE forms (name, query) AS VALUES
    ('aggregate', 'SELECT count(*), sum(6 / id) FROM cars c'),
    ('distinct', 'SELECT DISTINCT 6 / id AS x FROM cars c'),
    ('exists', 'SELECT n FROM cars c WHERE EXISTS (SELECT FROM zones z WHERE z.lanes <= 6 / c.id)'),
    ('having', 'SELECT id FROM cars c GROUP BY id HAVING 6 / id > count(*)'),
    ('left join', 'SELECT z.name, c.n FROM zones z LEFT JOIN cars c ON 6 / c.id = z.lanes'),
    ('limit', 'SELECT n FROM cars c ORDER BY 6 / id LIMIT 2'),
    ('scalar', 'SELECT n, (SELECT max(lanes) + 6 / c.id FROM zones) AS x FROM cars c'),
    ('union', 'SELECT 6 / id AS x FROM cars c UNION SELECT lanes FROM zones'),
    ('window', 'SELECT n, sum(6 / id) OVER (ORDER BY n) FROM cars c');
SELECT DISTINCT register(name, query, 'changes') FROM forms;
SELECT count(*) FROM forms, news(name);
INSERT INTO cars (n, id) VALUES (1, 3), (2, 0), (3, 2);
SELECT name, sorted_news(name) FROM forms;
DELETE FROM cars WHERE n = 2;
SELECT name, sorted_news(name) FROM forms;
CALL start_over();

-- A row that is taken back leaves no trace in a sum.
SELECT register('sums', 'SELECT sum(speed) AS speed, avg(speed) AS mean, sum(fare)::text AS fare FROM cars');
INSERT INTO cars (n, speed, fare) VALUES (1, 0.1, 1.5), (2, 0.4, 2);
SELECT compare();
INSERT INTO cars (n, speed, fare) VALUES (3, 1e40, 0.00001);
SELECT tornado.sync(); SELECT data FROM tornado.answer('sums');
INSERT INTO cars (n, speed, fare) VALUES (4, 'NaN', 'NaN'), (5, 'Infinity', 'Infinity');
SELECT tornado.sync(); SELECT data FROM tornado.answer('sums');
DELETE FROM cars WHERE n = 4;
SELECT tornado.sync(); SELECT data FROM tornado.answer('sums');
DELETE FROM cars WHERE n > 2;
SELECT tornado.sync(); SELECT data FROM tornado.answer('sums');
DELETE FROM cars;
SELECT tornado.sync(); SELECT data FROM tornado.answer('sums');
CALL start_over();

-- Extremes and limits read the table again once they have lost all the rows that they hold.
SELECT register('extremes', 'SELECT id, min(speed), max(n) FROM cars GROUP BY id'),
       register('fastest', 'SELECT n FROM cars ORDER BY speed DESC, n LIMIT 3 OFFSET 1'),
       register('slowest', 'SELECT DISTINCT ON (id) id, n FROM cars ORDER BY id, speed, n');
INSERT INTO cars (n, id, speed) SELECT n, n % 2, n FROM generate_series(1, 3000) n;
SELECT compare();
DELETE FROM cars WHERE n NOT BETWEEN 1001 AND 2000;
SELECT compare();
UPDATE cars SET speed = -speed WHERE n > 1200;
SELECT compare();
DELETE FROM cars WHERE n <> 1500;
SELECT compare();
CALL start_over();

-- Under 'matches' a subquery sees its table as of each row, also through a rank that takes a constant.
INSERT INTO zones (name, lanes) VALUES ('narrow', 1);
SELECT register('unlike', $$
    SELECT n FROM cars c
    WHERE NOT EXISTS (SELECT FROM (SELECT lanes, rank() OVER (ORDER BY lanes DESC) AS place FROM zones) z
                      WHERE place <= 1 AND z.lanes = c.id)$$, 'matches');
INSERT INTO cars (n, id) VALUES (101, 100);
INSERT INTO zones (name, lanes) VALUES ('wide', 100);
INSERT INTO cars (n, id) VALUES (102, 100);
DELETE FROM zones WHERE name = 'wide';
INSERT INTO cars (n, id) VALUES (103, 100);
SELECT news('unlike');
DELETE FROM zones WHERE name = 'narrow';
CALL start_over();

-- Many queries of one shape, which come and go
SELECT DISTINCT register('busy ' || i, 'SELECT id, count(*) FROM cars WHERE speed > @speed GROUP BY id HAVING count(*) >= @least
                                        ORDER BY 2 DESC, 1 LIMIT @k', NULL,
                         jsonb_build_object('speed', i % 5, 'least', i % 7, 'k', i % 3))
FROM generate_series(1, 105) i;
SELECT count(DISTINCT shape) FROM tornado.queries;
INSERT INTO cars (n, id, speed) SELECT n, n % 4, n % 7 FROM generate_series(1, 40) n;
SELECT compare();
SELECT count(tornado.unregister_query('busy ' || i)) FROM generate_series(1, 105, 2) i;
SELECT count(tornado.set_params('busy ' || i, '{"speed": 2, "k": 4}')) FROM generate_series(2, 105, 4) i;
DELETE FROM cars WHERE n % 3 = 0;
SELECT compare();
CALL start_over();

-- The clock, wherever it stands
SELECT register('having', $$SELECT id FROM cars GROUP BY id HAVING max(t) < tornado.clock('cars') - interval '10 min'$$),
       register('case', $$SELECT n, CASE WHEN t > tornado.clock('cars') - interval '5 min' THEN 'new' ELSE 'old' END AS age
                          FROM cars$$, 'changes'),
       register('filter', $$SELECT count(*) FILTER (WHERE tornado.clock('cars') - t < interval '7 min') FROM cars$$),
       register('bin', $$SELECT n FROM cars
                         WHERE t >= date_bin('15 min', tornado.clock('cars'), '2000-01-01')$$, 'changes'),
       register('absent', $$SELECT name FROM zones z WHERE NOT EXISTS (SELECT FROM cars c
                            WHERE ST_Intersects(z.area, c.geom) AND c.t > tornado.clock('cars') - interval '3 min')$$);
INSERT INTO cars (n, id, geom, t) VALUES (1, 1, xy(1, 1), '2024-01-01 12:00'), (2, 2, xy(6, 1), '2024-01-01 12:04');
SELECT compare();
SELECT tornado.advance_clock('cars', '2024-01-01 12:07') \gset
SELECT compare();
SELECT tornado.advance_clock('cars', '2024-01-01 12:11') \gset
SELECT compare();
SELECT tornado.advance_clock('cars', '2024-01-01 12:15') \gset
SELECT compare();
SELECT name, count(*) FROM tornado.queries, tornado.results(name) GROUP BY 1 ORDER BY 1;
CALL start_over();

-- Policies hold under every node, and a view's tables are read as its owner.
CREATE ROLE regress_driver;
CREATE ROLE regress_clerk;
GRANT SELECT ON cars TO regress_driver, regress_clerk;
GRANT SELECT, TRIGGER ON zones TO regress_driver;
ALTER TABLE cars ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON cars TO regress_driver USING (owner = current_user);
CREATE POLICY paid ON cars TO regress_clerk USING (fare > 0);
SET ROLE regress_clerk;
CREATE VIEW paid AS SELECT n, fare FROM cars;
CREATE VIEW slow WITH (security_barrier) AS SELECT n, id FROM cars WHERE speed < 50;
GRANT SELECT ON paid, slow TO regress_driver;
SET ROLE regress_driver;
CREATE FUNCTION leak(id int) RETURNS boolean IMMUTABLE COST 0.001 LANGUAGE plpgsql AS $$BEGIN RAISE 'saw %', id; END$$;
CREATE TABLE guarded (name, query) AS VALUES
    ('mine', 'SELECT count(*), max(n) FROM cars'),
    ('unvisited', 'SELECT name FROM zones z WHERE NOT EXISTS (SELECT FROM cars c WHERE ST_Intersects(z.area, c.geom))'),
    ('takings', 'SELECT sum(fare) FROM paid'),
    ('barrier', 'SELECT count(*) FROM slow WHERE leak(id)'),
    ('policy', 'SELECT DISTINCT n FROM cars WHERE leak(id)');
SELECT DISTINCT register(name, query) FROM guarded;
SELECT count(*) FROM guarded, news(name);
RESET ROLE;
INSERT INTO cars (n, id, geom, speed, fare, owner)
VALUES (1, 10, xy(1, 1), 90, 5, 'regress_driver'), (2, 20, xy(6, 1), 30, 7, 'other'), (3, 30, xy(6, 1), 30, -1, 'other');
SET ROLE regress_driver;
SELECT name, sorted_news(name) FROM guarded;
RESET ROLE;
REVOKE SELECT ON cars FROM regress_clerk;
INSERT INTO cars (n, fare) VALUES (4, 100);
SELECT sorted_news('takings');
CALL start_over();
DROP OWNED BY regress_driver, regress_clerk CASCADE;
DROP ROLE regress_driver, regress_clerk;

\i test/lib/end.psql
