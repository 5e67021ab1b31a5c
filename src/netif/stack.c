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
	for (size_t i = 0; i < netif->announced_count; i++)
		if (gid_equal(&netif->announced[i], address))
			return true;
	return false;
}

static void follow_addresses(struct netif *netif)
{
	struct gid addresses[NETIF_MAX_ADDRESSES];
	size_t count = tun_read_addresses(netif->tun, addresses, ARRAY_SIZE(addresses));
	bool router = tun_forwards_ipv6(&netif->link);

	for (size_t i = 0; i < count; i++)
		if (!was_announced(netif, &addresses[i]))
			ipoib_announce(netif->user.port, &addresses[i], router);
	memcpy(netif->announced, addresses, count * sizeof *addresses);
	netif->announced_count = count;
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
		netif->announced_count = 0;
	else if (news & (TUN_LINK | TUN_ADDRESSES))
		follow_addresses(netif);
	return 0;
}
