#!/bin/bash
# `nohca wait`.
# shellcheck source=tests/system/cli/lib.sh
source "$TESTS/cli/lib.sh"

test_it_returns_once_something_listens() {
	start early nohca wait 7174
	wait_until compgen -G "$NOHCA_DIR/*/socket" >/dev/null
	start server nohca run rping -s -a 127.0.0.1 -p 7174
	finish early
	expect_status 0 nohca wait 7174 --timeout 0
	expect_status 1 nohca wait --timeout 0.05 7175
	expect_match err.log '^nohca: nothing listens on port 7175 .* after 0.05 s$'
	expect_status 1 nohca wait --timeout 0 --fabric elsewhere 7174
	stop server
	expect_status 1 nohca wait --timeout 0 7174
}

test_it_can_be_kept_to_one_node() {
	start server nohca run --node a rping -s -p 7174
	wait_rdma 7174
	expect_status 0 nohca wait --timeout 0 --node a 7174
	expect_status 1 nohca wait --timeout 0 --node b 7174
	expect_status 1 nohca run --node b nohca wait --timeout 0 7174
	expect_status 0 nohca run nohca wait --timeout 0 7174
	stop server
}

run_cases
