#!/bin/bash
# Who can reach an iWARP listener: other hosts only through --netdev.

# shellcheck source=tests/system/wire/lib.sh
source "$TESTS/wire/lib.sh"

plug
readonly iwarp=(nohca run --device iwarp)

# client STATUS HOST ADDRESS [OPTION...]
client() {
	local -n host=$2

	expect_status "$1" "${host[@]}" "${iwarp[@]}" "${@:4}" rping -c -a "$3" -C 1 -V
}

# refused HOST ADDRESS [OPTION...]: not with rping, which then waits for a flush that never comes.
refused() {
	local -n host=$1

	expect_status 255 "${host[@]}" "${iwarp[@]}" "${@:3}" rdma_client -s "$2" -p 7174
	expect_match err.log 'rdma_connect: Connection refused'
}

# server ADDRESS [OPTION...]: on host a, for any number of clients.
server() {
	start server "${a[@]}" "${iwarp[@]}" "${@:2}" rping -s -P -a "$1" -C 1
	"${a[@]}" nohca wait --device iwarp --timeout "$PATIENCE" 7174
}

stop_server() {
	stop server
	wait_idle
}

listening_at() {
	ss -Hltn | awk '{ print $4 }' | sort | xargs
}

test_without_netdev_only_loopback_listens() {
	server ::
	expect_equal "$(listening_at)" '127.0.0.1:7174 [::1]:7174'
	refused b 10.9.0.1 --netdev wire0
	# The node's own programs still find it at each of its addresses.
	for address in 10.9.0.1 fd09::1 127.0.0.1 127.0.0.9 ::1 ::ffff:127.0.0.1; do
		client 0 a "$address"
	done
	client 255 a 10.9.0.2
	expect_match err.log ADDR_ERROR
	stop_server

	server 10.9.0.1
	expect_equal "$(listening_at)" 127.9.0.1:7174
	client 0 a 10.9.0.1
	refused a 127.0.0.1
	stop_server
}

test_with_netdev_other_hosts_connect() {
	server :: --netdev wire0
	for address in 10.9.0.1 fd09::1 fe80::ff:fe00:1%wire0; do
		client 0 b "$address" --netdev wire0
		client 0 a "$address" --netdev wire0
	done
	client 0 a 127.0.0.1 --netdev wire0
	expect_equal "$(ss -Hlun)" ''
	stop_server

	server 127.0.0.1 --netdev wire0
	expect_equal "$(listening_at)" 127.0.0.1:7174
	stop_server
}

# The daemon is in a's namespace, and b's sockets come from b's programs.
test_one_fabric_spans_two_hosts() {
	start server "${a[@]}" "${iwarp[@]}" --fabric both --netdev wire0 --node a rping -s -C 1
	nohca wait --fabric both --timeout "$PATIENCE" 7174
	client 0 b 10.9.0.1 --fabric both --netdev wire0 --node b --trace
	finish server
	expect_match err.log ' b -+ MPA_REQ -+> a '
	wait_idle
}

run_cases
