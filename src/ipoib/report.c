#include "ipoib/internal.h"

static enum ipoib_neighbour_state state_of(const struct neighbour *neighbour)
{
	if (neighbour->outbound)
		return neighbour->outbound->mtu ? IPOIB_NEIGHBOUR_CONNECTED
						: IPOIB_NEIGHBOUR_CONNECTING;
	if (neighbour->route)
		return IPOIB_NEIGHBOUR_RESOLVED;
	return cm_entry_is_indexed(&neighbour->by_query) ? IPOIB_NEIGHBOUR_RESOLVING
							 : IPOIB_NEIGHBOUR_IDLE;
}

static void describe_neighbour(struct ipoib_neighbour_row *row, const struct neighbour *neighbour)
{
	*row = (struct ipoib_neighbour_row){
		.gid = neighbour->address.gid,
		.qpn = neighbour->address.qpn,
		.lid = neighbour->route || neighbour->outbound ? neighbour->path.dlid : 0,
		.waiting = (uint16_t)(neighbour->resolution.count + neighbour->data.count),
		.state = state_of(neighbour),
		.inbound = neighbour->inbound != NULL,
	};
	memcpy(row->mac, neighbour->mac, sizeof row->mac);
	if (neighbour->outbound)
		row->mtu = (uint16_t)neighbour->outbound->mtu;
	else if (neighbour->route)
		row->mtu = (uint16_t)neighbour->port->datagram_mtu;
}

static struct ipoib_group_row describe_group(const struct group *group)
{
	bool joining = cm_entry_is_indexed(&group->by_key);

	return (struct ipoib_group_row){
		.mgid = group->mgid,
		.mlid = group->route ? group->mlid : 0,
		.waiting = (uint16_t)group->waiting.count,
		.state = group->route ? IPOIB_GROUP_JOINED
			 : joining    ? IPOIB_GROUP_JOINING
				      : IPOIB_GROUP_WAITING,
		.member = group->member,
	};
}

void ipoib_port_report(struct ipoib_port *port, struct ipoib_report *report)
{
	uint32_t neighbours = 0, groups = 0;

	memcpy(report->counters, port->counters, sizeof report->counters);
	if (!port->changed)
		return;
	port->changed = false;
	report->qpn = port->config.address.qpn;
	report->pkey = port->config.pkey;
	report->connected = port->config.address.connected;
	report->carrier = port->carrier;
	list_for_each(neighbour, &port->neighbours, struct neighbour, in_use_order)
		describe_neighbour(&report->neighbours[neighbours++], neighbour);
	list_for_each(group, &port->groups, struct group, in_use_order)
		report->groups[groups++] = describe_group(group);
	report->neighbour_count = neighbours;
	report->group_count = groups;
}
