-- Beyond some thousand groups, rows wait in a queue while their groups are fetched from memory.
\i test/lib/begin.psql

CREATE TABLE sales (id int, shop numeric, item text, price bigint);
SELECT tornado.create_stream('sales', create_index => false);
CREATE PROCEDURE sell(first int, last int) LANGUAGE sql AS $$
    INSERT INTO sales
    SELECT i, hashint4(i) & 8191, repeat('x', CASE WHEN i % 997 = 0 THEN 9000 END) || (hashint4(-i) & 1), i % 13
    FROM generate_series(first, last) i
$$;

SELECT register('totals', 'SELECT shop, count(*), sum(price), min(price) FROM sales GROUP BY 1');
SELECT register('best', 'SELECT shop, count(*) FROM sales GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5');
SELECT register('kinds', 'SELECT DISTINCT shop, item FROM sales', 'changes');
SELECT register('last', 'SELECT DISTINCT ON (shop) shop, id FROM sales ORDER BY shop, id DESC');
SELECT register('lists', 'SELECT shop, array_agg(id ORDER BY id) FROM sales GROUP BY 1');
CALL sell(1, 12000);
SELECT compare();

-- Fewer rows than fill the queue, and a query that ends while some of its rows are in it.
SELECT register('cheap', 'SELECT shop, count(*) FROM sales WHERE price < @price GROUP BY 1', params => '{"price": 11}');
SELECT register('dear', 'SELECT shop, count(*) FROM sales WHERE price < @price GROUP BY 1', params => '{"price": 12}');
BEGIN;
CALL sell(12001, 12005);
SELECT tornado.unregister_query('cheap');
CALL sell(12006, 12007);
COMMIT;
SELECT compare();

DELETE FROM sales WHERE id % 3 = 0;
UPDATE sales SET shop = shop + 1 WHERE id % 5 = 0;
SELECT compare();

\i test/lib/end.psql
