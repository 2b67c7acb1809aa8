# `make` builds the two programs, and `make help` lists the other targets, which are in tools/make/.
# BUILD names another output directory, and SANITIZE=1 adds ASan and UBSan.
BUILD ?= $(if $(SANITIZE),build/asan,build)
VERSION := 0.1.0
ifeq ($(origin CC),default)
CC := gcc
endif

ifeq ($(shell echo __clang__ | $(CC) -E -P - 2>/dev/null),__clang__)
ifneq ($(shell test "$$($(CC) -dumpversion | cut -d. -f1)" -ge 16 && echo ok),ok)
$(error policysm is C23 and needs GCC 16 or later, but $(CC) is $(shell $(CC) -dumpversion); name another with CC=)
endif
endif

HARDENING := -D_FORTIFY_SOURCE=3 -fstack-protector-strong -fstack-clash-protection -fPIE
CFLAGS ?= $(if $(SANITIZE),-O1 -g,-O2 -g $(HARDENING))
LDFLAGS ?= $(if $(findstring -fPIE,$(CFLAGS)),-pie) -Wl,-z,relro,-z,now
LANGUAGE := -std=gnu23 -D_GNU_SOURCE -DPCRE2_CODE_UNIT_WIDTH=8 -DVERSION='"$(VERSION)"' -Isrc -Itools -Itests --embed-dir=.
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wvla -Wmissing-prototypes
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)
LIBS := -Wl,--as-needed -libumad -libmad -lyaml -lpcre2-8 -ljansson -lnettle -lm -pthread
# A header of each library, and the Debian package that has it.
LIBRARIES := infiniband/umad.h:libibumad-dev infiniband/mad.h:libibmad-dev infiniband/sa.h:libibverbs-dev \
	yaml.h:libyaml-dev pcre2.h:libpcre2-dev jansson.h:libjansson-dev uthash.h:uthash-dev nettle/sha2.h:nettle-dev
LIBRARY_PACKAGES := $(foreach library,$(LIBRARIES),$(lastword $(subst :, ,$(library))))
LINK = mkdir -p $(@D) && $(CC) $(CFLAGS) $(SANITIZERS) $(LDFLAGS) -o $@ $^

# A target that installs packages goes on in a second make, which uses every core unless told otherwise.
CORES = $(shell nproc)
PARALLEL = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(CORES))

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
ENGINE := $(filter-out %/main.c,$(wildcard src/*/*.c))
COMMAND := $(filter-out %/main.c,$(wildcard tools/policysm/*.c tools/policysm/*/*.c))
SUPPORT := $(wildcard tests/support/*.c tests/model/*.c)
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/*.c))
ARCHIVES := $(BUILD)/libcommand.a $(BUILD)/libengine.a

.PHONY: all clean help
.SECONDARY:
.DELETE_ON_ERROR:
all: $(BUILD)/bin/policysmd $(BUILD)/bin/policysm

$(BUILD)/obj/libraries-found:
	@missing=$$(for library in $(LIBRARIES); do \
		$(CC) $(LANGUAGE) $(CPPFLAGS) -E -include $${library%:*} -xc /dev/null >/dev/null 2>&1 || echo $${library#*:}; \
	done); \
	test -z "$$missing" || { echo "Libraries are missing. On Debian: sudo apt-get install" $$missing >&2; exit 1; }
	@mkdir -p $(@D) && touch $@

$(BUILD)/obj/%.o: %.c | $(BUILD)/obj/libraries-found
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(SANITIZERS) -MMD -MP -c -o $@ $<

$(BUILD)/libengine.a: $(call objects,$(ENGINE))
$(BUILD)/libcommand.a: $(call objects,$(COMMAND))
$(BUILD)/libsupport.a: $(call objects,$(SUPPORT))
$(BUILD)/%.a:
	@mkdir -p $(@D) && rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/bin/policysmd: $(call objects,src/daemon/main.c) $(BUILD)/libengine.a
	$(LINK) $(LIBS)
$(BUILD)/bin/policysm: $(call objects,tools/policysm/main.c) $(ARCHIVES)
	$(LINK) $(LIBS)
$(BUILD)/tests/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/libsupport.a $(ARCHIVES)
	$(LINK) $(LIBS) -lcmocka

## clean: remove what was built
clean:
	rm -rf $(BUILD)

help:
	@sed -n 's/^## /make /p' Makefile tools/make/*.mk

include $(wildcard tools/make/*.mk)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
