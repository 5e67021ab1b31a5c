# shellcheck shell=bash
# A connection that keeps going between nodes a and b.

# shellcheck source=tests/system/ib/lib.sh
source "$TESTS/ib/lib.sh"

received_by() {
	subnet_status ".nodes[] | select(.name == \"$1\") | .counters.received_messages"
}

has_received_more() {
	(($(received_by "$1") > $2))
}

expect_flow() {
	wait_until has_received_more b $(($(received_by b) + 100))
}

start_flow() {
	start server "${at[@]}" --node b rping -s -V
	wait_rdma 7174
	start client "${at[@]}" --node a rping -c -V -a "$address_b"
	expect_flow
}

expect_new_connection() {
	across rdma 7471 ucmatose --- -s "$address_b"
	expect_both '^return status 0'
}
