#!/bin/bash
# IPoIB after flaps, faults and restarts. recovery_long.sh has the long waits and the time limits.
# shellcheck source=tests/system/ipoib/lib.sh
source "$TESTS/ipoib/lib.sh"

test_flaps() {
	flap_many connected 5
	flap_many datagram 5
}

# An ARP or a solicitation is lost if it comes before the peer has joined its group.
resolves() {
	inside a ip neighbour flush "$1"
	! answers a "$1" || fail "a ping crossed without a connection"
	has_resolved a "$1" b
}

test_resolution_never_waits_for_a_connection() {
	local wrapper=(nohca run --device ib --pcap a.pcap)

	new_subnet builtin
	wrapper+=(--fabric "$fabric" --node a --)
	bring_up a
	wrapper=()
	bring_up b
	nohca fault add --fabric "$fabric" drop cm >/dev/null
	start_inside from_b b ping -nq -i 0.1 -c 60000 10.7.0.1
	wait_until interface_is b '.neighbours[0].state == "connecting"'
	wait_until resolves 10.7.0.2
	flap a
	wait_until has_carrier a
	wait_until resolves 10.7.0.2
	wait_until resolves fd07::2
	expect_equal "$(interface_of b '.neighbours[0].state')" connecting

	nohca fault clear --fabric "$fabric" >/dev/null
	inside a ip neighbour flush all
	expect_recovery
	stop from_b
	take_down a b

	# 100 is a UD send.
	tshark -r a.pcap -Y 'arp.opcode == 2 && arp.src.proto_ipv4 == 10.7.0.2' -T fields \
		-e infiniband.bth.opcode -e arp.hw.type -e arp.hw.size >replies.log 2>tshark.log
	(($(wc -l <replies.log) >= 2)) || fail "the capture lacks ARP replies"
	expect_equal "$(sort -u replies.log)" $'100\t32\t20'
}

# With the kernel's own probing out of reach, only the announcement can tell a.
test_a_peer_that_restarts_is_found_again() {
	local mode qpn

	for mode in connected datagram; do
		new_subnet builtin
		bring_up a --mode $mode
		bring_up b --mode $mode
		inside a ip ntable change name arp_cache dev ib0 base_reachable 3600000 delay_probe 3600000
		inside a ip ntable change name ndisc_cache dev ib0 base_reachable 3600000 delay_probe 3600000
		reaches a 10.7.0.2
		reaches a fd07::2
		qpn=$(interface_of b .qpn)
		stop b KILL
		bring_up b --mode $mode
		[[ $(interface_of b .qpn) != "$qpn" ]] || fail "b has its old QP number"
		reaches a 10.7.0.2
		reaches a fd07::2
		take_down a b
	done
}

test_a_stopped_peer_holds_up_nobody() {
	new_subnet builtin
	bring_up a
	bring_up b
	bring_up c
	reaches a 10.7.0.2
	kill -STOP "${PID[b]}"
	start_inside flood a ping -nq -i 0.002 -l 100 -s 60000 -c 60000 10.7.0.2
	wait_until interface_is a '.counters.dropped_send_queue_full > 0'
	reaches a 10.7.0.3
	stop flood
	kill -CONT "${PID[b]}"
	expect_recovery
	take_down a b c
}

adapter_has_dropped() {
	(($(subnet_status ".nodes[] | select(.name == \"$1\") | .counters.dropped_undeliverable") > $2))
}

# All neighbours share the UD QP, and c has yet to be resolved.
test_a_stopped_peer_costs_others_no_datagram() {
	local host dropped

	new_subnet builtin
	for host in a b c; do
		bring_up $host --mode datagram
	done
	reaches a 10.7.0.2
	reaches c 10.7.0.2
	dropped=$(subnet_status '.nodes[] | select(.name == "a") | .counters.dropped_undeliverable')
	kill -STOP "${PID[b]}"
	start_inside flood a ping -nq -i 0.002 -s 20000 -c 60000 10.7.0.2
	wait_until adapter_has_dropped a "$dropped"
	answers a 10.7.0.3 -W "$PATIENCE" || fail "the first ping to c was lost"
	expect_equal "$(interface_of a .counters.dropped_send_queue_full)" 0
	stop flood
	kill -CONT "${PID[b]}"
	expect_recovery
	take_down a b c
}

test_opensm_with_a_partition_and_a_restart() {
	printf '%s\n' 'Default=0x7fff, ipoib : ALL=full;' 'Side=0x0002, ipoib, mtu=5 : ALL=full;' >partitions
	new_subnet opensm -P partitions
	bring_up a --pkey 0x8002
	bring_up b --pkey 2 --mode datagram
	bring_up c
	link_is b 'mtu 4092' || fail "b has not taken the partition's MTU"
	reaches a 10.7.0.2 -M 'do' -s 4064
	! answers c 10.7.0.1 || fail "a ping crossed between partitions"
	expect_equal "$(interface_of c '.neighbours | length')" 0

	stop opensm KILL
	reaches a 10.7.0.2
	start_opensm sm -P partitions
	wait_until is_registered b
	inside a ip neighbour flush all
	expect_recovery
	take_down a b c
	stop opensm KILL
}

# The group that b only sends to is not joined again after the flap.
test_no_membership_stays_behind_a_flap_that_opensm_has_missed() {
	local opensm

	new_subnet opensm
	start_inside keeper b "${at[@]}" --node b -- sleep 3600
	start_inside asker b "${at[@]}" --node asker -- sleep 3600
	bring_up b
	echo x | inside b socat -u - UDP4-SENDTO:239.1.2.3:6000,ip-multicast-if=10.7.0.2
	wait_until interface_is b 'any(.groups[]; (.mgid | endswith("f01:203")) and .state == "joined")'
	opensm=$(subnet_status '.nodes[].processes[] | select(.command == "opensm") | .pid')
	kill -STOP "$opensm"
	nohca link --fabric "$fabric" b down
	nohca link --fabric "$fabric" b up
	kill -CONT "$opensm"
	wait_until is_in_state b ACTIVE
	wait_until has_carrier b
	take_down b
	wait_until has_no_membership b
	stop opensm KILL
	stop keeper
	stop asker
}

test_the_carrier_follows_the_partition() {
	echo 'Default=0x7fff, ipoib : ALL=full;' | tee without >partitions
	new_subnet opensm -P partitions
	launch a --pkey 2
	wait_until interface_is a '.counters.failed_joins > 0'
	echo 'Side=0x0002, ipoib : ALL=full;' >>partitions
	kill -HUP "${PID[opensm]}"
	wait_until has_carrier a
	cp without partitions
	kill -HUP "${PID[opensm]}"
	wait_until link_is a NO-CARRIER
	take_down a
	stop opensm KILL
}

is_registered() {
	[[ $(memberships_of "$1") == *ff12:401b:8002::ffff:ffff* ]]
}

run_cases
