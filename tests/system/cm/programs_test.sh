#!/bin/bash
# librdmacm's own programs, in two runs on two nodes, while CM messages go astray.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

# At this speed a program has 3 s to answer a DREQ.
SPEEDUP=20
SERVER=127.0.0.2

# under RULE PORT SERVER... --- CLIENT...: the client's run has the rule, and it must strike.
under() {
	local rule=$1 port=$2 server=()
	local run=(nohca run --speedup "$SPEEDUP")

	shift 2
	while [[ $1 != --- ]]; do
		server+=("$1")
		shift
	done
	echo "$rule: ${server[*]}"
	pair rdma "$port" "${run[@]}" --node server --address "$SERVER" "${server[@]}" --- \
		"${run[@]}" --node client --address 127.0.0.3 --fault "$rule" --seed "${seed:-1}" "${@:2}"
}

ucmatose_under() {
	under "$1" 7471 ucmatose -c 100 --- ucmatose -c 100 -s "$SERVER"
	expect_match server.log '^return status 0'
	expect_match client.log '^return status 0'
	expect_no_match client.log 'never (matched|struck)'
}

rping_under() {
	under "$1" 7174 rping -s -a "$SERVER" -C 3 -V --- rping -c -a "$SERVER" -C 3 -V -v
	expect_equal "$(grep -c '^ping data: ' client.log)" 3
}

each_fault() {
	local message

	for message in REQ REP RTU DREQ DREP; do
		"$1" "drop $message nth=1"
		"$1" "duplicate $message"
		"$1" "delay $message by=300ms"
	done
	"$1" 'reorder cm by=20ms'
}

test_ucmatose_with_each_fault() {
	each_fault ucmatose_under
}

test_rping_with_each_fault() {
	each_fault rping_under
}

test_a_fifth_lost() {
	local seed

	for seed in 1 2 3; do
		ucmatose_under 'drop cm rate=20%'
		rping_under 'drop cm rate=20%'
	done
}

test_udaddy_repeats_its_lookup() {
	under 'drop SIDR_REQ nth=1' 7174 udaddy --- udaddy -s "$SERVER"
	expect_match client.log '^return status 0'
	expect_no_match client.log 'never (matched|struck)'
}

run_cases
