-- related() in the index and in continuous queries, against relatedness() on each row.
\i test/lib/begin.psql
SELECT setseed(0.7);
CREATE TABLE posts (id serial, geom geometry(Point, 4326), body text);
CREATE TABLE interests (id serial, area geometry, concept text, threshold real);
SELECT tornado.create_stream('posts');

-- Words of a subject come together.  Some are too long for an exact key in the index.
CREATE FUNCTION word(subject integer) RETURNS text
RETURN CASE WHEN random() < 0.2 THEN 'ländlich' ELSE 'w' END || (subject * 4 + floor(random() * 9)::integer) % 40;
CREATE FUNCTION phrase(length integer, subject integer) RETURNS text
RETURN (SELECT string_agg(word(subject), ' ') FROM generate_series(1, length));
CREATE PROCEDURE write_posts(count integer) LANGUAGE sql AS $$
    INSERT INTO posts (geom, body)
    SELECT xy(random() * 40 - 20, random() * 40 - 20), phrase(i % 5, floor(random() * 10)::integer) FROM generate_series(1, count) i
$$;
CREATE PROCEDURE write_interests(count integer) LANGUAGE sql AS $$
    INSERT INTO interests (area, concept, threshold)
    SELECT ST_Expand(xy(random() * 40 - 20, random() * 40 - 20), 8), phrase(1 + i % 3, floor(random() * 10)::integer),
           CASE WHEN i % 9 > 0 THEN floor(random() * 12) / 10 END
    FROM generate_series(1, count) i
$$;
CREATE FUNCTION correct(count integer) RETURNS bigint LANGUAGE sql AS $$
    SELECT count(tornado.set_relatedness('default', a, b, nullif(floor(random() * 11) / 10, 0.3)::real))
    FROM (SELECT word(i), word(i * 7) FROM generate_series(1, count) i OFFSET 0) pair(a, b) WHERE a <> b
$$;

CALL write_posts(300);
CALL write_interests(30);
SELECT tornado.learn_relatedness('default', 'posts');
SELECT correct(60) > 0;

-- The function against its definition.
SELECT count(*), count(*) FILTER (WHERE tornado.relatedness(body, concept) IS DISTINCT FROM (
    SELECT avg((SELECT max(tornado.relatedness(w, c)) FROM unnest(tornado.words(body)) w))::real
    FROM unnest(tornado.words(concept)) c))
FROM posts p, interests WHERE p.id <= 100;

-- The index, with either sort of scan.
CREATE TABLE scores AS SELECT p.id AS post, i.id AS interest, threshold, tornado.relatedness(body, concept) AS score
FROM posts p, interests i;
CREATE VIEW differences AS
SELECT count(*) FILTER (WHERE found <> expected) AS wrong, sum(cardinality(expected)) > 1000 AS enough
FROM interests i, LATERAL (VALUES
    (ARRAY(SELECT id FROM posts WHERE tornado.related(body, i.concept, i.threshold) ORDER BY 1),
     ARRAY(SELECT post FROM scores WHERE interest = i.id AND score >= threshold ORDER BY 1)),
    (ARRAY(SELECT id FROM posts WHERE i.threshold < tornado.relatedness(body, i.concept) ORDER BY 1),
     ARRAY(SELECT post FROM scores WHERE interest = i.id AND score > threshold ORDER BY 1))) v(found, expected);
SET jit = off;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
TABLE differences;
RESET enable_bitmapscan;
SET enable_indexscan = off;
TABLE differences;
RESET enable_indexscan;
RESET enable_seqscan;

SELECT DISTINCT register('q' || id, format('SELECT id FROM posts WHERE tornado.related(body, %L, %L::real)', concept, threshold), 'changes')
FROM interests;
SELECT DISTINCT register(name, 'SELECT p.id, i.id AS interest FROM posts p JOIN interests i ON ' || condition, 'changes') FROM (VALUES
    ('joined', 'tornado.related(body, concept, threshold)'),
    ('placed', 'ST_Intersects(area, geom) AND tornado.related(body, concept, threshold)'),
    ('above', 'ST_Intersects(area, geom) AND tornado.relatedness(body, concept) > threshold'),
    ('either', $$tornado.related(body, concept, 0.9) OR tornado.contains(body, concept, 'w1')$$),
    ('negated', 'ST_Intersects(area, geom) AND NOT tornado.related(body, concept)'),
    ('filtered', $$ST_Intersects(area, geom) AND tornado.related(concept, 'w' || i.id)$$)) v(name, condition);
SELECT register('scored', $$SELECT id, tornado.relatedness(body, 'w3 w9') FROM posts WHERE id % 9 = 0$$, 'changes');
SELECT register('nearest', $$SELECT id FROM posts WHERE tornado.related(body, 'w5', 0.7) ORDER BY geom <-> xy(0, 0) LIMIT 5$$);
SELECT compare();

-- What a 'matches' query must find is noted as each row is written.
CREATE TABLE expected (id integer, interest integer);
CREATE FUNCTION expect() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO expected SELECT NEW.id, id FROM interests WHERE tornado.relatedness(NEW.body, concept) >= threshold;
    RETURN NULL;
END $$;
CREATE TRIGGER expect AFTER INSERT ON posts FOR EACH ROW EXECUTE FUNCTION expect();
SELECT register('matches', 'SELECT p.id, i.id AS interest FROM posts p JOIN interests i ON tornado.related(body, concept, threshold)');

SET client_min_messages = warning;
DO $$
BEGIN
    FOR step IN 1 .. 12 LOOP
        CALL write_posts(10);
        PERFORM correct(1 + step % 3 * 20);
        CALL write_posts(5);
        DELETE FROM interests WHERE id = step * 2;
        CALL write_interests(2);
        DELETE FROM posts WHERE id % 12 = step AND id < 300;
        IF step % 5 = 0 THEN
            PERFORM tornado.learn_relatedness('default', 'posts');
        END IF;
        IF step % 3 = 0 THEN
            COMMIT;
        END IF;
    END LOOP;
END $$;
SELECT compare();
CREATE VIEW found AS SELECT (data->>'id')::integer, (data->>'interest')::integer AS interest FROM tornado.results('matches');
SELECT (SELECT count(*) > 500 FROM expected), (SELECT count(*) FROM (TABLE expected EXCEPT ALL TABLE found) missing),
       (SELECT count(*) FROM (TABLE found EXCEPT ALL TABLE expected) extra);

SELECT tornado.drop_model('default');
\i test/lib/end.psql
