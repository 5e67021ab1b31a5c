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

test_ib() {
	on_device ib ucx_protocols rc_verbs,ud_verbs
	on_device ib ucx_protocols ud_verbs
	on_device ib ucx_transports
	on_device ib ucx_connections
}

# Each adapter must carry at least a quarter of the bytes.
ucx_spreads() {
	local -x UCX_TLS=rc_verbs,ud_verbs UCX_MAX_RNDV_RAILS=2
	local size=1048576 carried bytes

	ucx_perftest_moves $size -t tag_bw
	mapfile -t carried < <(nohca status --device "$DEVICE" --json |
		jq '.nodes[0].adapters[].counters | .sent_bytes + .read_bytes')
	echo "by adapter: ${carried[*]}"
	expect_equal ${#carried[@]} 2
	for bytes in "${carried[@]}"; do
		((bytes >= size * ucx_rounds / 4)) || fail "an adapter carried only $bytes bytes"
	done
}

test_one_transfer_takes_two_adapters() {
	for kind in roce ib; do
		NODE_OPTIONS='--adapters 2' on_device $kind ucx_spreads
	done
}

test_late_timing() {
	local RUN_OPTIONS=--lazy

	on_device roce ucx_protocols rc_verbs,ud_verbs
	on_device roce ucx_protocols ud_verbs
	on_device roce ucx_transports
	on_device roce ucx_connections
}

# Its registration cache lets memory go before it deregisters, on purpose.
test_the_checker_finds_nothing() {
	RUN_OPTIONS=--check on_device roce ucx_protocols rc_verbs,ud_verbs
	UCX_IB_REG_METHODS=direct RUN_OPTIONS=--check on_device roce ucx_protocols rc_verbs,ud_verbs
}

run_cases
