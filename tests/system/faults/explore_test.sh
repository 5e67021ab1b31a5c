#!/bin/bash
# `nohca explore`. The harness fails the test if a process is left behind.

# shellcheck disable=SC2016 # the commands are for other shells
# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

ulimit -c 0

# A client that nobody answers: it sends a REQ and gets a REJ. The script goes on as it is told.
cat >refused <<'END'
#!/bin/sh
rping -c -a 127.0.0.1 2>said
if grep -q REJECTED said; then exit 0; fi
eval "$1"
END
chmod +x refused

holds() {
	jq -e "$1" out.log >/dev/null || fail "not true of the JSON: $1"
}

test_what_cannot_be_explored_is_refused() {
	expect_status 125 nohca explore
	expect_match err.log 'needs a command'
	expect_status 125 nohca explore --pcap x true
	expect_match err.log '^nohca: --pcap is for one run'
	expect_status 125 nohca explore --fault 'drop RTS' true
	expect_match err.log "unknown target 'RTS'"
	expect_status 125 nohca explore true
	expect_match err.log 'sent no connection message'
	expect_status 125 nohca explore sh -c 'echo why; false'
	expect_match err.log '^why$'
	expect_match err.log 'fails even without a fault'
	expect_status 127 nohca explore no-such-program
}

test_clean_failures_are_no_findings() {
	expect_status 0 nohca explore --json --speedup 1000 --timeout "$PATIENCE" -- \
		sh -c 'sleep 600 & exec ./refused "exit 7"'
	holds '.messages | map([.message, .sent]) == [["REQ", 1], ["REJ", 1]]'
	holds '[.runs[].fault][:6] == ["drop REQ nth=1", "duplicate REQ nth=1", "kill REQ nth=1",
		"unplug REQ nth=1", "delay REQ nth=1 by=6ms", "drop REQ"]'
	holds '.runs[0] | .outcome == "passed" and .struck'
	holds '.runs[5] | .outcome == "failed" and .exit_status == 7'
	holds '.findings == [] and .summary.passed + .summary.failed == (.runs | length)'
	expect_match err.log '^\[ 6/1[0-9]\] drop REQ +failed cleanly, with status 7$'
	state_is_empty || fail "a fabric is left"
}

test_a_crash_that_the_script_hides_is_found_and_repeats() {
	local crash=$'sh -c \'kill -ABRT $$\'; echo "\033[2J" >&2; exit 0' line

	expect_status 1 nohca explore --speedup 1000 --timeout "$PATIENCE" ./refused "$crash"
	expect_match out.log '^drop REQ: crashed$'
	expect_match out.log '^  sh \(pid [0-9]+\) died: Aborted$'
	expect_no_match out.log $'\033'
	line=$(grep -F "'drop REQ' --" out.log)
	expect_status 0 bash -c "$line"
	expect_match err.log Aborted
	expect_match err.log $'\033'
}

test_a_sanitizers_report_is_a_crash() {
	expect_status 1 nohca explore sh -c 'echo "==7==ERROR: AddressSanitizer: heap-use-after-free"; exit 1'
	expect_match out.log '^no fault: crashed$'
}

test_a_hang_says_what_each_process_waits_for() {
	expect_status 1 nohca explore --json --timeout 5 -- \
		sh -c 'setsid sleep 600 & rping -s -a 127.0.0.1 -p 7000; :'
	holds '.summary.hung == 1 and (.findings[0] | .outcome == "hung" and .exit_status == null)'
	holds '[.findings[0].processes[].command] | sort == ["rping", "sh", "sleep"]'
	holds '.findings[0].processes[] | select(.command == "rping") |
		.facts == ["listens on 127.0.0.1:7000"] and any(.threads[]; .call == "rdma_get_cm_event")'
}

# Only the first run connects, so no rule finds its message.
test_options_of_run_are_passed_on() {
	expect_status 0 nohca explore --json --timeout "$PATIENCE" --device iwarp --name eth9 -- sh -c '
		ibv_devices | grep eth9 || exit 9
		mkdir once || exit 0
		rping -s -C 1 -p "$0" & nohca wait "$0" && rping -c -a 127.0.0.1 -C 1 -p "$0"' "$(free_port)"
	holds '.device == "iwarp" and .runs[0].fault == "close MPA_REQ nth=1"'
	holds '.summary.passed == 12 and all(.runs[]; .struck | not)'
	holds '.runs[0].repeat | startswith("nohca run --private --device=iwarp --name=eth9 ")'
	expect_match err.log 'passed \(the fault never struck\)$'
}

test_findings_of_check_give_status_3() {
	expect_status 3 nohca explore --json --check --speedup 1000 --timeout "$PATIENCE" ./refused \
		'mkdir mistaken && mistake busy; true'
	holds '.summary.failed == 0 and (.findings | map([.fault, .check_findings])) == [["kill REQ nth=1", true]]'
}

test_nothing_outlives_a_killed_explore() {
	local signal

	for signal in TERM KILL; do
		rm -f pid
		start explore nohca explore sh -c 'setsid sleep 600 & echo $! >pid; wait'
		wait_until test -s pid
		stop explore "$signal"
		wait_until has_ended "$(<pid)"
		wait_idle
	done
}

test_128_options_are_passed_on() {
	local options=(--speedup=1000)

	while ((${#options[@]} < 127)); do
		options+=(--limit=max_sge=2)
	done
	expect_status 125 nohca explore "${options[@]}" --name eth9 sh -c 'ibv_devices; false'
	expect_match err.log eth9
	expect_match err.log 'fails even without a fault'
	expect_status 125 nohca explore "${options[@]}" --check --name eth9 touch ran
	expect_match err.log '^nohca: too many options: at --name they pass 128$'
	[[ ! -e ran ]] || fail "the command ran"
}

run_cases
