# A throwaway PostgreSQL with Tornado in it, which is gone when the script ends.
#
# PostgreSQL finds its extensions relative to its programs.  So a copy of the programs, beside links
# to the rest, is an installation that Tornado can be added to without touching the real one.
# shellcheck shell=bash

# shellcheck source=test/lib/packages.sh
source test/lib/packages.sh

# Nothing here may reach a server that the environment names.
for variable in $(compgen -e | grep '^PG[A-Z]'); do
	unset "$variable"
done

build() {
	make -s --no-print-directory -j"$(getconf _NPROCESSORS_ONLN)" PG_CONFIG="$PG_CONFIG" "$@"
}

# PostgreSQL refuses to run as root, who therefore becomes nobody.
exec_unprivileged() {
	if ((EUID == 0)); then
		exec setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@"
	fi
	exec "$@"
}

# Run a command in $work.
as_server_user() (
	cd "$work" || exit
	exec_unprivileged env HOME="$work" TMPDIR="$scratch/tmp" "$@"
)

# Copy files of the project into $work, since the server's user may be unable to reach them here.
bring() {
	cp -R "$@" "$work"
	((EUID != 0)) || chown -R nobody "$work"
}

# Also stops the servers that an interrupted TAP test left behind.
remove_scratch() {
	local pid_file

	while read -r pid_file; do
		as_server_user pg_ctl stop -s -m immediate -D "${pid_file%/*}" 2>/dev/null || true
	done < <(find "$work" -name postmaster.pid)
	rm -rf "$scratch"
}

make_scratch() {
	local parent=${TMPDIR:-/tmp}

	# Root's own folder may be closed to others, and a socket's path must be short.
	(exec_unprivileged test -x "$parent") || parent=/tmp
	((${#parent} < 50)) || parent=/tmp
	scratch=$(mktemp -d "$parent/tornado-XXXXXX")
	work=$scratch/work
	mkdir -m 700 "$work" "$scratch/tmp"
	trap remove_scratch EXIT
	trap 'exit 130' INT TERM HUP
	if ((EUID == 0)); then
		chmod 755 "$scratch"
		chown nobody "$work" "$scratch/tmp"
	fi
}

# A copy of conda's programs still looks in the original folders, and must be told about the others.
# TAP tests add the file TEMP_CONFIG to the settings of their servers.
point_at() {
	local root=$1

	export TEMP_CONFIG=$scratch/private.conf
	install -m 644 /dev/null "$TEMP_CONFIG"
	[[ $(pg_config --pkglibdir) == "$("$PG_CONFIG" --pkglibdir)" ]] || return 0
	[[ $(pg_config --version) != 'PostgreSQL 1'[5-7]* ]] ||
		fail "The server of $PG_CONFIG cannot load an extension from outside its own folders." \
			"Choose another with PG_CONFIG, or use make install and make installcheck."
	cat >"$TEMP_CONFIG" <<-END
		dynamic_library_path = '$root$(pg_config --pkglibdir)'
		extension_control_path = '$root$(pg_config --sharedir)'
	END
}

# Have the server, and no other program, start with the libraries in SERVER_PRELOAD.  It goes by the
# script's name, which pg_ctl restart then runs.
preload_into() {
	mv "$1" "$1.real"
	# shellcheck disable=SC2016
	printf '#!/bin/bash\nLD_PRELOAD="%s $LD_PRELOAD" exec -a "$0" "%s" "$@"\n' "$SERVER_PRELOAD" "$1.real" >"$1"
	chmod 755 "$1"
}

# copy_server ROOT: a copy of the server, without Tornado, for "make install DESTDIR=ROOT".
copy_server() {
	local root=$1 bindir folder

	bindir=$("$PG_CONFIG" --bindir)
	for folder in "$("$PG_CONFIG" --pkglibdir)" "$("$PG_CONFIG" --sharedir)"; do
		mkdir -p "$root$folder"
		cp -RsL "$folder/." "$root$folder" 2>/dev/null || true # dangling links do no harm
	done
	find "$root" -type l -name 'tornado*' -delete
	mkdir -p "$root$bindir"
	cp "$bindir"/{postgres,psql,pgbench,pg_*,*db} "$root$bindir"
}

# Build Tornado, install it in a private copy of the server, and put that first on the PATH.
install_privately() {
	local root bindir

	echo "Building Tornado for $("$PG_CONFIG" --version)"
	build all
	make_scratch
	root=$scratch/root
	bindir=$("$PG_CONFIG" --bindir)
	(
		umask 022
		copy_server "$root"
		build install DESTDIR="$root"
		[[ ! ${SERVER_PRELOAD:-} ]] || preload_into "$root$bindir/postgres"
	)
	PATH=$root$bindir:$PATH
	point_at "$root"
	as_server_user test -r "$("$PG_CONFIG" --sharedir)/postgres.bki" ||
		fail "The server runs as nobody, who cannot read $("$PG_CONFIG" --sharedir)."
}

# After install_privately: build version 0.1.0 from git, for another copy of the server.  That copy's
# prefix is exported as TORNADO_RELEASED, and the version's tests are in $work/released.
install_released() {
	local commit=e901fe4 source=.build/released root=$scratch/released

	if [[ -s $TEMP_CONFIG ]] || ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
		echo "Version 0.1.0 is not built: that needs git's history, and a server that can be copied."
		return
	fi
	echo "Building version 0.1.0"
	mkdir -p "$source" "$scratch/tmp/released"
	[[ -f $source/Makefile ]] || git archive "$commit" | tar -x -C "$source"
	(
		umask 022
		copy_server "$root"
		# On a server with assertions, one of its files lacks this header.
		build -C "$source" install DESTDIR="$root" COPT="-O0 -include postgres.h -include miscadmin.h" WRAPPERS=
	)
	git archive "$commit" sql expected test | tar -x -C "$scratch/tmp/released"
	bring "$scratch/tmp/released"
	TORNADO_RELEASED=$(dirname "$root$("$PG_CONFIG" --bindir)")
	export TORNADO_RELEASED
}

# start_server [SETTING...]: afterwards psql connects to it, by a socket that only its user can reach.
start_server() {
	local locale=C.UTF-8

	locale -a | grep -i '^C\.utf-\?8$' >/dev/null || locale=C
	export PGHOST=$work PGPORT=5432 PGUSER=postgres PGDATABASE=postgres LC_ALL=$locale
	as_server_user initdb -D data -U postgres -A trust -E UTF8 --no-sync >/dev/null
	printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$work'" \
		"shared_preload_libraries = tornado" "max_worker_processes = 32" "timezone = UTC" \
		"jit = off" "include '$TEMP_CONFIG'" "$@" >>"$work/data/postgresql.conf"
	as_server_user pg_ctl start -s -w -D data -l server.log || fail "$(cat "$work/server.log")"
}
