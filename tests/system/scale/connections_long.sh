#!/bin/bash
# Many connections and many processes, with few descriptors. Each connection carries checked
# messages both ways.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

# The hard limit too, so it holds for the daemon as well.
ulimit -n 1024

# crowd_on KIND SCENE N
crowd_on() {
	echo "$*"
	expect_status 0 nohca run --private --device "$1" -- crowd "${@:2}"
	cat out.log
}

test_both_ends_of_10000_in_one_process() {
	crowd_on roce alone 10000
	crowd_on ib alone 10000
}

test_10000_between_two_processes() {
	crowd_on roce cost 10000
	crowd_on ib cost 10000
}

test_64_processes_all_to_all() {
	crowd_on roce mesh 64
	crowd_on ib mesh 64
}

# ends_reported SCRIPT LISTED LEFT_OUT
ends_reported() {
	expect_status 0 nohca run --private --report report.json sh -c "$1"
	expect_equal "$(jq -c '[(.connections | length), .left_out.connections,
		(.connection_endings | add)]' report.json)" "[$2,$3,$(($2 + $3))]"
}

# A client that nobody listens to is one end. A run on another fabric is added up in another way.
test_a_report_lists_10000_ends_and_counts_the_rest() {
	local refused='rping -c -a 127.0.0.1'

	ends_reported 'crowd alone 5000' 10000 0
	ends_reported "crowd alone 5000 && ! $refused" 10000 1
	ends_reported "! $refused && nohca run --private crowd alone 5000" 10000 1
}

run_cases
