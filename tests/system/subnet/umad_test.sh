#!/bin/bash
# The umad and issm devices, through the system's libibumad.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

nohca run --device ib --private -- umad_cases
