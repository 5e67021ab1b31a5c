#!/bin/bash
# The state folder.
# shellcheck disable=SC2016  # the quoted scripts are for the inner shell
# shellcheck source=tests/system/cli/lib.sh
source "$TESTS/cli/lib.sh"

test_it_is_made_private_and_exported_absolute() {
	expect_equal "$(NOHCA_DIR=new/deep nohca run sh -c 'cd / && echo "$NOHCA_DIR"')" "$(pwd -P)/new/deep"
	expect_equal "$(stat -c %a new/deep)" 700
	mkdir -m 755 open
	NOHCA_DIR=open nohca run true
	expect_equal "$(stat -c %a open)" 700
}

test_the_runtime_folder_is_the_second_choice() {
	mkdir runtime
	expect_equal "$(XDG_RUNTIME_DIR=$PWD/runtime NOHCA_DIR='' nohca run printenv NOHCA_DIR)" \
		"$(pwd -P)/runtime/nohca"
}

test_the_longest_and_most_awkward_path_works() {
	local -x NOHCA_DIR

	NOHCA_DIR="$(pwd -P)/a b:c$(printf '/%0200d' {1..18})"
	NOHCA_DIR=${NOHCA_DIR:0:3583}x
	NOHCA_DIR=${NOHCA_DIR}x refused 'state folder is longer than 3584 bytes' nohca run true
	expect_status 0 nohca run --fabric "$(printf 'f%.0s' {1..63})" \
		--name "$(printf 'n%.0s' {1..63})" \
		sh -c 'ibv_devinfo && cat /sys/class/infiniband/*/node_type'
	expect_match out.log PORT_ACTIVE
	expect_match out.log '^1: CA$'
	wait_idle
}

test_an_unsafe_folder_is_refused() {
	mkdir -m 777 shared
	refused 'shared \(mode 0777\)' env NOHCA_DIR=shared nohca run true
	: >file
	refused 'file is not a folder' env NOHCA_DIR=file nohca run true
	refused 'file/below: Not a directory' env NOHCA_DIR=file/below nohca run true
}

test_the_users_own_files_in_it_are_left_alone() {
	local -x NOHCA_DIR=$PWD/mixed

	mkdir -p mixed/{src,notes.fabric}
	chmod 755 mixed
	touch mixed/{src,notes.fabric}/kept
	nohca run --fabric src true
	wait_until test ! -e mixed/src.fabric
	expect_equal "$(stat -c %a mixed) $(echo mixed/*/*)" '755 mixed/notes.fabric/kept mixed/src/kept'
}

run_cases
