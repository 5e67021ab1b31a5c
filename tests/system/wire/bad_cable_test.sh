#!/bin/bash
# Two hosts on a cable that loses, doubles and reorders 5% of the packets each, both ways.

# shellcheck source=tests/system/wire/lib.sh
source "$TESTS/wire/lib.sh"

# over_bad_cable COMMAND...
over_bad_cable() {
	plug_through_relay -p 5
	"$@"
	stop relay
	cat relay.log
	expect_match relay.log 'lost [1-9][0-9]+ doubled [1-9][0-9]+ reordered [1-9][0-9]+$'
}

test_atomics_and_long_messages() {
	SKIPPED='every_opcode_*' over_bad_cable verbs_across traffic_cases
}

test_random_requests_across_the_psn_wrap() {
	over_bad_cable verbs_across verbs_mixture_test
}

test_rping_on_both_families() {
	over_bad_cable rping_across 10.9.0.1 60000
	over_bad_cable rping_across fd09::1 60000
}

run_cases
