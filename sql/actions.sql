-- Queries that switch sources, and queries that hold them.
\i test/lib/begin.psql
CREATE TABLE lens (n integer);
CREATE TABLE frames (n integer);
CREATE TABLE positions (n serial PRIMARY KEY, name text, x integer);
SELECT tornado.create_stream('frames'), tornado.create_stream('positions', object_column => 'name');
CREATE TABLE cameras AS SELECT * FROM (VALUES ('west', 100), ('mid"dle\', 110), ('east', 200)) v(camera, x);
SELECT count(tornado.create_source(camera, 'table', 'frames', '{"relation": "lens", "cursor": "n"}')) FROM cameras;
CREATE FUNCTION active() RETURNS text LANGUAGE sql AS $$
    SELECT tornado.sync();
    SELECT string_agg(name || CASE WHEN switched_on THEN ' on' ELSE '' END || repeat(' held', holders), ', ' ORDER BY name COLLATE "C")
    FROM tornado.sources WHERE state <> 'inactive'
$$;
CREATE FUNCTION act(name text, query text, action text, emit text = NULL, params jsonb = '{}', ttl interval = NULL) RETURNS text
LANGUAGE sql SET client_min_messages = warning AS $$
    SELECT tornado.register_query($1, $2, $5, $4, action => $3, ttl => $6, replace => true);
    SELECT strategy || ' ' || emit FROM tornado.queries WHERE name = $1
$$;
CREATE PROCEDURE move(name text, VARIADIC path integer[]) BEGIN ATOMIC
    INSERT INTO positions (name, x) SELECT name, unnest(path);
END;

SELECT act('q', 'SELECT name FROM positions', 'toggle');
SELECT act('q', 'SELECT name FROM positions', 'deactivate', 'changes');
SELECT act('q', 'SELECT FROM positions', 'activate');

-- The paper's pair.  The first column counts, wherever JSON puts it; and within a round the last row does.
SELECT act('on', $$SELECT camera, '{"camera": ["}", "\""]}'::jsonb AS a FROM positions p JOIN cameras c ON abs(c.x - p.x) < 10$$, 'activate');
SELECT act('off', 'SELECT camera FROM positions p JOIN cameras c ON abs(c.x - p.x) >= 10', 'deactivate');
SELECT tornado.explain_query('off') LIMIT 3;
CALL move('A', 105);
SELECT active();
CALL move('A', 195, 95, 205, 115);
SELECT active();
SELECT act('on', 'SELECT camera FROM positions p, cameras c WHERE abs(c.x - p.x) < (SELECT 10 LIMIT 1)', 'activate');
SELECT act('off', 'SELECT camera FROM positions p, cameras c WHERE abs(c.x - p.x) >= (SELECT 10 LIMIT 1)', 'deactivate');
CALL move('A', 95, 195);
SELECT active();
SELECT tornado.register_query('off', 'SELECT camera FROM positions p, cameras c WHERE abs(c.x - p.x) >= (SELECT 10 LIMIT 1)');

-- A switch outlives the query that set it, even in one transaction.
BEGIN;
CALL move('A', 95);
SELECT tornado.unregister_query('on'), tornado.unregister_query('off');
COMMIT;
SELECT active();
SELECT tornado.deactivate('west');

-- Holds: by several objects, by several queries, and beside the switch.
\set near 'SELECT camera FROM positions_latest p JOIN cameras c ON abs(c.x - p.x) < @reach'
SELECT act('hold', :'near', 'activate', params => '{"reach": 10}');
CALL move('B', 105);
SELECT active();
CALL move('B', 200);
SELECT active();
SELECT act('other', 'SELECT DISTINCT camera FROM positions_latest p JOIN cameras c ON c.x = p.x', 'activate');
SELECT tornado.deactivate('east'), tornado.activate('west');
SELECT active();
CALL move('A', 0);
SELECT tornado.set_params('hold', '{"reach": 95}');
SELECT active();

-- A replacement takes and lets go of them, although its answer is the same.
SELECT act('hold', :'near', NULL, params => '{"reach": 95}');
SELECT active();
SELECT act('hold', :'near', 'activate', params => '{"reach": 95}');
SELECT active();
SELECT act('hold', :'near', 'activate', 'matches', '{"reach": 95}');
SELECT active();

-- They end with the query.
SELECT tornado.unregister_query('hold'), tornado.deactivate('west');
SELECT act('other', 'SELECT camera FROM positions_latest p JOIN cameras c ON c.x = p.x', 'activate', ttl => '0');
SELECT active();
SELECT act('other', 'SELECT camera FROM positions_latest p JOIN cameras c ON c.x = p.x', 'activate');
SELECT active();
SELECT tornado.unregister_query('other');
SELECT active();

-- Names that will not do.  A hold waits for its source.
TRUNCATE positions;
SELECT act('switch', 'SELECT name FROM positions WHERE x = 1', 'activate');
SELECT act('hold', 'SELECT name FROM positions WHERE x = 2', 'activate', 'changes');
INSERT INTO positions (name, x) VALUES ('north', 1), (NULL, 1), (repeat('x', 300), 1), ('east', 1), ('north', 2);
SELECT news('switch');
SELECT news('hold');
SELECT name, errors, last_error FROM tornado.queries WHERE name IN ('switch', 'hold') ORDER BY 1;
SELECT tornado.create_source('north', 'table', 'frames', '{"relation": "lens", "cursor": "n"}');
SELECT active();
SELECT tornado.unregister_query('switch'), tornado.unregister_query('hold'), tornado.deactivate('east');

-- Another role's sources are out of reach.
CREATE ROLE regress_stranger;
GRANT SELECT ON positions TO regress_stranger;
SET ROLE regress_stranger;
SELECT act('switch', 'SELECT name FROM positions WHERE x = 3', 'activate');
SELECT act('hold', 'SELECT name FROM positions WHERE x = 3', 'activate', 'changes');
RESET ROLE;
CALL move('west', 3);
SELECT news('switch');
SELECT news('hold');
SELECT active();
DROP OWNED BY regress_stranger;
DROP ROLE regress_stranger;
\i test/lib/end.psql
