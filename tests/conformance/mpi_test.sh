# shellcheck shell=bash
# Open MPI with more ranks than cores.

# shellcheck source=tests/conformance/host.sh
source "$CONFORMANCE/host.sh"
# shellcheck source=tests/conformance/mpi.sh
source "$CONFORMANCE/mpi.sh"

# The first two that this process may use.
two_cores=$(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0))[:2], sep=",")')

eight_ranks() {
	moves "$(mpi_payload 8)" mpi_job 8 taskset -c "$two_cores" "${run[@]}" \
		mpirun --oversubscribe --bind-to none "$@"
}

test_ucx_on_roce() {
	on_device roce eight_ranks "${through_ucx[@]}"
}

test_libfabric_on_roce() {
	on_device roce eight_ranks "${through_libfabric[@]}"
}

test_ucx_on_ib() {
	on_device ib eight_ranks "${through_ucx[@]}"
}

test_ucx_under_the_checker_and_late_timing() {
	RUN_OPTIONS='--check --lazy' on_device roce eight_ranks "${through_ucx[@]}"
}

test_libfabric_under_the_checker_and_late_timing() {
	RUN_OPTIONS='--check --lazy' on_device roce eight_ranks "${through_libfabric[@]}"
}

test_a_plain_mpirun_is_found_out() {
	expect_status 4 nohca run --require-rdma=100K mpirun --oversubscribe -np 2 ./mpi_check
	expect_match out.log '^2 ranks checked '
}

run_cases
