#!/bin/bash
# Fabrics and network namespaces.
# shellcheck disable=SC2016  # the quoted scripts are for the inner shell
# shellcheck source=tests/system/cli/lib.sh
source "$TESTS/cli/lib.sh"

need_namespaces

# in_namespace ADDRESS COMMAND...: in a new network namespace that has that address.
in_namespace() {
	exec unshare -Urn sh -c 'ip link set lo up && ip address add "$0" dev lo && exec "$@"' "$@"
}

test_the_default_fabric_is_per_namespace() {
	hold job --name outside
	expect_equal "$(unshare -Urn nohca run ls /sys/class/infiniband)" nohca0
	stop job
}

test_a_node_has_its_namespaces_addresses() {
	(in_namespace 10.5.0.1 nohca run nohca status --json) >out.log
	expect_equal "$(jq -c '.nodes[0].gids[1:]' out.log)" '["10.5.0.1","127.0.0.1","::1"]'
	unshare -Urn nohca run nohca status --json >out.log
	expect_equal "$(jq -c '.nodes[0].gids[1:]' out.log)" '["127.0.0.1","::1"]'
}

# with_addresses COUNT STATUS COMMAND...: expect_status, in a new namespace with 10.5.0.1 to 10.5.0.COUNT.
with_addresses() {
	seq -f 'address add 10.5.0.%g dev lo' "$1" >addresses.log
	expect_status "$2" unshare -Urn sh -c \
		'ip link set lo up && ip -batch addresses.log && exec "$@"' - "${@:3}"
}

test_a_node_has_29_of_its_namespaces_addresses() {
	local count

	for count in 29 30; do
		with_addresses "$count" 0 nohca run nohca status --json
		expect_equal "$(jq -r '.nodes[0].gids[1:][]' out.log | xargs)" \
			"$(echo 10.5.0.{1..29}) 127.0.0.1 ::1"
	done
	with_addresses 30 0 nohca run bash -c '! rping -s -a 10.5.0.30 || exit
		"$@" -s & nohca wait 7174 && "$@" -c && wait $!' - rping -a 10.5.0.29 -C 3 -V
	expect_match err.log '^rdma_bind_addr: Cannot assign requested address$'
}

test_a_named_fabric_spans_namespaces() {
	start server in_namespace 10.5.0.1 nohca run --fabric wide rping -s -a 10.5.0.1 -C 3 -V
	nohca wait --fabric wide --timeout "$PATIENCE" 7174
	start client in_namespace 10.5.0.2 nohca run --fabric wide rping -c -a 10.5.0.1 -C 3 -V
	finish client
	finish server
}

test_the_state_folder_has_the_outside_user_id() {
	local own_tmp='mount -t tmpfs none /var/tmp && mkdir /var/tmp/old && mount --rbind /tmp /var/tmp/old'

	# In a /tmp of its own, so as not to meet the user's real fabrics.
	expect_equal "$(unshare -Urm sh -c "$own_tmp"' && mount -t tmpfs none /tmp &&
		env -u NOHCA_DIR -u XDG_RUNTIME_DIR "$0" run printenv NOHCA_DIR' \
		"${BUILD/#\/tmp\//\/var\/tmp\/old\/}/nohca")" "/tmp/nohca-$EUID"
}

run_cases
