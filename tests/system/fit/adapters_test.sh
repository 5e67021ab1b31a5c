#!/bin/bash
# `--adapters`.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

kinds=(roce iwarp ib) fabrics=0

# on KIND: from here on nohca means a new fabric of that kind, whose nodes a and b have two adapters.
on() {
	echo "$1"
	export NOHCA_FABRIC=fabric$((++fabrics))
	nohca env --device "$1" --adapters 2 --node a --address 127.0.0.2 >/dev/null
	nohca env --adapters 2 --node b --address 127.0.0.3 >/dev/null
}

off() {
	nohca down
	unset NOHCA_FABRIC
}

# shown NODE FILTER
shown() {
	nohca status --json --node "$1" | jq -r "[.nodes[0] | $2] | map(tostring) | join(\" \")"
}

# refuses REGEX ARGUMENT...
refuses() {
	expect_status 125 nohca "${@:2}"
	expect_match err.log "$1"
}

serve() {
	start server nohca run --node b failover 7474
	wait_rdma 7474
}

test_each_has_a_name_a_guid_and_files() {
	for kind in "${kinds[@]}"; do
		expect_status 0 nohca run --private --device "$kind" --adapters 8 --limit max_sge=2 sh -c '
			ibv_devinfo -v && cat /sys/class/infiniband_verbs/uverbs7/ibdev &&
			stat -c "%F %t:%T" /dev/infiniband/uverbs7'
		expect_equal "$(awk '/^hca_id/ { print $2 }' out.log | xargs)" "$(echo nohca{0..7})"
		expect_equal "$(grep node_guid out.log | sort -u | wc -l)" 8
		expect_equal "$(grep -Ec 'state:\s+PORT_ACTIVE' out.log)" 8
		expect_equal "$(grep -Ec 'max_sge:\s+2$' out.log)" 8
		expect_equal "$(tail -2 out.log | xargs)" 'nohca7 character special file e7:c7'
	done
	expect_equal "$(awk '/port_lid/ { print $2 }' out.log | sort -u | wc -l)" 8
}

test_each_port_answers_its_own_mads() {
	expect_status 0 nohca run --private --device ib --adapters 2 --node a \
		smpquery -C nohca1 -D nodedesc 0
	expect_match out.log 'a nohca1$'
}

test_names_count_on() {
	for names in 'mlx5_9 mlx5_10' 'card card1' 'hca07 hca08'; do
		expect_status 0 nohca run --private --adapters 2 --name "${names% *}" \
			cat /sys/class/infiniband_verbs/uverbs{0,1}/ibdev
		expect_equal "$(xargs <out.log)" "$names"
	done
}

test_the_example_fails_over() {
	for kind in "${kinds[@]}"; do
		on "$kind"
		serve
		mkfifo lines
		start client sh -c 'exec nohca run --node a --report report.json \
			failover 7474 127.0.0.3 127.1.0.3 <lines'
		exec 3>lines
		echo one >&3
		wait_until grep -q '^line 1 went through nohca0$' client.log
		expect_equal "$(shown a '.qps[].device')" 'nohca0 nohca1'
		expect_equal "$(shown a '.processes | length')" 1
		nohca link b/0 down
		echo three >&3
		exec 3>&-
		finish client
		finish server
		expect_match client.log '^nohca0 failed: transport retry counter exceeded$'
		expect_match client.log '^line 2 went through nohca1$'
		expect_equal "$(xargs <server.log)" 'accepting on nohca0 accepting on nohca1 one three'
		expect_equal "$(shown a '(.adapters[], .).counters.read_bytes')" '4 6 10'
		expect_equal "$(jq .operations.read.bytes report.json)" 10
		rm lines
		off
	done
}

test_unplug_pulls_the_senders_cable() {
	for kind in "${kinds[@]}"; do
		on "$kind"
		serve
		nohca fault add 'unplug data from=a nth=1'
		expect_status 0 nohca run --node a failover 7474 127.1.0.3 127.0.0.3 <<<$'one\ntwo'
		finish server
		expect_match err.log '^line 2 went through nohca0$'
		expect_equal "$(shown a '.adapters[].cable')" 'plugged pulled'
		off
	done
}

test_an_address_selects_the_adapter() {
	for kind in "${kinds[@]}"; do
		on "$kind"
		nohca link a/0 down
		pair rdma 7174 nohca run --node b rping -s -a 127.0.0.3 -C 1 --- \
			nohca run --node a rping -c -I 127.1.0.2 -a 127.0.0.3 -C 1 -V
		nohca link b/0 down
		start server nohca run --node b rping -s -a 127.1.0.3 -p 7175 -C 1
		wait_rdma 7175
		nohca link b up
		expect_status 255 nohca run --node b rdma_client -s 127.0.0.3 -p 7175
		expect_match err.log 'Connection refused'
		expect_status 0 nohca run --node c rping -c -a 127.1.0.3 -p 7175 -C 1 -V
		finish server
		off
	done
}

test_a_node_reaches_its_own_adapters() {
	for kind in "${kinds[@]}"; do
		expect_status 0 nohca run --private --device "$kind" --adapters 3 sh -c '
			failover 7474 &
			nohca wait 7474 && echo one | failover 7474 127.2.0.1 127.0.0.1 && wait $!'
		expect_equal "$(xargs <err.log)" \
			'accepting on nohca2 accepting on nohca0 line 1 went through nohca2'
		expect_equal "$(<out.log)" one
	done
}

test_status_and_cables() {
	on roce
	expect_equal "$(shown a '.address, .device, (.adapters[] | .address, .device)')" \
		'127.0.0.2 nohca0 127.0.0.2 nohca0 127.1.0.2 nohca1'
	nohca link a/1 down
	expect_equal "$(shown a '.cable, .adapters[].cable')" 'null plugged pulled'
	expect_status 0 nohca run --node a cat /sys/class/infiniband/nohca{0,1}/ports/1/state
	expect_equal "$(xargs <out.log)" '4: ACTIVE 1: DOWN'
	nohca link a down
	expect_equal "$(shown a '.cable, .adapters[].cable')" 'pulled pulled pulled'
	off
	expect_equal "$(nohca run --private nohca status --json | jq '.nodes[0] | has("adapters")')" false
}

test_the_next_run_finds_the_cables_in() {
	nohca run --fabric again --adapters 2 --node a nohca link a/1 down
	expect_status 0 nohca run --fabric again --adapters 2 --node a \
		cat /sys/class/infiniband/nohca1/ports/1/state
	expect_equal "$(<out.log)" '4: ACTIVE'
}

test_options_agree_with_the_node() {
	local list=(ls /sys/class/infiniband)

	on roce
	expect_equal "$(nohca run --node a "${list[@]}" | xargs)" 'nohca0 nohca1'
	expect_equal "$(nohca run --address 127.1.0.2 "${list[@]}" | xargs)" 'nohca0 nohca1'
	expect_equal "$(nohca run --node a nohca run --node c "${list[@]}" | xargs)" 'nohca0 nohca1'
	# Nobody uses it any more, so it takes the new options.
	expect_equal "$(nohca run --node c "${list[@]}")" nohca0
	refuses '--adapters 3 contradicts node a, which is in use with --adapters 2$' \
		run --node a --adapters 3 true
	refuses 'node d cannot have address 127.1.0.2: node a is using it' \
		run --node d --address 127.1.0.2 true
	refuses 'node d cannot have address 127.0.0.2: node a is using it' \
		run --node d --address 127.255.0.2 --adapters 2 true
	refuses 'node a has no adapter 2' link a/2 down
	off
}

test_mistakes_are_named() {
	refuses "from 1 to 8, not '0'" run --adapters 0 true
	refuses "from 1 to 8, not '9'" run --adapters 9 true
	refuses '--adapters 2 contradicts --netdev lo' run --adapters 2 --netdev lo true
	expect_status 0 nohca run --private --adapters 2 --name "$(printf 'x%.0s' {1..62})" ibv_devinfo
	expect_match out.log 'hca_id:\s+x{62}1$'
	refuses 'too long to be numbered' run --private --adapters 2 --name "$(printf 'x%.0s' {1..63})" true
	refuses "NODE/N must be a number from 0 to 7, not 'x'" link a/x down
}

run_cases
