#!/bin/bash
# The verbs tests, with their two sides on two nodes of a subnet, under each manager.

# shellcheck source=tests/system/ib/lib.sh
source "$TESTS/ib/lib.sh"

for manager in builtin opensm; do
	two_nodes "$manager"
	verbs_across transfer mixture errors retry qp cq datagram events memory window srq revocation
	close_subnet
done
