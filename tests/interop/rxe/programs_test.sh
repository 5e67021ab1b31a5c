#!/bin/bash
# harness: keep root
# short: test_one_of_each
# The example programs of libibverbs and librdmacm.

# shellcheck source=tests/interop/lib.sh
source "$INTEROP/lib.sh"

# pingpong KIND BYTES. They meet over TCP on IPv4, whichever GID carries the data.
pingpong() {
	local port command

	port=$(free_port)
	command=("ibv_$1_pingpong" -p "$port" -g "$gid" -s "$2" -n 50 -c)
	meet tcp "$port" "${command[@]}" --- "${command[@]}" "${ADDRESS[$server_side 4]}"
	expect_both "^$(($2 * 50 * 2)) bytes in "
	expect_both "remote address: .* GID (::ffff:)?(${ADDRESS[nohca $family]}|${ADDRESS[linux $family]})$"
	# -c makes the server look at the data, but a difference does not change its exit status.
	expect_no_match server.log 'invalid data'
}

# Datagrams are not repeated, so the receiver must have joined before the sender starts.
multicast() {
	local mckey=(stdbuf -oL mckey -m "$1" -b)

	echo "$client_side to $server_side: mckey -m $1"
	start server become "$server_side" "${mckey[@]}" "$address"
	wait_until grep -q 'joined dgid' server.log
	start client become "$client_side" "${mckey[@]}" "${ADDRESS[$client_side $family]}" -s
	finish client
	finish server
	expect_both '^data transfers complete'
	expect_both '^return status 0'
}

test_one_of_each() {
	each_way '4 6' rping_pair 3501
	each_way 4 cm_example udaddy 7174
	each_way 6 pingpong uc 5000
}

test_rping() {
	each_way '4 6' rping_pair 33
	each_way '4 6' rping_pair 60000
}

test_ucmatose() {
	each_way '4 6' cm_example ucmatose 7471 -c 10
}

test_udaddy() {
	each_way 6 cm_example udaddy 7174
}

test_pingpongs() {
	each_way '4 6' pingpong rc 5000
	each_way 4 pingpong uc 5000
	each_way '4 6' pingpong ud 1024
	each_way 4 pingpong srq 5000
}

# rsockets: writes with immediate data, and -T v checks every byte.
rstream_pair() {
	local rstream=(rstream -S 70000 -C 5 -I 2 -T v)

	meet rdma 7471 "${rstream[@]}" -b "$address" --- "${rstream[@]}" -s "$address"
	expect_both '^custom +68k +5 +2 '
}

test_rsockets() {
	each_way '4 6' rstream_pair
}

# Linux 6.1 refuses to join an IPv6 group on RoCEv2.
test_multicast() {
	each_way 4 multicast 239.1.1.1
}

run_cases_watched
