#!/bin/bash
# The distribution's programs under each manager. programs_long.sh has more of perftest.

# shellcheck source=tests/system/ib/programs.sh
source "$TESTS/ib/programs.sh"

for manager in builtin opensm; do
	two_nodes "$manager"
	check a ibv_devinfo -v
	expect_match out.log 'link_layer:\s+InfiniBand'
	expect_match out.log "port_lid:\s+$(port_of a lid)$"
	expect_equal "$(grep -c 'GID\[' out.log)" 1
	pingpongs -r 100
	if [[ $manager == builtin ]]; then
		perftest tcp ib_write_bw
		native_addresses
	else
		perftest rdma ib_read_lat
	fi
	connection_manager
	mckey_pair
	close_subnet
done
