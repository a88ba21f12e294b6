# Each target installs what it needs. Tools and benchmark data are kept outside the clone.
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ebbway
export TOOLS := $(CACHE)/tools
export PATH := $(TOOLS)/node/bin:$(PATH):$(HOME)/.cargo/bin:$(TOOLS)/kubernetes/bin:$(TOOLS)/helm/bin:$(TOOLS)/kind/bin:/usr/sbin
SHELL := bash
TARGET := $(or $(CARGO_TARGET_DIR),target)
EBBWAY := $(TARGET)/release/ebbway
MAVEN := mvn --batch-mode --quiet --file e2e/peers/pom.xml

.PHONY: build dist demo test lint e2e edge test-arm faults fuzz generate samples bench
.NOTPARALLEL:

build:
	@scripts/provide rust node
	cargo build --locked --release

dist: build
	name=$$($(EBBWAY) --version | tr ' ' -)-$$(uname -m) && tar --create --gzip --owner=0 --group=0 --transform "s,^,$$name/," \
		--file $(TARGET)/$$name.tar.gz LICENSE README.md docs examples --directory $(TARGET)/release ebbway && echo $(TARGET)/$$name.tar.gz

demo: build
	$(EBBWAY) demo

test: lint
	@scripts/provide redis kafka postgres archive devices
	@rm -rf $(TARGET)/generated && $(MAKE) --no-print-directory generate INTO=$(TARGET)/generated
	@for folder in crds/generated docs/reference; do \
	diff --recursive $$folder $(TARGET)/generated/$$folder || { echo "$$folder is stale: run make generate"; exit 1; }; done
	cargo test --locked --workspace --no-fail-fast
	@$(MAKE) --no-print-directory test-arm ARCHITECTURES=aarch64
	@if [[ $$CI ]] || { type micromamba && { [[ $$EUID == 0 ]] || docker info; }; } &>/dev/null; \
	then $(MAKE) --no-print-directory e2e PROFILE=dev; \
	else echo "skipped: make e2e, which needs micromamba, and either Docker or root"; fi

# E2E=hundred measures the operator with 100 topologies.
PROFILE ?= release
E2E ?= --skip hundred
e2e:
	@scripts/provide rust node java redis kafka postgres
	cargo build --locked --workspace --profile $(PROFILE)
	cargo test --locked --workspace --test cluster --no-run
	e2e/clusters/run $(TARGET)/$(PROFILE:dev=debug) \
		cargo test --frozen --workspace --test cluster -- --ignored --nocapture --test-threads 1 $(E2E)

ARCHITECTURES ?= aarch64 armv7
edge:
	@scripts/provide rust
	scripts/build-edge $(ARCHITECTURES)

test-arm: edge
	@scripts/provide node java kafka devices qemu
	cargo test --locked --workspace --test agent -- --ignored $(ARCHITECTURES)

lint:
	@scripts/provide rust node browser java shellcheck helm
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --features ebbway-crds/crdgen -- --deny warnings
	npm --prefix workers/console run --silent lint
	shellcheck .ci/run scripts/* e2e/clusters/*
	helm lint --strict --quiet helm --set tryout.enabled=true
	$(MAVEN) compile checkstyle:check

# The mixes, and then the scenarios that other suites have.
faults:
	@scripts/provide rust node java redis kafka postgres archive devices
	cargo test --locked --workspace --no-run
	cargo test --locked --workspace --test faults -- --include-ignored --nocapture --test-threads 2
	cargo test --locked --workspace --lib --test workers --test agent -- refusals:: wrong_clocks reconnects a_day_offline spool

FUZZ_SECONDS ?= 300
HOST = $(shell rustc --print host-tuple)
COVERAGE := -Cpasses=sancov-module $(addprefix -Cllvm-args=-sanitizer-coverage-,level=4 inline-8bit-counters pc-table trace-compares)
FUZZ ?= jt808 spool state spec sql records fences
# Shown what is compared, the fuzzer forges the spool's checksums, which no damage does.
fuzz:
	@scripts/provide rust
	RUSTFLAGS="$(COVERAGE)" cargo build --locked --target $(HOST) --target-dir $(TARGET)/fuzz --package ebbway-fuzz --example fuzz
	for name in $(FUZZ); do mkdir -p $(CACHE)/fuzz/$$name && FUZZ=$$name CORPUS=$(CACHE)/fuzz/$$name $(TARGET)/fuzz/$(HOST)/debug/examples/fuzz \
		-use_cmp=$$([[ $$name == spool ]] && echo 0 || echo 1) -max_total_time=$(FUZZ_SECONDS) \
		-timeout=10 -rss_limit_mb=1024 -artifact_prefix=$(CACHE)/fuzz/$$name- $(CACHE)/fuzz/$$name || exit; done

# The CRDs and the reference.
INTO ?= .
generate:
	@scripts/provide rust node
	@mkdir -p $(INTO)/crds/generated $(INTO)/docs/reference
	cargo test --locked --workspace --no-run --quiet
	cargo run --locked --quiet --package ebbway-crds --features crdgen -- $(INTO)
	scripts/describe-commands $(TARGET)/debug >$(INTO)/docs/reference/commands.md

# After a stored format has changed.
samples:
	@scripts/provide rust node java redis kafka postgres devices
	cargo test --locked --workspace --test workers --test agent -- --ignored stored::add_samples

bench: build
	@scripts/provide java redis kafka postgres devices
	scripts/build-edge $$(uname -m)
	$(MAVEN) compile dependency:copy-dependencies
	$(TARGET)/release/ebbway-bench --data $(CACHE)/bench $(BENCH)
