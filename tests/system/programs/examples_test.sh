#!/bin/bash
# The programs in examples/.

# shellcheck source=tests/system/programs/programs.sh
source "$TESTS/programs/programs.sh"

test_transfer_is_verified() {
	pair rdma 7471 "${run[@]}" transfer_server 7471 --- "${run[@]}" transfer_client 127.0.0.1 7471
	expect_match client.log '^connected +through nohca0$'
	expect_match client.log '^latency +[0-9.]+ us'
	expect_match client.log '^bandwidth +[0-9.]+ GB/s'
	expect_match client.log '^verified +the server holds all 4194304 bytes'
}

test_client_without_a_server() {
	expect_status 1 "${run[@]}" transfer_client 127.0.0.1 7471
	expect_equal "$(<err.log)" 'rdma_connect: Connection refused'
}

run_cases_on_both_paths
