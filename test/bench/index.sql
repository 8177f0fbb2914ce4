-- A million posts written to a table with a tornado index, and to one with GiST and GIN; then 500
-- queries of each kind on both, for a place and a word of a post picked at random.
SELECT bench.scaled(100) AS batches \gset
SELECT format('index: %s posts', bench.commas(:batches * 10000));
\ir posts.psql

CREATE TABLE ours (id bigint, geom geometry(Point, 4326), t timestamptz, body text);
CREATE INDEX ON ours USING tornado (geom, body, t);
CREATE TABLE theirs (LIKE ours, tsv tsvector GENERATED ALWAYS AS (to_tsvector('simple', body)) STORED);
CREATE INDEX ON theirs USING gist (geom);
CREATE INDEX ON theirs USING gin (tsv);

SELECT clock_timestamp() AS start \gset
CALL bench.load('ours', 'posts', :batches);
VACUUM ANALYZE ours;
SELECT bench.figure('tornado: filled and vacuumed', bench.since(:'start'), 's');
SELECT clock_timestamp() AS start \gset
CALL bench.load('theirs', 'posts', :batches);
VACUUM ANALYZE theirs;
SELECT bench.figure('GiST and GIN: filled and vacuumed', bench.since(:'start'), 's');
SELECT bench.figure('tornado: size', pg_indexes_size('ours') / 1e6, 'MB');
SELECT bench.figure('GiST and GIN: size', pg_indexes_size('theirs') / 1e6, 'MB');

CREATE TABLE probes AS
SELECT n, near_town(bench.zipf(1, 500)) AS place, word(bench.zipf(20, 50000)) AS word
FROM generate_series(1, 500) AS n;
CREATE TABLE got (probe integer, value float8);
CREATE TABLE expected (LIKE got);

-- Milliseconds for each, planning included.  In the query, %1$L is the place and %2$L the word.
CREATE FUNCTION ask(answers regclass, query text) RETURNS float8
LANGUAGE plpgsql AS $$
DECLARE
    start timestamptz := clock_timestamp();
    probe probes;
BEGIN
    FOR probe IN TABLE probes LOOP
        EXECUTE format('INSERT INTO %s SELECT %s, * FROM (%s) q',
                       answers, probe.n, format(query, probe.place, probe.word));
    END LOOP;
    RETURN 1000 * bench.since(start) / 500;
END $$;

CALL bench.progress('querying');
SELECT bench.figure(format('%s: %s', side, kind), ask(answers::regclass, format(query, source)), 'ms')
FROM (VALUES ('a box and a word', 'SELECT id FROM %s AND ST_Intersects(geom, ST_Expand(%%1$L::geometry, 0.1))'),
             ('the ten nearest with a word', 'SELECT geom <-> %%1$L::geometry FROM %s ORDER BY 1 LIMIT 10'))
         AS kinds (kind, query),
     (VALUES ('tornado', 'got', 'ours WHERE tornado.contains(body, %2$L)'),
             ('GiST and GIN', 'expected', 'theirs WHERE tsv @@ %2$L::tsquery'))
         AS sides (side, answers, source);
SELECT bench.check('got', 'expected');
