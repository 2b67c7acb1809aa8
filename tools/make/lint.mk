LINT_PACKAGES := clang-format-22 clang-tidy-22 shellcheck mypy libcmocka-dev
LAYERS := base wire policy topology state routing plan mcast sa sm report daemon
C_FILES = $(shell find src tools tests -name '*.[ch]')
SHELL_FILES = $(shell grep -rlIE '^(.!/bin/(ba)?sh|. shellcheck shell=)' .ci tools tests examples)
# Debian has no ruff, so without one on the PATH it comes from conda-forge.
RUFF := $(or $(shell command -v ruff),build/lab/ruff/bin/ruff)

.PHONY: lint lint-packages lint-quick tidy format
## lint: install the linters that are lacking, and run them
lint: lint-packages
	@$(MAKE) $(PARALLEL) --keep-going --output-sync=target lint-quick tidy

lint-packages:
	@tools/make/install-packages $(LAB_PACKAGES) $(LINT_PACKAGES)

lint-quick: $(RUFF)
	@clang-format-22 --dry-run --Werror $(C_FILES)
	@tools/make/check-imports $(LAYERS)
	@shellcheck $(SHELL_FILES)
	@$(RUFF) format --quiet --diff
	@$(RUFF) check --quiet
	@mypy --no-error-summary

# A file is read again only when it or a header has changed.
tidy: $(patsubst %,build/cache/tidy/%.ok,$(filter %.c,$(C_FILES)))
build/cache/tidy/%.ok: % .clang-tidy $(filter %.h,$(C_FILES))
	@clang-tidy-22 --quiet $< -- $(LANGUAGE)
	@mkdir -p $(@D) && touch $@

## format: lay out the C and Python sources
format: lint-packages $(RUFF)
	clang-format-22 -i $(C_FILES)
	$(RUFF) check --quiet --select I --fix
	$(RUFF) format --quiet

build/lab/ruff/bin/ruff:
	@command -v micromamba >/dev/null || { echo "Put ruff, or micromamba to fetch it with, on the PATH." >&2; exit 1; }
	micromamba create --quiet --yes --prefix "$$PWD/build/lab/ruff" --channel conda-forge ruff
