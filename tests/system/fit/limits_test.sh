#!/bin/bash
# `--limit` and `--like`. The cards in cards.txt are made up.

# shellcheck source=tests/system/programs/programs.sh
source "$TESTS/programs/programs.sh"

cp "$TESTS/fit/cards.txt" .

# shows OPTION... -- NAME=VALUE...: ibv_devinfo has those fields in such a run.
shows() {
	local options=() field

	while [[ $1 != -- ]]; do
		options+=("$1")
		shift
	done
	expect_status 0 nohca run --private "${options[@]}" ibv_devinfo -v
	for field in "${@:2}"; do
		expect_match out.log "^\s+${field%%=*}:\s+${field#*=}( |$)"
	done
}

# refuses REGEX OPTION...
refuses() {
	expect_status 125 nohca run --private "${@:2}" true
	expect_match err.log "$1"
}

test_limits_are_enforced() {
	expect_equal "$(nohca run --private demand sges 4)" ok
	expect_equal "$(nohca run --private --limit max_sge=2 demand sges 2 4)" 'ok EINVAL'
	expect_equal "$(nohca run --private --limit max_qp=2 demand sges 1 1 1)" 'ok ok ENOMEM'
	expect_equal "$(nohca run --private --limit max_inline_data=0 demand inline 0 1)" 'ok EINVAL'
	expect_equal "$(nohca run --private --like cards.txt demand vector 3 4)" 'ok EINVAL'
}

# Whole pages count, and come back.
test_memlock() {
	local page

	page=$(getconf PAGESIZE)
	expect_equal "$(nohca run --private --limit memlock=$((4 * page / 1024))K \
		demand bytes $((5 * page)) $((3 * page)) 1 1 0 "$page")" 'ENOMEM ok ok ENOMEM ok ok'
}

test_the_mtu_binds_programs() {
	local port

	run=(nohca run --fabric mtu --limit mtu=1024 --)
	port=$(free_port)
	both tcp "$port" ibv_rc_pingpong -g 1 -m 1024 -n 5 -p "$port" --- 127.0.0.1
	expect_status 1 "${run[@]}" ibv_ud_pingpong -g 1 -s 1025
	expect_match err.log 'larger than port MTU \(1024\)'
}

test_rdma_cm_takes_the_smaller_mtu() {
	local kind ends on

	for kind in roce ib; do
		for ends in '2048 2048' '1024 4096' '4096 512'; do
			on=(nohca run --device "$kind" --fabric "$kind${ends// /-}")
			start server "${on[@]}" --address 127.0.0.2 --limit "mtu=${ends% *}" transfer_server 7471
			nohca wait "${on[@]:2}" --timeout "$PATIENCE" 7471
			expect_status 0 "${on[@]}" --address 127.0.0.3 --limit "mtu=${ends#* }" transfer_client 127.0.0.2 7471
			finish server
		done
	done
}

test_a_card_may_have_no_reads() {
	for kind in roce iwarp; do
		expect_status 2 nohca run --private --device $kind --limit max_sge_rd=0 mistake none
		expect_match err.log '^read: '
	done
}

test_a_card_is_copied() {
	shows --like cards.txt -- max_mr_size=0x10000000 max_qp=500 max_qp_wr=1000 max_sge=3 \
		max_sge_rd=2 max_cq=600 max_cqe=7000 max_mr=800 max_pd=90 max_qp_rd_atom=4 \
		max_qp_init_rd_atom=8 atomic_cap=ATOMIC_NONE max_mw=0 max_mcast_grp=16 max_ah=100 \
		max_srq=10 max_srq_wr=200 max_srq_sge=2 num_comp_vectors=4 active_mtu=1024 max_mtu=4096 \
		max_msg_sz=0x100000 link_layer=Ethernet vendor_id=0x2ca00 vendor_part_id=51713
	expect_no_match out.log 'XRC|MEM_WINDOW|ODP_SUPPORT|SRQ_RESIZE|timestamp_mask:|available device memory'
	expect_equal "$(<err.log)" ''
}

test_a_card_is_picked_by_name_and_gives_its_kind() {
	shows --like cards.txt:big0 -- link_layer=InfiniBand active_mtu=2048 max_qp=32768 max_sge=30 \
		atomic_cap=ATOMIC_HCA 'maximum available device memory=131072Bytes'
	expect_match out.log '^\s+ODP_SUPPORT$'
	expect_no_match out.log IMPLICIT
	expect_equal "$(<err.log)" 'nohca: --like: warning: big0 has more than nohca: max_qp 262144 (ours is 32768), path migration, phys_port_cnt 2 (ours is 1)'
	shows --like cards.txt:warp0 -- transport=iWARP max_sge=6
	shows --like cards.txt:warp0 --device roce -- transport=InfiniBand max_sge=6 max_ah=1048576
}

test_a_zero_that_a_driver_never_filled_in_is_no_limit() {
	sed -E 's/(max_sge_rd:|max_ah:).*/\1 0/; s/0x00201000/0x00221000/' cards.txt >old
	shows --like old -- max_sge_rd=3 max_ah=1048576 'max_mw=[1-9][0-9]*'
	expect_status 0 nohca run --private --like old mistake none # which reads
}

test_a_transport_that_we_lack_is_named() {
	sed 's/InfiniBand (0)/unspecified (4)/' cards.txt >other
	shows --like other -- max_sge=3
	expect_match err.log "warning: .* the transport 'unspecified \(4\)'$"
}

test_atomics_go_by_ibv_devinfos_words_too() {
	shows --limit atomic_cap=ATOMIC_NONE -- atomic_cap=ATOMIC_NONE
}

test_limit_beats_like_in_either_order() {
	shows --limit max_sge=9 --like cards.txt --limit ATOMICS=on -- max_sge=9 max_qp=500 atomic_cap=ATOMIC_HCA
}

test_a_card_as_people_paste_it() {
	local form

	nohca run --private --like cards.txt ibv_devinfo -v >expected
	{ echo '[me@host ~]$ ibv_devinfo -v' && cat cards.txt && echo '[me@host ~]$ '; } >prompt
	expand cards.txt >spaces
	sed 's/^\s*//; s/\t\+/ /g' cards.txt >flat
	sed 's/$/\r/' cards.txt >crlf
	sed 's/^/> /' spaces >quoted
	sed 's/ /\xc2\xa0/g' spaces >web
	{ printf '\xef\xbb\xbf' && cat crlf; } >a:bom
	iconv -f UTF-8 -t UTF-16 crlf >utf16
	for form in prompt spaces flat crlf quoted web a:bom a:bom:small0 utf16; do
		nohca run --private --like $form ibv_devinfo -v | cmp - expected || fail "$form is misread"
	done
}

test_our_own_output_changes_nothing() {
	for kind in roce iwarp ib; do
		nohca run --private --device $kind ibv_devinfo -v >ours
		nohca run --private --like ours ibv_devinfo -v 2>&1 | cmp - ours || fail "$kind differs"
	done
}

test_bad_files() {
	echo 'No IB devices found' >none
	refuses "'none' has no card in it" --like none
	refuses "cannot read 'missing': No such file" --like missing
	refuses "cannot read '.': Is a directory" --like .
	refuses "more than 4 MiB" --like /dev/zero
	refuses "has no card 'mlx5_0', only small0, big0, warp0$" --like cards.txt:mlx5_0
	nohca run --private ibv_devinfo >brief
	refuses "no limits for nohca0: .* with the -v" --like brief
	head -n 20 cards.txt >part
	refuses "ends before the port of small0" --like part
	sed 's/\(max_sge:\s*\)3/\1three/' cards.txt >word
	refuses "max_sge is 'three', which is not a number" --like word
	sed 's/\(max_sge:\s*\)3/\10/' cards.txt >zero
	refuses 'max_sge is 0, which no adapter can have' --like zero
}

test_bad_limits() {
	refuses "unknown key 'max_seg'; did you mean 'max_sge'" --limit max_seg=2
	refuses "unknown key 'colour'; the keys are max_mr_size, .*, atomics" --limit colour=red
	refuses "'max_sge' lacks a value" --limit max_sge
	refuses "max_sge must be from 1 to 32, not '33'" --limit max_sge=33
	refuses "max_sge must be from 1 to 32, not '0'" --limit max_sge=0
	refuses "max_qp must be a number, not '-1'" --limit max_qp=-1
	refuses "active_mtu must be a power of two from 256 to 4096, not '1500'" --limit active_mtu=1500
	refuses "memlock must be a number of bytes.* not 'lots'" --limit memlock=lots
	refuses "atomics must be on or off, not 'maybe'" --limit atomics=maybe
	refuses "max_sge is given twice, as '2' and as '3'" --limit max_sge=2 --limit max_sge=3
}

test_limits_belong_to_the_node() {
	run=(nohca run --private --limit max_sge=2 nohca run)
	expect_equal "$("${run[@]}" demand sges 3)" EINVAL
	expect_equal "$("${run[@]}" --node other demand sges 3)" EINVAL
	expect_equal "$("${run[@]}" --node other --limit max_sge=3 demand sges 3)" ok
	expect_status 125 "${run[@]}" --limit max_sge=3 true
	expect_match err.log 'max_sge=3 contradicts node .*, which is in use with max_sge=2$'
	expect_equal "$(nohca run --limit max_sge=2 demand sges 3)" EINVAL
	expect_equal "$(nohca run demand sges 3)" ok
}

run_cases
