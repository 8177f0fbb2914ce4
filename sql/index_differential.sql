-- The index answers seeded random questions as a sequential scan does.
SET client_min_messages = warning;
CREATE SCHEMA index_differential;
SET search_path = index_differential, public;
SET timezone = 'America/New_York';
SET jit = off;
SELECT FROM setseed(0.25);

CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text
    RETURN choices[1 + floor(random() * cardinality(choices))::int];

-- Common and rare words; short ones have exact keys, and long ones hashed keys.
CREATE FUNCTION word() RETURNS text LANGUAGE sql AS $$
    SELECT (ARRAY['w', 'straße', 'longerword', 'й'])[1 + n % 4] || chr(97 + n % 26) || n
    FROM (SELECT floor(exp(random() * 6))::int) AS r(n) $$;

CREATE FUNCTION sentence() RETURNS text LANGUAGE sql AS $$
    SELECT CASE WHEN random() < 0.03 THEN pick(NULL, '', '...') ELSE string_agg(word(), ' ') END
    FROM generate_series(0, floor(random() * 6)::int) $$;

-- A crowded town, one spot that many share, the antimeridian, the poles, and anywhere.
CREATE FUNCTION place() RETURNS geometry LANGUAGE sql AS $$
    SELECT CASE WHEN r < 0.4 THEN ST_Point(10 + random() / 50, 50 + random() / 50, 4326)
        WHEN r < 0.45 THEN ST_Point(10.01, 50.01, 4326)
        WHEN r < 0.6 THEN ST_Point(sign(random() - 0.5) * least(178 + random() * 2.5, 180), round(random() * 4), 4326)
        WHEN r < 0.7 THEN ST_Point(random() * 360 - 180, sign(random() - 0.5) * least(88 + random() * 2.5, 90), 4326)
        ELSE ST_Point(random() * 360 - 180, random() * 170 - 85, 4326) END
    FROM random() r $$;

CREATE FUNCTION area() RETURNS geometry LANGUAGE sql AS $$
    SELECT ST_MakeEnvelope(greatest(ST_X(p) - d, -180), greatest(ST_Y(p) - d, -89),
                           least(ST_X(p) + d, 180), least(ST_Y(p) + d, 89.5), 4326)
    FROM place() p, exp(random() * 10 - 7) d $$;

CREATE FUNCTION shape(share float8) RETURNS geometry LANGUAGE sql AS $$
    SELECT CASE WHEN r < 0.01 THEN pick(NULL, 'SRID=4326;POINT EMPTY', 'SRID=4326;POLYGON EMPTY')::geometry
        WHEN r > share THEN place()
        WHEN r > share / 2 THEN area()
        ELSE ST_MakeLine(ST_Point(random() * 40 + 140, random() * 160 - 80, 4326),
                         ST_Point(pick('-170', '150')::float8, random() * 160 - 80, 4326)) END
    FROM random() r $$;

-- The hours around a night in which the clocks went back.
CREATE FUNCTION moment() RETURNS timestamptz
    RETURN CASE WHEN random() < 0.02 THEN pick(NULL, 'infinity', '-infinity')::timestamptz
        ELSE timestamptz '2024-11-02 20:00' + floor(random() * 700) * interval '1 min' END;

-- Few objects have most rows.  The large numbers have hashed keys, as have their texts.
CREATE FUNCTION object() RETURNS bigint
    RETURN nullif(floor(exp(random() * 4))::int, 7) * pick('1', '1', '-1', '36028797018963968')::bigint;

CREATE TABLE flat (id serial, geom geometry, body text, t timestamptz, who bigint) WITH (autovacuum_enabled = off);
CREATE TABLE round (id serial, t timestamp, tsv tsvector, geom geography, body varchar, who text, tag uuid)
    WITH (autovacuum_enabled = off);

CREATE PROCEDURE fill(count int, shapes float8) LANGUAGE sql AS $$
    INSERT INTO flat (geom, body, t, who) SELECT shape(shapes), sentence(), moment(), object() FROM generate_series(1, count);
    INSERT INTO round (t, tsv, geom, body, who, tag)
    SELECT t, to_tsvector('simple', body), geom, body, who, md5(who::text)::uuid FROM flat ORDER BY id DESC LIMIT count $$;

CREATE FUNCTION on_place(relation text) RETURNS text LANGUAGE sql AS $$
    SELECT format(CASE relation WHEN 'flat' THEN pick(
            'ST_Intersects(geom, %1$L::geometry)', 'ST_Contains(%1$L::geometry, geom)',
            'ST_Within(geom, %1$L::geometry)', 'geom && %1$L::geometry', '%2$L::geometry && geom',
            'ST_DWithin(geom, %2$L::geometry, %3$s / 1e5)', 'geom <-> %2$L::geometry < %3$s / 1e5',
            'tornado.inside(geom, %1$L::geometry)', 'tornado.within_distance(geom, %2$L::geometry, %3$s)',
            'ST_DWithin(geom::geography, %2$L::geography, %3$s)', 'geom::geography && %1$L::geography',
            'ST_Intersects(geom::geography, %2$L::geography)')
        ELSE pick(
            'ST_Intersects(geom, %1$L::geography)', 'ST_Intersects(%2$L::geography, geom)',
            'geom && %1$L::geography', 'geom && %2$L::geography',
            'ST_DWithin(%2$L::geography, geom, %3$s)', 'ST_DWithin(geom, %1$L::geography, %3$s, false)',
            'tornado.inside(geom, %1$L::geometry)', 'tornado.within_distance(geom, %2$L::geography, %3$s)',
            'ST_Intersects(geom::geometry, %1$L::geometry)') END,
        area(), place(), round(exp(4 + random() * 11))) $$;

CREATE FUNCTION on_text(relation text) RETURNS text LANGUAGE sql AS $$
    SELECT format(CASE relation WHEN 'flat' THEN pick(
            'tornado.contains(body, %1$L)', 'tornado.contains(body, upper(%1$L), %2$L)',
            'tornado.overlaps(body, %1$L, %2$L, %3$L)', 'tornado.contains(body, ''!'')')
        ELSE pick(
            'tsv @@ ''%1$s & !%2$s''', '''%1$s | %2$s & %3$s''::tsquery @@ tsv', 'tsv @@ ''%1$s <-> %2$s''',
            'tsv @@ ''(%1$s | %2$s) & (%3$s | %2$s & (%1$s | straßeb1))''', 'tsv @@ ''%1$s:A | %2$s''',
            'tsv @@ ''!%1$s & (%2$s | !we4)''', 'tsv @@ ''(%1$s | %2$s) & !йd3 & !we4''', 'tsv @@ ''!(%1$s & %2$s)''',
            'tsv @@ ''%4$s:*''', 'tsv @@ ''!%1$s''', 'tornado.overlaps(''%1$s %2$s''::tsvector, tsv)',
            'body LIKE ''%%%1$s%%''', 'body ILIKE upper(''%4$s_%%'')', 'body %% ''%1$s %2$s''',
            '''%1$sx'' <%% body', '%1$L <<%% body', 'similarity(%1$L, body) > 0.4',
            '0.7 <= word_similarity(%1$L, body)') END,
        word(), word(), word(), left(word(), 1 + floor(random() * 8)::int)) $$;

CREATE FUNCTION on_time() RETURNS text LANGUAGE sql AS $$
    SELECT format(pick('t %1$s %2$L::%3$s', '%2$L::%3$s %1$s t',
                       't BETWEEN %2$L::%3$s AND %2$L::%3$s + interval ''9 min'''),
                  pick('<', '<=', '=', '>=', '>'), coalesce(moment(), 'epoch'),
                  pick('timestamptz', 'timestamptz', 'timestamp', 'date')) $$;

CREATE FUNCTION on_object(relation text) RETURNS text LANGUAGE sql AS $$
    SELECT format(CASE relation WHEN 'flat' THEN pick('who = %1$s', '%1$L::bigint = who', 'who = (%1$s %% 100)::smallint')
                  ELSE pick('who = %1$L', 'tag = md5(%1$L)::uuid') END, coalesce(object(), 7)) $$;

CREATE FUNCTION condition(relation text) RETURNS text LANGUAGE sql AS $$
    SELECT format(pick('%1$s', '%1$s', '%2$s', '%3$s', '%1$s AND %2$s', '%1$s AND %3$s', '%2$s AND %3$s',
                       '%1$s AND %2$s AND %3$s', '%1$s AND %4$s', '%2$s AND %5$s', '%6$s', '%6$s AND %3$s'),
                  on_place(relation), on_text(relation), on_time(), on_place(relation), on_text(relation),
                  on_object(relation)) $$;

-- A query's answer by one kind of scan, and whether its plan matches the pattern given.
CREATE FUNCTION ask(query text, scan text, line text, OUT answer text, OUT planned boolean)
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_indexscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    plan json;
BEGIN
    PERFORM set_config('enable_' || scan, 'on', true);
    EXECUTE 'EXPLAIN (FORMAT json) ' || query INTO plan;
    planned := plan::text ~ line;
    EXECUTE query INTO answer;
END $$;

-- For each kind of query: how many were asked, whether enough found something, and those that failed.
CREATE FUNCTION compare(count int)
RETURNS TABLE (kind text, asked bigint, telling boolean, wrong text[], unindexed text[])
LANGUAGE sql AS $$
    WITH queries AS MATERIALIZED (
        SELECT k.kind, k.scans, k.line, format(k.query, relation, condition(relation), condition(relation),
               pick('geometry', 'geography'), shape(0.2), pick('1', '7', '60'), pick('true', 'false', 'false'),
               pick('ASC', 'DESC'), pick('1', '20', '300', '5000')) AS query
        FROM unnest('{flat, round}'::text[]) relation, generate_series(1, count) n,
             (VALUES ('filter', 1, '{indexscan, bitmapscan}'::text[], 'Index Cond',
                      'SELECT array_agg(id ORDER BY id) FROM %1$s WHERE %2$s'),
                     ('either', 4, '{bitmapscan}', 'Index Cond',
                      'SELECT array_agg(id ORDER BY id) FROM %1$s WHERE %2$s OR %3$s'),
                     ('in time', 2, '{indexscan}', 'tornado\.\?>|\(t = ',
                      'SELECT array_agg(t) FROM (SELECT t FROM %1$s WHERE %7$s OR %2$s ORDER BY t %8$s LIMIT %9$s) x'),
                     ('nearest', 2, '{indexscan}', 'Order By',
                      'SELECT array_agg(d) FROM (SELECT geom::%4$s <-> coalesce(%5$L, ''SRID=4326;POINT EMPTY'')::%4$s AS d
                       FROM %1$s WHERE %7$s OR %2$s ORDER BY 1 LIMIT %6$s) x')) k(kind, every, scans, line, query)
        WHERE n % k.every = 0)
    SELECT kind, count(*), avg((want.answer IS NOT NULL)::int) > 0.3,
           array_agg(query) FILTER (WHERE got.answer IS DISTINCT FROM want.answer),
           array_agg(query) FILTER (WHERE NOT got.planned)
    FROM queries, ask(query, 'seqscan', '') want, unnest(scans) scan, ask(query, scan, line) got
    GROUP BY kind ORDER BY kind $$;

-- One segment of points, as built.
CALL fill(700, 0);
CREATE INDEX flat_index ON flat USING tornado (geom, body, t, who) WITH (pending_rows = 64);
CREATE INDEX round_index ON round
    USING tornado (who tornado.whole_text_ops, t, tsv, geom, body tornado.trigram_ops, tag) WITH (pending_rows = 64);
SELECT * FROM compare(48);

-- Merged segments and pending rows, with lines and polygons.
CALL fill(500, 0.1);
DO $$ BEGIN FOR i IN 1..15 LOOP CALL fill(20, 0.1); END LOOP; END $$;
SELECT count(*) > 2 AS several FROM tornado.index_segments('flat_index');
SELECT * FROM compare(48);
SELECT tornado.verify_index('flat_index'), tornado.verify_index('round_index');

-- Dead rows, whose places in the table are taken by new ones.
DELETE FROM flat WHERE id % 5 = 0 OR id > 1200;
DELETE FROM round WHERE id % 5 = 0 OR id > 1200;
VACUUM flat, round;
CALL fill(300, 0.1);
UPDATE flat SET body = sentence() WHERE id % 10 = 1;
SELECT * FROM compare(48);
SELECT tornado.verify_index('flat_index'), tornado.verify_index('round_index');

-- Joins, whose conditions change with each outer row.
CREATE TABLE probes AS
SELECT n, shape(0.3) AS geom, exp(5 + random() * 8) AS radius, ARRAY[word()] AS keywords, moment() AS t
FROM generate_series(1, 25) n;
ANALYZE probes, flat, round;
SET enable_hashjoin = off;
SET enable_mergejoin = off;
SELECT scan, got.planned, got.answer = want.answer AS same
FROM unnest(ARRAY[
    'flat r WHERE ST_DWithin(r.geom::geography, p.geom::geography, p.radius)',
    'flat r WHERE ST_Intersects(p.geom, r.geom) OR tornado.contains(r.body, VARIADIC p.keywords)',
    'round r WHERE tornado.within_distance(r.geom, p.geom, p.radius * 20) AND r.t BETWEEN p.t - interval ''1 h'' AND p.t',
    'round r WHERE similarity(r.body, p.keywords[1]) >= p.radius / 1e5 + 0.3',
    'LATERAL (SELECT round((r.geom <-> p.geom) * 1e6) AS id FROM flat r
              WHERE tornado.overlaps(r.body, VARIADIC p.keywords) ORDER BY r.geom <-> p.geom LIMIT 3) r',
    'flat r WHERE r.who = p.n',
    'LATERAL (SELECT id FROM flat r WHERE r.who = p.n AND r.t <= p.t ORDER BY r.t DESC, id LIMIT 2) r'
    ]) WITH ORDINALITY j(joined, number),
    format('SELECT array_agg((p.n, r.id) ORDER BY p.n, r.id) FROM probes p, %s', joined) query,
    ask(query, 'seqscan', '') want,
    LATERAL (SELECT CASE WHEN number = 2 THEN 'bitmapscan' ELSE 'indexscan' END) s(scan),
    ask(query, scan, 'Index Cond') got
ORDER BY number;

RESET search_path;
DROP SCHEMA index_differential CASCADE;
