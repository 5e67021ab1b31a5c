#!/bin/bash
# The verbs tests, with their two sides on two hosts.

# shellcheck source=tests/system/wire/lib.sh
source "$TESTS/wire/lib.sh"

plug_with_mtu 9000
for suite in transfer mixture errors retry qp datagram events memory window srq xrc revocation \
	passive_peer stopped_peer lost_peer fork; do
	verbs_across "verbs_${suite}_test"
done
