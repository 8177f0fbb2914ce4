EXTENSION = tornado
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" tornado.control)

MODULE_big = tornado
OBJS := $(patsubst %.c,%.o,$(filter-out src/console/%,$(sort $(wildcard src/*.c src/*/*.c src/operator/*/*.c src/query/*/*.c))))
OBJS += src/source/wrappers/table.o
# A released script never changes.  The update to the next version is made of sql/extension.
DATA = sql/tornado--0.1.0.sql
DATA_built = sql/tornado--0.1.0--$(EXTVERSION).sql
EXTRA_CLEAN = $(OBJS:.o=.d) .build $(wildcard tornado_*$(DLSUFFIX) src/*/wrappers/*.[od] src/net/clients/*.[od])

# "make installcheck" runs these against a running server that preloads tornado.
REGRESS = $(sort $(basename $(notdir $(filter-out sql/tornado--%,$(wildcard sql/*.sql)))))
REGRESS_OPTS = --encoding=UTF8 --no-locale
ISOLATION = $(sort $(basename $(notdir $(wildcard test/isolation/specs/*.spec))))
ISOLATION_OPTS = --encoding=UTF8 --no-locale --inputdir=test/isolation

# The server's own ICU if it has one, so that a process never holds two.
icu = $(if $(filter yes,$(with_icu)),$(1),$(shell pkg-config $(2) icu-uc 2>/dev/null))

PG_CPPFLAGS = -DTORNADO_VERSION=\"$(EXTVERSION)\" -Isrc -idirafter .build/include $(call icu,$(ICU_CFLAGS),--cflags)
PG_CFLAGS = -MMD -MP
SHLIB_LINK = $(filter -L%,$(call icu,$(ICU_LIBS),--libs)) -licuuc -lm

# Nothing here is worth inlining into a JIT-compiled query, and bitcode would need clang.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(wildcard $(shell $(PG_CONFIG) --pgxs 2>/dev/null))

ifdef PGXS
include $(PGXS)

ifeq ($(filter 15 16 17 18,$(MAJORVERSION)),)
$(warning Tornado supports PostgreSQL 15 to 18, but $(PG_CONFIG) is of $(MAJORVERSION))
endif

ifeq ($(MAJORVERSION),15)
override CFLAGS += -fvisibility=hidden -include src/base/exports.h
endif

# A packaged server may name a compiler, warnings and a header that only its packager had.
ifeq ($(shell command -v $(firstword $(CC))),)
CC = cc
endif
rejects = $(shell $(CC) -Werror -Wall $(1) -E -x c /dev/null >/dev/null 2>&1 || echo $(1))
override CFLAGS := $(filter-out \
	$(foreach flag,$(call rejects,$(filter -W%,$(CFLAGS))),$(call rejects,$(flag))),$(CFLAGS))
.build/include/xlocale.h:
	@mkdir -p $(@D) && touch $@

# A row passes many small functions in as many files, so they are optimised as a whole where the
# compiler can link that way.  LTO= makes a rebuild quicker.
ifeq ($(origin LTO),undefined)
LTO := $(shell echo 'int main(void) { return 0; }' | \
	$(CC) -Werror -flto=auto -fno-plt -x c - -o /dev/null >/dev/null 2>&1 && echo -flto=auto -fno-plt)
endif
override CFLAGS += $(LTO)

# PostgreSQL::Test::Cluster comes only with servers that were configured for TAP tests.
ifeq ($(enable_tap_tests),yes)
PROVE_TESTS = $(wildcard test/tap/*.pl)
PROVE_FLAGS = -I test/tap/lib
installcheck-tap:
	$(prove_installcheck)
endif

# The network wrappers are modules of their own, so that the core loads without their libraries.
# Those are built whose libraries are there; WRAPPERS="http" or WRAPPERS= says otherwise.
compiles = $(shell echo 'char fits[$(2) ? 1 : -1];' | \
	$(CC) $(CPPFLAGS) -include $(1) -fsyntax-only -x c - >/dev/null 2>&1 && echo $(3))
ifeq ($(origin WRAPPERS),undefined)
WRAPPERS := $(call compiles,curl/curl.h,LIBCURL_VERSION_NUM >= 0x074D00,http mqtt) \
	$(call compiles,librdkafka/rdkafka.h,RD_KAFKA_VERSION >= 0x01080000,kafka)
endif

# For each module: how the names of its sources begin, and what it is linked with.
all_wrappers = http mqtt kafka
http_sources = http transfer framing
http_libs = -lcurl
mqtt_sources = mqtt transfer
mqtt_libs = -lcurl
kafka_sources = kafka
kafka_libs = -lrdkafka

module_of = $(1:%=tornado_%$(DLSUFFIX))
objects_of = $(patsubst %.c,%.o,$(sort $(foreach wrapper,$(1),$(foreach name,$($(wrapper)_sources),\
	$(wildcard src/net/clients/$(name)*.c src/*/wrappers/$(name)*.c)))))
modules = $(call module_of,$(WRAPPERS))
module_objects = $(call objects_of,$(all_wrappers))

all: $(modules)
$(foreach wrapper,$(all_wrappers),$(eval $(call module_of,$(wrapper)): $(call objects_of,$(wrapper))))
$(call module_of,$(all_wrappers)): tornado_%$(DLSUFFIX):
	$(CC) $(CFLAGS) -pthread -o $@ $^ $(LDFLAGS) $(LDFLAGS_SL) $($*_libs) \
		$(if $(filter darwin,$(PORTNAME)),-bundle -undefined dynamic_lookup,-shared)

install: install-wrappers
install-wrappers: $(modules) installdirs
	$(if $(modules),$(INSTALL_SHLIB) $(modules) '$(DESTDIR)$(pkglibdir)/')
uninstall: uninstall-wrappers
uninstall-wrappers:
	rm -f $(all_wrappers:%='$(DESTDIR)$(pkglibdir)/tornado_%$(DLSUFFIX)')

$(DATA_built): $(sort $(wildcard sql/extension/*.sql))
	cat $^ > $@

# Objects that were built for another server, or with other flags, are stale.
$(OBJS) $(module_objects): .build/flags
.build/flags: FORCE | .build/include/xlocale.h
	@echo '$(subst ','\'',$(VERSION) $(CC) $(CPPFLAGS) $(CFLAGS))' > $@.new
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

# What "make lint" asks for: an object exists only if its source passed.
.build/lint/%.o: %.c .clang-tidy .build/flags
	@mkdir -p $(@D)
	clang-tidy --quiet --extra-arg=-fno-caret-diagnostics $< -- -Wall -isystem $(includedir_server) $(CPPFLAGS)
	$(CC) $(CFLAGS) $(CPPFLAGS) -fno-lto -Werror -c -o $@ $<

-include $(OBJS:.o=.d) $(module_objects:.o=.d)
-include $(wildcard .build/lint/*/*.d .build/lint/*/*/*.d .build/lint/*/*/*/*.d)
else
all install installcheck:
	@echo "$(PG_CONFIG) names no PostgreSQL server with development files." >&2
	@echo "Install them (Debian: postgresql-server-dev-NN), or set PG_CONFIG." >&2
	@exit 1
endif

# These install what they lack, and run on a throwaway server.  Each script says how to use it.
test:
	@bash test/run $(TESTS)
demo:
	@bash test/demo/run
console:
	@bash test/console/run $(OPTIONS)
bench:
	@bash test/bench/run $(BENCH)
fuzz:
	@bash test/fuzz/run $(TARGETS)
soak:
	@TORNADO_SOAK=$(or $(TIME),600) bash test/run test/tap/soak.pl
sanitize:
	@bash test/sanitize $(TESTS)
assert:
	@bash test/assert $(TESTS)
lint:
	@bash test/lint $(FILES)

dist:
	@bash src/package/dist.sh
deb:
	@bash src/package/deb.sh

.PHONY: FORCE installcheck-tap install-wrappers uninstall-wrappers
.PHONY: test demo console bench fuzz soak sanitize assert lint dist deb
