# shellcheck shell=bash
# rdma-core's own test suite, which Debian ships among python3-pyverbs's documents.
# short: without_rdmacm

# shellcheck source=tests/conformance/lib.sh
source "$CONFORMANCE/lib.sh"

readonly shipped=usr/share/doc/rdma-core/tests

# The tests that may skip. docs/conformance.md gives the reasons.
readonly may_skip='\.DmaBuf|huge_|atomic_write|raw_qp|^test_flow\.|^test_rss_traffic\.|^test_tag_matching\.'
declare -rA may_also_skip=([roce]='^$' [ib]='test_create_ah_roce|test_query_gid_ex_bad_flow')

# Slim images leave documents out, and then the package itself has them.
unpack_suite() {
	local root=

	if [[ ! -e /$shipped/run_tests.py ]]; then
		root=$PWD/package
		apt-get -qq download python3-pyverbs
		dpkg -x python3-pyverbs_*.deb "$root"
	fi
	cp -RL "$root/$shipped" tests
	gunzip tests/*.gz
	rm tests/test_{mlx5,efa,cuda}*
}

# Prints "OUTCOME MODULE.CLASS.TEST" for each test. A test's outcome may follow a line about it.
outcomes() {
	awk '/^test_[a-z0-9_]+ \(tests\./ { name = substr($2, 8, length($2) - 8) }
		match($0, / \.\.\. (ok|skipped|ERROR|FAIL)/) { print substr($0, RSTART + 5, RLENGTH - 5), name }' "$1"
}

# run_suite LEAST [ARGUMENT...]: at least that many must pass, and none fail or skip without a reason.
run_suite() {
	local passed

	PATIENCE=$((PATIENCE * 5)) expect_status 0 "${run[@]}" /usr/bin/python3 -W ignore tests/run_tests.py -v "${@:2}"
	outcomes err.log >outcomes.log
	expect_match err.log "^Ran $(wc -l <outcomes.log) tests"
	passed=$(grep -c '^ok ' outcomes.log)
	echo "$DEVICE: $passed passed, $(grep -c '^skipped ' outcomes.log) skipped"
	! sed -n 's/^skipped //p' outcomes.log | grep -Ev "$may_skip|${may_also_skip[$DEVICE]}" ||
		fail "those skipped without a known reason"
	((passed >= $1)) || fail "fewer than $1 passed"
}

# Most of the suite's time is that of its rdma_cm tests, which sleep.
without_rdmacm() {
	local file patterns=()

	for file in tests/test_*.py; do
		[[ $file == */test_rdmacm.py ]] || patterns+=(-k "tests.$(basename "$file" .py).*")
	done
	moves 10000000 run_suite 125 "${patterns[@]}"
}

test_roce() {
	on_device roce moves 10000000 run_suite 135
}

test_ib() {
	on_device ib moves 10000000 run_suite 135
}

test_late_timing() {
	RUN_OPTIONS=--lazy on_device roce moves 10000000 run_suite 135
}

test_without_rdmacm() {
	on_device roce without_rdmacm
}

unpack_suite
run_cases
