#!/bin/bash
# The SA client against a request that comes seconds late.

# shellcheck source=tests/system/ib/lib.sh
source "$TESTS/ib/lib.sh"

has_asked() {
	[[ $(nohca fault list --fabric "$fabric") =~ by=5s\ +$1\  ]]
}

is_forgotten() {
	check sm saquery -m
	! grep -q 'MGID.*ff12:4001' out.log
}

test_a_late_copy_of_a_join_is_undone() {
	local manager

	for manager in builtin opensm; do
		two_nodes $manager
		nohca fault add --fabric "$fabric" duplicate sa from=a nth=1 by=5s >/dev/null
		start member "${at[@]}" --node a stdbuf -oL mckey -m 239.1.1.1 -b 127.0.0.1
		wait_until grep -q 'joined dgid' member.log
		stop member KILL
		# The join, the leave, the question after the copy's answer, and a second leave.
		wait_until has_asked 4
		wait_until is_forgotten
		close_subnet
	done
}

run_cases
