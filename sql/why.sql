-- why() gives each condition of a query its verdict on the rows that are picked.
\i test/lib/begin.psql

CREATE TABLE listings (id int, price numeric, tags text[], town int);
CREATE TABLE searches (id int, high numeric, tags text[], town int);
CREATE TABLE blocks (search int, listing int);
SELECT tornado.create_stream('listings');
INSERT INTO listings VALUES (1, 50, '{bike}', 1), (2, NULL, '{sofa}', 2);
INSERT INTO searches VALUES (7, 40, '{bike}', 1), (8, 60, '{bike}', 1);
INSERT INTO blocks VALUES (8, 2);
SELECT register('alerts', $$
    SELECT l.id FROM listings l JOIN searches s ON l.price <= s.high AND l.tags && s.tags
    WHERE l.price > @least AND NOT EXISTS (SELECT FROM blocks b WHERE b.search = s.id AND b.listing = l.id)
$$, NULL, '{"least": 10}');
SELECT * FROM tornado.why('alerts', 'l.id = 1 AND s.id = 7');
SELECT verdict FROM tornado.why('alerts', 'l.id = 2 AND s.id = 8 -- a comment');

-- Several combinations, and none
SELECT verdict FROM tornado.why('alerts', 'l.id = 1');
SELECT verdict FROM tornado.why('alerts', 'l.id = 3');

-- USING, an outer join, WITH and groups, after a rename
SELECT register('counts', $$
    WITH s AS (SELECT * FROM searches)
    SELECT town, count(*) FROM listings l JOIN s USING (town) LEFT JOIN blocks b ON b.search = s.id
    WHERE b.search IS NULL GROUP BY town HAVING count(*) > 1 ORDER BY 2 LIMIT 3
$$) IS NOT NULL;
ALTER TABLE listings RENAME price TO cost;
SELECT * FROM tornado.why('counts', 'l.cost IS NULL AND s.id = 7');

-- HAVING is judged for the group of the rows, and is NULL if they are in none.
INSERT INTO listings VALUES (3, 70, '{lamp}', 1);
SELECT register('busy', $$
    SELECT DISTINCT l.town / @size AS area, rank() OVER (ORDER BY sum(cost)) FROM listings l WHERE l.id < 9 GROUP BY 1
    HAVING count(*) >= 2 AND max(cost) < @most AND l.town / @size > 0 ORDER BY 2 LIMIT 5
$$, NULL, '{"size": 1, "most": 60}');
SELECT * FROM tornado.why('busy', 'l.id = 1 -- a comment');
SELECT id, array_agg(verdict) FROM (VALUES (2), (3)) ids (id), tornado.why('busy', 'id = ' || id) GROUP BY id ORDER BY id;
SELECT * FROM tornado.why('counts', 'l.id = 1 AND s.id = 7');
SELECT * FROM tornado.why('counts', 'l.id = 2');
INSERT INTO listings VALUES (9, 1, '{}', 1);
SELECT array_agg(verdict) FROM tornado.why('busy', 'id = 9');
SELECT register('total', 'SELECT 1 AS one FROM listings HAVING sum(cost) > 100'),
       register('rolled', 'SELECT town FROM listings GROUP BY ROLLUP (town, town > 1) HAVING town > 1 AND grouping(town) = 0');
SELECT * FROM tornado.why('total', 'id = 2');
SELECT * FROM tornado.why('rolled', 'id = 2');

-- PostgreSQL prints a CASE on a line of its own.
SELECT register('case', 'SELECT id FROM listings WHERE CASE town WHEN 1 THEN cost < 60 END');
SELECT left(condition, 9), verdict FROM tornado.why('case', 'id = 1');

-- Of a set operation, each SELECT is judged that has what the rows name.
SELECT register('both', $$
    WITH cheap AS (SELECT * FROM listings WHERE cost < 60)
    SELECT l.id FROM cheap l WHERE l.town = 1
    UNION (SELECT l.id FROM listings l, searches s WHERE l.tags && s.tags AND l.id IN (SELECT id FROM cheap) ORDER BY 1 LIMIT 9)
    EXCEPT SELECT b.listing FROM blocks b GROUP BY 1 HAVING count(*) > 0
$$) IS NOT NULL;
SELECT * FROM tornado.why('both', 'l.id = 1');
SELECT * FROM tornado.why('both', 'l.id = 3 AND s.id = 7');
SELECT * FROM tornado.why('both', 'listing = 2');

SELECT refusal(format('SELECT tornado.why(%L, %L)', name, rows))
FROM (VALUES ('nothing', 'true'), ('alerts', NULL), ('alerts', 'x.id = 1'), ('alerts', 'true; SELECT 1'),
             ('alerts', 'true UNION SELECT true'), ('both', 'x.id = 1'), ('both', 'l.nothing'), ('both', 'l.id'),
             ('busy', 'true) OR (true')) calls (name, rows);

\i test/lib/end.psql
