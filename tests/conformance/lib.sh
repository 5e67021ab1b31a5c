# shellcheck shell=bash
# What the conformance suites share, on top of the system tests' harness. $CONFORMANCE is this folder.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

# on_device KIND COMMAND...: runs COMMAND, usually a function, while that kind's default fabric is
# kept up, and its counters with it. Meanwhile "${run[@]}" PROGRAM runs a program there,
# with $RUN_OPTIONS. The node is made with $NODE_OPTIONS.
on_device() {
	local DEVICE=$1 keeper
	# shellcheck disable=SC2034,SC2206  # for COMMAND; a list of words
	local run=(nohca run --device "$1" ${NODE_OPTIONS:-} --)

	rm -f "$DEVICE.up"
	"${run[@]}" sh -c ": >$DEVICE.up && exec tail --pid $$ -s 0.1 -f /dev/null" &
	keeper=$!
	# shellcheck disable=SC2206  # a list of words
	run=(nohca run --device "$1" ${RUN_OPTIONS:-} --)
	wait_until test -e "$DEVICE.up"
	"${@:2}"
	kill "$keeper"
	wait "$keeper" || true
}

# Prints how many bytes the fabric's programs have sent, written and read in requests that completed.
bytes_moved() {
	nohca status --device "$DEVICE" --json | jq -e '[.nodes[].counters | .sent_bytes + .read_bytes] | add'
}

# moves BYTES COMMAND...: inside on_device, runs COMMAND, which must move at least BYTES through
# nohca. Much RDMA software falls back to TCP or shared memory without a word.
moves() {
	local least=$1 before after

	before=$(bytes_moved)
	"${@:2}"
	after=$(bytes_moved)
	((after - before >= least)) || fail "$((after - before)) bytes went through nohca, not $least: ${*:2}"
	echo "$((after - before)) bytes went through nohca"
}
