#!/bin/bash
# Two private fabrics use one port at the same time, and neither sees the other.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

# Listens, and holds the port until the other side listens too. The message size tells them apart.
# shellcheck disable=SC2016 # for the inner shell
readonly SIDE='
	source "$TESTS/harness/lib.sh"
	start "server$1" rping -s -a 127.0.0.1 -S "$1" -C 3 -v
	wait_rdma 7174
	touch "listening$1"
	wait_until test -e go
	rping -c -a 127.0.0.1 -S "$1" -C 3 -V
	finish "server$1"
'

test_same_port_at_once() {
	local size

	for size in 40 80; do
		start "side$size" nohca run --private -- bash -c "$SIDE" side "$size"
	done
	wait_until test -e listening40 -a -e listening80
	expect_status 255 nohca run -- rping -c -a 127.0.0.1 -C 1
	expect_match err.log 'RDMA_CM_EVENT_REJECTED, error 8'
	touch go
	for size in 40 80; do
		finish "side$size"
		expect_equal "$(grep -Ec "^server ping data: .{$((size - 1))}$" "server$size.log")" 3
	done
}

run_cases
