# Each target installs what it needs. Tools and benchmark data are kept outside the clone.
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ebbway
export TOOLS := $(CACHE)/tools
export PATH := $(PATH):$(HOME)/.cargo/bin:$(TOOLS)/rust/bin:$(TOOLS)/kubernetes/bin
SHELL := bash
TARGET := $(or $(CARGO_TARGET_DIR),target)
EBBWAY := $(TARGET)/release/ebbway
MAVEN := mvn --batch-mode --quiet --file e2e/peers/pom.xml
CRDGEN := cargo run --locked --quiet --package ebbway-crds --features crdgen --

.PHONY: build demo test lint test-kubernetes crds bench
.NOTPARALLEL:

build:
	@scripts/provide rust
	cargo build --locked --release

demo: build
	@mkdir -p $(TARGET)/demo
	$(EBBWAY) simulate --vehicles 5000 --duration 6h --fences $(TARGET)/demo/cities.geojson --output $(TARGET)/demo/cars.csv
	$(EBBWAY) run examples/fleet.yaml --input cars=$(TARGET)/demo/cars.csv --fences $(TARGET)/demo/cities.geojson >$(TARGET)/demo/events.jsonl
	tail -n 3 $(TARGET)/demo/events.jsonl

test: lint
	@scripts/provide redis kafka
	cargo test --locked --workspace
	@if [[ $$CI ]] || command -v micromamba kube-apiserver >/dev/null; then $(MAKE) --no-print-directory test-kubernetes; \
	else echo "skipped: the test against a Kubernetes API server, which needs micromamba to install one"; fi

test-kubernetes:
	@scripts/provide rust kubernetes
	cargo test --locked --workspace --test kubernetes -- --ignored

lint:
	@scripts/provide rust java shellcheck
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --all-features -- --deny warnings
	shellcheck .ci/run scripts/*
	$(MAVEN) compile checkstyle:check
	@rm -rf $(TARGET)/crds && mkdir -p $(TARGET)/crds
	$(CRDGEN) $(TARGET)/crds
	@diff --recursive crds/generated $(TARGET)/crds || { echo "the CRDs are stale: run make crds"; exit 1; }

crds:
	@scripts/provide rust
	$(CRDGEN) crds/generated

bench: build
	@scripts/provide java redis kafka
	$(MAVEN) compile dependency:copy-dependencies
	$(TARGET)/release/ebbway-bench --data $(CACHE)/bench $(BENCH)
