#!/bin/bash
# harness: keep root
# packages_test.sh SOURCE BUILD: each way of installing what has been built.

# shellcheck source=tests/install/lib.sh
source "$(dirname "$0")/lib.sh"

source=$1 build=$2

# Other tests are using the build, which must not be touched.
run_make() {
	expect_status 0 make -C "$source" --assume-old=all BUILD="$build" "$@"
}

pack() {
	(umask 022 && expect_status 0 cpack --config "$build/CPackConfig.cmake" -G "$1" -B "$PWD/packed")
}

test_install_and_uninstall() {
	local where=(DESTDIR="$PWD/a stage" PREFIX=/opt/x) prefix='a stage/opt/x'

	mkdir -p "$prefix/bin"
	touch "$prefix/bin/neighbour"
	(umask 077 && run_make install "${where[@]}")
	expect_equal "$(find "$prefix" ! -perm -o=r)" ''
	expect_transfer "$prefix"
	[[ -s $prefix/share/man/man1/nohca.1 && -s $prefix/share/bash-completion/completions/nohca &&
		-s $prefix/share/doc/nohca/docs/install.md ]] || fail 'the manuals or the completion are missing'
	run_make uninstall "${where[@]}"
	expect_equal "$(files_under 'a stage')" ./opt/x/bin/neighbour
	expect_equal "$(find 'a stage' -name 'nohca*')" ''
}

test_a_prefix_may_be_relative_or_have_a_tilde() {
	local prefix

	# shellcheck disable=SC2088 # that is the point
	for prefix in '~/local' "$(realpath --relative-to="$source" .)/local"; do
		run_make install PREFIX="$prefix"
		expect_status 0 local/bin/nohca --version
		run_make uninstall PREFIX="$prefix"
		expect_equal "$(files_under local)" ''
	done
}

test_the_tarball_works_anywhere() {
	pack TGZ
	install_tarball packed/nohca-*.tar.gz 'moved here'
	expect_transfer 'moved here'
	! grep -rlF -e "$source/" -e "$build/" 'moved here' || fail 'these name the folders that they came from'
}

# Prints the packages that own the libraries which these files name, besides our own.
packages_needed_by() {
	readelf -d "$@" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' | grep -v '^libibverbs' | sort -u |
		sed "s|^|*/$(cc -print-multiarch)/|" | xargs dpkg -S | grep -v -- '-cross:' | cut -d: -f1 | sort -u
}

test_the_deb_depends_on_what_it_needs() {
	"$source/scripts/setup" --check package || return 0
	pack DEB
	dpkg_under root --install packed/nohca_*.deb
	expect_transfer root/usr
	expect_equal "$(dpkg-deb --field packed/nohca_*.deb Depends | tr , '\n' | awk '{ print $1 }' | sort)" \
		"$(packages_needed_by root/usr/{bin,libexec/nohca}/* root/usr/lib/nohca/{,check/}*.so*)"
	dpkg_under root --purge nohca
	expect_equal "$(find root -name 'nohca*')" ''
}

run_cases
