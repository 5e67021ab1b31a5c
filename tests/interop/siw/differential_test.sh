#!/bin/bash
# harness: keep root
# Corner cases must come out as on siw, except where docs/compatibility.md says otherwise.

# shellcheck source=tests/interop/lib.sh
source "$INTEROP/lib.sh"

test_corner_cases() {
	compare_with_linux
}

run_cases
