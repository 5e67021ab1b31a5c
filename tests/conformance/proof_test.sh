# shellcheck shell=bash
# The proof that the other suites rest on: `moves` counts a transfer, and fails without one.
# short: .

# shellcheck source=tests/conformance/lib.sh
source "$CONFORMANCE/lib.sh"

# 10 messages of 4096 bytes each way.
pingpong() {
	local port

	port=$(free_port)
	pair tcp "$port" "${run[@]}" ibv_rc_pingpong -g 1 -n 10 -p "$port" --- \
		"${run[@]}" ibv_rc_pingpong -g 1 -n 10 -p "$port" 127.0.0.1
}

counts_only_its_own_command() {
	moves 81920 pingpong
	if (moves 1 "${run[@]}" ibv_devinfo) &>idle.log; then
		fail "a program that moves nothing passed"
	fi
	expect_match idle.log 'FAIL: 0 bytes went through nohca, not 1'
}

test_moves() {
	on_device roce counts_only_its_own_command
}

run_cases
