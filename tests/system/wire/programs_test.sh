#!/bin/bash
# The distribution's RDMA programs between two hosts, on IPv4 and IPv6.

# shellcheck source=tests/system/wire/lib.sh
source "$TESTS/wire/lib.sh"

test_rping() {
	local address size

	for address in 10.9.0.1 fd09::1 fe80::ff:fe00:1%wire0; do
		for size in 33 3501 60000; do
			rping_across "$address" "$size"
		done
	done
}

test_ucmatose_and_udaddy() {
	across rdma 7471 ucmatose -c 10 --- -s 10.9.0.1
	expect_both '^return status 0'
	across rdma 7471 ucmatose -c 10 -b :: --- -b fd09::2 -s fd09::1
	expect_both '^return status 0'
	across rdma 7174 udaddy --- -s 10.9.0.1
	expect_both '^return status 0'
	across rdma 7174 udaddy -b :: --- -b fd09::2 -s fd09::1
	expect_both '^return status 0'
}

test_a_receiver_that_exits_at_once_still_acknowledges() {
	across rdma 7471 last_word 7471 --- 10.9.0.1
	across rdma 7472 env ABRUPTLY=yes last_word 7472 --- 10.9.0.1
}

# pingpong KIND BYTES [OPTION...]
pingpong() {
	across tcp 18515 "ibv_$1_pingpong" -s "$2" -n 50 -c "${@:3}" --- 10.9.0.1
	expect_both "^$(($2 * 50 * 2)) bytes in "
	expect_no_match server.log 'invalid data'
}

test_pingpongs_by_each_gid() {
	local gid

	for gid in 0 1 2; do
		pingpong rc 20000 -g "$gid"
		pingpong uc 20000 -g "$gid"
		pingpong ud 1024 -g "$gid"
	done
	pingpong rc 20000 -g 1 -e
	pingpong srq 20000 -g 1 -e
}

# perftest tcp|rdma PROGRAM [OPTION...]: see programs/perftest_test.sh for -F and -C.
perftest() {
	local size=65536 options=(-F -n 100 "${@:3}")

	[[ $2 == *_bw ]] || { options+=(-C) && size=2; }
	[[ $2 != ib_atomic_* ]] || size=8
	across "$1" 18515 "$2" "${options[@]}" --- 10.9.0.1
	expect_match client.log "^ *$size +100 +[0-9]"
}

test_perftest() {
	local operation

	for operation in send write read atomic; do
		perftest tcp "ib_${operation}_lat" -x 1
		perftest tcp "ib_${operation}_bw" -x 2
		perftest rdma "ib_${operation}_bw" -R
	done
}

# mckey_across GROUP ADDRESS_OF_A ADDRESS_OF_B NAME...: members on a, and one beside the sender.
mckey_across() {
	local name

	for name in "${@:4}"; do
		start "$name" "${a[@]}" "${run[@]}" stdbuf -oL mckey -m "$1" -b "$2"
	done
	start neighbour "${b[@]}" "${run[@]}" stdbuf -oL mckey -m "$1" -b "$3"
	for name in neighbour "${@:4}"; do
		wait_until grep -q 'receiving data transfers' "$name.log"
	done
	start sender "${b[@]}" "${run[@]}" mckey -m "$1" -b "$3" -s
	for name in sender neighbour "${@:4}"; do
		finish "$name"
		expect_match "$name.log" '^return status 0'
	done
}

test_multicast() {
	hold job "${a[@]}" "${run[@]}"
	mckey_across 239.1.1.1 10.9.0.1 10.9.0.2 only
	mckey_across 239.1.1.1 10.9.0.1 10.9.0.2 first second
	mckey_across ff0e::101 fd09::1 fd09::2 only
	mckey_across ff0e::101 fd09::1 fd09::2 first second
	expect_equal "$(status a .counters.dropped_unknown_qp)" 0
	stop job
}

# member_at NAME ADDRESS GROUP: on a node of a's that has this address alone.
member_at() {
	start "$1" "${a[@]}" "${run[@]}" --fabric "$1" --address "$2" stdbuf -oL mckey -m "$3" -b "$2"
	wait_until grep -q 'receiving data transfers' "$1.log"
}

test_multicast_to_nodes_with_one_address_each() {
	local name

	wait_idle
	ip address add 10.9.0.11/24 dev wire0
	member_at first 10.9.0.1 239.1.1.1
	member_at second 10.9.0.11 239.1.1.1
	member_at third fd09::1 ff0e::101
	"${b[@]}" "${run[@]}" mckey -m 239.1.1.1 -b 10.9.0.2 -s >sender.log
	"${b[@]}" "${run[@]}" mckey -m ff0e::101 -b fd09::2 -s >sender.log
	for name in first second third; do
		finish $name
		expect_match $name.log '^return status 0'
	done
	ip address delete 10.9.0.11/24 dev wire0
}

# It goes both by the wire and through shared memory.
test_multicast_between_two_nodes_of_one_fabric_comes_once() {
	local one=(--fabric one) counters='.counters | [.wire_packets_received, .received_messages, .dropped_no_receive]'

	wait_idle
	start member "${a[@]}" "${run[@]}" "${one[@]}" stdbuf -oL mckey -m 239.1.1.1 -b 10.9.0.1 -C 20
	wait_until grep -q 'receiving data transfers' member.log
	"${b[@]}" "${run[@]}" "${one[@]}" mckey -m 239.1.1.1 -b 10.9.0.2 -C 7 -s >sender.log
	wait_until counters_are '[7,7,0]'
	stop member
}

counters_are() {
	[[ $(status a "$counters" --fabric one) == "$1" ]]
}

plug
run_cases
