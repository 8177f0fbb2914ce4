# What other sessions do while a statement has rows that are not in the tornado index yet.

setup
{
    SET client_min_messages = warning;
    CREATE EXTENSION IF NOT EXISTS tornado CASCADE;
    CREATE TABLE notes (id int, body text) WITH (autovacuum_enabled = off);
    CREATE FUNCTION pause(id int, at int, lock int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
        'BEGIN IF id = at THEN PERFORM pg_advisory_xact_lock_shared(lock); END IF; RETURN id; END';
    CREATE INDEX kd ON notes USING tornado (body);
    CREATE INDEX ON notes (pause(length(body), 4, 1));
    CREATE UNIQUE INDEX ON notes (id);
    CREATE TABLE tally (notes bigint);
}

teardown
{
    DROP TABLE notes, tally;
    DROP FUNCTION pause;
}

session writer
step read_tally { BEGIN ISOLATION LEVEL SERIALIZABLE; TABLE tally; }
step insert     { INSERT INTO notes SELECT n, 'first' FROM generate_series(1, 2) n WHERE pause(n, 2, 2) = 1; }
step commit     { COMMIT; }

# This waits between the two indexes of its first row, and then before its second row.
step upsert
{
    INSERT INTO notes SELECT pause(n, 2, 2), (ARRAY['lost', 'second'])[n] FROM generate_series(1, 2) n
    ON CONFLICT DO NOTHING;
}

session other
setup           { SET enable_seqscan = off; DO 'BEGIN PERFORM pg_advisory_lock(1), pg_advisory_lock(2); END'; }
step tally
{
    BEGIN ISOLATION LEVEL SERIALIZABLE;
    INSERT INTO tally SELECT count(*) FROM notes WHERE tornado.contains(body, 'first');
    COMMIT;
}
step overtake   { INSERT INTO notes VALUES (1, 'winner'); }
step release_1
{
    DO $$
    BEGIN
        PERFORM pg_advisory_unlock(1);
        WHILE NOT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND objid = 2 AND NOT granted) LOOP
            PERFORM pg_sleep(0.01);
        END LOOP;
    END $$;
}
step vacuum     { VACUUM (INDEX_CLEANUP on) notes; }
step reuse      { INSERT INTO notes VALUES (3, 'successor'); }
step release    { DO 'BEGIN PERFORM pg_advisory_unlock_all(); END'; }
step check      { SELECT count(*), tornado.verify_index('kd') FROM notes WHERE tornado.contains(body, 'lost'); }

# Each misses what the other writes, so they cannot both commit.
permutation read_tally insert tally release commit

# A row that ON CONFLICT has taken back leaves no entry for the row that gets its place.
permutation upsert overtake release_1 vacuum reuse release check
