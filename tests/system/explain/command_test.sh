#!/bin/bash
# nohca explain from outside: its inputs, its outputs and its errors.
# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

nohca run --private --speedup 20 --fault 'drop RTU nth=1' --pcap lost.pcap bash -c '
	ucmatose -b 127.0.0.1 -C 1 &
	nohca wait 7471 && ucmatose -s 127.0.0.1 -C 1 && wait $!' >run.log 2>&1
nohca explain --json lost.pcap | jq -S 'del(.file)' >lost.json

same_story() {
	jq -S 'del(.file)' out.log | cmp - lost.json || fail "$1 is explained differently"
}

test_text() {
	expect_status 0 nohca explain lost.pcap
	expect_match out.log '^Connection 1: RoCEv2 RC, 127.0.0.1 to 127.0.0.1 port 7471$'
	expect_match out.log '\|-+ RTU -+x\|$'
	expect_match out.log '^  Verdict: closed, with warnings\.'
	expect_match out.log '^  Warning: The RTU of packet [0-9]+ was lost'
	expect_no_match out.log '.{101}|[^ -~]'
	expect_no_match err.log .
}

test_json() {
	expect_equal "$(jq -c '.connections | map([.outcome, .severity, .server.port, .ladder[0].message])' lost.json)" \
		'[["closed","warning",7471,"REQ"]]'
}

test_containers_from_other_programs() {
	local format

	for format in pcapng nsecpcap modpcap; do
		editcap -F "$format" lost.pcap "converted.$format"
		expect_status 0 nohca explain --json "converted.$format"
		same_story "$format"
	done
	gzip <converted.pcapng >converted.gz
	expect_status 0 nohca explain --json converted.gz
	same_story gzip
	expect_status 0 nohca explain --json - <converted.gz
	same_story 'standard input'
	expect_status 0 nohca explain --json < <(dd if=lost.pcap bs=3 status=none)
	same_story 'a slow pipe'
}

test_cut_off_file() {
	head -c 800 lost.pcap >cut.pcap
	expect_status 0 nohca explain cut.pcap
	expect_match out.log '- REP -'
	expect_match err.log '^nohca: warning: cut.pcap is cut off after packet 2; it is explained up to there$'
	expect_status 0 nohca explain --json cut.pcap
	expect_equal "$(jq -c '[.cut_off, .packets, (.warnings | length)]' out.log)" '[true,2,1]'
}

refused() {
	expect_status 125 nohca explain "${@:2}"
	expect_match err.log "^nohca: .*$1"
	expect_no_match out.log .
}

test_what_is_no_capture() {
	echo 'some notes' >notes
	: >empty
	gzip <notes >notes.gz
	printf '\x28\xb5\x2f\xfd...' >packed
	refused 'notes is not a capture' notes
	refused 'notes.gz is not a capture' --json --html none.html notes.gz
	[[ ! -e none.html ]] || fail "a page was written"
	refused 'empty is empty' empty
	refused "packed is compressed with zstd: pipe it through 'zstd -dc'" packed
	refused '/dev/zero is not a capture' /dev/zero
	refused 'cannot open missing: No such file' missing
	refused 'cannot read \.: Is a directory' .
	refused "takes one file, but was also given 'empty'" lost.pcap empty
}

test_capture_without_rdma() {
	echo '0000 01 02 03 04' | text2pcap -q -u 1234,53 - dns.pcapng 2>text2pcap.log
	expect_status 1 nohca explain dns.pcapng
	expect_match err.log '^nohca: dns.pcapng holds no RDMA: .* in its 1 packet$'
	expect_status 1 nohca explain --json dns.pcapng
	expect_equal "$(jq -c .connections out.log)" '[]'
	editcap -T ieee-802-11 dns.pcapng radio.pcapng
	expect_status 1 nohca explain radio.pcapng
	expect_match err.log 'link type 105, which nohca cannot read'

	# Interfaces of two link types in one file.
	mergecap -a -w merged.pcapng dns.pcapng lost.pcap
	expect_status 0 nohca explain --json merged.pcapng
	expect_equal "$(jq -c '.connections | map([.first_packet, .outcome])' out.log)" '[[2,"closed"]]'
}

test_page() {
	local name=$'<img src=x>\e[2J\xff.pcap'

	cp lost.pcap "$name"
	expect_status 0 nohca explain --html page.html "$name"
	expect_match out.log '^<img src=x>\\x1b\[2J\\xff.pcap: '
	expect_match page.html '<h1>&#60;img src=x&#62;\\x1b'
	expect_match page.html 'class="right lost".*>RTU<'
	expect_no_match page.html '<img|<script|<link|url\(|href="[^#]'
	expect_status 0 nohca explain --html - "$name"
	cmp out.log page.html
	expect_status 0 nohca explain --json "$name"
	jq -e '.file | startswith("<img")' out.log >/dev/null

	refused 'would overwrite the capture' --html ./lost.pcap lost.pcap
	refused 'cannot create nowhere/page.html' --html nowhere/page.html lost.pcap
	refused 'cannot write /dev/full' --html /dev/full lost.pcap
	refused 'both want standard output' --html - --json lost.pcap
}

test_colour_only_on_a_terminal() {
	TERM=xterm NO_COLOR='' script -qec 'nohca explain lost.pcap' /dev/null >terminal.log
	expect_match terminal.log $'\e\\[[0-9;]*mVerdict'
	TERM=xterm NO_COLOR=1 script -qec 'nohca explain lost.pcap' /dev/null >terminal.log
	expect_match terminal.log Verdict
	expect_no_match terminal.log $'\e'
}

run_cases
