/* Keeps the core up with the kernel: the interface's groups, its addresses and its settings. */
#include "netif/internal.h"

static int follow_link(struct netif *netif)
{
	struct gid link_local = ipoib_link_local(&netif->gid);
	int error = tun_read_link(netif->tun, &netif->link);

	if (error)
		return error;
	ipoib_port_set_mac(netif->user.port, netif->link.mac);
	if (netif->link.up)
		tun_add_link_local(netif->tun, &link_local);
	return 0;
}

static void follow_groups(struct netif *netif)
{
	/* One too many, so that the core counts the excess as a failure. */
	struct gid groups[IPOIB_MAX_GROUPS];

	ipoib_port_set_groups(netif->user.port, groups,
			      tun_read_groups(netif->tun, groups, ARRAY_SIZE(groups)));
}

static bool was_announced(const struct netif *netif, const struct gid *address)
{
	for (size_t i = 0; i < netif->address_count; i++)
		if (gid_equal(&netif->addresses[i], address))
			return netif->is_announced[i];
	return false;
}

static void follow_addresses(struct netif *netif)
{
	struct gid addresses[NETIF_MAX_ADDRESSES];
	size_t total = tun_read_addresses(netif->tun, addresses, ARRAY_SIZE(addresses));
	size_t count = MIN_OF(total, ARRAY_SIZE(addresses));
	bool is_announced[NETIF_MAX_ADDRESSES];

	for (size_t i = 0; i < count; i++)
		is_announced[i] = was_announced(netif, &addresses[i]);
	memcpy(netif->addresses, addresses, count * sizeof *addresses);
	memcpy(netif->is_announced, is_announced, count * sizeof *is_announced);
	netif->address_count = count;
	netif->is_router = tun_forwards_ipv6(&netif->link);
	for (size_t i = netif->excess_addresses; i < total - count; i++)
		ipoib_port_count(netif->user.port, IPOIB_UNANNOUNCED_ADDRESSES);
	netif->excess_addresses = total - count;
}

void netif_announce(struct netif *netif)
{
	struct ipoib_port *port = netif->user.port;

	for (size_t i = 0; netif->carrier && i < netif->address_count; i++) {
		if (netif->is_announced[i] ||
		    ipoib_announcement_would_wait(port, &netif->addresses[i]))
			continue;
		if (queues_channel_is_congested(&netif->queues.datagrams))
			return;
		ipoib_announce(port, &netif->addresses[i], netif->is_router);
		netif->is_announced[i] = true;
	}
}

int netif_follow_stack(struct netif *netif)
{
	unsigned news = netif->news;
	int error = news & TUN_LINK ? follow_link(netif) : 0;

	netif->news = 0;
	if (error)
		return error;
	if (news & TUN_GROUPS)
		follow_groups(netif);
	if (!netif->carrier || !netif->link.up)
		netif->address_count = netif->excess_addresses = 0;
	else if (news & (TUN_LINK | TUN_ADDRESSES))
		follow_addresses(netif);
	return 0;
}
