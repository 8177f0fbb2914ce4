-- Vehicles enter and leave fences.
\ir vehicles.psql
SELECT format('fences: %s vehicles, %s reports, 3,000 fences', bench.commas(:vehicles), bench.commas(:batches * 10000));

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
