# The simulated fabric: what tools/lab runs beside our programs, and the demo and benchmark on it.
# All under $(LAB) is the same for every BUILD, and never sanitized.
LAB := build/lab
PYTHON ?= /usr/bin/python3
RUN_PYTHON = BUILD=$(BUILD) PYTHONPATH=tools $(PYTHON)
LAB_PACKAGES := $(LIBRARY_PACKAGES) ibsim-utils libumad2sim0 infiniband-diags python3

FABRIC ?= fattree3 24
RUNS ?= 3

.PHONY: demo bench lab lab-packages
## demo: install the Debian packages that it lacks, and run an example site on a simulated fabric
demo: lab-packages
	@echo "Building policysm."
	@$(MAKE) $(PARALLEL) --silent all $(LAB)/madtap.so
	@$(RUN_PYTHON) tools/demo.py

## bench: race OpenSM on ibsim; takes FABRIC (a shape or a topology file), RUNS, and BENCH_FLAGS (try --help)
bench: lab-packages
	@$(MAKE) $(PARALLEL) --silent all $(LAB)/madtap.so $(LAB)/floor $(LAB)/opensm
	@$(RUN_PYTHON) -m bench "$(FABRIC)" --runs $(RUNS) $(BENCH_FLAGS)

lab-packages:
	@tools/make/install-packages $(LAB_PACKAGES)

lab: $(LAB)/madtap.so $(LAB)/floor $(LAB)/opensm $(LAB)/prometheus

$(LAB)/madtap.so: tools/lab/madtap.c
$(LAB)/madtap.so: KIND := -shared -fPIC
$(LAB)/floor: tools/bench/floor.c
$(LAB)/madtap.so $(LAB)/floor:
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O2 $(KIND) -o $@ $< -libumad

# Installing these would start services, and OpenSM's would take over the machine's real fabric.
$(LAB)/opensm:
	tools/make/unpack $@ opensm libopensm9 libosmcomp5 libosmvendor5 libwrap0 libnsl2
$(LAB)/prometheus:
	tools/make/unpack $@ prometheus
