#!/bin/bash
# /sys/class and /dev list the node's adapter, and not the host's own.
# shellcheck disable=SC2016  # the quoted scripts are for the inner shell
# shellcheck source=tests/system/guest/lib.sh
source "$TESTS/guest/lib.sh"

# expect_added FOLDER NAME...: all that the host has besides RDMA, and these.
expect_added() {
	expect_equal "$(nohca run ls -a "$1")" \
		"$({ find "$1/" -mindepth 1 -maxdepth 1 ! -name 'infiniband*' ! -name rdma_cm -printf '%f\n' &&
			printf '%s\n' . .. "${@:2}"; } | sort)"
}

test_each_folder_has_the_hosts_entries_and_the_nodes() {
	expect_added /sys/class infiniband infiniband_verbs
	expect_added /sys/class/misc rdma_cm
	expect_added /dev infiniband
	expect_equal "$(nohca run sh -c 'cd /sys && echo class/*band*')" 'class/infiniband class/infiniband_verbs'
	expect_equal "$(nohca run ls /sys/class/infiniband/..)" "$(nohca run ls /sys/class)"
	nohca run ls -l /sys/class >out.log
	expect_match out.log '^d.* infiniband$'
}

test_a_walk_goes_in_and_comes_out_again() {
	nohca run find /sys/class >out.log
	expect_match out.log '^/sys/class/infiniband/nohca0/ports/1/gid_attrs/types/1$'
	expect_match out.log '^/sys/class/net/lo$'
	nohca run du -s /sys/class >out.log
}

# Runs in a mount namespace, where it gives the host a card.
with_a_card='
	mkdir -p dev/infiniband && touch dev/null dev/infiniband/uverbs7 dev/infiniband/umad7
	mount --bind /dev/null dev/null && mount --rbind dev /dev && mount -t tmpfs none /sys/class
	cd /sys/class && mkdir -p infiniband/mlx5_0 infiniband_verbs/uverbs7 infiniband_mad/umad7 net
	echo mlx5_0 >infiniband_verbs/uverbs7/ibdev && exec "$@"'

test_a_real_card_stays_hidden() {
	local look='find /sys/class /dev; grep -rs mlx5 /sys/class; ibv_devices 2>&1; cat /dev/infiniband/uverbs7 2>&1; true'

	need_namespaces
	unshare -Urm sh -ec "$with_a_card" - sh -c "$look" >outside.log
	expect_match outside.log '^/sys/class/infiniband/mlx5_0$'
	unshare -Urm sh -ec "$with_a_card" - nohca run sh -c "$look" >inside.log
	expect_no_match inside.log 'mlx5|_mad|umad7|uverbs7$'
	expect_match inside.log '^cat: /dev/infiniband/uverbs7: No such file'
	expect_match inside.log '^/sys/class/net$'
	expect_match inside.log '^ +nohca0'
	expect_equal "$(grep -c '^/sys/class/infiniband$' inside.log)" 1
}

run_cases
