#!/bin/bash
# nohca link, on a node whose peer is on another host.

# shellcheck source=tests/system/wire/lib.sh
source "$TESTS/wire/lib.sh"

plug
for kind in roce iwarp; do
	start server "${a[@]}" "${run[@]}" --device "$kind" cable_scene serve
	"${a[@]}" nohca wait --device "$kind" --timeout "$PATIENCE" 7600
	expect_status 0 "${b[@]}" "${run[@]}" --device "$kind" --node far \
		cable_scene lose 10.9.0.1 far far
	stop server
done
