-- A model of fusion in plain SQL.  Its trigger follows a table with the columns id, geom, t and body,
-- and takes the distance, the interval and the similarity.
CREATE TABLE model (id integer PRIMARY KEY, arrival serial, cluster integer, geom geometry, t timestamptz, body text);

CREATE VIEW model_fused AS
SELECT DISTINCT ON (cluster) id, geom, t, body, count(*) OVER (PARTITION BY cluster)::integer - 1 AS duplicates, cluster
FROM model ORDER BY cluster, cardinality(tornado.words(body)) DESC, arrival;

CREATE FUNCTION follow_in_model() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'UPDATE' AND (OLD.geom::text, OLD.t, OLD.body) IS NOT DISTINCT FROM (NEW.geom::text, NEW.t, NEW.body) THEN
        UPDATE model SET id = NEW.id WHERE id = OLD.id;
        RETURN NULL;
    END IF;
    DELETE FROM model WHERE id = OLD.id;
    IF TG_OP <> 'DELETE' THEN
        INSERT INTO model (id, geom, t, body) VALUES (NEW.id, NEW.geom::geometry, NEW.t, NEW.body);
        UPDATE model SET cluster = coalesce((
            SELECT min(cluster) FROM model first
            WHERE t BETWEEN NEW.t - TG_ARGV[1]::interval AND NEW.t + TG_ARGV[1]::interval
              AND similarity(body, NEW.body) >= TG_ARGV[2]::real
              AND tornado.within_distance(geom, NEW.geom::geometry, TG_ARGV[0]::float8)
              AND NOT EXISTS (SELECT FROM model WHERE cluster = first.cluster AND arrival < first.arrival)), arrival)
        WHERE id = NEW.id;
    END IF;
    RETURN NULL;
END $$;
CREATE INDEX ON model (cluster);
