#!/bin/bash
# OpenSM with many nodes, and a full switch.

# shellcheck source=tests/system/subnet/lib.sh
source "$TESTS/subnet/lib.sh"

expect_all_known() {
	has_ports "$1" ACTIVE
	expect_equal "$(subnet_status '[.nodes[].ports[].lid] | unique | length')" "$1"
	check n2 ibnetdiscover
	expect_equal "$(grep -c '^Ca' out.log)" "$1"
	check n2 saquery -t 20000 -p
	expect_equal "$(grep -c '^PathRecord' out.log)" $((($1 + 1) ** 2))
}

test_128_nodes_before_opensm() {
	managed_subnet opensm n{1..128}
	expect_all_known 128
	close_subnet
}

# Each is a trap and a sweep, at first. OpenSM must not take the switch for a broken one.
test_128_nodes_after_opensm() {
	local number

	managed_subnet opensm n1
	for number in {2..16}; do
		keep_nodes "n$number"
		wait_until is_in_state "n$number" ACTIVE
	done
	keep_nodes n{17..128}
	wait_until has_ports 128 ACTIVE
	expect_all_known 128
	close_subnet
}

test_full_switch() {
	managed_subnet builtin n{1..254}
	expect_all_known 254
	expect_status 125 "${at[@]}" --node extra --address 127.0.1.1 true
	expect_match err.log 'no room for node extra: .* switch has 254 ports'
	close_subnet
}

run_cases
# On a disk, the files of so many nodes can take longer to remove than the harness allows.
wait_idle
