#!/bin/bash
# As many processes as a node takes, and one more.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

(($(ulimit -Hn) >= 4096)) || skip "the daemon may not have enough descriptors"
expect_status 0 nohca run --private -- full_node 510
