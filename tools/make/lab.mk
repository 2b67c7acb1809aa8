# What tools/lab runs beside our programs. It is the same for every BUILD, and never sanitized.
LAB := build/lab
PYTHON ?= /usr/bin/python3

.PHONY: lab e2e
lab: $(LAB)/madtap.so $(LAB)/opensm $(LAB)/prometheus

$(LAB)/madtap.so: tools/lab/madtap.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O2 -shared -fPIC -o $@ $< -libumad

# Installing these would start services, and OpenSM's would take over the machine's real fabric.
$(LAB)/opensm:
	tools/make/unpack $@ opensm libopensm9 libosmcomp5 libosmvendor5 libwrap0 libnsl2
$(LAB)/prometheus:
	tools/make/unpack $@ prometheus

e2e: all lab
	BUILD=$(BUILD) $(PYTHON) -m pytest -q $(PYTEST_FLAGS)
