# shellcheck shell=bash
# The shell blocks of docs/recipes.md, as they are written there.

# shellcheck source=tests/conformance/host.sh
source "$CONFORMANCE/host.sh"

need mpirun
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 TMPDIR=$PWD

# They must work on a machine with no network, from the top of the source tree.
ip link delete eth0
mkdir tests
ln -s "$CONFORMANCE" tests/conformance

# follow HEADING COUNT: runs that section's blocks, of which there are COUNT.
follow() {
	local block

	awk -v heading="## $1" '
		/^## / { inside = $0 == heading }
		/^```$/ { file = "" }
		file { print >file }
		inside && /^```sh$/ { file = "block" ++count ".sh" }' "$CONFORMANCE/recipes.md"
	expect_equal "$(find . -name 'block*.sh' | wc -l)" "$2"
	for block in block*.sh; do
		expect_match "$block" 'nohca run --require-rdma'
		expect_status 0 sh -e "$block"
		rm "$block"
	done
}

test_a_ci_job() {
	follow 'A CI job' 1
}

test_namespaces() {
	follow 'Two namespaces or containers' 2
}

test_test_runners() {
	follow CTest 1
	expect_match out.log '100% tests passed, 0 tests failed out of 2'
	follow pytest 1
	expect_match out.log ' 1 passed'
	follow 'cargo test' 1
	expect_match out.log ' 1 passed'
}

test_ucx() {
	follow UCX 2
}

test_libfabric() {
	follow libfabric 1
}

test_mpi() {
	follow MPI 2
}

run_cases
