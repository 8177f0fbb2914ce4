#!/bin/bash
# deb.sh [FOLDER]: builds the Debian packages of the extension and the console, into .build/deb.
#
#   make deb
#   make deb PG_CONFIG=/usr/lib/postgresql/17/bin/pg_config    for that version
#   make deb DEB_BUILD_PROFILES=pkg.tornado.noconsole          without the console, and so without npm
#
# They are built from the archive of dist.sh, with the folder debian moved to its top.
set -euo pipefail
folder=$(realpath -m "${1:-.build/deb}")
cd "$(dirname "$0")/../.."
# shellcheck source=test/lib/packages.sh
source test/lib/packages.sh
# shellcheck source=test/lib/console.sh
source test/lib/console.sh

command -v dpkg >/dev/null || fail "make deb needs Debian or Ubuntu."
want_programs unzip
want debhelper command -v dh
if [[ ${DEB_BUILD_PROFILES:-} != *pkg.tornado.noconsole* ]]; then
	want_console
	want_programs help2man
fi
install_prerequisites
need_debians_server "make deb"
want postgresql-server-dev-all command -v pg_buildext
install_missing

umask 022
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
bash src/package/dist.sh "$scratch" >/dev/null
cd "$scratch"
unzip -q tornado-*.zip
cd tornado-*/
mv src/package/debian .

export PG_SUPPORTED_VERSIONS=$major
unset MAKEFLAGS MAKELEVEL
pg_buildext updatecontrol
# What the build needs was looked for above, and need not be from a package: Node.js often is not.
dpkg-buildpackage --build=binary --no-sign --no-pre-clean --no-check-builddeps

mkdir -p "$folder"
rm -f "$folder"/*tornado*.{deb,ddeb,changes,buildinfo}
mv "$scratch"/*.{*deb,changes,buildinfo} "$folder"
ls "$folder"/*.deb
