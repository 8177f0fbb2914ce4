# What building and testing tornado-console needs, beyond packages.sh.
# shellcheck shell=bash

want_console() {
	want pkg-config command -v pkg-config
	want libpq-dev pkg-config --exists libpq
	want libmicrohttpd-dev pkg-config --exists libmicrohttpd
	want nodejs command -v node
	want_programs npm
}

# Debian's psycopg is for Debian's Python, which need not be the first on the PATH.
want_console_tests() {
	want_console
	if [[ ${TORNADO_BROWSER:-} == firefox ]]; then
		want firefox-esr command -v "${FIREFOX:-firefox-esr}"
	else
		want chromium command -v "${CHROMIUM:-chromium}"
	fi
	want fonts-dejavu-core test -d /usr/share/fonts/truetype/dejavu
	want python3-psycopg "${PYTHON:-/usr/bin/python3}" -c 'import psycopg'
}
