#!/bin/bash
# Shows that the explorer can fail: patches each of six classic bugs into a copy of the source and
# expects the explorer to catch it, for the right reason.

# shellcheck source=tests/sim/planting.sh
source "$(dirname "$0")/planting.sh"

OPTIMISE=-O1
compile src/base/{device_info,object,timer}.c src/wire/{mad,cm_*,ipoib,mpa_frame,layout,sa}.c src/cm/*.c src/cm/*/*.c \
	tests/sim/{sim,host,tcp,programs,checks,model,moves,fingerprint,inert,explore,searches,arena}.c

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
