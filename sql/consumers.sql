-- Consumers: which results they get, from when, and whose they are.
\i test/lib/begin.psql

CREATE TABLE posts (id int);
SELECT tornado.create_stream('posts');
CREATE FUNCTION taken(name text, max_rows integer = 1000) RETURNS text LANGUAGE sql AS $$
    SELECT tornado.sync();
    SELECT string_agg(concat_ws(' ', query, op, data->>'id', data->>'reason'), ', ' ORDER BY query, seq)
    FROM tornado.consume($1, $2)
$$;

-- By name, by channel, by both, or all; and from the present or from the start.
SELECT tornado.register_query('odd_ids', 'SELECT id FROM posts WHERE id % 2 = 1', channel => 'alerts');
SELECT register('large_ids', 'SELECT id FROM posts WHERE id > 2');
INSERT INTO posts VALUES (1);
SELECT tornado.sync();
SELECT tornado.create_consumer('named', '{large_ids,even_ids}'), tornado.create_consumer('channel', channel => 'alerts'),
       tornado.create_consumer('both', '{odd_ids,large_ids}', 'alerts'), tornado.create_consumer('all'),
       tornado.create_consumer('history', '{odd_ids,even_ids,large_ids}', from_start => true);
SELECT tornado.register_query('even_ids', 'SELECT id FROM posts WHERE id % 2 = 0', channel => 'alerts');
INSERT INTO posts VALUES (2), (3);
SELECT tornado.sync();
SELECT name, pending, lag > '0', state, queries, channel, ordered FROM tornado.consumers;
SELECT name, taken(name) FROM tornado.consumers;
SELECT name, pending, lag, taken(name) FROM tornado.consumers;

-- The columns are those of events().
INSERT INTO posts VALUES (4);
SELECT tornado.sync();
SELECT ARRAY(SELECT (seq, at, op, data, event_time, since, cause) FROM tornado.consume('channel'))
     = ARRAY(SELECT (seq, at, op, data, event_time, since, cause) FROM tornado.events('even_ids') WHERE data->>'id' = '4');

-- What is taken comes again unless the transaction commits, and its part of that too.
INSERT INTO posts VALUES (6), (8), (10);
BEGIN;
SELECT taken('channel', 1);
SAVEPOINT undone;
SELECT taken('channel', 1), taken('channel', 0), taken('channel', NULL), taken('channel');
ROLLBACK TO undone;
SELECT taken('channel', 1);
ROLLBACK;
SELECT taken('channel', 2);
SELECT pending FROM tornado.consumers WHERE name = 'channel';
SELECT count(*) FROM tornado.consume('channel', wait => '1 min');
SELECT count(*) FROM tornado.consume('channel', wait => '10 ms');

-- The same call is no error.  A replacement keeps what waits, unless it is to start from the oldest result.
INSERT INTO posts VALUES (12);
SELECT tornado.sync(), tornado.create_consumer('channel', channel => 'alerts');
SELECT refusal($$SELECT tornado.create_consumer('channel', '{odd_ids}')$$);
SELECT tornado.create_consumer('channel', '{odd_ids}', replace => true);
INSERT INTO posts VALUES (13), (14);
SELECT taken('channel');
SELECT tornado.create_consumer('channel', '{odd_ids}', from_start => true, replace => true), taken('channel', 2);
SELECT tornado.create_consumer('channel', '{odd_ids}', from_start => true, replace => true), taken('channel');

-- Creating and dropping roll back.
BEGIN;
SELECT tornado.create_consumer('passing'), tornado.drop_consumer('channel');
ROLLBACK;
INSERT INTO posts VALUES (15);
SELECT taken('channel'), refusal($$SELECT taken('passing')$$);
SELECT count(tornado.drop_consumer(name)) FROM tornado.consumers;
SELECT tornado.drop_consumer('all', if_exists => true);

-- Many results and many queries, in parts of every size: each once, and each query in order.
SELECT count(register('part ' || n, 'SELECT id FROM posts WHERE id % 300 = ' || n)) FROM generate_series(0, 299) n;
SELECT tornado.create_consumer('all');
INSERT INTO posts SELECT generate_series(1001, 10000);
SELECT tornado.sync();
CREATE TABLE got (number serial, query text, seq bigint);
DO $$
BEGIN
    FOR size IN 1..500 LOOP
        INSERT INTO got (query, seq) SELECT query, seq FROM tornado.consume('all', size);
        EXIT WHEN NOT FOUND;
        COMMIT;
    END LOOP;
END
$$;
SELECT count(*), count(DISTINCT seq), count(*) FILTER (WHERE seq < before)
FROM (SELECT seq, lag(seq) OVER (PARTITION BY query ORDER BY number) AS before FROM got) g;
SELECT (SELECT count(*) FROM tornado.consumer_queue q JOIN tornado.consumer_catalog c ON c.id = q.consumer),
       (SELECT count(*) FROM tornado.consumer_receipt);
SELECT count(tornado.unregister_query(name)) FROM tornado.queries;
SELECT tornado.sync(), tornado.drop_consumer('all');

-- Results wait past keep and past the query's end, though other readers have lost them.
SELECT tornado.create_consumer('patient');
SELECT tornado.register_query('short_lived', 'SELECT id FROM posts', keep => '0') IS NULL;
INSERT INTO posts VALUES (1);
SELECT tornado.sync(), tornado.sync(), (SELECT count(*) FROM tornado.results('short_lived'));
SELECT results FROM tornado.queries;
SELECT tornado.create_consumer('late', '{short_lived}', from_start => true), taken('late');
SELECT tornado.unregister_query('short_lived');
SELECT taken('patient');
SELECT tornado.drop_consumer('patient'), tornado.drop_consumer('late');

-- A name that is used again starts a new feed; a position short of the old one's end is refused.
CREATE FUNCTION read_after(name text, seq bigint) RETURNS text
    RETURN regexp_replace(refusal(format('SELECT tornado.results(%L, %s)', name, seq)), ' (\d+|SELECT.*)', '');
SELECT register('reused', 'SELECT id FROM posts');
INSERT INTO posts VALUES (1), (2);
SELECT tornado.unregister_query('reused');
SELECT tornado.sync();
SELECT min(seq) AS first, max(seq) AS last FROM tornado.results('reused') \gset
SELECT register('reused', 'SELECT id FROM posts');
SELECT read_after('reused', :first), read_after('reused', :last);
INSERT INTO posts VALUES (3);
SELECT news('reused'), read_after('reused', :last - 1), read_after('reused', :last);
SELECT read_after('reused', max(seq)) FROM tornado.results('reused');

-- Also once the old feed has been deleted.
SELECT tornado.register_query('forgotten', 'SELECT id FROM posts', keep => '0') IS NULL;
INSERT INTO posts VALUES (4);
SELECT tornado.unregister_query('forgotten');
SELECT tornado.sync(), tornado.sync();
SELECT refusal($$SELECT tornado.results('forgotten')$$);
SELECT register('forgotten', 'SELECT id FROM posts'), read_after('forgotten', :last);
SELECT count(tornado.unregister_query(name)) FROM tornado.queries;
SELECT tornado.sync();

-- A consumer gets what its owner may read, when the result comes and when it is taken.
CREATE ROLE regress_author;
CREATE ROLE regress_member IN ROLE regress_author;
CREATE ROLE regress_stranger;
CREATE ROLE regress_monitor IN ROLE pg_monitor;
GRANT SELECT ON posts TO regress_author;
SET ROLE regress_author;
SELECT tornado.register_query('secret', 'SELECT id FROM posts', channel => 'open');
SET ROLE regress_member;
SELECT tornado.create_consumer('member', channel => 'open');
SET ROLE regress_stranger;
SELECT tornado.create_consumer('stranger', '{future}', 'open'), tornado.create_consumer('stranger to all');
SELECT refusal(statement) FROM unnest(ARRAY[
    $$SELECT tornado.create_consumer('c', '{secret}')$$, $$SELECT tornado.consume('member')$$,
    $$SELECT tornado.create_consumer('member', replace => true)$$, $$SELECT tornado.drop_consumer('member')$$]) statement;
RESET ROLE;
SELECT register('future', 'SELECT id FROM posts');
INSERT INTO posts VALUES (1);
SELECT tornado.sync();
SET ROLE regress_stranger;
SELECT tornado.create_consumer('stranger from the start', from_start => true);
SELECT name, owner, pending, taken(name) FROM tornado.consumers;
SET ROLE regress_monitor;
SELECT name, pending, channel FROM tornado.consumers;
RESET ROLE;
SELECT taken('member');
INSERT INTO posts VALUES (2);
SELECT tornado.sync();
REVOKE regress_author FROM regress_member;
GRANT regress_author TO regress_stranger;
INSERT INTO posts VALUES (3);
SELECT taken('member'), taken('stranger'), taken('stranger to all');

-- It follows its owner's objects.
REASSIGN OWNED BY regress_member TO regress_stranger;
INSERT INTO posts VALUES (4);
SELECT owner, taken(name) FROM tornado.consumers WHERE name = 'member';
DROP OWNED BY regress_stranger;
SELECT count(*) FROM tornado.consumers;

-- A new role does not inherit the feeds of an earlier one of its name.
DROP OWNED BY regress_author;
DROP ROLE regress_author;
CREATE ROLE regress_author;
SET ROLE regress_author;
SELECT tornado.create_consumer('heir', from_start => true), taken('heir'), tornado.drop_consumer('heir');
RESET ROLE;

SELECT refusal(statement) FROM unnest(ARRAY[
    $$SELECT tornado.create_consumer(NULL)$$, $$SELECT tornado.create_consumer('')$$,
    $$SELECT tornado.create_consumer('c', '{}')$$, $$SELECT tornado.create_consumer('c', '{a,NULL}')$$,
    $$SELECT tornado.create_consumer('c', channel => repeat('x', 64))$$, $$SELECT tornado.consume('none')$$,
    $$SELECT tornado.consume('c', -1)$$, $$SELECT tornado.consume('c', wait => '-1 s')$$,
    $$SELECT tornado.drop_consumer('none')$$,
    $$SET LOCAL transaction_read_only = on; SELECT tornado.consume('c')$$]) statement;

\i test/lib/end.psql
DROP ROLE regress_author, regress_member, regress_stranger, regress_monitor;
