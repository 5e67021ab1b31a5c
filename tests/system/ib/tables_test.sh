#!/bin/bash
# The subnet's tables rule the traffic, and what a manager changes reaches programs.

# shellcheck source=tests/system/ib/lib.sh
source "$TESTS/ib/lib.sh"

test_lids_and_partitions() {
	cat >partitions.conf <<-EOF
		Default=0x7fff : ALL=full;
		one=0x1 : ALL=full;
		two=0x2 : ALL=limited;
	EOF
	open_subnet none
	keep_nodes a b
	start_opensm a -P partitions.conf
	FAR_HOST="${at[*]} --node b --" on a table_cases
	close_subnet
}

test_nothing_passes_a_port_that_is_not_active() {
	local port

	two_nodes builtin
	port=$(free_port)
	nohca link --fabric "$fabric" b down
	start server "${at[@]}" --node b ibv_rc_pingpong -p "$port"
	wait_tcp "$port"
	expect_status 1 "${at[@]}" --node a ibv_rc_pingpong -p "$port" 127.0.0.1
	expect_match err.log 'transport retry counter exceeded'
	stop server
	close_subnet
}

test_a_guid_follows_from_the_name_alone() {
	local first

	first=$(nohca run --private --device ib --node b ibv_devices)
	expect_equal "$(nohca run --private --device ib --node b --address 10.0.0.2 ibv_devices)" "$first"
	[[ $(nohca run --private --device ib --node c ibv_devices) != "$first" ]] || fail "one GUID"
}

has_events() {
	[[ $(grep -o 'IBV_EVENT_[A-Z_]*' watch.log | xargs) =~ $1 ]]
}

test_port_events() {
	two_nodes opensm
	start watch "${at[@]}" --node b stdbuf -oL ibv_asyncwatch
	wait_until grep -q 'async event FD' watch.log
	nohca link --fabric "$fabric" b down
	nohca link --fabric "$fabric" b up
	wait_until has_events '^IBV_EVENT_PORT_ERR .*IBV_EVENT_PORT_ACTIVE'

	# A new manager, on another node, that remembers another LID for b.
	stop opensm KILL
	: >watch.log
	echo "$(guid_of b) 0x0077 0x0077" >"$fabric/guid2lid"
	start_opensm a -x
	wait_until has_events LID_CHANGE
	wait_until has_events CLIENT_REREGISTER
	wait_until has_events SM_CHANGE
	check b ibv_devinfo
	expect_match out.log 'port_lid:\s+119$'
	across rdma 7471 ucmatose --- -s "$address_b"
	stop watch
	close_subnet
}

run_cases
