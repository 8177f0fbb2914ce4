-- Keys, dwell, cool-downs and steps of the clock.  test/tap/event_model.pl has the random cases.
\i test/lib/begin.psql

CREATE FUNCTION at(second integer) RETURNS timestamptz RETURN timestamptz '2024-01-01' + second * interval '1 s';
CREATE FUNCTION second(at timestamptz) RETURNS text RETURN trim_scale(extract(epoch FROM at) - extract(epoch FROM at(0)));

-- As news(), with the times in seconds.
CREATE FUNCTION events(name text) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT tornado.sync();
    WITH fresh AS (
        SELECT * FROM tornado.events($1, coalesce((SELECT seq FROM read_so_far WHERE name = $1), 0))
    ), noted AS (
        INSERT INTO read_so_far SELECT $1, max(seq) FROM fresh HAVING count(*) > 0
        ON CONFLICT (name) DO UPDATE SET seq = excluded.seq
    )
    SELECT concat_ws(' ', op, data, 'at ' || second(event_time), 'since ' || second(since), 'by ' || cause)
    FROM fresh ORDER BY seq
$$;
CREATE FUNCTION answer(name text) RETURNS jsonb RETURN (SELECT jsonb_agg(data ORDER BY data) FROM tornado.answer(name));

CREATE TABLE cars (id integer, x integer, t timestamptz);
CREATE TABLE zones AS SELECT 'yard' AS name, 0 AS west, 10 AS east;
SELECT FROM tornado.create_stream('cars', object_column => 'id', clock => 'event');
CREATE PROCEDURE report(id integer, x integer, second integer) BEGIN ATOMIC INSERT INTO cars VALUES (id, x, at(second)); END;
SET client_min_messages = warning;
\set visits '''SELECT c.id, z.name, c.x FROM cars_latest c JOIN zones z ON c.x BETWEEN z.west AND z.east'''

-- What is refused.
SELECT refusal(format('SELECT tornado.register_query(''q'', %L, %s)', :visits, arguments)) FROM unnest(ARRAY[
    $$key => '{nothing}'$$, $$key => '{ID}'$$, $$key => '{}'$$, $$key => '{id,NULL}'$$, $$key => '{id,id}'$$,
    $$add_after => '-1 s'$$, $$add_after => '1 s', emit => 'matches'$$, $$remove_after => '1 s', emit => 'matches'$$,
    $$every => '1 s', emit => 'matches'$$, $$cooldown => '1 s', emit => 'changes'$$, $$cooldown => '1 s', every => '1 s'$$
]) arguments;
SELECT refusal($$SELECT tornado.register_query('q', 'SELECT count(*) FROM cars', cooldown => '1 s')$$);

-- A delay chooses the emit.  The same call may be repeated, but not one with other options.
SELECT FROM tornado.register_query('a', 'SELECT id FROM cars', add_after => '1 s');
SELECT FROM tornado.register_query('a', 'SELECT id FROM cars', add_after => '1 s');
SELECT refusal($$SELECT tornado.register_query('a', 'SELECT id FROM cars', add_after => '2 s')$$);
SELECT FROM tornado.register_query('b', 'SELECT id FROM cars_latest', key => '{id}', cooldown => '1 year');
SELECT name, emit, key, add_after, remove_after, cooldown, every FROM tornado.queries ORDER BY name;
SELECT count(tornado.unregister_query(name)) FROM tornado.queries;

-- Each cause.
CALL report(1, 5, 10);
SELECT FROM tornado.register_query('q', :visits || ' AND c.id <= @most', '{"most": 1}', key => '{id,name}');
CALL report(2, 6, 20);
SELECT FROM tornado.set_params('q', '{"most": 9}');
CALL report(1, 7, 30);
CALL report(3, 8, 5);
UPDATE cars SET x = 50 WHERE id = 3;
UPDATE zones SET east = 6;
CALL report(4, 1, 40);
DELETE FROM cars WHERE id = 2;
SELECT events('q');
SELECT FROM tornado.create_stream('cars', object_column => 'id', clock => 'event', retention => '1 min', replace => true);
SELECT FROM tornado.advance_clock('cars', at(101));
SELECT events('q');
SELECT FROM tornado.create_stream('cars', object_column => 'id', clock => 'event', replace => true);

-- A key that is not unique comes with its first row and goes with its last.  NULL is a key like any other.
SELECT FROM tornado.register_query('q', :visits, key => '{name}', replace => true);
INSERT INTO zones VALUES (NULL, 20, 30), (E'a "b",\n{c}\t\\', 40, 50);
INSERT INTO cars VALUES (1, 1, at(110)), (2, 2, at(111)), (1, 21, at(112)), (3, 22, at(113)), (2, 41, at(114));
SELECT events('q');
SELECT answer('q');

-- With another key, or none, everything is taken back and sent anew.
SELECT FROM tornado.advance_clock('cars', at(120));
SELECT FROM tornado.register_query('q', :visits, key => '{id}', replace => true);
SELECT events('q');
SELECT FROM tornado.register_query('q', :visits, replace => true);
SELECT events('q');
DELETE FROM cars WHERE id > 1;
SELECT FROM tornado.register_query('q', :visits, key => '{id}', add_after => '10 s', replace => true);
SELECT events('q');

-- With the same key, stays and their timers go on, under the new delays.
SELECT FROM tornado.advance_clock('cars', at(125));
SELECT FROM tornado.register_query('q', :visits || ' WHERE true', key => '{id}', add_after => '7 s', remove_after => '1 min',
                                   replace => true);
SELECT events('q'), answer('q');
SELECT FROM tornado.advance_clock('cars', at(127));
CALL report(1, 99, 130);
SELECT events('q'), answer('q');

-- What waits for a clock that starts afresh is over when that next moves.
TRUNCATE cars;
SELECT events('q');
CALL report(1, 99, 0);
SELECT events('q');

-- What is due is sent before the end; and nothing is left after that.
CALL report(1, 1, 1);
BEGIN;
SELECT FROM tornado.advance_clock('cars', at(8));
SELECT FROM tornado.unregister_query('q');
COMMIT;
SELECT events('q');
SELECT count(*) FROM tornado.key_log;

-- Steps.  A registration is sent at once, but new parameters wait; and so does answer().
SELECT FROM tornado.register_query('s', 'SELECT x / @size AS cell FROM cars_latest', '{"size": 10}', every => '1 min');
INSERT INTO cars VALUES (2, 11, at(10)), (3, 21, at(20)), (3, 12, at(59));
SELECT events('s'), answer('s');
CALL report(1, 31, 60);
SELECT FROM tornado.set_params('s', '{"size": 30}');
SELECT events('s'), answer('s');
SELECT FROM tornado.register_query('s', 'SELECT x / 30 AS cell FROM cars_latest', replace => true);
SELECT events('s');
SELECT FROM tornado.register_query('s', 'SELECT x / 30 AS cell FROM cars_latest', every => '0', replace => true);
CALL report(1, 61, 61);
SELECT events('s');

-- Under 'matches', an edit that matched before is no news, and neither is a second search of one person.
CREATE TABLE listings (id integer, price integer, t timestamptz);
CREATE TABLE searches AS SELECT * FROM (VALUES ('ann', 100), ('ann', 200), ('bob', 50)) s (person, most);
SELECT FROM tornado.create_stream('listings', clock => 'event');
\set offers '''SELECT s.person, l.id, l.price FROM listings l JOIN searches s ON l.price <= s.most'''
SELECT FROM tornado.register_query('m', :offers, key => '{person,id}');
SELECT FROM tornado.register_query('once', :offers, key => '{person}', cooldown => '1000000 years');
INSERT INTO listings VALUES (1, 90, at(0));
UPDATE listings SET price = 150;
UPDATE listings SET price = 40, t = at(5);
UPDATE listings SET price = 300;
UPDATE listings SET price = 200;
SELECT events('m');
SELECT FROM tornado.register_query('once', :offers || ' WHERE true', key => '{person}', cooldown => '1000000 years', replace => true);
INSERT INTO listings VALUES (2, 1, at(1000000));
SELECT events('once');

-- A row without a time counts at the clock, and one at infinity does no harm.
SELECT FROM tornado.register_query('odd', 'SELECT id FROM listings WHERE id > 2', add_after => '1 s');
INSERT INTO listings VALUES (3, 999, NULL), (4, 999, '-infinity');
SELECT FROM tornado.advance_clock('listings', at(1000001));
INSERT INTO listings VALUES (5, 999, 'infinity');
SELECT events('odd') LIMIT 2;

-- The strategy general, whose results come at the end of a round.
\set chain '''WITH RECURSIVE r (id) AS (SELECT id FROM cars_latest WHERE x = 61 UNION SELECT id + 1 FROM r WHERE id < 2) TABLE r'''
SELECT FROM tornado.register_query('g', :chain, key => '{id}', every => '10 s');
SELECT events('g'), strategy FROM tornado.queries WHERE name = 'g';
CALL report(1, 62, 65);
SELECT events('g');
SELECT FROM tornado.advance_clock('cars', at(70));
SELECT events('g');

-- The plan shows the options.
SELECT FROM tornado.register_query('shown', 'SELECT id, x AS "X" FROM cars', key => '{id,X}', add_after => '90 s', every => '1 day');
SELECT tornado.explain_query('shown') LIMIT 5;
SELECT FROM tornado.register_query('shown', 'SELECT id FROM cars', cooldown => '1 hour', replace => true);
SELECT tornado.explain_query('shown') LIMIT 4;

-- An action holds the source that the add named, from the add to the remove.
CREATE TABLE lens (n integer);
CREATE TABLE frames (n integer);
SELECT FROM tornado.create_stream('frames');
SELECT count(tornado.create_source(name, 'table', 'frames', '{"relation": "lens", "cursor": "n"}')) FROM unnest('{c7,c8}'::text[]) name;
CREATE FUNCTION held() RETURNS text LANGUAGE sql AS $$
    SELECT tornado.sync();
    SELECT string_agg(name || ' ' || holders, ', ' ORDER BY name) FROM tornado.sources
$$;
\set cameras '''SELECT ''''c'''' || x AS camera, id FROM cars_latest WHERE x IN (7, 8)'''
SELECT FROM tornado.register_query('act', :cameras, action => 'activate', key => '{id}', add_after => '5 s', remove_after => '5 s');
SELECT FROM tornado.register_query('step', :cameras, action => 'activate', every => '100 s');
CALL report(9, 7, 110);
SELECT held();
CALL report(9, 8, 115);
SELECT count(tornado.set_params(name, '{}')) FROM unnest('{act,step}'::text[]) name;
SELECT held();
CALL report(9, 0, 200);
SELECT count(tornado.set_params(name, '{}')) FROM unnest('{act,step}'::text[]) name;
SELECT held();
SELECT FROM tornado.advance_clock('cars', at(300));
SELECT held();

\i test/lib/end.psql
