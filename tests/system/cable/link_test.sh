#!/bin/bash
# nohca link, on each kind of device.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

kinds=(roce iwarp ib)

# scene KIND lose|outlast CLIENT_NODE PULLED_NODE: the server is on node b.
scene() {
	local run=(nohca run --fabric "$1" --device "$1")

	echo "$*"
	start server "${run[@]}" --node b --address 127.0.0.3 cable_scene serve
	nohca wait --fabric "$1" --device "$1" --timeout "$PATIENCE" 7600
	expect_status 0 "${run[@]}" --node "$3" cable_scene "$2" 127.0.0.3 "$3" "$4"
	[[ $2 == lose ]] || wait_until grep -q '^message c after write b$' server.log
	stop server
}

test_sends_run_out_of_retries() {
	for kind in "${kinds[@]}"; do
		scene "$kind" lose a a
		scene "$kind" lose a b
	done
	scene roce lose b b
}

test_a_connection_outlasts_a_short_cut() {
	for kind in "${kinds[@]}"; do
		scene "$kind" outlast a a
	done
}

test_nobody_connects_until_the_cable_is_back() {
	for kind in "${kinds[@]}"; do
		local fabric=(--fabric "$kind-fast" --device "$kind")
		local client=(nohca run "${fabric[@]}" --node a rdma_client -s 127.0.0.3)

		start server nohca run "${fabric[@]}" --speedup 50 --node b --address 127.0.0.3 \
			rdma_server
		nohca wait "${fabric[@]}" --timeout "$PATIENCE" 7471
		nohca link "${fabric[@]}" b down
		expect_status 0 nohca status "${fabric[@]}" --node b
		expect_match out.log 'cable: +pulled'
		expect_status 0 nohca run "${fabric[@]}" --node b cat \
			/sys/class/infiniband/nohca0/ports/1/state
		expect_match out.log DOWN
		expect_status 255 "${client[@]}"
		expect_match err.log 'Connection timed out|No route to host|rdma_create_ep: Invalid'
		nohca link "${fabric[@]}" b up
		expect_status 0 "${client[@]}"
		finish server
	done
}

test_mistakes_are_named() {
	expect_status 125 nohca link a
	expect_match err.log "takes a node and 'down' or 'up'"
	expect_status 125 nohca link a sideways
	expect_match err.log "not 'sideways'"
	expect_status 125 nohca link --fabric none a down
	expect_match err.log 'fabric none is not running'
	expect_status 125 nohca run --private nohca link nobody down
	expect_match err.log 'has no node nobody'
}

run_cases
