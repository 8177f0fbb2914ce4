-- Registering, replacing, explaining and unregistering queries.
\i test/lib/begin.psql

CREATE TABLE posts (id int, geom geometry(Point, 4326), t timestamptz DEFAULT now(), body text);
CREATE TABLE photos (id int);
CREATE TABLE subscriptions (id int, area geometry, keywords text[]);
SELECT tornado.create_stream('posts', object_column => 'id'), tornado.create_stream('photos');

-- The default channel is unguessable.  Repeating a call does nothing; another needs replace.
SELECT tornado.register_query('all', 'SELECT id FROM posts') AS channel \gset
SELECT :'channel' ~ '^tornado_[0-9a-f]{32}$', :'channel' = tornado.register_query('all', 'SELECT id FROM posts');
SELECT tornado.register_query('all', 'SELECT body FROM posts');
SELECT tornado.register_query('all', 'SELECT id FROM posts', keep => '1 hour');
SELECT tornado.register_query('Näme "with'' \ marks', 'SELECT id FROM posts', channel => 'Public channel');
SELECT name, owner = current_user::regrole, query, params, emit, strategy, state, results, errors, last_error
FROM tornado.queries ORDER BY name;

-- Registrations take their place among the rows of a transaction.
BEGIN;
INSERT INTO posts VALUES (1);
SELECT register('brief', 'SELECT id FROM posts');
INSERT INTO posts VALUES (2);
SELECT tornado.register_query('brief', 'SELECT -id AS negated FROM posts', channel => 'brief', replace => true);
INSERT INTO posts VALUES (3);
SELECT tornado.unregister_query('brief');
INSERT INTO posts VALUES (4);
COMMIT;
SELECT news('brief');
SELECT tornado.unregister_query('brief');
SELECT tornado.unregister_query('brief', if_exists => true);

-- A new query of the same name has a new feed.
SELECT register('brief', 'SELECT id FROM posts');
SELECT count(*) FROM tornado.results('brief');

-- They roll back.
BEGIN;
SELECT register('undone', 'SELECT id FROM posts'), tornado.unregister_query('all');
ROLLBACK;
SELECT name FROM tornado.queries ORDER BY name;
SELECT count(*) FROM news('all');

-- replace keeps the channel and the feed, and sends the difference between the answers.
SELECT tornado.register_query('some', 'SELECT id FROM posts WHERE id < 3', emit => 'changes') AS channel \gset
SELECT sorted_news('some');
SELECT :'channel' = tornado.register_query('some', 'SELECT id FROM posts WHERE id IN (2, 3)', emit => 'changes', replace => true);
SELECT news('some');
SELECT compare();

-- The default emit
SELECT register(query, query), query FROM unnest(ARRAY[
    'SELECT id FROM posts_latest',
    'SELECT id FROM posts_moves',
    'SELECT id FROM posts ORDER BY id LIMIT 1',
    'SELECT DISTINCT body FROM posts',
    'SELECT count(*) FROM posts',
    'SELECT id FROM subscriptions EXCEPT SELECT id FROM posts',
    'SELECT id FROM posts WHERE id NOT IN (SELECT id FROM subscriptions)',
    'SELECT id FROM subscriptions s WHERE NOT EXISTS (SELECT FROM posts p WHERE p.id = s.id)',
    'SELECT id FROM posts LEFT JOIN subscriptions USING (id)',
    'SELECT id FROM subscriptions LEFT JOIN posts USING (id)']) query;
SELECT count(tornado.unregister_query(name)) FROM tornado.queries;

-- Only masters cause matches, and a new subscription does not match old posts.
SELECT tornado.register_query('both', 'SELECT id FROM posts JOIN photos USING (id)') \gset
SELECT tornado.register_query('photos', 'SELECT id FROM posts JOIN photos USING (id)', master => '{photos}') \gset
SELECT register('subscribed', 'SELECT id FROM posts JOIN subscriptions USING (id)');
INSERT INTO photos VALUES (1), (5);
INSERT INTO subscriptions VALUES (1), (5);
INSERT INTO posts VALUES (5);
SELECT name, news(name) FROM unnest('{both,photos,subscribed}'::text[]) name;

-- NOTICEs
SELECT tornado.register_query('degrees', $$SELECT id FROM posts WHERE ST_DWithin(geom, 'SRID=4326;POINT(0 0)', 500)$$) \gset
SELECT tornado.register_query('metres', $$SELECT id FROM posts WHERE ST_DWithin(geom::geography, 'POINT(0 0)', 500)$$) \gset
SELECT tornado.register_query('count', 'SELECT count(*) FROM posts') \gset

-- Refused queries
CREATE MATERIALIZED VIEW frozen AS SELECT 1 AS id;
CREATE TEMP TABLE fleeting (id int);
CREATE VIEW lucky AS SELECT id FROM posts WHERE random() < 0.5;
SELECT refusal(format('SELECT tornado.register_query(%L, %L, emit => %L)', 'bad', query, 'changes')) FROM unnest(ARRAY[
    '', 'SELECT 1', 'TABLE subscriptions', 'TABLE posts; TABLE posts', 'SELEC id FROM posts', 'SELECT nothing FROM posts',
    'SELECT id FROM posts, photos', 'SELECT * FROM posts, photos', 'DELETE FROM posts', 'SELECT id INTO copy FROM posts',
    'WITH gone AS (DELETE FROM posts RETURNING id) TABLE gone', 'SELECT * FROM (SELECT id FROM posts FOR SHARE) locked',
    'SELECT id FROM posts WHERE t < clock_timestamp()', 'TABLE lucky', 'SELECT id FROM posts JOIN frozen USING (id)',
    'SELECT id FROM posts JOIN fleeting USING (id)', 'SELECT id FROM posts WHERE id = $1']) query;
SELECT tornado.register_query('bad', 'SELECT count(*) FROM posts', emit => 'matches');
SELECT register('frozen', 'SELECT id FROM posts JOIN frozen USING (id)', 'matches');

-- Refused arguments
SELECT refusal(format($$SELECT tornado.register_query('bad', 'TABLE posts', %s)$$, arguments)) FROM unnest(ARRAY[
    $$emit => 'all'$$, $$params => '[]'$$, $$channel => ''$$, $$channel => repeat('c', 64)$$, $$ttl => '-1 s'$$,
    $$keep => '-1 s'$$, $$master => '{}'$$, $$master => '{NULL}'$$, $$master => '{photos}'$$]) arguments;
SELECT refusal(format('SELECT tornado.register_query(%s)', arguments)) FROM unnest(ARRAY[
    $$NULL, 'TABLE posts'$$, $$'', 'TABLE posts'$$, $$repeat('n', 1000), 'TABLE posts'$$, $$'bad', NULL$$]) arguments;
BEGIN READ ONLY;
SELECT refusal($$SELECT register('bad', 'TABLE posts')$$);
SELECT refusal($$SELECT tornado.unregister_query('count')$$);
COMMIT;

-- explain_query takes a name or a query.
SELECT tornado.explain_query('count');
SELECT btrim(line) FROM tornado.explain_query(
    'SELECT id FROM posts WHERE tornado.contains(body, @word) AND id % 2 > 0', '{"word": "flood"}') line
WHERE line ~ 'strategy|indexed|checked';
SELECT tornado.explain_query('unknown');

-- run_query registers nothing, and needs no stream.
SELECT tornado.run_query('SELECT id FROM subscriptions WHERE id > @least', '{"least": 1}');
SELECT tornado.run_query('DELETE FROM posts');
SELECT tornado.run_query('SELECT 1 AS a, 2 AS a');

-- Repeating the call does not start a query that has ended again, and says so.
SELECT FROM tornado.register_query('stopped', 'SELECT id FROM photos');
SELECT FROM tornado.register_query('short', 'SELECT id FROM photos', ttl => '1 us');
SELECT FROM tornado.cancel_query('stopped');
SELECT FROM tornado.sync();
SELECT FROM tornado.register_query('stopped', 'SELECT id FROM photos');
SELECT FROM tornado.register_query('short', 'SELECT id FROM photos', ttl => '1 us');
SELECT FROM tornado.register_query('stopped', 'SELECT id FROM photos', replace => true);
SELECT FROM tornado.register_query('stopped', 'SELECT id FROM photos');
SELECT name, state FROM tornado.queries WHERE name IN ('stopped', 'short') ORDER BY name;

\i test/lib/end.psql
