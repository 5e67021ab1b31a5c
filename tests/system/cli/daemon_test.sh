#!/bin/bash
# The daemon's life.
# shellcheck disable=SC2016  # the quoted scripts are for the inner shell
# shellcheck source=tests/system/cli/lib.sh
source "$TESTS/cli/lib.sh"

test_fifty_runs_start_one_daemon() {
	local i

	mkfifo gate
	exec 8<>gate
	for i in {1..50}; do
		start "run$i" nohca run --fabric crowd sh -c 'echo in && read -r _ <gate'
	done
	for i in {1..50}; do
		wait_until grep -q in "run$i.log"
	done
	expect_equal "$(query '[.nodes[].runs[]] | length' --fabric crowd)" 50
	expect_equal "$(grep -lsaF "$NOHCA_DIR/crowd.fabric" /proc/[0-9]*/cmdline | xargs grep -lsa ^nohcad | wc -l)" 1
	printf '\n%.0s' {1..50} >&8
	for i in {1..50}; do
		finish "run$i"
	done
	exec 8>&-
}

test_it_keeps_nothing_of_its_starter() {
	local daemon

	expect_equal "$(nohca run --private echo back 3>&1 4>&1 9>&1)" back
	: >secret
	(ulimit -Sn 100 && hold job --fabric clean 3<secret 4<secret 77<secret && echo "${PID[job]}" >pid)
	daemon=$(query .daemon_pid --fabric clean)
	readlink "/proc/$daemon"/{cwd,fd/*} >links.log || true
	expect_no_match links.log "^$PWD"
	[[ $(cut -d' ' -f6 "/proc/$daemon/stat") != $(cut -d' ' -f6 "/proc/$$/stat") ]] ||
		fail "the daemon is in our session"
	expect_match "/proc/$daemon/limits" '^Max open files +([0-9]+) +\1 '
	kill "$(<pid)"
}

test_it_sleeps_and_has_no_network_socket() {
	local daemon before inode

	hold job --fabric quiet
	daemon=$(query .daemon_pid --fabric quiet)
	wait_until grep -q '^State:.S' "/proc/$daemon/status"
	for inode in $(readlink "/proc/$daemon"/fd/* | sed -n 's/^socket:\[\(.*\)\]/\1/p'); do
		expect_match /proc/net/unix " $inode( |\$)"
	done
	before=$(grep ^voluntary_ctxt "/proc/$daemon/status")
	sleep 1.5 # an absence cannot be waited for; this is longer than any timer of an idle daemon
	expect_equal "$(grep ^voluntary_ctxt "/proc/$daemon/status")" "$before"
	stop job
}

test_it_leaves_nothing_behind() {
	local daemon

	daemon=$(nohca run nohca status --json | jq .daemon_pid)
	wait_until is_dead "$daemon"
	wait_idle
	expect_equal "$(query .running)" false
	expect_status 0 nohca status
	expect_match out.log 'is not running'
	state_is_empty || fail "status started a daemon"
}

# A `wait` that gives up is a daemon's only client, so each one makes its daemon leave at once.
come_and_go() {
	local status

	for _ in {1..40}; do
		status=0
		nohca wait --fabric busy --timeout 0 1 2>>"$1.errors" || status=$?
		((status == 1)) || fail "$(tail -n 1 "$1.errors")"
	done
}

test_leaving_never_turns_a_newcomer_away() {
	local name

	for name in a b c; do
		start "$name" come_and_go "$name"
	done
	for name in a b c; do
		finish "$name"
	done
}

# Returns once two daemons in turn have started, found themselves unused, and left.
let_graces_pass() {
	local witness

	for _ in 1 2; do
		witness=$(nohca run --private nohca status --json | jq .daemon_pid)
		wait_until is_dead "$witness"
	done
}

test_a_child_that_outlives_its_run_keeps_the_device() {
	nohca run --private python3 -c '
import subprocess
subprocess.Popen(["sh", "-c", "until [ -e go ]; do sleep 0.05; done; ibv_devinfo >late.log; : >end"],
                 close_fds=True, start_new_session=True)'
	let_graces_pass
	: >go
	wait_until test -e end
	expect_match late.log PORT_ACTIVE
	wait_idle
}

test_a_command_without_the_library_keeps_its_run() {
	local bare=(env -u LD_PRELOAD sh -c 'echo $$ && exec sleep 600') name

	start new nohca run --fabric new "${bare[@]}"
	start old strace -o /dev/null -e inject=pidfd_open:error=ENOSYS nohca run --fabric old "${bare[@]}"
	wait_until test -s new.log -a -s old.log
	let_graces_pass
	for name in new old; do
		expect_equal "$(query '.nodes[0].runs[0].pid' --fabric "$name")" "$(<"$name.log")"
		kill "$(<"$name.log")"
		finish "$name" any 2>/dev/null
	done
	wait_idle
}

test_sigterm_ends_it_cleanly() {
	hold job
	kill "$(query .daemon_pid)"
	wait_idle
	stop job
}

test_a_killed_daemon_is_replaced_and_its_files_cleared() {
	local first second

	hold one --fabric one
	hold two --fabric two
	first=$(query .daemon_pid --fabric one) second=$(query .daemon_pid --fabric two)
	kill -KILL "$first" "$second"
	wait_until is_dead "$first"
	wait_until is_dead "$second"
	expect_equal "$(device_name --fabric one --name again)" again
	wait_idle
	stop one
	stop two
}

test_another_version_gets_a_clear_error() {
	mkdir -m 700 "$NOHCA_DIR/old.fabric"
	start old old_daemon "$NOHCA_DIR/old.fabric/socket"
	wait_until grep -q listening old.log
	refused 'fabric old is run by nohca 0.0.1/1, and this is [0-9]' nohca run --fabric old true
	finish old
	rm -r "$NOHCA_DIR/old.fabric"
}

run_cases
