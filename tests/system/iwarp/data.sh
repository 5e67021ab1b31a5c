# shellcheck shell=bash
# What the tests of the iWARP data path share. Its ports are TCP's, so each test finds a free one.

# shellcheck source=tests/system/programs/programs.sh
source "$TESTS/programs/programs.sh"

run=(nohca run --device iwarp --)

# rping_pair ADDRESS BYTES [CLIENT_RUN_OPTION...]
rping_pair() {
	local port rping

	port=$(free_port)
	rping=(rping -p "$port" -a "$1" -S "$2" -C 3 -V -v)
	pair tcp "$port" "${run[@]}" "${rping[@]}" -s --- nohca run --device iwarp "${@:3}" -- "${rping[@]}" -c
	expect_equal "$(grep -c '^ping data: rdma-ping-' client.log)" 3
}
