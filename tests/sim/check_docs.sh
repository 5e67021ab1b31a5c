#!/bin/bash
# check_docs.sh tables DRAW_TABLES [--update]: docs/connections.md shows the table as it is.
# check_docs.sh search EXPLORE NAME: the search passes, with the size that docs/testing.md gives.
set -euo pipefail

docs=$(dirname "$0")/../../docs

if [[ $1 == tables ]]; then
	drawn=$("$2" <"$docs/connections.md")
	if [[ ${3:-} == --update ]]; then
		printf '%s\n' "$drawn" >"$docs/connections.md"
	elif ! diff -u "$docs/connections.md" - <<<"$drawn"; then
		echo "docs/connections.md is out of date: build the target connection_docs" >&2
		exit 1
	fi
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
