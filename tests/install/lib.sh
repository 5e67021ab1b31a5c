# shellcheck shell=bash
# For scripts that harness/run starts with the source folder as their first argument. They keep root
# to read that folder, and run what they have installed as an ordinary user.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

readonly nobody=65534
ordinary=()
if ((EUID == 0)); then
	chown "$nobody:$nobody" "$NOHCA_DIR"
	ordinary=(setpriv --reuid "$nobody" --regid "$nobody" --clear-groups)
fi

# expect_transfer PREFIX: that installation, and no other, carries a verified transfer.
expect_transfer() {
	local prefix

	prefix=$(realpath "$1")
	# shellcheck disable=SC2016 # the inner shell expands these
	expect_status 0 "${ordinary[@]}" env PATH="$prefix/bin:/usr/bin:/bin" nohca run --private sh -ec '
		cat /proc/self/maps
		readlink "/proc/$(nohca status --json | jq .daemon_pid)/exe"
		rping -s -C 3 &
		nohca wait 7174
		rping -c -a 127.0.0.1 -C 3 -V -v
		wait $!'
	expect_match out.log '^ping data: rdma-ping-2'
	grep -qF "$prefix/lib/nohca/libibverbs.so.1" out.log || fail "the library is not that of $prefix"
	grep -qxF "$prefix/libexec/nohca/nohcad" out.log || fail "the daemon is not that of $prefix"
	wait_idle
}

files_under() {
	(cd "$1" && find . ! -type d | sort)
}

# install_tarball FILE FOLDER: unpacks it, and then moves it there.
install_tarball() {
	mkdir unpacked
	tar -C unpacked -xpf "$1"
	mv unpacked/nohca-* "$2"
	rmdir unpacked
}

# dpkg_under ROOT ARGUMENT...: dpkg on a database of its own, which starts as a copy of the machine's
# list of packages. So dependencies are checked, and the machine stays as it is.
dpkg_under() {
	local root=$PWD/$1

	if [[ ! -d $root ]]; then
		mkdir -p "$root"/var/lib/dpkg/{info,updates}
		cp /var/lib/dpkg/status "$root/var/lib/dpkg"
	fi
	# The package's scripts refresh the loader's cache, and that root has none.
	mkdir -p mock
	ln -sf /bin/true mock/ldconfig
	PATH=$PWD/mock:$PATH expect_status 0 dpkg --root="$root" --log=/dev/null --no-triggers \
		--force-not-root --force-script-chrootless "${@:2}"
}
