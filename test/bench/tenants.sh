# Many owners and forms beside one, and what bad neighbours do to the latency of a million subscriptions.
# shellcheck shell=bash disable=SC2154

run_sql -f test/bench/common.sql -f test/bench/tenants.psql
run_sql <<<"CALL latency('alone')"

run_sql <<'SQL'
CREATE FUNCTION slow(bigint) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(3); RETURN true; END';
CREATE FUNCTION fickle(bigint) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 < 0; END';
SELECT FROM tornado.register_query('slow', 'SELECT id FROM posts WHERE slow(id)');
SELECT FROM tornado.register_query('fickle', 'SELECT id FROM posts WHERE fickle(id)');
SQL
pgbench -n -R 10 -T 3600 -f - >/dev/null 2>&1 <<'SQL' &
CREATE OR REPLACE FUNCTION fickle(bigint) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 < 0; END'
SQL
neighbour=$!
run_sql <<<"CALL latency('beside a query of 3 s a row, and one redefined ten times a second')"
kill $neighbour
run_sql <<'SQL'
SELECT bench.figure('p99 latency, ' || label, 1000 * p99, 'ms') FROM latencies ORDER BY number;
SELECT bench.figure('which is', max(p99) FILTER (WHERE number = 2) / max(p99) FILTER (WHERE number = 1), 'times the usual')
FROM latencies;
SELECT FROM tornado.cancel_query('slow');
SQL
