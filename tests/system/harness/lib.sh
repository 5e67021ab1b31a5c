# shellcheck shell=bash
# What every system test script uses. harness/run starts the script in an empty folder of its own,
# shows the *.log files there if it fails, and ends whatever processes it leaves.
#
#   $TESTS      tests/system          $BUILD      the build folder
#   $NOHCA_DIR  fresh for this test   $PATIENCE   seconds that any one wait may take
set -euo pipefail

PATIENCE=${PATIENCE:-60}
declare -A PID # of each job that `start` started, by name

fail() {
	echo "FAIL: $*" >&2
	exit 1
}

skip() {
	echo "SKIP: $*" >&2
	exit 77
}

# run_cases: runs each function named test_*, or those that $CASES matches.
run_cases() {
	local name

	for name in $(compgen -A function test_ | grep -E "${CASES:-.}"); do
		echo "== $name"
		"$name"
		rm -f ./*.log
	done
}

# wait_until COMMAND...: repeats COMMAND until it succeeds.
wait_until() {
	local deadline=$((SECONDS + PATIENCE))

	until "$@"; do
		((SECONDS < deadline)) || fail "still false after $PATIENCE s: $*"
		sleep 0.01
	done
}

# start NAME COMMAND...: runs COMMAND in the background, with its output in NAME.log.
start() {
	local name=$1

	shift
	: >"$name.log"
	"$@" >>"$name.log" 2>&1 &
	PID[$name]=$!
}

has_ended() {
	! kill -0 "$1" 2>/dev/null
}

# finish NAME [STATUS]: waits for that job, which must exit with STATUS (default 0, or "any").
finish() {
	local name=$1 expected=${2:-0} status=0

	wait_until has_ended "${PID[$name]}"
	wait "${PID[$name]}" || status=$?
	[[ $expected == any || $status == "$expected" ]] ||
		fail "$name exited with $status, not $expected"
}

# stop NAME [SIGNAL]: ends a job that would run for ever.
stop() {
	kill -s "${2:-TERM}" "${PID[$1]}" || fail "$1 has ended already"
	finish "$1" any 2>/dev/null
}

# expect_status STATUS COMMAND...: runs COMMAND, with its output in out.log and err.log.
expect_status() {
	local expected=$1 status=0

	shift
	timeout --foreground -k 5 "$PATIENCE" "$@" >out.log 2>err.log || status=$?
	((status == expected)) || fail "exit status $status, not $expected: $*"
}

# expect_match FILE REGEX
expect_match() {
	grep -Eq -- "$2" "$1" || fail "$1 has no line like: $2"
}

# expect_no_match FILE REGEX
expect_no_match() {
	[[ -f $1 ]] || fail "there is no $1"
	! grep -E -- "$2" "$1" || fail "$1 has a line like: $2"
}

# expect_equal ACTUAL EXPECTED
expect_equal() {
	[[ $1 == "$2" ]] || fail "got '$1', not '$2'"
}

# tcp_in_state PORT REGEX: has a local TCP socket that port, and a state (in hex) like REGEX?
tcp_in_state() {
	grep -Eqs "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ $2 " /proc/net/tcp{,6}
}

# Prints an unused TCP port, below the range that the kernel gives to outgoing connections.
free_port() {
	local port

	while port=$((10000 + SRANDOM % 22000)) && tcp_in_state "$port" ..; do :; done
	echo "$port"
}

# wait_tcp PORT: returns once something listens there, without connecting to it.
wait_tcp() {
	wait_until tcp_in_state "$1" 0A
}

wait_rdma() {
	nohca wait --timeout "$PATIENCE" "$1" || fail "nothing listens on RDMA port $1"
}

either_has_ended() {
	has_ended "$1" || has_ended "$2"
}

# split_words WORD... --- WORD...: into the arrays `before` and `after`, which the caller makes local.
split_words() {
	before=()
	while (($#)) && [[ $1 != --- ]]; do
		before+=("$1")
		shift
	done
	after=("${@:2}")
}

# pair tcp|rdma PORT SERVER... --- CLIENT...: starts the client once the server listens on that
# port. Both must succeed; their output is in server.log and client.log.
pair() {
	local kind=$1 port=$2 before after

	split_words "${@:3}"
	start server "${before[@]}"
	start waiter "wait_$kind" "$port"
	wait_until either_has_ended "${PID[waiter]}" "${PID[server]}"
	has_ended "${PID[waiter]}" || fail "the server ended before it listened"
	finish waiter
	start client "${after[@]}"
	finish client
	finish server
}

# both tcp|rdma PORT COMMAND... --- CLIENT_ARGUMENT...: a pair whose ends are the same COMMAND,
# each after the words in the script's array `run`.
# shellcheck disable=SC2154
both() {
	local before after

	split_words "${@:3}"
	echo "${run[*]} ${before[*]} ${after[*]}"
	pair "$1" "$2" "${run[@]}" "${before[@]}" --- "${run[@]}" "${before[@]}" "${after[@]}"
}

# expect_both REGEX: in the output of each end of a pair.
expect_both() {
	expect_match server.log "$1"
	expect_match client.log "$1"
}

# has_own_namespace PID: is it in another network namespace than the script?
has_own_namespace() {
	[[ $(readlink "/proc/$1/ns/net") != "$(readlink /proc/$$/ns/net)" ]]
}

state_is_empty() {
	[[ -z $(ls -A "$NOHCA_DIR") ]]
}

# Returns once every daemon has left and removed its files.
wait_idle() {
	wait_until state_is_empty
}

# as_user UID COMMAND...: for scripts with the line "# harness: keep root".
as_user() {
	setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"
}
