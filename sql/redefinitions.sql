-- Commands that change an answer without writing a row.
\i test/lib/begin.psql

CREATE TYPE mood AS ENUM ('glad', 'sad');
CREATE FUNCTION limit_of() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 1; END';
CREATE FUNCTION is_low(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 <= testing.limit_of(); END';
CREATE TABLE extras (size int);
CREATE TEXT SEARCH DICTIONARY stems (TEMPLATE = snowball, language = german);
CREATE TEXT SEARCH CONFIGURATION plain (COPY = simple);
CREATE TABLE parent (id int, n int, spare int, body text, extra extras,
                     twice int GENERATED ALWAYS AS (id * 2) STORED) PARTITION BY RANGE (id);
CREATE TABLE posts PARTITION OF parent DEFAULT;
CREATE TABLE tags (id int, next int GENERATED ALWAYS AS (id + 1) STORED);
SELECT tornado.create_stream('posts');
INSERT INTO tags VALUES (1), (2);

SELECT register(name, query, 'changes', params::jsonb) FROM (VALUES
    ('whole row', 'SELECT to_jsonb(p) AS post FROM posts p', '{}'),
    ('whole joined row', 'SELECT p.id, t FROM posts p JOIN tags t USING (id)', '{}'),
    ('composite', 'SELECT id, extra FROM posts', '{}'),
    ('generated', 'SELECT p.twice, t.id FROM posts p JOIN tags t ON p.id = t.next', '{}'),
    ('function', 'SELECT id FROM posts WHERE is_low(id)', '{}'),
    ('grouped', 'SELECT to_jsonb(p) AS post, count(*) FROM posts p GROUP BY 1', '{}'),
    ('label', 'SELECT id, ''sad''::mood FROM posts', '{}'),
    ('document', 'SELECT id FROM posts WHERE to_tsvector(''plain'', body) @@ ''flood''::tsquery', '{}'),
    ('pattern', 'SELECT id FROM posts WHERE to_tsvector(''simple'', body) @@ to_tsquery(''plain'', @word)', '{"word": "floods"}')
) queries (name, query, params);

-- The answers must be right after the command, and after more writes.  The stream is a partition.
CREATE PROCEDURE try(commands text[]) LANGUAGE plpgsql AS $$
DECLARE
    command text;
BEGIN
    FOREACH command IN ARRAY commands LOOP
        CONTINUE WHEN command ~ 'SET EXPRESSION' AND current_setting('server_version_num')::integer < 170000;
        INSERT INTO posts (id, body, extra) VALUES (1, 'floods', ROW(1)), (2, 'flood', ROW(2)), (3, 'flooded', ROW(3));
        COMMIT;
        PERFORM tornado.sync();
        EXECUTE command;
        COMMIT;
        IF ARRAY(SELECT compare()) <> '{9 right}' THEN
            RAISE WARNING '%: %', command, ARRAY(SELECT compare());
        END IF;
        DELETE FROM posts WHERE ctid IN (SELECT ctid FROM posts ORDER BY id DESC LIMIT 2);
        COMMIT;
    END LOOP;
END $$;

CALL try(ARRAY[
    'ALTER TABLE parent RENAME n TO m',
    'ALTER TABLE parent ALTER m TYPE int USING id + 1',
    'ALTER TABLE parent ALTER m TYPE text USING ''no. '' || m',
    'ALTER TABLE parent DROP spare',
    'ALTER TABLE parent ADD more int DEFAULT 7',
    'ALTER TABLE posts ALTER twice SET EXPRESSION AS (id * 7)',
    'ALTER TABLE tags ALTER next SET EXPRESSION AS (id + 2)',
    'ALTER TABLE tags ADD label text DEFAULT ''new''',
    'ALTER TABLE tags RENAME label TO title',
    'ALTER TABLE extras RENAME size TO weight',
    'ALTER TABLE posts ALTER id SET STATISTICS 5',
    'ANALYZE posts, tags, extras',
    'ALTER TEXT SEARCH CONFIGURATION plain ALTER MAPPING FOR asciiword WITH stems',
    'ALTER TEXT SEARCH DICTIONARY stems (language = english)',
    'CREATE OR REPLACE FUNCTION limit_of() RETURNS int IMMUTABLE RETURN 2; ALTER FUNCTION is_low IMMUTABLE']);

-- The query's own text has the old label, so its answer is shown.
DELETE FROM posts WHERE ctid <> (SELECT min(ctid) FROM posts WHERE id = 1);
ALTER TYPE mood RENAME VALUE 'sad' TO 'blue';
SELECT tornado.sync();
SELECT data FROM tornado.answer('label');

-- Statistics change no definition, so the workers stay.
SELECT array_agg(pid ORDER BY pid) AS workers FROM pg_stat_activity
WHERE backend_type = 'tornado coordinator' AND datname = current_database() \gset
ANALYZE posts, tags, extras;
INSERT INTO posts (id) VALUES (2);
SELECT tornado.sync();
SELECT array_agg(pid) @> :'workers' FROM pg_stat_activity;
SELECT sum(errors) FROM tornado.queries;

\i test/lib/end.psql
