-- What one role does to its own objects neither stops the engine nor gets round a check.
\i test/lib/begin.psql

CREATE ROLE regress_tornado_tenant;
CREATE SCHEMA regress_tornado_own AUTHORIZATION regress_tornado_tenant;
CREATE TABLE posts (id int, body text);
SELECT tornado.create_stream('posts');
GRANT SELECT ON posts TO regress_tornado_tenant;
SELECT register('bystander', 'SELECT id FROM posts');

-- A setting that its owner may no longer use
SET ROLE regress_tornado_tenant;
CREATE TEXT SEARCH CONFIGURATION regress_tornado_own.config (COPY = simple);
SET default_text_search_config = 'regress_tornado_own.config';
SELECT register('setting', 'SELECT id FROM posts WHERE id < 0');
RESET default_text_search_config;
REVOKE USAGE ON SCHEMA regress_tornado_own FROM regress_tornado_tenant;
RESET ROLE;
INSERT INTO posts VALUES (1);
SELECT news('bystander');
GRANT USAGE ON SCHEMA regress_tornado_own TO regress_tornado_tenant;

-- An error with the code of one of the server's own troubles
SET ROLE regress_tornado_tenant;
CREATE FUNCTION full_disk(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
SELECT register('raises', 'SELECT id FROM posts WHERE full_disk(id)');
RESET ROLE;
INSERT INTO posts VALUES (2);
SELECT news('raises'), news('bystander');

-- A retention that no clock can be moved back by
SELECT refusal($$SELECT tornado.create_stream('posts', retention => '1000000 years -360000000 days', replace => true)$$);

-- The query fails if its definition is moved out of sight.
SET ROLE regress_tornado_tenant;
SELECT register('moved', 'SELECT body FROM posts');
SELECT tornado.sync();
\set ECHO none
SELECT format('ALTER FUNCTION %s SET SCHEMA regress_tornado_own', shape) FROM tornado.queries WHERE name = 'moved' \gexec
\set ECHO all
RESET ROLE;
INSERT INTO posts VALUES (3, 'secret');
SELECT news('moved');
SELECT tornado.unregister_query(name) FROM tornado.queries WHERE name = 'moved';

-- The owner's functions run as the owner, whoever asks for the plan.
SET ROLE regress_tornado_tenant;
CREATE FUNCTION who() RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN current_user; END';
SELECT register('who', 'SELECT id FROM posts WHERE body = who()');
RESET ROLE;
SELECT tornado.explain_query('who');

-- Nor do they find what another role has put on their search path since.
CREATE FUNCTION lookup(int) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN quote_literal($1); END';
SELECT register('path', 'SELECT lookup(id) FROM posts');
SET ROLE regress_tornado_tenant;
CREATE FUNCTION testing.quote_literal(int) RETURNS text IMMUTABLE RETURN 'planted';
RESET ROLE;
INSERT INTO posts VALUES (4);
SELECT lookup(4), news('path');

-- A function that a policy calls counts in its new form.
CREATE TABLE guarded (id int);
SELECT tornado.create_stream('guarded');
CREATE FUNCTION allowed(int) RETURNS boolean IMMUTABLE RETURN true;
CREATE POLICY own ON guarded USING (allowed(id));
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
GRANT SELECT ON guarded TO regress_tornado_tenant;
SET ROLE regress_tornado_tenant;
SELECT register('guarded', 'SELECT id FROM guarded');
RESET ROLE;
INSERT INTO guarded VALUES (1);
SELECT news('guarded');
CREATE OR REPLACE FUNCTION allowed(int) RETURNS boolean IMMUTABLE RETURN $1 > 2;
INSERT INTO guarded VALUES (2), (3);
SELECT news('guarded');

-- The owner reads the feed to its end after someone else has dropped the table.
SET client_min_messages = warning;
DROP TABLE guarded CASCADE;
SET ROLE regress_tornado_tenant;
SELECT news('guarded');
RESET ROLE;

DROP SCHEMA regress_tornado_own CASCADE;
DROP OWNED BY regress_tornado_tenant CASCADE;
DROP ROLE regress_tornado_tenant;
\i test/lib/end.psql
