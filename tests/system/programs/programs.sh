# shellcheck shell=bash
# Runs the distribution's own RDMA programs, each end in its own `nohca run`.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

run=(nohca run --)

# both tcp|rdma PORT COMMAND... --- CLIENT_ARGUMENT...: a pair whose ends are the same COMMAND.
both() {
	local kind=$1 port=$2 command=()

	shift 2
	while [[ $1 != --- ]]; do
		command+=("$1")
		shift
	done
	echo "${run[*]} ${command[*]}"
	pair "$kind" "$port" "${run[@]}" "${command[@]}" --- "${run[@]}" "${command[@]}" "${@:2}"
}

expect_both() {
	expect_match server.log "$1"
	expect_match client.log "$1"
}

# Runs the cases once as they are, and once with direct placement refused.
run_cases_on_both_paths() {
	run_cases
	run+=(refuse_cma)
	run_cases
}
