#!/bin/bash
# What becomes of a program's verbs when the daemon stops or dies.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

# run_case PATTERN
run_case() {
	expect_status 0 nohca run -- verbs_orphan "$1" 'two processes'
	expect_match err.log 'PASSED.* 1 test'
}

test_stopped() {
	run_case 'a_stopped_daemon*'
}

test_killed() {
	run_case 'a_killed_daemon*'
	# The next daemon clears away the files of the last.
	nohca run true
}

run_cases
