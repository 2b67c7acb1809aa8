$(BUILD)/bench/sa: $(call objects,tests/bench/sa.c) $(BUILD)/libsupport.a $(BUILD)/libengine.a
	$(LINK) $(LIBS)

## bench-sa: time the SA in process on FABRIC (a shape), and then each record type beside OpenSM on ibsim
.PHONY: bench-sa
bench-sa: $(BUILD)/bench/sa
	$< "$(FABRIC)"
	@$(MAKE) --no-print-directory bench BENCH_FLAGS="--parts records --managers opensm-tuned policysm"
