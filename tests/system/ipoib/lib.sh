# shellcheck shell=bash
# Hosts a, b and c with IPoIB: network namespaces inside a user namespace that the script moves
# into. Each is the node of that name, and its interface is ib0.
#
#   a  10.7.0.1  fd07::1        b  10.7.0.2  fd07::2        c  10.7.0.3  fd07::3

# shellcheck source=tests/system/subnet/lib.sh
source "$TESTS/subnet/lib.sh"

if [[ ! ${IN_IPOIB_NAMESPACE:-} ]]; then
	unshare -Urn ip tuntap add mode tap 2>/dev/null ||
		skip "this user may not make network namespaces with TAP interfaces"
	IN_IPOIB_NAMESPACE=yes exec unshare -Urn bash "$0" "$@"
fi

declare -A HOST # a process in each one's namespace
declare -rA NUMBER=([a]=1 [b]=2 [c]=3)
wrapper=() # what interfaces are started under

# inside HOST COMMAND...
inside() {
	nsenter -n -t "${HOST[$1]}" "${@:2}"
}

# start_inside JOB HOST COMMAND...
start_inside() {
	start "$1" nsenter -n -t "${HOST[$2]}" "${@:3}"
}

# interface_of HOST JQ_FILTER
interface_of() {
	subnet_status ".nodes[] | select(.name == \"$1\") | .ipoib[0] | $2"
}

# interface_is HOST JQ_CONDITION
interface_is() {
	[[ $(interface_of "$1" "$2" 2>/dev/null) == true ]]
}

# link_is HOST REGEX
link_is() {
	[[ $(inside "$1" ip -o link show ib0 2>/dev/null) =~ $2 ]]
}

has_carrier() {
	link_is "$1" 'LOWER_UP.*state U'
}

# launch HOST [OPTION...]: starts its interface as the job of its name.
launch() {
	start_inside "$1" "$1" "${wrapper[@]}" nohca ipoib --fabric "$fabric" --sm "$manager" \
		--node "$1" "${@:2}" ib0
}

add_addresses() {
	inside "$1" ip -batch - <<-END
		address add 10.7.0.${NUMBER[$1]}/24 dev ib0
		address add fd07::${NUMBER[$1]}/64 dev ib0 nodad
	END
}

# bring_up HOST [OPTION...]: returns once it has a carrier and its addresses.
bring_up() {
	launch "$@"
	wait_until has_carrier "$1"
	add_addresses "$1"
}

# take_down HOST...: each must end cleanly, and in silence.
take_down() {
	local host

	for host; do
		kill "${PID[$host]}"
		finish "$host"
		expect_no_match "$host.log" .
	done
}

# new_subnet builtin|opensm [OPENSM_OPTION...]
new_subnet() {
	manager=${1/opensm/none}
	open_subnet "$manager"
	[[ $1 == builtin ]] || start_opensm sm "${@:2}"
}

# answers HOST ADDRESS [OPTION...]: one ping, with little patience.
answers() {
	inside "$1" ping -n -c 1 -W 0.1 "${@:3}" "$2" >ping.log 2>&1
}

# reaches HOST ADDRESS [OPTION...]
reaches() {
	wait_until answers "$@"
}

# has_resolved HOST ADDRESS OWNER: the kernel has that host's present Ethernet address for it.
has_resolved() {
	[[ $(inside "$3" ip -o link show ib0) =~ link/ether\ ([0-9a-f:]+) ]] &&
		[[ $(inside "$1" ip neighbour show "$2") == *" ${BASH_REMATCH[1]} "* ]]
}

# flap HOST: returns once its port is ACTIVE again.
flap() {
	nohca link --fabric "$fabric" "$1" down
	nohca link --fabric "$fabric" "$1" up
	wait_until is_in_state "$1" ACTIVE
}

# flap_many MODE COUNT: under a stream of pings both ways, and ping must work after each.
flap_many() {
	local i hosts=(a b)

	new_subnet builtin
	bring_up a --mode "$1"
	bring_up b --mode "$1"
	start_inside from_a a ping -nq -i 0.01 -c 60000 10.7.0.2
	start_inside from_b b ping -nq -i 0.01 -c 60000 fd07::1
	for ((i = 0; i < $2; i++)); do
		flap "${hosts[i / 3 % 2]}"
		((i % 4 == 3)) || expect_recovery
	done
	expect_recovery
	stop from_a
	stop from_b
	take_down a b
}

# Within $RECOVERY_LIMIT_MS, if that is set. It keeps the longest time in $slowest_ms.
expect_recovery() {
	local begin=${EPOCHREALTIME/./} ms

	reaches a 10.7.0.2
	reaches b 10.7.0.1
	ms=$(((${EPOCHREALTIME/./} - begin) / 1000))
	slowest_ms=$((ms > ${slowest_ms:-0} ? ms : ${slowest_ms:-0}))
	((ms <= ${RECOVERY_LIMIT_MS:-ms})) || fail "ping took $ms ms to work again"
}

# Prints the groups that the SA has the node in.
memberships_of() {
	local gid

	gid=$(subnet_status ".nodes[] | select(.name == \"$1\") | .gids[0]")
	"${at[@]}" --node asker -- saquery MCMR --smkey 1 --gid "$gid" | sed -n 's/^\s*MGID\.*//p'
}

has_no_membership() {
	memberships_of "$1" >memberships.log && [[ ! -s memberships.log ]]
}

# These two start no program, since they are asked thousands of times.
is_up() {
	local groups

	read -rd '' groups <"/proc/${HOST[$1]}/net/igmp" || true
	[[ $groups == *ib0* ]]
}

carries_packets() {
	local counts

	while read -ra counts; do
		[[ ${counts[0]} != ib0: ]] || ((counts[2] == 0 || counts[10] == 0)) || return 0
	done <"/proc/${HOST[$1]}/net/dev"
	return 1
}

# start_and_stop COUNT: b's interface, while it sends to and joins groups that a floods.
start_and_stop() {
	local i

	new_subnet builtin
	bring_up a
	start_inside keeper b "${at[@]}" --node b -- sleep 3600
	start_inside flood_a a multicast_load ib0
	start_inside flood_b b multicast_load ib0
	for ((i = 0; i < $1; i++)); do
		launch b
		# Some are stopped with their first joins under way, and the rest in the midst of it.
		wait_until is_up b
		((i % 4 == 0)) || wait_until carries_packets b
		take_down b
	done
	stop flood_a
	stop flood_b
	[[ $(memberships_of a) == *ff12:401b:ffff::ffff:ffff* ]] || fail "the SA does not list a"
	wait_until has_no_membership b
	take_down a
	stop keeper
}

for host in "${!NUMBER[@]}"; do
	unshare -n tail --pid $$ -s 0.1 -f /dev/null &
	HOST[$host]=$!
	wait_until has_own_namespace $!
	inside "$host" ip link set lo up
done
