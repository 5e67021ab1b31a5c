# shellcheck shell=bash
# What the two lengths of the killed daemon's test share.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

# kill_under KIND CONNECTIONS: the programs are told and destroy everything, and the next run has
# a new daemon that works.
kill_under() {
	local run=(nohca run --fabric "$1" --device "$1" --)

	start orphans "${run[@]}" crowd orphans "$2"
	wait_until grep -q . orphans.log
	expect_match orphans.log '^connected$'
	kill -KILL "$(nohca status --fabric "$1" --json | jq .daemon_pid)"
	finish orphans
	expect_status 0 "${run[@]}" crowd mesh 3
}
