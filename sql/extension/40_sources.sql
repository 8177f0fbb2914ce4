
-- The last messages that each source has skipped.  They are for debugging, and are not dumped.
CREATE TABLE tornado.source_skip (
    source bigint,
    number bigint,                   -- what the source's count of errors came to with it
    at timestamptz NOT NULL,
    bytes integer,
    error text NOT NULL,
    topic text,
    event text,
    message text,
    PRIMARY KEY (source, number)
) WITH (autovacuum_vacuum_scale_factor = 0);

CREATE VIEW tornado.skipped_messages WITH (security_barrier) AS
SELECT s.name AS source, k.number, k.at, k.error, k.topic, k.event, k.bytes, k.message
FROM tornado.source_skip k
JOIN tornado.source_catalog s ON s.id = k.source
JOIN pg_proc p ON p.proname = ('source_' || s.id)::name
JOIN pg_namespace n ON n.oid = p.pronamespace AND n.nspname = 'tornado'
WHERE pg_has_role(p.proowner, 'USAGE');
COMMENT ON VIEW tornado.skipped_messages IS 'the last messages that your sources have skipped';
GRANT SELECT ON tornado.skipped_messages TO PUBLIC;
