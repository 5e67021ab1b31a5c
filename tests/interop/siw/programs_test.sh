#!/bin/bash
# harness: keep root
# The example programs of librdmacm and perftest. Building siw takes minutes the first time, so no
# case here is part of the short run.

# shellcheck source=tests/interop/lib.sh
source "$INTEROP/lib.sh"

test_rping() {
	each_way '4 6' rping_pair 33
	each_way '4 6' rping_pair 60000
}

# Its server speaks first.
test_ucmatose() {
	each_way 4 cm_example ucmatose 7471 -c 10
}

server_and_client() {
	meet rdma 7471 rdma_server -s "$address" --- rdma_client -s "$address"
	expect_both '^rdma_(server|client): end 0'
}

test_rdma_server() {
	each_way 4 server_and_client
}

test_perftest() {
	local program

	for program in ib_{send,write,read}_{lat,bw}; do
		each_way 4 perftest rdma "$program"
	done
}

# siw asks for none of these, and agrees to all. It has no markers.
test_what_mpa_can_settle() {
	local -x NOHCA_MPA

	serve linux 4
	for NOHCA_MPA in crc rtr-write rtr-read; do
		rping_pair 60000
	done
	# Not rping, whose server takes its ORD from the request, where siw then shows 0.
	NOHCA_MPA=v1
	server_and_client
	NOHCA_MPA=crc
	serve nohca 4
	rping_pair 60000
}

run_cases
