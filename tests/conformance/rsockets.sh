# shellcheck shell=bash
# shellcheck disable=SC2154  # run and address come from host.sh
# The rsocket programs of whichever librdmacm comes first on PATH.

# With -T v they check the data.
rsocket_streams() {
	local program

	for program in rstream riostream; do
		moves $((2 * 65536 * 10 * 2)) both rdma 7471 $program -S 65536 -C 10 -I 2 -T v --- -s "$address"
		expect_match client.log '^custom +64k +10 +2 '
	done
}

rcopy_pair() {
	start server stdbuf -oL "${run[@]}" rcopy
	wait_rdma 7427
	expect_status 0 "${run[@]}" rcopy original "$address:$PWD/copy"
	wait_until grep -q 'closing...done' server.log
	stop server
}

rsocket_copy() {
	head -c 3000000 /dev/urandom >original
	moves 3000000 rcopy_pair
	cmp original copy
	rm original copy
}
