# shellcheck shell=bash
# For bench/run: both ends of perftest inside one guest of tests/interop/kernel-peer, on nohca or on
# Linux's own driver. The guest needs root, and without that its rows stay empty.

kernel_peer() {
	KERNEL_PEER_NAME=nohca-bench-$$ "${here:?}/../tests/interop/kernel-peer" "$@"
}

stop_guest() {
	[[ ! ${guest_driver:-} ]] || kernel_peer down
}

# Runs inside the guest. pair_in_guest PORT COMMAND...
pair_in_guest() {
	local port=$1

	shift
	taskset -c 1 "$@" >/dev/null &
	until grep -q ":$(printf %04X "$port") [0:]* 0A " /proc/net/tcp{,6}; do sleep 0.1; done
	taskset -c 0 "$@" 127.0.0.1 && wait $!
}

# sample_guest rxe|nohca PROGRAM BYTES ITERATIONS
sample_guest() {
	local port command launcher=()

	if ((EUID != 0)); then
		echo "the rows inside a guest need root" >&2
		echo void
		return
	fi
	if [[ ! ${guest_driver:-} ]]; then
		guest_driver=rxe
		KERNEL_PEER_CPUS=2 KERNEL_PEER_MTU=9000 kernel_peer up $guest_driver
	fi
	port=$(free_port)
	[[ $1 != nohca ]] || launcher=(env NOHCA_DIR=/run/tmp/nohca "${build:?}/nohca" run --)
	perftest_command "$port" "${@:2}"
	kernel_peer guest timeout "$PATIENCE" bash -c "$(declare -f pair_in_guest); pair_in_guest \"\$@\"" - \
		"$port" "${launcher[@]}" "${command[@]}" -x 1 -m 4096 >client.log 2>&1 ||
		fail "perftest failed in the guest"
	expect_match client.log "Device +: ${1}0"
	perftest_figure "$2"
}
