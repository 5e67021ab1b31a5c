#!/bin/bash
# Many iWARP connections. Each end takes a descriptor in its program and one in its daemon.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

(($(ulimit -Hn) >= 16384)) || skip "a process may not have enough descriptors"
ulimit -Sn 1024
run=(nohca run --device iwarp)

test_both_ends_of_5000_in_one_process() {
	expect_status 0 "${run[@]}" --private -- crowd alone 5000
}

# On two fabrics, so that neither daemon has both ends.
test_10000_between_two_processes() {
	start server "${run[@]}" --private -- crowd serve 10000
	wait_until grep -q . server.log
	expect_status 0 "${run[@]}" --private -- crowd dial 10000 <server.log
	finish server
}

test_64_processes_all_to_all() {
	expect_status 0 "${run[@]}" --private -- crowd mesh 64
}

run_cases
