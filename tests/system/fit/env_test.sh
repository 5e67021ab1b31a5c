#!/bin/bash
# `nohca env` and `nohca down`. Each case is a shell of its own.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

is_running() {
	nohca status --json "$@" | jq -e .running >/dev/null
}

test_a_shell_has_the_device_until_down() (
	eval "$(nohca env --name mine0 --limit max_sge=2)"
	expect_equal "$(ibv_devices | awk 'END { print $1 }')" mine0
	expect_equal "$(demand sges 3)" EINVAL
	pair rdma 7174 rping -s -a 127.0.0.1 -C 3 --- rping -c -a 127.0.0.1 -C 3 -V
	expect_status 0 nohca down
	expect_equal "$(<err.log)" ''
	state_is_empty || fail 'the daemon is still there'
	expect_status 255 ibv_devinfo
	expect_status 0 nohca down
)

# An ordinary fabric, begun later, is the clock: it has gone once an idle daemon would have.
test_the_fabric_and_its_rules_stay_with_no_process() (
	nohca env --fabric kept --speedup 1000 >variables
	nohca fault --fabric kept add 'drop REQ'
	nohca run --fabric clock true
	wait_until eval '! is_running --fabric clock'
	nohca run --fabric clock true
	wait_until eval '! is_running --fabric clock'
	# shellcheck source=/dev/null
	source variables
	expect_status 1 transfer_client 127.0.0.1 7471
	expect_equal "$(nohca fault list --json | jq '.rules[0].hits > 0')" true
	nohca down
)

test_down_leaves_running_programs_alone() (
	eval "$(nohca env --fabric busy)"
	start server transfer_server 7471
	wait_rdma 7471
	nohca fault add 'drop REQ'
	expect_status 0 nohca down
	expect_match err.log 'fabric busy is still in use'
	expect_status 0 transfer_client 127.0.0.1 7471
	finish server
	wait_idle
)

test_a_run_that_has_just_ended_does_not_keep_the_fabric() {
	nohca env --fabric brief >/dev/null
	nohca run --fabric brief true
	expect_status 0 nohca down --fabric brief
	expect_equal "$(<err.log)" ''
	! is_running --fabric brief || fail 'the daemon is still there'
}

test_down_names_the_rules_that_never_struck() {
	nohca env --fabric idle --fault 'drop LAP' --fault 'duplicate REQ' >variables
	nohca fault --fabric idle add 'drop SIDR_REQ'
	sh -c '. ./variables; nohca run --fault "drop APR" mistake none' 2>run.log
	expect_status 0 nohca down --fabric idle
	expect_equal "$(<err.log)" "nohca: fault 'drop LAP' never matched
nohca: fault 'drop SIDR_REQ' never matched"
}

test_down_for_one_node() {
	nohca env --fabric two --node a >/dev/null
	nohca env --fabric two --node b >/dev/null
	expect_status 125 nohca down --fabric two --node c
	expect_status 0 nohca down --fabric two --node a
	expect_equal "$(nohca status --fabric two --json | jq -c '.nodes | map(.name)')" '["b"]'
	expect_status 0 nohca down --fabric two
	state_is_empty || fail 'the daemon is still there'
}

test_any_path_is_quoted() {
	local odd=$PWD/$'it\'s "$(touch pwned)" `x`\n\\n #'

	mkdir -m 700 "$odd"
	NOHCA_DIR=$odd nohca env --private >variables
	for shell in sh bash; do
		# shellcheck disable=SC2016
		$shell -c '. ./variables; printf %s "$NOHCA_DIR"; ibv_devices >&2' >out.log 2>err.log
		expect_equal "$(<out.log)" "$odd"
		expect_match err.log nohca0
	done
	[[ ! -e pwned ]] || fail 'a path was run'
	sh -c '. ./variables; nohca down'
	NOHCA_DIR=$odd nohca env --github >variables
	expect_match variables '^NOHCA_DIR<<nohca-[0-9a-f]+$'
	NOHCA_DIR=$odd nohca down
}

test_the_form_for_github() {
	local variables

	mapfile -t variables < <(nohca env --github --lazy --seed 5)
	[[ " ${variables[*]} " == *' NOHCA_LAZY=5 '* ]] || fail "no seed among ${variables[*]}"
	expect_status 0 env "${variables[@]}" ibv_devinfo
	nohca down
}

test_mistakes_leave_nothing_behind() {
	expect_status 125 nohca env --check
	expect_match err.log "'--check' reports on a command, so it belongs to 'nohca run'"
	expect_status 125 nohca env rping
	expect_status 125 sh -c 'nohca env >/dev/full'
	wait_idle
}

run_cases
