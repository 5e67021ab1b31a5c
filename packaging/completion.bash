# shellcheck shell=bash
# Completion for nohca. It knows no command or option: it reads them from the program's help.

_nohca_offer() {
	mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@" -- "$word")
}

_nohca_offer_files() {
	compopt -o filenames 2>/dev/null
	_nohca_offer -f
}

# Prints the name of an option's value and the rest of its line, or nothing for a switch.
_nohca_value_of() {
	[[ $1 =~ ^--[a-z0-9-]+$ ]] &&
		sed -En "s/^  $1 ([A-Z][^ a-z]*|[^ ]+\|[^ ]+) +(.*)/\1 \2/p" <<<"$help"
}

# A choice is written "a|b", or ends its line as ": a, b or c".
_nohca_offer_value() {
	local name=${1%% *} choice=': (([a-z0-9]+, )*[a-z0-9]+) or ([a-z0-9]+)( \(.*\))?$'

	if [[ $name == FILE ]]; then
		_nohca_offer_files
	elif [[ $name == IFACE ]]; then
		_nohca_offer -W "$(sed -En 's/^ *([[:alnum:]_.-]+):.*/\1/p' /proc/net/dev)"
	elif [[ $name == *'|'* ]]; then
		_nohca_offer -W "${name//|/ }"
	elif [[ $1 =~ $choice ]]; then
		_nohca_offer -W "${BASH_REMATCH[1]//,/} ${BASH_REMATCH[3]}"
	fi
}

# _nohca_offer_command INDEX: the line from that word on is another program's.
_nohca_offer_command() {
	if declare -F _command_offset >/dev/null; then
		_command_offset "$1"
	elif (($1 == COMP_CWORD)); then
		compopt -o filenames 2>/dev/null
		_nohca_offer -c
	else
		_nohca_offer_files
	fi
}

# Prints where the first operand is, or will be. Bash makes three words of "--name=value", and of a
# value with a colon.
_nohca_first_operand() {
	local i

	for ((i = 2; i < COMP_CWORD; i++)); do
		case ${COMP_WORDS[i]} in
		--) echo $((i + 1)) && return ;;
		-*) [[ ${COMP_WORDS[i + 1]} == [=:]* || ! $(_nohca_value_of "${COMP_WORDS[i]}") ]] || ((i++)) ;;
		*[=:]) ((i++)) ;;
		*) break ;;
		esac
	done
	echo "$i"
}

_nohca() {
	local program=${1/#\~\//$HOME/} word=$2 option=${COMP_WORDS[COMP_CWORD - 1]} help usage value first

	COMPREPLY=()
	if ((COMP_CWORD == 1)) || [[ $COMP_CWORD == 2 && $option == help ]]; then
		_nohca_offer -W "$("$program" --help 2>/dev/null |
			sed -n '/^Commands:$/,/^$/s/^  \([a-z][^ ]*\).*/\1/p')"
		[[ $word != -* ]] || _nohca_offer -W '--help --version'
		return 0
	fi
	help=$("$program" help "${COMP_WORDS[1]}" 2>/dev/null) || return 0
	usage=$(sed -n '1s/^Usage: nohca [^ ]*//p' <<<"$help")
	[[ $option != = ]] || option=${COMP_WORDS[COMP_CWORD - 2]}
	value=$(_nohca_value_of "$option")
	first=$(_nohca_first_operand)

	if [[ $usage == *COMMAND* ]] && ((first < COMP_CWORD)); then
		_nohca_offer_command "$first"
	elif [[ $value ]]; then
		_nohca_offer_value "$value"
	elif [[ $word == -* ]]; then
		_nohca_offer -W "$(sed -En 's/^  (--[a-z0-9-]+).*/\1/p' <<<"$help")"
	elif [[ $usage == *COMMAND* ]]; then
		_nohca_offer_command "$COMP_CWORD"
	elif [[ $usage == *FILE* ]]; then
		_nohca_offer_files
	else
		_nohca_offer -W "$(grep -Eow '[a-z]+' <<<"$usage")"
	fi
	return 0
}

complete -F _nohca nohca
