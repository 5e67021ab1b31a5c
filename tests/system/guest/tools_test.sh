#!/bin/bash
# An RDMA program under a sanitizer, a debugger or a tracer; and programs that use no RDMA.
# shellcheck disable=SC2016  # the quoted scripts are for the inner shell
# shellcheck source=tests/system/guest/lib.sh
source "$TESTS/guest/lib.sh"

build_habits habits -g

under_asan() {
	expect_answers 1 nohca run ./checked talk
	expect_answers 1 nohca run env ASAN_OPTIONS=detect_leaks=1 ./checked talk
	expect_equal "$(<err.log)" ''
	expect_answers 1 nohca run --check ./checked talk
}

test_address_sanitizer() {
	build_habits checked -fsanitize=address
	serving --- under_asan
}

under_strace() {
	expect_answers 1 nohca run strace -f -o calls ./habits talk
	expect_match calls 'memfd_create\("nohca-segment"'
	expect_answers 1 strace -f -o calls nohca run ./habits talk
}

test_strace() {
	serving --- under_strace
}

under_gdb() {
	local gdb=(gdb -nx -batch -ex 'set breakpoint pending on' -ex 'break rdma_connect' -ex run -ex bt -ex continue --args)

	expect_answers 1 nohca run "${gdb[@]}" ./habits talk
	expect_match out.log '^#1 .* in talk '
	expect_answers 1 "${gdb[@]}" nohca run ./habits talk
	expect_match out.log '^#1 .* in talk '
}

# gdb itself hangs if a sanitizer's runtime is preloaded.
test_gdb() {
	[[ ${SANITIZER_RUNTIME:-} ]] || serving --- under_gdb
}

# It cannot run together with a sanitizer.
test_valgrind() {
	[[ ${SANITIZER_RUNTIME:-} ]] ||
		serving --- expect_answers 1 nohca run valgrind -q --error-exitcode=9 ./habits talk
}

test_valgrind_sees_no_fault_in_the_checker() {
	[[ ${SANITIZER_RUNTIME:-} ]] ||
		expect_status 0 nohca run --check valgrind -q --error-exitcode=9 mistake freed_nearby
}

# A shell starts make, which starts a compiler and Python.
test_a_build_gives_the_same_inside_a_run() {
	local script='make -s -B -j2 && ./hello && cksum hello && cat listing'

	echo 'int puts(const char *); int main(void) { return puts("hello") < 0; }' >hello.c
	cat >list.py <<-'END'
		import os, subprocess, threading
		print(os.listdir("/proc/self/fd"), len(os.listdir("/proc/self/task")), os.dup(0))
		print(subprocess.run(["ls", "/proc/self/fd", "/usr/include/linux/.."], capture_output=True))
		print(os.system("exit 3"), os.popen("echo piped").read(), os.spawnlp(os.P_WAIT, "true", "true"))
	END
	printf 'all: hello listing\nlisting:\n\tpython3 list.py >$@\n' >Makefile
	sh -c "$script" >outside.log 2>&1
	nohca run sh -c "$script" >inside.log 2>&1
	expect_match inside.log '^hello$'
	diff outside.log inside.log
}

run_cases
