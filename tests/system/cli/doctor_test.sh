#!/bin/bash
# nohca doctor, on this machine and with one thing at a time broken.
# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

# check NAME FIELD: of the JSON in out.log.
check() {
	jq -r --arg name "$1" ".checks[] | select(.name == \$name) | .$2" out.log
}

test_working_machine() {
	local kind

	expect_status 0 nohca doctor
	for kind in roce iwarp ib; do
		expect_match out.log "^ok +$kind device +nohca0 connected to itself and delivered a message$"
	done
	expect_match out.log "^ok +state folder +$NOHCA_DIR$"
	expect_match out.log '^nohca works here'
	expect_no_match out.log $'^failed|\e'
}

test_limits_are_found_and_are_no_failure() {
	local cpu

	cpu=$(taskset -cp $$ | sed 's/.*: //; s/[-,].*//')
	expect_status 0 refuse_cma prlimit --nofile=512 taskset -c "$cpu" env PATH="$PWD" \
		"$(command -v nohca)" doctor --json
	expect_equal "$(jq .works out.log)" true
	expect_equal "$(check 'direct placement' state) $(check processors state)" 'limited limited'
	expect_match <(check 'direct placement' remedy) 'allow process_vm_readv'
	expect_match <(check 'open files' finding) 'at most 512'
	expect_equal "$(check programs remedy)" 'on Debian: apt install ibverbs-utils rdmacm-utils perftest'
	expect_equal "$(check 'roce device' state)" ok
}

test_unsafe_state_folder() {
	mkdir -m 777 $'open\e\xff'
	expect_status 1 env NOHCA_DIR="$PWD/"$'open\e\xff' nohca doctor --json
	expect_equal "$(jq .works out.log) $(check 'state folder' state) $(check 'roce device' state)" \
		'false failed failed'
	expect_match <(check 'state folder' finding) 'other users can write.*must have mode 0700'
}

test_missing_parts() {
	mkdir -p alone/bin
	cp "$BUILD/nohca" alone/bin
	expect_status 1 alone/bin/nohca doctor
	expect_match out.log '^failed +installation +cannot find .*libibverbs.so.1: build or install nohca again'
	expect_match out.log '^nohca does not work here yet'
}

# In a network namespace of the test's own.
test_taken_port() {
	unshare -rn true 2>/dev/null || return 0
	expect_status 0 unshare -rn bash -c 'ip link set lo up &&
		nohca run --private --netdev lo nohca doctor --json'
	expect_match <(check 'other hosts' finding) 'UDP port 4791 is in use'
	expect_match <(check 'other hosts' remedy) 'another network namespace'
}

run_cases
