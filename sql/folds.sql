-- While a large group only gains rows, aggregates without an inverse go on from their states.
\i test/lib/begin.psql

CREATE TABLE fixes (id int, car int, speed float8, flags int, note text, geom geometry);
SELECT tornado.create_stream('fixes', create_index => false);
CREATE PROCEDURE report(first int, last int) LANGUAGE sql AS $$
    INSERT INTO fixes
    SELECT i, i % 3, nullif(hashint4(i) % 100, 7) / 4.0, 1 << i % 30, CASE WHEN i % 4 > 0 THEN 'n' || i END,
           CASE WHEN i > 120 THEN xy(i % 17, i % 11) END
    FROM generate_series(first, last) i
$$;

-- A polymorphic state that grows in place; a strict function that can give NULL; one that raises.
CREATE AGGREGATE gather(anycompatible) (sfunc = array_append, stype = anycompatiblearray, initcond = '{}');
CREATE FUNCTION add_until(total int, id int) RETURNS int IMMUTABLE STRICT RETURN CASE WHEN id <> 300 THEN total + id END;
CREATE AGGREGATE sum_until(int) (sfunc = add_until, stype = int);
CREATE FUNCTION add_loudly(total bigint, id int) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN total + id + 0 / (id - 1000);
END
$$;
CREATE AGGREGATE sum_loudly(int) (sfunc = add_loudly, stype = bigint, initcond = 0);

SELECT register('spread', 'SELECT car, round(stddev(speed)::numeric, 6), round(corr(speed, id)::numeric, 6) AS corr,
                                  bit_or(flags) FILTER (WHERE speed > 20), count(*), avg(id), max(note)
                           FROM fixes GROUP BY car');
SELECT register('extent', 'SELECT ST_Extent(geom)::text, ST_NPoints(ST_Collect(geom)) FROM fixes');
SELECT register('box', 'SELECT ST_Extent(geom)::text FROM fixes');
SELECT register('lists', $$SELECT car, length(string_agg(note, ', ')), cardinality(array_agg(id)),
                                  jsonb_array_length(jsonb_agg(note)), jsonb_object_agg(id, speed) -> '99' AS speed
                           FROM fixes GROUP BY car$$);
SELECT register('own', 'SELECT car, cardinality(gather(note)), sum_until(id), sum_loudly(id) FROM fixes GROUP BY car');

CALL report(1, 60);
SELECT compare();
CALL report(61, 120);
SELECT compare();
CALL report(121, 121);
SELECT compare();
CALL report(122, 400);
SELECT compare();

-- A row that goes leaves no trace, and the group then goes on as before.
DELETE FROM fixes WHERE id IN (300, 301) OR ST_X(geom) = 16;
SELECT compare();
CALL report(401, 410);
SELECT compare();
UPDATE fixes SET speed = 1e30 WHERE id = 99;
CALL report(411, 420);
SELECT compare();
UPDATE fixes SET speed = 1 WHERE id = 99;
CALL report(421, 430);
SELECT compare();

-- An error costs only its group, and only while the row is there.
CALL report(999, 1001);
SELECT tornado.sync();
CALL report(1002, 1004);
SELECT tornado.sync();
SELECT data -> 'car' FROM tornado.answer('own') ORDER BY 1;
SELECT DISTINCT data -> 'message' FROM tornado.results('own') WHERE op = 'error';
DELETE FROM fixes WHERE id = 1000;
SELECT tornado.sync();
SELECT ARRAY(SELECT data FROM tornado.answer('own') ORDER BY 1) =
       ARRAY(SELECT tornado.run_query(query) FROM tornado.queries WHERE name = 'own' ORDER BY 1);

-- A new row leaves the earlier ones alone: the moment at which the first was added stays,
-- unless the query is reloaded.
CREATE FUNCTION first_call(first timestamptz, id int) RETURNS timestamptz IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce(first, clock_timestamp());
END
$$;
CREATE AGGREGATE began(int) (sfunc = first_call, stype = timestamptz);
SELECT register('began', 'SELECT began(id) FROM fixes');
SELECT tornado.sync();
CALL report(2000, 2000);
SELECT tornado.sync();
CALL report(2001, 2001);
SELECT tornado.sync();
CALL report(2002, 2002);
SELECT count(*) < 7 AS not_for_each_row FROM news('began');

\i test/lib/end.psql
