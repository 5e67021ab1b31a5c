# shellcheck shell=bash
# qperf. Each of its tests lasts a second, and ends with a signal that must interrupt a wait.
# short: signal

# shellcheck source=tests/conformance/host.sh
source "$CONFORMANCE/host.sh"

need qperf

readonly rc_tests=(rc_lat rc_bw rc_bi_bw rc_rdma_{read,write}_{lat,bw} rc_rdma_write_poll_lat
	{rc_{fetch_add,compare_swap}_mr,ver_rc_{fetch_add,compare_swap}})

# Counted where they arrive. With -cm1 qperf's server ends by destroying a QP that is NULL, and may
# crash before its last send has completed.
bytes_delivered() {
	nohca status --device "$DEVICE" --json |
		jq -e '[.nodes[].counters | .received_bytes + .served_bytes + .directly_placed_bytes] | add'
}

# qperf_test TEST OPTION...: the payload is what qperf counts as both sent and received. Either may be
# ahead when the time is up. In the tests that poll memory, each end then also counts the one-byte write
# that it was still waiting for.
qperf_test() {
	local before payload awaited=0

	[[ $1 != *_poll_lat ]] || awaited=1
	before=$(bytes_delivered)
	expect_status 0 "${run[@]}" qperf "$address" --time 1 --unify_units --unify_nodes --verbose_more_stat "${@:2}" "$1"
	expect_no_match out.log 'failed|mismatch|error'
	expect_equal "$(<err.log)" ''
	payload=$(awk -v awaited="$awaited" '$1 ~ /send_bytes$/ { sent += $3 }
		$1 ~ /recv_bytes$/ { got += $3 - awaited }
		END { printf "%.0f", sent < got ? sent : got }' out.log)
	echo "$DEVICE: qperf $*: counted $payload bytes"
	((payload > 0)) || fail "$1 moved nothing"
	(($(bytes_delivered) - before >= payload)) || fail "$1 did not move all that through nohca"
}

# qperf_tests OPTIONS TEST...
qperf_tests() {
	local name options

	read -ra options <<<"$1"
	start server "${run[@]}" qperf
	wait_tcp 19765
	for name in "${@:2}"; do
		qperf_test "$name" "${options[@]}"
	done
	stop server
}

test_a_signal_ends_a_wait() {
	on_device roce qperf_tests -cm1 rc_lat
}

test_rc_on_roce() {
	on_device roce qperf_tests -cm1 "${rc_tests[@]}"
}

test_rc_on_ib() {
	on_device ib qperf_tests '' "${rc_tests[@]}"
}

test_uc_and_ud_on_ib() {
	on_device ib qperf_tests '' uc_{lat,bw,bi_bw} uc_rdma_write_{lat,bw,poll_lat} ud_{lat,bw,bi_bw}
}

mistakes() {
	start server "${run[@]}" qperf
	wait_tcp 19765
	expect_status 3 nohca run --device ib --check -- qperf "$address" --time 1 rc_lat
	stop server
	expect_match err.log 'finding: .* ibv_dealloc_pd failed with EBUSY'
	expect_match err.log '^nohca: --check: 1 finding$'
}

test_the_checker_finds_its_mistake() {
	on_device ib mistakes
}

test_late_timing() {
	RUN_OPTIONS='--lazy --seed 1' on_device roce qperf_tests -cm1 "${rc_tests[@]}"
	RUN_OPTIONS='--lazy --seed 1' on_device ib qperf_tests '' uc_{lat,bw} ud_{lat,bw}
}

run_cases
