#!/bin/bash
# libibverbs' example programs.

# shellcheck source=tests/system/programs/programs.sh
source "$TESTS/programs/programs.sh"

# pingpong KIND BYTES [OPTION...]
pingpong() {
	local kind=$1 size=$2 port

	port=$(free_port)
	both tcp "$port" "ibv_${kind}_pingpong" -p "$port" -s "$size" -n 200 -c "${@:3}" --- 127.0.0.1
	expect_both "^$((size * 200 * 2)) bytes in "
	expect_both '^200 iters in '
	# -c makes the server look at the data, but a difference does not change its exit status.
	expect_no_match server.log 'invalid data'
}

test_devinfo() {
	expect_status 0 "${run[@]}" ibv_devinfo -v
	expect_match out.log '^hca_id:\s+nohca0$'
	expect_match out.log 'state:\s+PORT_ACTIVE'
	expect_match out.log 'link_layer:\s+Ethernet'
	expect_match out.log 'GID\[  0\]:\s+fe80:.*RoCE v2'
	expect_match out.log 'GID\[  1\]:\s+::ffff:[0-9.]+, RoCE v2'
	expect_equal "$(<err.log)" ''
}

test_each_transport_polling_and_sleeping() {
	local events

	for events in '' -e; do
		pingpong rc 20000 -g 1 $events
		pingpong uc 20000 -g 1 $events
		pingpong srq 20000 -g 1 $events
		pingpong ud 1024 -g 1 $events
	done
}

test_link_local_gid() {
	pingpong rc 4096 -g 0
}

test_new_send_interface() {
	pingpong rc 4096 -g 1 -N
}

test_optional_features() {
	pingpong rc 4096 -g 1 --odp --prefetch
	pingpong rc 4096 -g 1 --odp --iodp
	pingpong rc 4096 -g 1 --dm --ts
	expect_both '^Average receive completion clock cycles'
}

run_cases_on_both_paths
