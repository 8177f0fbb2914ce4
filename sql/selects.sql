-- Odd but legal SELECTs: whichever strategy takes one, its feed adds up to its answer.
\i test/lib/begin.psql

CREATE TYPE mood AS ENUM ('sad', 'ok');
CREATE DOMAIN pos AS int CHECK (VALUE > 0);
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN ordered_pair AS pair CHECK ((VALUE).a > 0);
CREATE FUNCTION elements(int[]) RETURNS SETOF int IMMUTABLE LANGUAGE sql AS 'SELECT unnest($1)';
CREATE OPERATOR @@ (RIGHTARG = int[], FUNCTION = elements);
CREATE TABLE p (id int PRIMARY KEY, geom geometry(Point, 4326), t timestamptz DEFAULT now(), body text, n numeric, m mood,
                arr int[], j jsonb, d pos, c pair, js json, v varchar(10), ch char(4), fl float8);
CREATE TABLE s (id int PRIMARY KEY, area geometry, kw text[], k int, nm text);
CREATE TABLE u (id int, nm text);
SELECT tornado.create_stream('p', text_column => 'body');
CREATE VIEW pv AS SELECT id, geom, body FROM p WHERE id < 100;
CREATE VIEW sv AS SELECT * FROM s WHERE k > 0;
CREATE FUNCTION sqlf(int) RETURNS int STABLE LANGUAGE sql AS 'SELECT $1 * 2';

INSERT INTO p VALUES (0, xy(1, 1), now(), 'a b', 1.0, 'ok', '{1,2}', '{"a": 1}', 1, (1, 'x'), '{"b":  1,"b":2}', 'v', 'c', 0);
INSERT INTO s VALUES (1, ST_MakeEnvelope(0, 0, 5, 5, 4326), '{a}', 1, 'x'), (2, ST_MakeEnvelope(2, 2, 9, 9, 4326), '{}', 2, 'y'),
                     (3, NULL, NULL, NULL, NULL);
INSERT INTO u VALUES (1, 'x'), (1, 'x'), (2, 'z');

SET client_min_messages = warning;
CREATE TABLE selects (query text);
COPY selects FROM stdin;
SELECT * FROM p
TABLE p
SELECT FROM p
SELECT p FROM p
SELECT 1 AS one FROM p
SELECT p.* , s.id sid FROM p, s
SELECT id FROM p WHERE FALSE
SELECT id FROM p WHERE NULL
SELECT id FROM p WHERE TRUE LIMIT 0
SELECT id FROM p ORDER BY id DESC
SELECT id FROM p ORDER BY id LIMIT ALL
SELECT id FROM p ORDER BY id OFFSET 1
SELECT id FROM p ORDER BY n FETCH FIRST 1 ROWS WITH TIES
SELECT DISTINCT m FROM p
SELECT DISTINCT ON (m) m, id FROM p ORDER BY m, id
SELECT * FROM pv
SELECT pv.id, sv.nm FROM pv JOIN sv ON ST_Intersects(sv.area, pv.geom)
WITH x AS (SELECT * FROM p) SELECT id FROM x
WITH x AS MATERIALIZED (SELECT * FROM p) SELECT a.id, b.id b FROM x a, x b
WITH RECURSIVE r(i) AS (SELECT id FROM p UNION SELECT i-1 FROM r WHERE i>0) SELECT i FROM r
SELECT id, unnest(arr) e FROM p
SELECT id, e FROM p, unnest(arr) e
SELECT id, e, o FROM p, unnest(arr) WITH ORDINALITY x(e, o)
SELECT id, w FROM p, LATERAL unnest(tornado.words(body)) w WHERE w<>'a'
SELECT id, x FROM p, (VALUES (1), (2)) v(x) WHERE x=id
SELECT id FROM p JOIN s USING (id)
SELECT * FROM s NATURAL JOIN u JOIN p USING (id)
SELECT j.id FROM (p JOIN s USING (id)) j
SELECT j FROM (p JOIN s USING (id)) j
SELECT x FROM (SELECT id, body FROM p) x
SELECT a, b FROM p x(a, b)
SELECT id FROM ONLY p
SELECT id, rank() OVER (ORDER BY id) - rank() OVER (PARTITION BY m ORDER BY id) AS run, sum(n) OVER () FROM p
SELECT id, row_number() OVER (), lag(id) OVER () FROM (SELECT * FROM p ORDER BY id DESC) x
SELECT * FROM (SELECT id, row_number() OVER () r FROM (SELECT * FROM p ORDER BY id DESC) x) y WHERE r <= 2
SELECT * FROM (SELECT id, rank() OVER () r FROM (SELECT * FROM p ORDER BY id DESC) x) y WHERE r <= 2
SELECT d, rank(d) WITHIN GROUP (ORDER BY id) FROM p GROUP BY ROLLUP (d)
SELECT id AS a, id AS b FROM p GROUP BY a, ROLLUP (b)
SELECT 'all' AS label, m, count(*) FROM p GROUP BY GROUPING SETS (1, 2)
SELECT DISTINCT ON (m) m, id, generate_series(1, 2) g FROM p ORDER BY m, id
SELECT id, unnest(ARRAY[c, NULL]) e FROM p
SELECT id, @@ arr AS e FROM p
SELECT id, jsonb_populate_recordset(NULL::ordered_pair, '[{"a": 1}]') e FROM p
SELECT ARRAY(SELECT '1 2'::int2vector FROM p)::text
SELECT tableoid, id FROM p
SELECT id FROM p WHERE id IN (SELECT id FROM s)
SELECT id FROM p WHERE id NOT IN (SELECT k FROM s)
SELECT id FROM p WHERE EXISTS (SELECT FROM s WHERE ST_Covers(area, geom))
SELECT id, (SELECT max(k) FROM s) mk FROM p
SELECT id FROM p WHERE id = ANY(ARRAY[1, 2, NULL])
SELECT id FROM p WHERE id IN (1, 2, 3)
SELECT id FROM p WHERE (id, body) > (1,'a')
SELECT id FROM p WHERE id BETWEEN SYMMETRIC 3 AND 1
SELECT id FROM p WHERE body IS NOT DISTINCT FROM NULL
SELECT CASE m WHEN 'ok' THEN 1 ELSE 2 END c, coalesce(body,'-') b, nullif(id, 1) ni, greatest(id, 2) g FROM p
SELECT (c).a, (c).b, arr[1] a1, arr[1:2] a2, j['a'] ja, j->>'a' jb FROM p
SELECT id FROM p WHERE m='ok'
SELECT id FROM p WHERE m > 'sad'
SELECT id FROM p WHERE d = 1::pos
SELECT id FROM p WHERE v = 'v'::varchar(3)
SELECT id FROM p WHERE ch = 'c  '
SELECT id, n::numeric(5, 1) n FROM p WHERE n = 1
SELECT id FROM p WHERE fl = 0
SELECT id FROM p WHERE fl = 'NaN'
SELECT id FROM p WHERE body COLLATE "C" < 'b'
SELECT id FROM p WHERE body ~* 'A'
SELECT id FROM p WHERE body SIMILAR TO 'a%'
SELECT id FROM p WHERE body LIKE 'a!%%' ESCAPE '!'
SELECT id FROM p WHERE body ILIKE ANY(ARRAY['A%','%c'])
SELECT sqlf(id) x FROM p WHERE sqlf(id)>1
SELECT id, row_number() OVER (ORDER BY id) r FROM p
SELECT m, count(*) c FROM p GROUP BY ROLLUP(m)
SELECT count(*) c FROM p HAVING count(*)>1
SELECT id FROM p UNION ALL SELECT id FROM s
SELECT id FROM p EXCEPT SELECT id FROM s
SELECT id FROM p INTERSECT SELECT id FROM u
SELECT p.id, s.id sid FROM p FULL JOIN s ON p.id=s.id
SELECT p.id, s.id sid FROM p LEFT JOIN s ON ST_Intersects(area, geom)
SELECT p.id, u.nm FROM p JOIN u ON u.id=p.id
SELECT p.id, u.nm FROM p JOIN s ON s.id=p.id JOIN u ON u.nm=s.nm
SELECT a.id, b.id b FROM p a JOIN p b ON a.n=b.n
SELECT a.id, b.id b, c.id c FROM p a, p b, p c WHERE a.id<b.id AND b.id<c.id
SELECT p.id, s.id sid FROM p JOIN s ON p.n=s.k
SELECT p.id, s.id sid FROM p JOIN s ON p.fl=s.k
SELECT p.id, s.id sid FROM p JOIN s ON p.id::bigint=s.k
SELECT p.id, s.id sid FROM p JOIN s ON p.id=s.k OR ST_Intersects(area, geom)
SELECT p.id, s.id sid FROM p JOIN s ON NOT ST_Intersects(area, geom)
SELECT p.id, s.id sid FROM p JOIN s ON ST_Intersects(area, geom) IS NOT TRUE
SELECT p.id, s.id sid FROM p JOIN s ON tornado.overlaps(body, VARIADIC kw)
SELECT p.id, s.id sid FROM p JOIN s ON tornado.contains(body, VARIADIC kw)
SELECT p.id, s.id sid FROM p JOIN s ON tornado.contains(s.nm, body)
SELECT p.id, s.id sid FROM p JOIN s ON ST_Intersects(ST_Buffer(area, 1), ST_Translate(geom, 1, 1))
SELECT id FROM p WHERE ST_DWithin(geom::geography,'POINT(1 1)', -1)
SELECT id FROM p WHERE ST_Intersects(geom,'SRID=4326;POLYGON EMPTY'::geometry)
SELECT id FROM p WHERE ST_Intersects(geom, NULL::geometry)
SELECT id FROM p WHERE NOT tornado.contains(body,'')
SELECT id FROM p WHERE to_tsvector(body) @@ '!a'
SELECT id FROM p WHERE to_tsvector(body) @@ ''::tsquery
SELECT id, current_user cu FROM p
SELECT id FROM p WHERE t > current_timestamp - interval '1 month'
SELECT id FROM p WHERE t > localtimestamp - interval '1 day'
SELECT id FROM p WHERE now()-t < '1 day'
SELECT id FROM p WHERE t > now()-interval '1 day' OR id=1
SELECT id FROM p -- c
/* @x */ (SELECT id FROM p)
SELECT id AS "a""b", body AS "ü ñ", 1 AS "?column?" FROM p
SELECT 'lit' l, NULL nn, 1.50 nu, B'101' bi FROM p
SELECT id FROM p, generate_series(1, id) g
SELECT id FROM (SELECT id FROM p OFFSET 0) x
SELECT id FROM p WHERE (SELECT TRUE)
SELECT id, ctid c FROM p
SELECT id, xmin::text x FROM p
SELECT id FROM p, (SELECT) e
SELECT id, k FROM p, (SELECT 5 k) e
SELECT id, k FROM p, LATERAL (SELECT id+1 k) e WHERE k>2
SELECT id FROM p WHERE p IS NOT NULL
SELECT to_jsonb(p) j FROM p
SELECT id FROM p WHERE j @? '$.a ? (@ > 0)'
\.
SELECT count(register(query, query, 'changes')) FROM selects;

-- Long ones
SELECT register('or', 'SELECT id FROM p WHERE ' ||
    string_agg(format('tornado.contains(body, %L) AND ST_DWithin(geom, xy(%s, 3), 1)', chr(97 + i % 26), i), ' OR '), 'changes')
FROM generate_series(0, 150) i;
SELECT register('and', 'SELECT id FROM p WHERE ' ||
    string_agg(format('(tornado.contains(body, %L) OR tornado.contains(body, %L))', 'a', 'w' || i), ' AND '), 'changes')
FROM generate_series(1, 40) i;
SELECT register('in', format('SELECT id FROM p WHERE id IN (%s)', string_agg(i::text, ', ')), 'changes')
FROM generate_series(1, 5000) i;
SELECT register('joins', 'SELECT id FROM p ' || string_agg(format('JOIN s s%s USING (id)', i), ' '), 'changes')
FROM generate_series(1, 12) i;
SELECT compare();

INSERT INTO p (id, geom, body, n, m, arr, fl, v, ch, d) VALUES
    (1, xy(3, 3), 'a% c', 1.00, 'sad', '{3,3}', '-0', 'v', 'c', 1),
    (2, xy(8, 8), 'x', 2, 'ok', NULL, 'NaN', NULL, NULL, 2),
    (3, NULL, NULL, NULL, NULL, '{}', 2, NULL, NULL, NULL);
SELECT compare();
UPDATE s SET k = k + 1, kw = '{c}' WHERE id < 3;
UPDATE p SET body = 'A', n = 1.0 WHERE id = 1;
DELETE FROM u WHERE ctid = '(0,1)';
SELECT compare();
DELETE FROM p WHERE id = 0;
UPDATE s SET area = ST_MakeEnvelope(7, 7, 9, 9, 4326) WHERE id = 3;
UPDATE p SET id = id + 10 WHERE id = 2;
SELECT compare();
TRUNCATE p;
SELECT compare();

\i test/lib/end.psql
