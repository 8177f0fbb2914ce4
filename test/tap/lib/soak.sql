-- What test/tap/soak.pl works on.  The clock is the events', so that all stands still for a check.
CREATE TABLE posts (id bigserial, car int, geom geometry(Point, 4326), t timestamptz DEFAULT clock_timestamp(), body text);
CREATE TABLE subs (id serial PRIMARY KEY, area geometry(Polygon, 4326), word text);
CREATE TABLE fences (LIKE subs INCLUDING ALL);
CREATE TABLE inflow (id bigserial PRIMARY KEY, t timestamptz DEFAULT clock_timestamp());
CREATE TABLE readings (id bigint, t timestamptz);

CREATE FUNCTION any_place() RETURNS geometry RETURN ST_Point(4 * random() - 2, 4 * random() - 2, 4326);
CREATE FUNCTION any_word() RETURNS text RETURN 'w' || (20 * random())::int;
INSERT INTO subs (area, word) SELECT ST_Expand(any_place(), 0.2), any_word() FROM generate_series(1, 500);
INSERT INTO fences (id, area, word) SELECT i, ST_Expand(any_place(), 0.4), any_word() FROM generate_series(1, 20) i;

SELECT tornado.create_stream('posts', object_column => 'car', clock => 'event', retention => '5 s'),
       tornado.create_stream('readings', retention => '5 s'),
       tornado.set_relatedness('default', 'w0', 'w1', 1),
       tornado.create_source('inflow', 'table', 'readings', '{"relation": "inflow", "cursor": "id", "poll": "50 ms"}');
SELECT tornado.activate('inflow'), tornado.deduplicate('posts', 30000, '1 s', 0.5);

-- A sharded stream, whose rows are on another server.
SELECT tornado.add_node('shard');
CREATE TABLE taxis (id int, geom geometry(Point, 4326), t timestamptz DEFAULT clock_timestamp()) PARTITION BY HASH (id);
CREATE FOREIGN TABLE taxis_all PARTITION OF taxis FOR VALUES WITH (MODULUS 1, REMAINDER 0)
    SERVER shard OPTIONS (table_name 'taxis');
SELECT tornado.create_stream('taxis', object_column => 'id');

-- The queries that stay, and how far their feeds have been read.
CREATE TABLE followed (name text, emit text, query text, seq bigint DEFAULT 0);
INSERT INTO followed VALUES
    ('alerts', 'matches', 'SELECT p.id, s.id AS sub FROM posts p JOIN subs s
                           ON ST_Intersects(s.area, p.geom) AND tornado.contains(p.body, s.word)'),
    ('readings', 'matches', 'SELECT id FROM readings'),
    ('fenced', 'changes', 'SELECT p.car, f.id FROM posts_latest p JOIN fences f ON tornado.inside(p.geom, f.area)'),
    ('worded', 'changes', 'SELECT p.id, f.id AS fence FROM posts p JOIN fences f
                           ON ST_Intersects(f.area, p.geom) AND tornado.contains(p.body, f.word)'),
    ('nearest', 'changes', $$SELECT car FROM posts_latest ORDER BY geom <-> 'SRID=4326;POINT(0 0)' LIMIT 5$$),
    ('window', 'changes', $$SELECT id FROM posts WHERE t > tornado.clock('posts') - interval '2 s' AND car < 20$$),
    ('related', 'changes', $$SELECT id FROM posts WHERE tornado.related(body, 'w0') AND car < 50$$),
    ('fused', 'changes', 'SELECT id, duplicates FROM posts_fused WHERE duplicates > 0'),
    ('taxis fenced', 'changes', 'SELECT t.id, f.id AS fence FROM taxis_latest t JOIN fences f ON tornado.inside(t.geom, f.area)'),
    ('taxis near', 'changes', $$SELECT id FROM taxis_latest ORDER BY geom <-> 'SRID=4326;POINT(0 0)' LIMIT 3$$),
    ('counts', 'changes', 'SELECT car % 5 AS kind, count(*) FROM posts GROUP BY 1');
SELECT count(tornado.register_query(name, query, emit => emit, keep => '30 s')) FROM followed;
SELECT tornado.sync();

-- What the writers expect of 'matches' queries, and what a client has made of the feeds.
CREATE TABLE expected (name text, data jsonb);
CREATE TABLE received (name text, data jsonb, count bigint);

CREATE PROCEDURE post(count int) LANGUAGE sql AS $$
    WITH p AS (
        INSERT INTO posts (car, geom, body)
        SELECT 200 * random(), any_place(), any_word() || ' ' || any_word() FROM generate_series(1, $1)
        RETURNING *)
    INSERT INTO expected
    SELECT 'alerts', jsonb_build_object('id', p.id, 'sub', s.id)
    FROM p JOIN subs s ON ST_Intersects(s.area, p.geom) AND s.word = ANY (string_to_array(p.body, ' '))
$$;

-- Queries that come and go, in several shapes.
CREATE PROCEDURE churn(name text, dice float8) LANGUAGE plpgsql AS $$
DECLARE
    params jsonb = jsonb_build_object('here', ST_AsGeoJSON(any_place())::jsonb, 'word', any_word());
BEGIN
    IF dice < 0.2 THEN
        PERFORM tornado.unregister_query(name, if_exists => true);
    ELSIF dice < 0.6 AND name IN (SELECT q.name FROM tornado.queries q) THEN
        PERFORM tornado.set_params(name, params);
    ELSE
        PERFORM tornado.register_query(name, (ARRAY[
            'SELECT id FROM posts WHERE ST_DWithin(geom, @here, 0.3) AND tornado.overlaps(body, @word, ''w1'')',
            'SELECT car FROM posts_latest WHERE tornado.within_distance(geom, @here, 50000)',
            'SELECT car FROM posts_latest ORDER BY geom <-> @here LIMIT 3',
            'SELECT max(id) FROM posts WHERE tornado.contains(body, @word)'])[1 + floor(4 * random())],
            params, 'changes', ttl => '1 hour', keep => '1 s', replace => true);
    END IF;
END $$;

-- One step of a client.  A source's cursor must rise in the order of commits, so one client feeds it.
-- One writes to the other server, where two could fail to serialize.
CREATE PROCEDURE act(client int) LANGUAGE plpgsql AS $$
DECLARE
    dice float8 = random();
    taxi int = 20 * random();
BEGIN
    IF dice < 0.6 THEN
        CALL post((20 * random())::int);
    ELSIF dice < 0.65 THEN
        CALL post(5);
        ROLLBACK;
    ELSIF dice < 0.7 THEN
        DELETE FROM posts WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM posts WHERE car = (200 * dice * 1000)::int % 200 FOR UPDATE SKIP LOCKED));
    ELSIF dice < 0.8 THEN
        UPDATE fences SET area = ST_Expand(any_place(), 0.4), word = any_word() WHERE id = (dice * 1e6)::int % 20;
    ELSIF dice < 0.9 THEN
        CALL churn(format('q%s_%s', client, (4 * random())::int), random());
    ELSIF client = 1 THEN
        DELETE FROM taxis WHERE id = taxi AND dice < 0.92;
        INSERT INTO taxis (id, geom) VALUES (taxi, any_place());
    ELSIF client = 0 AND dice < 0.995 THEN
        WITH r AS (INSERT INTO inflow DEFAULT VALUES RETURNING id)
        INSERT INTO expected SELECT 'readings', to_jsonb(r) FROM r;
    ELSIF client = 0 THEN
        PERFORM tornado.set_relatedness('default', 'w0', 'w' || 1 + (9 * random())::int, round(random())::real);
    END IF;
END $$;

CREATE FUNCTION differs(a jsonb[], b jsonb[]) RETURNS boolean
    RETURN ARRAY(SELECT unnest(a) ORDER BY 1) <> ARRAY(SELECT unnest(b) ORDER BY 1);

-- Reads the feeds on, and names what is not as PostgreSQL alone would have it.
CREATE FUNCTION complaints() RETURNS SETOF text LANGUAGE plpgsql SET enable_indexscan = off SET enable_bitmapscan = off AS $$
DECLARE
    q record;
    truth jsonb[];
BEGIN
    FOR q IN SELECT name, emit, v.query, params, state, errors, seq FROM tornado.queries v LEFT JOIN followed USING (name, emit)
             WHERE name !~ '^stir' LOOP
        truth = CASE WHEN q.emit = 'changes' THEN ARRAY(SELECT tornado.run_query(q.query, q.params))
                     ELSE ARRAY(SELECT data FROM expected WHERE name = q.name) END;
        IF q.state <> 'running' OR q.errors > 0 THEN
            RETURN NEXT format('%s is %s, with %s errors', q.name, q.state, q.errors);
        ELSIF q.emit = 'changes' AND differs(truth, ARRAY(SELECT data FROM tornado.answer(q.name) WHERE data IS NOT NULL)) THEN
            RETURN NEXT format('the answer of %s is wrong: %s', q.name, q.query);
        END IF;
        CONTINUE WHEN q.seq IS NULL;

        WITH news AS (SELECT * FROM tornado.results(q.name, q.seq)),
             noted AS (UPDATE followed SET seq = greatest(seq, (SELECT max(seq) FROM news)) WHERE name = q.name),
             old AS (DELETE FROM received WHERE name = q.name RETURNING data, count)
        INSERT INTO received
        SELECT q.name, data, sum(count)
        FROM (SELECT data, CASE op WHEN 'remove' THEN -1 ELSE 1 END AS count FROM news
              UNION ALL SELECT * FROM old WHERE q.emit = 'changes') both_kinds
        GROUP BY data HAVING sum(count) <> 0;
        IF EXISTS (SELECT FROM received WHERE count < 0)
           OR differs(truth, ARRAY(SELECT data FROM received, generate_series(1, count) WHERE name = q.name)) THEN
            RETURN NEXT format('the feed of %s is wrong', q.name);
        END IF;
    END LOOP;
    DELETE FROM expected;
END $$;
