
-- Fusion; see src/fusion/README.  src/base/catalog.h changes with the two tables.

CREATE TABLE tornado.fusion_catalog (
    stream regclass PRIMARY KEY,
    copy regclass NOT NULL,
    view regclass,                   -- NULL while a command changes the stream's columns
    distance float8 NOT NULL,
    within interval NOT NULL,
    similarity real NOT NULL
);
SELECT pg_extension_config_dump('tornado.fusion_catalog', '');

-- How far the coordinator has got with a copy.  Not dumped.
CREATE TABLE tornado.fusion_state (
    copy regclass PRIMARY KEY,
    signature bigint NOT NULL,
    next_arrival bigint NOT NULL
);

CREATE FUNCTION tornado.deduplicate(stream regclass, distance float8, within interval, similarity real = 0.6,
                                    replace boolean = false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_deduplicate';
COMMENT ON FUNCTION tornado.deduplicate IS
    'makes the view <stream>_fused, with one row for each cluster of near duplicates';

CREATE FUNCTION tornado.drop_fusion(stream regclass, if_exists boolean = false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_drop_fusion';
COMMENT ON FUNCTION tornado.drop_fusion IS 'undoes deduplicate()';

CREATE VIEW tornado.fusions AS
SELECT stream, view, distance, within, similarity FROM tornado.fusion_catalog;
COMMENT ON VIEW tornado.fusions IS 'the streams that are deduplicated';
GRANT SELECT ON tornado.fusions TO PUBLIC;
