# A thin front for CMake. CONTRIBUTING.md describes the targets.

BUILD ?= build
JOBS ?= $(shell nproc)
export CMAKE_GENERATOR ?= Ninja

define build_with
	@cmake -S . -B $(BUILD) --log-level=WARNING $(1) $(CMAKE_FLAGS) >/dev/null
	@cmake --build $(BUILD) --parallel $(JOBS)
endef
# The product alone needs no test library. A folder that already builds the tests goes on doing so.
PRODUCT_ONLY = $(if $(wildcard $(BUILD)/CMakeCache.txt),,-DNOHCA_TESTS=OFF)

.PHONY: all demo test test-long interop bench lint format clean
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
	@scripts/setup build demo test conformance
	$(call build_with,-DNOHCA_TESTS=ON)
	@tests/conformance/run $(BUILD) $(if $(SHORT),--short) '$(ONLY)'

bench:
	@scripts/setup build demo test interop bench
	$(call build_with,-DNOHCA_TESTS=ON)
	@bench/run $(BUILD) $(ONLY)

lint:
	@scripts/setup build test lint
	$(call build_with,-DNOHCA_TESTS=ON)
	@scripts/lint $(BUILD)

format:
	@scripts/setup lint
	@scripts/lint --format

clean:
	rm -rf $(BUILD)
