#!/bin/bash
# librdmacm's example programs.

# shellcheck source=tests/system/programs/programs.sh
source "$TESTS/programs/programs.sh"

# rping_pair ADDRESS BYTES
rping_pair() {
	local rping=("${run[@]}" rping -a "$1" -S "$2" -C 10 -V -v)

	pair rdma 7174 "${rping[@]}" -s --- "${rping[@]}" -c
	expect_equal "$(grep -c '^ping data: rdma-ping-' client.log)" 10
	expect_match server.log '^server ping data: rdma-ping-9: '
}

test_rping() {
	rping_pair 127.0.0.1 64
	rping_pair 127.0.0.1 60000
	rping_pair ::1 3501
}

test_ucmatose() {
	both rdma 7471 ucmatose -c 10 --- -s 127.0.0.1
	expect_both '^data transfers complete'
	expect_both '^return status 0'
}

test_udaddy() {
	both rdma 7174 udaddy --- -s 127.0.0.1
	expect_both '^data transfers complete'
	expect_both '^return status 0'
}

# Datagrams are not repeated, so the receiver must have joined before the sender starts.
test_mckey() {
	local mckey=("${run[@]}" mckey -m 239.1.1.1 -b 127.0.0.1)

	start server stdbuf -oL "${mckey[@]}"
	wait_until grep -q 'joined dgid' server.log
	start client "${mckey[@]}" -s
	finish client
	finish server
	expect_both '^data transfers complete'
	expect_both '^return status 0'
}

test_cmtime() {
	start server "${run[@]}" cmtime
	wait_rdma 7471
	start client "${run[@]}" cmtime -s 127.0.0.1 -c 50
	finish client
	stop server
	expect_match client.log '^(connect|cm connect) +: +[0-9.]+'
	expect_no_match client.log 'failure|error'
}

test_rdma_server_and_client() {
	pair rdma 7471 "${run[@]}" rdma_server --- "${run[@]}" rdma_client -s 127.0.0.1
	expect_match server.log '^rdma_server: end 0$'
	expect_match client.log '^rdma_client: end 0$'
}

run_cases_on_both_paths
