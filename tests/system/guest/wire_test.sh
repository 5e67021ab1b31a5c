#!/bin/bash
# The same habits, where the adapter has a socket too.
# shellcheck source=tests/system/wire/lib.sh
source "$TESTS/wire/lib.sh"

test_the_socket_survives_closing_and_a_child_gets_its_own() {
	cc -D_GNU_SOURCE -DSERVER='"10.9.0.1"' -pthread -o habits "$TESTS/guest/programs/habits.c" -lrdmacm -libverbs
	start server "${a[@]}" "${run[@]}" ./habits serve
	wait_rdma 7471
	expect_status 0 "${b[@]}" "${run[@]}" ./habits closefrom fork talk
	expect_equal "$(grep -c '^answered$' out.log)" 4
	stop server
}

plug
run_cases
