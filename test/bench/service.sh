# What a DBA asks first: the cost to small transactions, the time to restart, and the cost of idling.
# shellcheck shell=bash disable=SC2154

figure() {
	psql -XAtq -c "SELECT bench.figure('$1', $2, '$3')"
}

# Transactions a second, until the last result is delivered.
transaction_rate() {
	local start=$EPOCHREALTIME count

	count=$(printf '%s\n' '\set id random(1, 100000)' \
		"INSERT INTO $1 (id, t, body, geom) SELECT id, now(), body, geom FROM drafts WHERE id = :id" |
		pgbench -n -M prepared -c 8 -j 2 -T 5 -f - | sed -n 's/.*actually processed: //p')
	psql -XAtq -c "SELECT FROM tornado.sync('1 hour')" >/dev/null
	echo "$count / ($EPOCHREALTIME - $start)"
}

# Nanoseconds on a processor, of all of Tornado's workers.
worker_time() {
	local pid sum=0 spent

	for pid in $(psql -XAtq -c "SELECT pid FROM pg_stat_activity WHERE backend_type LIKE 'tornado%'"); do
		read -r spent _ <"/proc/$pid/schedstat"
		sum=$((sum + spent))
	done
	echo $sum
}

run_sql -f test/bench/common.sql -f test/bench/service.psql

bare=0 ours=0
for _ in 1 2 3; do
	bare+=" + $(transaction_rate bare) / 3"
	ours+=" + $(transaction_rate posts) / 3"
done
figure 'one-row transactions from 8 clients: a bare table' "$bare" 'a second'
figure 'the same into the stream, matched and delivered' "$ours" 'a second'
figure 'which is' "100 * ($ours) / ($bare)" '%'

as_server_user pg_ctl stop -s -D data
start=$EPOCHREALTIME
as_server_user pg_ctl start -s -w -D data -l server.log
psql -XAtq -c "SELECT FROM tornado.sync('1 hour')" >/dev/null
figure 'from starting the server until ready' "$EPOCHREALTIME - $start" 's'

before=$(worker_time)
sleep 10
figure 'processor time of all workers while idle' "($(worker_time) - $before) / 1e8" '% of a core'

run_sql <<'SQL'
CREATE INDEX ON subscriptions USING gist (area);
CREATE TABLE expected AS
SELECT p.id, s.id AS subscription FROM posts p JOIN subscriptions s
ON ST_Intersects(s.area, p.geom) AND split(p.body) @> s.keywords WHERE p.id % 200 = 0;
CREATE TABLE got AS
SELECT (data->>'id')::bigint AS id, (data->>'subscription')::integer AS subscription FROM tornado.results('trial')
WHERE (data->>'id')::bigint % 200 = 0;
SELECT bench.check('got', 'expected');
SQL
