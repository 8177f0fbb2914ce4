/*
 * What a 'changes' query has announced becomes a log; src/feed/announced.c has the format.  The rows of
 * 0.1.0, also those of its dumps, are the log's run 0, in format 1.  Format 2 leaves checksum, node and
 * count at 0.
 */
ALTER TABLE tornado.announced
    ADD run bigint NOT NULL DEFAULT 0,
    ADD format smallint NOT NULL DEFAULT 1,
    SET (toast_tuple_target = 8160);
DROP INDEX tornado.announced_checksum;
CREATE INDEX announced_run ON tornado.announced (query, run);

CREATE SEQUENCE tornado.run_seq;
SELECT pg_extension_config_dump('tornado.run_seq', '');

