-- A statement's rows reach the index together, and before anything could miss them.
SET client_min_messages = warning;
CREATE SCHEMA index_gather;
SET search_path = index_gather, public;
SET enable_seqscan = off;

CREATE TABLE notes (id int, body text) WITH (autovacuum_enabled = off);
CREATE INDEX kd ON notes USING tornado (body, id);
CREATE VIEW segments AS SELECT array_agg(rows) AS segments FROM tornado.index_segments('kd');
CREATE VIEW sound AS
SELECT count(*) AS rows, tornado.verify_index('kd')::text FROM notes WHERE tornado.contains(body, 'all');
CREATE FUNCTION numbered(count int) RETURNS SETOF notes LANGUAGE sql AS $$
    SELECT n, 'all w' || n FROM generate_series(1, count) n $$;
TABLE sound;

-- Many rows become a segment at once, and few go to the pending list.
INSERT INTO notes SELECT * FROM numbered(3000);
INSERT INTO notes SELECT * FROM numbered(100);
UPDATE notes SET id = -id WHERE id > 1000;
COPY notes FROM PROGRAM 'seq -f "%g,all" 1500' (FORMAT csv);
TABLE segments;
TABLE sound;

-- A statement keeps within its memory, also with many indexes to write to.
TRUNCATE notes;
CREATE TABLE parted (LIKE notes) PARTITION BY HASH (id);
CREATE TABLE part_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE part_1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE INDEX parted_index ON parted USING tornado (body) WITH (merge_limit = 0);
SET work_mem = '256kB';
INSERT INTO parted SELECT * FROM numbered(20000);
RESET work_mem;
SELECT count(*) > 3 AS several, tornado.verify_index('parted_index') FROM tornado.index_segments('part_0_body_idx');

-- A bulk load merges its segments only once there are scans to gain by that.
DO $$ BEGIN FOR i IN 1..8 LOOP INSERT INTO notes SELECT * FROM numbered(12000); END LOOP; END $$;
TABLE segments;
SELECT sum((SELECT count(*) FROM notes WHERE id = n)), pg_stat_force_next_flush() FROM generate_series(1, 5000) n;
INSERT INTO notes SELECT * FROM numbered(12000);
TABLE segments;

-- Run a command in the middle of a statement, as its 700th row is written.
CREATE FUNCTION midway() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE current_setting('index_gather.command');
    RETURN NEW;
END $$;
CREATE TRIGGER midway BEFORE INSERT ON notes FOR EACH ROW WHEN (NEW.id = 700) EXECUTE FUNCTION midway();
CREATE TABLE seen (rows bigint);
CREATE FUNCTION write_around(command text, OUT seen bigint, OUT rows bigint) LANGUAGE plpgsql AS $$
BEGIN
    TRUNCATE notes, seen;
    PERFORM set_config('index_gather.command', command, true);
    INSERT INTO notes SELECT * FROM numbered(1400);
    SELECT s.rows INTO seen FROM seen s;
    SELECT s.rows INTO rows FROM sound s;
END $$;

-- Its own scans find the rows so far, and so do parallel workers.
SELECT * FROM write_around($$INSERT INTO seen SELECT count(*) FROM notes WHERE tornado.contains(body, 'all')$$);
SELECT * FROM write_around($$SELECT tornado.verify_index('kd')$$);
CREATE FUNCTION count_in_worker() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    result bigint;
BEGIN
    PERFORM set_config(name, 'on', true) FROM pg_settings WHERE name IN ('force_parallel_mode', 'debug_parallel_query');
    EXECUTE $q$SELECT count(*) FROM notes WHERE tornado.contains(body, 'all')$q$ INTO result;
    RETURN result;
END $$;
SELECT * FROM write_around($$INSERT INTO seen SELECT count_in_worker()$$);

-- A subtransaction that fails takes none of them along, even if it has put them in the index.
CREATE FUNCTION fail_within(command text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE command;
    RAISE division_by_zero;
EXCEPTION WHEN division_by_zero THEN
END $$;
SELECT * FROM write_around($$SELECT fail_within('INSERT INTO notes SELECT * FROM numbered(600)')$$);
SELECT * FROM write_around($$SELECT fail_within('TABLE sound')$$);

-- A statement that fails leaves nothing for the next one.
TRUNCATE notes;
INSERT INTO notes SELECT id + 0 / (650 - id), body FROM numbered(690);
VACUUM (INDEX_CLEANUP on) notes;
INSERT INTO notes SELECT * FROM numbered(600);
TABLE segments;
TABLE sound;

-- An index that a statement has rows for may be rebuilt or dropped meanwhile.
CREATE TABLE other (LIKE notes INCLUDING INDEXES);
SELECT * FROM write_around('INSERT INTO other SELECT * FROM numbered(900); REINDEX TABLE other');
SELECT tornado.verify_index('other_body_id_idx');
SELECT * FROM write_around('INSERT INTO other SELECT * FROM numbered(900); DROP TABLE other');

-- An exclusion constraint sees the statement's earlier rows.
CREATE TABLE apart (id int, EXCLUDE USING tornado (id WITH =));
INSERT INTO apart SELECT n % 900 FROM generate_series(1, 1000) n;
INSERT INTO apart SELECT n % 900 FROM generate_series(1, 1000) n ON CONFLICT DO NOTHING;
SELECT count(*), tornado.verify_index('apart_id_excl') FROM apart;

RESET search_path;
DROP SCHEMA index_gather CASCADE;
