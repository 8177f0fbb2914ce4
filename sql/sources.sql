-- Defining sources, and who may do what with them.
\i test/lib/begin.psql
CREATE TABLE frames (camera text, n integer, t timestamptz DEFAULT now(), video text);
SELECT tornado.create_stream('frames', text_column => 'video');
CREATE TABLE lens (n integer, video text, p point);
CREATE TABLE plain (n integer);
CREATE VIEW shown AS SELECT name, wrapper, target, options, state, switched_on, holders, rows FROM tornado.sources;

-- A call may be repeated, and takes replace to be changed.
SELECT tornado.create_source('one', 'table', 'frames', '{"relation": "lens", "cursor": "n"}');
SELECT tornado.create_source('one', 'table', 'frames', '{"cursor": "n", "relation": "lens"}');
SELECT tornado.create_source('one', 'table', 'frames', '{"relation": "lens", "cursor": "video"}');
SELECT tornado.create_source('one', 'table', 'frames', '{"relation": "lens", "cursor": "N", "source_column": "camera"}',
                             replace => true);
TABLE shown;
SELECT indexdef FROM pg_indexes WHERE tablename = 'frames' AND indexdef LIKE '%btree%' ORDER BY 1;

-- What is refused.
SELECT refusal(format('SELECT tornado.create_source(%L, %L, %L, %L)', name, wrapper, target, options))
FROM (VALUES
    ('', 'table', 'frames', '{}'),
    (repeat('x', 256), 'table', 'frames', '{}'),
    (NULL, 'table', 'frames', '{}'),
    ('s', 'ftp', 'frames', '{}'),
    ('s', 'table', 'plain', '{"relation": "lens", "cursor": "n"}'),
    ('s', 'table', 'frames', '[]'),
    ('s', 'table', 'frames', NULL),
    ('s', 'table', 'frames', '{"relation": "lens"}'),
    ('s', 'table', 'frames', '{"relation": "lens", "cursor": "n", "url": "x"}'),
    ('s', 'table', 'frames', '{"relation": "nowhere", "cursor": "n"}'),
    ('s', 'table', 'frames', '{"relation": "lens; DROP TABLE plain", "cursor": "n"}'),
    ('s', 'table', 'frames', '{"relation": "frames", "cursor": "n"}'),
    ('s', 'table', 'frames', '{"relation": "pg_am", "cursor": "oid"}'),
    ('s', 'table', 'frames', '{"relation": ["lens"], "cursor": "n"}'),
    ('s', 'table', 'frames', '{"relation": "lens", "cursor": "n + 1"}'),
    ('s', 'table', 'frames', '{"relation": "lens", "cursor": "p"}'),
    ('s', 'table', 'frames', '{"relation": "lens", "cursor": "n", "poll": 0}'),
    ('s', 'table', 'frames', '{"relation": "lens", "cursor": "n", "poll": "often"}'),
    ('s', 'table', 'frames', '{"relation": "lens", "cursor": "n", "source_column": "n"}'),
    ('s', 'table', 'frames', '{"relation": "lens", "cursor": "n", "source_column": "nothing"}')
) call(name, wrapper, target, options);
SELECT tornado.activate('none');
SELECT tornado.drop_source('none');
SELECT tornado.drop_source('none', if_exists => true);
SELECT tornado.drop_stream('frames');

-- All of it is transactional.
BEGIN;
SELECT tornado.create_source('two', 'table', 'frames', '{"relation": "lens", "cursor": "n"}');
SELECT tornado.activate('two');
SELECT tornado.drop_source('one');
SELECT name, state, switched_on FROM shown;
SELECT tornado.deactivate('two');
SELECT name, state, switched_on FROM shown;
ROLLBACK;
SELECT name, state FROM shown;

-- Creating takes a grant and the privileges on both tables.  Options are their owner's.
CREATE ROLE regress_keeper;
CREATE ROLE regress_watcher IN ROLE pg_monitor;
\set create 'SELECT tornado.create_source(''mine'', ''table'', ''frames'', ''{"relation": "lens", "cursor": "n"}'')'
SET ROLE regress_keeper;
:create;
SELECT refusal(format('SELECT tornado.%s(''one'')', call)) FROM unnest('{activate, deactivate, drop_source}'::text[]) call;
RESET ROLE;
GRANT EXECUTE ON FUNCTION tornado.create_source TO regress_keeper;
SET ROLE regress_keeper;
:create;
RESET ROLE;
GRANT INSERT ON frames TO regress_keeper;
SET ROLE regress_keeper;
:create;
RESET ROLE;
GRANT SELECT ON lens TO regress_keeper;
SET ROLE regress_keeper;
:create;
SELECT tornado.create_source('one', 'table', 'frames', '{"relation": "lens", "cursor": "n"}', replace => true);
SELECT name, options FROM tornado.sources;
SET ROLE regress_watcher;
SELECT name, options FROM tornado.sources;
RESET ROLE;

-- A superuser's replacement leaves the owner.  Ownership moves and goes as that of any object.
SELECT tornado.create_source('mine', 'table', 'frames', '{"relation": "lens", "cursor": "video"}', replace => true);
SELECT owner FROM tornado.sources WHERE name = 'mine';
REASSIGN OWNED BY regress_keeper TO regress_watcher;
SELECT owner FROM tornado.sources WHERE name = 'mine';
SELECT refusal('DROP ROLE regress_watcher');
DROP OWNED BY regress_keeper, regress_watcher;
DROP ROLE regress_keeper, regress_watcher;
SELECT name FROM shown;

-- A source follows its target's name, and goes with it.
ALTER TABLE frames RENAME TO pictures;
DROP TABLE lens;
SELECT name, target FROM shown;
DROP TABLE pictures;
SELECT count(*) FROM shown;
SELECT count(*) FROM pg_proc WHERE proname ~ '^source_\d+$';
\i test/lib/end.psql
