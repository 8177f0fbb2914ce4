# Consumers and table sinks, and then webhooks.
# shellcheck shell=bash

# shellcheck source=test/lib/console.sh
source test/lib/console.sh

run_sql -f test/bench/common.sql -f test/bench/deliver.psql

want_console
want_programs wrk
install_missing
build -C src/console tests
NODE_PATH=$PWD/src/console/node_modules SCALE=$SCALE node .build/console/tests/hooks.cjs
