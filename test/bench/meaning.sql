-- 400,000 word vectors of 100 dimensions; then related() beside the same words spelled out in overlaps().
SELECT bench.scaled(400000) AS vectors, bench.scaled(100) AS batches, bench.scaled(200) AS concepts \gset
SELECT format('meaning: %s vectors, %s posts, %s concepts', bench.commas(:vectors), bench.commas(:batches * 10000), :concepts);

\ir posts.psql

-- A hundred words, of any frequency, lie around each centre.
CALL bench.progress('generating vectors');
CREATE TABLE centres AS
SELECT centre, array_agg(bench.gauss()) AS position
FROM generate_series(0, :vectors / 100) centre, generate_series(1, 100) GROUP BY centre;
CALL bench.generate('vectors', format($$
    SELECT word(rank), (SELECT string_agg(round((x + 0.9 * bench.gauss())::numeric, 5)::text, ' ') FROM unnest(position) x)
    FROM generate_series(1, %s) rank JOIN centres ON centre = rank %%%% %s ORDER BY rank$$, :vectors, :vectors / 100 + 1), 1);

CALL bench.progress('loading them');
SELECT clock_timestamp() AS start \gset
SELECT FROM tornado.load_vectors('default', bench.file('vectors', 1));
SELECT bench.figure('load_vectors', bench.since(:'start'), 's');
VACUUM tornado.model_vector;

SELECT clock_timestamp() AS start \gset
CREATE TABLE concepts AS
SELECT word(1000 + n) AS concept, tornado.related_words(word(1000 + n)) AS words FROM generate_series(1, :concepts) n;
SELECT bench.figure('finding the words of a concept, once in a process', 1000 * bench.since(:'start') / :concepts, 'ms');
SELECT bench.figure('a concept has on average', avg(cardinality(words)), 'words') FROM concepts;

CREATE TABLE conditions AS
SELECT way, concept, condition FROM concepts, LATERAL (VALUES
    ('related', format('tornado.related(body, %L)', concept)),
    ('overlaps', format('tornado.overlaps(body, VARIADIC %L::text[])', words))) v(way, condition);
CREATE TABLE timings (work text, way text, seconds float8);

-- A stream for each way, with a query for each concept.
CREATE PROCEDURE run_stream(way text, batches integer) LANGUAGE plpgsql AS $$
DECLARE
    stream text = way || '_posts';
    start timestamptz;
BEGIN
    EXECUTE format('CREATE TABLE %I (id bigint, geom geometry(Point, 4326), t timestamptz, body text)', stream);
    PERFORM tornado.create_stream(stream::regclass, create_index => false);
    PERFORM tornado.register_query(c.way || concept, format('SELECT id FROM %I WHERE %s', stream, condition))
    FROM conditions c WHERE c.way = run_stream.way;
    COMMIT;
    PERFORM tornado.sync('1 hour');
    start = clock_timestamp();
    CALL bench.load(stream::regclass, 'posts', batches);
    PERFORM tornado.sync('1 hour');
    INSERT INTO timings VALUES ('continuous queries', way, bench.since(start));
END $$;
CHECKPOINT;
CALL run_stream('overlaps', :batches);
CHECKPOINT;
CALL run_stream('related', :batches);

CREATE PROCEDURE run_selects(work text, count integer) LANGUAGE plpgsql AS $$
DECLARE
    c record;
    start timestamptz;
BEGIN
    CALL bench.progress(work);
    FOR c IN SELECT * FROM conditions ORDER BY concept, (hashtext(concept) > 0) = (way = 'related') LIMIT 2 * count LOOP
        start = clock_timestamp();
        EXECUTE 'SELECT count(*) FROM related_posts WHERE ' || c.condition;
        INSERT INTO timings VALUES (work, c.way, bench.since(start));
    END LOOP;
END $$;
SET jit = off;
VACUUM ANALYZE related_posts;
CALL run_selects('sequential scans', 6);
CREATE INDEX ON related_posts USING tornado (geom, body);
CALL run_selects('index scans', :concepts);

SELECT bench.figure(format('%s, %s', work, way), 1000 * sum(seconds), 'ms in all')
FROM timings GROUP BY work, way ORDER BY work, way;
SELECT bench.figure(work || ', related over overlaps',
                    sum(seconds) FILTER (WHERE way = 'related') / sum(seconds) FILTER (WHERE way = 'overlaps'), 'times')
FROM timings GROUP BY work ORDER BY work;

CREATE VIEW got AS SELECT concept, (data->>'id')::bigint AS id FROM concepts, tornado.results('related' || concept);
CREATE VIEW expected AS
SELECT DISTINCT concept, id FROM related_posts, unnest(string_to_array(body, ' ')) word
JOIN (SELECT concept, unnest(words) AS word FROM concepts) listed USING (word);
SELECT bench.check('got', 'expected');
