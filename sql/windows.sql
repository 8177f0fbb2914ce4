-- Event clocks, sliding windows and retention.  test/tap/wall_clock.pl has what takes real time.
\i test/lib/begin.psql

CREATE TABLE posts (id int, t timestamptz);
SELECT tornado.create_stream('posts', object_column => 'id', clock => 'event');
SELECT tornado.clock('posts');
SELECT register('recent', $$SELECT id FROM posts WHERE t > tornado.clock('posts') - interval '1 min'$$, 'changes');
SELECT register('timely', $$SELECT id FROM posts WHERE t > tornado.clock('posts') - interval '1 min'$$);
SELECT register('silent', $$SELECT id FROM posts_latest WHERE t < tornado.clock('posts') - interval '1 min'$$);

-- Other ways to write a condition on the time
SELECT register(condition, 'SELECT id FROM posts WHERE ' || replace(condition, 'NOW', $$tornado.clock('posts')$$), 'changes'), condition
FROM unnest(ARRAY[
    $$t >= NOW - interval '1 min'$$, $$t + interval '1 min' > NOW$$, $$NOW - t < '1 min'$$, $$extract(epoch FROM NOW - t) < 60$$,
    $$t BETWEEN NOW - interval '2 min' AND NOW - interval '1 min'$$, $$NOT t > NOW - interval '1 min'$$,
    $$t > NOW - id * interval '1 min'$$, $$t > NOW - interval '1 month'$$, $$t > NOW - NULL::interval$$,
    $$t::date >= NOW$$, $$NOW > '2020-01-31 00:01'$$, $$t = NOW$$, $$t > (SELECT NOW) - interval '1 min'$$]) condition;
SELECT register('count', $$SELECT count(*) FROM posts WHERE t > tornado.clock('posts') - interval '1 min'$$);

INSERT INTO posts VALUES (1, '2020-01-31 00:00:00'), (2, '2020-01-31 00:00:30'), (3, NULL);
SELECT tornado.clock('posts');
SELECT news('recent');
SELECT compare();

-- The edge of a window is exact.
SELECT tornado.advance_clock('posts', '2020-01-31 00:00:59.999999');
SELECT news('recent');
SELECT tornado.advance_clock('posts', '2020-01-31 00:01:00');
SELECT news('recent');
SELECT news('silent');
SELECT compare();
SELECT tornado.advance_clock('posts', '2020-01-31 00:01:00.000001');
SELECT news('silent');
SELECT compare();

-- A row moves the clock too.  One that comes too late is in no window.
INSERT INTO posts VALUES (1, '2020-01-31 00:02:10'), (4, '2020-01-31 00:00:00');
SELECT sorted_news('recent');
SELECT sorted_news('silent');
SELECT news('timely');
SELECT compare();

-- The clock never goes back, but for a rollback or TRUNCATE.
SELECT tornado.advance_clock('posts', '2019-01-01');
DELETE FROM posts WHERE id = 1;
BEGIN;
SELECT tornado.advance_clock('posts', '2021-01-01');
SELECT tornado.clock('posts');
ROLLBACK;
SELECT tornado.clock('posts');
SELECT tornado.advance_clock('posts', '2020-03-01');
SELECT compare();
TRUNCATE posts;
INSERT INTO posts VALUES (5, '2010-01-01');
SELECT tornado.clock('posts');
SELECT compare();
SELECT count(tornado.unregister_query(name)) FROM tornado.queries;

-- Nor does it pass the wall clock, so a row from the future deletes nothing early.
SELECT tornado.create_stream('posts', retention => '1 day', clock => 'event', replace => true);
INSERT INTO posts VALUES (6, now() - interval '1 hour'), (7, now() + interval '100 years'), (8, 'infinity');
SELECT tornado.sync();
SELECT tornado.clock('posts') BETWEEN now() - interval '1 min' AND clock_timestamp();
SELECT id FROM posts ORDER BY id;

-- Retention deletes a row after it has been matched.
CREATE TABLE readings (id int, t timestamptz);
SELECT tornado.create_stream('readings', retention => '1 hour');
SELECT register('kept', 'SELECT id FROM readings', 'changes'), register('arrived', 'SELECT id FROM readings');
INSERT INTO readings VALUES (1, now() - interval '2 hours'), (2, now()), (3, NULL);
SELECT news('kept');
SELECT news('arrived');
INSERT INTO readings SELECT i, '2020-01-01' FROM generate_series(4, 12000) i;
SELECT count(*) FROM news('arrived');
SELECT id FROM readings ORDER BY id;
SELECT compare();

-- On a table partitioned by time
CREATE TABLE days (id int, t timestamp) PARTITION BY RANGE (t);
CREATE TABLE days_1 PARTITION OF days FOR VALUES FROM (MINVALUE) TO ('2020-01-02');
CREATE TABLE days_2 PARTITION OF days FOR VALUES FROM ('2020-01-02') TO ('2020-01-03');
CREATE TABLE days_other PARTITION OF days DEFAULT;
SELECT tornado.create_stream('days', retention => '1 day', clock => 'event');
SELECT register('days', 'SELECT id FROM days', 'changes');
INSERT INTO days VALUES (1, '2020-01-01 23:00'), (2, '2020-01-02 01:00'), (3, '2020-01-02 12:00'), (4, NULL);
SELECT news('days');
SELECT tornado.advance_clock('days', '2020-01-03 12:00');
SELECT sorted_news('days');
SELECT tableoid::regclass, id FROM days ORDER BY id;

-- A late row still finds its partition.
INSERT INTO days VALUES (5, '2020-01-01');
SELECT news('days');
SELECT compare();

\i test/lib/end.psql
