# A thin front for CMake. CONTRIBUTING.md describes the targets.

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
export CMAKE_GENERATOR ?= Ninja

configure_with = @cmake -S . -B $(BUILD) --log-level=WARNING $(1) $(CMAKE_FLAGS) >/dev/null
define build_with
	$(call configure_with,$(1))
	@cmake --build $(BUILD) --parallel $(JOBS)
endef
# The product alone needs no test library. A folder that already builds the tests goes on doing so.
PRODUCT_ONLY = $(if $(wildcard $(BUILD)/CMakeCache.txt),,-DNOHCA_TESTS=OFF)

.PHONY: all demo test test-long interop bench bench-plot lint format clean
.PHONY: install uninstall tarball deb test-install test-debian test-aarch64
.NOTPARALLEL:

all:
	@scripts/setup --check build
	$(call build_with,$(PRODUCT_ONLY))

demo:
	@scripts/setup build demo
	$(call build_with,$(PRODUCT_ONLY))
	@scripts/demo $(BUILD)

test:
	@scripts/setup build demo test
	$(call build_with,-DNOHCA_TESTS=ON)
	@cd $(BUILD) && ctest --parallel $(JOBS) --output-on-failure --no-tests=error $(if $(ONLY),-R '$(ONLY)')

test-long:
	@scripts/setup build demo test
	$(call build_with,-DNOHCA_TESTS=ON)
	@cd $(BUILD) && ctest --build-config long --label-regex long --output-on-failure --no-tests=error $(if $(ONLY),-R '$(ONLY)')

interop:
	@scripts/setup build demo test interop
	$(call build_with,-DNOHCA_TESTS=ON)
	@tests/interop/run $(BUILD) $(if $(SHORT),--short) '$(ONLY)'

.PHONY: conformance
conformance:
	@scripts/setup build demo test conformance $(if $(SHORT),,conformance-all)
	$(call build_with,-DNOHCA_TESTS=ON)
	@tests/conformance/run $(BUILD) $(if $(SHORT),--short) '$(ONLY)'

.PHONY: fuzz
fuzz: DURATION ?= 600
fuzz:
	@scripts/setup build test fuzz
	@CC=clang cmake -S . -B $(BUILD)-fuzz --log-level=WARNING \
		-DNOHCA_SANITIZE=address,undefined,fuzzer-no-link $(CMAKE_FLAGS) >/dev/null
	@cmake --build $(BUILD)-fuzz --parallel $(JOBS) --target fuzz_targets
	@tests/fuzz/run $(BUILD)-fuzz '$(DURATION)' '$(JOBS)' '$(ONLY)'

bench:
	@scripts/setup build demo test interop bench
	$(call build_with,-DNOHCA_TESTS=ON)
	@bench/run $(BUILD) $(ONLY)

.PHONY: stress soak
STRESS_TARGETS = nohca nohcad nohca_alias tool_supervise tool_stress

stress: DURATION ?= 30
stress:
	@scripts/setup build test
	$(call configure_with,-DNOHCA_TESTS=ON)
	@cmake --build $(BUILD) --parallel $(JOBS) --target $(STRESS_TARGETS)
	@tests/system/stress/run $(BUILD) stress '$(DURATION)' '$(SEED)'
	@cmake -S . -B $(BUILD)-tsan --log-level=WARNING $(CMAKE_FLAGS) -DNOHCA_SANITIZE=thread >/dev/null
	@cmake --build $(BUILD)-tsan --parallel $(JOBS) --target $(STRESS_TARGETS)
	@tests/system/stress/run $(BUILD)-tsan stress '$(DURATION)' '$(SEED)'

soak: DURATION ?= 1800
soak:
	@scripts/setup build test
	$(call configure_with,-DNOHCA_TESTS=ON)
	@cmake --build $(BUILD) --parallel $(JOBS) --target $(STRESS_TARGETS)
	@tests/system/stress/run $(BUILD) soak '$(DURATION)' '$(SEED)'

bench-plot:
	@scripts/setup build demo test bench
	$(call build_with,-DNOHCA_TESTS=ON)
	@bench/plot $(BUILD) docs/bandwidth.svg

# Make does not expand a leading tilde, and not every shell does after "PREFIX=".
prefix = $(if $(filter ~/%,$(firstword $(PREFIX))),$(subst ~/,$(HOME)/,$(PREFIX)),$(PREFIX))
INSTALLED = bin/nohca lib/nohca libexec/nohca share/doc/nohca share/man/man1/nohca.1 \
	share/bash-completion/completions/nohca

# A manifest that sudo had left would fail the user's next installation.
install: all
	@umask 022 && DESTDIR="$(DESTDIR)" cmake --install $(BUILD) --prefix "$(prefix)"
	@rm -f $(BUILD)/install_manifest.txt

uninstall:
	rm -rf $(foreach part,$(INSTALLED),"$(DESTDIR)$(prefix)/$(part)")

tarball: all
	@cd $(BUILD) && umask 022 && cpack -G TGZ

deb:
	@scripts/setup build package
	$(call build_with,$(PRODUCT_ONLY))
	@cd $(BUILD) && rm -f nohca_*.deb && umask 022 && cpack -G DEB

test-install:
	@scripts/setup build demo test package install
	$(call build_with,-DNOHCA_TESTS=ON)
	@TEST_LIMIT=3600 tests/system/harness/run $(BUILD) "$(CURDIR)/tests/install/clone_test.sh" "$(CURDIR)"

test-debian: deb
	@scripts/setup install debian
	@tests/install/debian $(BUILD)/nohca_*.deb '$(ONLY)'

test-aarch64:
	@scripts/setup build aarch64
	@tests/install/aarch64 $(BUILD)/aarch64 '$(ONLY)'

lint:
	@scripts/setup build test lint
	$(call configure_with,-DNOHCA_TESTS=ON)
	@scripts/lint $(BUILD)

format:
	@scripts/setup lint
	@scripts/lint --format

clean:
	rm -rf $(BUILD) $(BUILD)-fuzz $(BUILD)-tsan
