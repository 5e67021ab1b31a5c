#!/bin/bash
# Fabrics and nodes, from the command line.
# shellcheck disable=SC2016  # the quoted scripts are for the inner shell
# shellcheck source=tests/system/cli/lib.sh
source "$TESTS/cli/lib.sh"

test_a_contradiction_names_both_values() {
	hold job --node a --name first --address 127.0.0.7
	refused 'second.*first' nohca run --node a --name second true
	refused '127.0.0.8.*127.0.0.7' nohca run --node a --address 127.0.0.8 true
	refused 'node b.*127.0.0.7.*node a' nohca run --node b --address 127.0.0.7 true
	expect_equal "$(device_name --node a --device roce)" first
	stop job
}

test_an_idle_daemon_adopts_new_options() {
	local daemon

	hold keeper --fabric f --node keeper
	daemon=$(query .daemon_pid --fabric f)
	expect_equal "$(device_name --fabric f --name one)" one
	expect_equal "$(device_name --fabric f --name two)" two
	expect_equal "$(device_name --fabric f)" nohca0
	expect_equal "$(query .daemon_pid --fabric f)" "$daemon"
	stop keeper
}

test_a_nested_nohca_defaults_to_its_run() {
	local outer=(nohca run --private --node a --name mine --address 10.1.2.3)

	"${outer[@]}" nohca run nohca status --json >out.log
	expect_equal "$(jq -c '[.nodes[] | .name, .address, (.runs | length)]' out.log)" '["a","10.1.2.3",2]'
	expect_equal "$("${outer[@]}" nohca run --node b ls /sys/class/infiniband)" mine
	expect_equal "$("${outer[@]}" nohca run --fabric f nohca status --json | jq -r .fabric)" f
	refused 'other.*mine' "${outer[@]}" nohca run --name other true
}

test_private_fabrics_are_apart() {
	hold first --private --name one
	hold second --private --name two
	expect_equal "$(device_name --private)" nohca0
	stop first
	stop second
}

test_guids_outlast_a_restart_and_differ_between_nodes() {
	local guid

	guid=$(attribute node_guid --private --node a --address 10.0.0.1)
	expect_equal "$(attribute node_guid --private --node a --address 10.0.0.1)" "$guid"
	[[ $(attribute node_guid --private --node b --address 10.0.0.1) != "$guid" ]] || fail "same for b"
	[[ $(attribute node_guid --private --node a --address 10.0.0.2) != "$guid" ]] || fail "same at .2"
}

test_status_shows_nodes_as_text_and_json() {
	hold a --fabric shown --node a
	hold b --fabric shown --node b
	expect_equal "$(query '.nodes[] | [.name, .runs[0].pid] | @sh' --fabric shown --node b)" "'b' ${PID[b]}"
	expect_status 0 nohca status --fabric shown
	expect_match out.log '^fabric: shown$'
	expect_match out.log '^  - name: a$'
	expect_match out.log '^    address: 127.0.0.2$'
	refused 'no node c' nohca status --fabric shown --node c
	stop a
	stop b
}

test_status_shows_a_live_connection() {
	start server nohca run --fabric live --node a --address 127.0.0.5 rping -s
	nohca wait --fabric live --timeout "$PATIENCE" 7174
	start client nohca run --fabric live --node b rping -c -a 127.0.0.5
	wait_until sh -c 'nohca status --fabric live --node a >out.log && grep -q ESTABLISHED out.log'
	expect_match out.log "^ +${PID[server]} +ESTABLISHED +passive +127.0.0.5:7174 "
	expect_match out.log "^ +[0-9a-fx]+ +${PID[server]} +RC +RTS "
	expect_equal "$(query '.nodes[0].processes[].command' --fabric live --node b)" rping
	kill -KILL "${PID[server]}" "${PID[client]}" || true # one may end on losing the other
	finish server any 2>/dev/null
	finish client any 2>/dev/null
}

test_status_keeps_a_process_name_as_text() {
	nohca run --private sh -c 'printf "a\033[2J\377\"" >/proc/$$/comm; nohca status --json; :' >out.log
	expect_equal "$(jq -r '.nodes[0].runs[0].command' out.log)" 'a?[2J?"'
}

run_cases
