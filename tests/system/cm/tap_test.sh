#!/bin/bash
# The options of `nohca run` that break and show connections, and what `nohca status` says of them.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

# expect_refusal REGEX OPTION...
expect_refusal() {
	expect_status 125 nohca run "${@:2}" -- touch ran
	expect_match err.log "$1"
	expect_equal "$(wc -l <err.log)" 1
	[[ ! -e ran ]] || fail "the command ran"
}

# ping_pair ADDRESS OPTION...: rping between two runs, of which the client's has the options.
ping_pair() {
	pair rdma 7174 nohca run --speedup 20 rping -s -a "$1" -C 1 --- \
		nohca run "${@:2}" rping -c -a "$1" -C 1
}

status_is() {
	nohca status --json | jq -e "$1" >/dev/null
}

# fields FILE FIELD: of each packet, on one line.
fields() {
	tshark -n -r "$1" -T fields -e "$2" 2>/dev/null | xargs
}

test_mistakes_are_named() {
	local rules=() i

	expect_refusal "unknown target 'RTS'; use REQ, .* or cm" --fault 'drop RTS'
	expect_refusal "only --device ib has a subnet administrator" --fault 'drop sa'
	expect_refusal "--seed must be a number" --seed x
	expect_refusal "--speedup must be a number from 1 to 10000" --speedup 0
	expect_refusal "--speedup must be a number from 1 to 10000" --speedup 10001
	expect_refusal "cannot write 'no/such.pcap': No such file" --pcap no/such.pcap
	expect_refusal "cannot write '/dev/full': No space" --pcap /dev/full
	for ((i = 1; i <= 33; i++)); do
		rules+=(--fault "drop REQ nth=$i")
	done
	expect_refusal 'up to 32 rules' "${rules[@]}"
}

test_the_greatest_speedup_is_taken() {
	expect_status 0 nohca run --fabric fastest --speedup 10000 nohca status --json
	expect_equal "$(jq .speedup out.log)" 10000
}

test_speedup_belongs_to_the_fabric() {
	start server nohca run --speedup 7 rping -s -a 127.0.0.1
	wait_rdma 7174
	expect_refusal 'speedup 8 contradicts .* --speedup 7' --speedup 8
	expect_equal "$(nohca run nohca status --json | jq .speedup)" 7
	stop server
	expect_equal "$(nohca run nohca status --json | jq .speedup)" 1
}

test_idle_rules_are_reported_and_the_status_is_kept() {
	expect_status 3 nohca run --fault 'drop MRA' --fault 'Drop REJ nth=2' -- \
		sh -c 'rping -c -a 127.0.0.1; exit 3'
	expect_match err.log "^nohca: --fault 'drop MRA' never matched$"
	expect_match err.log "^nohca: --fault 'Drop REJ nth=2' never struck, in 1 match$"
}

test_the_ladder_shows_messages_states_and_faults() {
	local line='^nohca +[0-9]+\.[0-9]{3} ms +' ids='[0-9a-f]{8}>[0-9a-f]{8}'

	pair rdma 7174 nohca run --speedup 20 --node b --address 127.0.0.2 rping -s -C 1 --- \
		nohca run --node a --trace --fault 'drop REP nth=1 from=b' --fault 'delay RTU by=5ms' \
		--fault 'drop cm from=a to=a' rping -c -a 127.0.0.2 -C 1
	expect_match client.log "${line}a -+ REQ -+> b  $ids tcp port 7174 "
	expect_match client.log "${line}a x-+ REP -+ b  $ids .*\[dropped\]$"
	expect_match client.log "${line}a <-+ REP -+ b  $ids qpn [^[]*$"
	expect_match client.log "${line}a +[0-9a-f]{8} [A-Z_]+ => REP_RCVD on REP$"
	expect_match client.log "${line}a -+ RTU -+> b  $ids  \[delayed by 5 ms\]$"
	expect_match client.log "${line}a -+ DREQ -+> b "
	expect_match client.log "'drop cm from=a to=a' never matched"
	expect_no_match server.log '^nohca'
}

test_a_rule_covers_its_run_and_those_nested_in_it() {
	start unlucky nohca run --speedup 20 --trace --fault 'drop cm' -- \
		nohca run cm_scene asks_and_stays
	wait_until grep -q -- '- REQ .*dropped' unlucky.log
	ping_pair 127.0.0.1
	stop unlucky
	expect_no_match unlucky.log 'port 7174'
}

# losses OPTION...: prints the fates of 30 REQs that nobody answers.
losses() {
	nohca run --private --speedup 1000 --trace --fault 'drop REQ rate=50%' --fault 'drop REJ' \
		"$@" -- sh -c 'rping -c -a 127.0.0.1; rping -c -a 127.0.0.1' 2>trace.log || true
	grep -- '- REQ -' trace.log | sed 's/.*dropped.*/x/; s/^nohca.*/./' | tr -d '\n'
}

first_id() {
	grep -Eom1 '[0-9a-f]{8}>00000000' trace.log
}

test_a_seed_repeats_faults_but_not_communication_ids() {
	local fates id seed

	fates=$(losses)
	id=$(first_id)
	expect_equal "${#fates}" 32
	seed=$(sed -n 's/^nohca: --seed \([0-9]*\) repeats.*/\1/p' trace.log)
	expect_equal "$(losses --seed "$seed")" "$fates"
	[[ $(first_id) != "$id" ]] || fail "communication id $id came again"
	[[ $(losses --seed 1) != "$(losses --seed 2)" ]] || fail "the seed makes no difference"
}

test_wireshark_reads_the_capture() {
	local address

	for address in 127.0.0.1 ::1; do
		ping_pair "$address" --pcap cm.pcap --fault 'drop REQ nth=1'
		fields cm.pcap infiniband.mad.attributeid >kinds.log
		expect_match kinds.log '^0x0010 0x0010 .*0x0013 .*0x0014 .*0x0015'
		expect_equal "$(tshark -n -r cm.pcap -o ip.check_checksum:TRUE \
			-o udp.check_checksum:TRUE 2>/dev/null -Y \
			'_ws.malformed || _ws.expert.severity == error || !infiniband.bth')" ''
	done
	fields cm.pcap infiniband.cm.req.serviceid.dport >ports.log
	expect_match ports.log '^0x1c06 0x1c06'
}

# The daemon is started first, so that the limit is not its own.
test_a_capture_that_cannot_grow_fails_the_run() {
	start server nohca run rping -s -a 127.0.0.1 -C 1
	wait_rdma 7174
	expect_status 125 bash -c 'ulimit -Sf 1; exec "$@"' - nohca run --pcap cm.pcap -- \
		bash -c 'ulimit -Sf hard; exec rping -c -a 127.0.0.1 -C 1'
	expect_match err.log "^nohca: --pcap: cannot write 'cm.pcap': File too large"
	finish server
}

# A thousand connections give more than the pipe and the socket hold.
test_an_unread_trace_holds_nobody_up() {
	local trace

	start server nohca run ucmatose -c 1000 -C 1
	wait_rdma 7471
	exec {trace}< <(nohca run --trace ucmatose -c 1000 -C 1 -s 127.0.0.1 2>&1 >client.log)
	finish server
	expect_equal "$(grep -c -- '- RTU -' <&"$trace")" 1000
	exec {trace}<&-
}

test_status_shows_listeners_and_connections() {
	start server nohca run --node a --address 127.0.0.2 rping -s -a 127.0.0.2
	wait_rdma 7174
	start client nohca run --node b --address 127.0.0.3 rping -c -a 127.0.0.2
	wait_until status_is '[.nodes[].connections[].state] == ["ESTABLISHED", "ESTABLISHED"]'
	status_is ".nodes[] | select(.name == \"a\") | .listeners[0].pid == ${PID[server]}
		and .connections[0].local == \"127.0.0.2:7174\" and .connections[0].side == \"passive\""
	expect_status 0 nohca status
	expect_match out.log "${PID[client]} +ESTABLISHED +active +127.0.0.3:[0-9]+ +127.0.0.2:7174"
	stop client KILL
	finish server any
}

# The client's node has no program left when the DREQ comes again, and must still answer it.
test_a_node_outlives_its_program_for_a_peers_sake() {
	local run=(nohca run --speedup 2)

	pair rdma 7471 "${run[@]}" --node a --address 127.0.0.2 --trace --fault 'drop DREP nth=1' \
		ucmatose --- "${run[@]}" --node b --address 127.0.0.3 ucmatose -s 127.0.0.2
	expect_match server.log 'gets DISCONNECTED$'
}

run_cases
