# tornado-console, one program with its page inside.  It needs libpq, libmicrohttpd and, to be built,
# Node.js and npm.
#
#   make -C src/console                   builds .build/console/tornado-console
#   make -C src/console install           into $(PREFIX)/bin

PREFIX ?= /usr/local
CFLAGS ?= -g -O2

top := ../..
out := $(top)/.build/console
version := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(top)/tornado.control)
sources := $(wildcard *.c)
objects := $(sources:%.c=$(out)/%.o) $(out)/assets.o
packages := node_modules/.package-lock.json
tools := $(CURDIR)/node_modules/.bin

override CPPFLAGS += -I. -D_DEFAULT_SOURCE -DVERSION='"$(version)"' \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags libpq libmicrohttpd))
override CFLAGS += -std=c11 -pthread -Wall -Wmissing-prototypes -Wdeclaration-after-statement
override LDLIBS += $(shell pkg-config --libs libpq libmicrohttpd)

$(out)/tornado-console: $(objects)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(out)/%.o: %.c $(wildcard *.h)
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(out)/assets.o: $(out)/assets.c assets.h
	$(CC) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(out)/assets.c: build.js $(wildcard page/*) $(packages)
	@mkdir -p $(@D)
	node build.js $@

$(packages): package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund --loglevel=error >/dev/null

# Each test becomes a program that prints TAP; frames.ts and hooks.ts are benchmarks.
tests: $(out)/tornado-console $(packages)
	$(tools)/esbuild --bundle --platform=node --packages=external --log-level=warning \
		--banner:js='#!/usr/bin/env node' --outdir=$(out)/tests --out-extension:.js=.cjs \
		$(top)/test/console/*.test.ts $(top)/test/console/frames.ts $(top)/test/console/hooks.ts
	chmod +x $(out)/tests/*

lint: $(packages)
	echo $(sources) | tr " " "\n" | \
		xargs -I{} clang-tidy --quiet --extra-arg=-fno-caret-diagnostics {} -- -Wall $(CPPFLAGS)
	$(CC) $(CPPFLAGS) $(CFLAGS) -Werror -fsyntax-only $(sources)
	$(tools)/tsc
	cd $(top) && $(tools)/eslint --config src/console/eslint.config.js src/console test/console
	$(tools)/prettier --config package.json --log-level warn --check *.js page $(top)/test/console/*.ts \
		$(top)/test/console/page

install: $(out)/tornado-console
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 $< '$(DESTDIR)$(PREFIX)/bin'

.PHONY: tests lint install
.DELETE_ON_ERROR:
