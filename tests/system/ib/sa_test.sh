#!/bin/bash
# rdma_cm's questions to the SA: with each manager, with none, under faults and in a capture.

# shellcheck source=tests/system/ib/lib.sh
source "$TESTS/ib/lib.sh"

test_routes_and_groups() {
	two_nodes builtin
	on a route_cases 'managed_*'
	close_subnet
}

test_without_a_manager() {
	nohca run --private --device ib --sm none --speedup 40 route_cases 'unmanaged_*'
}

# path_mtu FROM TO: the SA's, with its selector.
path_mtu() {
	on "$1" saquery --src-to-dst "$(port_of "$1" lid):$(port_of "$2" lid)" | sed -n 's/.*mtu\.*//p'
}

test_a_path_has_the_smaller_mtu_of_its_ports() {
	two_nodes builtin
	nohca env --fabric "$fabric" --node small --limit mtu=1024 >/dev/null
	expect_equal "$(path_mtu a b) $(path_mtu a small) $(path_mtu small a)" '0x85 0x83 0x83'
	check a smpquery portinfo "$(port_of small lid)"
	expect_match out.log '^MtuCap:\.+1024$'
	nohca down --fabric "$fabric" --node small
	close_subnet
}

has_members() {
	[[ $(on sm saquery -m | grep -c 'MGID.*ff12:4001') == "$1" ]]
}

test_a_port_leaves_a_group_with_its_last_program() {
	local name

	two_nodes builtin
	for name in first second; do
		start "$name" "${at[@]}" --node a stdbuf -oL mckey -m 239.1.1.1 -b 127.0.0.1
		wait_until grep -q 'joined dgid' "$name.log"
	done
	stop first KILL
	has_members 1
	stop second KILL
	wait_until has_members 0
	close_subnet
}

# ping_b OPTION...: of the client's run.
ping_b() {
	pair rdma 7174 "${at[@]}" --node b rping -s -C 1 --- \
		"${at[@]}" --node a "$@" rping -c -a "$address_b" -C 1
}

test_faults_and_captures() {
	two_nodes builtin
	ping_b --trace --pcap ib.pcap --fault 'drop sa nth=1' --fault 'duplicate sa from=switch'
	expect_match client.log 'a -+ SA -+x switch .* path .*\[dropped\]'
	expect_match client.log 'a <-+ SA -+ switch .* status 0'
	expect_no_match client.log 'never'

	tshark -n -r ib.pcap -T fields -e infiniband.lrh.dlid -e infiniband.mad.method \
		-e infiniband.mad.attributeid -e infiniband.reth.dmalen -e _ws.malformed \
		2>/dev/null | xargs >packets.log
	expect_match packets.log \
		"^(1 0x01 0x0035 ){2}([0-9]+ 0x81 0x0035 ){2}$lid_b 0x03 0x0010 .* 0x0013 .* 0x0014 "
	# The server reads and writes 64 bytes.
	expect_match packets.log "( $(port_of a lid) 64 .*){2}"
	expect_no_match packets.log Malformed

	expect_status 255 "${at[@]}" --node a --fault 'drop sa' rdma_client -s "$address_b"
	expect_match err.log 'Connection timed out'
	close_subnet
}

run_cases
