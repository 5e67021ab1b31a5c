#!/bin/bash
# Ten thousand closes. They leave as many ports in TCP's timewait, so where the user may, they get a
# network namespace of their own.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

if unshare -Urn ip link set lo up 2>/dev/null; then
	exec unshare -Urn sh -c 'ip link set lo up && exec nohca run --private --device iwarp cm_close'
fi
exec nohca run --private --device iwarp cm_close
