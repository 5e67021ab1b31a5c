# shellcheck shell=bash
# UCX on its verbs transports.
# short: roce

# shellcheck source=tests/conformance/host.sh
source "$CONFORMANCE/host.sh"
# shellcheck source=tests/conformance/ucx.sh
source "$CONFORMANCE/ucx.sh"

need ucx_perftest

test_rc_on_roce() {
	on_device roce ucx_protocols rc_verbs,ud_verbs
}

test_ud_alone_on_roce() {
	on_device roce ucx_protocols ud_verbs
}

test_rdmacm_on_roce() {
	on_device roce ucx_connections
}

test_transport_layer() {
	on_device roce ucx_transports
}

run_cases
