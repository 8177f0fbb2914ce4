-- Events: keys, dwell, cool-downs and steps of the clock.

CREATE FUNCTION tornado.events(name text, after bigint = 0, max_rows integer = NULL, wait interval = NULL)
    RETURNS TABLE (seq bigint, at timestamptz, op text, data jsonb, event_time timestamptz, since timestamptz,
                   cause text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_results';
COMMENT ON FUNCTION tornado.events IS 'reads the feed of a continuous query, with when and why each key came or went';

-- Results are sent for each change and each moment, never summed over a round.
ALTER TABLE tornado.shape_catalog ADD stepwise boolean NOT NULL DEFAULT false;

ALTER TABLE tornado.query_catalog
    ADD key text[], ADD add_after interval, ADD remove_after interval, ADD cooldown interval, ADD every interval;

-- The keys of queries, with their timers, as a log.  src/event/keys.c has the format.
CREATE TABLE tornado.key_log (
    query bigint NOT NULL,
    run bigint NOT NULL,
    format smallint NOT NULL,
    lines text NOT NULL
) WITH (toast_tuple_target = 8160);
CREATE INDEX key_log_run ON tornado.key_log (query, run);
ALTER TABLE tornado.key_log REPLICA IDENTITY FULL;
SELECT pg_extension_config_dump('tornado.key_log', '');

CREATE FUNCTION tornado.register_query(
    name text, query text, params jsonb = '{}', emit text = NULL, master regclass[] = NULL,
    channel text = NULL, action text = NULL, ttl interval = NULL, keep interval = '1 day',
    replace boolean = false, key text[] = NULL, add_after interval = NULL, remove_after interval = NULL,
    cooldown interval = NULL, every interval = NULL) RETURNS text
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_register_query';
CALL tornado.supersede(
    'tornado.register_query(text, text, jsonb, text, regclass[], text, text, interval, interval, boolean)',
    'tornado.register_query(text, text, jsonb, text, regclass[], text, text, interval, interval, boolean,
                            text[], interval, interval, interval, interval)');

CREATE OR REPLACE VIEW tornado.queries WITH (security_barrier) AS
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
       'tornado.shape_' || q.shape AS shape,
       q.key, q.add_after, q.remove_after, q.cooldown, q.every
FROM tornado.query_catalog q
JOIN tornado.shape_catalog shape ON shape.id = q.shape
LEFT JOIN tornado.query_status status ON status.query = q.id
WHERE pg_has_role(tornado.owner_of_shape(shape.id), 'USAGE');

