#!/bin/bash
# One bout of the stress program on each kind of adapter.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

one_bout_on() {
	stress --seed 11 --act 40 --pause 150 --patience "$PATIENCE" "$1"
}

test_roce() { one_bout_on roce; }
test_ib() { one_bout_on ib; }
test_iwarp() { one_bout_on iwarp; }

run_cases
