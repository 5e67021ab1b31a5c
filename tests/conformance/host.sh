# shellcheck shell=bash
# A host of the suite's own: a network namespace with loopback and one interface that leads nowhere.
# Most of this software listens on every address, at fixed ports, and tries each interface.

# shellcheck source=tests/conformance/lib.sh
source "$CONFORMANCE/lib.sh"

if [[ ! ${ON_OWN_HOST:-} ]]; then
	unshare -Urn ip link add type veth 2>/dev/null ||
		skip "this user may not make network namespaces with veth interfaces"
	ON_OWN_HOST=yes exec unshare -Urn bash "$0" "$@"
fi

# shellcheck disable=SC2034  # for the suites
readonly address=10.9.0.1

ip -batch - <<END
link set lo up
link add eth0 type veth peer name far0
address add $address/24 dev eth0
link set far0 up
link set eth0 up
END

need() {
	command -v "$1" >/dev/null || skip "$1 is not installed"
}

wait_rdma() {
	nohca wait --device "$DEVICE" --timeout "$PATIENCE" "$1" || fail "nothing listens on RDMA port $1"
}
