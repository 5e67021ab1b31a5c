# shellcheck shell=bash
# Open MPI's ways to an adapter. Debian's configuration turns them off, so each is asked for, and
# every other way between two ranks is ruled out.

command -v mpicc >/dev/null || skip "Open MPI is not installed"
mpicc -O2 -Wall -Wextra -Werror -o mpi_check "$CONFORMANCE/mpi_check.c"

# The user is root of the suite's namespace.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 TMPDIR=$PWD

# shellcheck disable=SC2034,SC2054  # for the suites; the commas are UCX's
readonly through_ucx=(--mca pml ucx --mca osc ucx --mca btl self -x UCX_TLS=rc_verbs,ud_verbs,self)
# shellcheck disable=SC2034
readonly through_libfabric=(--mca pml cm --mca mtl ofi --mca osc pt2pt --mca btl self
	--mca mtl_ofi_provider_include 'verbs;ofi_rxm')

# mpi_payload RANKS: what mpi_check.c sends from one rank to another, in bytes.
mpi_payload() {
	echo $(($1 * 8 * (1 + 500 + 3 * 32768 + ($1 - 1) * 1024)))
}

# mpi_job RANKS LAUNCHER...
mpi_job() {
	start job "${@:2}" -np "$1" ./mpi_check
	finish job
	expect_match job.log "^$1 ranks checked $(mpi_payload "$1") bytes$"
	expect_no_match job.log 'WARN|ERROR'
}
