#!/bin/bash
# A manager that changes P_Keys, the subnet's prefix or the LMC under running programs.

# shellcheck source=tests/system/subnet/traffic.sh
source "$TESTS/subnet/traffic.sh"

watch_b() {
	start watch "${at[@]}" --node b stdbuf -oL ibv_asyncwatch
	wait_until grep -q 'async event FD' watch.log
}

test_a_connection_ends_with_its_partition() {
	open_subnet none
	at+=(--speedup 20)
	keep_nodes sm
	keep_nodes a b
	address_b=$(subnet_status '.nodes[] | select(.name == "b") | .address')
	echo 'Default=0x7fff : ALL=full;' >partitions
	start_opensm sm -P partitions
	watch_b
	start_flow
	echo 'Default=0x7fff : ALL=limited, SELF=full;' >partitions
	kill -HUP "${PID[opensm]}"
	wait_until grep -q IBV_EVENT_PKEY_CHANGE watch.log
	# Whichever end had the next request to make gets RETRY_EXC_ERR.
	wait_until grep -q 'failed status 12' client.log server.log
	kill "${PID[client]}" "${PID[server]}" 2>/dev/null || true
	finish client any 2>/dev/null
	finish server any 2>/dev/null
	stop watch
	close_subnet
}

test_a_listener_outlasts_a_new_prefix_and_lmc() {
	local port

	two_nodes opensm
	watch_b
	start early "${at[@]}" --node b ucmatose -p 7000 -b "$address_b"
	wait_rdma 7000
	stop opensm KILL
	echo 'subnet_prefix 0xfec0000000000007' >opensm.conf
	rm -r "$fabric"
	start_opensm sm -F opensm.conf --lmc 2 --reassign_lids
	wait_until grep -q IBV_EVENT_GID_CHANGE watch.log
	wait_until grep -q IBV_EVENT_LID_CHANGE watch.log
	stop watch

	check b ibv_devinfo -v
	expect_match out.log 'port_lmc:\s+0x02$'
	expect_match out.log 'GID\[ +0\]:\s+fec0:0000:0000:0007:'
	[[ $(subnet_status '.nodes[] | select(.name == "b") | .gids[0]') == fec0::7:* ]] ||
		fail "the status has the old GID"
	check a smpquery nodedesc $(($(port_of b lid) + 3))
	expect_match out.log 'b nohca0$'
	on a ucmatose -p 7000 -s "$address_b" >late.log
	finish early
	port=$(free_port)
	across tcp "$port" ibv_ud_pingpong -p "$port" -n 10 -g 0 --- 127.0.0.1
	expect_match client.log 'remote address: .* GID fec0::7:'
	close_subnet
}

run_cases
