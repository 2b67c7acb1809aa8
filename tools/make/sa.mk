$(BUILD)/bench/sa: $(call objects,tests/bench/sa.c) $(BUILD)/libsupport.a $(BUILD)/libengine.a
	$(LINK) $(LIBS)

## bench-sa: time the SA and multicast in process on FABRIC (a shape), and then beside OpenSM on ibsim
.PHONY: bench-sa
bench-sa: $(BUILD)/bench/sa
	$< "$(FABRIC)"
	@$(MAKE) --no-print-directory bench BENCH_FLAGS="--parts width --managers opensm-tuned policysm"
