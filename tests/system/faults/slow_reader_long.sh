#!/bin/bash
# 64 MiB of a capture or a trace wait for a reader who starts only when the traffic is over.

# shellcheck disable=SC2016 # the commands are for other shells
# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

readonly MIB=$((1 << 20))

mkfifo pipe

read_late() {
	exec <pipe
	PATIENCE=$((10 * PATIENCE)) wait_until test -e sent
	cat >copy
}

# burst_unread STATUS COUNT SIZE ERRORS RUN_OPTION...: standard error goes to the file ERRORS.
burst_unread() {
	local status=0

	rm -f sent
	start reader read_late
	nohca run "${@:5}" sh -c 'burst "$0" "$1" && touch sent' "$2" "$3" 2>"$4" || status=$?
	finish reader
	expect_equal "$status" "$1"
}

# missing_from FILE
missing_from() {
	sed -En 's/^nohca: --(pcap|trace): ([0-9]+) (packets|lines) are missing: .* in time$/\2/p' "$1"
}

packets_in_copy() {
	tshark -n -r copy -T fields -e frame.number 2>/dev/null | wc -l
}

# A packet takes a little more than its 4,096 bytes, and burst sends one more than it is told.
test_a_capture() {
	local size

	start keeper nohca run sleep 1000
	burst_unread 0 15800 4096 err.log --pcap pipe
	expect_equal "$(packets_in_copy) $(<err.log)" '15801 '
	burst_unread 125 17000 4096 err.log --pcap pipe
	expect_equal $(($(packets_in_copy) + $(missing_from err.log))) 17001
	size=$(stat -c %s copy)
	((size > 63 * MIB && size < 65 * MIB)) || fail "$size bytes have waited"
	expect_status 0 nohca run --pcap copy burst 1 8
	expect_equal "$(packets_in_copy)" 2
	stop keeper
}

# Long names make long lines.
test_a_trace() {
	local count=600000 missing

	burst_unread 125 $count 8 pipe --private --node "$(printf %063d 0)" --trace \
		--fault "drop data count=$count"
	missing=$(missing_from copy)
	((missing > 0)) || fail "no line is said to be missing"
	expect_equal $(($(grep -c 'dropped]$' copy) + missing)) $count
}

run_cases
