TEST_PACKAGES += $(LAB_PACKAGES) libcmocka-dev graphviz python3-pytest python3-pytest-xdist python3-jsonschema python3-yaml
# End-to-end tests mostly wait, so twice as many run as there are cores. A file's tests may share a fabric.
PYTEST_FLAGS ?= --numprocesses=$(shell expr 2 \* $(CORES)) --dist=loadfile

.PHONY: test test-packages unit e2e
## test: install the Debian packages that the tests lack, and run them all; with SANITIZE=1, under ASan and UBSan
test: test-packages
	@$(MAKE) $(PARALLEL) --silent --output-sync=target e2e unit
	@echo "All tests passed."

test-packages:
	@tools/make/install-packages $(TEST_PACKAGES)

## unit: run the cmocka programs
unit: $(UNIT_TESTS:=.run)
$(BUILD)/tests/%.run: $(BUILD)/tests/%
	@$< >$<.log 2>&1 || { cat $<.log; exit 1; }
	@echo "$*:" $$(sed -n 's/^\[  PASSED  \] \([0-9]*\).*/\1/p' $<.log | awk '{ n += $$1 } END { print n }') passed

## e2e: run the end-to-end tests, or those that PYTEST_FLAGS names
e2e: all lab
	$(RUN_PYTHON) -m pytest -q $(PYTEST_FLAGS)
