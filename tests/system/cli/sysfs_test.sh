#!/bin/bash
# The adapter in /sys and /dev, as scripts see it.
# shellcheck disable=SC2016  # the quoted scripts are for the inner shell
# shellcheck source=tests/system/cli/lib.sh
source "$TESTS/cli/lib.sh"

inside() {
	nohca run --name dev7 --address 10.1.2.3 "$@"
}

test_coreutils() {
	expect_equal "$(inside ls /sys/class/infiniband)" dev7
	expect_equal "$(inside cat /sys/class/infiniband/dev7/ports/1/{state,link_layer,gids/1,gid_attrs/types/1})" \
		$'4: ACTIVE\nEthernet\n0000:0000:0000:0000:0000:ffff:0a01:0203\nRoCE v2'
	expect_equal "$(inside cat /sys/class/infiniband_verbs/uverbs0/ibdev /sys/class/misc/rdma_cm/abi_version)" $'dev7\n4'
	expect_equal "$(inside realpath //sys/./class/infiniband/dev7/ports/..)" /sys/class/infiniband/dev7
	expect_equal "$(inside find /sys/class/infiniband -name rate)" /sys/class/infiniband/dev7/ports/1/rate
	inside ls -lR /sys/class/infiniband/ /dev/infiniband >out.log 2>err.log
	expect_match out.log '^crw-rw-rw-.* 231, 192 .* uverbs0$'
	expect_match out.log '^crw-rw-rw-.* rdma_cm$'
	expect_equal "$(<err.log)" ''
}

test_shells() {
	local shell

	for shell in bash sh; do
		expect_equal "$(inside "$shell" -c 'echo /sys/class/infiniband/*/ports/*')" \
			/sys/class/infiniband/dev7/ports/1
		expect_equal "$(inside "$shell" -c 'cd /sys/class/infiniband/dev7 && cat node_type && pwd -P')" \
			$'1: CA\n/sys/class/infiniband/dev7'
		inside "$shell" -c 'cd /dev && [ -c infiniband/uverbs0 ] && cd infiniband && [ -w rdma_cm ]'
	done
}

test_python() {
	inside python3 -c '
import glob, os, pathlib, stat
assert os.listdir("/sys/class/infiniband") == ["dev7"]
assert glob.glob("/sys/class/infiniband/*/node_type") == ["/sys/class/infiniband/dev7/node_type"]
assert pathlib.Path("/sys/class/infiniband/dev7/node_type").resolve().read_text() == "1: CA\n"
assert any("rate" in files for _, _, files in os.walk("/sys/class/infiniband"))
assert stat.S_ISCHR(os.fstat(os.open("/dev/infiniband/rdma_cm", os.O_RDWR)).st_mode)'
}

test_sysfs_agrees_with_the_verbs() {
	local port=/sys/class/infiniband/dev7/ports/1

	inside ibv_devinfo -v >out.log
	expect_match out.log "node_guid:\s+$(inside cat $port/../../node_guid)$"
	expect_match out.log "fw_ver:\s+$(inside cat $port/../../fw_ver)$"
	expect_match out.log "port_cap_flags:\s+$(inside cat $port/cap_mask)$"
	expect_match out.log "gid_tbl_len:\s+$(inside ls $port/gids | wc -l)$"
	expect_match out.log "pkey_tbl_len:\s+$(inside ls $port/pkeys | wc -l)$"
	expect_equal "$(inside cat $port/rate)" '100 Gb/sec (4X EDR)'
	expect_match out.log 'active_width:\s+4X'
	expect_match out.log 'active_speed:\s+25.0 Gbps'
}

test_other_paths_are_untouched() {
	mkdir -p sys/class/infiniband
	echo mine >sys/class/infiniband/rdma_cm
	expect_equal "$(inside cat sys/class/infiniband/rdma_cm "$PWD/sys/class/infiniband/rdma_cm")" $'mine\nmine'
	expect_equal "$(inside ls /sys/class/infiniband/../net)" "$(ls /sys/class/net)"
	expect_status 1 nohca run cat /sys/class/infiniband/absent
	expect_match err.log 'No such file'
}

run_cases
