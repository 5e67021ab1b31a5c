#!/bin/bash
# Ping works within 3 s of a port being ACTIVE again. It wants a machine that is not overloaded.
# shellcheck source=tests/system/ipoib/lib.sh
source "$TESTS/ipoib/lib.sh"

RECOVERY_LIMIT_MS=3000

test_a_cable_pulled_for_15_s_under_opensm() {
	local mode

	for mode in connected datagram; do
		new_subnet opensm
		bring_up a --mode $mode
		bring_up b --mode $mode
		reaches a 10.7.0.2
		start_inside from_a a ping -nq -i 0.2 -c 60000 10.7.0.2
		start_inside from_b b ping -nq -i 0.2 -c 60000 10.7.0.1
		nohca link --fabric "$fabric" b down
		wait_until link_is b NO-CARRIER
		sleep 15
		! answers a 10.7.0.2 || fail "a ping crossed a pulled cable"
		nohca link --fabric "$fabric" b up
		wait_until is_in_state b ACTIVE
		slowest_ms=0
		expect_recovery
		echo "$mode: $slowest_ms ms"
		stop from_a
		stop from_b
		take_down a b
		stop opensm KILL
	done
}

test_100_quick_flaps() {
	local mode

	for mode in connected datagram; do
		slowest_ms=0
		flap_many $mode 100
		echo "$mode: $slowest_ms ms at most"
	done
}

run_cases
