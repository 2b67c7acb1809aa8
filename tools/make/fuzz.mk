FUZZ_SECONDS ?= 60
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_BUILD := $(BUILD)/fuzz
ENGINE_FABRIC ?= fattree3 56

.PHONY: fuzz bench-engine
## fuzz: run each of FUZZ_TARGETS (all of tests/fuzz) for FUZZ_SECONDS under libFuzzer, ASan and UBSan
fuzz:
	@tools/make/install-packages clang-22 libclang-rt-22-dev libcmocka-dev
	@$(MAKE) $(PARALLEL) --silent CC=clang-22 SANITIZE=1 CFLAGS="-O1 -g -fsanitize=fuzzer-no-link" \
		BUILD=$(FUZZ_BUILD) $(FUZZ_TARGETS:%=$(FUZZ_BUILD)/fuzzers/%.run)

$(BUILD)/fuzzers/%: $(BUILD)/obj/tests/fuzz/%.o $(BUILD)/libsupport.a $(ARCHIVES)
	$(LINK) -fsanitize=fuzzer $(LIBS) -lcmocka

# What a run learns stays under the build directory for the next. A failing input is left beside the log.
$(BUILD)/fuzzers/%.run: $(BUILD)/fuzzers/%
	@mkdir -p $<.corpus
	@$< -max_total_time=$(FUZZ_SECONDS) -timeout=30 -artifact_prefix=$<- $<.corpus $(wildcard tests/fuzz/$*/) \
		>$<.log 2>&1 || { tail -n 60 $<.log; exit 1; }
	@echo "$*: $$(tail -n 1 $<.log)"

$(BUILD)/bench/engine: $(call objects,tests/bench/engine.c) $(BUILD)/libsupport.a $(BUILD)/libengine.a
	$(LINK) $(LIBS)

## bench-engine: run the whole engine on the model of ENGINE_FABRIC, and report its longest call for each event
bench-engine: $(BUILD)/bench/engine
	$< "$(ENGINE_FABRIC)"
