-- A query keeps what current_setting() gave at its registration: in it, its views, policies and functions.
\i test/lib/begin.psql

CREATE ROLE regress_tornado_app;
CREATE TABLE posts (id int PRIMARY KEY, tenant int);
CREATE TABLE open_posts (id int, tenant int);
SELECT tornado.create_stream('posts'), tornado.create_stream('open_posts');
GRANT SELECT ON posts, open_posts TO regress_tornado_app;
ALTER TABLE posts ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON posts USING (tenant = current_setting('app.tenant', true)::int);
INSERT INTO posts VALUES (1, 1), (2, 2);
INSERT INTO open_posts VALUES (1, 1), (2, 2);

CREATE FUNCTION inlined() RETURNS int STABLE LANGUAGE sql AS $$ SELECT current_setting('App.Tenant', true)::int $$;
CREATE FUNCTION atomic() RETURNS int STABLE RETURN nullif(current_setting('app.tenant', true), '')::int;
CREATE FUNCTION opaque() RETURNS int STABLE LANGUAGE plpgsql AS $$ BEGIN RETURN testing.atomic(); END $$;
CREATE FUNCTION computed(name text) RETURNS int STABLE LANGUAGE plpgsql AS $$
    BEGIN RETURN nullif(current_setting('app.' || name, true), ''); END $$;
CREATE FUNCTION visible(int) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
    BEGIN RETURN EXISTS (SELECT FROM testing.posts WHERE id = $1); END $$;
CREATE VIEW mine AS SELECT id FROM open_posts WHERE tenant = current_setting('app.tenant', true)::int;
CREATE TABLE forms (form text, query text);
INSERT INTO forms VALUES
    ('policy', 'SELECT id FROM posts'),
    ('general', 'SELECT id FROM posts WHERE tableoid <> 0 AND tenant = inlined()'),
    ('view', 'TABLE mine'),
    ('direct', $$SELECT id FROM open_posts WHERE tenant = current_setting('app.tenant', true)::int$$),
    ('inlined', 'SELECT id FROM open_posts WHERE tenant = inlined()'),
    ('atomic', 'SELECT id FROM open_posts WHERE tenant = atomic()'),
    ('opaque', 'SELECT id FROM open_posts WHERE tenant = opaque()'),
    ('computed', $$SELECT id FROM open_posts WHERE tenant = computed('tenant')$$);
GRANT SELECT ON mine, forms TO regress_tornado_app;
CREATE FUNCTION answers(pattern text) RETURNS TABLE (name text, ids text, errors bigint) LANGUAGE sql AS $$
    SELECT tornado.sync();
    SELECT name, (SELECT string_agg(data->>'id', ',' ORDER BY data) FROM tornado.answer(name)), errors
    FROM tornado.queries WHERE name ~ pattern AND emit = 'changes' ORDER BY name COLLATE "C"
$$;

-- Unset, it is NULL although the same workers set it for others; without missing_ok it is refused.
SET ROLE regress_tornado_app;
SELECT count(register('none ' || form, query, 'changes')) FROM forms;
SELECT tornado.register_query('told', 'TABLE posts') IS NOT NULL;
SELECT refusal($$SELECT register('strict', 'SELECT current_setting(''app.tenant'') FROM open_posts')$$);
SET app.tenant = 1;
SELECT form, register('one ' || form, query, 'changes') FROM forms;
SELECT register('matches', 'SELECT id FROM posts WHERE id > @least', 'matches', '{"least": 0}');
SELECT register('reader', 'SELECT id FROM open_posts WHERE visible(id)', 'changes');
SET app.tenant = 2;
SELECT count(register('two ' || form, query, 'changes')) FROM forms;

-- New parameters leave the values alone.
SELECT tornado.set_params('matches', '{"least": 0.5}');
RESET ROLE;
INSERT INTO posts VALUES (3, 1), (4, 2);
INSERT INTO open_posts VALUES (3, 1), (4, 2);
SELECT * FROM answers('');
SELECT news('matches');

-- Registering it again changes nothing, and says so.  Replacing takes the values anew.
SELECT tornado.register_query(name, 'TABLE mine', emit => 'changes') IS NOT NULL FROM unnest('{one view,two view}'::text[]) name;
SELECT tornado.register_query('one view', 'TABLE mine', emit => 'changes', replace => true) IS NOT NULL;
SELECT * FROM answers('one view');

-- A policy that is changed has the kept value, and a subquery around the call does no harm.
ALTER POLICY own ON posts USING (tenant <> (SELECT current_setting('app.tenant', true)::int));
SELECT * FROM answers('policy');
SET ROLE regress_tornado_app;
SELECT register('subquery', 'SELECT id FROM posts', 'changes');

-- A setting that the query did not read at its registration is unset, whoever else has it.
SET app.other = 1;
SELECT register('other', $$SELECT id FROM posts WHERE current_setting('app.other') = '1'$$, 'changes');
RESET ROLE;
ALTER POLICY own ON posts USING (tenant = coalesce(current_setting('app.other', true)::int, 2));
SELECT * FROM answers('policy|other');
ALTER POLICY own ON posts USING (tenant = current_setting('app.other')::int);
SELECT name, ids FROM answers('one policy|other') WHERE name !~ '^none';
SELECT last_error FROM tornado.queries WHERE name = 'one policy';

-- The server's own settings are kept too, but not those that few may read.
SET ROLE regress_tornado_app;
SET work_mem = '5MB';
SELECT register('shown', $$SELECT current_setting('work_mem') FROM open_posts WHERE id = 5$$),
       register('secret', $$SELECT current_setting('data_directory') FROM open_posts WHERE id = 5$$);
RESET ROLE;
INSERT INTO open_posts VALUES (5, 1);
SELECT news('shown');
SELECT state, last_error ~ 'data_directory' FROM tornado.queries WHERE name = 'secret';
SELECT count(*) FROM tornado.shape_catalog WHERE settings::text ~ 'data_directory';

SELECT count(tornado.unregister_query(name)) FROM tornado.queries;
DROP OWNED BY regress_tornado_app;
DROP ROLE regress_tornado_app;
\i test/lib/end.psql
