#!/bin/bash
# `nohca fault` and `nohca trace` on a live fabric, and the rules that strike a sender.

# shellcheck source=tests/system/faults/lib.sh
source "$TESTS/faults/lib.sh"

# refused REGEX ARGUMENT...
refused() {
	expect_status 125 nohca fault "${@:2}"
	expect_match err.log "$1"
}

test_mistakes_are_named() {
	on roce
	refused 'needs add, list or clear'
	refused "unknown word 'remove' .* use add, list or clear" remove
	refused 'needs a rule' add
	refused "unknown target 'RTS'; use REQ, " add drop RTS
	refused 'fabric idle is not running' add --fabric idle drop REQ
	expect_status 0 nohca fault list --fabric idle --json
	expect_equal "$(jq -c .rules out.log)" '[]'
	serve
	refused "'close' ends a TCP connection" add "${fabric[@]}" 'close cm'
	stop server
}

test_rules_are_added_counted_and_cleared() {
	on roce
	serve -C 1
	nohca fault add "${fabric[@]}" 'drop REQ nth=1'
	nohca fault add "${fabric[@]}" drop REJ
	nohca fault add "${fabric[@]}" --node c 'drop cm'
	start keeper "${b[@]}" sleep "$PATIENCE"
	pings 1
	expect_status 0 "${client[@]}"
	finish server
	rules_are 'map(.hits) == [1, 0, 0] and .[0].matches >= 2 and .[2].node == "c"'
	expect_status 0 nohca fault list "${fabric[@]}"
	expect_match out.log 'drop REQ nth=1 +[0-9]+ +1'
	nohca fault clear "${fabric[@]}" --node c 2>/dev/null
	rules_are 'length == 2'
	expect_status 0 nohca fault clear "${fabric[@]}"
	expect_equal "$(<err.log)" "nohca: fault 'drop REJ' never matched"
	rules_are 'length == 0'
	stop keeper
}

test_trace_follows_every_run() {
	local kind

	for kind in roce iwarp; do
		on "$kind"
		start trace nohca trace "${fabric[@]}"
		start other nohca trace "${fabric[@]}" --node c
		wait_until grep -q "following fabric $kind" trace.log
		wait_until grep -q "following fabric $kind" other.log
		serve -C 1
		pings 1 --fault 'delay cm nth=1 by=1ms'
		expect_status 0 "${client[@]}"
		finish server
		kill "${PID[trace]}" "${PID[other]}"
		finish trace
		finish other
		expect_match trace.log ' ms +a -+ (MPA_)?REQ -+> b .*\[delayed by 1 ms\]$'
		expect_match trace.log " b +pid ${PID[server]} gets CONNECT_REQUEST"
		expect_no_match trace.log $'\033'
		expect_no_match other.log ' ms '
	done
}

# on_a_terminal COMMAND...
on_a_terminal() {
	script -qec "${*@Q}" /dev/null >terminal.log </dev/null || true
}

test_colour_is_for_terminals_that_want_it() {
	local run=(nohca run --private --trace --fault 'delay REQ by=1ms' rping -c -a 127.0.0.1)

	TERM=xterm NO_COLOR='' on_a_terminal "${run[@]}"
	expect_match terminal.log $'\033''\[31m +\[delayed'
	TERM=xterm NO_COLOR=1 on_a_terminal "${run[@]}"
	expect_match terminal.log '\[delayed'
	expect_no_match terminal.log $'\033'
}

test_a_killed_senders_message_still_arrives() {
	local kind

	for kind in roce:REQ ib:REQ iwarp:MPA_REQ; do
		on "${kind%:*}"
		start trace nohca trace "${fabric[@]}"
		wait_until grep -q following trace.log
		serve
		pings 1 --fault "kill ${kind#*:}"
		expect_status 137 "${client[@]}"
		wait_until grep -Eq 'b +[0-9a-f]{8} .* on (MPA_)?(REQ|request)' trace.log
		expect_match trace.log 'REQ -+> b .*\[sender killed\]$'
		dismiss server
		stop trace
	done
}

test_the_sender_may_be_the_peer() {
	on roce
	serve
	pings 1 --fault 'kill REP'
	start client "${client[@]}"
	finish server 137 2>/dev/null
	dismiss client
}

port_of_a_is() {
	"${a[@]}" ibv_devinfo | grep -c "PORT_$1" >/dev/null
}

test_a_cable_comes_back_after_its_time() {
	on roce
	serve -C 1
	pings 1 --trace --fault 'unplug REQ nth=1 for=50ms'
	expect_status 0 "${client[@]}"
	finish server
	expect_match err.log 'REQ -+> b .*\[sender unplugged for 50 ms\]$'
}

test_a_cable_stays_out_until_its_rule_goes() {
	local kind

	for kind in roce ib iwarp; do
		on "$kind"
		serve
		start keeper "${a[@]}" sleep "$PATIENCE"
		nohca fault add "${fabric[@]}" unplug cm from=a
		pings 1
		start client "${client[@]}"
		wait_until port_of_a_is DOWN
		nohca fault clear "${fabric[@]}"
		wait_until port_of_a_is ACTIVE
		dismiss client
		dismiss server
		stop keeper
	done
}

test_an_mpa_reply_does_not_cross_a_pulled_cable() {
	on iwarp
	serve
	pings 1 --trace --fault 'unplug MPA_REQ'
	start client "${client[@]}"
	wait_until grep -q 'gets UNREACHABLE' client.log
	dismiss client
	dismiss server
}

test_a_corrupt_message_is_counted_and_repeated() {
	on roce
	serve -C 1
	start keeper "${b[@]}" sleep "$PATIENCE"
	pings 1 --trace --fault 'corrupt REQ nth=1'
	expect_status 0 "${client[@]}"
	finish server
	expect_match err.log 'REQ -+x b .*\[corrupted\]$'
	status_is '.nodes[] | select(.name == "b") | .counters.dropped_bad_icrc == 1'
	stop keeper
}

test_rules_reach_the_subnet_administrator() {
	on ib
	serve -C 1
	pings 1 --trace --fault 'drop sa nth=1'
	expect_status 0 "${client[@]}"
	finish server
	expect_match err.log 'a -+ SA -+x .*\[dropped\]$'
	serve
	pings 1 --fault 'kill sa from=a'
	expect_status 137 "${client[@]}"
	stop server
}

test_a_fabric_has_32_rules() {
	local i

	on roce
	serve -C 1
	start keeper "${b[@]}" sleep "$PATIENCE"
	for ((i = 1; i < 32; i++)); do
		nohca fault add "${fabric[@]}" "drop LAP nth=$i"
	done
	nohca fault add "${fabric[@]}" 'duplicate REQ'
	refused 'a fabric may have up to 32 rules$' add "${fabric[@]}" 'drop REQ'
	pings 1
	expect_status 0 "${client[@]}"
	finish server
	rules_are 'map(select(.run == null)) |
		length == 32 and (.[31] | .rule == "duplicate REQ" and .hits > 0)'
	nohca fault clear "${fabric[@]}" 2>/dev/null
	nohca fault add "${fabric[@]}" 'drop LAP'
	nohca fault clear "${fabric[@]}" 2>/dev/null
	stop keeper
}

run_cases
