-- What the benchmarks share.  Rows are generated into files, a batch each, before any clock starts.
SET client_min_messages = warning;
\set listens false
CREATE EXTENSION tornado CASCADE;
CREATE SCHEMA bench;

-- Parallel workers would not follow the seed, and the baselines are for one connection.
SET max_parallel_workers_per_gather = 0;
SELECT setseed(hashtext(:'seed') / 2.0 ^ 31);

CREATE FUNCTION bench.scaled(size integer) RETURNS integer IMMUTABLE
RETURN greatest(1, round(size * :scale));

CREATE FUNCTION bench.file(name text, batch integer) RETURNS text
RETURN format('%s/%s-%s.tsv', :'folder', name, batch);

CREATE FUNCTION bench.since(start timestamptz) RETURNS float8
RETURN extract(epoch FROM clock_timestamp() - start);

CREATE FUNCTION bench.commas(number float8) RETURNS text
RETURN to_char(number, 'FM999,999,999,990');

CREATE FUNCTION bench.figure(label text, value float8, unit text) RETURNS text
RETURN format('  %-58s %12s %s', label,
              CASE WHEN value < 100 AND value <> round(value) THEN to_char(value, 'FM90.00')
                   ELSE bench.commas(value) END, unit);

CREATE PROCEDURE bench.progress(stage text, finished integer = 0, total integer = 1)
LANGUAGE plpgsql AS $$
BEGIN
    RAISE INFO 'progress % % %', finished, total, stage;
END $$;

-- Normally distributed, by Box and Muller.
CREATE FUNCTION bench.gauss() RETURNS float8
RETURN sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random());

-- From low to high, each about as likely as its reciprocal: Zipf's law.
CREATE FUNCTION bench.zipf(low integer, high integer) RETURNS integer
RETURN floor(low * ((high + 1)::float8 / low) ^ random());

-- Write a file for each batch, from a query in which %s stands for the batch's number.
CREATE PROCEDURE bench.generate(name text, query text, batches integer)
LANGUAGE plpgsql AS $$
BEGIN
    FOR batch IN 1 .. batches LOOP
        EXECUTE format('COPY (%s) TO %L', format(query, batch), bench.file(name, batch));
        CALL bench.progress('generating ' || name, batch, batches);
    END LOOP;
END $$;

-- Copy the files into a table, a transaction each.
CREATE PROCEDURE bench.load(target regclass, name text, batches integer)
LANGUAGE plpgsql AS $$
BEGIN
    FOR batch IN 1 .. batches LOOP
        EXECUTE format('COPY %s FROM %L', target, bench.file(name, batch));
        COMMIT;
        CALL bench.progress('writing to ' || target, batch, batches);
    END LOOP;
END $$;

CREATE PROCEDURE bench.await_listener()
LANGUAGE plpgsql AS $$
BEGIN
    WHILE NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'listener' AND query LIKE 'SELECT%') LOOP
        PERFORM pg_sleep(0.01), pg_stat_clear_snapshot();
    END LOOP;
END $$;

CREATE FUNCTION bench.check(got regclass, expected regclass) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    total bigint;
    missing bigint;
    extra bigint;
BEGIN
    EXECUTE format('SELECT (SELECT count(*) FROM %2$s),
                           (SELECT count(*) FROM (TABLE %2$s EXCEPT ALL TABLE %1$s) missing),
                           (SELECT count(*) FROM (TABLE %1$s EXCEPT ALL TABLE %2$s) extra)', got, expected)
    INTO total, missing, extra;
    IF missing > 0 OR extra > 0 THEN
        RAISE 'wrong answer: of % rows, % are missing, and % are extra', total, missing, extra;
    ELSIF total = 0 THEN
        RAISE 'there is no answer to check' USING HINT = 'Raise SCALE.';
    END IF;
    RETURN bench.figure('checked against plain PostGIS, all equal', total, 'results');
END $$;
