#!/bin/bash
# Programs learn where to listen by binding a loopback address, which on Linux has no adapter.

# shellcheck source=tests/system/wire/lib.sh
source "$TESTS/wire/lib.sh"

plug

test_a_host_alone_has_its_adapter_there() {
	expect_equal "$(nohca run --private bound_to 127.0.0.1 0)" nohca0
}

test_a_host_on_a_wire_has_not_unless_a_port_is_named() {
	expect_equal "$("${run[@]}" bound_to 127.0.0.1 0)" none
	expect_equal "$("${run[@]}" bound_to ::1 0)" none
	expect_equal "$("${run[@]}" bound_to 127.0.0.1 7000)" nohca0
	expect_equal "$("${run[@]}" bound_to 10.9.0.1 0)" nohca0
}

test_nor_has_one_with_a_peer_in_another_namespace() {
	hold peer "${b[@]}" nohca run --fabric shared
	expect_equal "$(nohca run --fabric shared bound_to 127.0.0.1 0)" none
	expect_equal "$(nohca run --fabric shared --address 127.0.0.5 bound_to 127.0.0.5 0)" nohca0
	stop peer
}

run_cases
