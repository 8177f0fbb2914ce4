CREATE FUNCTION tornado.register_query(
    name text, query text, params jsonb = '{}', emit text = NULL, master regclass[] = NULL,
    channel text = NULL, action text = NULL, ttl interval = NULL, keep interval = '1 day',
    replace boolean = false) RETURNS text
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_register_query';
COMMENT ON FUNCTION tornado.register_query IS 'registers a continuous query; returns its channel';

CREATE FUNCTION tornado.set_params(name text, params jsonb) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_set_params';
COMMENT ON FUNCTION tornado.set_params IS 'gives parameters of a continuous query new values';

CREATE FUNCTION tornado.unregister_query(name text, if_exists boolean = false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_unregister_query';
COMMENT ON FUNCTION tornado.unregister_query IS 'ends a continuous query';

CREATE FUNCTION tornado.run_query(query text, params jsonb = '{}') RETURNS SETOF jsonb
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_run_query';
COMMENT ON FUNCTION tornado.run_query IS 'runs a query once, now';

CREATE FUNCTION tornado.explain_query(name_or_query text, params jsonb = '{}') RETURNS SETOF text
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_explain_query';
COMMENT ON FUNCTION tornado.explain_query IS 'says how a continuous query is evaluated';

CREATE FUNCTION tornado.results(name text, after bigint = 0, max_rows integer = NULL, wait interval = NULL)
    RETURNS TABLE (seq bigint, at timestamptz, op text, data jsonb)
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_results';
COMMENT ON FUNCTION tornado.results IS 'reads the feed of a continuous query';

CREATE FUNCTION tornado.answer(name text) RETURNS TABLE (seq bigint, data jsonb)
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_answer';
COMMENT ON FUNCTION tornado.answer IS 'the present rows of a query that emits changes';

CREATE FUNCTION tornado.listen(name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_listen';
COMMENT ON FUNCTION tornado.listen IS 'listens on the channel of a continuous query';

CREATE FUNCTION tornado.owner_of_shape(shape bigint) RETURNS regrole
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_shape_owner';
COMMENT ON FUNCTION tornado.owner_of_shape IS 'the role that the queries of a shape run as';

CREATE VIEW tornado.queries WITH (security_barrier) AS
SELECT q.name,
       tornado.owner_of_shape(q.shape) AS owner,
       q.query,
       q.params,
       CASE WHEN q.changes THEN 'changes' ELSE 'matches' END AS emit,
       q.channel,
       CASE WHEN shape.indexed THEN 'indexed' ELSE 'general' END AS strategy,
       CASE WHEN status.ended_version >= q.version THEN status.reason ELSE 'running' END AS state,
       coalesce(status.trimmed_results, 0)
           + (SELECT coalesce(sum(f.count), 0) FROM tornado.feed f WHERE f.query = q.id) AS results,
       coalesce(status.errors, 0) AS errors,
       status.last_error,
       q.expires,
       'tornado.shape_' || q.shape AS shape
FROM tornado.query_catalog q
JOIN tornado.shape_catalog shape ON shape.id = q.shape
LEFT JOIN tornado.query_status status ON status.query = q.id
WHERE pg_has_role(tornado.owner_of_shape(shape.id), 'USAGE');
COMMENT ON VIEW tornado.queries IS 'the continuous queries that the current role may see';
GRANT SELECT ON tornado.queries TO PUBLIC;

CREATE FUNCTION tornado.follow_ddl() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_follow_ddl';
COMMENT ON FUNCTION tornado.follow_ddl IS 'keeps streams and queries in step with DDL';

CREATE EVENT TRIGGER tornado_ddl_start ON ddl_command_start EXECUTE FUNCTION tornado.follow_ddl();
CREATE EVENT TRIGGER tornado_ddl_end ON ddl_command_end EXECUTE FUNCTION tornado.follow_ddl();
CREATE EVENT TRIGGER tornado_ddl_drop ON sql_drop EXECUTE FUNCTION tornado.follow_ddl();
ALTER EVENT TRIGGER tornado_ddl_start ENABLE ALWAYS;
ALTER EVENT TRIGGER tornado_ddl_end ENABLE ALWAYS;
ALTER EVENT TRIGGER tornado_ddl_drop ENABLE ALWAYS;
