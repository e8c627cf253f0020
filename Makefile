# Tools and build products live outside the checkout.
export SLIPWAY_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/slipway
export CARGO_TARGET_DIR ?= $(SLIPWAY_CACHE)/target
export SLIPWAY_TOOLS := $(SLIPWAY_CACHE)/tools
export PATH := $(SLIPWAY_TOOLS)/main/bin:$(PATH)

BIN := $(CARGO_TARGET_DIR)/debug
RELEASE := $(CARGO_TARGET_DIR)/release/slipway
CLIPPY := $(CURDIR)/scripts/clippy
PLATFORM := linux_$(if $(filter aarch64,$(shell uname -m)),arm64,amd64)

.PHONY: demo check test test-extended soak peers fuzz bench acceptance lint docs dist lab build release tools services

# Builds a Talos cluster in the lab, replaces its workers and destroys it.
demo: tools build
	@"$(BIN)/slipway-lab" run -- scripts/demo "$(BIN)/slipway"

# The lint, and every test that needs no real server.
check: export RUSTC_WORKSPACE_WRAPPER := $(CLIPPY)
check: lint
	scripts/test serverless

# Those tests, and each provider's main paths on real servers.
test: services
	scripts/test main

# The other tests on real servers, which tests/extended.txt lists.
test-extended: services
	scripts/test extended

# Every test, with every case of the sweeps and the larger clusters.
soak: services
	scripts/test soak

# Switches to and from the other providers' own binaries. PEER_BPG, PEER_TELMATE, PEER_SIDEROLABS and
# PEER_OPENSTACK hold their paths; the tests of one that is not given show as ignored.
peers: $(if $(PEER_OPENSTACK),services,tools)
	scripts/test main peers

fuzz:
	scripts/fuzz $(ONLY)

# Only the providers are measured, so the lab around them needs no release build. It takes the
# variables of `peers` too.
bench: services release
	cargo bench --locked --profile dev --bench measures -- "$(RELEASE)" $(ONLY)

# Makes and destroys a few things on your own servers; see docs/proxmox.md, docs/openstack.md and docs/contributing/acceptance-talos.md.
NAMED_SERVERS = $(if $(PROXMOX_VE_ENDPOINT),proxmox) $(if $(OS_AUTH_URL)$(OS_CLOUD),openstack) $(if $(SLIPWAY_TALOS_NODES),talos)
acceptance: tools
	@$(if $(strip $(NAMED_SERVERS)),,$(error set PROXMOX_VE_ENDPOINT, OS_AUTH_URL, OS_CLOUD or SLIPWAY_TALOS_NODES))
	cargo test --locked $(NAMED_SERVERS:%=--test %) -- --ignored --nocapture acceptance::on_your_own

# Clippy runs as the compiler, so that the tests need no second build.
lint: tools
	cargo fmt --all --check
	RUSTC_WORKSPACE_WRAPPER="$(CLIPPY)" cargo build --locked --workspace --features slipway-fuzz/targets \
		--lib --bins --tests --examples --bench measures
	git grep --untracked -lE '^#(!/.*\b| shellcheck shell=)(ba)?sh$$' -- ':!*.rs' ':!*.md' ':!*.tf*' | xargs shellcheck
	"$(SLIPWAY_TOOLS)/python/bin/ruff" format --check --no-cache
	"$(SLIPWAY_TOOLS)/python/bin/ruff" check --no-cache
	"$(SLIPWAY_TOOLS)/python/bin/mypy" --cache-dir "$(SLIPWAY_CACHE)/mypy"
	"$(SLIPWAY_TOOLS)/release/bin/actionlint" .github/workflows/*.yml
	"$(SLIPWAY_TOOLS)/release/bin/cargo-deny" --locked --workspace check licenses sources

# Writes the reference pages and the schema snapshot again from the declarations.
docs: tools
	SLIPWAY_RECORD_SCHEMAS=1 cargo test --locked --test release -- no_argument_or_output_vanishes
	rm -rf docs/reference
	"$(BIN)/slipway" docs --dir docs/reference

# Packs a release for this machine's platform into dist/.
dist: tools release
	PATH="$$PATH:$(SLIPWAY_TOOLS)/release/bin" scripts/dist dist "$(PLATFORM)=$(RELEASE)"

# A shell in a lab, to rehearse your own HCL. As root, `WITH="--hosts --openstack"` adds those.
lab: $(if $(filter --hosts --openstack,$(WITH)),services,tools) build
	@PATH="$(BIN):$$PATH" "$(BIN)/slipway-lab" run $(WITH) -- $(or $(shell printenv SHELL),sh)

build:
	cargo build --locked --workspace

release:
	cargo build --locked --release --package slipway

tools:
	@scripts/setup >/dev/null

# The lab's hosts and its OpenStack. Without root on Debian, the tests that need them are ignored.
services: tools
	@if [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then scripts/setup-hosts && scripts/setup-openstack; fi
