# shellcheck shell=bash
# qperf. Each of its tests lasts a second, and ends with a signal that must interrupt a wait.
# short: signal

# shellcheck source=tests/conformance/host.sh
source "$CONFORMANCE/host.sh"

need qperf

readonly rc_tests=(rc_lat rc_bw rc_bi_bw rc_rdma_{read,write}_{lat,bw} rc_rdma_write_poll_lat
	{rc_{fetch_add,compare_swap}_mr,ver_rc_{fetch_add,compare_swap}})

# qperf_test TEST OPTION...: the payload is what qperf says that its two ends have received.
qperf_test() {
	local before payload moved

	before=$(bytes_moved)
	expect_status 0 "${run[@]}" qperf "$address" --time 1 --unify_units --unify_nodes --verbose_more_stat "${@:2}" "$1"
	expect_no_match out.log 'failed|mismatch|error'
	expect_equal "$(<err.log)" ''
	payload=$(awk '$1 ~ /recv_bytes$/ { sum += $3 } END { printf "%.0f", sum }' out.log)
	moved=$(($(bytes_moved) - before))
	echo "$DEVICE: qperf $*: received $payload bytes, and $moved went through nohca"
	((payload > 0 && moved >= payload)) || fail "$1 did not use nohca"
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

run_cases
