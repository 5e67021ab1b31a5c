#!/bin/bash
# --fault and --pcap on the FPDUs of iWARP. One ping of rping is seven messages, each way in turn:
# Send, Read Request, Read Response, Send, Send, Write and Send.

# shellcheck source=tests/system/iwarp/data.sh
source "$TESTS/iwarp/data.sh"

# dissect FILTER FIELD. Wireshark would try its storage protocols on rping's payloads.
dissect() {
	tshark -r data.pcap --disable-protocol rpcordma --disable-protocol smb_direct \
		-o tcp.try_heuristic_first:TRUE -Y "$1" -T fields -e "$2" 2>tshark.log | tr '\n,' '  '
}

test_wireshark_reads_every_fpdu() {
	local ping='0x03 0x01 0x02 0x03 0x03 0x00 0x03 ' size
	local -x NOHCA_MPA

	for NOHCA_MPA in '' crc; do
		for size in 64 30000; do
			rping_pair 127.0.0.1 "$size" --pcap data.pcap
			expect_equal "$(dissect iwarp_rdma iwarp_rdma.opcode)" "$ping$ping$ping"
			expect_equal "$(dissect '_ws.malformed || _ws.expert.severity >= warning' frame.number)" ''
		done
	done
	expect_equal "$(tshark -r data.pcap -o tcp.try_heuristic_first:TRUE -V 2>tshark.log | grep -c 'Good CRC32')" 21
}

test_wireshark_reads_markers_and_the_rtr() {
	NOHCA_MPA=crc,markers,rtr-read rping_pair 127.0.0.1 3000 --pcap data.pcap
	[[ $(dissect iwarp_rdma iwarp_rdma.opcode) == '0x01 '* ]] || fail 'the first FPDU is no Read Request'
	[[ $(dissect iwarp_mpa.markers frame.number) ]] || fail 'there are no markers'
	expect_equal "$(dissect '_ws.malformed || _ws.expert.severity >= warning' frame.number)" ''
}

# cut_short RULE: the client must get through one ping, and both ends must see the connection end.
cut_short() {
	local port

	port=$(free_port)
	start server "${run[@]}" rping -p "$port" -s
	wait_tcp "$port"
	start client nohca run --device iwarp --trace --pcap data.pcap --fault "$1" -- \
		stdbuf -oL rping -p "$port" -c -a 127.0.0.1 -C 3 -v
	wait_until grep -q 'server DISCONNECT EVENT' server.log
	finish client any
	finish server any
	expect_equal "$(grep -c '^ping data' client.log)" 1
	expect_equal "$(grep -c 'gets DISCONNECTED' client.log)" 1
}

test_close_and_reset_strike_in_either_direction() {
	local nth

	for nth in 8 9; do
		cut_short "close data nth=$nth"
		expect_equal "$(dissect iwarp_rdma frame.number | wc -w)" $((nth - 1))
		expect_equal "$(dissect 'tcp.flags.reset == 1' frame.number)" ''
		cut_short "reset data nth=$nth"
		[[ $(dissect 'tcp.flags.reset == 1' frame.number) ]] || fail 'there is no reset'
	done
}

test_a_delay_holds_up_one_fpdu_and_loses_none() {
	local nth gaps

	for nth in 3 4; do
		rping_pair 127.0.0.1 64 --pcap data.pcap --fault "delay data nth=$nth by=300ms"
		read -ra gaps <<<"$(dissect iwarp_rdma frame.time_delta_displayed)"
		expect_equal "${#gaps[@]}" 21
		awk -v gap="${gaps[nth - 1]}" 'BEGIN { exit gap < 0.3 }' || fail "FPDU $nth came after ${gaps[nth - 1]} s"
	done
	rping_pair 127.0.0.1 65000 --fault 'delay data by=1ms'
}

run_cases
