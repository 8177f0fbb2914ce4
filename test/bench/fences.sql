-- Vehicles enter and leave fences.
\ir vehicles.psql
SELECT format('fences: %s vehicles, %s reports, 3,000 fences', bench.commas(:vehicles), bench.commas(:batches * 10000));

\set columns 'id integer, geom geometry(Point, 4326), t timestamptz'
CREATE TABLE reports (:columns);
CALL bench.load('reports', 'reports', :batches);

-- A vehicle enters where it was not a minute ago, and leaves where it is not a minute later.
CALL bench.progress('finding the events with plain PostGIS');
CREATE INDEX ON fences USING gist (area);
ANALYZE reports;
SELECT clock_timestamp() AS start \gset
CREATE TABLE crossings AS
SELECT op, id, fence
FROM (SELECT v.id, f.id AS fence, v.t, lag(v.t) OVER visits AS before, lead(v.t) OVER visits AS after
      FROM reports v JOIN fences f ON ST_Intersects(f.area, v.geom)
      WINDOW visits AS (PARTITION BY v.id, f.id ORDER BY v.t)) inside
     JOIN (SELECT id, max(t) AS last FROM reports GROUP BY id) ends USING (id),
     LATERAL (SELECT 'add' WHERE before IS DISTINCT FROM t - interval '1 min'
              UNION ALL
              SELECT 'remove' WHERE after IS DISTINCT FROM t + interval '1 min' AND t < last) AS events (op);
SELECT bench.figure('plain PostGIS with GiST, one query afterwards', :batches * 10000 / bench.since(:'start'), 'rows/s');
CREATE TABLE expected AS SELECT op, jsonb_build_object('id', id, 'fence', fence) AS data FROM crossings;
DROP TABLE reports;

\set object_column id
\set query 'SELECT v.id, f.id AS fence FROM reports_latest v JOIN fences f ON ST_Intersects(f.area, v.geom)'
\set checked true
\set create_index true
\ir timed_query.psql
\set create_index false
\ir timed_query.psql
