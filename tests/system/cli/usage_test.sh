#!/bin/bash
# Help, and the one line that each mistake gets.
# shellcheck source=tests/system/cli/lib.sh
source "$TESTS/cli/lib.sh"

test_help_and_version() {
	local command

	expect_status 0 nohca --version
	expect_match out.log '^nohca [0-9]+\.[0-9]+\.[0-9]+$'
	for command in run wait status; do
		expect_status 0 nohca --help
		expect_match out.log "^  $command "
		expect_status 0 nohca "$command" --help
		expect_match out.log "^Usage: nohca $command "
		expect_match out.log '^  --fabric NAME '
	done
	expect_no_match out.log '--private'
	refused 'standard output' sh -c 'nohca --help >/dev/full'
}

test_mistyped_words_are_named() {
	refused 'no command' nohca
	refused "command 'stauts'; did you mean 'status'" nohca stauts
	refused "command 'frobnicate'; see" nohca frobnicate
	refused "option '--verison'; did you mean '--version'" nohca --verison
	refused "option '--fabirc'.*did you mean '--fabric'" nohca run --fabirc=x true
	refused "option '-private'.*did you mean '--private'" nohca run -private true
	refused "option '--json' for 'run'" nohca run --json true
	refused "option '--private' for 'status'" nohca status --private
	refused "command 'a\\\\x0a\\\\x1bb'" nohca $'a\n\eb'
}

test_bad_values_are_named() {
	refused 'needs a command' nohca run --private
	refused '--name needs a value' nohca run --name
	refused "--private takes no value.*'yes'" nohca run --private=yes true
	refused "--device 'tokenring'" nohca run --device tokenring true
	refused "--fabric '../x'" nohca run --fabric ../x true
	refused "--node ''" nohca run --node '' true
	refused '1 to 63' nohca run --name "$(printf 'n%.0s' {1..64})" true
	refused "--address '10.0.0'" nohca run --address 10.0.0 true
	refused "--address '239.1.1.1'" nohca run --address 239.1.1.1 true
	refused "--address '::'" nohca run --address :: true
	refused "twice, as 'a' and as 'b'" nohca run --node a --node b true
	refused '--private contradicts --fabric x' nohca run --private --fabric x true
	refused 'needs a port' nohca wait
	refused "not '65536'" nohca wait 65536
	refused "not '7174x'" nohca wait 7174x
	refused "also given '2'" nohca wait 1 2
	refused "--timeout.*'soon'" nohca wait --timeout soon 1
	refused "--timeout.*'-1'" nohca wait --timeout -1 1
	refused "--timeout.* to 1000000000, not '1000000001'" nohca wait --timeout 1000000001 1
	refused "given 'all'" nohca status all
	state_is_empty || fail "a mistake started a daemon"
}

# An option counts as its name, its value and two bytes more. Zeroes pad a number as far as we like.
test_options_may_fill_their_room_and_no_more() {
	local most=$((8191 - 4 - 2))

	refused 'too many options: at --seed they pass 8191 bytes' nohca run --seed "$(printf "%0$((most + 1))d" 1)" true
	expect_status 0 nohca run --seed "$(printf "%0${most}d" 1)" true
}

run_cases
