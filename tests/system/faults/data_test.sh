#!/bin/bash
# Rules for data and acknowledgements, and data in captures.

# shellcheck source=tests/system/faults/lib.sh
source "$TESTS/faults/lib.sh"

# keep: holds the fabric, with its counters, until `stop keeper_a` and `stop keeper_b`.
keep() {
	start keeper_a "${a[@]}" sleep 600
	start keeper_b "${b[@]}" sleep 600
	wait_until status_is '.nodes | length == 2'
}

release() {
	stop keeper_a
	stop keeper_b
}

# sum COUNTER: prints its sum over the nodes.
sum() {
	nohca status "${fabric[@]}" --json | jq "[.nodes[].counters.$1] | add"
}

# transfer RULE...: rping's sends, reads and writes, all verified, under the fabric's rules.
transfer() {
	local rule

	serve -S 20000 -C 10
	for rule; do
		nohca fault add "${fabric[@]}" --seed 1 "$rule"
	done
	pings 10
	expect_status 0 "${client[@]}" -S 20000
	finish server
	rules_are 'all(.hits > 0)' || fail "a rule did not strike: $*"
	nohca fault clear "${fabric[@]}"
}

# raises COUNTER RULE...
raises() {
	local before

	before=$(sum "$1")
	transfer "${@:2}"
	(($(sum "$1") > before)) || fail "$1 stays at $before under: ${*:2}"
}

test_reliable_connections_repair_every_fault() {
	local kind

	for kind in "${PACKET_DEVICES[@]}"; do
		on "$kind"
		keep
		raises out_of_sequence 'drop data rate=5%'
		raises dropped_bad_icrc 'corrupt data rate=5%'
		raises duplicate_requests 'duplicate data rate=10%'
		# The eleventh is in the midst of the first write, so its successor comes first.
		raises out_of_sequence 'reorder data nth=11 by=600s'
		raises out_of_sequence 'delay data nth=11 by=600s'
		raises timeouts 'drop ack count=6'
		transfer 'reorder data rate=5% by=1ms' 'duplicate ack by=1ms' 'delay ack rate=50% by=100us'
		expect_equal "$(sum directly_placed_bytes)" 0
		release
	done
}

test_traffic_that_is_all_lost_runs_out_of_retries() {
	local target

	for target in data ack; do
		on roce
		serve
		pings 5 --fault "drop $target"
		start client "${client[@]}"
		wait_until grep -q 'cq completion failed status 12' client.log server.log
		dismiss client
		dismiss server
	done
}

# The rule is the target's, which does nothing: the writer must ask the tap, and not place.
test_a_rule_reaches_writes_that_would_be_placed() {
	local writes=(ib_write_bw -F -s 4096 -n 200 -u 8)

	on roce
	pair tcp "$port" "${b[@]}" --trace --fault 'drop data nth=50' "${writes[@]}" -p "$port" --- \
		"${a[@]}" "${writes[@]}" -p "$port" 127.0.0.1
	expect_match server.log 'a -+ data -+x b +write to qpn 0x[0-9a-f]+ psn .*\[dropped\]$'
}

# Direct placement stops with the rule, and resumes without it.
test_rules_come_and_go_during_a_transfer() {
	local kind

	for kind in "${PACKET_DEVICES[@]}" iwarp; do
		on "$kind"
		serve -S 5000
		pings 0
		start client "${client[@]}" -S 5000
		wait_until status_is '[.nodes[].counters.sent_messages] | add > 20'
		nohca fault add "${fabric[@]}" 'delay data rate=10% by=100us' 2>/dev/null
		wait_until rules_are '.[0].hits > 5'
		nohca fault clear "${fabric[@]}"
		wait_until status_is "[.nodes[].counters.sent_messages] | add > $(sum sent_messages) + 100"
		[[ $kind == iwarp ]] || wait_until status_is \
			"[.nodes[].counters.directly_placed_bytes] | add > $(sum directly_placed_bytes)"
		nohca fault add "${fabric[@]}" 'kill data from=a'
		finish client 137 2>/dev/null
		expect_no_match client.log mismatch
		nohca fault clear "${fabric[@]}"
		dismiss server
	done
}

test_a_transfer_outlasts_a_short_unplugging() {
	on roce
	serve -C 5
	pings 5 --trace --fault 'unplug data from=a nth=3 for=30ms'
	expect_status 0 "${client[@]}"
	finish server
	expect_match err.log 'a -+ data -+> b .*\[sender unplugged for 30 ms\]$'
}

# fates SEED: the senders of those of 64 datagrams that are struck.
fates() {
	pair tcp "$port" "${b[@]}" ibv_ud_pingpong -g 1 -n 32 -p "$port" --- \
		"${a[@]}" --trace --seed "$1" --fault 'delay data rate=30% by=1us' \
		ibv_ud_pingpong -g 1 -n 32 -p "$port" 127.0.0.1 >&2
	sed -n 's/.* ms *\([ab]\) -* data .*delayed.*/\1/p' client.log | tr -d '\n'
}

test_a_seed_repeats_the_decisions() {
	local first

	on roce
	first=$(fates 1)
	expect_equal "$(fates 1)" "$first"
	[[ $(fates 2) != "$first" ]] || fail "the seed makes no difference"
}

# The run with the capture only answers, and would see none of what is placed.
test_a_capture_has_every_packet() {
	on roce
	start server "${b[@]}" --pcap all.pcap --fault 'duplicate data from=a nth=1' \
		rping -s -a 127.0.0.2 -p "$port" -S 10000 -C 2
	nohca wait "${fabric[@]}" --timeout "$PATIENCE" "$port"
	pings 2
	expect_status 0 "${client[@]}" -S 10000
	finish server
	tshark -n -r all.pcap -o ip.check_checksum:TRUE --disable-protocol rpcordma -T fields \
		-e infiniband.bth.opcode -e infiniband.bth.psn -e infiniband.bth.destqp \
		-e _ws.malformed 2>/dev/null >packets.log
	expect_no_match packets.log alformed
	# Each ping has four sends, and a read and a write of three packets each.
	expect_equal "$(sort -u packets.log | cut -f1 | grep -Ev '^(17|100)$' | sort -n | uniq -c | xargs)" \
		'8 4 2 6 2 7 2 8 2 12 2 13 2 14 2 15'
	expect_match packets.log '^17\b'
	expect_equal "$(grep -m2 '^4\b' packets.log | uniq | wc -l)" 1
}

# Each member's copy has its own fate, but the sender's capture has a datagram once.
test_multicast_is_captured_once() {
	local mckey=(mckey -m 239.1.2.3 -C 3 -S 100)

	on roce
	start one "${b[@]}" stdbuf -oL "${mckey[@]}" -b 127.0.0.2
	start two "${b[@]}" stdbuf -oL "${mckey[@]}" -b 127.0.0.2
	wait_until grep -q 'receiving data' one.log
	wait_until grep -q 'receiving data' two.log
	expect_status 0 "${a[@]}" --pcap group.pcap "${mckey[@]}" -b 127.0.0.3 -s
	finish one
	finish two
	expect_equal "$(tshark -n -r group.pcap -T fields -e ip.dst -e udp.length 2>/dev/null | uniq -c | xargs)" \
		'3 239.1.2.3 136'
}

test_late_packets_past_8192_are_lost_and_counted() {
	local late

	for late in 8192 8193; do
		expect_status 0 nohca run --private --report report.json \
			--fault "delay data count=$late by=3600s" burst "$late" 8
		expect_equal "$(jq -c '[.faults[0].hits, .counters.dropped_undeliverable]' report.json)" \
			"[$late,$((late - 8192))]"
	done
}

run_cases
