#!/bin/bash
# --netdev: whose it is, what it opens, and what is said when it cannot be had.

# shellcheck source=tests/system/wire/lib.sh
source "$TESTS/wire/lib.sh"

# refused REGEX OPTION...
refused() {
	expect_status 125 "${a[@]}" nohca run "${@:2}" true
	expect_match err.log "$1"
	expect_equal "$(wc -l <err.log)" 1
}

network_sockets() {
	ss -Hanutw | awk '{ print $1, $5 }' | sort | xargs
}

port_is_bound() {
	[[ $(network_sockets) == *:4791* ]]
}

test_an_unusable_interface_is_named() {
	refused "--netdev 'wire9': this network namespace has no such interface" --netdev wire9
	refused "--netdev 'wire0:1': .* no such interface" --netdev wire0:1
	refused "--netdev '': .* no such interface" --netdev ''
	refused '--address 10.9.0.7 is not an address of --netdev wire0$' --netdev wire0 --address 10.9.0.7
	ip link add tiny mtu 300 type veth peer name tiny2
	refused '--netdev tiny: its MTU is 300, and RoCE needs at least 344' --netdev tiny
	ip link delete tiny
}

test_the_interface_belongs_to_the_node() {
	ip link add other type veth peer name other2
	hold job "${a[@]}" "${run[@]}" --node one
	refused '--netdev other contradicts node one, which is in use with --netdev wire0' \
		--node one --netdev other
	refused 'node one is in use with --netdev wire0, and this run has no --netdev' --node one
	refused 'node two cannot have UDP port 4791 on wire0: node one is using it' \
		--node two --netdev wire0
	refused 'cannot have UDP port 4791 on wire0: node one' --address 10.9.0.1 --netdev wire0
	expect_status 0 "${a[@]}" "${run[@]}" --node one true
	expect_status 0 "${a[@]}" nohca run --node two --netdev other true
	stop job
	hold job "${a[@]}" nohca run --node one
	refused '--netdev wire0 contradicts node one, which is in use without --netdev' \
		--node one --netdev wire0
	stop job
	ip link delete other
}

# The daemon has made the node by the time that it finds the first run too recent to overrule.
test_a_run_that_must_ask_twice_gets_the_port() {
	wait_idle
	"${a[@]}" nohca run --node one --address 127.0.0.2 true
	expect_status 0 "${a[@]}" "${run[@]}" --node two true
}

test_a_nested_run_stays_on_the_wire() {
	expect_status 0 "${a[@]}" "${run[@]}" nohca run ibv_devinfo
	expect_match out.log 'active_mtu:\s+1024'
}

test_no_other_namespace_gets_the_nodes_sockets() {
	expect_status 125 "${run[@]}" "${b[@]}" "${run[@]}" true
	expect_match err.log 'in use with --netdev wire0 of another network namespace'
	expect_status 1 "${run[@]}" "${b[@]}" port_watch
	expect_match err.log 'Invalid cross-device link'
}

test_only_netdev_opens_a_socket() {
	wait_idle
	start job "${a[@]}" "${run[@]}" port_watch
	wait_until grep -q '^start' job.log
	expect_equal "$(network_sockets)" 'udp *%wire0:4791 udp *%wire0:4791'
	stop job
	# The node that lingers does not lend its interface to a run that did not ask.
	start job "${a[@]}" nohca run rping -s -a 10.9.0.1
	wait_rdma 7174
	expect_equal "$(network_sockets)" ''
	stop job
}

test_a_port_that_another_program_has() {
	local manner

	wait_idle
	for manner in alone shared; do
		start holder hold_port "$manner"
		wait_until port_is_bound
		refused '--netdev wire0: UDP port 4791 is taken, most likely by .*rxe' --netdev wire0
		stop holder
	done
}

test_a_port_that_another_fabric_has() {
	hold job "${a[@]}" "${run[@]}" --fabric first --node one
	refused 'UDP port 4791 is taken by node one of another nohca fabric: join it with --fabric first' \
		--netdev wire0
	mkdir -m 700 elsewhere
	NOHCA_DIR=$PWD/elsewhere refused 'UDP port 4791 is taken, most likely by' --netdev wire0
	stop job
}

port_is_free() {
	! port_is_bound
}

test_a_program_that_outlives_its_daemon_gives_up_the_port() {
	start orphan "${a[@]}" "${run[@]}" ibv_rc_pingpong -g 1
	wait_tcp 18515
	kill -KILL "$(nohca status --json | jq .daemon_pid)"
	wait_until port_is_free
	rping_across 10.9.0.1 100
	stop orphan
}

# rping_between SERVER_ADDRESS SERVER_RUN... --- CLIENT_RUN...
rping_between() {
	local rping=(rping -a "$1" -S 5000 -C 3 -V) before after

	split_words "${@:2}"
	start server "${before[@]}" stdbuf -oL "${rping[@]}" -s -d
	wait_until grep -q rdma_listen server.log
	start client "${after[@]}" "${rping[@]}" -c
	finish client
	finish server
}

test_nodes_with_addresses_share_an_interface() {
	local address one=("${a[@]}" "${run[@]}" --address 10.9.0.1)

	ip address add 10.9.0.11/24 dev wire0
	ip address add fd09::11/64 dev wire0 nodad
	hold job "${one[@]}"
	expect_equal "$(status a '.gids[1:]')" '["10.9.0.1",null,"127.0.0.1","::1"]'
	for address in 10.9.0.11 fd09::11; do
		rping_between "$address" "${a[@]}" "${run[@]}" --address "$address" --- "${b[@]}" "${run[@]}"
	done
	rping_between 10.9.0.1 "${one[@]}" --- "${b[@]}" "${run[@]}"
	rping_between 10.9.0.2 "${b[@]}" "${run[@]}" --- "${a[@]}" "${run[@]}" --address 10.9.0.11
	expect_status 255 "${one[@]}" rping -c -a fd09::2
	expect_match err.log 'ADDR_ERROR, error -101'
	# Fabrics that share it reach each other as hosts.
	rping_between 10.9.0.1 "${one[@]}" --- "${a[@]}" "${run[@]}" --private --address 10.9.0.11
	stop job
	plug
}

test_fabrics_on_the_loopback_interface_are_hosts() {
	local on_lo=("${a[@]}" nohca run --private --speedup 10 --netdev lo --address)

	rping_between 127.0.0.2 "${on_lo[@]}" 127.0.0.2 --- "${on_lo[@]}" 127.0.0.3
}

test_a_node_without_an_interface_reaches_one_with_a_smaller_mtu() {
	rping_between 10.9.0.1 "${a[@]}" "${run[@]}" --node one --- "${a[@]}" nohca run --node two
}

test_guids_differ_between_hosts_and_outlast_a_restart() {
	local guid=("${run[@]}" --private cat /sys/class/infiniband/nohca0/node_guid) first

	first=$("${a[@]}" "${guid[@]}")
	expect_equal "$("${a[@]}" "${guid[@]}")" "$first"
	[[ $("${b[@]}" "${guid[@]}") != "$first" ]] || fail "both hosts have GUID $first"
}

plug
run_cases
