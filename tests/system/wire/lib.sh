# shellcheck shell=bash
# Hosts on a wire: network namespaces inside a user namespace that the script moves into. The
# script's own is host a. Each host has its own default fabric, and an interface called wire0.
#
#   a  10.9.0.1  fd09::1  fe80::ff:fe00:1          b  10.9.0.2  fd09::2  fe80::ff:fe00:2

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

if [[ ! ${IN_WIRE_NAMESPACE:-} ]]; then
	unshare -Urn ip link add type veth 2>/dev/null ||
		skip "this user may not make network namespaces with veth interfaces"
	IN_WIRE_NAMESPACE=yes exec unshare -Urn bash "$0" "$@"
fi

declare -A HOST=([a]=$$) # a process in each one's namespace

# The root of a user namespace has every capability there, and nohca must need none.
readonly powerless=(setpriv --bounding-set -all --inh-caps -all)

# The connection manager's timers are short, so that a node does not linger after its test.
readonly run=(nohca run --netdev wire0 --speedup 10)

# add_host NAME: afterwards "${NAME[@]}" COMMAND runs a command there, as one process.
add_host() {
	local -n prefix=$1

	if [[ $1 != a ]]; then
		unshare -n tail --pid $$ -s 0.1 -f /dev/null &
		HOST[$1]=$!
		wait_until has_own_namespace $!
	fi
	# shellcheck disable=SC2034  # a reference to the caller's array
	prefix=(nsenter -n -t "${HOST[$1]}" "${powerless[@]}")
	admin "$1" ip link set lo up
}

# admin HOST COMMAND...: with the privilege to configure it.
admin() {
	nsenter -n -t "${HOST[$1]}" "${@:2}"
}

has_carrier() {
	[[ $(admin "$1" ip link show wire0) == *LOWER_UP*'state U'* ]]
}

# configure HOST NUMBER MTU
configure() {
	admin "$1" ip -batch - <<-END
		link set wire0 address 02:00:00:00:00:0$2 mtu $3 addrgenmode none
		address add 10.9.0.$2/24 dev wire0
		address add fd09::$2/64 dev wire0 nodad
		address add fe80::ff:fe00:$2/64 dev wire0 nodad
		link set wire0 up
	END
}

configure_both() {
	configure a 1 "$1"
	configure b 2 "$1"
	wait_until has_carrier a
	wait_until has_carrier b
}

# plug_with_mtu MTU: a new cable between a and b.
plug_with_mtu() {
	ip link delete wire0 2>/dev/null || true
	ip link add wire0 type veth peer name wire0 netns "${HOST[b]}"
	configure_both "$1"
}

plug() {
	plug_with_mtu 1500
}

# plug_through_relay OPTION...: a cable that is the job `relay`. See relay_tool.c.
plug_through_relay() {
	[[ -w /dev/net/tun ]] || skip "this user may not make TAP interfaces"
	ip link delete wire0 2>/dev/null || true
	start relay relay "$@" wire0 far0
	wait_until grep -q . relay.log
	expect_match relay.log '^ready$'
	ip link set far0 netns "${HOST[b]}" name wire0
	configure_both 1500
}

# verbs_across PROGRAM [PATTERN]: cases on the verbs tests' fixture, with near on a and far on b.
# Near keeps the privilege that it needs to start far there.
verbs_across() {
	FAR_HOST="env -u NOHCA_FABRIC ${b[*]} ${run[*]}" "${run[@]}" "$@"
}

# status HOST FILTER [OPTION...]: what jq makes of the host's first node.
status() {
	admin "$1" nohca status --json "${@:3}" | jq -cr ".nodes[0] | $2"
}

# status_is HOST FILTER VALUE
status_is() {
	[[ $(status "$1" "$2") == "$3" ]]
}

# hold NAME COMMAND...: starts a run that lasts until `stop NAME`.
hold() {
	start "$@" sh -c 'echo holding && exec sleep infinity'
	wait_until grep -q . "$1.log"
	expect_match "$1.log" '^holding$'
}

# across tcp|rdma PORT COMMAND... --- CLIENT_ARGUMENT...: a server on a, and its client on b.
across() {
	local before after

	split_words "${@:3}"
	echo "${before[*]} ${after[*]}"
	pair "$1" "$2" "${a[@]}" "${run[@]}" "${before[@]}" --- \
		"${b[@]}" "${run[@]}" "${before[@]}" "${after[@]}"
}

# rping_across ADDRESS BYTES [SERVER_OPTION...] [--- CLIENT_OPTION...]: the options are nohca's.
rping_across() {
	local rping=(rping -a "$1" -S "$2" -C 5 -V -v) before after

	split_words "${@:3}"
	pair rdma 7174 "${a[@]}" "${run[@]}" "${before[@]}" "${rping[@]}" -s --- \
		"${b[@]}" "${run[@]}" "${after[@]}" "${rping[@]}" -c
	expect_equal "$(grep -c '^ping data: rdma-ping-' client.log)" 5
}

declare -a a b
add_host a
add_host b
