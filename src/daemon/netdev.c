#include "daemon/netdev.h"

#include <errno.h>
#include <stdlib.h>

#include "base/os.h"
#include "daemon/identity.h"
#include "daemon/service.h"

static bool look_again(struct netdev *netdev)
{
	struct node_identity *id = &netdev->node->id;
	const struct gid any = { { 0 } };
	struct interface interface;
	int error = netlink_describe(netdev->questions_fd, id->device.netdev,
				     id->addressing == NODE_ADDRESS_GIVEN ? &id->address : &any,
				     &interface);

	/* One that has gone is described as having no carrier and no address. */
	return (!error || error == -ENODEV) && identity_follow(id, &interface);
}

void netdev_refresh(struct netdev *netdev)
{
	if (look_again(netdev))
		services_call(node_changed, netdev->node);
}

static void news_ready(struct watch *watch, uint32_t events)
{
	struct netdev *netdev = container_of(watch, struct netdev, news);

	(void)events;
	if (netlink_has_news(watch->fd, netdev->node->id.device.netdev))
		netdev_refresh(netdev);
}

static int take(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

int netdev_open(struct node *node, int fds[CORE_NETDEV_FDS])
{
	struct netdev *netdev = calloc(1, sizeof *netdev);

	if (!netdev)
		return -ENOMEM;
	node->netdev = netdev;
	netdev->node = node;
	netdev->questions_fd = take(&fds[CORE_FD_QUESTIONS]);
	netdev->news = (struct watch){ take(&fds[CORE_FD_NEWS]), news_ready };

	/* An iWARP node has no port of its own, and its slots stay without sockets. */
	int error = node->id.device.kind == DEVICE_ROCE
			    ? slot_sockets_open(&netdev->sockets, node, take(&fds[CORE_FD_UDP]))
			    : 0;

	if (!error)
		error = netlink_subscribe(netdev->news.fd);
	if (!error)
		error = loop_watch(&netdev->news, EPOLLIN);
	if (error)
		netdev_close(node);
	else
		look_again(netdev); /* for a change just before we subscribed */
	return error;
}

void netdev_close(struct node *node)
{
	struct netdev *netdev = node->netdev;

	if (!netdev)
		return;
	slot_sockets_close(&netdev->sockets);
	loop_unwatch(&netdev->news);
	os_close(netdev->news.fd);
	os_close(netdev->questions_fd);
	free(netdev);
	node->netdev = NULL;
}
