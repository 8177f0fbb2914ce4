# The experiments of the paper on dynamic source selection: 100 cameras and 1,000 moving objects, of
# which some are tracked.  Connecting to the cameras near those is compared with connecting to all.
# shellcheck shell=bash disable=SC2154

warm_up=3
duration=$(awk -v scale="$SCALE" 'BEGIN { print scale < 0.1 ? 3 : int(30 * scale) }')

sql() {
	psql -XAtq -F ' ' -v ON_ERROR_STOP=1 -c 'SET client_min_messages = warning' "${@/#/--command=}"
}

# The time, the CPU time, and the simulator's totals.
sample() {
	local totals socket

	exec {socket}<>"/dev/tcp/127.0.0.1/$port"
	printf 'GET /totals HTTP/1.1\r\n\r\n' >&"$socket"
	totals=$(head -4 <&"$socket" | tail -1)
	exec {socket}>&-
	echo "$EPOCHREALTIME $(server_cpu data || true) $totals"
}

# measure WAY TRACKED
measure() {
	local before after needed missed

	sql "CALL bench.start('$1', $2)"
	sleep "$warm_up"
	before=$(sample)
	sleep "$duration"
	after=$(sample)
	sleep 1.5 # for the frames of the last second
	sql 'CALL bench.stop()' "SELECT FROM tornado.sync('1 hour')" >/dev/null
	read -r needed missed < <(sql "SELECT * FROM bench.frames_missed($2, to_timestamp(${before%% *}),
		to_timestamp(${after%% *}))")
	echo "$before $after" | awk -v way="$1" -v tracked="$2" -v needed="$needed" -v missed="$missed" '{
		time = $5 - $1
		printf "  %7d  %-7s %11.1f %8.2f %9.1f %13d %7d\n", tracked, way,
			($7 - $3) / time, ($8 - $4) / time / 1e6, 100 * ($6 - $2) / time, needed, missed
	}'
	sql 'TRUNCATE positions, frames' "SELECT FROM tornado.sync('1 hour')" 'VACUUM' 'CHECKPOINT' >/dev/null
	((missed == 0)) || fail "Frames were missed."
}

# A subshell, so that the simulator ends whatever happens.
(
	exec {simulator}< <(exec perl test/bench/simulator.pl "$SEED")
	# shellcheck disable=SC2064
	trap "kill $!" EXIT
	read -r port <&"$simulator"
	echo "cameras: 100 of 10 frames a second, and 1,000 objects that report each second; $duration s a row"
	run_sql -v url="http://127.0.0.1:$port" -f test/bench/common.sql -f test/bench/cameras.psql
	echo "  tracked  cameras connections     MB/s  CPU in %  frames needed  missed"
	for tracked in 1 10 100; do
		measure near "$tracked"
		measure all "$tracked"
	done
)
