-- Dashboards and absences: rows in bulk and then one at a time, beside plain PostGIS run again.
\ir vehicles.psql
\ir posts.psql
SELECT format('live: %s rows for each query, 3,000 zones; each answer is checked', bench.commas(:batches * 10000));

-- The posts lie on another part of the map than the vehicles.
CREATE TABLE zones AS SELECT id, ST_Translate(area, -127, 0) AS area FROM fences;
CREATE INDEX ON fences USING gist (area);
CREATE INDEX ON zones USING gist (area);
ANALYZE fences, zones;

CREATE TABLE reports_like (id integer, geom geometry(Point, 4326), t timestamptz);
CREATE TABLE posts_like (LIKE reports_like, body text);
CREATE TABLE trials (number serial, label text, bulk float8, one float8, plain float8, memory bigint, checked text);

CREATE FUNCTION memory() RETURNS bigint RETURN (SELECT sum(memory_bytes) FROM tornado.evaluators);

-- Compare a query's answer with that of plain SQL, and time the latter.
CREATE FUNCTION compare(name text, plain text, OUT seconds float8, OUT checked text) LANGUAGE plpgsql AS $$
DECLARE
    start timestamptz = clock_timestamp();
BEGIN
    EXECUTE format('CREATE TEMP TABLE selected AS %s', plain);
    seconds = bench.since(start);
    CREATE TEMP TABLE expected AS SELECT to_jsonb(selected) AS data FROM selected;
    CREATE TEMP TABLE got AS SELECT data FROM tornado.answer(name);
    checked = bench.check('got', 'expected');
    DROP TABLE selected, expected, got;
END $$;

-- The stream has the name of its files.
CREATE PROCEDURE trial(name text, stream text, batches integer, query text) LANGUAGE plpgsql AS $$
DECLARE
    start timestamptz;
    bare float8;
    bulk float8;
    singles float8[];
    plain record;
BEGIN
    EXECUTE format('CREATE TABLE bare (LIKE %1$s_like); CREATE TABLE %1$s (LIKE bare)', stream);
    PERFORM tornado.create_stream(stream, object_column => CASE stream WHEN 'reports' THEN 'id' END, create_index => false);
    PERFORM tornado.register_query(name, query, emit => 'changes');
    COMMIT;
    PERFORM tornado.sync('1 hour');
    CHECKPOINT;
    start = clock_timestamp();
    CALL bench.load('bare', stream, batches);
    bare = bench.since(start);
    CHECKPOINT;
    start = clock_timestamp();
    CALL bench.load(stream, stream, batches);
    PERFORM tornado.sync('1 hour');
    bulk = bench.since(start);

    FOR i IN 1 .. 200 LOOP
        EXECUTE format('CREATE TEMP TABLE one AS TABLE bare OFFSET %s LIMIT 1', i);
        UPDATE one SET id = 1, t = timestamptz '2030-01-01' + i * interval '1 s';
        COMMIT;
        start = clock_timestamp();
        EXECUTE format('INSERT INTO %s TABLE one', stream);
        COMMIT;
        PERFORM tornado.sync();
        singles = singles || bench.since(start);
        DROP TABLE one;
    END LOOP;

    CALL bench.progress('running it with plain PostGIS');
    EXECUTE format('ANALYZE %s', stream);
    plain = compare(name, replace(query, 'reports_latest', '(SELECT DISTINCT ON (id) * FROM reports ORDER BY id, t DESC)'));
    INSERT INTO trials (label, bulk, one, plain, memory, checked)
    SELECT name, bulk / bare, percentile_cont(0.5) WITHIN GROUP (ORDER BY single), plain.seconds, memory(), plain.checked
    FROM unnest(singles) single;
    PERFORM tornado.unregister_query(name);
    EXECUTE format('DROP TABLE bare, %s CASCADE', stream);
END $$;

CALL trial('enter and exit', 'reports', :batches,
           'SELECT v.id, f.id AS fence FROM reports_latest v JOIN fences f ON ST_Intersects(f.area, v.geom)');
CALL trial('vehicles in each zone', 'reports', :batches,
           'SELECT f.id, count(v.id) FROM fences f LEFT JOIN reports_latest v ON ST_Intersects(f.area, v.geom) GROUP BY 1');
CALL trial('outside every zone', 'reports', :batches,
           'SELECT id FROM reports_latest v WHERE NOT EXISTS (SELECT FROM fences f WHERE ST_Intersects(f.area, v.geom))');
CALL trial('heat map', 'posts', :batches, 'SELECT ST_SnapToGrid(geom, 1) AS cell, count(*) FROM posts GROUP BY 1');
CALL trial('posts in each zone', 'posts', :batches,
           'SELECT z.id, count(*), max(p.id) FROM posts p JOIN zones z ON ST_Intersects(z.area, p.geom) GROUP BY 1');
CALL trial('trending words', 'posts', :batches,
           'SELECT w, count(*) FROM posts, unnest(tornado.words(body)) w GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20');

SELECT concat_ws(E'\n', label, bench.figure('in bulk, over the bare COPY''s time', bulk, 'times'),
                 bench.figure('one more row, until it is in the feed; median', 1000 * one, 'ms'),
                 bench.figure('plain PostGIS, run again', 1000 * plain, 'ms'),
                 bench.figure('memory', memory / 2.0 ^ 20, 'MB'), checked)
FROM trials ORDER BY number;

-- Over a stream that only grows, these hold their groups: ten times the rows take no more memory.
CREATE TABLE readings (id integer, sensor integer, t timestamptz, value float8);
SELECT FROM tornado.create_stream('readings', create_index => false);
CREATE TABLE summaries (name, query) AS VALUES
    ('totals', 'SELECT sensor, count(*), sum(value), min(value), max(id) FROM readings GROUP BY sensor'),
    ('highest', 'SELECT id, value FROM readings ORDER BY value DESC, id LIMIT 100');
SELECT count(tornado.register_query(name, query)) AS registered FROM summaries \gset

-- Whole values, so that a sum does not depend on the order of its terms.
CREATE PROCEDURE append(first integer, last integer) LANGUAGE plpgsql AS $$
BEGIN
    FOR batch IN first .. last LOOP
        INSERT INTO readings SELECT id, id % 1000, now(), floor(1e6 * random())
        FROM generate_series(batch * 10000 - 9999, batch * 10000) id;
        COMMIT;
        CALL bench.progress('appending readings', batch, last);
    END LOOP;
    PERFORM tornado.sync('1 hour');
END $$;

SELECT 'count, sum, min and max of 1,000 groups, and the highest 100';
CALL append(1, :batches);
SELECT bench.figure(format('memory at %s rows', bench.commas(:batches * 10000)), memory() / 2.0 ^ 20, 'MB');
CALL append(:batches + 1, 10 * :batches);
SELECT bench.figure(format('memory at %s rows', bench.commas(:batches * 100000)), memory() / 2.0 ^ 20, 'MB');
SELECT (compare(name, query)).checked FROM summaries;
