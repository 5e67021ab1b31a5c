#!/bin/bash
# Every kind of RC request, at random and verified, on a network with every fault.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

test_a_bad_network_damages_nothing() {
	nohca run --private --seed 1 --report run.json --fault 'drop data rate=0.1%' \
		--fault 'corrupt data rate=0.1%' --fault 'duplicate data rate=1%' \
		--fault 'reorder data rate=0.1% by=1ms' --fault 'delay ack rate=1% by=100us' \
		--fault 'drop ack rate=1%' -- verbs_mixture_test '*' 'two processes'
	jq -e 'all(.faults[]; .hits > 0)' run.json
}

test_a_capture_changes_no_result() {
	nohca run --private --pcap /dev/null -- verbs_transfer_test '*' 'two processes'
}

run_cases
