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

SELECT register('both', 'SELECT id FROM listings UNION ALL SELECT id FROM listings') IS NOT NULL;
SELECT refusal(format('SELECT tornado.why(%L, %L)', name, rows))
FROM (VALUES ('nothing', 'true'), ('alerts', NULL), ('alerts', 'x.id = 1'), ('alerts', 'true; SELECT 1'),
             ('alerts', 'true UNION SELECT true'), ('both', 'true')) calls (name, rows);

\i test/lib/end.psql
