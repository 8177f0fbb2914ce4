# The CPU time that a hub and its nodes take for a row and for a result, with one, two and four nodes.
# All are servers of their own on this machine; server N has the folder memberN and the port 5440 + N.
#
# Each server's CPU time comes from the operating system, so there need not be a core for each.  Posts are
# written against a table of subscriptions, once to warm up and then four times over: straight to the nodes;
# through the hub, by INSERT ... SELECT; and with one more query that has a result for each post, under
# 'matches' and under 'changes'.  The cost of a result is the difference from the first.  A second divided by
# the coordinator's time for a result is the most that the cluster can deliver.
# shellcheck shell=bash disable=SC2154

batches=$(awk -v scale="$SCALE" 'BEGIN { print 4 * (scale < 0.1 ? 1 : int(10 * scale)) }')
rows=$((batches * 10000))

# on MEMBER STATEMENT...
on() {
	local statements=("${@:2}")

	psql -XAtq -p $((5440 + $1)) -d postgres -v ON_ERROR_STOP=1 -c 'SET client_min_messages = warning' \
		"${statements[@]/#/--command=}"
}

start_member() {
	as_server_user initdb -D "member$1" -U postgres -A trust -E UTF8 --no-sync >/dev/null
	cp "$work/data/postgresql.conf" "$work/member$1"
	printf '%s\n' "port = $((5440 + $1))" 'wal_level = logical' 'shared_buffers = 256MB' 'autovacuum = off' \
		'max_logical_replication_workers = 8' 'wal_retrieve_retry_interval = 100ms' 'tornado.evaluators = 1' \
		>>"$work/member$1/postgresql.conf"
	as_server_user pg_ctl start -s -w -D "member$1" -l "member$1.log"
}

# The seconds of CPU time so far: of the hub, of its coordinator, and of all nodes.
sample() {
	local coordinator i

	read -r coordinator _ <"/proc/$(on 0 "SELECT pid FROM pg_stat_activity
		WHERE backend_type = 'tornado coordinator' AND datname = 'postgres'")/schedstat"
	for ((i = 0; i <= nodes; i++)); do
		server_cpu "member$i" || true
	done | awk -v coordinator="$coordinator" 'NR == 1 { hub = $1 } NR > 1 { sum += $1 }
		END { print hub, coordinator / 1e9, sum }'
}

straight() {
	local i batch copies

	for ((i = 1; i <= nodes; i++)); do
		copies=()
		for ((batch = i; batch <= batches; batch += nodes)); do
			copies+=("COPY posts FROM '$work/posts-$batch.tsv'")
		done
		on $i "${copies[@]}"
	done
}

through_hub() {
	on 0 'INSERT INTO posts TABLE drafts'
}

# measure WAY [EMIT]: microseconds for each post, as sample() has them; with EMIT, each has one more result.
measure() {
	local before

	on 0 'TRUNCATE posts' "SELECT FROM tornado.sync('1 hour')"
	[[ ! ${2:-} ]] || on 0 "SELECT FROM tornado.register_query('$2', 'SELECT id, body FROM posts', emit => '$2')" \
		"SELECT FROM tornado.sync('1 hour')"
	before=$(sample)
	$1
	on 0 "SELECT FROM tornado.sync('1 hour')"
	echo "$before $(sample)" | awk -v rows="$rows" '{ print ($4 - $1) * 1e6 / rows, ($5 - $2) * 1e6 / rows, ($6 - $3) * 1e6 / rows }'
	[[ ${2:-} ]] || return 0
	[[ $(on 0 "SELECT count(DISTINCT data), count(*) FROM tornado.results('$2')") == "$rows|$rows" ]] ||
		fail "The feed of '$2' does not have each post once."
	on 0 "SELECT FROM tornado.unregister_query('$2')"
}

# report LABEL TIMES [LESS]: a line of the table.  The coordinator's time limits the rate of results.
report() {
	echo "$2 ${3:-0 0 0}" | awk -v nodes="$nodes" -v label="$1" '{
		printf "  %5d  %-28s %7.2f %7.2f %13.2f", nodes, label, $3 - $6, $1 - $4, $2 - $5
		print label ~ /result/ ? sprintf(" %16.0f", 1e6 / ($2 - $5)) : ""
	}'
}

echo "nodes: $rows posts; microseconds of CPU time"
echo "  nodes  for each                       nodes     hub   coordinator  most a second"
for nodes in 1 2 4; do
	for ((member = 0; member <= nodes; member++)); do
		start_member $member
		((member == 0)) || on $member 'CREATE EXTENSION tornado CASCADE'
	done
	run_sql -p 5440 -d postgres -v nodes=$nodes -v batches="$batches" -f test/bench/common.sql \
		-f test/bench/nodes.psql >/dev/null
	measure straight >/dev/null # to warm up
	base=$(measure straight)
	routed=$(measure through_hub)
	matches=$(measure straight matches)
	changes=$(measure straight changes)
	on 0 'CALL bench.check_alerts(5)' "SELECT FROM bench.check('got', 'expected')"
	report 'row, straight to a node' "$base"
	report 'row, through the hub' "$routed"
	report "result, under 'matches'" "$matches" "$base"
	report "result, under 'changes'" "$changes" "$base"
	for ((member = 0; member <= nodes; member++)); do
		as_server_user pg_ctl stop -s -m immediate -D "member$member"
		rm -r "$work/member$member"
	done
done
