#!/bin/bash
# The connection manager between hosts: routes, the tap, and what a node owes when its runs end.

# shellcheck source=tests/system/wire/lib.sh
source "$TESTS/wire/lib.sh"

# attempt ADDRESS [OPTION...]: a client on b, with its ladder in client.log, that must fail.
attempt() {
	start client "${b[@]}" "${run[@]}" --trace "${@:2}" rping -c -a "$1" -C 1
	finish client any
	expect_no_match client.log ESTABLISHED
}

# Each message is lost once as it leaves its host, and once as it reaches the other.
test_each_lost_message_is_repaired() {
	local message rule side

	for message in REQ REP RTU DREQ DREP; do
		rule=(--fault "drop $message nth=1" --trace)
		for side in server client; do
			if [[ $side == server ]]; then
				pair rdma 7471 "${a[@]}" "${run[@]}" "${rule[@]}" ucmatose --- \
					"${b[@]}" "${run[@]}" ucmatose -s 10.9.0.1
			else
				pair rdma 7471 "${a[@]}" "${run[@]}" ucmatose --- \
					"${b[@]}" "${run[@]}" "${rule[@]}" ucmatose -s 10.9.0.1
			fi
			expect_match "$side.log" "$message.*dropped"
			expect_match server.log '^return status 0'
			expect_match client.log '^return status 0'
		done
	done
}

test_a_rule_names_another_host_by_its_address() {
	rping_across 10.9.0.1 64 --fault 'duplicate REQ from=10.9.0.2' --fault 'drop cm from=10.9.0.3'
	expect_no_match server.log "from=10.9.0.2' never"
	expect_match server.log "from=10.9.0.3' never matched"
}

test_a_capture_has_both_directions() {
	rping_across fd09::1 64 --pcap server.pcap
	expect_equal "$(tshark -r server.pcap -Y infiniband.mad -T fields -e ipv6.src -e infiniband.mad.attributeid \
		2>tshark.log | sed -n 1,3p | xargs)" 'fd09::2 0x0010 fd09::1 0x0013 fd09::2 0x0014'
}

test_rules_and_captures_reach_data_in_both_directions() {
	rping_across 10.9.0.1 5000 --trace --pcap server.pcap --fault 'drop data from=10.9.0.2 nth=2' \
		--fault 'reorder data to=10.9.0.2 nth=3 by=1ms' --fault 'duplicate ack nth=1'
	expect_match server.log '10.9.0.2 -+ data -+x .*\[dropped\]$'
	expect_no_match server.log never
	tshark -r server.pcap -T fields -e ip.src -e infiniband.bth.opcode 2>tshark.log >packets.log
	expect_match packets.log '^10.9.0.2\s15$' # the end of a read response
	expect_match packets.log '^10.9.0.1\s8$'  # and of a write
}

test_the_kernels_routes_decide() {
	local address

	for address in 10.7.0.1 fd07::1; do
		attempt "$address"
		expect_match client.log 'ADDR_ERROR, status -101'
	done

	# A route by another interface is none.
	admin b ip -batch - <<-END
		link add other up type veth peer name other2
		address add 10.7.0.2/24 dev other
	END
	attempt 10.7.0.1
	expect_match client.log 'ADDR_ERROR, status -101'
	admin b ip link delete other

	ip address add 10.7.0.1/32 dev wire0
	admin b ip address add 10.9.0.22/24 dev wire0
	admin b ip route add 10.7.0.0/24 via 10.9.0.1 src 10.9.0.22 mtu 700
	rping_across 10.7.0.1 5000 --pcap server.pcap
	expect_equal "$(tshark -r server.pcap -c 1 -T fields -e ip.src -e infiniband.cm.req.pppmtu \
		2>tshark.log | xargs)" '10.9.0.22 0x02'
	plug
}

test_a_path_mtu_beyond_the_servers_is_rejected() {
	plug_with_mtu 9000
	ip link set wire0 mtu 1500
	start server "${a[@]}" "${run[@]}" rping -s -a 10.9.0.1
	wait_rdma 7174
	attempt 10.9.0.1
	expect_match client.log 'REJECTED, status 26'
	stop server
	plug
}

test_a_listener_on_loopback_is_out_of_reach() {
	start server "${a[@]}" "${run[@]}" rping -s -a 127.0.0.1
	wait_rdma 7174
	attempt 10.9.0.1
	expect_match client.log 'REJECTED, status 28'
	stop server
}

# In these, the client has long exited when its node's message gets through at last.
test_a_node_stays_to_repeat_its_dreq() {
	wait_idle
	rping_across 10.9.0.1 64 --trace --fault 'drop DREQ count=4'
	expect_equal "$(grep -c 'DREQ.*dropped' server.log)" 4
}

test_a_node_stays_to_repeat_its_drep() {
	wait_idle
	pair rdma 7471 "${a[@]}" "${run[@]}" --trace --fault 'drop DREP count=5' ucmatose --- \
		"${b[@]}" nohca run --netdev wire0 --speedup 4 ucmatose -s 10.9.0.1
	expect_equal "$(grep -c 'DREP.*dropped' server.log)" 5
	expect_match server.log 'gets DISCONNECTED$'
	wait_idle
}

# leave_dreq_unanswered SPEEDUP: of a client on b, which has exited when this returns.
leave_dreq_unanswered() {
	wait_idle
	start server "${a[@]}" "${run[@]}" --fault 'drop DREQ' rping -s -a 10.9.0.1
	wait_rdma 7174
	expect_status 0 "${b[@]}" nohca run --netdev wire0 --speedup "$1" rping -c -a 10.9.0.1 -C 1
}

b_has_no_socket() {
	[[ -z $(admin b ss -Hanu) ]]
}

test_a_node_gives_up_on_a_host_that_never_answers() {
	leave_dreq_unanswered 50
	wait_until b_has_no_socket
	stop server
}

test_a_lingering_node_yields_its_port_to_another_fabric() {
	leave_dreq_unanswered 1
	expect_equal "$(status b '.connections | length')" 1
	expect_status 0 "${b[@]}" "${run[@]}" --private true
	expect_equal "$(status b .)" null
	stop server
}

plug
run_cases
