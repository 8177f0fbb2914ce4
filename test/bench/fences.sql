-- Ten thousand vehicles report a hundred times each, as they weave through 3,000 ragged polygons
-- of 48 corners, which leave gaps and sometimes overlap.
SELECT bench.scaled(10000) AS vehicles, 'reports' AS name \gset
SELECT ceil(:vehicles / 100.0)::integer AS batches \gset
SELECT format('fences: %s vehicles, %s reports, 3,000 fences', bench.commas(:vehicles), bench.commas(:batches * 10000));

CREATE TABLE fences AS
SELECT id, ST_MakePolygon(ST_AddPoint(outline, ST_StartPoint(outline))) AS area
FROM (SELECT id, ST_MakeLine(ST_Point(id % 60 + radius * cosd(angle), id / 60 + radius * sind(angle), 4326)
                             ORDER BY angle) AS outline
      FROM (SELECT id, corner * 7.5 AS angle, 0.42 + 0.14 * random() AS radius
            FROM generate_series(0, 2999) AS id, generate_series(0, 47) AS corner) corners
      GROUP BY id) outlines;

CREATE TABLE routes AS
SELECT id, 60 * random() AS x, 50 * random() AS y, 0.02 * bench.gauss() AS dx, 0.02 * bench.gauss() AS dy
FROM generate_series(0, :vehicles - 1) AS id;
ANALYZE fences, routes;

CALL bench.generate('reports', format($$
    SELECT id, ST_Point(x + dx * tick + 0.05 * sin(id + tick / 5.0), y + dy * tick + 0.05 * cos(id + tick / 7.0), 4326),
           timestamptz '2024-01-01' + tick * interval '1 min'
    FROM (SELECT mod(n, %1$s) AS id, n / %1$s AS tick
          FROM generate_series(%%1$s * 10000 - 10000, %%1$s * 10000 - 1) AS n) ticks JOIN routes USING (id)
    ORDER BY tick, id$$, :vehicles), :batches);

CREATE TABLE reports (id integer, geom geometry(Point, 4326), t timestamptz);
SELECT tornado.create_stream('reports', object_column => 'id', create_index => false);
SELECT FROM tornado.register_query('fences', $$
    SELECT v.id, f.id AS fence FROM reports_latest v JOIN fences f ON ST_Intersects(f.area, v.geom)$$);
SELECT tornado.sync('1 hour');

\ir timed_load.psql

-- A vehicle enters where it was not a minute ago, and leaves where it is not a minute later.
CALL bench.progress('finding the same events with plain PostGIS');
CREATE INDEX ON fences USING gist (area);
ANALYZE reports;
SELECT clock_timestamp() AS start \gset
CREATE TABLE expected AS
SELECT op, id, fence
FROM (SELECT v.id, f.id AS fence, v.t, lag(v.t) OVER visits AS before, lead(v.t) OVER visits AS after
      FROM reports v JOIN fences f ON ST_Intersects(f.area, v.geom)
      WINDOW visits AS (PARTITION BY v.id, f.id ORDER BY v.t)) inside
     JOIN (SELECT id, max(t) AS last FROM reports GROUP BY id) ends USING (id),
     LATERAL (SELECT 'add' WHERE before IS DISTINCT FROM t - interval '1 min'
              UNION ALL
              SELECT 'remove' WHERE after IS DISTINCT FROM t + interval '1 min' AND t < last) AS events (op);
SELECT bench.figure('plain PostGIS with GiST, one query afterwards', :rows / bench.since(:'start'), 'rows/s');

CREATE TABLE got AS
SELECT op, (data->>'id')::integer AS id, (data->>'fence')::integer AS fence FROM tornado.results('fences');
SELECT bench.check('got', 'expected');
