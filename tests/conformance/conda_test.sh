# shellcheck shell=bash
# conda-forge's builds, which are newer than the system's, are made for an old glibc, and find their
# libraries by an RPATH that beats LD_LIBRARY_PATH.

# shellcheck source=tests/conformance/host.sh
source "$CONFORMANCE/host.sh"
# shellcheck source=tests/conformance/ucx.sh
source "$CONFORMANCE/ucx.sh"
# shellcheck source=tests/conformance/libfabric.sh
source "$CONFORMANCE/libfabric.sh"
# shellcheck source=tests/conformance/rsockets.sh
source "$CONFORMANCE/rsockets.sh"

readonly prefix=$CONFORMANCE/conda

[[ -d $prefix ]] || skip "micromamba is not installed"
PATH=$prefix/bin:$PATH
(cd "$prefix/conda-meta" && echo rdma-core-* ucx-* libfabric1-*) | sed 's/\.json//g'

# expect_loads PROGRAM LIBRARY: conda-forge's, on top of nohca's libibverbs.
expect_loads() {
	"${run[@]}" ldd "$(command -v "$1")" >ldd.log
	expect_match ldd.log "$2.* => $prefix/"
	expect_match ldd.log '/lib/nohca/libibverbs\.so\.1'
	expect_no_match ldd.log "$prefix/.*libibverbs"
}

rdma_core() {
	local type rping=("${run[@]}" rping -a "$address" -S 4096 -C 10 -V)

	expect_loads rping librdmacm
	expect_status 0 "${run[@]}" ibv_devinfo -v
	expect_match out.log PORT_ACTIVE
	for type in rc uc ud srq; do
		moves $((2 * 50 * 1024)) both tcp 18515 ibv_${type}_pingpong -g 1 -n 50 -s 1024 -c --- "$address"
	done
	moves $((2 * 10 * 4096)) pair rdma 7174 "${rping[@]}" -s --- "${rping[@]}" -c
	moves 2000 both rdma 7471 ucmatose --- -s "$address"
	moves 2000 both rdma 7174 udaddy --- -s "$address"
	rsocket_streams
	rsocket_copy
}

# ucp_put_bw ends with a fence, which UCX 1.22 carries out on rc_verbs by reading with the key that
# it uses for "none". That is refused, as by any adapter.
ucx() {
	expect_loads ucx_perftest libucp
	ucx_protocols rc_verbs,ud_verbs ucp_put_lat
	UCX_TLS=rc_verbs,ud_verbs UCX_FENCE_MODE=weak ucx_perftest_moves 65536 -t ucp_put_bw
	ucx_protocols ud_verbs
	ucx_transports
	ucx_connections
}

# The package has no programs, so the system's runs on its library.
libfabric() {
	local run=("${run[@]}" env LD_LIBRARY_PATH="$prefix/lib")

	expect_loads fi_pingpong libfabric
	libfabric_endpoints
}

test_rdma_core() {
	on_device roce rdma_core
}

test_ucx() {
	on_device roce ucx
}

test_libfabric() {
	on_device roce libfabric
}

run_cases
