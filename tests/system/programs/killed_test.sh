#!/bin/bash
# One end of a busy connection is killed. The other must be told, and must not hang.

# shellcheck source=tests/system/programs/programs.sh
source "$TESTS/programs/programs.sh"

# kill_rping VICTIM SURVIVOR
kill_rping() {
	local rping=(stdbuf -oL "${run[@]}" rping -a 127.0.0.1 -V)

	start server "${rping[@]}" -s
	wait_rdma 7174
	start client "${rping[@]}" -c -v
	wait_until grep -q 'rdma-ping-100: ' client.log
	stop "$1" KILL
	wait_until grep -q "^$2 DISCONNECT EVENT" "$2.log"
	# rping may be left waiting for a message, with no work of its own that could fail.
	has_ended "${PID[$2]}" || kill "${PID[$2]}" || true
	finish "$2" any 2>/dev/null
}

test_client_is_disconnected() {
	kill_rping server client
}

test_server_is_disconnected() {
	kill_rping client server
}

test_writes_to_a_killed_server_fail() {
	local port perftest

	port=$(free_port)
	perftest=(stdbuf -oL "${run[@]}" ib_write_bw -F -p "$port" --qp-timeout 12 -n 100000000 --noPeak)
	start server "${perftest[@]}"
	wait_tcp "$port"
	start client "${perftest[@]}" 127.0.0.1
	wait_until grep -q '#bytes' client.log
	stop server KILL
	finish client any
	expect_match client.log 'Failed status 12:'
}

run_cases_on_both_paths
