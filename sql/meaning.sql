-- Models made of corrections or learned from a stream, in plain SQL and in continuous queries.
\i test/lib/begin.psql
CREATE TABLE posts (id integer, geom geometry(Point, 4326), body text);
SELECT tornado.create_stream('posts');

SELECT tornado.related('smog', 'pollution');
SELECT tornado.set_relatedness('default', concept, word, score) FROM (VALUES
    ('Pollution', 'FACTORY!', 0.8), ('pollution', 'smog', 0.9), ('water', 'river', 0.6), ('größe', '大', 0.7)
) v(concept, word, score);
SELECT name, kind, words, corrections FROM tornado.models;

-- The best word for each of the concept's, averaged.  A correction holds in one direction.
SELECT body, concept, tornado.relatedness(body, concept), tornado.related(body, concept, 0.8) FROM (VALUES
    ('Old Factory', 'pollution'), ('factory smog', 'pollution'), ('air pollution', 'POLLUTION'),
    ('pollution', 'factory'), ('bakery', 'pollution'), ('bakery', 'bakery'), ('很大', 'GRÖSSE'),
    ('factory by the river', 'water pollution'), ('factory', 'water pollution, pollution'),
    ('', 'pollution'), ('smog', '?'), (NULL, 'pollution'), ('smog', NULL)) v(body, concept);
SELECT threshold, tornado.related('bakery', 'pollution', threshold), tornado.related('smog', 'smog', threshold)
FROM unnest('{-1,0,1,1.1,NaN,NULL}'::real[]) threshold;
SELECT tornado.related_words('pollution'), tornado.related_words('water pollution', 0.85);
SELECT * FROM tornado.concepts('Smog over the river');
SELECT * FROM tornado.concepts('Smog over the river', 1);
SELECT count(*) FROM tornado.concepts('Nothing known');

SELECT refusal(statement) FROM unnest(ARRAY[
    $$SELECT tornado.set_relatedness('default', 'air pollution', 'smog', 1)$$,
    $$SELECT tornado.set_relatedness('default', 'pollution', '?', 1)$$,
    $$SELECT tornado.set_relatedness('default', 'pollution', repeat('a', 256), 1)$$,
    $$SELECT tornado.set_relatedness('default', 'pollution', 'smog', 1.5)$$,
    $$SELECT tornado.set_relatedness('default', 'pollution', 'smog', 'NaN')$$,
    $$SELECT tornado.set_relatedness('default', 'smog', 'Smog', 0.5)$$,
    $$SELECT tornado.set_relatedness('', 'pollution', 'smog', 1)$$,
    $$SELECT tornado.set_relatedness(NULL, 'pollution', 'smog', 1)$$,
    $$SELECT tornado.related_words('smog', 0)$$,
    $$SELECT tornado.concepts('smog', -1)$$,
    $$SELECT tornado.drop_model('none')$$,
    $$SELECT tornado.learn_relatedness('learned', 'read_so_far')$$]) statement;
SELECT tornado.drop_model('none', if_exists => true);

-- A change is seen at once, and is gone with its transaction or savepoint.
BEGIN;
SELECT tornado.set_relatedness('default', 'pollution', 'smog', 0.1);
SAVEPOINT s;
SELECT tornado.set_relatedness('default', 'pollution', 'smog', NULL);
SELECT tornado.relatedness('smog', 'pollution');
ROLLBACK TO s;
SELECT tornado.relatedness('smog', 'pollution');
ROLLBACK;
SELECT tornado.relatedness('smog', 'pollution');

-- Each row is evaluated with the model as it was when the row was written.
SELECT register('matches', $$SELECT id FROM posts WHERE tornado.related(body, 'pollution', 0.7)$$);
SELECT register('changes', $$SELECT id FROM posts WHERE tornado.relatedness(body, 'pollution') >= 0.7$$, 'changes');
SELECT register('words', $$SELECT id FROM posts WHERE tornado.overlaps(body, VARIADIC tornado.related_words('pollution', 0.7))$$);
SELECT register('general', $$SELECT count(*) FROM posts WHERE tornado.related(body, 'pollution', 0.7)$$);
SELECT register('later', $$SELECT id FROM posts WHERE id IN (2, 3) AND tornado.related(body, 'oil', model => 'later')$$);
SELECT tornado.explain_query('matches');
BEGIN;
INSERT INTO posts (id, body) VALUES (1, 'factory'), (2, 'refinery');
SELECT tornado.set_relatedness('default', 'pollution', 'refinery', 0.9), tornado.set_relatedness('later', 'oil', 'refinery', 1);
INSERT INTO posts (id, body) VALUES (3, 'refinery');
SELECT tornado.set_relatedness('default', 'pollution', 'factory', 0.1);
INSERT INTO posts (id, body) VALUES (4, 'factory'), (5, 'smog');
SELECT tornado.drop_model('default');
SELECT tornado.set_relatedness('default', 'pollution', 'factory', 1);
INSERT INTO posts (id, body) VALUES (6, 'smog'), (7, 'factory');
COMMIT;
SELECT news('matches');
SELECT news('words');
SELECT news('changes');
SELECT news('later');
SELECT compare();
SELECT (SELECT count(*) FROM tornado.model_past), (SELECT count(*) FROM tornado.model_score);
SELECT count(tornado.unregister_query(name)) FROM tornado.queries;

-- Queries that differ in concept, threshold and model are of one shape.
SELECT count(register('q' || i, format('SELECT id FROM posts WHERE tornado.related(body, %L, threshold => %s)', 'c' || i, i / 10.0)))
FROM generate_series(1, 5) i;
SELECT count(DISTINCT shape) FROM tornado.query_catalog;
SELECT count(tornado.unregister_query(name)) FROM tornado.queries;

-- Learning: words that come together, or in the same company, are related.
TRUNCATE posts;
INSERT INTO posts (id, body)
SELECT i, 'the ' || (ARRAY['smog chimney pollution', 'haze chimney pollution', 'bread bakery oven', 'goal match'])[1 + i % 4]
          || ' n' || i
FROM generate_series(1, 200) i;
SELECT tornado.learn_relatedness('default', 'posts');
SELECT word, tornado.related(word, 'smog'), tornado.relatedness(word, 'smog') < 0.1
FROM unnest('{pollution,haze,bread,the,n4}'::text[]) word;
SELECT tornado.relatedness('factory', 'pollution');
SELECT concept FROM tornado.concepts('the bread of n3') WHERE score > 0.5 ORDER BY 1;
SELECT name, kind, words, corrections FROM tornado.models ORDER BY 1;

-- The index.
SET enable_seqscan = off;
SET enable_bitmapscan = off;
EXPLAIN (COSTS OFF) SELECT id FROM posts WHERE tornado.related(body, 'smog');
EXPLAIN (COSTS OFF) SELECT id FROM posts WHERE tornado.relatedness(body, 'smog') > 0.5;
SELECT count(*) FROM posts WHERE tornado.related(body, 'smog');
RESET enable_seqscan;
RESET enable_bitmapscan;

-- Anyone may use a model.  Only its owner changes it, and only from what the owner may read.
CREATE ROLE regress_reader;
SET ROLE regress_reader;
SELECT tornado.related('haze', 'smog');
SELECT refusal(statement) FROM unnest(ARRAY[
    $$SELECT tornado.set_relatedness('default', 'pollution', 'smog', 1)$$,
    $$SELECT tornado.drop_model('default')$$,
    $$SELECT tornado.learn_relatedness('mine', 'posts')$$,
    $$SELECT tornado.load_vectors('mine', 'vectors.txt')$$,
    $$SELECT tornado.load_wordnet('mine', 'dict')$$,
    $$SELECT * FROM tornado.model_vector$$]) statement;
SELECT tornado.set_relatedness('mine', 'pollution', 'smog', 1);
SELECT owner FROM tornado.models WHERE name = 'mine';
RESET ROLE;

-- A model goes with its owner's other objects.
CREATE ROLE regress_heir;
SELECT left(refusal('DROP ROLE regress_reader'), 5);
REASSIGN OWNED BY regress_reader TO regress_heir;
SELECT owner FROM tornado.models WHERE name = 'mine';
DROP OWNED BY regress_heir;
DROP ROLE regress_heir;
SELECT count(*) FROM tornado.models WHERE name = 'mine';

SELECT count(tornado.drop_model(name)) FROM tornado.models;
SELECT tornado.sync();
SELECT (SELECT count(*) FROM tornado.model_vector), (SELECT count(*) FROM tornado.model_score);
DROP ROLE regress_reader;
\i test/lib/end.psql
