#!/bin/bash
# What crosses an IPoIB link, and what `nohca status` says of it.
# shellcheck source=tests/system/ipoib/lib.sh
source "$TESTS/ipoib/lib.sh"

listens() {
	[[ $(inside "$1" ss -Hln "$2" "sport = $3") ]]
}

# copy_file FROM TO ADDRESS
copy_file() {
	start_inside sink "$2" socat -u TCP6-LISTEN:5000,reuseaddr CREATE:copy
	wait_until listens "$2" --tcp 5000
	start_inside source "$1" socat -u OPEN:original "TCP:$3:5000"
	finish source
	finish sink
	cmp original copy
}

test_a_connection_to_a_card_with_a_smaller_mtu() {
	new_subnet builtin
	inside b nohca env --device ib --fabric "$fabric" --node b --limit mtu=2048 >/dev/null
	bring_up a
	bring_up b
	reaches a 10.7.0.2 -s 30000 -M 'do'
	expect_equal "$(subnet_status '[.nodes[].connections[]?.pid] | unique | @text')" \
		"$(jq -nc "[${PID[a]}, ${PID[b]}] | sort")"
	take_down a b
	nohca down --fabric "$fabric" --node b
}

test_a_file_crosses_for_each_pair_of_modes() {
	local modes

	head -c 6M /dev/urandom >original
	for modes in connected,connected connected,datagram datagram,datagram; do
		new_subnet builtin
		bring_up a --mode "${modes%,*}"
		bring_up b --mode "${modes#*,}"
		copy_file a b 10.7.0.2
		copy_file b a 10.7.0.1
		copy_file a b '[fd07::2]'
		copy_file b a '[fd07::1]'
		if [[ $modes == connected,connected ]]; then
			link_is a 'mtu 65520' || fail "the MTU is not 65520"
			expect_equal "$(interface_of a '.neighbours[] | "\(.state) \(.mtu) \(.inbound)"')" \
				'connected 65520 true'
			reaches a 10.7.0.2 -M 'do' -s 65492
		else
			link_is b 'mtu 2044' || fail "the MTU is not 2044"
			expect_equal "$(interface_of a '.counters.sent_connected')" 0
			reaches b 10.7.0.1 -s 60000
		fi
		has_resolved a 10.7.0.2 b || fail "ip neighbour does not show b"
		take_down a b
	done
}

is_told_the_mtu() {
	! answers a "$1" -M 'do' -s 3000 && grep -Eq "$2" ping.log
}

test_too_large_a_packet_gets_its_icmp_answer() {
	new_subnet builtin
	bring_up a
	bring_up b --mode datagram
	wait_until is_told_the_mtu 10.7.0.2 'mtu ?= ?2044'
	wait_until is_told_the_mtu fd07::2 'mtu[=:] ?2044'
	reaches a 10.7.0.2 -s 3000
	reaches a fd07::2 -s 3000
	nohca status --fabric "$fabric" >status.log
	# A second ping may leave before the first has its answer.
	expect_match status.log 'dropped too big:? ([2-9]|[1-9][0-9])'
	expect_match status.log ' fe80::[0-9a-f:]+ +0x[0-9a-f]{6} +[0-9]+ +resolved +2044 '
	expect_match status.log 'ff12:401b:ffff::ffff:ffff +0xc000 +member +joined'
	take_down a b
}

# is_member HOST MGID
is_member() {
	interface_is "$1" "any(.groups[]; .mgid == \"$2\" and .role == \"member\" and .state == \"joined\")"
}

has_left() {
	interface_is "$1" "all(.groups[]; .mgid != \"$2\")"
}

# only_members_get MGID RECEIVER SENDER: the last two are socat's addresses. Whatever has reached
# c, which is no member, is in its count by the time that a later ping has been answered.
only_members_get() {
	local before

	start_inside member b socat -u "$2" -
	wait_until is_member b "$1"
	before=$(interface_of c .counters.received)
	seq 1000 1099 | inside a socat -u -b 5 - "$3"
	wait_until grep -qx 1000 member.log
	reaches a 10.7.0.3
	(($(interface_of c .counters.received) - before < 50)) || fail "c got the group's datagrams"
	stop member
	wait_until has_left b "$1"
}

test_multicast_reaches_members_only() {
	new_subnet builtin
	bring_up a
	bring_up b --mode datagram
	bring_up c
	reaches a 10.7.0.3
	only_members_get ff12:401b:ffff::f01:203 UDP4-RECV:6000,ip-add-membership=239.1.2.3:ib0 \
		UDP4-SENDTO:239.1.2.3:6000,ip-multicast-if=10.7.0.1
	only_members_get ff12:601b:ffff::1234 'UDP6-RECV:6000,ipv6-join-group=[ff05::1234]:ib0' \
		'UDP6-SENDTO:[ff05::1234]:6000'

	start_inside listener c socat -u UDP4-RECV:6001 -
	wait_until listens c --udp 6001
	echo everyone | inside a socat -u - UDP4-SENDTO:10.7.0.255:6001,broadcast
	wait_until grep -qx everyone listener.log
	stop listener
	take_down a b c
}

test_a_gateway_forwards() {
	new_subnet builtin
	bring_up a
	bring_up b
	inside b ip link add side type veth peer name side netns "${HOST[c]}"
	inside b sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'
	inside b ip -batch - <<<$'address add 10.8.0.2/24 dev side\nlink set side up'
	inside c ip -batch - <<<$'address add 10.8.0.3/24 dev side\nlink set side up\nroute add default via 10.8.0.2'
	inside a ip route add 10.8.0.0/24 via 10.7.0.2
	reaches a 10.8.0.3
	inside b ip link delete side
	take_down a b
}

test_the_link_local_address_comes_from_the_guid() {
	local gid

	new_subnet builtin
	bring_up a
	bring_up b
	gid=$(subnet_status '.nodes[] | select(.name == "b") | .gids[0]')
	inside b ip link set ib0 down
	inside b ip link set ib0 address 02:00:00:00:00:77 up
	reaches a "$gid%ib0"
	expect_equal "$(inside b ip -o -6 address show ib0 scope link | wc -l)" 1
	take_down a b
}

run_cases
