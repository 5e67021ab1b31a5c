#!/bin/bash
# What `nohca run --pcap` writes under a fault is explained as that fault, on each kind of adapter.
# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

# capture KIND [OPTION...]: two rounds of rping between two nodes, into run.pcap. A fault may fail it.
capture() {
	# shellcheck disable=SC2016 # for the inner shell
	nohca run --private --device "$1" --speedup 20 --pcap run.pcap "${@:2}" bash -c '
		nohca run --node server --address 127.0.0.2 rping -s -a 127.0.0.2 -p $0 -C 2 -S 9000 &
		nohca wait --node server $0
		nohca run --node client --address 127.0.0.3 rping -c -a 127.0.0.2 -p $0 -C 2 -S 9000 || kill $!
		wait' "$(free_port)" >run.log 2>&1 || true
	expect_status 0 nohca explain --json run.pcap
	expect_no_match err.log .
}

# told FILTER: of the only connection.
told() {
	expect_equal "$(jq '.connections | length' out.log)" 1
	jq -r ".connections[0] | [$1] | join(\" \")" out.log
}

# A loaded machine can add retransmissions of its own, so other findings may be there too.
has_finding() {
	expect_match <(told '.findings[].cause') "\\b$1\\b"
}

test_transfers_are_counted() {
	local kind

	for kind in roce iwarp ib; do
		capture "$kind"
		expect_equal "$(told '.protocol, .outcome, (.client | .sends, .bytes), (.server | .sends, .writes, .reads, .bytes)')" \
			"$kind closed 4 64 4 2 2 36064"
	done
}

test_lost_packets() {
	local kind

	for kind in roce ib; do
		capture "$kind" --fault 'drop data nth=3'
		has_finding retransmission
		capture "$kind" --fault 'drop REQ nth=1'
		has_finding req_repeated
	done
}

test_damaged_packet() {
	capture roce --fault 'corrupt data nth=2'
	has_finding damaged
}

test_reset_stream() {
	capture iwarp --fault 'reset MPA_REQ'
	expect_match <(told '.outcome') '^(refused|abandoned)$'
}

test_nobody_listens() {
	local kind

	for kind in roce ib; do
		nohca run --private --device "$kind" --pcap run.pcap rping -c -a 127.0.0.1 -C 1 >run.log 2>&1 || true
		expect_status 0 nohca explain --json run.pcap
		expect_equal "$(told '.outcome, .cause, .server.port')" 'refused no_listener 7174'
	done
}

run_cases
