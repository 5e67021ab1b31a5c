#!/bin/bash
# An interface announces 256 addresses, and counts the others.

# shellcheck source=tests/system/ipoib/lib.sh
source "$TESTS/ipoib/lib.sh"

# has_announced SENT UNANNOUNCED
has_announced() {
	interface_of a .counters >counters.log
	interface_is a ".counters | [.sent_datagrams, .unannounced_addresses] == [$1, $2]"
}

# Without IPv6 it sends nothing else.
inside a sh -c 'echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6'
new_subnet builtin
launch a
wait_until has_carrier a
printf 'address add 10.7.1.%d/16 dev ib0\n' {0..255} | inside a ip -batch -
wait_until has_announced 256 0
inside a ip address add 10.7.0.1/16 dev ib0
wait_until has_announced 256 1
# Now they are all due at once, which is more than a send queue holds.
flap a
wait_until has_announced 512 2
bring_up b
reaches b 10.7.0.1

# Those of IPv6 go to a group that has yet to be joined, for which only 64 packets can wait.
printf 'address add fd07::1:%d/64 dev ib0 nodad\n' {1..200} | inside b ip -batch -
wait_until interface_is b '.counters.sent_datagrams > 200'
sent=$(interface_of b .counters.sent_datagrams)
nohca fault add --fabric "$fabric" delay sa by=50ms
flap b
wait_until interface_is b ".counters.sent_datagrams > $sent + 200"
interface_is b '.counters | .dropped_waiting_full + .dropped_send_queue_full == 0' ||
	fail "announcements were dropped"
take_down a b
