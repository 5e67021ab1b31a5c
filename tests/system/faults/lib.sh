# shellcheck shell=bash
# Two nodes, a and b, on a fabric of the kind in $device. The server is on b.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

# on DEVICE: later commands use a fabric of that kind.
on() {
	echo "on $1"
	device=$1
	fabric=(--device "$device" --fabric "$device")
	a=(nohca run "${fabric[@]}" --speedup 20 --node a --address 127.0.0.3)
	b=(nohca run "${fabric[@]}" --speedup 20 --node b --address 127.0.0.2)
	port=$(free_port)
}

# serve RPING_OPTION...
serve() {
	start server "${b[@]}" rping -s -a 127.0.0.2 -p "$port" "$@"
	nohca wait "${fabric[@]}" --timeout "$PATIENCE" "$port"
}

# pings COUNT RUN_OPTION...: becomes the client's command line in $client.
pings() {
	client=("${a[@]}" "${@:2}" rping -c -a 127.0.0.2 -p "$port" -V -C "$1")
}

status_is() {
	nohca status "${fabric[@]}" --json | jq -e "$1" >/dev/null
}

rules_are() {
	nohca fault list "${fabric[@]}" --json | jq -e ".rules | $1" >/dev/null
}

# Ends a job that may or may not have ended by itself.
dismiss() {
	kill -KILL "${PID[$1]}" 2>/dev/null || true
	finish "$1" any 2>/dev/null
}

# shellcheck disable=SC2034 # for the scripts
declare -a client
# Those on which data travels as InfiniBand's packets.
# shellcheck disable=SC2034
PACKET_DEVICES=(roce ib)
