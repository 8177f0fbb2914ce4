-- What will not do as its author expects draws a NOTICE or a WARNING with the cure.
\i test/lib/begin.psql

CREATE TABLE orders (id int, t timestamptz);
SELECT tornado.create_stream('orders');

-- Conditions that turn true as time passes
SELECT count(tornado.register_query(condition, 'SELECT id FROM orders WHERE ' || condition))
FROM unnest(ARRAY[
    $$id > 0 AND t < now() - interval '1 h'$$, $$now() - t > '1 h'$$, $$t::date < current_date$$,
    $$tornado.clock('orders') >= t + '1 h'$$,
    $$t > now() - interval '1 h'$$, $$t BETWEEN now() - interval '1 h' AND now()$$, $$t < '2026-01-01'$$]) condition;
SELECT tornado.register_query('late', $$SELECT id FROM orders WHERE t < now() - interval '1 h'$$, emit => 'changes') IS NOT NULL;

-- A parameter that the query does not have
SELECT register('large', 'SELECT id FROM orders WHERE id > @least', NULL, '{"least": 1}');
SELECT tornado.set_params('large', '{"least": 2}');
SELECT tornado.set_params('large', '{"Least": 3}');
SELECT tornado.set_params('late', '{"hours": 3}');

-- Rows that sync() cannot wait for
BEGIN;
SELECT tornado.sync();
INSERT INTO orders VALUES (5);
SELECT tornado.sync();
COMMIT;

\i test/lib/end.psql
