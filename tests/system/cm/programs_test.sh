#!/bin/bash
# librdmacm's own programs, in two runs on two nodes, while CM messages go astray.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

# At this speed a program has 3 s to answer a DREQ.
SPEEDUP=20
SERVER=127.0.0.2

server=(nohca run --speedup "$SPEEDUP" --node server --address "$SERVER")
client=(nohca run --speedup "$SPEEDUP" --node client --address 127.0.0.3)

expect_every_rule_struck() {
	expect_no_match "$1" 'never (matched|struck)'
}

# ucmatose_under OPTION...: the options go to the client's run.
ucmatose_under() {
	echo "ucmatose $*"
	pair rdma 7471 "${server[@]}" ucmatose -c 100 --- \
		"${client[@]}" "$@" ucmatose -c 100 -s "$SERVER"
	expect_match server.log '^return status 0'
	expect_match client.log '^return status 0'
	expect_every_rule_struck client.log
}

# rping_under OPTION...: they go to the server's, since the client may be gone before the DREP.
rping_under() {
	echo "rping $*"
	pair rdma 7174 "${server[@]}" "$@" rping -s -a "$SERVER" -C 3 -V --- \
		"${client[@]}" rping -c -a "$SERVER" -C 3 -V -v
	expect_equal "$(grep -c '^ping data: ' client.log)" 3
	expect_every_rule_struck server.log
}

# three_faults MESSAGE COMMAND...: runs COMMAND with that message lost once, repeated and late.
three_faults() {
	"${@:2}" --fault "drop $1 nth=1"
	"${@:2}" --fault "duplicate $1"
	"${@:2}" --fault "delay $1 by=300ms"
}

each_fault() {
	local message

	for message in REQ REP RTU DREQ DREP; do
		three_faults "$message" "$1"
	done
	three_faults MRA "$1" --fault 'duplicate REQ' # only a repeated REQ draws one
	"$1" --fault 'reorder cm by=20ms'
}

test_ucmatose_with_each_fault() {
	each_fault ucmatose_under
}

test_rping_with_each_fault() {
	each_fault rping_under
}

test_a_fifth_lost() {
	local seed

	for seed in 1 2 5; do # with these, one of the five messages of rping is lost too
		ucmatose_under --fault 'drop cm rate=20%' --seed "$seed"
		rping_under --fault 'drop cm rate=20%' --seed "$seed"
	done
}

refused_under() {
	expect_status 255 "${client[@]}" "$@" rping -c -a 127.0.0.1
	expect_equal "$(grep -c 'RDMA_CM_EVENT_REJECTED, error 8' err.log)" 1
	expect_every_rule_struck err.log
}

test_a_refusal_with_each_fault() {
	three_faults REJ refused_under
}

# Replies to 127.0.0.1 would stay on the server's node, so the path takes the link-local GIDs.
test_a_loopback_source_reaches_another_node() {
	pair rdma 7174 "${server[@]}" rping -s -C 3 -V --- \
		"${client[@]}" rping -c -I 127.0.0.1 -a "$SERVER" -C 3 -V -v
	expect_equal "$(grep -c '^ping data: ' client.log)" 3
}

test_udaddy_repeats_its_lookup() {
	pair rdma 7174 "${server[@]}" udaddy --- \
		"${client[@]}" --fault 'drop SIDR_REQ nth=1' --fault 'delay SIDR_REP by=10ms' \
		udaddy -s "$SERVER"
	expect_match client.log '^return status 0'
	expect_every_rule_struck client.log
}

run_cases
