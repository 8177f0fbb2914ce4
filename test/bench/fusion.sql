-- A million posts of which a fifth repeat an earlier one; then bursts of different posts at one spot.
SELECT bench.scaled(100) AS batches, 'mixed' AS name \gset
SELECT format('fusion: %s posts', bench.commas(:batches * 10000));

\ir posts.psql

CREATE TABLE originals (id bigint, geom geometry(Point, 4326), t timestamptz, body text);
CALL bench.load('originals', 'posts', :batches);
CREATE INDEX ON originals (id);
ANALYZE originals;
CALL bench.generate('mixed', $$
    SELECT p.id, coalesce(ST_Translate(o.geom, 0.001 * random(), 0), p.geom), p.t, coalesce(o.body || ' ' || word(bench.zipf(1, 50000)), p.body)
    FROM originals p LEFT JOIN originals o ON p.id %% 5 = 0 AND o.id = p.id - 1 - 5 * (abs(hashint8(p.id)) %% 1000)
    WHERE p.id BETWEEN %1$s * 10000 - 9999 AND %1$s * 10000 ORDER BY p.id$$, :batches);

-- Up to 100,000 posts, all at one place and time, each burst twice the last.
CREATE PROCEDURE burst(size integer) LANGUAGE plpgsql AS $$
DECLARE
    start timestamptz;
BEGIN
    CALL bench.progress('bursts');
    CREATE TEMPORARY TABLE burst AS
    SELECT id, ST_Point(0, 0, 4326), timestamptz '2025-01-01' + size * interval '1 hour', body FROM originals WHERE id <= size;
    start = clock_timestamp();
    INSERT INTO mixed TABLE burst;
    DROP TABLE burst;
    COMMIT;
    PERFORM tornado.sync('1 hour');
    INSERT INTO bursts VALUES (size, bench.since(start));
END $$;

\set create_index true
\ir fused.psql
SELECT FROM tornado.unregister_query('alerts');
DROP TABLE mixed, bursts CASCADE;
\set create_index false
\ir fused.psql

-- The posts of the first minutes in a small area go to a new stream, and to a model in plain SQL.
CALL bench.progress('clustering a sample in plain SQL');
\ir ../lib/clusters.sql
CREATE TABLE sample (LIKE mixed);
SELECT tornado.create_stream('sample'), tornado.deduplicate('sample', 200, '10 min') \gset
CREATE TRIGGER model AFTER INSERT ON sample FOR EACH ROW EXECUTE FUNCTION follow_in_model(200, '10 min', 0.6);
INSERT INTO sample SELECT * FROM mixed WHERE geom && (SELECT ST_Expand(near_town(1), 0.3)) ORDER BY id LIMIT 1000;
SELECT tornado.sync('1 hour');
CREATE VIEW got AS SELECT id, duplicates FROM sample_fused;
CREATE VIEW expected AS SELECT id, duplicates FROM model_fused;
SELECT bench.check('got', 'expected');
