-- Every ALTER TABLE on a stream and on a joined table, with changes waiting on both sides of it.
\i test/lib/begin.psql

CREATE ROLE regress_heir SUPERUSER;
CREATE SCHEMA regress_elsewhere;
CREATE TABLE cars (spare text, n serial, id int, geom geometry, t timestamptz DEFAULT clock_timestamp(), extra int);
CREATE TABLE zones (spare text, n serial, id int, geom geometry, t timestamptz DEFAULT clock_timestamp(), extra int);
CREATE TABLE parent (extra bigint);
SELECT tornado.create_stream('cars', text_column => 'spare', object_column => 'id');
SELECT register('arrived', 'SELECT n FROM cars'),
       register('joined', 'SELECT c.n, z.n AS zone FROM cars c JOIN zones z USING (id)', 'changes'),
       register('near', 'SELECT n FROM cars ORDER BY geom <-> xy(0, 0), n LIMIT 3'),
       register('counted', 'SELECT id, count(*) FROM cars JOIN zones USING (id) GROUP BY id');

CREATE PROCEDURE write(name regclass) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('INSERT INTO %1$s (id, geom) SELECT i, xy(random(), i) FROM generate_series(1, 3) i;
                    UPDATE %1$s SET id = id %% 3 + 1 WHERE n = (SELECT max(n) - 3 FROM %1$s);
                    DELETE FROM %1$s WHERE n < (SELECT max(n) - 6 FROM %1$s)', name);
END $$;

-- One transaction for each command, and a complaint if the answers are wrong after it.
CREATE PROCEDURE try(target regclass, commands text[]) LANGUAGE plpgsql AS $$
DECLARE
    tables regclass[] = '{cars, zones}';
    command text;
BEGIN
    FOREACH command IN ARRAY commands LOOP
        CALL write(tables[1]);
        CALL write(tables[2]);
        EXECUTE format('ALTER TABLE %s %s', target, replace(command, '$', target::text));
        CALL write(tables[2]);
        CALL write(tables[1]);
        COMMIT;
        PERFORM tornado.sync();
        IF target::text IN ('cars', 'zones') AND ARRAY(SELECT compare()) <> '{3 right}' THEN
            RAISE WARNING '% %: %', target, command, ARRAY(SELECT compare());
        END IF;
        COMMIT;
    END LOOP;
END $$;

SET client_min_messages = warning;
SELECT ARRAY[
    'ADD a int', 'ADD b text DEFAULT ''b''', 'ADD c float8 DEFAULT random()', 'ADD d int GENERATED ALWAYS AS (id * 2) STORED',
    'ADD e int GENERATED ALWAYS AS IDENTITY', 'ALTER d DROP EXPRESSION', 'ALTER e DROP IDENTITY, ALTER e DROP NOT NULL',
    'ALTER extra TYPE bigint', 'ALTER b DROP DEFAULT, ALTER b TYPE int USING 1', 'ALTER a SET DEFAULT 1', 'ALTER n SET NOT NULL',
    'ALTER geom SET STORAGE external', 'ALTER spare SET COMPRESSION pglz', 'ALTER id SET STATISTICS 5',
    'RENAME a TO f', 'DROP f, DROP c', 'DROP spare', 'ADD spare int', 'ADD CHECK (n > 0) NOT VALID',
    'VALIDATE CONSTRAINT $_n_check', 'ADD PRIMARY KEY (n)', 'CLUSTER ON $_pkey', 'REPLICA IDENTITY FULL',
    'DROP CONSTRAINT $_pkey', 'SET (fillfactor = 50)', 'SET UNLOGGED', 'SET LOGGED', 'SET TABLESPACE pg_default',
    'SET ACCESS METHOD heap', 'ENABLE ROW LEVEL SECURITY', 'FORCE ROW LEVEL SECURITY', 'DISABLE ROW LEVEL SECURITY',
    'ENABLE TRIGGER ALL', 'INHERIT parent', 'NO INHERIT parent', 'OWNER TO regress_heir', 'OWNER TO CURRENT_USER',
    'SET SCHEMA regress_elsewhere', 'SET SCHEMA testing']::text AS commands \gset
CALL try('cars', :'commands');
CALL try('zones', :'commands');
SELECT compare();
SELECT array_agg((data->>'n')::bigint) = ARRAY(SELECT generate_series(1, currval('cars_n_seq'))) FROM tornado.results('arrived');

-- The type of a column that a query reads is as fixed as under a view.
SELECT left(refusal('ALTER TABLE cars ALTER n TYPE bigint'), 5), left(refusal('ALTER TABLE zones ALTER id TYPE bigint'), 5);

-- A publication of all tables lets only those with a replica identity be changed.  Only C code deletes
-- from the outbox, which would otherwise log each message twice.
SELECT relname FROM pg_class c
WHERE relnamespace = 'tornado'::regnamespace AND relkind = 'r' AND relreplident <> 'f' AND relname <> 'outbox'
  AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND (indisprimary OR indisreplident));

DROP SCHEMA regress_elsewhere;
\i test/lib/end.psql
DROP ROLE regress_heir;
