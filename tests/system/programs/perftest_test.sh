#!/bin/bash
# perftest, set up over its own TCP socket and through the connection manager.
#
# perftest calibrates its clock by a regression that one preemption can spoil, and then refuses to
# report. No figure matters here, so -C (latency in cycles) and -F (report regardless) keep the
# calibration from deciding a test.

# shellcheck source=tests/system/programs/programs.sh
source "$TESTS/programs/programs.sh"

# perftest tcp|rdma PROGRAM [OPTION...]
perftest() {
	local kind=$1 program=$2 port size=65536 options=(-F -n 100 "${@:3}")

	port=$(free_port)
	[[ $kind == tcp ]] || options+=(-R)
	[[ $program == *_bw ]] || { options+=(-C) && size=2; }
	[[ $program != ib_atomic_* ]] || size=8
	both "$kind" "$port" "$program" -p "$port" "${options[@]}" --- 127.0.0.1
	expect_match client.log 'Device +: nohca0'
	expect_match client.log "^ *$size +100 +[0-9]"
}

each_program() {
	local program

	for program in ib_{send,write,read,atomic}_{lat,bw}; do
		perftest "$1" "$program"
	done
}

test_over_tcp() {
	each_program tcp
}

test_over_the_connection_manager() {
	each_program rdma
}

test_both_directions_at_once() {
	perftest tcp ib_send_bw -b
	perftest tcp ib_read_bw -b
}

run_cases_on_both_paths
