# shellcheck shell=bash
# Runs the distribution's own RDMA programs, each end in its own `nohca run`.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

run=(nohca run --)

# Runs the cases once as they are, and once with direct placement refused.
run_cases_on_both_paths() {
	run_cases
	run+=(refuse_cma)
	run_cases
}
