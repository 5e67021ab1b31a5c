#!/bin/bash
# An optional feature works exactly when the device reports it.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

# expect_lacking FEATURES OPTION...
expect_lacking() {
	expect_status 0 nohca run --private "${@:2}" -- lacking_features
	expect_equal "$(uniq out.log | xargs)" "$1"
}

test_each_kind_of_device() {
	expect_lacking '' --device roce
	expect_lacking '' --device ib
	expect_lacking 'atomics xrc odp implicit_odp' --device iwarp
}

test_each_can_be_turned_off() {
	local feature

	for feature in atomics windows srq_resize xrc implicit_odp device_memory timestamps parent_domains; do
		expect_lacking "$feature" --limit "$feature=off"
	done
	expect_lacking 'odp implicit_odp' --limit odp=off
}

run_cases
