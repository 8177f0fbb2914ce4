-- What it costs to keep the answers of 'changes' queries, when there are few of those and when there are many; and
-- a million queries with a key and both delays.  Each row is a result of one query.
SELECT bench.scaled(30) AS batches, bench.scaled(150000) AS many, bench.scaled(1000000) AS most \gset
SELECT format('answers: %s rows for 100, %s and %s queries', bench.commas(:batches * 10000), bench.commas(:many),
              bench.commas(:most));

-- A number in one of the coordinator's files in /proc.
CREATE FUNCTION coordinator(file text, pattern text) RETURNS float8
RETURN (SELECT substring(pg_read_file(format('/proc/%s/%s', pid, file)) FROM pattern)::float8
        FROM pg_stat_activity WHERE backend_type = 'tornado coordinator' AND datname = current_database());
CREATE FUNCTION busy() RETURNS float8 RETURN coordinator('schedstat', '^\d+') / 1e9;
CREATE FUNCTION memory() RETURNS float8 RETURN coordinator('status', 'RssAnon:\s*(\d+)') / 1024;

CREATE TABLE trials (name text, registering float8, seconds float8, busy float8, memory float8);

-- Register the queries on a new stream of this name, and write all rows to that.
CREATE PROCEDURE trial(name text, queries integer, batches integer, emit text, delay interval = NULL)
LANGUAGE plpgsql AS $$
DECLARE
    start timestamptz;
    registering float8;
    busy float8;
BEGIN
    CALL bench.generate('things', format($rows$
        SELECT id, floor(%s * random()), timestamptz '2024-01-01' + id * interval '10 ms'
        FROM generate_series(%%1$s * 10000 - 9999, %%1$s * 10000) AS id$rows$, queries), batches);
    CALL bench.progress('registering ' || name);
    EXECUTE format('CREATE TABLE %I (id integer, owner integer, t timestamptz)', name);
    PERFORM tornado.create_stream(name, clock => 'event', create_index => false);
    PERFORM tornado.advance_clock(name, '2024-01-01');
    COMMIT;
    start = clock_timestamp();
    PERFORM count(tornado.register_query(
        name || n, format('SELECT id, t FROM %I WHERE owner = @n', name), jsonb_build_object('n', n), emit,
        key => CASE WHEN delay IS NOT NULL THEN '{id}'::text[] END, add_after => delay, remove_after => delay))
    FROM generate_series(0, queries - 1) AS n;
    COMMIT;
    PERFORM tornado.sync('1 hour');
    registering = bench.since(start);
    CHECKPOINT;
    busy = busy();
    start = clock_timestamp();
    CALL bench.load(name, 'things', batches);
    PERFORM tornado.sync('1 hour');
    INSERT INTO trials VALUES (name, registering, bench.since(start), busy() - busy, memory());
END $$;

CREATE FUNCTION trial(text) RETURNS trials RETURN (SELECT trials FROM trials WHERE name = $1);

CALL trial('few_matches', 100, :batches, 'matches');
CALL trial('few_changes', 100, :batches, 'changes');
CALL trial('many_matches', :many, :batches, 'matches');
CALL trial('many_changes', :many, :batches, 'changes');
SELECT bench.figure(format('%s queries: CPU for a result of ''changes'', beyond ''matches''', bench.commas(queries)),
                    100 * ((trial(name || '_changes')).busy - (trial(name || '_matches')).busy) / :batches, 'µs')
FROM (VALUES ('few', 100), ('many', :many)) sizes (name, queries);
SELECT bench.figure(format('%s queries under ''changes''', bench.commas(:many)), :batches * 10000 / seconds, 'rows/s')
FROM trial('many_changes');

CALL trial('keyed', :most, :batches, 'changes', '10 s');
SELECT unnest(ARRAY[bench.figure(format('%s with a key and both delays', bench.commas(:most)), :batches * 10000 / seconds, 'rows/s'),
                    bench.figure('registering those', :most / registering, 'queries/s'),
                    bench.figure('the coordinator''s memory', memory, 'MB')])
FROM trial('keyed');

-- Of every hundredth query.  The rows of the last ten seconds still wait.
CREATE TABLE expected AS
SELECT owner AS n, id, t + '10 s' AS event_time FROM keyed
WHERE owner % 100 = 0 AND t + '10 s' <= (SELECT max(t) FROM keyed);
CREATE TABLE got AS
SELECT n, (data->>'id')::integer AS id, event_time FROM generate_series(0, :most - 1, 100) AS n, tornado.events('keyed' || n);
SELECT bench.check('got', 'expected');
