#!/bin/bash
# --sm, and what happens when a manager is missing, comes, goes or meets another.

# shellcheck source=tests/system/subnet/lib.sh
source "$TESTS/subnet/lib.sh"

has_manager() {
	[[ $(subnet_status .subnet.manager) == "$1" ]]
}

has_swept() {
	(($(grep -c 'SUBNET UP' osm.log) >= $1))
}

test_bad_options() {
	expect_status 125 nohca run --device ib --sm opensm true
	expect_match err.log "--sm takes builtin or none, not 'opensm'"
	expect_status 125 nohca run --private --sm none true
	expect_match err.log '--sm needs --device ib'
	expect_status 1 nohca run --private test -e /dev/infiniband/umad0
}

test_a_fabric_in_use_keeps_its_manager_and_an_idle_one_changes() {
	managed_subnet builtin a
	has_manager builtin
	expect_status 125 nohca run --device ib --fabric "$fabric" --sm none true
	expect_match err.log "--sm none contradicts fabric $fabric, in use with --sm builtin"
	close_subnet
	expect_status 0 nohca run --device ib --fabric "$fabric" --sm none --node a ibstat
	expect_match out.log 'State: Initializing'
	expect_match out.log 'Base lid: 0$'
	expect_status 0 nohca run --device ib --fabric "$fabric" --node a ibstat
	expect_match out.log 'State: Active'
}

test_ports_wait_for_opensm_which_may_be_killed_and_restarted() {
	local lids

	open_subnet none
	keep_nodes a b
	has_ports 2 INIT
	expect_status 0 nohca status --fabric "$fabric"
	expect_match out.log '^  manager: none$'
	check a ibnetdiscover
	expect_match out.log '"b nohca0" lid 0'
	# Leaving the option out is no contradiction.
	expect_status 0 nohca run --fabric "$fabric" --node b cat /sys/class/infiniband/nohca0/ports/1/state
	expect_match out.log '^2: INIT$'

	start_opensm a
	has_ports 2 ACTIVE
	has_manager 'on node a'
	lids="$(port_of a lid) $(port_of b lid)"
	expect_opensm_content
	stop opensm KILL
	wait_until has_manager none
	has_ports 2 ACTIVE

	start_opensm b
	has_manager 'on node b'
	expect_equal "$(port_of a lid) $(port_of b lid)" "$lids"
	expect_equal "$(port_of a sm_lid)" "$(port_of b lid)"
	close_subnet
}

test_opensm_hears_of_new_nodes_and_of_cables() {
	# With no sweeps by the clock, only a trap can tell it.
	open_subnet none
	keep_nodes a b
	start_opensm a --sweep 0
	expect_no_match osm.log 'Received Generic Notice'
	# It rightly complains of a port that goes during a sweep, so this node stays.
	start node_c "${at[@]}" --node c -- sh -c 'ibstat && exec sleep 1000'
	kept+=(node_c)
	wait_until grep -q 'State:' node_c.log
	expect_match node_c.log 'State: Active'
	wait_until has_swept 2
	nohca link --fabric "$fabric" b down
	check b ibstat
	expect_match out.log 'State: Down'
	expect_match out.log 'Physical state: Polling'
	nohca link --fabric "$fabric" b up
	wait_until is_in_state b ACTIVE
	close_subnet
}

test_builtin_manager_follows_the_switch() {
	local port

	managed_subnet builtin a b
	port=$(port_of b switch_port)
	check a ibportstate 1 "$port" disable
	is_in_state b DOWN
	check a saquery
	expect_no_match out.log 'b nohca0'
	check a ibportstate 1 "$port" enable
	wait_until is_in_state b ACTIVE
	check a perfquery 1 "$port"
	expect_match out.log '^LinkDownedCounter:\.+1$'
	close_subnet
}

test_opensm_stands_by_for_the_builtin_manager() {
	managed_subnet builtin a
	launch_opensm a
	wait_until grep -qs 'Entering STANDBY' osm.log
	expect_equal "$(port_of a sm_lid)" 1
	close_subnet
}

has_failed_reads() {
	(($(grep -c 'recv error.*Input/output error' osm.log) >= $1))
}

# It logs each failed read and reads again.
test_opensm_neither_spins_nor_hangs_without_the_daemon() {
	local begin

	open_subnet none
	start_opensm sm
	begin=$SECONDS
	kill -KILL "$(subnet_status .daemon_pid)"
	wait_until has_failed_reads 3
	stop opensm
	! has_failed_reads $((10 * (SECONDS - begin + 2))) || fail "OpenSM has spun"
	"${at[@]}" true
}

run_cases
