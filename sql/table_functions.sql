-- XMLTABLE and JSON_TABLE are indexed like functions in FROM.  The first needs a server that was built
-- with libxml, and the second PostgreSQL 17.
\i test/lib/begin.psql

CREATE TABLE orders (id int PRIMARY KEY, as_xml text, as_json jsonb);
CREATE TABLE stock (item int, held int);
SELECT tornado.create_stream('orders');
CREATE FUNCTION place(id int, items int[]) RETURNS void LANGUAGE sql AS $$
    INSERT INTO orders
    SELECT $1, '<order>' || coalesce(string_agg(format('<line item="%s"/>', item), ''), '') || '</order>',
           jsonb_agg(jsonb_build_object('item', item))
    FROM unnest($2) item
$$;
SELECT place(1, '{1,2}'), place(2, '{}');
INSERT INTO stock VALUES (1, 0), (2, 5);

CREATE TABLE spellings (lines text, is_supported boolean);
INSERT INTO spellings VALUES
    ($$XMLTABLE('/order/line' PASSING (as_xml::xml) COLUMNS n FOR ORDINALITY, item int PATH '@item',
                                                          amount int PATH '@amount' DEFAULT id)$$,
     refusal('SELECT xmlcomment('''')') LIKE 'ACCEPTED%'),
    ($$JSON_TABLE(as_json, '$[*] ? (@.item <> $not)' PASSING id + 1 AS "not"
                  COLUMNS (n FOR ORDINALITY, item int, NESTED '$.item' COLUMNS (amount int PATH '$.none' DEFAULT 1 ON EMPTY)))$$,
     current_setting('server_version_num')::int >= 170000);
CREATE VIEW forms AS
SELECT format(form, lines) AS query FROM spellings, unnest(ARRAY[
    'SELECT id, l.* FROM orders, %s l',
    'SELECT id, item FROM orders LEFT JOIN %s l ON n > 1',
    'SELECT item, sum(amount) FROM orders, %s l GROUP BY 1',
    'SELECT id FROM orders WHERE EXISTS (SELECT FROM %s l JOIN stock USING (item) WHERE held < amount)']) form
WHERE is_supported;
SELECT count(*) FILTER (WHERE register(md5(query), query, 'changes') = 'indexed changes') = count(*) FROM forms;

CREATE VIEW verdict AS
SELECT CASE result WHEN (SELECT count(*) FROM forms) || ' right' THEN 'all right' ELSE result END FROM compare() result;
TABLE verdict;
SELECT place(3, '{2,2,4}'), place(4, NULL);
UPDATE stock SET held = 1;
TABLE verdict;
DELETE FROM orders WHERE id = 1;
UPDATE orders SET id = 1 WHERE id = 3;
TABLE verdict;

\i test/lib/end.psql
