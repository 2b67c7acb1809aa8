PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
SBINDIR ?= $(PREFIX)/sbin
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
DOCDIR ?= $(DATADIR)/doc/policysm
TEST_PACKAGES += dpkg-dev

# Each is SOURCE:DESTINATION.
PROGRAMS = $(BUILD)/bin/policysm:$(BINDIR)/policysm $(BUILD)/bin/policysmd:$(SBINDIR)/policysmd
DATA = $(foreach page,$(wildcard man/*.[1-8]),$(page):$(DATADIR)/man/man$(subst .,,$(suffix $(page)))/$(notdir $(page))) \
	$(foreach file,$(wildcard policy/* schemas/*),$(file):$(DATADIR)/policysm/$(file)) \
	$(foreach file,LICENSE $(wildcard *.md) $(shell find docs examples -type f),$(file):$(DOCDIR)/$(file)) \
	tools/package/policysm.bash:$(DATADIR)/bash-completion/completions/policysm
UNIT = $(DESTDIR)$(UNITDIR)/policysmd@.service

.PHONY: install uninstall dist deb
## install: copy the programs, manual, unit and examples under PREFIX (/usr/local), within DESTDIR; starts nothing
install: all
	@set -e; umask 022; \
	for pair in $(PROGRAMS); do install -D -m 755 $${pair%%:*} "$(DESTDIR)$${pair#*:}"; done; \
	for pair in $(DATA); do install -D -m 644 $${pair%%:*} "$(DESTDIR)$${pair#*:}"; done; \
	sed -e 's|@BINDIR@|$(BINDIR)|' -e 's|@SBINDIR@|$(SBINDIR)|' tools/package/policysmd@.service.in | \
		install -D -m 644 /dev/stdin "$(UNIT)"
	@echo "Installed under $(DESTDIR)$(PREFIX)."

## uninstall: remove those again; policies and state stay
uninstall:
	@for pair in $(PROGRAMS) $(DATA); do rm -f "$(DESTDIR)$${pair#*:}"; done; rm -f "$(UNIT)"
	@find "$(DESTDIR)$(DATADIR)/policysm" "$(DESTDIR)$(DOCDIR)" -type d -empty -delete 2>/dev/null || true

## dist: pack the latest commit's sources as build/policysm-VERSION.tar.gz
dist:
	@mkdir -p $(BUILD)
	git archive --prefix=policysm-$(VERSION)/ --output=$(BUILD)/policysm-$(VERSION).tar.gz HEAD

## deb: build the Debian package, build/policysm_VERSION_ARCHITECTURE.deb
deb:
	@tools/make/install-packages $(LIBRARY_PACKAGES) dpkg-dev
	@rm -rf $(BUILD)/deb
	@$(MAKE) $(PARALLEL) --silent install DESTDIR=$(BUILD)/deb PREFIX=/usr >/dev/null
	@tools/package/make-deb $(BUILD)/deb $(VERSION) $(BUILD)
