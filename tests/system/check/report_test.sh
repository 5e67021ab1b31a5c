#!/bin/bash
# `--report` and `--require-rdma`.

# shellcheck source=tests/system/programs/programs.sh
source "$TESTS/programs/programs.sh"

reported() {
	expect_equal "$(jq -c "$1" report.json)" "$2"
}

test_operations_by_kind() {
	for kind in roce iwarp ib; do
		local by_peer=_by_peer

		[[ $kind != iwarp ]] || by_peer=
		expect_status 0 nohca run --device $kind --report report.json mistake none
		reported '[.format, .device, .command, .exit_status, .complete]' \
			"[1,\"$kind\",[\"mistake\",\"none\"],0,true]"
		reported '.operations | map([.count, .bytes])' '[[1,100],[2,2000],[1,4000],[0,0]]'
		reported '.bytes' '{"moved":6100,"initiated":6100,"served":6100}'
		reported '.connections | sort_by(.role) | map([.role, .established, .ended])' \
			'[["active",true,"disconnected"],["passive",true,"disconnected'$by_peer'"]]'
		reported '[.error_completions, .findings]' '[{},null]'
		reported .left_out '{"connections":0,"findings":null,"notes":null,"leaks":null}'
	done
}

test_a_killed_child_counts() {
	expect_status 0 nohca run --report report.json sh -c 'mistake killed; mistake killed; true'
	reported '.operations.read' '{"count":2,"bytes":8000}'
	reported '.connections | map(.pid) | unique | length' 2
	reported '.connection_endings.process_ended >= 2' true
	expect_status 137 nohca run --report report.json mistake killed
	reported '[.exit_status, .signal, .bytes.moved]' '[null,9,4000]'
}

test_runs_on_other_fabrics_count_once() {
	expect_status 0 nohca run --require-rdma=18300 --report report.json sh -c '
		mistake none
		nohca run --private --device ib mistake none
		nohca run --report inner.json nohca run --private nohca run --private mistake none'
	reported '[.device, .bytes.moved, .operations.read.count, (.connections | length)]' '["roce",18300,3,6]'
	expect_equal "$(jq .bytes.moved inner.json)" 6100
	expect_status 4 nohca run --require-rdma=6101 nohca run --private nohca run mistake none
	expect_status 0 nohca run --report report.json sh -c '
		nohca run --private mistake killed; nohca run --private mistake past_rkey'
	reported '[.operations.read.bytes, .error_completions]' '[4000,{"REM_ACCESS_ERR":1}]'
}

test_the_rules_of_nested_runs_are_listed() {
	expect_status 0 nohca run --report report.json --fault 'drop LAP' \
		nohca run --fault 'duplicate REQ' mistake none
	reported '.faults | map([.rule, .hits])' '[["drop LAP",0],["duplicate REQ",1]]'
	reported .bytes.moved 6100
}

test_another_run_on_the_node_does_not_count() {
	start bystander nohca run --report report.json sh -c 'touch began; exec sleep 1000'
	wait_until test -e began
	expect_status 0 nohca run mistake none
	stop bystander
	reported '[.bytes.moved, .connections]' '[0,[]]'
}

test_errors_and_findings() {
	expect_status 3 nohca run --check --report report.json mistake past_rkey
	reported '.error_completions' '{"REM_ACCESS_ERR":1}'
	reported '.findings | map(.kind) | sort' '["error-completion","refused-request"]'
	expect_status 1 nohca run --report report.json transfer_client 127.0.0.1 7471
	reported '.connections | map([.remote, .established, .ended, .status])' \
		'[["127.0.0.1:7471",false,"rejected_by_peer",8]]'
}

test_requiring_rdma() {
	expect_status 4 nohca run --require-rdma true
	expect_equal "$(<err.log)" 'nohca: --require-rdma: the command passed, but moved nothing over RDMA'
	expect_status 0 nohca run --require-rdma mistake none
	expect_status 0 nohca run --require-rdma=6100 nohca run mistake none
	expect_status 4 nohca run --require-rdma=6101 mistake none
	expect_status 0 nohca run --require-rdma='5.9 KiB' mistake none
	expect_status 4 nohca run --require-rdma=6k mistake none
	expect_match err.log 'moved 6100 bytes over RDMA, not 6144$'
	expect_status 1 nohca run --require-rdma false
	expect_equal "$(<err.log)" ''
}

# Its own code never runs, and on shared memory neither does ours.
test_a_server_that_is_only_written_to_has_used_rdma() {
	pair rdma 7471 nohca run --require-rdma=256M transfer_server 7471 --- \
		nohca run transfer_client 127.0.0.1 7471
}

test_bad_values() {
	for size in '' -1 1.5 1,000 K 12Q 1KK 1e3 99999999999T; do
		expect_status 125 nohca run --require-rdma="$size" touch ran
		expect_match err.log "must be a number of bytes, .* not '$size'$"
	done
	expect_status 125 nohca run --require-rdma 100K touch ran
	expect_match err.log 'write --require-rdma=100K'
	nohca run ibv_devinfo -v >card.txt
	expect_status 125 nohca run --like card.txt --report ./card.txt touch ran
	expect_match err.log "^nohca: --report and --like both name 'card.txt'"
	expect_match card.txt hca_id
	expect_status 125 nohca run --pcap out --report out touch ran
	expect_status 125 nohca run --report missing/report.json touch ran
	expect_match err.log "cannot write 'missing/report.json': No such file"
	[[ ! -e ran ]] || fail "the command ran"
	expect_status 125 nohca run --report /dev/full true
	expect_match err.log 'No space left'
}

test_three_remarks_alike_are_listed() {
	local counts='[(.findings, .notes, .leaks | length), (.left_out | .findings, .notes, .leaks)]'

	expect_status 3 nohca run --check --report report.json sh -c 'scatter 1; scatter 1; scatter 1'
	reported "$counts" '[3,3,3,0,0,0]'
	expect_no_match err.log shown
	expect_status 3 nohca run --check --report report.json sh -c \
		'scatter 1; scatter 1; scatter 1; scatter 2'
	reported "$counts" '[4,4,4,1,1,1]'
	expect_equal "$(grep -Ec '^nohca: (finding|note|leak): ' err.log)" 12
	expect_match err.log '^nohca: --check: 3 more like those above are not shown$'
	expect_match err.log '^nohca: --check: 5 findings$'
}

run_cases
