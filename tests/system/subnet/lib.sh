# shellcheck shell=bash
# An InfiniBand subnet under either manager, with nodes that stay between commands.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

subnets=0

# on NODE COMMAND...
on() {
	"${at[@]}" --node "$1" -- "${@:2}"
}

# check NODE COMMAND...: it must succeed, with its output in out.log, and warn of nothing.
check() {
	expect_status 0 "${at[@]}" --node "$1" -- "${@:2}"
	expect_no_match err.log .
}

# subnet_status JQ_FILTER
subnet_status() {
	nohca status --fabric "$fabric" --json | jq -r "$1"
}

# port_of NODE state|lid|sm_lid|switch_port
port_of() {
	subnet_status ".nodes[] | select(.name == \"$1\") | .ports[0].$2"
}

# is_in_state NODE STATE
is_in_state() {
	[[ $(port_of "$1" state) == "$2" ]]
}

guid_of() {
	echo "0x$(subnet_status ".nodes[] | select(.name == \"$1\") | .guid" | tr -d :)"
}

# has_ports COUNT STATE_REGEX
has_ports() {
	[[ $(subnet_status "[.nodes[].ports[] | select(.state | test(\"$2\"))] | length") == "$1" ]]
}

# open_subnet builtin|none: later commands go to a new fabric with that --sm.
open_subnet() {
	fabric=subnet$((++subnets)) kept=()
	at=(nohca run --device ib --fabric "$fabric" --sm "$1")
}

# keep_nodes NODE...: returns once they are all plugged in.
keep_nodes() {
	local node

	for node; do
		start "node_$node" "${at[@]}" --node "$node" -- sleep 1000
		kept+=("node_$node")
	done
	wait_until has_ports ${#kept[@]} .
}

# launch_opensm NODE [OPTION...]: its log is osm.log.
launch_opensm() {
	mkdir -p "$fabric"
	: >osm.log
	# ASan looks at a write's buffer after the call, when the answer may have made OpenSM free it.
	echo interceptor_name:write >opensm.supp
	ASAN_OPTIONS=${ASAN_OPTIONS:-}:suppressions=$PWD/opensm.supp start opensm "${at[@]}" \
		--node "$1" -- env OSM_CACHE_DIR="$fabric" OSM_TMP_DIR="$fabric" \
		opensm -F /dev/null -f osm.log -d 2 "${@:2}"
}

# The same, and returns once it says that the subnet is up.
start_opensm() {
	launch_opensm "$@"
	wait_until grep -q 'SUBNET UP' osm.log
}

expect_opensm_content() {
	expect_no_match osm.log 'ERR|[Ee]rror|[Ff]ail|WRN'
}

# managed_subnet builtin|opensm NODE...: all ports are ACTIVE. OpenSM runs on the first node.
managed_subnet() {
	if [[ $1 == builtin ]]; then
		open_subnet builtin
		keep_nodes "${@:2}"
	else
		open_subnet none
		keep_nodes "${@:2}"
		start_opensm "$2"
	fi
	has_ports $(($# - 1)) ACTIVE || fail "a port is not ACTIVE"
}

# OpenSM would take a second over a clean exit.
close_subnet() {
	local job

	if [[ ${PID[opensm]:-} ]]; then
		expect_opensm_content
		stop opensm KILL
		unset 'PID[opensm]'
	fi
	for job in "${kept[@]}"; do
		kill "${PID[$job]}"
	done
	for job in "${kept[@]}"; do
		finish "$job" any 2>/dev/null
	done
}
