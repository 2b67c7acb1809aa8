# The simulated fabric: what tools/lab runs beside our programs, and the demo and benchmark on it.
# All under $(LAB) is the same for every BUILD, and never sanitized.
LAB := build/lab
PYTHON ?= /usr/bin/python3
RUN_PYTHON = BUILD=$(BUILD) PYTHONPATH=tools $(PYTHON)
LAB_PACKAGES := $(foreach library,$(LIBRARIES),$(lastword $(subst :, ,$(library)))) \
	ibsim-utils libumad2sim0 infiniband-diags python3

# A second make, so that it starts when the packages are in, and on every core unless told otherwise.
CORES = $(shell nproc)
PARALLEL = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(CORES))

.PHONY: lab
lab: $(LAB)/madtap.so $(LAB)/opensm $(LAB)/prometheus

$(LAB)/madtap.so: tools/lab/madtap.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O2 -shared -fPIC -o $@ $< -libumad

# Installing these would start services, and OpenSM's would take over the machine's real fabric.
$(LAB)/opensm:
	tools/make/unpack $@ opensm libopensm9 libosmcomp5 libosmvendor5 libwrap0 libnsl2
$(LAB)/prometheus:
	tools/make/unpack $@ prometheus
