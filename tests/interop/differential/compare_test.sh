#!/bin/bash
# The comparison must notice each way in which the outputs and the table can disagree.
# shellcheck disable=SC2016 # the backquotes are Markdown
set -euo pipefail

readonly table='## Differences from rxe
| `a.one`, `a.two` | `EINVAL` | `ok` | Because. |
## Differences from siw
| `a.same` | `1` | `2` | Another driver. |'
readonly theirs=$'a.one: ok\na.two: ok\na.same: x y' ours=$'a.one: EINVAL\na.two: EINVAL\na.same: x y'

# check STATUS REGEX TABLE THEIRS OURS
check() {
	local output status=0

	output=$(awk -v driver=rxe -f "$(dirname "$0")/compare.awk" <(echo "$3") <(echo "$4") <(echo "$5")) ||
		status=$?
	[[ $status == "$1" && $output =~ $2 ]] || { echo "not '$2' but $status, '$output'" && exit 1; }
}

check 0 '^1 outcomes agree with rxe, and 2 differ' "$table" "$theirs" "$ours"
check 1 '^a.same: is not listed' "$table" "$theirs" "${ours/x y/x z}"
check 1 '^a.new: is not listed' "$table" "$theirs" "$ours"$'\na.new: ok'
check 1 '^a.one: is listed as' "$table" "$theirs" "${ours/EINVAL/ok}"
check 1 '^a.one: is listed as' "$table" "$theirs" "${ours/EINVAL/EBUSY}"
check 1 '^a.two: is listed, but no probe' "$table" "${theirs/a.two/b.c}" "${ours/a.two: EINVAL/b.c: ok}"
check 1 'without a reason' "${table/Because./}" "$theirs" "$ours"
check 1 'stray or repeated' "$table" "$theirs" "$ours"$'\na.same: x y'
check 1 'stray or repeated' "$table" "$theirs"$'\nSegmentation fault' "$ours"
