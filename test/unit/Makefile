# Unit tests: each NAME_test.c is a program that prints TAP and needs no server.
#
#   make -C test/unit                 build and run them all
#   make -C test/unit TESTS=map       only map_test.c
#   make -C test/unit V=1             print each check
#   TORNADO_SEED=7 make -C test/unit  with other random numbers
#
# The linker takes from the lower layers only the functions that a test reaches, so a source file
# may also hold functions that need a server.

PG_CONFIG ?= pg_config
TESTS = $(patsubst %_test.c,%,$(wildcard *_test.c))
SANITIZE = -fsanitize=address,undefined -fno-sanitize-recover=all

top := ../..
out := $(top)/.build/unit-$(shell $(PG_CONFIG) | cksum | cut -d' ' -f1)
sources := $(wildcard $(patsubst %,$(top)/src/%/*.c,geo match partition text)) \
	$(top)/src/base/delta.c $(top)/src/fusion/crowd.c $(top)/src/fusion/bitmatrix.c \
	$(wildcard $(top)/src/source/wrappers/framing*.c) $(top)/src/net/clients/mqtt_packet.c
objects := $(sources:$(top)/src/%.c=$(out)/src/%.o)
programs := $(TESTS:%=$(out)/%_test)

CPPFLAGS := -D_GNU_SOURCE -DUSE_ASSERT_CHECKING -I$(top)/src -idirafter $(out) \
	-isystem $(shell $(PG_CONFIG) --includedir-server) $(shell pkg-config --cflags icu-uc 2>/dev/null)
CFLAGS = -g -O1 -Wall -Wmissing-prototypes -Wdeclaration-after-statement -fno-strict-aliasing -fwrapv \
	-fno-omit-frame-pointer -ffunction-sections -fdata-sections -MMD -MP $(SANITIZE) $(COPT)
server_library = $(firstword $(wildcard \
	$(shell $(PG_CONFIG) --pkglibdir)/$(1) $(shell $(PG_CONFIG) --libdir)/$(1)))
LDLIBS := $(call server_library,libpgcommon.a) $(call server_library,libpgport.a) \
	$(shell pkg-config --libs icu-uc 2>/dev/null || echo -licuuc) -lm

check: $(programs)
	prove $(if $(V),--verbose) --exec '' $(programs)

all: $(programs)

# Where the programs are.
folder:
	@echo $(abspath $(out))

$(out)/%_test: $(out)/%_test.o $(out)/unit.o $(out)/shim.o $(out)/lower.a
	$(CC) $(CFLAGS) -Wl,--gc-sections -o $@ $^ $(LDLIBS)

$(out)/lower.a: $(objects)
	@rm -f $@
	$(AR) qcs $@ $^

# A server that was built against an old C library asks for this header, but needs nothing from it.
$(out)/xlocale.h:
	@mkdir -p $(@D) && touch $@

$(out)/%.o: %.c | $(out)/xlocale.h
	$(CC) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(out)/src/%.o: $(top)/src/%.c | $(out)/xlocale.h
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

-include $(wildcard $(out)/*.d $(out)/src/*/*.d $(out)/src/*/*/*.d)

.PHONY: check all folder
.SECONDARY:
