FABRICS ?= "fattree3 24" "torus 6 6 1 4" "torus 4 4 4 4" "dragonfly 8 4 4" "random 64 6 8 1"

$(BUILD)/bench/routes: $(call objects,tests/bench/routes.c) $(BUILD)/libsupport.a $(ARCHIVES)
	$(LINK) $(LIBS)

## bench-scale: time and judge routing in process, on FABRICS (shapes or topology files) and on 43,904 hosts
.PHONY: bench-scale
bench-scale: $(BUILD)/bench/routes
	$< $(FABRICS)
	$< --unaudited "fattree3 56"
