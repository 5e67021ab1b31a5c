#!/bin/bash
# As many members as a multicast group takes, and one more.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

(($(ulimit -Hn) >= 16384)) || skip "the daemon may not have enough descriptors"
# The sender has a descriptor for each member.
ulimit -Sn 4096
expect_status 0 nohca run --private --adapters 8 -- full_group 2048
