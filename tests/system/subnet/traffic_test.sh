#!/bin/bash
# What a manager's doings mean for data, and what data means for the port counters.

# shellcheck source=tests/system/subnet/traffic.sh
source "$TESTS/subnet/traffic.sh"

test_a_connection_outlasts_opensm() {
	two_nodes opensm
	start_flow
	expect_opensm_content
	stop opensm KILL
	expect_flow
	start_opensm sm
	expect_flow
	expect_no_match client.log .
	expect_no_match server.log .
	stop client
	finish server any
	expect_new_connection
	close_subnet
}

has_pkey() {
	[[ $(on "$1" cat /sys/class/infiniband/nohca0/ports/1/pkeys/"$2") == "$3" ]]
}

# send_from_a_to NODE STATUS [OPTION...]. The ends meet over TCP, which knows no partitions.
send_from_a_to() {
	local port command

	port=$(free_port)
	command=(ib_write_bw -F -n 5 -u 10 -p "$port" "${@:3}")
	start server "${at[@]}" --node "$1" "${command[@]}"
	wait_tcp "$port"
	expect_status "$2" "${at[@]}" --node a "${command[@]}" 127.0.0.1
	finish server any
}

test_partitions_keep_two_nodes_apart() {
	open_subnet none
	keep_nodes sm
	keep_nodes a b
	address_b=$(subnet_status '.nodes[] | select(.name == "b") | .address')
	echo 'Default=0x7fff, ipoib : ALL=limited, SELF=full;' >partitions
	start_opensm sm -P partitions
	has_pkey a 0 0x7fff

	send_from_a_to sm 0
	send_from_a_to b 1
	expect_match err.log 'Failed status 12:' # RETRY_EXC_ERR
	check a saquery --src-to-dst "$(port_of a lid):$(port_of b lid)"
	expect_no_match out.log PathRecord
	expect_status 255 "${at[@]}" --node a perfquery -t 20 "$(port_of b lid)"
	check sm smpquery portinfo "$(port_of b lid)" 1
	expect_match out.log '^PkeyViolations:\.+[1-9]'

	echo "Pair=0x0001 : $(guid_of a)=full, $(guid_of b)=full;" >>partitions
	kill -HUP "${PID[opensm]}"
	wait_until has_pkey a 1 0x8001
	wait_until has_pkey b 1 0x8001
	send_from_a_to b 0 --pkey_index 1
	send_from_a_to b 1
	close_subnet
}

# counters NODE: the words and the packets that it has sent and received since the last call.
counters() {
	on "$1" perfquery -x -r | sed -n 's/^Port\(Xmit\|Rcv\)\(Data\|Pkts\):\.*//p' | xargs
}

# expect_counted PROGRAM OPTIONS "DATA_OUT DATA_IN PACKETS_OUT PACKETS_IN": as regular expressions.
expect_counted() {
	local port out in packets_out packets_in

	port=$(free_port)
	# shellcheck disable=SC2086 # options
	across tcp "$port" "$1" -F -n 10 -p "$port" $2 --- 127.0.0.1
	read -r out in packets_out packets_in < <(counters a)
	[[ "$out $in $packets_out $packets_in" =~ ^$3$ ]] ||
		fail "$1 $2 counted $out $in $packets_out $packets_in, not $3"
	expect_equal "$(counters b)" "$in $out $packets_in $packets_out"
}

# A packet has 6 words around its payload. A RETH has 4, a DETH 2, and an AETH 1.
test_counters_count_data_at_both_ends() {
	local write=$((10 * (16384 + 16 * 6 + 4))) read=$((10 * (16384 + 16 * 6 + 2)))

	two_nodes builtin
	counters a >/dev/null
	counters b >/dev/null
	expect_counted ib_write_bw '-s 65536' "$write [1-7]?[0-9] 160 ([1-9]|10)"
	expect_counted ib_read_bw '-s 65536' "100 $read 10 160"
	expect_counted ib_send_bw '-s 1000 -c UD' "$((10 * (250 + 6 + 2))) 0 10 0"
	at+=(--lazy) # which takes no short cuts
	expect_counted ib_write_bw '-s 65536' "$write [0-9]+ 160 [0-9]+"
	close_subnet
}

run_cases
