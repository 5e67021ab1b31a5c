#!/bin/bash
# harness: keep root
# help_test.sh SOURCE BUILD: the manual page and the completion have all that --help has.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"
# shellcheck source=packaging/completion.bash
source "$1/packaging/completion.bash"

page=$2/nohca.1
mapfile -t commands < <(nohca --help | awk '!NF { on = 0 } on && /^  [^ ]/ { print $1 } /^Commands:/ { on = 1 }')
[[ " ${commands[*]} " == *' run '* ]] || fail 'the help lists no commands'

as_set() {
	sort -u | paste -sd ' '
}

words() {
	tr -s '[:space:]' ' '
}

test_the_manual_says_all_that_the_help_says() {
	local command manual help

	expect_status 0 groff -man -ww -Tascii -P-cbou -rLL=500n "$page"
	expect_equal "$(<err.log)" ''
	manual=$(grep -vx DESCRIPTION out.log | words)
	for command in '' "${commands[@]}"; do
		help=$(nohca ${command:+"$command"} --help | sed -E 's/^(Usage: |Commands:$|Options:$)//' | words)
		[[ $manual == *"$help"* ]] || fail "the manual differs from 'nohca $command --help'"
	done
	expect_match out.log '^ +--fabric NAME$'
	expect_match out.log "^$(nohca --version) "
}

# offers WORD...: what is offered for the last word after "nohca". An interactive shell has none of
# our strict options.
offers() {
	(
		set +eu +o pipefail
		COMP_WORDS=(nohca "$@") COMP_CWORD=$#
		_nohca nohca "${COMP_WORDS[-1]#=}" "${COMP_WORDS[-2]}"
		printf '%s\n' "${COMPREPLY[@]}" | as_set
	)
}

test_completion_offers_every_command_and_option() {
	local command

	expect_equal "$(offers '')" "$(printf '%s\n' "${commands[@]}" | as_set)"
	for command in "${commands[@]}"; do
		expect_equal "$(offers "$command" --)" \
			"$(nohca "$command" --help | awk '/^  --/ { sub(/\[.*/, "", $1); print $1 }' | as_set)"
	done
}

test_completion_knows_values_and_where_the_command_begins() {
	touch capture.pcap
	expect_equal "$(offers --v)" --version
	expect_equal "$(offers help wai)" wait
	expect_equal "$(offers run --device iw)" iwarp
	expect_equal "$(offers run --device = ro)" roce
	[[ $(offers run --device =) == *roce* ]] || fail 'nothing is offered after --device='
	[[ " $(offers run --netdev l) " == *' lo '* ]] || fail 'lo is not offered'
	expect_equal "$(offers run --pcap capt)" capture.pcap
	expect_equal "$(offers run --fabric '')" ''
	expect_equal "$(offers run --private ibv_devin)" ibv_devinfo
	expect_equal "$(offers run --fabric f --node = n -- ibv_devin)" ibv_devinfo
	expect_equal "$(offers run --address fd00 :: 1 --priv)" --private
	expect_equal "$(offers run --address :: 1 --priv)" --private
	expect_equal "$(offers run --private rping --priv)" ''
	expect_equal "$(offers run rping capt)" capture.pcap
	expect_equal "$(offers nonsense --)" ''
}

run_cases
