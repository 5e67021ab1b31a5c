#!/bin/bash
# A region of 8 GiB.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

test_registering_touches_nothing() {
	expect_status 0 nohca run --private -- huge_region
	expect_match err.log 'PASSED.* 1 test'
}

run_cases
