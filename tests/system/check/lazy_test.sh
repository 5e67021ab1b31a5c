#!/bin/bash
# `--lazy`: late but legal timing.

# shellcheck source=tests/system/programs/programs.sh
source "$TESTS/programs/programs.sh"

test_a_buffer_reused_too_early() {
	for kind in roce iwarp ib; do
		expect_status 0 nohca run --device $kind early_reuse 7473
		expect_status 1 nohca run --device $kind --lazy early_reuse 7473
		expect_match out.log '^message [0-7] arrived as [1-8]$'
		expect_match err.log '^nohca: --seed [0-9]+ repeats'
		expect_status 3 nohca run --device $kind --check early_reuse 7473
		expect_status 1 nohca run --device $kind --lazy --check early_reuse 7473
		expect_match err.log 'finding: .* the 8 bytes at .* changed between its post and its completion'
	done
}

test_a_receive_is_filled_when_its_completion_is_polled() {
	for kind in roce iwarp; do
		expect_status 0 nohca run --device $kind timing fill
		expect_equal "$(<out.log)" 'before the poll x, after it x'
		expect_status 0 nohca run --device $kind --lazy timing fill
		expect_equal "$(<out.log)" 'before the poll -, after it x'
	done
}

test_datagrams_leave_before_one_is_seen_to_come() {
	expect_equal "$(nohca run timing datagram)" 00
	expect_equal "$(nohca run --lazy --seed 1 timing datagram)" 11
}

test_a_send_that_arrived_counts_although_its_completion_was_held() {
	expect_status 0 nohca run --lazy --report report.json timing unpolled
	expect_equal "$(jq -c .operations.send report.json)" '{"count":1,"bytes":100}'
}

test_the_seed_decides_who_overtakes() {
	local seed orders=()

	expect_equal "$(nohca run timing order)" 01234567
	for seed in 1 2 3 4; do
		orders+=("$(nohca run --lazy --seed $seed timing order)")
		expect_equal "$(nohca run --lazy --seed $seed nohca run timing order)" "${orders[-1]}"
	done
	expect_equal "$(printf '%s\n' "${orders[@]}" | sort -u | wc -l)" 4
}

wait_rdma() {
	nohca wait --device "$device" --timeout "$PATIENCE" "$1"
}

test_correct_programs_pass() {
	local run port device

	for device in roce iwarp; do
		run=(nohca run --device "$device" --lazy --check --)
		pair rdma 7174 "${run[@]}" rping -s -a 127.0.0.1 -C 5 -V --- "${run[@]}" rping -c -a 127.0.0.1 -C 5 -V
		pair rdma 7471 "${run[@]}" rdma_server --- "${run[@]}" rdma_client
	done
	run=(nohca run --lazy --check --)
	for program in 'ibv_rc_pingpong -c -s 100000' 'ibv_ud_pingpong -c -e -s 1000' 'ibv_srq_pingpong -c'; do
		port=$(free_port)
		# shellcheck disable=SC2086 # a command with its options
		both tcp "$port" $program -g 1 -n 50 -p "$port" --- 127.0.0.1
	done
	port=$(free_port)
	both tcp "$port" ib_write_lat -F -n 20 -p "$port" --- 127.0.0.1
}

run_cases
