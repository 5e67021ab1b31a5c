#!/bin/bash
# The programs of infiniband-diags, between two nodes, under each manager.

# shellcheck source=tests/system/subnet/lib.sh
source "$TESTS/subnet/lib.sh"

# field NAME: its value in out.log, where names and values have dots between them.
field() {
	sed -n "s/^\s*$1:\?\.\.*//p" out.log
}

see_own_port() {
	check b ibstat
	expect_match out.log 'State: Active$'
	expect_match out.log 'Physical state: LinkUp$'
	expect_match out.log "Base lid: $b$"
	expect_match out.log "SM lid: $manager$"
	expect_match out.log "Port GUID: $(guid_of b)$"
	expect_match out.log 'Link layer: InfiniBand$'
}

see_topology() {
	check a ibnetdiscover
	expect_equal "$(grep -c '^Switch' out.log) $(grep -c '^Ca' out.log)" '1 2'
	expect_match out.log "^\[$b_port\].*# \"b nohca0\" lid $b 4xEDR$"
	check a iblinkinfo
	expect_match out.log "^ +$switch +$b_port\[.*Active/ +LinkUp\)==> +$b +1\[ +\] \"b nohca0\""
	check a ibtracert "$a" "$b"
	expect_match out.log "^\[1\] -> switch port .* lid $switch-$switch \"nohca switch\"$"
	expect_match out.log "^\[$b_port\] -> ca port .* lid $b-$b \"b nohca0\"$"
	check a ibroute "$switch"
	expect_match out.log "^$(printf '0x%04x %03d' "$b" "$b_port") : .*'b nohca0'"
	expect_match out.log '^3 valid lids'
}

ask_agents() {
	check b sminfo
	expect_match out.log "sm lid $manager .* SMINFO_MASTER$"
	check a smpquery portinfo "$b" 1
	expect_equal "$(field Lid) $(field SMLid) $(field LinkState)" "$b $manager Active"
	# By LID, by directed route, by both, and by GUID through the SA.
	for address in "$b" "-D 0,1,$b_port" "-c $switch 0,$b_port" "-G $(guid_of b)"; do
		# shellcheck disable=SC2086 # an option and its value
		check a smpquery nodedesc $address
		expect_equal "$(field 'Node Description')" 'b nohca0'
	done
	check a smpquery pkeys "$b"
	expect_match out.log '^ +0: 0xffff 0x0000'
	expect_status 255 "${at[@]}" --node a smpquery switchinfo "$b"
	expect_status 255 "${at[@]}" --node a smpquery -t 20 nodeinfo 999
}

ask_sa() {
	check b saquery
	expect_equal "$(field NodeDescription | sort | xargs)" 'a nohca0 b nohca0 nohca switch'
	check b saquery -p
	expect_equal "$(field slid | wc -l)" 9
	check b saquery --src-to-dst "$a:$b"
	expect_equal "$(field slid) $(field dlid) $(field pkey) $(field rate)" "$a $b 0xFFFF 0x90"
	check b saquery -g
	expect_equal "$(field MGID) $(field Mlid) $(field Mtu)" 'ff12:401b:ffff::ffff:ffff 0xC000 0x84'
	check b saquery -s
	expect_equal "$(field EndPortLid)" "$manager"
	check b saquery LR "$b"
	expect_equal "$(field ToLID) $(field ToPort)" "$switch $b_port"
}

answers_ping() {
	[[ $(on a ibping -f -t 50 -c 1 "$b" 2>&1) == *" 1 received"* ]]
}

# A ping or a pong is 288 bytes, or 72 words. What a port asks of itself crosses no cable.
ping_and_count() {
	start pong "${at[@]}" --node b ibping -S
	wait_until answers_ping
	check b perfquery -R "$b" 1
	check a ibping -f -c 100 "$b"
	expect_match out.log '^100 packets transmitted, 100 received'
	check b perfquery "$b" 1
	expect_equal "$(field PortRcvPkts) $(field PortXmitData)" '100 7200'
	stop pong
}

diagnose() {
	local a b b_port switch manager address

	managed_subnet "$1" a b
	a=$(port_of a lid) b=$(port_of b lid) b_port=$(port_of b switch_port)
	switch=$(subnet_status .subnet.switch_lid)
	[[ $1 == builtin ]] && manager=$switch || manager=$a
	see_own_port
	see_topology
	ask_agents
	ask_sa
	ping_and_count
	close_subnet
}

test_builtin() {
	diagnose builtin
}

test_opensm() {
	diagnose opensm
}

run_cases
