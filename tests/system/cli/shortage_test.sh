#!/bin/bash
# Too few descriptors, and a full disk.
# shellcheck disable=SC2016  # the quoted scripts are for the inner shell
# shellcheck source=tests/system/cli/lib.sh
source "$TESTS/cli/lib.sh"

test_a_program_without_descriptors_gets_emfile() {
	expect_status 0 nohca run --private shortage own
	expect_status 0 nohca run --private --device ib shortage own
}

# Its daemon inherits the limit.
test_a_run_without_descriptors_says_so() {
	local limit=7

	until prlimit --nofile=$limit "$BUILD/nohca" run --private \
		--pcap run.pcap ibv_devinfo >out.log 2>err.log; do
		expect_match err.log '^nohca: .*(Too many open files|descriptors)'
		((++limit < 64)) || fail "no limit is enough"
	done
	expect_match out.log PORT_ACTIVE
	((limit > 7)) || fail "no run was refused"
}

has_lines() {
	(($(wc -l <"$1") >= $2))
}

test_a_daemon_without_descriptors_keeps_its_programs_and_refuses_more() {
	local daemon used spare lines=1

	mkfifo requests
	exec 8<>requests
	start inside nohca run --fabric tight sh -c 'exec shortage daemon <requests 8>&-'
	wait_until has_lines inside.log 1
	daemon=$(query .daemon_pid --fabric tight)
	used=$(find "/proc/$daemon/fd" -mindepth 1 | wc -l)
	for spare in 3 6; do
		prlimit --pid "$daemon" --nofile=$((used + spare)):
		refused "daemon of fabric tight has too few of its $((used + spare)) descriptors" \
			nohca run --fabric tight true
		echo >&8
		wait_until has_lines inside.log $((++lines))
		expect_equal "$(tail -n 1 inside.log)" 'Too many open files in system, served'
	done
	expect_equal "$(query .daemon_pid --fabric tight)" "$daemon"

	prlimit --pid "$daemon" --nofile=$((used + 100)):
	echo >&8
	wait_until has_lines inside.log $((++lines))
	expect_equal "$(tail -n 1 inside.log)" 'Success, served'
	expect_status 0 nohca run --fabric tight ibv_devinfo
	stop inside
	exec 8>&-
}

# on_small_disk COMMAND...: it has a folder "disk" of 16 KiB.
on_small_disk() {
	mkdir -p disk
	unshare -Urm sh -c 'mount -t tmpfs -o size=16k,mode=700 none disk && exec "$@"' - "$@"
}

test_a_disk_that_fills_under_a_capture_fails_the_run_but_not_its_command() {
	need_namespaces
	on_small_disk true || skip "this machine allows no mount in a user namespace"
	! on_small_disk nohca run --private --pcap disk/run.pcap sh -c 'crowd alone 20 && echo done' \
		>out.log 2>err.log || fail "the run succeeded"
	expect_equal "$(<out.log)" 'done'
	expect_equal "$(<err.log)" "nohca: --pcap: cannot write 'disk/run.pcap': No space left on device"
}

test_a_state_folder_on_a_full_disk_is_named() {
	need_namespaces
	on_small_disk true || skip "this machine allows no mount in a user namespace"
	! NOHCA_DIR=$PWD/disk on_small_disk nohca run true 2>err.log || fail "the run succeeded"
	expect_match err.log "^nohca: .*$PWD/disk.*No space left on device"
}

run_cases
