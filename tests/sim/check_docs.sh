#!/bin/bash
# check_docs.sh tables DRAW_TABLES [--update]: the manual shows the tables as they are.
# check_docs.sh search EXPLORE NAME: the search passes, with the size that docs/testing.md gives.
set -euo pipefail

docs=$(dirname "$0")/../../docs

if [[ $1 == tables ]]; then
	for page in connections.md iwarp.md; do
		drawn=$("$2" <"$docs/$page")
		if [[ ${3:-} == --update ]]; then
			printf '%s\n' "$drawn" >"$docs/$page"
		elif ! diff -u "$docs/$page" - <<<"$drawn"; then
			echo "docs/$page is out of date: build the target connection_docs" >&2
			exit 1
		fi
	done
	exit 0
fi

status=0
report=$("$2" "$3") || status=$?
echo "$report"
((status == 0)) || exit "$status"
states=$(sed -E 's/.*: ([0-9]+) states.*/\1/' <<<"$report")
if ! tr -d , <"$docs/testing.md" | grep -E "^\| .$3. .*\| $states \|" >/dev/null; then
	echo "docs/testing.md does not give $states states for $3" >&2
	exit 1
fi
