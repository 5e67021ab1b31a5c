# shellcheck shell=bash
# Patches bugs into a copy of the source, in which the script then runs, to show that a simulator
# can fail.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
mkdir "$copy/src" "$copy/tests"
cp -r "$root"/src/{base,wire,cm,ipoib} "$copy/src"
cp -r "$root/tests/sim" "$copy/tests"
cd "$copy"

# compile SOURCE...: with $OPTIMISE among the options.
compile() {
	local source

	for source; do
		"${CC:-cc}" -std=gnu11 -D_GNU_SOURCE "${OPTIMISE:--O0}" -Isrc -Itests -c "$source" -o "${source//\//_}.o"
	done
}

# plant NAME FILE OLD NEW ARGUMENT VIOLATION: with NEW in place of OLD, the program that has been
# compiled must report VIOLATION.
plant() {
	local name=$1 file=$2 old=$3 new=$4 argument=$5 violation=$6 sound status=0

	sound=$(<"$file")
	if [[ $sound != *"$old"* ]]; then
		echo "$name: $file no longer contains: $old" >&2
		exit 1
	fi
	printf '%s\n' "${sound/"$old"/"$new"}" >"$file"
	compile "$file"
	"${CC:-cc}" ./*.o -o simulate
	echo "=== $name"
	./simulate "$argument" >verdict || status=$?
	cat verdict
	if ((status != 1)) || ! grep -q "^violation: $violation" verdict; then
		echo "$name: expected the violation \"$violation\"" >&2
		exit 1
	fi
	printf '%s\n' "$sound" >"$file"
	compile "$file"
}
