#!/bin/bash
# Shows that the IPoIB simulator can fail: patches each of four bugs into a copy of the source and
# expects the simulator to catch it, for the right reason.

# shellcheck source=tests/sim/planting.sh
source "$(dirname "$0")/../planting.sh"

compile src/base/{object,timer}.c src/wire/{ip_header,ip_packet,ipoib,resolution}.c \
	src/cm/index.c src/ipoib/*.c tests/sim/ipoib/{world,calls,events,stack,close_anywhere}.c

plant "the ARP reply queued behind the connection" src/ipoib/transmit.c \
	'if (outgoing->resolves)' 'if (outgoing->resolves && !neighbour->outbound)' \
	2 "the ARP reply was held behind a connection"

plant "a join started during teardown" src/ipoib/port.c \
	'object_destroy(&port->object);' 'object_destroy(&port->object); groups_rejoin(port);' \
	2 "a join was started on a closing port"

plant "packets left in a group that is destroyed" src/ipoib/group.c \
	$'leave(group);\n\tqueue_drop(port, &group->waiting, why);' 'leave(group);' \
	2 "[0-9]* packets came in, but"

plant "a packet released twice" src/ipoib/queue.c \
	'port->counters[why]++;' 'port->counters[why]++; port_release(port, message);' \
	2 "memory was released twice"

echo "The simulator caught all four."
