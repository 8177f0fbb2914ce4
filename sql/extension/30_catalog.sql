/*
 * What Tornado stores.  Only its C code reads and writes these tables, by column number, so
 * src/base/catalog.h changes with them.  Everything but the inbox is dumped.
 */

CREATE TABLE tornado.stream_catalog (
    relation regclass PRIMARY KEY,
    -- Names, since column numbers do not survive a dump.  An event trigger follows renames.
    location_column name,
    text_column name,
    time_column name,
    object_column name,
    retention interval,
    event_clock boolean NOT NULL,
    latest_view regclass,
    moves_view regclass,
    sharded boolean NOT NULL         -- its rows are on nodes
);

-- The greatest time that the coordinator has passed in a stream; under '-', the wall clock's.
CREATE TABLE tornado.clock_log (
    relation regclass PRIMARY KEY,
    seen timestamptz NOT NULL
);

-- Committed changes that are not evaluated yet.  src/stream/record.h has the format of a batch.
CREATE TABLE tornado.inbox (
    xid xid8,
    part integer,
    lsn pg_lsn NOT NULL,
    at timestamptz NOT NULL,
    batch bytea NOT NULL,
    PRIMARY KEY (xid, part)
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000,
        autovacuum_vacuum_cost_delay = 0, autovacuum_analyze_threshold = 2000000000);
ALTER TABLE tornado.inbox ALTER batch SET STORAGE external;

-- What queries that differ only in constants share.  The SELECT is the function shape_<id>.
CREATE TABLE tornado.shape_catalog (
    id bigint PRIMARY KEY,
    key bigint NOT NULL,
    changes boolean NOT NULL,
    indexed boolean NOT NULL,
    parameters text[] NOT NULL,      -- the @names of the function's first arguments
    settings text[] NOT NULL,
    followed regclass[] NOT NULL,
    streams regclass[] NOT NULL,
    masters regclass[] NOT NULL,
    needs_past boolean NOT NULL,     -- may it read a table as it was before a later change?
    action "char" NOT NULL,          -- see src/source/action.h
    sharded boolean NOT NULL,        -- it reads such a stream, and so runs on the nodes
    retired text                     -- once the function is dropped, what waiting changes need of it
);
CREATE INDEX shape_catalog_key ON tornado.shape_catalog (key);

CREATE TABLE tornado.query_catalog (
    id bigint PRIMARY KEY,           -- negative for one that a node runs for its hub
    version integer NOT NULL,        -- rises with each replacement
    shape bigint NOT NULL,
    changes boolean NOT NULL,
    keep bigint NOT NULL,            -- microseconds
    expires timestamptz,
    name text COLLATE "C" NOT NULL UNIQUE,
    channel text NOT NULL,
    arguments text[] NOT NULL,       -- of the shape's function
    signature bigint NOT NULL,       -- of the registering call, to know it when it is repeated
    query text NOT NULL,
    params jsonb NOT NULL,
    sharded boolean NOT NULL
);
CREATE INDEX query_catalog_shape ON tornado.query_catalog (shape);

-- Unregistered queries whose feeds can still be read.
CREATE TABLE tornado.retired_query (
    id bigint PRIMARY KEY,
    name text COLLATE "C" NOT NULL,
    -- Both must fit.  An id may be another role's after a restore, and a regrole may fail to restore.
    owner oid NOT NULL,
    owner_name text NOT NULL
);
CREATE INDEX retired_query_name ON tornado.retired_query (name, id);

-- What the coordinator knows of a query.  Apart from the catalog, so that users never wait for it.
CREATE TABLE tornado.query_status (
    query bigint PRIMARY KEY,
    ended_version integer NOT NULL,
    errors bigint NOT NULL,
    trimmed_seq bigint NOT NULL,
    trimmed_results bigint NOT NULL,
    reason text,
    last_error text
);

-- A row holds consecutive results of one query.  src/feed/feed.c has the format.
CREATE TABLE tornado.feed (
    query bigint,
    last_seq bigint,
    at timestamptz NOT NULL,
    expires timestamptz NOT NULL,
    count integer NOT NULL,
    format smallint NOT NULL,
    results text NOT NULL,
    PRIMARY KEY (query, last_seq)
) WITH (toast_tuple_target = 8160);
CREATE INDEX feed_expires ON tornado.feed (expires);

-- What each 'changes' query has announced and not taken back.
CREATE TABLE tornado.announced (
    query bigint NOT NULL,
    checksum integer NOT NULL,
    node integer NOT NULL,           -- that found the row; 0 for this server
    count bigint NOT NULL,
    data text NOT NULL
);
CREATE INDEX announced_checksum ON tornado.announced (query, checksum);
ALTER TABLE tornado.announced REPLICA IDENTITY FULL;

CREATE SEQUENCE tornado.id_seq;
CREATE SEQUENCE tornado.result_seq;

SELECT pg_extension_config_dump('tornado.stream_catalog', '');
SELECT pg_extension_config_dump('tornado.clock_log', '');
SELECT pg_extension_config_dump('tornado.shape_catalog', 'WHERE retired IS NULL');
SELECT pg_extension_config_dump('tornado.query_catalog', 'WHERE id > 0');
SELECT pg_extension_config_dump('tornado.retired_query', '');
SELECT pg_extension_config_dump('tornado.query_status', 'WHERE query > 0');
SELECT pg_extension_config_dump('tornado.feed', '');
SELECT pg_extension_config_dump('tornado.announced', 'WHERE query > 0');
SELECT pg_extension_config_dump('tornado.id_seq', '');
SELECT pg_extension_config_dump('tornado.result_seq', '');
