# The console's frame rate in a browser, with 10,000 markers that each move once a second.
# shellcheck shell=bash

# shellcheck source=test/lib/console.sh
source test/lib/console.sh

want_console_tests
install_missing
build -C src/console tests
NODE_PATH=$PWD/src/console/node_modules SCALE=$SCALE node .build/console/tests/frames.cjs
