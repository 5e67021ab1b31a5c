#!/bin/bash
# A node whose adapters do not all fit on the switch leaves no port taken.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

export NOHCA_FABRIC=full
node=0
while nohca env --device ib --adapters 7 --node n$((++node)) >/dev/null 2>err.log; do :; done
expect_match err.log "no room for node n$node: "
expect_status 0 nohca run --node last ibv_devinfo
expect_match out.log 'state:\s+PORT_ACTIVE'
nohca down
# A full switch has 40,000 files of sysfs, which a busy disk can take a minute to remove.
PATIENCE=$((5 * PATIENCE)) wait_idle
