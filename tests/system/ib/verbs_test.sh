#!/bin/bash
# The verbs tests that depend on addresses, between two nodes of a subnet. verbs_long.sh has more.

# shellcheck source=tests/system/ib/lib.sh
source "$TESTS/ib/lib.sh"

two_nodes builtin
verbs_across transfer qp datagram
close_subnet
