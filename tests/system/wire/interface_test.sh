#!/bin/bash
# The GID table, the port and the MTU follow the interface.

# shellcheck source=tests/system/wire/lib.sh
source "$TESTS/wire/lib.sh"

readonly link_local=0=fe80::ff:fe00:1 loopback='3=::ffff:127.0.0.1 4=::1'
readonly usual="$link_local 1=::ffff:10.9.0.1 2=fd09::1 $loopback"

last_line_is() {
	[[ $(tail -n 1 watch.log) == "$1" ]]
}

watch() {
	start watch "${a[@]}" "${run[@]}" port_watch
	wait_until grep -q . watch.log
}

sysfs() {
	"${a[@]}" "${run[@]}" cat "${@/#//sys/class/infiniband/nohca0/ports/1/}" | xargs
}

test_addresses_keep_their_index() {
	plug
	watch
	expect_equal "$(<watch.log)" "start: active 1024 $usual"
	ip address add 10.8.0.1/24 dev wire0
	wait_until last_line_is "GID table change: active 1024 $usual 5=::ffff:10.8.0.1"
	expect_equal "$(sysfs gids/5 gid_attrs/{ndevs,types}/5)" \
		'0000:0000:0000:0000:0000:ffff:0a08:0001 wire0 RoCE v2'

	ip address delete 10.9.0.1/24 dev wire0
	wait_until last_line_is \
		"GID table change: active 1024 $link_local 2=fd09::1 $loopback 5=::ffff:10.8.0.1"
	expect_equal "$(sysfs gids/1)" 0000:0000:0000:0000:0000:0000:0000:0000
	expect_status 1 "${a[@]}" "${run[@]}" test -e /sys/class/infiniband/nohca0/ports/1/gid_attrs/types/1
	expect_equal "$(status a '.gids[1]')" null

	admin b ip address add 10.8.0.2/24 dev wire0
	rping_across 10.8.0.1 100
	ip address add 10.9.0.1/24 dev wire0
	wait_until last_line_is "GID table change: active 1024 $usual 5=::ffff:10.8.0.1"
	expect_equal "$(wc -l <watch.log)" 4
	stop watch
}

# Without a carrier, duplicate address detection cannot begin.
test_the_port_follows_the_carrier_and_a_tentative_address_waits() {
	plug
	watch
	admin b ip link set wire0 down
	wait_until last_line_is "port error: down 1024 $usual"
	expect_equal "$(sysfs state phys_state)" '1: DOWN 3: Disabled'
	expect_equal "$(status a .port)" down

	ip address add fd08::1/64 dev wire0
	expect_equal "$(sysfs gids/5)" 0000:0000:0000:0000:0000:0000:0000:0000
	admin b ip link set wire0 up
	wait_until last_line_is "GID table change: active 1024 $usual 5=fd08::1"
	expect_match watch.log '^port active: active '
	expect_equal "$(sysfs state phys_state)" '4: ACTIVE 5: LinkUp'
	rping_across 10.9.0.1 100
	stop watch
}

test_an_interface_that_goes_leaves_loopback() {
	plug
	watch
	# shellcheck disable=SC2016  # for the inner shell
	expect_status 0 "${run[@]}" bash -c 'ip link delete wire0 || exit
		"$@" -s & nohca wait 7174 && "$@" -c && wait $!' - rping -a 127.0.0.1 -C 3 -V
	wait_until grep -q ": down 1024 $link_local $loopback$" watch.log
	expect_match watch.log '^port error: '
	plug
	expect_status 125 "${a[@]}" "${run[@]}" true
	expect_match err.log 'in use with a former --netdev wire0'
	stop watch
}

test_more_addresses_than_the_table_holds() {
	plug
	watch
	printf 'address add 10.8.0.%d/32 dev wire0\n' {1..40} | ip -batch -
	wait_until grep -q " $usual 5=::ffff:10.8.0.1 .* 31=::ffff:10.8.0.27$" watch.log
	ip address delete 10.8.0.1/32 dev wire0
	wait_until grep -q " $usual 5=::ffff:10.8.0.28 " watch.log
	stop watch
}

# The kernel lists IPv4 first, so fd09::1 is the 256th and then the 257th.
test_more_addresses_than_are_read() {
	plug
	printf 'address add 10.8.0.%d/32 dev wire0\n' {1..254} | ip -batch -
	watch
	expect_match watch.log "^start: active 1024 $usual "
	expect_equal "$(status a '.gids[2]')" fd09::1
	ip address add 10.8.1.1/32 dev wire0
	wait_until status_is a '.gids[2]' null
	rping_across 10.9.0.1 100
	stop watch
}

test_the_mtu_leaves_room_for_the_headers() {
	local sizes

	plug
	watch
	for sizes in 9000:4096 4184:4096 4183:2048 1500:1024; do
		ip link set wire0 mtu "${sizes%:*}"
		expect_status 0 "${a[@]}" "${run[@]}" ibv_devinfo
		expect_match out.log "active_mtu:\s+${sizes#*:} "
		expect_equal "$(status a .mtu)" "${sizes#*:}"
	done
	stop watch
	plug_with_mtu 4184
	rping_across fd09::1 60000
}

run_cases
