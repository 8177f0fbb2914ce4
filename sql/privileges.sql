-- Who may do what, and row-level security.
\i test/lib/begin.psql

CREATE ROLE regress_keeper;
CREATE ROLE regress_reader;
CREATE ROLE regress_deputy IN ROLE regress_reader;
CREATE ROLE regress_monitor IN ROLE pg_monitor;

SET ROLE regress_keeper;
CREATE TABLE posts (id int, audience name, body text, geom geometry, t timestamptz DEFAULT clock_timestamp());
CREATE TABLE topics (id int);
SET ROLE regress_reader;
SELECT refusal($$SELECT tornado.create_stream('posts')$$);
SET ROLE regress_keeper;
SELECT tornado.create_stream('posts', text_column => 'body', object_column => 'id', clock => 'event');

-- A stranger to the table gets nothing from it.
SET ROLE regress_reader;
SELECT refusal(statement) FROM unnest(ARRAY[
    $$SELECT tornado.drop_stream('posts')$$, $$SELECT tornado.advance_clock('posts', now())$$,
    $$SELECT tornado.clock('posts')$$, $$SELECT tornado.trajectories('posts')$$, 'TABLE posts_latest', 'TABLE posts_moves',
    $$SELECT register('q', 'SELECT id FROM posts')$$, $$SELECT tornado.run_query('SELECT id FROM posts')$$,
    $$SELECT tornado.explain_query('SELECT id FROM posts')$$]) statement;

-- Nor can it read Tornado's own tables.
SELECT count(*) > 0, bool_or(has_table_privilege(oid, 'SELECT, INSERT, UPDATE, DELETE'))
FROM pg_class WHERE relnamespace = 'tornado'::regnamespace AND relkind = 'r';

-- Grants on columns are enough.  A joined table takes TRIGGER until it is followed.
SET ROLE regress_keeper;
GRANT SELECT (id) ON posts TO regress_reader;
GRANT SELECT ON topics TO regress_reader;
SET ROLE regress_reader;
SELECT register('ids', 'SELECT id FROM posts', 'changes');
SELECT refusal($$SELECT register('q', 'SELECT id FROM posts WHERE body IS NULL')$$);
SELECT refusal($$SELECT register('q', 'SELECT posts FROM posts')$$);
SELECT register('joined', 'SELECT id FROM posts JOIN topics USING (id)', 'changes');
SET ROLE regress_keeper;
SELECT register('keeper', 'SELECT id FROM posts JOIN topics USING (id)');
SET ROLE regress_reader;
SELECT register('joined', 'SELECT id FROM posts JOIN topics USING (id)', 'changes');
SELECT register('who', 'SELECT id, current_user FROM posts');

-- Only the owner's role and its members see, read or change a query.
SET ROLE regress_keeper;
INSERT INTO posts VALUES (1, 'regress_keeper');
SELECT name, owner FROM tornado.queries;
SELECT refusal('SELECT tornado.' || call) FROM unnest(ARRAY[
    $$results('ids')$$, $$answer('ids')$$, $$listen('ids')$$, $$explain_query('ids')$$, $$set_params('ids', '{}')$$,
    $$unregister_query('ids', if_exists => true)$$, $$register_query('ids', 'SELECT id FROM posts', emit => 'changes')$$,
    $$register_query('ids', 'TABLE posts', replace => true)$$]) call;
SET ROLE regress_deputy;
SELECT name, owner FROM tornado.queries ORDER BY name;
SELECT news('who');
SELECT tornado.unregister_query('who');
SET ROLE regress_keeper;
SELECT refusal($$SELECT tornado.results('who')$$);

-- The evaluators are for pg_monitor.
SELECT refusal('TABLE tornado.evaluators');
SET ROLE regress_monitor;
SELECT bool_and(e.role = 'active' AND e.memory_bytes > 0 AND a.backend_type LIKE 'tornado%')
FROM tornado.evaluators e LEFT JOIN pg_stat_activity a USING (pid);
SELECT count(*) FROM tornado.queries;

-- A query fails when its owner loses a privilege, and replace restarts it.
SET ROLE regress_keeper;
REVOKE SELECT (id) ON posts FROM regress_reader;
INSERT INTO posts VALUES (2, 'regress_reader');
SET ROLE regress_reader;
SELECT news('ids');
SELECT name, state, last_error FROM tornado.queries ORDER BY name;
SET ROLE regress_keeper;
GRANT SELECT ON posts TO regress_reader;
SET ROLE regress_reader;
SELECT tornado.register_query('ids', 'SELECT id FROM posts', emit => 'changes', replace => true) \gset
SELECT news('ids');
SELECT tornado.unregister_query('joined');

-- Policies hold under every strategy, and from when they change.
SELECT register('arrivals', 'SELECT id FROM posts'), register('count', 'SELECT count(*) FROM posts'),
       register('latest', 'SELECT id, body FROM posts_latest'), register('moves', 'SELECT id, path FROM posts_moves', 'changes'),
       register('nearest', 'SELECT id FROM posts ORDER BY geom <-> xy(0, 0) LIMIT 9'),
       register('window', $$SELECT id FROM posts WHERE t > tornado.clock('posts') - interval '1 hour'$$, 'changes');
SET ROLE regress_keeper;
ALTER TABLE posts ENABLE ROW LEVEL SECURITY;
SET ROLE regress_reader;
SELECT sorted_news('ids');
SELECT compare();
SET ROLE regress_keeper;
CREATE POLICY own ON posts USING (audience = current_user);
SET ROLE regress_reader;
SELECT news('ids');

-- The owner's expressions never see a hidden row, and a hidden row does not move an object.
SELECT register('probe', 'SELECT id FROM posts WHERE 1 / (id - 3) < 9', 'changes');
SET ROLE regress_keeper;
INSERT INTO posts VALUES (3, 'regress_keeper', 'hidden', xy(1, 1)), (4, 'regress_reader', 'shown', xy(2, 2)),
                         (4, 'regress_keeper', 'hidden', xy(3, 3));
UPDATE posts SET audience = 'regress_reader' WHERE id = 1;
UPDATE posts SET audience = 'regress_keeper' WHERE id = 2;
SET ROLE regress_reader;
SELECT news('arrivals');
SELECT compare();
SELECT tornado.unregister_query('probe');

-- A policy that reads another table
SET ROLE regress_keeper;
CREATE TABLE shared (id int);
GRANT SELECT ON shared TO regress_reader;
CREATE POLICY shared ON posts USING (id IN (SELECT id FROM shared));
SELECT tornado.sync();
INSERT INTO shared VALUES (3);
SET ROLE regress_reader;
SELECT compare();

-- Rows are captured without system columns, which a policy's subquery cannot read either.
SET ROLE regress_keeper;
CREATE TABLE marked (id int);
ALTER TABLE marked ENABLE ROW LEVEL SECURITY;
CREATE POLICY placed ON marked USING (EXISTS (SELECT FROM shared WHERE shared.ctid = marked.ctid));
GRANT SELECT ON marked TO regress_reader;
SELECT FROM tornado.create_stream('marked');
SET ROLE regress_reader;
SELECT refusal($$SELECT tornado.register_query('marked', 'SELECT id FROM marked')$$);

-- Membership and BYPASSRLS count from when they change.
RESET ROLE;
DROP POLICY shared ON posts;
CREATE POLICY monitors ON posts TO regress_monitor USING (id = 2);
GRANT regress_monitor TO regress_reader;
SET ROLE regress_reader;
SELECT compare();
RESET ROLE;
ALTER ROLE regress_reader BYPASSRLS;
SET ROLE regress_reader;
SELECT compare();

-- Queries go with their owner's other objects.
RESET ROLE;
SELECT left(refusal('DROP ROLE regress_reader'), 5);
REASSIGN OWNED BY regress_reader TO regress_deputy;
SELECT owner, count(*) FROM tornado.queries GROUP BY owner ORDER BY owner::text;
DROP OWNED BY regress_deputy;
SELECT name FROM tornado.queries;

\i test/lib/end.psql
DROP ROLE regress_keeper, regress_reader, regress_deputy, regress_monitor;
