CREATE FUNCTION tornado.sync(timeout interval = '1 min') RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_sync';
COMMENT ON FUNCTION tornado.sync IS 'waits until all that has committed is evaluated and delivered';

CREATE FUNCTION tornado.evaluator_states()
    RETURNS TABLE (slot integer, pid integer, rows bigint, busy float8, memory_bytes bigint)
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_evaluator_states';
COMMENT ON FUNCTION tornado.evaluator_states IS 'what the evaluators publish in shared memory';
REVOKE ALL ON FUNCTION tornado.evaluator_states FROM PUBLIC;
GRANT EXECUTE ON FUNCTION tornado.evaluator_states TO pg_monitor;

CREATE VIEW tornado.evaluators AS
SELECT slot, pid, text 'active' AS role, rows, busy, memory_bytes
FROM tornado.evaluator_states()
ORDER BY slot;
COMMENT ON VIEW tornado.evaluators IS 'the processes that evaluate the queries of this database';
GRANT SELECT ON tornado.evaluators TO pg_monitor;
