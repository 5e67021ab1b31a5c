# shellcheck shell=bash
# libfabric's fi_pingpong on each kind of endpoint.
# short: roce

# shellcheck source=tests/conformance/host.sh
source "$CONFORMANCE/host.sh"
# shellcheck source=tests/conformance/libfabric.sh
source "$CONFORMANCE/libfabric.sh"

need fi_pingpong

test_roce() {
	on_device roce libfabric_endpoints
}

test_ib() {
	on_device ib libfabric_endpoints
}

test_iwarp() {
	on_device iwarp libfabric_connected
}

test_the_checker_finds_nothing() {
	RUN_OPTIONS=--check on_device roce libfabric_endpoints
}

test_late_timing() {
	RUN_OPTIONS=--lazy on_device roce libfabric_endpoints
}

run_cases
