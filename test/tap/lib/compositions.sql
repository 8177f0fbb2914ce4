-- The tables of compositions.pl, and its oracle: plain PostgreSQL, asked again after each written row.
CREATE TABLE a (n serial PRIMARY KEY, k int, v int, w text, t timestamptz, g geometry);
CREATE TABLE b (LIKE a INCLUDING ALL);
CREATE TABLE c (LIKE a INCLUDING ALL);
CREATE VIEW tall AS SELECT * FROM b WHERE v > 1;
SELECT tornado.create_stream('a', object_column => 'k', clock => 'event'), tornado.create_stream('b');

CREATE SCHEMA oracle;
CREATE TABLE oracle.clock AS SELECT timestamptz '2024-01-01' AS now;
SELECT tornado.advance_clock('a', now) FROM oracle.clock;
CREATE VIEW oracle.a_latest AS SELECT DISTINCT ON (k) * FROM a ORDER BY k, t DESC, n DESC;

-- "plain" is the query without parameters or anything of Tornado's but predicates.
CREATE TABLE oracle.cases (name text PRIMARY KEY, sql text, plain text, emit text, by_row boolean,
                                    answer jsonb[]);
CREATE TABLE oracle.expected (name text, step int, op text, data jsonb);
CREATE INDEX ON oracle.expected (name);
CREATE SEQUENCE oracle.steps;

CREATE FUNCTION oracle.answer(q oracle.cases) RETURNS jsonb[] LANGUAGE plpgsql AS $$
DECLARE
    answer jsonb[];
BEGIN
    IF NOT EXISTS (SELECT FROM pg_prepared_statement() AS p WHERE p.name = q.name) THEN
        EXECUTE format('PREPARE %s AS SELECT ARRAY(SELECT to_jsonb(q) FROM (%s) q ORDER BY 1)', q.name, q.plain);
    END IF;
    EXECUTE 'EXECUTE ' || q.name INTO answer;
    RETURN answer;
END $$;

-- A query that cannot emit 'matches' emits 'changes'.
CREATE PROCEDURE oracle.register(name text, sql text, n int, word text, emit text, defers boolean)
LANGUAGE plpgsql AS $$
DECLARE
    params jsonb = jsonb_build_object('n', n, 'word', word);
    q oracle.cases = (name, sql, replace(replace(sql, '@n', n::text), '@word', quote_literal(word)), emit, NULL, NULL);
BEGIN
    q.plain = replace(replace(q.plain, 'a_latest', 'oracle.a_latest'), 'tornado.clock(''a'')', '(TABLE oracle.clock)');
    BEGIN
        PERFORM tornado.register_query(name, sql, params, emit);
    EXCEPTION WHEN feature_not_supported THEN
        PERFORM tornado.register_query(name, sql, params, 'changes');
        q.emit = 'changes';
    END;
    q.by_row = q.emit = 'matches' OR NOT defers;
    q.answer = oracle.answer(q);
    INSERT INTO oracle.cases SELECT q.*;
    INSERT INTO oracle.expected SELECT name, 0, 'add', unnest(q.answer) WHERE q.emit = 'changes' AND q.by_row;
END $$;

-- The time that a row is about to bring.
CREATE FUNCTION oracle.move_clock() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE oracle.clock SET now = NEW.t WHERE now < NEW.t;
    IF FOUND THEN
        UPDATE oracle.cases q SET answer = oracle.answer(q) WHERE emit = 'matches' AND sql LIKE '%clock%';
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER move_clock BEFORE INSERT OR UPDATE ON a FOR EACH ROW EXECUTE FUNCTION oracle.move_clock();

-- Under 'matches' a deletion is news only where it can give an object another last row.
CREATE PROCEDURE oracle.write(target text, statement text) LANGUAGE plpgsql AS $$
DECLARE
    step int = nextval('oracle.steps');
    q oracle.cases;
    fresh jsonb[];
BEGIN
    EXECUTE statement;
    FOR q IN SELECT * FROM oracle.cases WHERE by_row LOOP
        fresh = oracle.answer(q);
        CONTINUE WHEN fresh = q.answer;
        INSERT INTO oracle.expected
        SELECT q.name, step, 'remove', * FROM (SELECT unnest(q.answer) EXCEPT ALL SELECT unnest(fresh)) gone
        WHERE q.emit = 'changes'
        UNION ALL
        SELECT q.name, step, 'add', * FROM (SELECT unnest(fresh) EXCEPT ALL SELECT unnest(q.answer)) come
        WHERE q.emit = 'changes' OR (target <> 'c' AND (statement NOT LIKE 'DELETE%' OR (target = 'a' AND q.sql LIKE '%a_latest%')));
        UPDATE oracle.cases SET answer = fresh WHERE name = q.name;
    END LOOP;
END $$;

-- What is wrong with each query.  The results of one step may come in any order.
CREATE FUNCTION oracle.judge() RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    q oracle.cases;
    want jsonb[];
    got jsonb[];
BEGIN
    PERFORM tornado.sync('5 min');
    RETURN QUERY SELECT format('%s is %s, %s (%s): %s', name, strategy, state, last_error, query)
                 FROM tornado.queries JOIN oracle.cases USING (name)
                 WHERE strategy <> 'indexed' OR state <> 'running' OR errors > 0;
    FOR q IN SELECT * FROM oracle.cases LOOP
        IF q.by_row THEN
            SELECT array_agg(jsonb_build_array(e.step, e.op, e.data) ORDER BY e.step, e.op, e.data) FILTER (WHERE e.op IS NOT NULL),
                   array_agg(jsonb_build_array(e.step, r.op, r.data) ORDER BY e.step, r.op, r.data) FILTER (WHERE r.op IS NOT NULL)
            INTO want, got
            FROM (SELECT *, row_number() OVER (ORDER BY step) AS place FROM oracle.expected WHERE name = q.name) e
                 FULL JOIN (SELECT *, row_number() OVER (ORDER BY seq) AS place FROM tornado.results(q.name)) r USING (place);
        ELSE
            want = oracle.answer(q);
            got = ARRAY(SELECT data
                        FROM (SELECT data, sum(CASE op WHEN 'add' THEN 1 ELSE -1 END) AS copies
                              FROM tornado.results(q.name) GROUP BY data) net, generate_series(1, abs(copies))
                        ORDER BY 1);
        END IF;
        IF want IS DISTINCT FROM got THEN
            RETURN NEXT format('%s (%s) lacks %s and has too many of %s: %s', q.name, q.emit,
                               ARRAY(SELECT unnest(want) EXCEPT ALL SELECT unnest(got) LIMIT 3),
                               ARRAY(SELECT unnest(got) EXCEPT ALL SELECT unnest(want) LIMIT 3), q.plain);
        END IF;
    END LOOP;
END $$;
