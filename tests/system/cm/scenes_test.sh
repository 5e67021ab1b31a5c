#!/bin/bash
# The scenes of cm_scene_tool.c, each under the faults that it is about.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

# scene OPTION...: plays the scene that the calling case is named after. Its ladder is in err.log.
scene() {
	expect_status 0 nohca run --private --trace "$@" -- cm_scene "${FUNCNAME[1]#test_}"
	expect_no_match err.log 'never (matched|struck)'
}

# expect_lines COUNT REGEX
expect_lines() {
	expect_equal "$(grep -Ec -- "$2" err.log)" "$1"
}

test_every_dreq_lost() {
	scene --speedup 200 --fault 'drop DREQ'
	expect_lines 16 '- DREQ -+x .*\[dropped\]'
}

test_every_req_lost() {
	scene --speedup 200 --fault 'drop REQ'
	expect_lines 16 '- REQ -+x .*\[dropped\]'
}

test_destroy_with_a_silent_peer() {
	scene --fault 'drop DREQ'
	expect_lines 1 '- DREQ -+x '
}

test_dreq_after_a_lost_rtu() {
	scene --speedup 10 --fault 'drop RTU'
	expect_lines 1 'REP_SENT => DREQ_RCVD'
	expect_equal "$(sed -n '/=> DREQ_RCVD/,$p' err.log | grep -c -- '- REP -')" 0
}

test_notify_then_disconnect_at_once() {
	scene --speedup 10 --fault 'drop RTU' --fault 'drop DREQ nth=1'
	expect_match err.log '<-+ DREQ -'
	expect_lines 2 'gets DISCONNECTED$'
}

test_crossing_dreqs() {
	scene --speedup 2 --fault 'reorder DREQ nth=1 by=60s'
	expect_lines 2 'DREQ_SENT => DREQ_RCVD'
}

test_client_gives_up_after_the_accept() {
	scene --fault 'drop REP'
}

test_slow_server() {
	scene --speedup 100
	expect_match err.log '<-+ MRA -'
	expect_lines 1 'gets CONNECT_REQUEST'
}

test_every_message_repeated() {
	scene --fault 'duplicate cm' --fault 'duplicate REQ' --fault 'duplicate REQ by=1ms'
	expect_lines 1 'gets CONNECT_REQUEST'
	expect_lines 0 '- REJ -'
}

test_backlog() {
	scene --speedup 10
	expect_lines 6 'gets CONNECT_REQUEST'
}

test_stale_req() {
	scene --fault 'drop DREQ nth=1'
	expect_lines 1 '<-+ REJ -.* reason 10 '
}

test_stale_rep() {
	scene --speedup 4 --fault 'drop DREQ nth=1'
	expect_match err.log '- REJ -+> .* reason 10 '
}

# Another device name replaces the idle node, and its CM, by one with the same GUID.
test_a_restarted_node_is_stale_and_no_duplicate() {
	local client=(nohca run --node client --address 127.0.0.3 --seed 1)

	start server nohca run --node server --address 127.0.0.2 cm_scene restart_server
	wait_rdma 7000
	expect_status 0 "${client[@]}" --name before --fault 'drop DREQ' cm_scene before_restart
	expect_status 0 "${client[@]}" --name after --trace cm_scene after_restart
	expect_lines 1 'client <-+ REJ -+ server .* reason 10 '
	finish server
}

test_timewait_keeps_its_qp_number() {
	scene
}

test_status_names_holders() {
	scene --fault 'drop DREQ'
}

test_daemon_dies() {
	start scene nohca run --fabric doomed -- cm_scene daemon_dies
	wait_until grep -q '^connected' scene.log
	kill -KILL "$(nohca status --fabric doomed --json | jq .daemon_pid)"
	finish scene
	# The next daemon clears up after the dead one.
	expect_status 0 nohca run --fabric doomed -- true
}

run_cases
