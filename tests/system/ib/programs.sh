# shellcheck shell=bash
# The distribution's programs between two nodes of a subnet.

# shellcheck source=tests/system/ib/lib.sh
source "$TESTS/ib/lib.sh"

pingpongs() {
	local kind port

	for kind in rc uc srq ud; do
		port=$(free_port)
		across tcp "$port" "ibv_${kind}_pingpong" -p "$port" -s 2048 -n 50 -c "$@" --- 127.0.0.1
		expect_both '^50 iters in '
		expect_no_match server.log 'invalid data'
		expect_match client.log "remote address: +LID $(printf 0x%04x "$lid_b")"
	done
}

# perftest tcp|rdma PROGRAM...: see programs/perftest_test.sh for the options.
perftest() {
	local kind=$1 program port options

	for program in "${@:2}"; do
		port=$(free_port) options=(-F -n 100 -p "$port")
		[[ $kind == tcp ]] || options+=(-R)
		[[ $program == *_bw ]] || options+=(-C)
		across "$kind" "$port" "$program" "${options[@]}" --- "$address_b"
		expect_match client.log 'Link type +: IB'
		expect_match client.log '^ *[0-9]+ +100 +[0-9]'
	done
}

# Datagrams are not repeated, so the receiver must have joined before the sender starts.
mckey_pair() {
	start server "${at[@]}" --node b stdbuf -oL mckey -m 239.1.1.1 -b "$address_b" -c 1 -C 1
	wait_until grep -q 'joined dgid: ff12:4001:ffff::f01:101 mlid 0xc0' server.log
	# OpenSM answers a join before it has told the switch, so a first datagram may be lost.
	wait_until sends_until_heard
	finish server
	expect_both '^return status 0'
}

sends_until_heard() {
	on a mckey -m 239.1.1.1 -b 127.0.0.1 -s -c 1 -C 1 >client.log
	has_ended "${PID[server]}"
}

connection_manager() {
	local rping=(rping -a "$address_b" -S 5000 -C 10 -V -v)

	pair rdma 7174 "${at[@]}" --node b "${rping[@]}" -s --- "${at[@]}" --node a "${rping[@]}" -c
	expect_equal "$(grep -c '^ping data: rdma-ping-' client.log)" 10
	across rdma 7471 ucmatose -c 10 --- -s "$address_b"
	expect_both '^return status 0'
	across rdma 7174 udaddy --- -s "$address_b"
	expect_both '^return status 0'
	pair rdma 7471 "${at[@]}" --node b rdma_server --- "${at[@]}" --node a rdma_client -s "$address_b"
	expect_match client.log '^rdma_client: end 0$'

	start server "${at[@]}" --node b cmtime
	wait_rdma 7471
	expect_status 0 "${at[@]}" --node a cmtime -s "$address_b" -c 50
	stop server
	expect_no_match out.log 'failure|error'
}

# Servers name their GID: for a wildcard in the IB port space, librdmacm 44 reads past an address.
native_addresses() {
	local space

	for space in tcp ib; do
		pair rdma 7471 "${at[@]}" --node b ucmatose -f gid -P "$space" -b "$gid_b" --- \
			"${at[@]}" --node a ucmatose -f gid -P "$space" -s "$gid_b"
		expect_both '^return status 0'
	done
	pair rdma 7174 "${at[@]}" --node b udaddy -f gid -b "$gid_b" --- \
		"${at[@]}" --node a udaddy -f gid -s "$gid_b"
	expect_both '^return status 0'
}
