#!/bin/bash
# The harness itself must be able to fail a test.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

test_tests_are_unprivileged() {
	((EUID != 0)) || fail 'running as root'
}

test_the_status_is_passed_on() {
	expect_status 7 "$TESTS/harness/run" "$BUILD" sh -c 'echo evidence >some.log; exit 7'
	expect_match out.log '^evidence$'
}

test_a_file_left_behind_fails() {
	# shellcheck disable=SC2016 # for the inner shell
	expect_status 1 "$TESTS/harness/run" "$BUILD" sh -c 'touch "$NOHCA_DIR/forgotten"'
	expect_match out.log '/forgotten$'
}

test_a_process_left_behind_fails_and_is_ended() {
	# shellcheck disable=SC2016 # for the inner shell
	expect_status 1 supervise 60 1 sh -c 'setsid sleep 600 & echo $!'
	expect_match err.log 'processes remain'
	has_ended "$(<out.log)" || fail 'the process is still there'
}

test_an_orphan_that_crashes_fails() {
	# shellcheck disable=SC2016 # for the inner shell
	expect_status 1 supervise 60 60 bash -c 'ulimit -c 0; (tail --pid $$ -s 0.01 -f /dev/null; kill -ABRT $BASHPID) &'
	expect_match err.log 'Aborted'
}

test_the_time_limit_holds() {
	expect_status 1 supervise 1 1 sleep 600
	expect_match err.log 'not finished after 1 s'
}

run_cases
