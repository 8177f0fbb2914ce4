EXTENSION = tornado
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" tornado.control)

MODULE_big = tornado
OBJS := $(patsubst %.c,%.o,$(sort $(wildcard src/*.c src/*/*.c)))
DATA_built = sql/tornado--$(EXTVERSION).sql
EXTRA_CLEAN = $(OBJS:.o=.d)

PG_CPPFLAGS = -Isrc
PG_CFLAGS = -MMD -MP
SHLIB_LINK = -licuuc -lm

# Nothing here is worth inlining into a JIT-compiled query, and bitcode would need clang.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(DATA_built): $(sort $(wildcard sql/extension/*.sql))
	cat $^ > $@

-include $(OBJS:.o=.d)
