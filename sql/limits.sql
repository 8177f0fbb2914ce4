-- The limits that a session checks, which a superuser sets.
\i test/lib/begin.psql

CREATE ROLE regress_limited;
CREATE TABLE posts (id int, body text);
SELECT tornado.create_stream('posts');
GRANT SELECT ON posts TO regress_limited;
SELECT register('not counted', 'TABLE posts');

SET tornado.max_queries_per_role = 3;
SET tornado.max_query_length = 400;
SET tornado.max_query_depth = 12;
SET tornado.max_keywords = 4;
SET ROLE regress_limited;
SELECT refusal('SET tornado.max_keywords = 0');

-- Length, of the text and the parameters
SELECT refusal($$SELECT register('q', rpad('TABLE posts', 401))$$);
SELECT refusal($$SELECT register('q', 'TABLE posts', params => jsonb_build_object('a', repeat('x', 400)))$$);

-- Nesting, of expressions and of queries; a long list is not deep.
SELECT refusal($$SELECT register('q', 'SELECT id' || repeat(' + 1', 12) || ' FROM posts')$$);
SELECT refusal($$SELECT register('q', repeat('SELECT FROM (', 12) || 'TABLE posts' || repeat(') q', 12))$$);
SELECT register('wide', 'SELECT id FROM posts WHERE false' || repeat(' OR id = 1', 30));

-- Keywords, however they are given
SELECT refusal(format('SELECT register(%L, %L)', 'q', 'SELECT id FROM posts WHERE ' || condition))
FROM unnest(ARRAY[$$tornado.overlaps(body, 'a', 'b', 'c', 'd', 'e')$$, $$to_tsvector(body) @@ 'a | b & c | d | e'$$,
                  $$tornado.contains(body, 'a', 'b') OR tornado.contains(body, VARIADIC '{c, d, e}')$$]) condition;
SELECT register('words', 'SELECT id FROM posts WHERE tornado.overlaps(body, VARIADIC @words)',
                params => '{"words": ["a", "b", "c", "d"]}');
SELECT refusal($$SELECT tornado.set_params('words', '{"words": ["a", "b", "c", "d", "e"]}')$$);
SELECT refusal($$SELECT tornado.set_params('words', jsonb_build_object('a', repeat('x', 400)))$$);

-- Queries.  At the limit one can still be repeated, replaced, or make room.
SELECT register('third', 'TABLE posts');
SELECT register('fourth', 'TABLE posts');
SELECT register('third', 'TABLE posts');
SELECT FROM tornado.register_query('third', 'SELECT id FROM posts', replace => true);
SELECT tornado.unregister_query('third');
SELECT register('fourth', 'TABLE posts');

-- Without limits, what is too deep for the server is an error too.
RESET ROLE;
SET tornado.max_query_length = 0;
SET tornado.max_query_depth = 0;
SELECT refusal($$SELECT register('q', 'SELECT id' || repeat(' + 1', 200000) || ' FROM posts')$$);

-- Other roles can read a query's outline in pg_proc, but not its values.
SELECT register('secret', $$SELECT id FROM posts WHERE body = 'hidden one' OR tornado.contains(body, 'hidden two', @more)$$,
                params => '{"more": "hidden three"}');
SET ROLE regress_limited;
SELECT bool_or(definition ~ 'contains'), bool_or(definition ~ 'hidden')
FROM pg_proc, pg_get_functiondef(oid) definition WHERE proname ~ '^shape_\d';

RESET ROLE;
DROP OWNED BY regress_limited;
DROP ROLE regress_limited;
\i test/lib/end.psql
