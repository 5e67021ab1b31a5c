#!/bin/bash
# `--check` lists 1,000 each of findings, notes and leaks, and counts the rest.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

# scatter_past LEFT_OUT: without addr2line, which would take minutes over so many places.
scatter_past() {
	local level

	expect_status 3 env PATH=/nowhere "$(command -v nohca)" run --check --report report.json \
		"$(command -v scatter)" $((1000 + $1))
	for level in finding note leak; do
		expect_equal "$(jq -c "[(.${level}s | length), .left_out.${level}s]" report.json)" "[1000,$1]"
		expect_equal "$(grep -c "^nohca: $level: " err.log)" 1000
	done
	expect_match err.log "^nohca: --check: $((1000 + $1)) findings$"
}

scatter_past 0
expect_no_match err.log shown
scatter_past 1
expect_equal "$(grep shown err.log)" \
	"$(printf 'nohca: --check: only 1000 %s are shown, and 1 more left out\n' findings notes leaks)"
