/*
 * Delivery.  src/delivery reads and writes these tables by column number, and its README says how
 * they fit.  The owner of a consumer or a sink is that of the function consumer_<id>, which is never
 * called.
 */

CREATE TABLE tornado.consumer_catalog (
    id bigint PRIMARY KEY,
    version integer NOT NULL,        -- rises with each replacement
    name text COLLATE "C" NOT NULL,
    is_sink boolean NOT NULL,
    queries text[] NOT NULL,
    channel text,
    ordered boolean NOT NULL,
    from_start boolean NOT NULL,
    wrapper text,
    options jsonb,
    settings text[] NOT NULL,
    token text,
    relation regclass,
    materialized bigint NOT NULL,    -- the query whose answer the relation holds; 0 for none
    identity text[] NOT NULL,
    primary_key text[] NOT NULL,
    first_owner oid NOT NULL,        -- counts only until others can see the function
    CONSTRAINT consumer_catalog_name UNIQUE (name, is_sink)
);
CREATE INDEX consumer_catalog_relation ON tornado.consumer_catalog (relation);
CREATE INDEX consumer_catalog_materialized ON tornado.consumer_catalog (materialized);

-- Batches of the results that wait, written in the transactions that write the feed.
CREATE TABLE tornado.consumer_queue (
    consumer bigint,
    id bigint,
    at timestamptz NOT NULL,
    feed_rows bigint[] NOT NULL,     -- for each {query, last_seq, count}
    PRIMARY KEY (consumer, id)
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000,
        autovacuum_vacuum_cost_delay = 0);
CREATE INDEX consumer_queue_at ON tornado.consumer_queue (at);
CREATE SEQUENCE tornado.batch_seq;

-- The results of a batch that have been taken, while others are left.
CREATE TABLE tornado.consumer_receipt (
    consumer bigint NOT NULL,
    batch bigint NOT NULL,
    taken bytea NOT NULL             -- a bit for each result, from the lowest of the first byte
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, autovacuum_vacuum_cost_delay = 0);
CREATE INDEX consumer_receipt_batch ON tornado.consumer_receipt (consumer, batch);
ALTER TABLE tornado.consumer_receipt REPLICA IDENTITY FULL;

-- The consumers that have lost results.  Apart from the catalog, so that the coordinator never waits.
CREATE TABLE tornado.consumer_lapse (consumer bigint PRIMARY KEY);

-- Written in the transaction that takes a sink's results out of its queue.
CREATE TABLE tornado.sink_status (
    sink bigint PRIMARY KEY,
    delivered bigint NOT NULL,
    errors bigint NOT NULL,
    failed_at timestamptz NOT NULL,
    state "char" NOT NULL,
    last_error text
) WITH (fillfactor = 20);

-- The results that the receiver of a sink would not take.
CREATE TABLE tornado.rejected_result (
    sink bigint,
    again boolean,                   -- it is to be sent again
    seq bigint,
    query bigint NOT NULL,
    query_name text NOT NULL,
    owner_name text NOT NULL,        -- of the query, for when that is forgotten
    at timestamptz NOT NULL,
    rejected_at timestamptz NOT NULL,
    format smallint NOT NULL,
    line text NOT NULL,              -- as in the feed
    error text NOT NULL,
    PRIMARY KEY (sink, again, seq)
);

-- For the results that still wait for a sink which routes them by their key.
ALTER TABLE tornado.retired_query ADD key text[];

-- Where the last forgotten feed ended, for each of 65,536 classes of names.  See src/feed/trim.c.
CREATE TABLE tornado.ended_feed (
    bucket bigint PRIMARY KEY,
    seq bigint NOT NULL
);

SELECT pg_extension_config_dump('tornado.consumer_catalog', '');
SELECT pg_extension_config_dump('tornado.consumer_queue', '');
SELECT pg_extension_config_dump('tornado.batch_seq', '');
SELECT pg_extension_config_dump('tornado.consumer_receipt', '');
SELECT pg_extension_config_dump('tornado.consumer_lapse', '');
SELECT pg_extension_config_dump('tornado.sink_status', '');
SELECT pg_extension_config_dump('tornado.rejected_result', '');
SELECT pg_extension_config_dump('tornado.ended_feed', '');

CREATE FUNCTION tornado.create_consumer(name text, queries text[] = NULL, channel text = NULL, ordered boolean = true,
                                        from_start boolean = false, replace boolean = false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_create_consumer';
COMMENT ON FUNCTION tornado.create_consumer IS 'has the server keep a position in the feeds of many queries';

CREATE FUNCTION tornado.drop_consumer(name text, if_exists boolean = false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_drop_consumer';
COMMENT ON FUNCTION tornado.drop_consumer IS 'removes a consumer, and what waits for it';

CREATE FUNCTION tornado.consume(name text, max_rows integer = 1000, wait interval = NULL)
    RETURNS TABLE (query text, seq bigint, at timestamptz, op text, data jsonb, event_time timestamptz,
                   since timestamptz, cause text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_consume';
COMMENT ON FUNCTION tornado.consume IS 'takes results from a consumer, for good if the transaction commits';

CREATE FUNCTION tornado.create_sink(name text, wrapper text, options jsonb, queries text[] = NULL, channel text = NULL,
                                    from_start boolean = false, replace boolean = false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_create_sink';
COMMENT ON FUNCTION tornado.create_sink IS 'has a worker deliver results to a table or to another server';
REVOKE ALL ON FUNCTION tornado.create_sink FROM PUBLIC;

CREATE FUNCTION tornado.drop_sink(name text, if_exists boolean = false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_drop_sink';
COMMENT ON FUNCTION tornado.drop_sink IS 'removes a sink, and keeps its table';

CREATE FUNCTION tornado.materialize(query text, relation text, primary_key text[] = NULL, replace boolean = false)
    RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_materialize';
COMMENT ON FUNCTION tornado.materialize IS 'creates a table that is kept equal to the answer of a query';

CREATE FUNCTION tornado.fingerprint(record) RETURNS uuid
    IMMUTABLE STRICT PARALLEL SAFE COST 500 LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_fingerprint';
COMMENT ON FUNCTION tornado.fingerprint IS 'a hash of a row as a feed shows it, by which materialize() finds rows';

CREATE FUNCTION tornado.resend(sink text, seqs bigint[] = NULL) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_resend';
COMMENT ON FUNCTION tornado.resend IS 'has a sink try its rejected results again; returns how many';

CREATE FUNCTION tornado.discard_rejected(sink text, seqs bigint[] = NULL) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_discard_rejected';
COMMENT ON FUNCTION tornado.discard_rejected IS 'deletes rejected results of a sink; returns how many';

CREATE FUNCTION tornado.rejected_results()
    RETURNS TABLE (sink text, query text, seq bigint, at timestamptz, op text, data jsonb, event_time timestamptz,
                   since timestamptz, cause text, rejected_at timestamptz, error text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_rejected_results';
COMMENT ON FUNCTION tornado.rejected_results IS 'the rows of the view tornado.rejected';

CREATE VIEW tornado.rejected AS SELECT * FROM tornado.rejected_results();
COMMENT ON VIEW tornado.rejected IS 'the results that the receivers of the current role''s sinks would not take';
GRANT SELECT ON tornado.rejected TO PUBLIC;

CREATE FUNCTION tornado.consumer_states(sinks boolean)
    RETURNS TABLE (name text, owner regrole, pending bigint, lag interval, state text, queries text[], channel text,
                   ordered boolean, wrapper text, options jsonb, relation regclass, delivered bigint, errors bigint,
                   last_error text)
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_consumer_states';
COMMENT ON FUNCTION tornado.consumer_states IS 'the rows of the views tornado.consumers and tornado.sinks';

CREATE VIEW tornado.consumers AS
SELECT name, owner, pending, lag, state, queries, channel, ordered FROM tornado.consumer_states(false);
COMMENT ON VIEW tornado.consumers IS 'the consumers that the current role may see';
GRANT SELECT ON tornado.consumers TO PUBLIC;

CREATE VIEW tornado.sinks AS
SELECT name, owner, pending, lag, wrapper, state, delivered, errors, last_error, queries, channel, relation, options
FROM tornado.consumer_states(true);
COMMENT ON VIEW tornado.sinks IS 'the sinks that the current role may see';
GRANT SELECT ON tornado.sinks TO PUBLIC;

CREATE FUNCTION tornado.follow_delivery_ddl() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_follow_delivery_ddl';
COMMENT ON FUNCTION tornado.follow_delivery_ddl IS 'keeps consumers and sinks in step with DDL';

CREATE EVENT TRIGGER tornado_delivery_drop ON sql_drop EXECUTE FUNCTION tornado.follow_delivery_ddl();
CREATE EVENT TRIGGER tornado_delivery_restore ON ddl_command_end WHEN TAG IN ('CREATE TRIGGER')
    EXECUTE FUNCTION tornado.follow_delivery_ddl();
ALTER EVENT TRIGGER tornado_delivery_drop ENABLE ALWAYS;
ALTER EVENT TRIGGER tornado_delivery_restore ENABLE ALWAYS;

