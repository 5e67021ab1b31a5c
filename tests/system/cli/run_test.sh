#!/bin/bash
# `nohca run` behaves like env.
# shellcheck disable=SC2016  # the quoted scripts are for the inner shell
# shellcheck source=tests/system/cli/lib.sh
source "$TESTS/cli/lib.sh"

test_exit_statuses() {
	expect_status 0 nohca run true
	expect_status 42 nohca run -- sh -c 'exit 42'
	expect_status 127 nohca run no-such-command
	expect_match err.log '^nohca: no-such-command: command not found$'
	echo text >plain
	expect_status 126 nohca run ./plain
	expect_status 126 nohca run /
}

test_streams_and_arguments_are_the_commands() {
	expect_equal "$(echo in | nohca run sh -c 'cat; echo err >&2' 2>err.log)" in
	expect_equal "$(<err.log)" err
	expect_equal "$(nohca run printf '[%s]' --help -- '' 'a b')" '[--help][--][][a b]'
}

test_closed_streams_stay_closed() {
	nohca run --private sh -c '! [ -e /proc/$$/fd/0 ] && [ -d /sys/class/infiniband ]' <&- >&- 2>&-
}

test_the_command_inherits_what_env_would_give_it() {
	local look='ls /proc/self/fd; umask; ulimit -n; grep -E "^Sig(Blk|Ign)" /proc/self/status'

	(
		trap '' USR1 CHLD
		umask 0277
		exec 7</dev/null
		expect_equal "$(nohca run --private bash -c "$look")" "$(env bash -c "$look")"
	)
}

test_the_daemon_is_no_child_of_the_command() {
	expect_status 0 nohca run --private python3 -c '
import os
try:
    os.waitpid(-1, os.WNOHANG)
except ChildProcessError:
    print("childless")'
	expect_match out.log childless
}

test_signals_reach_the_command() {
	start job nohca run sh -c 'trap "exit 7" TERM; echo "ready $$"; while sleep 0.01; do :; done'
	wait_until grep -q ready job.log
	expect_equal "$(<job.log)" "ready ${PID[job]}"
	kill "${PID[job]}"
	finish job 7
}

# With --trace, `run` stays as the command's parent.
test_a_run_that_stays_is_like_env_too() {
	local look='ls /proc/self/fd; grep -E "^Sig(Blk|Ign)" /proc/self/status'
	local how='import subprocess, sys; print(subprocess.run(sys.argv[1:]).returncode)'

	expect_status 42 nohca run --trace sh -c 'exit 42'
	expect_status 127 nohca run --trace no-such-command
	expect_equal "$(python3 -c "$how" nohca run --trace sh -c 'kill -TERM $$')" -15
	(
		trap '' USR1 CHLD
		expect_equal "$(nohca run --trace bash -c "$look")" "$(env bash -c "$look")"
	)

	start job nohca run --trace sh -c 'trap "exit 7" HUP; echo ready; while sleep 0.01; do :; done'
	wait_until grep -q ready job.log
	kill -HUP "${PID[job]}"
	finish job 7

	start job nohca run --trace sh -c 'echo $$; exec sleep 600'
	wait_until test -s job.log
	stop job KILL
	wait_until is_dead "$(<job.log)"
}

test_the_users_variables_are_kept() {
	local ours

	ours=$(nohca run printenv LD_PRELOAD)
	expect_equal "$(nohca run nohca run printenv LD_PRELOAD)" "$ours"
	expect_equal "$(LD_PRELOAD="${SANITIZER_RUNTIME:-} libm.so.6" nohca run printenv LD_PRELOAD)" \
		"$ours:libm.so.6"
	ASAN_OPTIONS=verbosity=0 nohca run printenv ASAN_OPTIONS >out.log
	expect_match out.log '^verify_asan_link_order=0:(.*:)?verbosity=0'
}

test_an_installed_copy_finds_its_parts_through_a_path_with_a_space() {
	mkdir -p 'my tools/bin'
	cp "$BUILD/nohca" 'my tools/bin'
	ln -s "$PWD/my tools/bin/nohca" link
	refused 'cannot find .*nohcad' ./link run --private true
	cp -R "$BUILD"/{lib,libexec} 'my tools'
	expect_equal "$(./link run --private ls /sys/class/infiniband)" nohca0
}

run_cases
