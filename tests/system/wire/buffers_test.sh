#!/bin/bash
# A fast sender, and a receiver with the socket buffers of a Linux that has not been tuned.

# shellcheck source=tests/system/wire/lib.sh
source "$TESTS/wire/lib.sh"

sender_count() {
	status b ".counters.$1 // 0"
}

# has_reached COUNTER NUMBER
has_reached() {
	(($(sender_count "$1") >= $2))
}

# Each pause lets the sender fill its window and time out with all of it still in the socket.
# write_to_a_halting_receiver MTU SEGMENTS: with 1, each packet comes by itself.
write_to_a_halting_receiver() {
	local receiver timeouts writes=(ib_write_bw -F -x 1 -u 24 -n 100000000)

	plug_with_mtu "$1"
	admin b ip link set wire0 gso_max_segs "$2"
	hold node "${a[@]}" "${run[@]}"
	"${a[@]}" "${run[@]}" usual_buffers
	wait_until status_is a '.processes | length' 0
	start server "${a[@]}" "${run[@]}" "${writes[@]}"
	wait_tcp 18515
	start client "${b[@]}" "${run[@]}" "${writes[@]}" 10.9.0.1
	wait_until status_is a '.counters.received_messages > 0' true
	receiver=$(status a '.processes[0].pid')
	for _ in 1 2 3; do
		timeouts=$(sender_count early_retransmissions)
		kill -STOP "$receiver"
		wait_until has_reached early_retransmissions $((timeouts + 1))
		kill -CONT "$receiver"
		wait_until has_reached wire_packets_sent $(($(sender_count wire_packets_sent) + 1000))
	done
	ss -Huamn >sockets.log
	# Slot 1 has the small socket, which has dropped nothing.
	expect_equal "$(status a '[.qps[].qpn / 32768 | floor]')" '[1]'
	expect_match sockets.log ',rb425984,'
	expect_no_match sockets.log ',rb425984,.*,d[1-9]'
	stop server
	stop client
	stop node
	wait_idle
}

test_joined_packets() { write_to_a_halting_receiver 9000 64; }
test_large_packets() { write_to_a_halting_receiver 9000 1; }
test_small_packets() { write_to_a_halting_receiver 1500 1; }

run_cases
