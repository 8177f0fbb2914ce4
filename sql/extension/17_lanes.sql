
/*
 * Lanes: shapes that have fallen behind the others.  src/engine/README explains them, and
 * src/feed/lane.c reads these tables by column number.  Like the inbox, they are not dumped.
 */

CREATE TABLE tornado.lane (
    id bigint PRIMARY KEY,
    format smallint NOT NULL,
    cursor pg_lsn NOT NULL,          -- in the backlog
    wall timestamptz NOT NULL,       -- the clocks at the cursor
    streams regclass[] NOT NULL,
    seen timestamptz[] NOT NULL,
    synced bigint NOT NULL,
    rejoin_at timestamptz NOT NULL
) WITH (fillfactor = 10);

CREATE TABLE tornado.lane_member (
    lane bigint NOT NULL,
    shape bigint NOT NULL,
    query bigint NOT NULL,           -- 0 for all of the shape's
    version integer NOT NULL
);
ALTER TABLE tornado.lane_member REPLICA IDENTITY FULL;

-- The changes that have left the inbox and that some lane has yet to pass; see src/stream/backlog.c.
CREATE TABLE tornado.backlog (
    xid xid8 NOT NULL,
    part integer NOT NULL,
    lsn pg_lsn PRIMARY KEY,
    at timestamptz NOT NULL,
    batch bytea NOT NULL
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000,
        autovacuum_vacuum_cost_delay = 0, autovacuum_analyze_threshold = 2000000000);
ALTER TABLE tornado.backlog ALTER batch SET STORAGE external;

-- Version 0.1.0 sets shapes aside for a locked table, and keeps what they miss in the inbox, under
-- the transaction id 1.  Those that were set aside together become a lane.
WITH held AS (DELETE FROM tornado.inbox WHERE xid = '1' RETURNING *)
INSERT INTO tornado.backlog
SELECT '0', part, '0/1'::pg_lsn + (sum(length(batch) + 4) OVER (ORDER BY part) - length(batch) - 4)::numeric, at, batch
FROM held;
WITH missed AS (
    SELECT p.shape, min(p.shape) OVER (PARTITION BY p.first_missed) AS lane, b.lsn, b.at
    FROM tornado.parked_shape p JOIN tornado.backlog b ON b.part = p.first_missed
), members AS (
    INSERT INTO tornado.lane_member SELECT lane, shape, 0, 0 FROM missed
)
INSERT INTO tornado.lane SELECT lane, 1, lsn, at, '{}', '{}', 0, '-infinity' FROM missed WHERE shape = lane;
DROP TABLE tornado.parked_shape;

CREATE FUNCTION tornado.sync(timeout interval = '1 min', queries text[] = NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_sync';
CALL tornado.supersede('tornado.sync(interval)', 'tornado.sync(interval, text[])');

CREATE FUNCTION tornado.cancel_query(name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_cancel_query';
COMMENT ON FUNCTION tornado.cancel_query IS 'fails a query now, ahead of the changes that it has yet to pass';

CREATE FUNCTION tornado.shape_states(
    OUT shape bigint, OUT is_general boolean, OUT rows bigint, OUT candidates bigint, OUT results bigint,
    OUT busy float8, OUT memory_bytes bigint) RETURNS SETOF record
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_shape_states';
COMMENT ON FUNCTION tornado.shape_states IS 'what each of the role''s shapes has cost each evaluator';

CREATE VIEW tornado.shapes WITH (security_barrier) AS
WITH waiting AS MATERIALIZED (
    SELECT l.id AS lane, (SELECT b.at FROM tornado.backlog b WHERE b.lsn + (length(b.batch) + 4)::numeric > l.cursor
                          ORDER BY b.lsn LIMIT 1)
    FROM tornado.lane l
)
SELECT 'tornado.shape_' || s.id AS shape,
       tornado.owner_of_shape(s.id) AS owner,
       q.queries,
       CASE WHEN s.indexed AND state.is_general IS NOT TRUE THEN 'indexed' ELSE 'general' END AS strategy,
       coalesce(state.rows, 0) AS rows,
       coalesce(state.candidates, 0) AS candidates,
       coalesce(state.results, 0) AS results,
       coalesce(state.busy, 0) AS busy,
       coalesce(state.memory_bytes, 0) AS memory_bytes,
       greatest(statement_timestamp() - least(lane.at, (SELECT min(at) FROM tornado.inbox)), '0') AS backlog_age,
       lane.id AS lane,
       coalesce(trouble.failed, 0) AS failed,
       coalesce(trouble.errors, 0) AS errors
FROM tornado.shape_catalog s
JOIN (SELECT shape, count(*) AS queries FROM tornado.query_catalog GROUP BY shape) q ON q.shape = s.id
LEFT JOIN (SELECT shape, bool_or(is_general) AS is_general, sum(rows)::bigint AS rows,
                  sum(candidates)::bigint AS candidates, sum(results)::bigint AS results, sum(busy) AS busy,
                  sum(memory_bytes)::bigint AS memory_bytes
           FROM tornado.shape_states() GROUP BY shape) state ON state.shape = s.id
LEFT JOIN (SELECT m.shape, min(m.lane) AS id, min(w.at) AS at
           FROM tornado.lane_member m JOIN waiting w USING (lane) GROUP BY m.shape) lane ON lane.shape = s.id
LEFT JOIN (SELECT c.shape, count(*) FILTER (WHERE t.ended_version >= c.version AND t.reason = 'failed') AS failed,
                  sum(t.errors)::bigint AS errors
           FROM tornado.query_status t JOIN tornado.query_catalog c ON c.id = t.query
           WHERE t.errors > 0 OR t.reason = 'failed' GROUP BY c.shape) trouble ON trouble.shape = s.id
WHERE pg_has_role(tornado.owner_of_shape(s.id), 'USAGE') OR pg_has_role('pg_monitor', 'USAGE');
COMMENT ON VIEW tornado.shapes IS 'what the role''s queries cost, and how far they are behind';
GRANT SELECT ON tornado.shapes TO PUBLIC;
