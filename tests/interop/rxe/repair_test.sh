#!/bin/bash
# harness: keep root
# short: test_(lost_rtu|stale)
# A wire that loses packets, and a host that dies without a word. All timers run at their real speed.

# shellcheck source=tests/interop/lib.sh
source "$INTEROP/lib.sh"

readonly ROCE="udp dport $ROCE_PORT"
# Bits from the start of the UDP header: the BTH's opcode (UD send), and the MAD's attribute.
readonly CM="$ROCE @th,64,8 0x64" DATA="$ROCE @th,64,8 != 0x64" ATTRIBUTE_FIELD=@th,352,16
readonly RNR_NAK="$ROCE @th,64,8 0x11 @th,160,3 1" # an acknowledgement, and its kind
readonly FIRST='numgen inc mod 1000000 0' NEVER='meta length 0'
declare -rA ATTRIBUTE=([REQ]=0x10 [REP]=0x13 [RTU]=0x14 [DREQ]=0x15 [DREP]=0x16)

# lose MESSAGE client|server: the first such message from that end is lost. ucmatose waits for every
# step of a connection, and its server disconnects.
lose() {
	local sender=$server_side

	[[ $2 == server ]] || sender=$client_side
	echo "losing the $1 of $sender"
	spoil "$sender" "$CM $ATTRIBUTE_FIELD ${ATTRIBUTE[$1]}" "$FIRST"
	# Like a host, the node stays to answer after its program has ended.
	start host become nohca sleep "$TEST_LIMIT"
	cm_example ucmatose 7471 -C 1
	stop host
	expect_equal "$(counted dropped "$sender")" 1
	(($(counted passed "$sender") > 0)) || fail "no second $1 was sent"
	mend_wire
}

test_lost_req() { each_way 4 lose REQ client; }
test_lost_rep() { each_way 6 lose REP server; }
test_lost_rtu() { each_way 4 lose RTU client; }
test_lost_dreq() { each_way 6 lose DREQ server; }
test_lost_drep() { each_way 4 lose DREP client; }

# Linux's QP waits 2 s for a lost last packet, so only a few are lost: the gaps are primes, which
# keeps them from striking the same packet of each retry.
rping_with_losses() {
	spoil nohca "$DATA" 'numgen inc mod 97 30'
	spoil linux "$DATA" 'numgen inc mod 89 20'
	rping_pair 60000 6
	(($(counted dropped nohca) >= 3 && $(counted dropped linux) >= 3)) || fail 'too little was lost'
	mend_wire
}

test_data_is_repaired() {
	each_way '4 6' rping_with_losses
}

# ucmatose sends first, and `hold` posts no receive. It grants two retries, so there are three NAKs.
never_ready() {
	spoil "$client_side" "$RNR_NAK" "$NEVER"
	start server become "$server_side" stdbuf -oL ucmatose -b "$address" -C 1
	wait_listening "$server_side" rdma 7471
	start client become "$client_side" "$SHARE/hold" "$address" 7471
	wait_until grep -q 'receiving data transfers' server.log
	expect_equal "$(counted passed "$client_side")" 3
	stop client
	finish server any
	mend_wire
}

test_receiver_not_ready() {
	each_way 4 never_ready
}

refused() {
	start client become "$client_side" "$SHARE/hold" "$address" 7175
	finish client 1
	expect_match client.log '^RDMA_CM_EVENT_REJECTED 8$'
}

test_no_listener() {
	start host become nohca sh -c "echo up; exec sleep $TEST_LIMIT"
	wait_until test -s host.log
	each_way '4 6' refused
	stop host
}

# incarnation NAME: a client with the same GUID and QP number each time, on a node that starts afresh.
incarnation() {
	local nohca_options=(--seed 7)

	wait_idle
	mend_wire
	start "$1" become nohca "$SHARE/hold" "${ADDRESS[linux 4]}" 7174
	wait_until grep -qv '^guid' "$1.log"
	expect_equal "$(head -n 1 "$1.log")" "$(head -n 1 first.log)"
}

test_stale_connection() {
	start server become linux rping -s -P -a "${ADDRESS[linux 4]}"
	wait_listening linux rdma 7174
	incarnation first
	expect_match first.log '^connected$'
	wait_in_guest "rdma resource show cm_id | grep -q 'state CONNECT'"
	spoil nohca "$ROCE" ''
	stop first KILL
	wait_idle
	expect_equal "$(counted passed nohca)" 0
	expect_no_match server.log DISCONNECT

	incarnation second
	finish second 1
	expect_match second.log '^RDMA_CM_EVENT_REJECTED 10$'
	# Linux has sent a DREQ on the old connection, and forgets it when the new node answers that.
	wait_until grep -q DISCONNECT server.log

	incarnation third
	expect_match third.log '^connected$'
	stop third
	stop server
}

run_cases_watched
