#!/bin/bash
# What Wireshark makes of our packets of every opcode, as they are on the cable.

# shellcheck source=tests/system/wire/lib.sh
source "$TESTS/wire/lib.sh"

# Payloads are random, and must not be guessed to be some protocol on top of RDMA.
dissect() {
	tshark -r wire.pcap -o ip.check_checksum:TRUE -o udp.check_checksum:TRUE \
		--disable-protocol rpcordma --disable-protocol smb_direct \
		--disable-protocol nvme-rdma --disable-protocol infiniband_sdp \
		--disable-heuristic eth_over_ib --disable-heuristic mellanox_eoib "$@" 2>tshark.log
}

values_of() {
	dissect -T fields -e "$1" | grep . | sort -un | xargs
}

plug_through_relay -w wire.pcap
verbs_across traffic_cases 'every_opcode_*'
rping_across 10.9.0.1 33
rping_across fd09::1 3501
across rdma 7174 udaddy --- -s 10.9.0.1
across tcp 18515 ib_atomic_lat -F -C -n 5 -x 1 -A FETCH_AND_ADD --- 10.9.0.1
across tcp 18515 ib_atomic_lat -F -C -n 5 -x 2 -A CMP_AND_SWAP --- 10.9.0.1
start server "${a[@]}" "${run[@]}" rping -s -a 10.9.0.1
wait_rdma 7174
start client "${b[@]}" "${run[@]}" rping -c -a 10.9.0.1 -p 7175
finish client any
stop server
stop relay

expect_equal "$(values_of infiniband.bth.opcode)" "$(echo {0..20} 22 23 {32..43} 100 101)"
# REQ, REJ, REP, RTU, DREQ, DREP, SIDR_REQ and SIDR_REP.
expect_equal "$(dissect -T fields -e infiniband.mad.attributeid | grep . | sort -u | xargs)" \
	"$(echo 0x00{10,12,13,14,15,16,17,18})"
dissect -Y '!infiniband || _ws.malformed || _ws.expert.severity >= warning' >findings.log
expect_no_match findings.log .
