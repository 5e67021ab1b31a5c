#!/bin/bash
# harness: keep root
# short: .
# Corner cases must come out as on rxe, except where docs/compatibility.md says otherwise.

# shellcheck source=tests/interop/lib.sh
source "$INTEROP/lib.sh"

test_corner_cases() {
	compare_with_linux
}

run_cases
