# Finds a PostgreSQL with PostGIS, and installs the Debian or Ubuntu packages that are missing.
# shellcheck shell=bash

missing=()

fail() {
	printf '%s\n' "$@" >&2
	exit 1
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		fail "There is no sudo. As root, run: apt-get install ${missing[*]:-postgresql postgis}"
	fi
}

update_package_lists() {
	[[ ${lists_updated:-} ]] || as_root apt-get update -qq || true
	lists_updated=yes
}

# want PACKAGE COMMAND...: the package is missing if the command fails.
want() {
	"${@:2}" >/dev/null 2>&1 || missing+=("$1")
}

# Each of these programs comes in a package of its own name.
want_programs() {
	local program
	for program; do
		want "$program" command -v "$program"
	done
}

install_missing() {
	local output service no_cluster=/etc/postgresql-common/createcluster.d/tornado-no-cluster.conf

	((${#missing[@]})) || return 0
	command -v apt-get >/dev/null ||
		fail "Please install these (by their names in Debian): ${missing[*]}"
	echo "Installing the missing packages, which may take a few minutes: ${missing[*]}"
	update_package_lists

	# Left to itself, a server's package would create a cluster and start it.
	# shellcheck disable=SC2016
	output=$(as_root bash -c '
		trap "rm -f $0" EXIT
		mkdir -p "${0%/*}" && echo "create_main_cluster = false" >"$0" &&
			DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
				apt-get install -y -qq --no-install-recommends "$@" 2>&1' \
		"$no_cluster" "${missing[@]}") || fail "$output" "Could not install: ${missing[*]}"
	# The tests start servers of their own, and want no service left running.
	for service in mosquitto pgbouncer; do
		[[ " ${missing[*]} " != *" $service "* ]] ||
			as_root systemctl disable --now "$service" >/dev/null 2>&1 || true
	done
	missing=()
}

# unpack_program PROGRAM PACKAGE...: have it on the PATH or in .build/programs, from the first of these
# packages that is on offer.  Installing the package would start a service that listens on the network.
unpack_program() {
	local program=$1 folder=.build/programs package

	! command -v "$program" >/dev/null && [[ ! -x $folder/$program ]] || return 0
	command -v apt-get >/dev/null || fail "Please put $program on the PATH."
	echo "Fetching $program"
	mkdir -p "$folder"
	for _ in 1 2; do # the second time with fresh lists
		for package in "${@:2}"; do
			if (cd "$folder" && apt-get download -qq "$package" 2>/dev/null); then
				dpkg-deb --fsys-tarfile "$folder/${package}"_*.deb |
					tar -x -C "$folder" --strip-components=3 "./usr/bin/$program"
				rm "$folder/${package}"_*.deb
				return
			fi
		done
		update_package_lists
	done
	fail "Could not fetch $program.  Please put it on the PATH."
}

newest_on_offer() {
	apt-cache search --names-only '^postgresql-1[5-8]-postgis-3$' | cut -d- -f2 | sort -n | tail -1
}

# The server on the PATH, else one that Debian has installed, else one that it could install.
choose_server() {
	local config major

	for config in "$(command -v pg_config)" /usr/lib/postgresql/{18,17,16,15}/bin/pg_config; do
		if [[ $("$config" --version 2>/dev/null) == 'PostgreSQL 1'[5-8]* ]]; then
			PG_CONFIG=$("$config" --bindir)/pg_config
			return
		fi
	done
	command -v apt-get >/dev/null ||
		fail "Please install PostgreSQL 15 to 18 with its development files and pg_trgm," \
			"PostGIS 3, ICU's development files, a C compiler, and Perl with IPC::Run." \
			"Then put pg_config on the PATH, or set PG_CONFIG."
	if [[ ! $(newest_on_offer) ]]; then
		echo "Looking for packages of PostgreSQL and PostGIS"
		update_package_lists
	fi
	major=$(newest_on_offer)
	[[ $major ]] ||
		fail "No package source of this machine has PostgreSQL 15 to 18 with PostGIS." \
			"Add the PostgreSQL project's apt repository, or set PG_CONFIG."
	PG_CONFIG=/usr/lib/postgresql/$major/bin/pg_config
}

# Set PG_CONFIG, and install what building needs, along with all that was wanted so far.
install_prerequisites() {
	local major extension

	[[ ${PG_CONFIG:-} ]] || choose_server
	if [[ $PG_CONFIG =~ ^/usr/lib/postgresql/([0-9]+)/ ]]; then
		major=${BASH_REMATCH[1]}
		want "postgresql-$major" test -x "/usr/lib/postgresql/$major/bin/postgres"
		want "postgresql-server-dev-$major" test -f "/usr/include/postgresql/$major/server/postgres.h"
		want "postgresql-$major-postgis-3" test -f "/usr/share/postgresql/$major/extension/postgis.control"
	fi
	want gcc command -v cc
	if command -v dpkg >/dev/null; then
		want libc6-dev test -f /usr/include/stdio.h
		want libicu-dev test -f /usr/include/unicode/uchar.h
		want libcurl4-openssl-dev command -v curl-config
		want librdkafka-dev test -f /usr/include/librdkafka/rdkafka.h
	fi
	install_missing

	command -v "$PG_CONFIG" >/dev/null || fail "PG_CONFIG is $PG_CONFIG, which is no program."
	for extension in postgis pg_trgm; do
		[[ -f $("$PG_CONFIG" --sharedir)/extension/$extension.control ]] ||
			fail "Please install the extension $extension for the server of $PG_CONFIG."
	done
	export PG_CONFIG
}

# need_debians_server WHO: after install_prerequisites.  Sets major to the server's version.
need_debians_server() {
	[[ $PG_CONFIG =~ ^/usr/lib/postgresql/([0-9]+)/ ]] ||
		fail "$1 needs a PostgreSQL from Debian's or Ubuntu's packages, which $PG_CONFIG is not."
	major=${BASH_REMATCH[1]}
}
