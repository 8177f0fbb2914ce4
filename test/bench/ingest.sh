# The same posts through COPY, as NDJSON over HTTP without and with a "select", and from Kafka.
# shellcheck shell=bash disable=SC2154

want_programs kcat
install_missing

# The mock cluster makes topics of four partitions, and keeps 5 MB of each.
fill_topics() {
	local batch

	for ((batch = 1; batch <= batches; batch++)); do
		kcat -P -b "$brokers" -t "posts$(((batch - 1) / 8))" -p $(((batch - 1) % 4)) -l "$work/lines-$batch.tsv"
	done
}

# A subshell, so that the servers end whatever happens.
(
	batches=$(awk -v scale="$SCALE" 'BEGIN { print scale < 0.01 ? 1 : int(100 * scale) }')
	exec {cluster}< <(exec kcat -C -b localhost -t unused -X test.mock.num.brokers=1 2>&1)
	servers=$!
	exec {web}< <(exec perl test/bench/serve.pl "$work/lines-%d.tsv" "$batches")
	# shellcheck disable=SC2064
	trap "kill $servers $!" EXIT
	read -r port <&"$web"
	brokers=$(grep -m1 -o 'replaced with .*' <&"$cluster" | cut -d' ' -f3)

	echo "ingest: posts of twelve words, from a source to a stream"
	run_sql -v batches="$batches" -f test/bench/common.sql -f test/bench/posts.psql -f test/bench/ingest_data.psql
	fill_topics
	run_sql -v batches="$batches" -v url="http://127.0.0.1:$port" -v brokers="$brokers" -f test/bench/ingest.psql
)
