-- Posts of some 100 words in Latin, Cyrillic and Han script, on geography, against a million
-- subscriptions, each a circle and one to three words.
SELECT bench.scaled(1000000) AS subscriptions, bench.scaled(20) AS batches \gset
SELECT format('texts: %s subscriptions, %s long posts', bench.commas(:subscriptions), bench.commas(:batches * 10000));

\ir towns.psql

\set small 'enirsatélüоеаинтсрвл'
\set capital 'ENIRSATÉLÜОЕАИНТСРВЛ'

-- One of 5,000 Han characters, of which the first are the commonest.
CREATE FUNCTION han(number integer) RETURNS text IMMUTABLE
RETURN chr(19968 + 4 * floor(5000 * ((hashint4(number) & 65535) / 65536::float8) ^ 2)::integer);

-- Scripts 0 and 1 have letters, and rarer words are longer.  A word of script 2 is two characters.
CREATE FUNCTION word(script integer, rank integer) RETURNS text IMMUTABLE
RETURN CASE WHEN script = 2 THEN han(rank) || han(-rank)
            ELSE translate((rank::float8 ^ 2 + 10)::bigint::text, '0123456789', substr(:'small', 1 + 10 * script, 10)) END;

CREATE TABLE vocabulary AS
SELECT script, rank, word, translate(left(word, 1), :'small', :'capital') || substr(word, 2) AS capitalised
FROM generate_series(0, 2) script, generate_series(1, 50000) rank, word(script, rank);
ANALYZE vocabulary;

-- 50 to 150 words, with capitals and punctuation.  Han has no spaces.
CALL bench.generate('posts', $$
    SELECT id, near_town(bench.zipf(1, 500)), timestamptz '2024-01-01' + id * interval '10 ms',
           string_agg(CASE WHEN mod(place, 12) = 1 THEN capitalised ELSE word END ||
                      CASE WHEN mod(place, 12) = 0 THEN CASE script WHEN 2 THEN '。' ELSE '. ' END
                           WHEN mod(place, 12) = 7 THEN CASE script WHEN 2 THEN '，' ELSE ', ' END
                           ELSE CASE script WHEN 2 THEN '' ELSE ' ' END END, '' ORDER BY place)
    FROM (SELECT id, mod(id, 3) AS script, place, bench.zipf(1, 50000) AS rank
          FROM generate_series(%1$s * 10000 - 9999, %1$s * 10000) AS id, generate_series(1, 50 + mod(id, 101)) AS place) places
         JOIN vocabulary USING (script, rank)
    GROUP BY id ORDER BY id$$, :batches);

CALL bench.progress('generating subscriptions');
CREATE TABLE subscriptions AS
SELECT id, near_town(bench.zipf(1, 500))::geography AS centre, 1000 + 20000 * random() AS radius,
       (ARRAY[word(script, a), word(script, b), word(script, c)])[1:1 + id / 3 % 3] AS keywords
FROM (SELECT id, id % 3 AS script, bench.zipf(100, 50000) AS a, bench.zipf(100, 50000) AS b, bench.zipf(100, 50000) AS c
      FROM generate_series(1, :subscriptions) AS id) ranks;
ALTER TABLE subscriptions ADD PRIMARY KEY (id);
VACUUM ANALYZE subscriptions;

-- A degree of latitude is at least 110 km, and no place here is near a pole.
CREATE FUNCTION reach(s subscriptions) RETURNS geometry
RETURN ST_Expand(s.centre::geometry, s.radius / 110000 / cosd(ST_Y(s.centre::geometry) + 1), s.radius / 110000);

-- Each Han character is a word.
CREATE FUNCTION split(body text) RETURNS text[] IMMUTABLE
RETURN array_remove(CASE WHEN ascii(body) >= 19968 THEN string_to_array(translate(body, '。， ', ''), NULL)
                         ELSE string_to_array(translate(body, :'capital' || '.,', :'small'), ' ') END, '');

\set columns 'id bigint, geom geography(Point, 4326), t timestamptz, body text'
\set near 'ST_DWithin(p.geom, s.centre, s.radius)'
\ir subscribed.psql
