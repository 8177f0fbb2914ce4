-- One-off reads of a view of last rows, for 10,000 vehicles behind one million reports and behind
-- ten million, beside a table of just the present positions under GiST.
SELECT 10000 AS objects, greatest(bench.scaled(100), 2) AS batches \gset
SELECT format('latest: %s vehicles, %s and then %s reports', bench.commas(:objects), bench.commas(:objects * :batches),
              bench.commas(10 * :objects * :batches));

CREATE TABLE routes AS
SELECT id, -120 + 45 * random() AS x, 28 + 20 * random() AS y, bench.gauss() / 1e3 AS dx, bench.gauss() / 1e3 AS dy
FROM generate_series(1, :objects) AS id;
CREATE TABLE fleet (id bigint, geom geometry(Point, 4326), t timestamptz);
CREATE INDEX ON fleet (id, t);
SELECT tornado.create_stream('fleet', object_column => 'id', create_index => false);
CREATE TABLE present (LIKE fleet, PRIMARY KEY (id));
CREATE INDEX ON present USING gist (geom);

CREATE FUNCTION positions(tick integer) RETURNS SETOF fleet LANGUAGE sql AS $$
    SELECT id, ST_Point(x + dx * tick, y + dy * tick, 4326), timestamptz '2024-01-01' + tick * interval '1 s' FROM routes
$$;

CREATE PROCEDURE drive(first integer, last integer) LANGUAGE plpgsql AS $$
BEGIN
    FOR tick IN first .. last LOOP
        INSERT INTO fleet SELECT * FROM positions(tick);
        COMMIT;
        CALL bench.progress('writing reports', tick - first + 1, last - first + 1);
    END LOOP;
    TRUNCATE present;
    INSERT INTO present SELECT * FROM positions(last);
END $$;

-- The median, with parsing and planning.
CREATE FUNCTION milliseconds(query text) RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE
    start timestamptz;
    times float8[];
BEGIN
    FOR i IN 1 .. 101 LOOP
        start := clock_timestamp();
        EXECUTE query;
        times := times || 1000 * bench.since(start);
    END LOOP;
    RETURN percentile_cont(0.5) WITHIN GROUP (ORDER BY time) FROM unnest(times) time;
END $$;

CREATE VIEW figures AS
SELECT unnest(ARRAY[bench.figure(label || ': Tornado', ours * 1000, 'µs'),
                    bench.figure(label || ': that time over the small table''s', ours / theirs, 'times')])
FROM (VALUES ('all', 'SELECT sum(ST_X(geom)) FROM %s'),
             ('one vehicle', 'SELECT * FROM %s WHERE id = 77'),
             ('a map view', 'SELECT id FROM %s WHERE ST_Intersects(geom, ST_MakeEnvelope(-100, 35, -97, 38, 4326))'),
             ('five nearest', 'SELECT id FROM %s ORDER BY geom <-> ST_Point(-98, 36, 4326) LIMIT 5')) reads (label, query),
     milliseconds(format(query, 'fleet_latest')) ours, milliseconds(format(query, 'present')) theirs;

CALL drive(1, :batches);
SELECT tornado.sync('1 hour');
VACUUM ANALYZE;
SELECT tornado.sync('1 hour');
TABLE figures;

CALL drive(:batches + 1, 10 * :batches);
SELECT tornado.sync('1 hour');
VACUUM ANALYZE;
SELECT tornado.sync('1 hour');
TABLE figures;

SELECT bench.check('fleet_latest', 'present');
