# shellcheck shell=bash
# Two nodes of a subnet: clients run on a, and servers on b.

# shellcheck source=tests/system/subnet/lib.sh
source "$TESTS/subnet/lib.sh"

wait_rdma() {
	nohca wait --fabric "$fabric" --timeout "$PATIENCE" "$1" || fail "nothing listens on port $1"
}

# two_nodes builtin|opensm. A third node owns the namespace's addresses, and runs OpenSM.
# shellcheck disable=SC2034 # for the tests
two_nodes() {
	if [[ $1 == builtin ]]; then
		open_subnet builtin
	else
		open_subnet none
	fi
	keep_nodes sm
	keep_nodes a b
	[[ $1 == builtin ]] || start_opensm sm
	address_b=$(subnet_status '.nodes[] | select(.name == "b") | .address')
	lid_b=$(port_of b lid)
	gid_b=$(on b cat /sys/class/infiniband/nohca0/ports/1/gids/0)
}

# across tcp|rdma PORT COMMAND... --- CLIENT_ARGUMENT...
across() {
	local before after

	split_words "${@:3}"
	echo "${before[*]}"
	pair "$1" "$2" "${at[@]}" --node b -- "${before[@]}" --- \
		"${at[@]}" --node a -- "${before[@]}" "${after[@]}"
}

# verbs_across SUITE...: cases on the verbs tests' fixture, with near on a and far on b.
verbs_across() {
	local suite

	for suite; do
		FAR_HOST="${at[*]} --node b --" on a "verbs_${suite}_test"
	done
}
