-- What keys and delays add to the work of fences.sql, and what timers cost while they wait.
\ir vehicles.psql
SELECT format('events: %s vehicles, %s reports, 3,000 fences', bench.commas(:vehicles), bench.commas(:batches * 10000));

CREATE TABLE timings (name text, seconds float8);

-- Write all reports to a new stream that has one query, and note the time until the last result.
CREATE PROCEDURE trial(name text, columns text, batches integer, key text[] = NULL, delay interval = NULL)
LANGUAGE plpgsql AS $$
DECLARE
    start timestamptz;
BEGIN
    DROP TABLE IF EXISTS reports CASCADE;
    CREATE TABLE reports (id integer, geom geometry(Point, 4326), t timestamptz);
    PERFORM tornado.create_stream('reports', object_column => 'id', clock => 'event', create_index => false);
    PERFORM tornado.register_query(
        name, format('SELECT %s FROM reports_latest v JOIN fences f ON ST_Intersects(f.area, v.geom)', columns),
        key => key, add_after => delay, remove_after => delay);
    COMMIT;
    PERFORM tornado.sync('1 hour');
    CHECKPOINT;
    start = clock_timestamp();
    CALL bench.load('reports', 'reports', batches);
    PERFORM tornado.sync('1 hour');
    INSERT INTO timings VALUES (name, bench.since(start));
END $$;

CREATE FUNCTION best(text) RETURNS float8 RETURN (SELECT min(seconds) FROM timings WHERE name = $1);

\set ids '''v.id, f.id AS fence'''
\set carried '''v.id, f.id AS fence, v.t'''
SELECT format('CALL trial(%s)', arguments)
FROM generate_series(1, 3) AS turn,
     unnest(ARRAY[format($$'plain', %L, %s$$, :ids, :batches),
                  format($$'carrying', %L, %s, '{id,fence}', '150 s'$$, :carried, :batches),
                  format($$'keyed', %L, %s, '{id,fence}', '150 s'$$, :ids, :batches)]) WITH ORDINALITY a (arguments, place)
ORDER BY turn, place \gexec

SELECT bench.figure('plain enter and exit', :batches * 10000 / best('plain'), 'rows/s');
SELECT bench.figure('with a key and both delays, over that', best('keyed') / best('plain'), 'times');
SELECT bench.figure('and with a column that changes in each report', best('carrying') / best('plain'), 'times');

-- A stay counts once it has three reports in a row, and ends when three are missing.  The last report of
-- all moves the clock no further, so what it would complete still waits.
CALL bench.progress('finding the same events with plain PostGIS');
CREATE INDEX ON fences USING gist (area);
ANALYZE reports;
CREATE TABLE stays AS
SELECT id, fence, min(t) AS came, max(t) + interval '1 min' AS went
FROM (SELECT v.id, f.id AS fence, v.t,
             v.t - row_number() OVER (PARTITION BY v.id, f.id ORDER BY v.t) * interval '1 min' AS stay
      FROM reports v JOIN fences f ON ST_Intersects(f.area, v.geom)) inside
GROUP BY id, fence, stay;
CREATE TABLE expected AS
WITH chained AS (
    SELECT *, count(*) FILTER (WHERE gap IS NULL OR gap >= '150 s') OVER (PARTITION BY id, fence ORDER BY came) AS visit
    FROM (SELECT *, came - lag(went) OVER (PARTITION BY id, fence ORDER BY came) AS gap FROM stays) gaps
), visits AS (
    SELECT id, fence, min(came) FILTER (WHERE went - came >= '150 s') AS since, max(went) AS went
    FROM chained GROUP BY id, fence, visit
)
SELECT op, id, fence, event_time, since
FROM visits, LATERAL (VALUES ('add', since + '150 s', since), ('remove', went, went)) events (op, event_time, began)
WHERE since IS NOT NULL AND began + '150 s' <= (SELECT max(t) FROM reports);
CREATE TABLE got AS
SELECT op, (data->>'id')::integer AS id, (data->>'fence')::integer AS fence, event_time, since FROM tornado.events('keyed');
SELECT bench.check('got', 'expected');

-- Rounds of one row each, first without timers and then beside those of the same query.
DROP TABLE reports CASCADE;
CREATE TABLE things (id integer, t timestamptz DEFAULT now());
SELECT FROM tornado.create_stream('things', create_index => false);
SELECT FROM tornado.register_query('waiting', 'SELECT id FROM things', add_after => '1 day');
SET synchronous_commit = off;

CREATE PROCEDURE rounds(name text, first integer) LANGUAGE plpgsql AS $$
DECLARE
    start timestamptz;
BEGIN
    FOR id IN first .. first + 1999 LOOP
        start = clock_timestamp();
        INSERT INTO things VALUES (-id);
        COMMIT;
        PERFORM tornado.sync();
        INSERT INTO timings VALUES (name, bench.since(start));
    END LOOP;
END $$;
CREATE FUNCTION median(text) RETURNS float8
RETURN (SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds) FROM timings WHERE name = $1);

CALL bench.progress('timing rounds');
CALL rounds('alone', 1);
SELECT bench.scaled(1000000) AS timers \gset
INSERT INTO things SELECT generate_series(1, :timers);
SELECT tornado.sync('1 hour');
CALL rounds('beside', 2001);
SELECT bench.figure('a round with few timers waiting, median', 1000 * median('alone'), 'ms');
SELECT bench.figure(format('with %s waiting', bench.commas(:timers)), 1000 * median('beside'), 'ms');
