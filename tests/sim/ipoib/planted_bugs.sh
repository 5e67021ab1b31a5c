#!/bin/bash
# Shows that the IPoIB simulator can fail: patches each of four bugs into a copy of the source and
# expects the simulator to catch it, for the right reason.
set -euo pipefail

root=$(cd "$(dirname "$0")/../../.." && pwd)
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
mkdir -p "$copy/src" "$copy/tests/sim"
cp -r "$root"/src/{base,wire,cm,ipoib} "$copy/src"
cp -r "$root/tests/sim/ipoib" "$copy/tests/sim"
cd "$copy"

compile() {
	"${CC:-cc}" -std=gnu11 -D_GNU_SOURCE -Isrc -Itests -c "$1" -o "${1//\//_}.o"
}

for source in src/base/{object,timer}.c src/wire/{ip_header,ip_packet,ipoib,resolution}.c \
	src/cm/index.c src/ipoib/*.c tests/sim/ipoib/{world,calls,events,stack,close_anywhere}.c; do
	compile "$source"
done

# plant NAME FILE OLD NEW VIOLATION
plant() {
	local name=$1 file=$2 old=$3 new=$4 violation=$5 sound status=0

	sound=$(<"$file")
	if [[ $sound != *"$old"* ]]; then
		echo "$name: $file no longer contains: $old" >&2
		exit 1
	fi
	printf '%s\n' "${sound/"$old"/"$new"}" >"$file"
	compile "$file"
	"${CC:-cc}" ./*.o -o simulate
	echo "=== $name"
	./simulate 2 >verdict || status=$?
	cat verdict
	if ((status != 1)) || ! grep -q "^violation: $violation" verdict; then
		echo "$name: expected the violation \"$violation\"" >&2
		exit 1
	fi
	printf '%s\n' "$sound" >"$file"
	compile "$file"
}

plant "the ARP reply queued behind the connection" src/ipoib/transmit.c \
	'if (outgoing->resolves)' 'if (outgoing->resolves && !neighbour->outbound)' \
	"the ARP reply was held behind a connection"

plant "a join started during teardown" src/ipoib/port.c \
	'object_destroy(&port->object);' 'object_destroy(&port->object); groups_rejoin(port);' \
	"a join was started on a closing port"

plant "packets left in a group that is destroyed" src/ipoib/group.c \
	$'leave(group);\n\tqueue_drop(port, &group->waiting, why);' 'leave(group);' \
	"[0-9]* packets came in, but"

plant "a packet released twice" src/ipoib/queue.c \
	'port->counters[why]++;' 'port->counters[why]++; port_release(port, message);' \
	"memory was released twice"

echo "The simulator caught all four."
