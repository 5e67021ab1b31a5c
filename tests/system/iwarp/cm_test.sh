#!/bin/bash
# The iWARP connection manager on loopback: its rules, and what the command line can do to it.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

run=(nohca run --device iwarp)

rules() {
	"${run[@]}" --private "${@:2}" cm_rules "$1_*" 2>&1 | tee rules.log
	expect_match rules.log 'PASSED.* [1-9][0-9]* test'
}

test_what_programs_see() {
	rules plain
	rules flood
	rules starved
	rules timeouts --speedup 20
	rules stalled --fault 'delay MPA_REP by=3600s'
}

test_port_0_avoids_other_listeners() {
	local run=(unshare -Urn sh -c 'ip link set lo up && exec "$@"' sh "${run[@]}")

	unshare -Urn ip link set lo up 2>/dev/null || return 0
	rules alone
}

# serve [OPTION...]: an rping server for one client, on a free $port.
serve() {
	port=$(free_port)
	start server "${run[@]}" "$@" rping -s -p "$port" -C 1
	nohca wait --device iwarp --timeout "$PATIENCE" "$port"
}

# ask STATUS [OPTION...]: its client.
ask() {
	expect_status "$1" "${run[@]}" "${@:2}" rping -c -a 127.0.0.1 -p "$port" -C 1 -V
}

node_status() {
	nohca status --device iwarp --json | jq -cr ".nodes[0] | $1"
}

test_the_trace_names_every_state() {
	serve --trace
	NOHCA_MPA=crc,p2p ask 0 --trace
	finish server
	expect_match err.log '-- MPA_REQ -+> .*revision 2, CRC, IRD 1, ORD 1, peer-to-peer with RTR Send Write Read, 0 bytes'
	expect_match err.log '<-+ MPA_REP -+ .*peer-to-peer with RTR Write, 0 bytes'
	expect_equal "$(grep -o '=> [A-Z_]*' server.log | head -6 | cut -c4- | xargs)" \
		'AWAIT_REQ REQ_RCVD ACCEPTING HANDING_OVER AWAIT_RTR ESTABLISHED'
	expect_equal "$(grep -o '=> [A-Z_]*' err.log | head -4 | cut -c4- | xargs)" \
		'CONNECTING AWAIT_REP STARTING ESTABLISHED'
}

test_a_cut_request_never_arrives() {
	serve
	for action in close reset; do
		ask 255 --trace --fault "$action MPA_REQ"
		expect_match err.log "AWAIT_REP => CLOSED on $action"
		expect_match err.log 'gets REJECTED, status -104'
	done
	ask 0 --trace --fault 'delay cm by=30ms'
	expect_equal "$(grep -c 'delayed by 30 ms' err.log)" 2
	finish server
}

# The rule is the client's, and strikes in the server's accept.
test_a_cut_reply_fails_the_accept() {
	for action in close reset; do
		serve --trace
		ask 255 --fault "$action MPA_REP"
		finish server any
		expect_match server.log "ACCEPTING => CLOSED on $action"
		expect_match server.log 'rdma_accept: Connection reset by peer'
		expect_no_match server.log 'gets (ESTABLISHED|DISCONNECTED)'
		expect_match err.log 'RDMA_CM_EVENT_REJECTED, error -104'
	done
}

# With two fabrics each daemon has only one end, and judges what it receives as well.
test_rules_strike_what_comes_from_outside() {
	port=$(free_port)
	start server "${run[@]}" --private --trace --fault 'reset MPA_REQ nth=1' \
		--fault 'delay MPA_REQ by=20ms' rping -s -p "$port" -C 1
	wait_tcp "$port"
	ask 255 --trace
	expect_match err.log 'AWAIT_REP => CLOSED on reset'
	ask 0
	finish server
	expect_match server.log '127.0.0.1 -+ MPA_REQ -+> .*delayed by 20 ms'
}

test_a_later_cut_ends_an_established_connection() {
	port=$(free_port)
	start server "${run[@]}" --trace --fault 'reset MPA_REP by=500ms' rping -s -p "$port"
	wait_tcp "$port"
	start client "${run[@]}" --trace rping -c -a 127.0.0.1 -p "$port"
	wait_until grep -q 'gets DISCONNECTED' client.log
	wait_until grep -q 'gets DISCONNECTED' server.log
	expect_match server.log '\[reset 500 ms later\]'
	kill "${PID[client]}" "${PID[server]}" 2>/dev/null || true
	finish client any
	finish server any
}

is_established() {
	[[ $(node_status '[.connections[].state]') == '["ESTABLISHED","ESTABLISHED"]' ]]
}

test_a_killed_program_disconnects_its_peer() {
	port=$(free_port)
	NOHCA_MPA=markers start server "${run[@]}" --trace rping -s -p "$port"
	wait_tcp "$port"
	NOHCA_MPA=crc start client "${run[@]}" rping -c -a 127.0.0.1 -p "$port"
	wait_until is_established
	expect_equal "$(node_status '[.connections[] | [.crc, .markers, .ird, .ord]] | unique')" '[[true,true,1,1]]'
	expect_equal "$(node_status '.listeners[0].address')" "0.0.0.0:$port"
	stop client KILL
	wait_until grep -q 'gets DISCONNECTED' server.log
	kill "${PID[server]}" 2>/dev/null || true
	finish server any
}

test_nodes_of_one_namespace_share_a_port() {
	local node

	port=$(free_port)
	for node in 2 3; do
		start "server$node" "${run[@]}" --node "n$node" --address "127.0.0.$node" rping -s -p "$port" -C 1
		nohca wait --device iwarp --node "n$node" --timeout "$PATIENCE" "$port"
	done
	expect_status 0 "${run[@]}" rping -c -a 127.0.0.2 -p "$port" -C 1 -V
	finish server2
	# Loopback is the caller's own node.
	ask 0 --node n3
	finish server3
}

test_wireshark_reads_the_capture_as_mpa() {
	command -v tshark >/dev/null || return 0
	serve
	NOHCA_MPA=crc ask 0 --pcap mpa.pcap
	finish server
	tshark -r mpa.pcap -o tcp.check_checksum:TRUE -o ip.check_checksum:TRUE -V >decoded.log 2>/dev/null
	expect_equal "$(grep -c 'Request frame header\|Reply frame header' decoded.log)" 2
	expect_match decoded.log 'CRC flag: True'
	expect_no_match decoded.log 'Malformed|incorrect|Bad CRC|Retransmission|not captured|unseen'
}

kind_of() {
	nohca run "$@" sh -c 'nohca status --json | jq -r .kind'
}

test_a_fabric_has_one_kind_at_a_time() {
	expect_equal "$(kind_of --fabric f)" roce
	expect_equal "$(kind_of --fabric f --device iwarp)" iwarp
	start holder "${run[@]}" --fabric f sh -c 'echo holding && exec sleep infinity'
	wait_until grep -q holding holder.log
	expect_equal "$(kind_of --fabric f)" iwarp
	refused "--device roce contradicts fabric f, in use with --device iwarp" nohca run --fabric f --device roce
	stop holder
	expect_equal "$(kind_of --device iwarp nohca run)" iwarp
}

# refused REGEX COMMAND...
refused() {
	expect_status 125 "${@:2}" true
	expect_match err.log "$1"
}

test_what_makes_no_sense_is_refused() {
	refused "'drop MPA_REQ': TCP would hide a 'drop'" "${run[@]}" --fault 'drop MPA_REQ'
	refused "iwarp sends no REP" "${run[@]}" --fault 'delay REP'
	refused "needs --device iwarp" nohca run --fault 'close MPA_REQ'
	refused "NOHCA_MPA 'crc,fast': use crc, " env NOHCA_MPA=crc,fast "${run[@]}"
	refused "v1 has no peer-to-peer" env NOHCA_MPA=v1,p2p "${run[@]}"
}

run_cases
