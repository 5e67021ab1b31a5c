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

test_iwarp() {
	on_device iwarp libfabric_connected
}

run_cases
