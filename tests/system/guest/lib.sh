# shellcheck shell=bash
# The library as a guest in other people's processes.

# shellcheck source=tests/system/cli/lib.sh
source "$TESTS/cli/lib.sh"

# build OUTPUT SOURCE [OPTION...]: a program of programs/.
build() {
	cc -D_GNU_SOURCE -Wall -Wextra -Werror -pthread -o "$1" "$TESTS/guest/programs/$2.c" "${@:3}"
}

# build_habits OUTPUT [OPTION...]
build_habits() {
	build "$1" habits "${@:2}" -lrdmacm -libverbs
}

# serving [OPTION...] --- COMMAND...: runs COMMAND while `habits serve` listens.
serving() {
	local before after

	split_words "$@"
	start server nohca run "${before[@]}" ./habits serve
	nohca wait --timeout "$PATIENCE" "${before[@]:0:2}" 7471
	"${after[@]}"
	stop server
}

# expect_answers COUNT COMMAND...
expect_answers() {
	echo "${*:2}"
	expect_status 0 "${@:2}"
	expect_equal "$(grep -c '^answered$' out.log)" "$1"
}
