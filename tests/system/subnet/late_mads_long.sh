#!/bin/bash
# The daemon holds 131,072 late MADs for the subnet administrator, and counts those that it loses.

# shellcheck source=tests/system/subnet/lib.sh
source "$TESTS/subnet/lib.sh"

has_struck() {
	[[ $(nohca fault list --fabric "$fabric" --json | jq '.rules[0].hits') == "$1" ]]
}

managed_subnet builtin a
nohca fault add --fabric "$fabric" delay sa by=3600s
check a sa_burst 131072
wait_until has_struck 131072
expect_equal "$(subnet_status .undelivered_mads)" 0
check a sa_burst 1
wait_until has_struck 131073
expect_equal "$(subnet_status .undelivered_mads)" 1
nohca fault clear --fabric "$fabric"
check a saquery NR
expect_match out.log NodeRecord
close_subnet
