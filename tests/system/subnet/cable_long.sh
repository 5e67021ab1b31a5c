#!/bin/bash
# A cable that is out for longer than the 10 s between OpenSM's sweeps.

# shellcheck source=tests/system/subnet/traffic.sh
source "$TESTS/subnet/traffic.sh"

# pull_for_15_seconds NODE
pull_for_15_seconds() {
	nohca link --fabric "$fabric" "$1" down
	sleep 15
	is_in_state "$1" DOWN
	nohca link --fabric "$fabric" "$1" up
	wait_until has_ports 3 ACTIVE
}

test_under_a_connection() {
	two_nodes opensm
	start_flow
	pull_for_15_seconds b
	expect_equal "$(port_of b lid)" "$lid_b"
	kill "${PID[client]}" "${PID[server]}" 2>/dev/null || true
	finish client any
	finish server any
	expect_new_connection
	close_subnet
}

# It has no trap to go by then, and finds out by sweeping.
test_of_opensm_itself() {
	two_nodes opensm
	pull_for_15_seconds sm
	expect_new_connection
	: >osm.log # where it has rightly complained
	close_subnet
}

run_cases
