#!/bin/bash
# How `nohca ipoib` starts, refuses to, and ends.
# shellcheck source=tests/system/ipoib/lib.sh
source "$TESTS/ipoib/lib.sh"

# refuses REGEX ARGUMENT...
refuses() {
	expect_status 125 "${wrapper[@]}" nohca ipoib "${@:2}"
	expect_match err.log "^nohca: .*$1"
}

test_refusals() {
	refuses 'needs a name'
	refuses 'one interface' ib0 ib1
	refuses 'cannot name an interface' 'ib%d'
	refuses 'cannot name an interface' sixteen-letters-
	refuses 'connected and datagram' --mode unreliable ib0
	refuses 'P_Key' --pkey 0x8000 ib0
	refuses 'P_Key' --pkey 0x10001 ib0
	refuses 'needs --device ib' --device roce ib0
	refuses 'has an interface lo already' lo

	local wrapper=(nohca run --private --)

	refuses 'ib.*roce|roce.*ib' ib0
	wrapper=(setpriv --bounding-set -all --inh-caps -all)
	refuses "needs CAP_NET_ADMIN in its network namespace, which 'unshare -Urn' gives" ib0
}

test_it_ends_with_its_interface_or_its_daemon() {
	new_subnet builtin
	bring_up a
	bring_up b
	inside a ip link delete ib0
	finish a 125
	expect_match a.log 'ib0 has been deleted'
	kill "$(subnet_status .daemon_pid)"
	finish b 125
	expect_match b.log 'daemon'
}

test_there_is_no_carrier_without_a_manager() {
	manager=none
	open_subnet none
	launch a
	wait_until interface_is a '.groups[0].state == "waiting"'
	link_is a NO-CARRIER || fail "there is a carrier"
	take_down a
}

# A join would be tried for ever, so an end that waited for the SA would never come.
test_it_ends_while_the_sa_is_silent() {
	new_subnet builtin
	bring_up a
	bring_up b
	nohca fault add --fabric "$fabric" drop sa >/dev/null
	start_inside flood a multicast_load ib0
	start_inside pings a ping -nq -i 0.1 -c 60000 10.7.0.2
	wait_until interface_is a 'any(.groups[]; .state == "joining" and .waiting > 0)'
	take_down a
	stop flood
	stop pings
	nohca fault clear --fabric "$fabric" >/dev/null
	take_down b
}

switches_of() {
	cat /proc/"${PID[$1]}"/task/*/status | grep ctxt_switches
}

sleeps_undisturbed() {
	local before

	before=$(switches_of a)
	sleep 0.5
	[[ $(switches_of a) == "$before" ]]
}

# Without IPv6 the kernel has nothing to say of its own accord.
test_it_sleeps_while_idle() {
	local host

	new_subnet builtin
	for host in a b; do
		bring_up $host
		inside $host sh -c 'echo 1 >/proc/sys/net/ipv6/conf/ib0/disable_ipv6'
	done
	reaches a 10.7.0.2
	wait_until sleeps_undisturbed
	take_down a b
}

test_starts_and_stops() {
	start_and_stop 8
}

run_cases
