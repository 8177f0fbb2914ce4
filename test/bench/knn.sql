-- Ten thousand registered queries, each for the five nearest of 100,000 moving objects.  Reports
-- come in batches of 1,000, and every answer is brought up to date after each batch.
--
-- The objects lie in a square of 100 km, and move about 15 m between two reports: a car's second.
SELECT bench.scaled(10000) AS queries, greatest(bench.scaled(100000), 1000) AS objects, 100 AS batches \gset
SELECT format('knn: %s queries, %s objects, %s batches of 1,000 reports',
              bench.commas(:queries), bench.commas(:objects), :batches);

CREATE TABLE routes AS
SELECT id, 1e5 * random() AS x, 1e5 * random() AS y, 12 * bench.gauss() AS dx, 12 * bench.gauss() AS dy
FROM generate_series(0, :objects - 1) AS id;
CREATE TABLE foci AS
SELECT id, ST_Point(1e5 * random(), 1e5 * random(), 3857) AS here FROM generate_series(1, :queries) AS id;
ANALYZE routes, foci;

CALL bench.generate('reports', format($$
    SELECT id, ST_Point(x + dx * tick, y + dy * tick, 3857), timestamptz '2024-01-01' + tick * interval '1 s'
    FROM (SELECT mod(n, %1$s) AS id, 1 + n / %1$s AS tick
          FROM generate_series(%%1$s * 1000 - 1000, %%1$s * 1000 - 1) AS n) ticks JOIN routes USING (id)
    ORDER BY tick, id$$, :objects), :batches);

CREATE TABLE reports (id integer, geom geometry(Point, 3857), t timestamptz);
SELECT tornado.create_stream('reports', object_column => 'id', create_index => false);
INSERT INTO reports SELECT id, ST_Point(x, y, 3857), '2024-01-01' FROM routes;
CREATE TABLE positions AS SELECT id, geom FROM reports;

CALL bench.progress('registering');
SELECT clock_timestamp() AS start \gset
SELECT count(tornado.register_query('near' || id, 'SELECT id FROM reports_latest ORDER BY geom <-> @here::geometry LIMIT 5',
                                    jsonb_build_object('here', here::text), channel => 'nearest'))
FROM foci \gset
SELECT tornado.sync('1 hour');
SELECT bench.figure('Tornado: from registering until ready', bench.since(:'start'), 's');

CHECKPOINT;
SELECT clock_timestamp() AS start \gset
SELECT format('COPY reports FROM %L', bench.file('reports', batch)),
       'SELECT tornado.sync(''1 hour'')',
       CASE WHEN batch % 10 = 0 THEN format('CALL bench.progress(''writing to reports'', %s, %s)', batch, :batches) END
FROM generate_series(1, :batches) AS batch \gexec
SELECT 1000 * bench.since(:'start') / :batches AS ours \gset
SELECT bench.figure('Tornado: a batch written, and all changes delivered', :ours, 'ms');

-- Plain PostGIS at its best: only the current positions, under GiST (its one index that can order
-- by distance), and all the queries in one statement.  It is timed on every twentieth batch.
ALTER TABLE positions ADD PRIMARY KEY (id);
CREATE INDEX ON positions USING gist (geom);
CREATE UNLOGGED TABLE arrived (LIKE reports);
CREATE VIEW expected AS
SELECT f.id AS query, p.id
FROM foci f, LATERAL (SELECT id FROM positions ORDER BY geom <-> f.here LIMIT 5) p;
VACUUM ANALYZE positions;

CREATE PROCEDURE run_again(batches integer, INOUT milliseconds float8 = 0)
LANGUAGE plpgsql AS $$
DECLARE
    start timestamptz;
BEGIN
    FOR batch IN 1 .. batches LOOP
        TRUNCATE arrived;
        start := clock_timestamp();
        EXECUTE format('COPY arrived FROM %L', bench.file('reports', batch));
        INSERT INTO positions SELECT id, geom FROM arrived ON CONFLICT (id) DO UPDATE SET geom = excluded.geom;
        COMMIT;
        IF batch % 20 = 0 THEN
            PERFORM count(id) FROM expected;
            milliseconds := milliseconds + 1000 * bench.since(start) / (batches / 20);
        END IF;
        CALL bench.progress('running the queries again with plain PostGIS', batch, batches);
    END LOOP;
END $$;

CALL run_again(:batches) \gset
SELECT bench.figure('plain PostGIS: a batch, and all queries in one statement', :milliseconds, 'ms');
SELECT bench.figure('that time over Tornado''s', :milliseconds / :ours, 'times');

-- As an application without Tornado would do it: each query a statement, on that same table.
CALL bench.progress('running the queries one by one');
SELECT clock_timestamp() AS start \gset
DO $$
DECLARE
    focus geometry;
BEGIN
    FOR focus IN SELECT here FROM foci LOOP
        EXECUTE 'SELECT id FROM positions ORDER BY geom <-> $1 LIMIT 5' USING focus;
    END LOOP;
END $$;
SELECT 1000 * bench.since(:'start') AS singly \gset
SELECT bench.figure('plain PostGIS: all queries run again, one by one', :singly, 'ms');
SELECT bench.figure('that time over Tornado''s', :singly / :ours, 'times');

CREATE TABLE got AS
SELECT f.id AS query, (a.data->>'id')::integer AS id FROM foci f, tornado.answer('near' || f.id) a;
SELECT bench.check('got', 'expected');
