-- The tokeniser, and the predicates on words.
\pset format unaligned
\pset tuples_only on
\pset null NULL

SELECT tornado.words(t) FROM (VALUES
    (''), (E' \t\n!?'), (NULL),
    ('Hail, HAIL; hail-stones of 2.5 in_size @home [AZ]`az{09}/:'),
    ('Maße MASSE ΟΔΟΣ οδος οδοσ'),
    (U&'re\0301sume\0301 RÉSUMÉ resume'),
    ('ＢＵＳ ﬁre x² Ⅻ ℃'),
    ('京都へgo カメラ ｶﾒﾗ 서울 𠮷野'),
    (U&'\1109\1165\110B\116E\11AF'),
    ('हिन्दी ٣٤ ไทย'),
    (U&'\0390 \03AA\0301'),
    (U&'\26A0\FE0Fflood e\FE0F\0301 \845B\+0E0100\57CE'), (U&'\FE0F'),
    ('rain🌧snow')) AS v(t);

SELECT tornado.contains(t, VARIADIC k), tornado.overlaps(t, VARIADIC k) FROM (VALUES
    ('Red fire engine', '{FIRE,"engine red"}'::text[]),
    ('Red fire engine', '{fire,truck}'),
    ('Red fire engine', '{fir,engines}'),
    ('Red fire engine', '{{red},{fire}}'),
    ('Red fire engine', '{}'),
    ('', '{"?",""}'),
    ('', '{a}'),
    ('ab', '{a,b}'),
    ('fire', '{fire,NULL}'),
    ('fire', NULL),
    (NULL, '{fire}')) AS v(t, k);

SELECT tornado.overlaps(to_tsvector('english', 'the rivers flooded'), to_tsvector('english', t))
FROM (VALUES ('flooding'), ('the road'), (''), ('a zebra by a river'), (NULL)) AS v(t);

-- Size is no obstacle, nor is a heap of marks that are out of order.
SELECT length((tornado.words(repeat('Ab', 1000000)))[1]),
       length((tornado.words(repeat('Éß', 500000)))[1]),
       length((tornado.words('x' || repeat(U&'\0301\0316', 200000)))[1]);
SELECT cardinality(tornado.words(t)), tornado.contains(t, t), tornado.contains(t, t, 'w0'),
       tornado.overlaps(t, replace(t, 'w', 'v')), tornado.overlaps(t, replace(t, 'w', 'v'), 'w77')
FROM (SELECT string_agg('w' || i, ' ') FROM generate_series(1, 100000) i) AS s(t);

-- Random texts against normalize() and a regular expression, on an alphabet whose folding is known.
SELECT setseed(0.25);
CREATE TABLE texts AS
SELECT i, coalesce((SELECT string_agg(substr(alphabet, 1 + floor(random() * length(alphabet))::int, 1), '' ORDER BY j)
                    FROM generate_series(1, i % 150) j), '') AS t
FROM generate_series(1, 1500) i,
     LATERAL (SELECT CASE i % 3 WHEN 0 THEN 'azAZ09 @[`{/:'
                                WHEN 1 THEN 'aaaaaAAAAAzzzzz0 '
                                ELSE U&'aAeEéÉ\0301\0316Ｚяя Я東\2003-' END) AS a(alphabet);
ALTER TABLE texts ADD w text[];
UPDATE texts SET w = ARRAY(
    SELECT m[1] COLLATE "C"
    FROM regexp_matches(translate(normalize(t, NFKC), 'AEZÁÉŹЯ', 'aezáéźя'),
                        U&'東|[a-z0-9áéźя\0301\0316]+', 'g') WITH ORDINALITY AS r(m, n)
    GROUP BY 1 ORDER BY min(n));
SELECT count(*), count(*) FILTER (WHERE tornado.words(t) <> w) FROM texts;

-- In a join, either argument repeats.
SELECT count(*) FILTER (WHERE a.w @> b.w) > 500, count(*) FILTER (WHERE a.w && b.w) > 500,
       count(*) FILTER (WHERE tornado.contains(a.t, b.t) <> (a.w @> b.w)),
       count(*) FILTER (WHERE tornado.overlaps(a.t, b.t) <> (a.w && b.w)),
       count(*) FILTER (WHERE tornado.contains(b.t, VARIADIC a.w) <> (b.w @> a.w)),
       count(*) FILTER (WHERE tornado.overlaps(array_to_tsvector(a.w), array_to_tsvector(b.w)) <> (a.w && b.w))
FROM texts a, texts b WHERE a.i <= 150 AND b.i <= 200;

DROP TABLE texts;
