-- With many entries, several rows are searched for at once.  Changes in between must still count.
\i test/lib/begin.psql

SELECT FROM setseed(0.3);
CREATE FUNCTION anywhere() RETURNS geometry RETURN CASE WHEN random() < 0.95 THEN xy(10 * random(), 10 * random()) END;
CREATE FUNCTION some_words(count float8) RETURNS text[]
RETURN ARRAY(SELECT 'w' || floor(100 * random()) FROM generate_series(1, count::int));

CREATE TABLE posts (id serial, geom geometry DEFAULT anywhere(),
                    body text DEFAULT nullif(array_to_string(some_words(60 * random() ^ 3), ' '), ''));
CREATE TABLE others (LIKE posts INCLUDING DEFAULTS);
CREATE TABLE subscriptions (id serial, area geometry DEFAULT ST_Expand(anywhere(), random()),
                            keywords text[] DEFAULT some_words(4 * random()));
SELECT tornado.create_stream('posts'), tornado.create_stream('others');
INSERT INTO subscriptions SELECT FROM generate_series(1, 1200);
SELECT register('table', $$
    SELECT p.id, s.id AS subscription FROM posts p JOIN subscriptions s
    ON ST_Intersects(s.area, p.geom) AND tornado.contains(p.body, VARIADIC s.keywords)$$, 'changes');
SELECT register('other', 'SELECT id FROM others', 'changes');

DO $$
BEGIN
    FOR n IN 1 .. 60 LOOP
        INSERT INTO posts SELECT FROM generate_series(1, (30 * random())::int);
        CASE n % 5
            WHEN 0 THEN INSERT INTO subscriptions (area, keywords) VALUES (ST_Expand(xy(5, 5), 3), '{}');
            WHEN 1 THEN DELETE FROM subscriptions WHERE id % 97 = n OR id = 1200 + n / 10;
            WHEN 2 THEN UPDATE posts SET geom = anywhere() WHERE id % 50 = n % 50;
            WHEN 3 THEN INSERT INTO others SELECT FROM generate_series(1, 3);
            ELSE COMMIT;
        END CASE;
    END LOOP;
END $$;
SELECT compare();
SELECT count(*) > 3000 FROM tornado.answer('table');

\i test/lib/end.psql
