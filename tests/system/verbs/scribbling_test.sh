#!/bin/bash
# A few peers that scribble over their shared memory. scribbling_long.sh has many.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

expect_status 0 nohca run --private -- scribbling '*' 'two processes'
expect_match err.log 'PASSED.* 3 test'
