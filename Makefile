# `make` builds the two programs. BUILD names another output directory, and SANITIZE=1 adds ASan and UBSan.
BUILD ?= build
VERSION := 0.1.0
ifeq ($(origin CC),default)
CC := gcc
endif

ifeq ($(shell echo __clang__ | $(CC) -E -P - 2>/dev/null),__clang__)
ifneq ($(shell test "$$($(CC) -dumpversion | cut -d. -f1)" -ge 16 && echo ok),ok)
$(error policysm is C23 and needs GCC 16 or later, but $(CC) is $(shell $(CC) -dumpversion); name another with CC=)
endif
endif

CFLAGS ?= -O2 -g
LANGUAGE := -std=gnu23 -D_GNU_SOURCE -DPCRE2_CODE_UNIT_WIDTH=8 -DVERSION='"$(VERSION)"' -Isrc -Itools -Itests --embed-dir=.
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wvla -Wmissing-prototypes
SANITIZERS := $(if $(SANITIZE),-fsanitize=address$(shell echo ,)undefined -fno-sanitize-recover=all)
LIBS := -Wl,--as-needed -libumad -libmad -lyaml -lpcre2-8 -ljansson -lnettle -lm -pthread
LINK = mkdir -p $(@D) && $(CC) $(CFLAGS) $(SANITIZERS) $(LDFLAGS) -o $@ $^

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
ENGINE := $(filter-out %/main.c,$(wildcard src/*/*.c))
COMMAND := $(filter-out %/main.c,$(wildcard tools/policysm/*.c tools/policysm/*/*.c))
SUPPORT := $(wildcard tests/support/*.c tests/model/*.c)
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/*.c))
ARCHIVES := $(BUILD)/libcommand.a $(BUILD)/libengine.a

.PHONY: all unit clean
.SECONDARY:
all: $(BUILD)/bin/policysmd $(BUILD)/bin/policysm

$(BUILD)/obj/%.o: %.c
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

unit: $(UNIT_TESTS)
	@for test in $^; do $$test || exit; done

clean:
	rm -rf $(BUILD)

include $(wildcard tools/make/*.mk)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
