#!/bin/bash
# What `nohca explore` leaves out, it counts.

# shellcheck disable=SC2016 # the commands are for other shells
# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

# explore_refusals COUNT: of so many clients that nobody listens to. Only the first run has them,
# and with no speed-up it repeats no REQ.
explore_refusals() {
	expect_status 0 nohca explore --json --speedup 1 --timeout "$PATIENCE" sh -c '
		mkdir "once$0" || exit 0
		for i in $(seq "$0"); do rping -c -a 127.0.0.1; done; true' "$1"
	expect_equal "$(jq -c '.messages | map([.message, .sent, .tried])' out.log)" \
		"[[\"REQ\",$1,16],[\"REJ\",$1,16]]"
	expect_equal "$(jq -c '[.runs[].fault | select(test("kill REQ"))] | [length, last]' out.log)" \
		'[16,"kill REQ nth=16"]'
}

test_16_messages_of_each_kind_are_tried() {
	explore_refusals 16
	expect_no_match err.log 'Only the first'
	explore_refusals 17
	expect_match err.log '^Only the first 16 of each kind are tried; 2 are not\.$'
}

test_a_hung_process_is_shown_with_16_threads_and_8_listeners() {
	local hang=(--timeout 5 sh -c 'idler 16 8 & idler 17 9; :')

	expect_status 1 nohca explore --json "${hang[@]}"
	expect_equal "$(jq -c '[.findings[0].processes[] | select(.command == "idler") |
		[(.threads, .facts | length), .left_out.threads, .left_out.facts]] | sort' out.log)" \
		'[[16,8,0,0],[16,8,1,1]]'
	expect_status 1 nohca explore "${hang[@]}"
	expect_equal "$(grep 'not shown' out.log)" $'    (threads not shown: 1)\n    (facts not shown: 1)'
}

run_cases
