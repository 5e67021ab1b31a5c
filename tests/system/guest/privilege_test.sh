#!/bin/bash
# The loader ignores LD_PRELOAD in a program that gains privilege. Only root can make one.
# harness: keep root
# shellcheck source=tests/system/guest/lib.sh
source "$TESTS/guest/lib.sh"

((EUID == 0)) || skip "this needs root"
[[ $(findmnt -no OPTIONS -T .) != *nosuid* ]] || skip "this file system ignores setuid"
[[ $(</proc/self/status) != *NoNewPrivs:?1* ]] || skip "no program can gain privilege here"

readonly user=65534 other=65533

chown $user:$user . "$NOHCA_DIR"

# try MODE [PREFIX...]: a copy of ls that belongs to another user who has no privilege.
try() {
	install -o $other -g $other -m "$1" /bin/ls copy
	as_user $user "${@:2}" nohca run ./copy /sys/class/infiniband >out.log 2>err.log || true
}

test_setuid_and_setgid_get_a_warning() {
	try 4711
	expect_match err.log '^nohca: warning: ./copy is setuid, so '
	expect_no_match out.log nohca0
	try 2755
	expect_match err.log '^nohca: warning: ./copy is setgid, so '
	expect_no_match out.log nohca0
}

test_a_bit_that_has_no_effect_gets_none() {
	try 4755 --no-new-privs
	expect_equal "$(cat out.log err.log)" nohca0
}

run_cases
