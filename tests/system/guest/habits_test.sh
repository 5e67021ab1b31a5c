#!/bin/bash
# Programs that fork, daemonise, close every descriptor or end their main thread.
# shellcheck source=tests/system/guest/lib.sh
source "$TESTS/guest/lib.sh"

build_habits habits

close_in_every_way() {
	local way

	for way in close close_range closefrom dup2; do
		expect_answers 2 nohca run "$@" ./habits $way
	done
}

test_the_adapter_survives_the_closing_of_every_descriptor() {
	serving --- close_in_every_way
}

test_so_does_an_iwarp_adapter() {
	serving --device iwarp --- close_in_every_way --device iwarp
}

test_so_does_an_infiniband_adapter() {
	serving --device ib --- expect_answers 3 nohca run --device ib ./habits closefrom fork
}

has_said() {
	(($(cat out.log err.log | wc -l) >= $1))
}

# daemonise HABIT...: each of which talks once.
daemonise() {
	expect_status 0 nohca run ./habits "$@"
	wait_until has_said $#
	expect_equal "$(cat out.log err.log)" "$(printf 'answered\n%.0s' "$@")"
}

test_a_daemon_outlives_its_run() {
	serving --- daemonise daemonise
	serving --- daemonise talk daemonise
}

# The second child gets the context that librdmacm has opened in its parent.
test_children_talk_before_and_after_their_parent_does() {
	serving --- expect_answers 4 nohca run ./habits fork talk fork talk
	serving --- expect_answers 3 nohca run --check ./habits talk fork talk
}

end_main_threads() {
	expect_answers 1 nohca run ./habits main_ends_last
	expect_answers 1 nohca run ./habits main_ends_first
	expect_answers 2 nohca run ./habits talk main_ends_first
	expect_answers 1 nohca run ./habits childs_main_ends
}

test_a_process_ends_with_its_own_last_thread() {
	serving --- end_main_threads
}

limit_file_sizes() {
	expect_answers 1 bash -c 'ulimit -Sf 1 && exec nohca run ./habits talk'
	expect_status 1 nohca run bash -c 'ulimit -f 1 && exec shortage daemon </dev/null'
	expect_match err.log 'opening the device: File too large$'
	refused 'ulimit -Hf\) is 1 KiB, and .* needs [0-9]+ KiB' bash -c 'ulimit -f 1 && exec nohca run true'
}

test_a_limit_on_file_sizes_raises_no_signal() {
	serving --- limit_file_sizes
	# The daemon inherits it too.
	expect_answers 1 bash -c 'ulimit -Sf 1 && exec nohca run --private sh -c "
		./habits serve & nohca wait 7471 && ./habits talk && kill \$!"'
}

run_cases
