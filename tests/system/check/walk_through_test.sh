#!/bin/bash
# The commands of docs/walk-through.md, as they are written there. They mostly wait, so they run together.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

PATIENCE=$((3 * PATIENCE))
mapfile -t lines < <(awk '/^```$/ { on = 0 } on; /^```sh$/ { on = 1 }' "$BUILD/tests/system/bin/walk-through.md")
expect_equal "${#lines[@]}" 5

# hangs_in FAULT FUNCTION
hangs_in() {
	awk -v heading="$1: hung" '/^[^ ]/ { on = $0 == heading } on' 1.log | grep -q "from $2 (echo_server.c:" ||
		fail "no hang in $2 under $1"
}

for i in "${!lines[@]}"; do
	start "$i" bash -c "${lines[i]}"
done
for i in "${!lines[@]}"; do
	finish "$i" "${lines[i]##* }"
done

expect_equal "$(<0.log)" hello
hangs_in 'unplug REQ nth=1' accept_client
hangs_in 'drop RTU' accept_client
hangs_in 'drop DREQ' see_client_out
expect_match 2.log 'finding: echo_server.* CQ [0-9]+: its destroy is waiting for 1 event'
expect_match 2.log 'created in open_queues \(echo.h:'
expect_equal "$(<4.log)" ''
