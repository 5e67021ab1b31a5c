#!/bin/bash
# As many nodes as there are automatic addresses, and one more.
# shellcheck source=tests/system/cli/lib.sh
source "$TESTS/cli/lib.sh"

address_of() {
	query ".nodes[] | select(.name == \"$1\") | .gids[1]"
}

test_automatic_addresses_run_out_after_253() {
	local host

	hold owner --node owner
	for host in {2..254}; do
		hold "n$host" --node "n$host"
	done
	expect_equal "$(address_of n254)" 127.0.0.254
	refused 'no 127.0.0.x is free for node more: give it an --address' nohca run --node more true
	pair rdma 7174 nohca run --node n254 rping -s -a 127.0.0.254 -C 3 -V --- \
		nohca run --node given --address 127.0.1.2 rping -c -a 127.0.0.254 -C 3 -V

	stop n100
	hold more --node more
	expect_equal "$(address_of more)" 127.0.0.100
	for host in owner more n{2..99} n{101..254}; do
		stop "$host"
	done
	# So many nodes' files of sysfs can take a busy disk a minute to remove.
	PATIENCE=$((5 * PATIENCE)) wait_idle
}

run_cases
