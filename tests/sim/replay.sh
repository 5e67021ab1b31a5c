#!/bin/bash
# replay.sh SIMULATE: a seed replays its game, and the games contain every kind of trouble.
set -euo pipefail

games() {
	for seed in $(seq "$2" "$3"); do
		"$1" "$seed"
	done
}

ladders=$(games "$1" 1 20)
[[ $ladders == "$(games "$1" 1 20)" ]] || { echo "the same seeds gave other games" >&2 && exit 1; }
[[ $(games "$1" 1 1) != "$(games "$1" 2 2)" ]] || { echo "two seeds gave one game" >&2 && exit 1; }

for trouble in '--x ' '-->> ' restarts 'an allocation fails' 'the send of its REP completes' \
	'counts REQ: duplicate' 'gets ESTABLISHED' 'gets DISCONNECTED' 'gets TIMEWAIT_EXIT'; do
	grep -qF -e "$trouble" <<<"$ladders" || { echo "no game has: $trouble" >&2 && exit 1; }
done
