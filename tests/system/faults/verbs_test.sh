#!/bin/bash
# The rule `fail`, for verbs and completions.

# shellcheck disable=SC2119 # serve needs no options here
# shellcheck source=tests/system/faults/lib.sh
source "$TESTS/faults/lib.sh"

test_each_verb_fails_once_and_then_works() {
	local verbs rules=() verb kind

	expect_status 125 nohca run --fault 'fail what' true
	verbs=$(grep -Eo 'ibv_[a-z_]+' err.log | sort)
	for kind in "${PACKET_DEVICES[@]}"; do
		rules=()
		for verb in $verbs; do
			rules+=(--fault "fail $verb nth=1 errno=EPERM")
		done
		# A run has room for 32 rules, and one nested in it for as many again.
		expect_status 0 nohca run --private --device "$kind" "${rules[@]:0:40}" \
			nohca run "${rules[@]:40}" each_verb
		expect_equal "$(sort out.log)" "$verbs"
		expect_equal "$(<err.log)" ''
	done
}

test_a_program_sees_the_errno() {
	on iwarp
	expect_status 1 "${a[@]}" --trace --fault 'fail ibv_reg_mr errno=EFAULT' ibv_rc_pingpong
	expect_match err.log "Couldn't register MR"
	expect_match err.log 'a +pid [0-9]+: ibv_reg_mr  \[fails with EFAULT\]$'
}

test_a_completion_fails_with_its_status() {
	local kind

	for kind in "${PACKET_DEVICES[@]}" iwarp; do
		on "$kind"
		serve
		pings 5 --fault 'fail completion nth=3 status=IBV_WC_REM_ACCESS_ERR'
		start client "${client[@]}" -v
		wait_until grep -q 'cq completion failed status 10' client.log
		dismiss client
		dismiss server
	done
}

test_a_receive_fails_and_the_later_ones_are_flushed() {
	local kind

	expect_equal "$(nohca run --private --fault 'fail receive nth=5' timing receives 2>err.log)" \
		'0:0 1:0 2:0 3:0 end'
	for kind in "${PACKET_DEVICES[@]}" iwarp; do
		expect_status 0 nohca run --private --device "$kind" --check --report run.json \
			--fault 'fail receive nth=2' --fault 'fail completion nth=6' timing receives
		expect_equal "$(<out.log)" '0:0 1:1 2:5 3:5 4:5 end'
		expect_equal "$(jq -c .error_completions run.json)" '{"LOC_LEN_ERR":1,"WR_FLUSH_ERR":3}'
	done
	expect_equal "$(nohca run --private --fault 'fail receive status=LOC_PROT_ERR' timing receives)" \
		'0:4 1:5 2:5 3:5 4:5 end'
	expect_equal "$(nohca run --private --fault 'fail receive nth=2' timing stamped-receives)" \
		'0:0 1:1 2:5 3:5 4:5 end'
}

test_check_does_not_blame_the_program_and_the_report_counts() {
	expect_status 0 nohca run --private --check --report run.json \
		--fault 'fail ibv_modify_qp nth=1 errno=EINVAL' --fault 'drop REQ' \
		sh -c 'each_verb || true'
	expect_match err.log 'ibv_modify_qp failed with EINVAL: a fault rule says so'
	expect_equal "$(jq -c '.faults | map([.rule[:4], .matches, .hits])' run.json)" \
		'[["fail",1,1],["drop",0,0]]'
}

run_cases
