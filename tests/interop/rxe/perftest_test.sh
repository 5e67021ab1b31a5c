#!/bin/bash
# harness: keep root
# short: test_atomics_over_tcp
# perftest, set up over its own TCP socket and through the connection manager. No figure matters
# here, so -C and -F keep the calibration of its clock from deciding a test.

# shellcheck source=tests/interop/lib.sh
source "$INTEROP/lib.sh"

test_atomics_over_tcp() {
	each_way 4 perftest tcp ib_atomic_bw -A CMP_AND_SWAP
}

test_over_tcp() {
	local program

	for program in ib_{send,write,read,atomic}_{lat,bw}; do
		each_way '4 6' perftest tcp "$program"
	done
}

test_both_directions_at_once() {
	each_way 4 perftest tcp ib_write_bw -b
	each_way 6 perftest tcp ib_read_bw -b
	each_way 4 perftest rdma ib_read_bw -b
}

# perftest 4.5 refuses an IPv6 address with -R.
test_over_the_connection_manager() {
	local program

	for program in ib_{send,write,read,atomic}_{lat,bw}; do
		each_way 4 perftest rdma "$program"
	done
}

run_cases_watched
