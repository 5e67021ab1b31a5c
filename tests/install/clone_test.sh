#!/bin/bash
# harness: keep root
# clone_test.sh SOURCE: installs the latest commit from a clone, from its tarball and from its .deb.
# All three must work once the clone and its build are gone.

# shellcheck source=tests/install/lib.sh
source "$(dirname "$0")/lib.sh"

# The harness's own is the build under test, and make would take it.
unset BUILD MAKEFLAGS
git config --global safe.directory '*'
git clone --quiet "file://$1" clone
make -C clone install tarball deb PREFIX="$PWD/from-clone" >make.log 2>&1 || fail 'make failed'
mv clone/build/nohca{-*.tar.gz,_*.deb} .
rm -rf clone

install_tarball nohca-*.tar.gz from-tarball
dpkg_under from-deb --install nohca_*.deb
for prefix in from-clone from-tarball from-deb/usr; do
	echo "== $prefix"
	expect_transfer "$prefix"
	expect_equal "$(files_under "$prefix" | sed 's/\.gz$//')" "$(files_under from-clone)"
done
