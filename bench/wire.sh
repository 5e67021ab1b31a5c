# shellcheck shell=bash
# For bench/run: two network namespaces, joined by a veth pair whose MTU fits RoCE's 4096. They
# belong to a user namespace, so no root is needed, and vanish with the jobs that hold them.
#
#   batches  veth as it comes: a GSO batch of up to 64 KiB crosses as one buffer, and is lost whole
#   packets  the sender's kernel splits each batch, so packets cross, and are lost, one by one
#
# Loss is at random, in both directions, on arrival.

readonly NEAR_IP=192.0.2.1 FAR_IP=192.0.2.2 WIRE_MTU=9000

has_its_namespace() {
	[[ $(<"/proc/${PID[$1]}/comm") == sleep ]]
}

make_wire() {
	unshare -Urn true || fail 'the wire rows need user namespaces'
	start near unshare -Urn sleep infinity
	wait_until has_its_namespace near
	near=(nsenter -t "${PID[near]}" -U -n --preserve-credentials)
	start far "${near[@]}" unshare -n sleep infinity
	wait_until has_its_namespace far
	far=(nsenter -t "${PID[far]}" -U -n --preserve-credentials)
	"${near[@]}" ip link add wire mtu $WIRE_MTU type veth peer name wire mtu $WIRE_MTU netns "${PID[far]}"
	"${near[@]}" ip address add $NEAR_IP/24 dev wire
	"${far[@]}" ip address add $FAR_IP/24 dev wire
	on_both ip link set wire up
}

on_both() {
	"${near[@]}" "$@"
	"${far[@]}" "$@"
}

# shape_wire batches|packets PERCENT
shape_wire() {
	local segments=65535

	[[ $1 == batches ]] || segments=1
	on_both ip link set wire gso_max_segs $segments
	on_both nft flush ruleset
	(($2 == 0)) || on_both nft "table ip loss { chain input { type filter hook input priority 0;
		udp dport 4791 numgen random mod 100 < $2 counter drop; }; }"
}

# sample_wire batches|packets PERCENT SAMPLE...: takes another kind of sample across the wire.
# shellcheck disable=SC2034 # for that sample's function
sample_wire() {
	[[ ${PID[far]:-} ]] || make_wire

	local at_client=("${near[@]}") at_server=("${far[@]}") server_address=$FAR_IP
	local floor_options=(--across "/proc/${PID[far]}/ns/net" "$NEAR_IP" "$FAR_IP")
	local run_options=(--netdev wire) perftest_options=(-x 1 -m 4096)

	shape_wire "$1" "$2"
	"sample_$3" "${@:4}"
	[[ $3 != perftest ]] || expect_match client.log 'Mtu +: 4096'
	(($2 == 0)) || [[ $("${far[@]}" nft list ruleset) == *'packets '[1-9]* ]] ||
		fail 'nothing was lost'
}
