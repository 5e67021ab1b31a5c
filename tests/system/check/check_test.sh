#!/bin/bash
# `nohca run --check` names each mistake, with its object and its place in the source.

# shellcheck source=tests/system/programs/programs.sh
source "$TESTS/programs/programs.sh"

readonly kinds=(roce iwarp ib)
readonly qp='QP 0x[0-9a-f]{6}'

# finds DEVICE MISTAKE REGEX
finds() {
	expect_status 3 nohca run --device "$1" --check mistake "$2"
	expect_match err.log "^nohca: finding: mistake\[[0-9]+\]: $3"
}

# passes DEVICE MISTAKE
passes() {
	expect_status 0 nohca run --device "$1" --check mistake "$2"
	expect_no_match err.log finding
}

test_a_correct_program_hears_nothing() {
	for kind in "${kinds[@]}"; do
		passes "$kind" none
		expect_equal "$(<err.log)" ''
	done
	passes roce forks
	expect_equal "$(<err.log)" ''
}

test_distribution_programs_get_no_finding() {
	local run=(nohca run --check --) port

	pair rdma 7174 "${run[@]}" rping -s -a 127.0.0.1 -C 20 -V --- "${run[@]}" rping -c -a 127.0.0.1 -C 20 -V
	port=$(free_port)
	both tcp "$port" ibv_rc_pingpong -g 1 -e -n 100 -p "$port" --- 127.0.0.1
	port=$(free_port)
	both tcp "$port" ib_send_bw -F -n 2000 -s 4096 -p "$port" --- 127.0.0.1
	pair rdma 7471 "${run[@]}" rdma_server --- "${run[@]}" rdma_client
}

test_a_waiting_destroy_is_named_while_it_waits() {
	start cq nohca run --check mistake cq_event
	start cm nohca run --check mistake cm_event
	wait_until grep -q 'called in close_end (loop.c:' cq.log
	wait_until grep -q 'called in close_end (loop.c:' cm.log
	expect_match cq.log 'CQ [0-9]+: its destroy is waiting for 1 event .* ibv_ack_cq_events'
	expect_match cq.log '^    created in open_queues \(loop.c:[0-9]+\), from loop_open '
	expect_match cm.log 'rdma_cm id 0x[0-9a-f]+: .* 1 event .* rdma_ack_cm_event; .* was DISCONNECTED$'
	stop cq
	stop cm
}

test_mistakes_on_every_kind_of_adapter() {
	for kind in "${kinds[@]}"; do
		finds "$kind" unanswered 'rdma_cm id 0x[0-9a-f]+: it got DISCONNECTED and had not answered'
		finds "$kind" unsignalled "$qp: its send queue is full of 8 requests, none of them signalled"
		finds "$kind" overflow 'CQ [0-9]+: a completion came while all its 2 entries'
		finds "$kind" no_receive "$qp: a send came before any receive had been posted"
		finds "$kind" short_receive "$qp: receive 5, for 10 bytes, .*LOC_LEN_ERR.* at least 11 bytes"
		finds "$kind" past_rkey "$qp: .*rkey 0x[0-9a-f]+ covers 4096 bytes; the write ends 8 bytes past it$"
		finds "$kind" past_lkey "$qp: write 7, .*LOC_PROT_ERR.*lkey .* ends 1 byte past it$"
		finds "$kind" reused "$qp: the 8 bytes at .* changed between its post and its completion"
		finds "$kind" no_right "$qp: .*rkey 0x[0-9a-f]+ was registered without IBV_ACCESS_REMOTE_READ$"
	done
}

test_a_reply_may_land_in_the_buffer_of_its_request() {
	for kind in "${kinds[@]}"; do
		passes "$kind" one_buffer
	done
	expect_status 0 nohca run --check --fault 'drop ack nth=1' mistake one_buffer
}

# On iWARP it is done as soon as TCP has it.
test_a_counter_may_go_on_once_it_has_been_written() {
	passes iwarp counter
}

test_both_ends_of_a_refused_write_hear_why() {
	finds roce past_rkey "$qp: write 7, of 16 bytes, failed with REM_ACCESS_ERR \(10\): rkey .* past it"
	expect_match err.log "$qp: it refused the peer's write: rkey .* past it"
	finds iwarp past_rkey "$qp: the peer ended .* Terminate: a write reaches outside its key's memory"
}

test_memory_that_goes_while_registered() {
	finds roce unmapped 'MR [0-9]+: memory among its 4096 bytes at .* was unmapped while registered'
	expect_match err.log '^    called in unmapped \(mistake_tool.c:[0-9]+\)'
	finds roce freed 'MR [0-9]+: .* while registered'
	expect_match err.log '^    created in freed \(mistake_tool.c:[0-9]+\)'
}

# A sanitizer's runtime comes first and keeps free() to itself.
test_small_memory_that_is_freed_while_registered() {
	[[ ! ${SANITIZER_RUNTIME:-} ]] || return 0
	for way in freed_small reallocated; do
		finds roce $way 'MR [0-9]+: memory among its 40 bytes at .* was freed while registered'
		expect_match err.log "^    called in $way \\(mistake_tool.c:[0-9]+\\)"
	done
	passes roce freed_nearby
}

test_a_registration_cache_may_deregister_late_but_not_use_what_has_gone() {
	local monitor use status

	for monitor in patch userfaultfd; do
		status=0
		nohca run --check cache $monitor lazy 2>err.log || status=$?
		((status != 77)) || continue
		expect_equal $status 0
		expect_match err.log '^nohca: note: .* its 4096 bytes .* as a registration cache lets happen'
	done
	((status != 77)) || return 0
	for use in send receive; do
		expect_status 3 nohca run --check cache userfaultfd $use
		expect_match err.log '^nohca: finding: .* unmapped while registered, and a request now names it$'
	done
}

test_no_refusal_is_a_bare_errno() {
	finds roce bad_arguments 'MR [0-9]+: ibv_rereg_mr failed with EINVAL: a new translation needs'
	expect_equal "$(grep -c ' failed with E' err.log)" 9
	expect_no_match err.log ': (Invalid argument|Operation not supported|No such file or directory)$'
}

test_refused_verbs() {
	finds roce busy "CQ [0-9]+: ibv_destroy_cq failed with EBUSY: $qp still uses it$"
	finds roce bad_mask "$qp: ibv_modify_qp failed with EINVAL: going from RESET to INIT needs IBV_QP_PKEY_INDEX"
}

test_refused_addresses() {
	finds roce bad_addresses "$qp: ibv_modify_qp failed with EINVAL: RoCE has no LIDs"
	expect_match err.log 'finding: .* ibv_modify_qp failed with ENODATA: sgid_index is [0-9]+, and the port has no such GID'
	expect_match err.log 'note: .* ibv_create_ah failed with ENODATA: sgid_index'
	expect_match err.log 'note: .* ibv_create_ah failed with EINVAL: grh.dgid is all zeroes'
	expect_match err.log 'note: .* ibv_query_port failed with EINVAL: port_num is 0'
}

test_polling_for_an_unsignalled_request_is_noted_while_it_lasts() {
	start poller nohca run --check mistake polls_in_vain
	wait_until grep -q 'called in polls_in_vain (mistake_tool.c:' poller.log
	expect_match poller.log "^nohca: note: .* $qp: its CQ has been polled in vain .* IBV_SEND_SIGNALED"
	stop poller
}

test_probing_and_back_pressure_are_only_notes() {
	passes roce probe
	expect_match err.log "^nohca: note: .* ibv_create_qp failed with EINVAL: max_send_sge is 1000, and the adapter's max_sge is"
	passes roce full_queue
	expect_equal "$(grep -c 'note: .*ibv_post_send failed with ENOMEM' err.log)" 1
}

test_leaks_are_listed_apart() {
	passes roce leak
	expect_match err.log '^nohca: leak: .* PD [0-9]+: left at exit, with 4 more from the same place$'
	expect_equal "$(grep -c '^nohca: leak' err.log)" 1
}

test_a_failing_command_keeps_its_status() {
	expect_status 7 nohca run --check sh -c 'mistake busy; exit 7'
	expect_match err.log '^nohca: --check: 1 finding$'
}

test_findings_come_from_hidden_children_and_other_fabrics() {
	expect_status 3 nohca run --check sh -c 'nohca run --private mistake busy 2>/dev/null; true'
	expect_equal "$(grep -c 'finding: ' err.log)" 1
	expect_status 3 nohca run --check sh -c 'nohca run --check mistake busy; echo $?'
	expect_equal "$(<out.log) $(grep -c 'finding: ' err.log)" '3 1'
}

test_a_program_name_stays_text() {
	cp "$(command -v mistake)" $'\e[31mred\xff'
	expect_status 3 nohca run --check --report report.json ./$'\e[31mred\xff' busy
	expect_no_match err.log $'\e'
	expect_equal "$(jq -r '.findings[0].program' report.json)" $'\e[31mred?'
}

test_without_addr2line_a_place_is_an_offset() {
	expect_status 3 env PATH=/nowhere "$(command -v nohca)" run --check "$(command -v mistake)" busy
	expect_match err.log '^    created in mistake\+0x[0-9a-f]+, from mistake\+0x'
}

run_cases
