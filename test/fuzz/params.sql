-- An input is a query, its parameters and a change of them, a line each.  Changing the parameters
-- makes the same query as registering with the new ones, and a value is never read as SQL.
\ir common.psql
CREATE TABLE posts (id int, geom geometry, body text, tags text[], doc jsonb);
SELECT FROM tornado.create_stream('posts');

CREATE TABLE seeds AS SELECT unnest(ARRAY[
    E'SELECT id FROM posts WHERE id > @a AND body = @b\n{"a": 1, "b": "x"}\n{"a": 2.5, "b": "''; --"}',
    E'SELECT @a AS a, ''@a'' AS b /* @c */ FROM posts WHERE id IN (@a,@b) -- @d\n{"a": 1, "b": null}\n{"b": "7"}',
    E'SELECT id FROM posts WHERE tornado.contains(body, VARIADIC @é)\n{"é": ["a", "b"]}\n{"é": []}',
    E'SELECT id FROM posts WHERE tornado.inside(geom, @g) LIMIT @k\n{"k": 1, "g": {"type": "Point", "coordinates": [1, 2]}}\n{"g": "POINT(0 0)"}',
    E'SELECT (ARRAY[@a])[1] AS a, $$ @a $$ AS "@a", @ id AS c FROM posts WHERE doc @> @j\n{"a": true, "j": {"k": [1]}}\n{"a": [[1], [2]]}',
    E'SELECT count(*) FROM posts WHERE tags && @t::text[] OR @select\n{"t": "{a}", "select": false}\n{"t": ["b", null]}'
]) AS seed;

-- The query as the catalog has it, or NULL if it is refused.  It is rolled back.
CREATE FUNCTION registered(query text, params text, changed text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    found text;
BEGIN
    PERFORM tornado.register_query('fuzz', query, params::jsonb, 'changes');
    IF changed IS NOT NULL THEN
        PERFORM tornado.set_params('fuzz', changed::jsonb);
    END IF;
    SELECT pg_get_function_sqlbody(('tornado.shape_' || shape)::regproc) || arguments::text INTO STRICT found
    FROM tornado.query_catalog WHERE name = 'fuzz';
    RAISE no_data_found;
EXCEPTION WHEN OTHERS THEN
    ASSERT is_refusal(SQLSTATE, SQLERRM), SQLERRM;
    RETURN found;
END
$$;

CREATE FUNCTION target(input text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    lines text[] = string_to_array(input, E'\n');
    changed text = registered(lines[1], lines[2], lines[3]);
    afresh text;
BEGIN
    ASSERT (SELECT tornado.run_query('SELECT @a AS a', jsonb_build_object('a', input))) ->> 'a' = input;
    IF changed IS NOT NULL AND lines[3] IS NOT NULL THEN
        afresh = registered(lines[1], (lines[2]::jsonb || lines[3]::jsonb)::text, NULL);
        ASSERT afresh IS NOT DISTINCT FROM changed, format('%s is not %s', changed, afresh);
    END IF;
END
$$;
