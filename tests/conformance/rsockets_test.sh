# shellcheck shell=bash
# rsockets, and a TCP program that librspreload.so turns into a user of them.
# short: roce

# shellcheck source=tests/conformance/host.sh
source "$CONFORMANCE/host.sh"
# shellcheck source=tests/conformance/rsockets.sh
source "$CONFORMANCE/rsockets.sh"

cc -O2 -Wall -Wextra -Werror -o tcp_echo "$CONFORMANCE/tcp_echo.c"
rspreload=$(pkg-config --variable=libdir librdmacm)/rsocket/librspreload.so

# echo_pair tcp|rdma SERVER LAUNCHER...
echo_pair() {
	local port

	port=$(free_port)
	pair "$1" "$port" "${@:3}" ./tcp_echo "$2" "$address" "$port" --- "${@:3}" ./tcp_echo client "$address" "$port"
	expect_match client.log '^1048576 bytes came back$'
}

preloaded() {
	moves 2097152 echo_pair rdma server env LD_PRELOAD="$rspreload" "${run[@]}"
	moves 2097152 echo_pair rdma server "${run[@]}" env LD_PRELOAD="$rspreload"
	# Told that the server forks, the library connects over TCP and changes over in the child.
	moves 2097152 echo_pair tcp forking-server env RDMAV_FORK_SAFE=1 LD_PRELOAD="$rspreload" "${run[@]}"
}

everything() {
	rsocket_streams
	rsocket_copy
	preloaded
}

test_roce() {
	on_device roce everything
}

test_ib() {
	on_device ib everything
}

test_iwarp() {
	on_device iwarp everything
}

test_the_checker_finds_nothing() {
	RUN_OPTIONS=--check on_device roce everything
}

test_late_timing() {
	RUN_OPTIONS=--lazy on_device roce everything
}

run_cases
