#!/bin/bash
# Another user can reach neither a fabric nor its memory.
# harness: keep root
# shellcheck source=tests/system/cli/lib.sh
source "$TESTS/cli/lib.sh"

((EUID == 0)) || skip "only root can act as two users"

readonly owner=61001 stranger=61002

# Only the daemon's own check is left once the modes let everyone in.
greet() {
	python3 -c '
import socket, sys
link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
link.connect(sys.argv[1])
try:
    link.send(bytes(8))
    print("answered" if link.recv(99) else "closed")
except ConnectionError:
    print("closed")' "$1"
}
export -f greet

test_a_stranger_is_kept_out() {
	local -x NOHCA_DIR=$PWD/owned
	local folder=$NOHCA_DIR/f.fabric process fd

	install -d -m 700 -o "$owner" owned
	start server as_user "$owner" nohca run --fabric f ibv_rc_pingpong -g 1 -p "$(free_port)"
	wait_until as_user "$owner" sh -c 'nohca status --fabric f | grep -q processes'
	as_user "$owner" nohca status --fabric f --json >status.log

	as_user "$stranger" nohca run --fabric f true 2>err.log && fail "the stranger joined"
	expect_match err.log "belongs to user $owner"
	refused "belongs to user $owner" nohca status --fabric f

	chmod 755 owned
	as_user "$stranger" ls "$folder" 2>/dev/null && fail "the fabric's folder is open"
	chmod 755 "$folder"
	chmod 777 "$folder/socket"
	expect_equal "$(as_user "$owner" bash -c "greet $folder/socket")" answered
	expect_equal "$(as_user "$stranger" bash -c "greet $folder/socket")" closed

	# The shared memory has no name by which it could be opened.
	process=$(jq '.nodes[0].processes[0].pid' status.log)
	grep ' rw-s ' "/proc/$process/maps" >shared.log
	expect_equal "$(grep -vc '(deleted)$' shared.log)" 0
	for fd in "/proc/$process"/fd/* "/proc/$(jq .daemon_pid status.log)"/fd/*; do
		as_user "$stranger" test -r "$fd" && fail "the stranger can read $fd"
	done

	kill "$process"
	finish server any
	wait_idle
}

run_cases
