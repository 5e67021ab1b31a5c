# shellcheck shell=bash
# What the tests of the command line share.
# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

# refused REGEX COMMAND...: it fails as nohca's own failure, with one line like REGEX and no more.
refused() {
	expect_status 125 "${@:2}"
	expect_equal "$(wc -l <err.log) $(wc -c <out.log)" "1 0"
	expect_match err.log "^nohca: .*$1"
}

# hold NAME [OPTION...]: starts a run that stays until `stop NAME`, and returns once it is in.
hold() {
	start "$1" nohca run "${@:2}" sh -c 'echo ready && exec sleep 600'
	wait_until grep -q ready "$1.log"
}

# query FILTER [OPTION...]: one value of the status.
query() {
	nohca status --json "${@:2}" | jq -r "$1"
}

# attribute FILE [OPTION...]: a sysfs file of the adapter that a run with those options gets.
attribute() {
	nohca run "${@:2}" sh -c "cat /sys/class/infiniband/*/$1"
}

# device_name [OPTION...]
device_name() {
	nohca run "$@" ls /sys/class/infiniband
}

# A process that nobody has reaped yet has ended too.
is_dead() {
	! grep -qs '^State:.[^Z]' "/proc/$1/status"
}

need_namespaces() {
	unshare -Urn true 2>/dev/null || skip "this machine allows no user namespaces"
}
