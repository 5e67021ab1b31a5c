#!/bin/bash
# However a program finds its libraries, it gets nohca's; and one that cannot is told why.
# shellcheck disable=SC2016  # the quoted scripts are for the inner shell
# shellcheck source=tests/system/guest/lib.sh
source "$TESTS/guest/lib.sh"

system_libraries=$(pkg-config --variable=libdir libibverbs)

test_dlopen_and_dlvsym_even_against_an_rpath() {
	local name

	build finder finder -ldl -Wl,--disable-new-dtags,-rpath,"$system_libraries"
	for name in libibverbs.so libibverbs.so.1; do
		expect_equal "$(nohca run ./finder $name)" nohca0
	done
}

test_an_overwritten_library_path() {
	nohca run env LD_LIBRARY_PATH="$system_libraries" ibv_devinfo >out.log
	expect_match out.log 'hca_id:.*nohca0'
}

# It takes part in a call that nohca's library takes too.
build_own_library() {
	cc -shared -fPIC -o own.so -x c - <<-'END'
		#define _GNU_SOURCE
		#include <dlfcn.h>
		#include <string.h>
		int access(const char *path, int mode)
		{
			int (*next)(const char *, int) = dlsym(RTLD_NEXT, "access");

			return strcmp(path, "/mine") == 0 ? 0 : next(path, mode);
		}
	END
}

test_a_preloaded_library_of_the_programs_own() {
	local own="${SANITIZER_RUNTIME:-} $PWD/own.so"
	local both='import os, sys; sys.exit(not (os.access("/mine", 0) and os.access("/dev/infiniband/rdma_cm", 0)))'

	build_own_library
	LD_PRELOAD=$own nohca run python3 -c "$both"
	nohca run env LD_PRELOAD="$own" python3 -c "$both"
	nohca run sh -c 'export LD_PRELOAD="$1" && sh -c "python3 -c \"\$0\"" "$2"' - "$own" "$both"
	expect_equal "$(nohca run env LD_PRELOAD= printenv LD_PRELOAD)" ''
	expect_equal "$(nohca run env -u NOHCA_RUN LD_PRELOAD=libm.so.6 printenv LD_PRELOAD)" libm.so.6
}

# warned REGEX COMMAND...: it runs, after one warning.
warned() {
	expect_status 42 nohca run "${@:2}"
	expect_equal "$(wc -l <err.log)" 1
	expect_match err.log "^nohca: warning: $1, so it cannot load nohca's library and sees no adapter$"
}

test_a_static_program_gets_a_warning() {
	local answer='int main(void) { return 42; }'

	mkdir tools
	cc -static -o tools/static -x c - <<<"$answer"
	cc -static-pie -o movable -x c - <<<"$answer"
	echo "#! $PWD/tools/static -x" >script
	chmod +x script
	warned 'tools/static is statically linked' tools/static
	PATH=/nowhere:tools:$PATH warned 'tools/static is statically linked' static
	warned './movable is statically linked' ./movable
	warned "$PWD/tools/static is statically linked" ./script
}

test_ordinary_programs_get_none() {
	printf '#!/bin/sh\n' >script
	echo true >bare_script
	chmod +x script bare_script
	nohca run ./script 2>err.log
	nohca run ./bare_script 2>>err.log
	nohca run "$(readelf -p .interp /bin/true | grep -o '/.*')" /bin/true 2>>err.log
	expect_equal "$(<err.log)" ''
}

run_cases
