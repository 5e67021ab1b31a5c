#!/bin/bash
# Many processes on one address.

# shellcheck source=tests/system/wire/lib.sh
source "$TESTS/wire/lib.sh"

# flow NUMBER: a server on a and a client on b that check each other's data until they are stopped.
flow() {
	local fd rping=(rping -a 10.9.0.1 -p "700$1" -S 3000 -V)

	start "server$1" "${a[@]}" "${run[@]}" "${rping[@]}" -s
	wait_rdma "700$1"
	# The pipe's slow reader keeps the pair from using a whole core, and the log small.
	mkfifo "pipe$1"
	# shellcheck disable=SC2016  # for the inner shell
	start "client$1" "${b[@]}" "${run[@]}" sh -c 'exec "$@" >"$0"' "pipe$1" "${rping[@]}" -c -v
	exec {fd}<"pipe$1"
	PIPE[$1]=$fd
}

# expect_flowing NUMBER...: more rounds than a pipe and a stream's buffer can hold are completed.
expect_flowing() {
	local number

	for number; do
		expect_equal "$(timeout "$PATIENCE" head -c 200000 <&"${PIPE[$number]}" | wc -c)" 200000
	done
}

# end_flow NUMBER server|client SIGNAL: the other end may or may not notice by itself.
end_flow() {
	local name

	stop "$2$1" "$3"
	for name in "server$1" "client$1"; do
		kill "${PID[$name]}" 2>/dev/null || true
		wait_until has_ended "${PID[$name]}"
	done
}

slots_in_use() {
	status a '[.qps[].qpn / 32768 | floor] | sort'
}

test_processes_come_and_go_and_the_daemons_may_stop() {
	local number daemons

	for number in 1 2 3 4; do
		flow "$number"
	done
	expect_flowing 1 2 3 4
	expect_equal "$(slots_in_use)" '[1,2,3,4]'

	end_flow 1 server KILL
	end_flow 3 client TERM
	expect_flowing 2 4
	rping_across 10.9.0.1 100
	wait_until status_is a '.processes | length' 2
	flow 5
	expect_flowing 2 4 5
	expect_equal "$(slots_in_use)" '[1,2,4]'

	mapfile -t daemons < <(for host in a b; do admin $host nohca status --json | jq .daemon_pid; done)
	kill -STOP "${daemons[@]}"
	expect_flowing 2 4 5
	kill -CONT "${daemons[@]}"
	for number in 2 4 5; do
		end_flow "$number" client TERM
	done
}

test_one_program_has_peers_on_both_links() {
	start server "${a[@]}" "${run[@]}" ucmatose -c 2 -S 3000
	wait_rdma 7471
	start neighbour "${a[@]}" "${run[@]}" ucmatose -s 10.9.0.1 -S 3000
	start stranger "${b[@]}" "${run[@]}" ucmatose -s 10.9.0.1 -S 3000
	finish neighbour
	finish stranger
	finish server
	expect_match server.log '^return status 0'
}

group_users() {
	ip maddress show dev wire0 | grep -F "$1" | xargs
}

has_no_users() {
	[[ -z $(group_users "$1") ]]
}

# expect_membership GROUP ADDRESS
expect_membership() {
	start member "${a[@]}" "${run[@]}" stdbuf -oL mckey -m "$1" -b "$2"
	wait_until grep -q 'receiving data transfers' member.log
	expect_match <(group_users "$1") "$1"
	stop member KILL
	wait_until has_no_users "$1"
}

test_the_kernel_limits_the_groups_of_a_process() {
	local -x MOST_GROUPS
	local limit=/proc/sys/net/ipv4/igmp_max_memberships # of the script's own namespace

	plug
	for MOST_GROUPS in 0 20; do
		echo "$MOST_GROUPS" >"$limit"
		expect_status 0 "${a[@]}" "${run[@]}" group_limit
		expect_status 0 "${a[@]}" "${run[@]}" --address 10.9.0.1 group_limit
	done
}

test_a_killed_process_leaves_its_groups() {
	hold job "${a[@]}" "${run[@]}"
	expect_membership 239.1.1.1 10.9.0.1
	expect_membership ff0e::101 fd09::1
	stop job
}

first_qpn() {
	start server "${a[@]}" "${run[@]}" "$@" stdbuf -oL ibv_rc_pingpong -g 1
	wait_until grep -q 'local address' server.log
	stop server
	grep -o 'QPN 0x[0-9a-f]*' server.log
	wait_until status_is a '.processes | length' 0
}

test_a_seed_repeats_qp_numbers() {
	local seeded

	seeded=$(first_qpn --seed 7)
	expect_equal "$(first_qpn --seed 7)" "$seeded"
	[[ $(first_qpn --seed 8) != "$seeded" ]] || fail "seeds 7 and 8 both give $seeded"
}

declare -A PIPE
plug
run_cases
