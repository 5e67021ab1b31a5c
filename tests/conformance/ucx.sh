# shellcheck shell=bash
# shellcheck disable=SC2154  # run and address come from host.sh
# Runs whichever UCX comes first on PATH. The variables only choose among its transports.

readonly ucx_port=13337 ucx_rounds=50

# ucx_perftest_pair BYTES OPTION...
ucx_perftest_pair() {
	echo "$DEVICE: ${UCX_TLS:+UCX_TLS=$UCX_TLS }ucx_perftest -s $*"
	pair tcp $ucx_port "${run[@]}" ucx_perftest -p $ucx_port -s "$@" --- \
		"${run[@]}" ucx_perftest -p $ucx_port "$address" -n $ucx_rounds -w 0 -s "$@"
	expect_match client.log "^Final: +$ucx_rounds "
	expect_no_match client.log 'UCX +(WARN|ERROR)'
	expect_no_match server.log 'UCX +(WARN|ERROR)'
}

ucx_perftest_moves() {
	moves $(($1 * ucx_rounds)) ucx_perftest_pair "$@"
}

# ucx_protocols TRANSPORTS [PUT_TEST]: tags, eager and by rendezvous, then put, get and atomics.
ucx_protocols() {
	local -x UCX_TLS=$1

	ucx_perftest_moves 8 -t tag_lat
	ucx_perftest_moves 262144 -t tag_bw
	ucx_perftest_moves 65536 -t "${2:-ucp_put_bw}"
	ucx_perftest_moves 65536 -t ucp_get
	ucx_perftest_moves 8 -t ucp_fadd
	ucx_perftest_moves 8 -t ucp_cswap
}

# Above this layer UCX may emulate an operation with sends. Here each is the adapter's own.
ucx_transports() {
	local rc=(-d nohca0:1 -x rc_verbs)

	ucx_perftest_moves 8 "${rc[@]}" -t am_lat
	ucx_perftest_moves 8 "${rc[@]}" -t put_lat
	ucx_perftest_moves 4096 "${rc[@]}" -t get -D zcopy
	ucx_perftest_moves 8 "${rc[@]}" -t fadd
	ucx_perftest_moves 8 -d nohca0:1 -x ud_verbs -t am_lat
}

# With -q both ends check the data. `nohca wait` sees the listener only if it is rdmacm's.
io_demo_pair() {
	local -x UCX_TLS=rc_verbs UCX_SOCKADDR_TLS_PRIORITY=rdmacm
	local io_demo=("${run[@]}" io_demo -d 65536 -q)

	start server "${io_demo[@]}" -p 1337
	wait_rdma 1337
	start client "${io_demo[@]}" -c 1 -i 20 -o read,write "$address:1337"
	finish client
	expect_match client.log "Client exit with status 'OK'"
	wait_until grep -q 'released$' server.log
	kill -INT "${PID[server]}"
	finish server
}

ucx_connections() {
	moves $((20 * 65536)) io_demo_pair
}
