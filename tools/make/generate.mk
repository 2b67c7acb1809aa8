GENERATOR := $(BUILD)/bin/generate
$(GENERATOR): $(call objects,$(wildcard tools/generate/*.c)) $(BUILD)/libengine.a
	$(LINK) $(LIBS)

# A test runs it, to see that the files are not stale.
e2e: $(GENERATOR)

.PHONY: generate
## generate: write schemas/policy.schema.json and the reference in man/policysm.yaml.5 from src/policy/keys.c
generate: $(GENERATOR)
	$(GENERATOR) schema >$(BUILD)/policy.schema.json
	$(GENERATOR) manual <man/policysm.yaml.5 >$(BUILD)/policysm.yaml.5
	cp $(BUILD)/policy.schema.json schemas/
	cp $(BUILD)/policysm.yaml.5 man/
