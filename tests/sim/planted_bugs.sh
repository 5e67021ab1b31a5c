#!/bin/bash
# Shows that the explorer can fail: patches each of six classic bugs into a copy of the source and
# expects the explorer to catch it, for the right reason.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
mkdir "$copy/src" "$copy/tests"
cp -r "$root"/src/{base,wire,cm} "$copy/src"
cp -r "$root/tests/sim" "$copy/tests"
cd "$copy"

compile() {
	"${CC:-cc}" -std=gnu11 -D_GNU_SOURCE -O1 -Isrc -Itests -c "$1" -o "${1//\//_}.o"
}

for source in src/base/{device_info,object,timer}.c src/wire/{mad,cm_*,mpa_frame,layout,sa}.c src/cm/*.c src/cm/*/*.c \
	tests/sim/{sim,host,tcp,programs,checks,model,moves,fingerprint,inert,explore,searches,arena}.c; do
	compile "$source"
done

# plant NAME FILE OLD NEW SEARCH VIOLATION
plant() {
	local name=$1 file=$2 old=$3 new=$4 search=$5 violation=$6 sound status=0

	sound=$(<"$file")
	if [[ $sound != *"$old"* ]]; then
		echo "$name: $file no longer contains: $old" >&2
		exit 1
	fi
	printf '%s\n' "${sound/"$old"/"$new"}" >"$file"
	compile "$file"
	"${CC:-cc}" ./*.o -o explore
	echo "=== $name"
	./explore "$search" >ladder || status=$?
	cat ladder
	if ((status != 1)) || ! grep -q "^violation: $violation" ladder; then
		echo "$name: expected the violation \"$violation\"" >&2
		exit 1
	fi
	printf '%s\n' "$sound" >"$file"
	compile "$file"
}

plant "a retry refused as stale" src/cm/ib/request.c \
	'if (known) {' 'if (known && !known->conn) {' \
	connection "a mere retry was refused"

plant "a fixed first communication id" src/cm/node.c \
	'comm_id_key = rng_next(&node->rng)' 'comm_id_key = 0' \
	reconnect "a new request was taken for a duplicate"

plant "the late completion acted on" src/cm/ib/conn.c \
	'if (send != conn->current) {' 'if (!conn->current) {' \
	connection "the late completion of a RE[PQ] passed for the failure of a DREQ"

plant "a child attached to a dying parent" src/base/object.c \
	'if (parent->dying)' 'if (false)' \
	connection "a CONNECT_REQUEST came for a listener that had been destroyed"

plant "DISCONNECTED without ESTABLISHED" src/cm/iw/table.c \
	'ESTABLISHED | DISCONNECTED, 0' 'DISCONNECTED, 0' \
	iwarp "#[0-9] got DISCONNECTED when it was accepted"

plant "an endpoint left behind by a close during accept" src/cm/iw/conn.c \
	'enter(conn, cell->next, input);' \
	'if (conn->state != IW_CM_ACCEPTING || input != IW_CM_ON_CLOSE) enter(conn, cell->next, input);' \
	iwarp "an endpoint was left behind in ACCEPTING by a close"

echo "The explorer caught all six."
