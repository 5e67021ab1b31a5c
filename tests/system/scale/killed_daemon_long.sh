#!/bin/bash
# The daemon is killed under programs that hold many connections, on each kind of adapter. They are
# told, destroy everything, and the next run has a new daemon that works.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

# kill_under KIND CONNECTIONS
kill_under() {
	local run=(nohca run --fabric "$1" --device "$1" --)

	start orphans "${run[@]}" crowd orphans "$2"
	wait_until grep -q . orphans.log
	expect_match orphans.log '^connected$'
	kill -KILL "$(nohca status --fabric "$1" --json | jq .daemon_pid)"
	finish orphans
	expect_status 0 "${run[@]}" crowd mesh 3
}

test_roce() {
	kill_under roce 1000
}

test_ib() {
	kill_under ib 1000
}

# Each connection takes descriptors.
test_iwarp() {
	kill_under iwarp 200
}

run_cases
