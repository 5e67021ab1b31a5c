#!/bin/bash
# All of perftest, the pingpongs with a GRH, and AF_IB, under each manager.

# shellcheck source=tests/system/ib/programs.sh
source "$TESTS/ib/programs.sh"

for manager in builtin opensm; do
	two_nodes "$manager"
	pingpongs -g 0 -e
	perftest tcp ib_{send,write,read,atomic}_{lat,bw}
	perftest rdma ib_{send,write,read,atomic}_{lat,bw}
	native_addresses
	close_subnet
done
