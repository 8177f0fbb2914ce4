/*
 * Sources.  src/source reads and writes these tables by column number.  A source's owner is that
 * of the function source_<id>, which is never called.
 */

CREATE TABLE tornado.source_catalog (
    id bigint PRIMARY KEY,
    version integer NOT NULL,        -- rises with each replacement
    target regclass NOT NULL,
    relation regclass,               -- what the wrapper "table" reads, until it is dropped
    name text COLLATE "C" NOT NULL UNIQUE,
    wrapper text NOT NULL,
    options jsonb NOT NULL,
    settings text[] NOT NULL
);

-- A source's last row counts.  None is ever updated, so users and rounds do not wait for each other.
CREATE TABLE tornado.source_switch (
    source bigint,
    seq bigint,
    is_on boolean NOT NULL,
    PRIMARY KEY (source, seq)
) WITH (autovacuum_vacuum_scale_factor = 0);

-- How often a name is in the answer of a query that holds sources.  It follows from "announced".
CREATE TABLE tornado.source_hold (
    query bigint,
    name text COLLATE "C",
    role oid NOT NULL,
    count bigint NOT NULL,
    PRIMARY KEY (query, name)
) WITH (autovacuum_vacuum_scale_factor = 0);

-- Written in the transaction that writes a source's rows.
CREATE TABLE tornado.source_status (
    source bigint PRIMARY KEY,
    rows bigint NOT NULL,
    bytes bigint NOT NULL,
    errors bigint NOT NULL,
    state "char" NOT NULL,
    position text,
    last_error text
) WITH (fillfactor = 20);

SELECT pg_extension_config_dump('tornado.source_catalog', '');
SELECT pg_extension_config_dump('tornado.source_switch', '');
SELECT pg_extension_config_dump('tornado.source_status', '');

CREATE FUNCTION tornado.create_source(name text, wrapper text, target regclass, options jsonb = '{}',
                                      replace boolean = false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_create_source';
COMMENT ON FUNCTION tornado.create_source IS 'defines a connection that fills a stream while it is active';
REVOKE ALL ON FUNCTION tornado.create_source FROM PUBLIC;

CREATE FUNCTION tornado.drop_source(name text, if_exists boolean = false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_drop_source';
COMMENT ON FUNCTION tornado.drop_source IS 'removes a source, and keeps its rows';

CREATE FUNCTION tornado.activate(name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_activate';
COMMENT ON FUNCTION tornado.activate IS 'turns the switch of a source on';

CREATE FUNCTION tornado.deactivate(name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_deactivate';
COMMENT ON FUNCTION tornado.deactivate IS 'turns the switch of a source off';

CREATE FUNCTION tornado.ts_join(source text, attributes text[], within interval = NULL, newest integer = NULL)
    RETURNS SETOF record
    STABLE ROWS 10 COST 1000 LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_ts_join';
COMMENT ON FUNCTION tornado.ts_join IS 'reads the source or stream, and the columns, that its arguments name';

CREATE FUNCTION tornado.source_states()
    RETURNS TABLE (name text, owner regrole, wrapper text, target regclass, options jsonb, state text,
                   switched_on boolean, holders integer, rows bigint, bytes bigint, errors bigint,
                   last_error text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_source_states';
COMMENT ON FUNCTION tornado.source_states IS 'the rows of the view tornado.sources';

CREATE VIEW tornado.sources AS SELECT * FROM tornado.source_states();
COMMENT ON VIEW tornado.sources IS 'the sources of this database';
GRANT SELECT ON tornado.sources TO PUBLIC;

CREATE FUNCTION tornado.follow_source_ddl() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_follow_source_ddl';
COMMENT ON FUNCTION tornado.follow_source_ddl IS 'keeps sources in step with DDL';

CREATE EVENT TRIGGER tornado_source_drop ON sql_drop EXECUTE FUNCTION tornado.follow_source_ddl();
CREATE EVENT TRIGGER tornado_source_restore ON ddl_command_end WHEN TAG IN ('CREATE TRIGGER')
    EXECUTE FUNCTION tornado.follow_source_ddl();
ALTER EVENT TRIGGER tornado_source_drop ENABLE ALWAYS;
ALTER EVENT TRIGGER tornado_source_restore ENABLE ALWAYS;
