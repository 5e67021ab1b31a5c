#!/bin/bash
# The verbs tests, with their two sides on two nodes of a subnet, under each manager.

# shellcheck source=tests/system/ib/lib.sh
source "$TESTS/ib/lib.sh"

for manager in builtin opensm; do
	two_nodes "$manager"
	on a verbs_cq_test
	on a verbs_posting_test
	verbs_across xrc datagram events memory window srq revocation transfer mixture errors retry qp
	close_subnet
done
