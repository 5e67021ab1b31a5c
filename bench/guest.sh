# shellcheck shell=bash
# For bench/run: both ends of perftest inside one guest of tests/interop/kernel-peer, on nohca or on
# Linux's own driver. The guest needs root, and without that its rows stay empty.

guests=() # their drivers. Each stays up until the end, since an idle one costs nothing.

# kernel_peer DRIVER ARGUMENT...
kernel_peer() {
	KERNEL_PEER_NAME=nohca-bench-$1-$$ "${here:?}/../tests/interop/kernel-peer" "${@:2}"
}

stop_guest() {
	local driver

	for driver in "${guests[@]}"; do
		kernel_peer "$driver" down
	done
}

# Runs inside the guest. pair_in_guest PORT ADDRESS COMMAND...
pair_in_guest() {
	local port=$1 address=$2

	shift 2
	taskset -c 1 "$@" >/dev/null &
	until grep -q ":$(printf %04X "$port") [0:]* 0A " /proc/net/tcp{,6}; do sleep 0.1; done
	taskset -c 0 "$@" "$address" && wait $!
}

# boot_guest DRIVER: fails, and voids the sample, if there can be none.
boot_guest() {
	if ((EUID != 0)); then
		echo "the rows inside a guest need root" >&2
		echo void
		return 1
	fi
	if [[ ${guests[*]} != *$1* ]]; then
		guests+=("$1")
		KERNEL_PEER_CPUS=2 KERNEL_PEER_MTU=9000 kernel_peer "$1" up "$1" || fail "no $1 guest"
	fi
}

# sample_guest_floor NAME
sample_guest_floor() {
	boot_guest siw || return 0
	kernel_peer siw guest "${build:?}/bench/floor" "$1" | awk '{ print $2 }'
}

# sample_guest rxe|siw|nohca|iwarp PROGRAM BYTES ITERATIONS. The last two are nohca's devices.
sample_guest() {
	local port command launcher=() device=${1}0
	local driver=rxe kind=roce address=127.0.0.1 options=(-x 1 -m 4096)

	# The guest's own address leads over its loopback interface too.
	[[ $1 != siw && $1 != iwarp ]] || driver=siw kind=iwarp address=192.0.2.11 options=(-R)
	boot_guest "$driver" || return 0
	port=$(free_port)
	if [[ $1 != "$driver" ]]; then
		launcher=(env NOHCA_DIR=/run/tmp/nohca "${build:?}/nohca" run --device "$kind" --)
		device=nohca0
	fi
	perftest_command "$port" "${@:2}"
	kernel_peer "$driver" guest timeout "$PATIENCE" \
		bash -c "$(declare -f pair_in_guest); pair_in_guest \"\$@\"" - \
		"$port" "$address" "${launcher[@]}" "${command[@]}" "${options[@]}" >client.log 2>&1 ||
		fail "perftest failed in the guest"
	expect_match client.log "Device +: $device"
	perftest_figure
}
