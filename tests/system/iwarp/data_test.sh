#!/bin/bash
# Programs that move data over iWARP.

# shellcheck source=tests/system/iwarp/data.sh
source "$TESTS/iwarp/data.sh"

test_the_verbs() {
	"${run[@]}" stream_cases
	NOHCA_MPA=crc,markers "${run[@]}" stream_cases 'messages_larger*'
	NOHCA_MPA=crc "${run[@]}" stream_cases 'a_write_lands*'
}

test_the_device_is_an_rnic() {
	local device=/sys/class/infiniband/nohca0

	expect_status 0 "${run[@]}" ibv_devinfo -v
	expect_match out.log 'transport:\s+iWARP'
	expect_match out.log 'gid_tbl_len:\s+1$'
	expect_status 0 "${run[@]}" sh -c "cat $device/node_type $device/ports/1/gids/*; ls $device/ports/1"
	expect_match out.log '^4: RNIC$'
	expect_match out.log '^02ca:00..:....(:0000){5}$'
	expect_equal "$(grep -c : out.log)" 2
	expect_no_match out.log pkeys
}

test_rping_on_all_terms() {
	local -x NOHCA_MPA

	rping_pair ::1 3501
	for NOHCA_MPA in '' crc markers crc,markers v1 rtr-send rtr-write rtr-read; do
		rping_pair 127.0.0.1 65000
	done
}

test_ucmatose() {
	local port

	port=$(free_port)
	both tcp "$port" ucmatose -p "$port" -c 10 --- -s 127.0.0.1
	expect_both '^data transfers complete'
	expect_both '^return status 0'
}

test_rdma_server_and_client() {
	local port

	port=$(free_port)
	pair tcp "$port" "${run[@]}" rdma_server -p "$port" --- "${run[@]}" rdma_client -p "$port" -s 127.0.0.1
	expect_both '^rdma_(server|client): end 0$'
}

# With no immediate data, rsockets follows each write with a send. -T v checks every byte.
test_rsockets() {
	local port

	port=$(free_port)
	both tcp "$port" rstream -p "$port" -S 70000 -C 5 -I 2 -T v --- -s 127.0.0.1
	expect_both '^custom +68k +5 +2 '
}

# perftest PROGRAM [OPTION...]. programs/perftest_test.sh explains -C and -F.
perftest() {
	local port size=65536 options=(-R -F -n 100 "${@:2}")

	port=$(free_port)
	[[ $1 == *_bw ]] || { options+=(-C) && size=2; }
	both tcp "$port" "$1" -p "$port" "${options[@]}" --- 127.0.0.1
	expect_match client.log 'Transport type +: IW'
	expect_match client.log "^ *$size +100 +[0-9]"
}

test_perftest() {
	local program

	for program in ib_{send,write,read}_{lat,bw}; do
		perftest "$program"
	done
	NOHCA_MPA=crc perftest ib_read_bw -b
	perftest ib_send_lat -e
	# With fewer receives than messages, only its credits keep a Send from finding none.
	perftest ib_send_bw --rx-depth 16 --tx-depth 16 --cq-mod 1
}

test_a_killed_peer_is_a_disconnection() {
	local port

	port=$(free_port)
	start server "${run[@]}" rping -p "$port" -S 65000 -s
	wait_tcp "$port"
	start client "${run[@]}" stdbuf -oL rping -p "$port" -S 65000 -c -a 127.0.0.1 -v
	wait_until grep -q rdma-ping-3 client.log
	stop client KILL
	finish server any
	expect_match server.log 'server DISCONNECT EVENT'
	rm client.log
}

run_cases
