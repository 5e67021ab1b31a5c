/* Every MAD of an ib fabric passes here between its port and the switch. */
#include "daemon/subnet_service.h"

void subnet_wire_transmit(struct subnet *subnet, const struct subnet_packet *packet)
{
	subnet_carry(subnet, packet);
}
