CREATE FUNCTION tornado.sync(timeout interval = '1 min') RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_sync';
COMMENT ON FUNCTION tornado.sync IS 'waits until all that has committed is evaluated and delivered';

CREATE FUNCTION tornado.rebalance() RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_rebalance';
COMMENT ON FUNCTION tornado.rebalance IS 'takes one step of adaptation now, if one pays';
REVOKE ALL ON FUNCTION tornado.rebalance FROM PUBLIC;

CREATE FUNCTION tornado.evaluator_states()
    RETURNS TABLE (slot integer, pid integer, role text, rows bigint, busy float8, memory_bytes bigint,
                   work bigint)
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_evaluator_states';
COMMENT ON FUNCTION tornado.evaluator_states IS 'what the evaluators publish in shared memory';

CREATE VIEW tornado.evaluators AS
SELECT slot, pid, role, rows, busy, memory_bytes, work
FROM tornado.evaluator_states()
ORDER BY slot, role;
COMMENT ON VIEW tornado.evaluators IS 'the processes that evaluate the queries of this database';

CREATE FUNCTION tornado.partition_states()
    RETURNS TABLE (id integer, slot integer, srid integer, west float8, south float8, east float8, north float8,
                   points bigint, queries bigint, work bigint)
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_partition_states';
COMMENT ON FUNCTION tornado.partition_states IS 'what the coordinator publishes in shared memory';

CREATE VIEW tornado.partitions AS
SELECT id, slot, ST_MakeEnvelope(west, south, east, north, srid) AS bounds, points, queries,
       points::float8 * queries AS cost, work
FROM tornado.partition_states()
ORDER BY id;
COMMENT ON VIEW tornado.partitions IS 'the regions that the evaluators share the work by';

-- Where the cuts are, so that a restart need not learn them again.  Not dumped: any map will do.
CREATE TABLE tornado.partition_catalog (
    srid integer PRIMARY KEY,
    format smallint NOT NULL,
    tree float8[] NOT NULL           -- see src/partition/map.h
);

-- The last moves.  Not dumped either.
CREATE TABLE tornado.migration_log (
    id bigint PRIMARY KEY,
    at timestamptz NOT NULL,
    duration interval NOT NULL,
    is_split boolean NOT NULL,
    from_slot integer NOT NULL,
    to_slot integer NOT NULL,
    moved bigint NOT NULL,
    srid integer NOT NULL,
    edges float8[] NOT NULL
);

CREATE VIEW tornado.migrations AS
SELECT at, CASE WHEN is_split THEN 'split' ELSE 'merge' END AS kind, from_slot, to_slot,
       ST_MakeEnvelope(edges[1], edges[2], edges[3], edges[4], srid) AS bounds, moved, duration
FROM tornado.migration_log
ORDER BY id;
COMMENT ON VIEW tornado.migrations IS 'the regions that have lately changed their evaluator';

REVOKE ALL ON FUNCTION tornado.evaluator_states, tornado.partition_states FROM PUBLIC;
GRANT EXECUTE ON FUNCTION tornado.evaluator_states, tornado.partition_states TO pg_monitor;
GRANT SELECT ON tornado.evaluators, tornado.partitions, tornado.migrations TO pg_monitor;

-- The shapes that wait for a locked table while the others go on.  Like the inbox, it is not dumped.
CREATE TABLE tornado.parked_shape (
    shape bigint PRIMARY KEY,
    first_missed integer NOT NULL,   -- see src/engine/held.c
    locked oid NOT NULL
);
