-- @parameters and set_params.
\i test/lib/begin.psql

CREATE TABLE posts (id int, geom geometry(Point, 4326), t timestamptz, body text);
SELECT tornado.create_stream('posts');
INSERT INTO posts VALUES (1, xy(1, 1), '2020-01-01', 'it''s a flood'), (2, xy(2, 2), '2021-01-01', 'a fire');

-- Each kind of JSON value
SELECT value, tornado.run_query('SELECT pg_typeof(@v) AS type', jsonb_build_object('v', value))
FROM jsonb_array_elements('[1, -1, 3000000000, 1.5, true, null, "text", [1, 2], [1, 2.5], ["a", null], [[1], [2]], [true],
                            {"type": "Point", "coordinates": [1, 2]}]');
SELECT tornado.run_query('SELECT ST_AsEWKT(@v) AS shape', '{"v": {"type": "LineString", "coordinates": [[0, 0], [1, 2]]}}');

-- A string takes the type that its place calls for, in each place anew.
SELECT tornado.run_query('SELECT id FROM posts WHERE t > @since', '{"since": "2020-06-01"}');
SELECT tornado.run_query('SELECT id FROM posts WHERE id = @v AND body <> @v', '{"v": "1"}');
SELECT tornado.run_query('SELECT id FROM posts WHERE id = ANY (@ids)', '{"ids": []}');

-- Where an @ is a parameter, and where it is not
SELECT tornado.run_query($query$
    SELECT ' @a' AS string, $$ @a$$ AS dollars, E'\' @a' AS escaped, 1 AS " @a", @ -5 AS absolute, /* /* @a */ @a */
           ARRAY[@One,@é] AS listed, (@n)^2 AS squared, @select AS keyword, 'a'::tsvector @@ 'a' AS operator -- @a
$query$, '{"One": 1, "é": 2, "n": -2, "select": 3}');

SELECT tornado.run_query('SELECT id FROM posts WHERE id=@v', '{"v": 1}');

-- A value is never SQL.
SELECT tornado.run_query('SELECT @v AS v', jsonb_build_object('v', $$'; DROP TABLE posts; -- \ @v$$));

-- Missing and unfit values
SELECT refusal(format('SELECT register(%L, %L, NULL, %L)', 'bad', 'SELECT id FROM posts WHERE id = @v', params))
FROM unnest(ARRAY['{}', '{"V": 1}', '{"v": "one"}', '{"v": true}', '{"v": [1, "a"]}', '{"v": [[1], [1, 2]]}']) params;

-- set_params merges, and the feed has the difference, removes first.
SELECT register('near', $$
    SELECT id FROM posts WHERE tornado.within_distance(geom, @here, @radius) AND tornado.contains(body, VARIADIC @words)
$$, 'changes', '{"here": {"type": "Point", "coordinates": [1, 1]}, "radius": 10, "words": []}');
SELECT news('near');
SELECT tornado.set_params('near', '{"here": {"type": "Point", "coordinates": [2, 2]}}');
SELECT news('near');
SELECT tornado.set_params('near', '{"radius": 200000.5, "words": ["flood"]}');
SELECT news('near');
SELECT params FROM tornado.queries;

-- A change that is refused or rolled back leaves the query as it was.
SELECT refusal($$SELECT tornado.set_params('near', '{"radius": "far"}')$$);
SELECT refusal($$SELECT tornado.set_params('unknown', '{}')$$);
BEGIN;
SELECT tornado.set_params('near', '{"radius": 0}');
ROLLBACK;
SELECT news('near');

-- An optional filter, whose value comes and goes
SELECT register('optional', 'SELECT id FROM posts WHERE @id IS NULL OR id = @id', 'changes', '{"id": null}');
SELECT sorted_news('optional');
SELECT tornado.set_params('optional', '{"id": 2}');
SELECT news('optional');
SELECT tornado.set_params('optional', '{"id": null}');
SELECT news('optional');

-- A new value has its own type, not that of the old one.
SELECT register('typed', 'SELECT 7 / @by AS share, @tag AS tag FROM posts WHERE id = 1', 'changes', '{"by": 2.0, "tag": 1}');
SELECT tornado.set_params('typed', '{"by": 2, "tag": "one"}');
SELECT data FROM tornado.sync(), tornado.answer('typed');

-- Under 'matches' new values hold from the next row on.
SELECT register('word', 'SELECT id FROM posts WHERE tornado.contains(body, @word)', NULL, '{"word": "fire"}');
BEGIN;
INSERT INTO posts (id, body) VALUES (3, 'fire'), (4, 'flood');
SELECT tornado.set_params('word', '{"word": "flood"}');
INSERT INTO posts (id, body) VALUES (5, 'fire'), (6, 'flood');
COMMIT;
SELECT news('word');
SELECT compare();

-- Many queries of one shape each keep to their own values.
SELECT count(register('n' || i, 'SELECT id, @n AS n FROM posts WHERE id % @n = 0', 'changes', jsonb_build_object('n', i)))
FROM generate_series(1, 100) i;
INSERT INTO posts SELECT generate_series(7, 200);
SELECT count(tornado.set_params('n' || i, jsonb_build_object('n', i + 1))) FROM generate_series(1, 100, 3) i;
SELECT count(tornado.unregister_query('n' || i)) FROM generate_series(2, 100, 3) i;
DELETE FROM posts WHERE id % 7 = 0;
SELECT compare();

\i test/lib/end.psql
