/* What the core asks of the kernel, the adapter, the SA and the CM, and what those answer. */
#include <stdlib.h>
#include <unistd.h>

#include "base/os.h"
#include "netif/internal.h"
#include "transport/datagram.h"

enum {
	PATH_TIMEOUT_MS = 1000,
	/*
	 * As on Linux, a lost packet is IP's business and is not sent again. Unlike there, a
	 * receiver may be waiting for the CPU, so one that is out of buffers is waited for.
	 */
	RETRY_COUNT = 0,
	RNR_RETRY_FOR_EVER = 7,
	RNR_TIMER_160_US = 8,
};

struct ipoib_route {
	struct address address;
	uint32_t qpn;
	bool attached;
};

static uint64_t now_ns(void *context)
{
	(void)context;
	return os_now_ns();
}

/* The kernel answers most frames before the write returns. */
static int deliver(void *context, const uint8_t *frame, size_t size)
{
	struct netif *netif = context;

	netif->may_have_frames = true;
	return write(netif->tun->fd, frame, size) < 0 ? -errno : 0;
}

static void check_groups(void *context)
{
	struct netif *netif = context;

	netif->news |= TUN_GROUPS;
}

static int follow_mtu(struct netif *netif, const struct member_record *broadcast)
{
	uint32_t mtu = mtu_bytes(broadcast->mtu.value) - IPOIB_HEADER_SIZE;

	if (netif->options.connected || mtu == netif->mtu)
		return 0;
	netif->mtu = mtu;
	return tun_set_mtu(netif->tun, mtu);
}

static int link_up(void *context, const struct member_record *broadcast)
{
	struct netif *netif = context;
	const struct hca *hca = &netif->adapter->hca;
	int pkey_index =
		port_pkey_index(&hca->subnet->ports[hca->tables->subnet_port], netif->options.pkey);
	int error = pkey_index < 0 ? -ENOENT
				   : queues_start_datagrams(&netif->queues, (uint16_t)pkey_index,
							    broadcast->qkey);

	if (!error)
		error = follow_mtu(netif, broadcast);
	if (!error)
		error = tun_set_carrier(netif->tun, true);
	if (error)
		return error;
	netif->carrier = true;
	netif->address_count = netif->excess_addresses = 0;
	netif->news |= TUN_ADDRESSES | TUN_GROUPS;
	return 0;
}

/* It fails only if the interface has gone, which the link's news will show. */
static void link_down(void *context)
{
	struct netif *netif = context;

	netif->carrier = false;
	if (tun_set_carrier(netif->tun, false))
		netif->news |= TUN_LINK;
}

static int query_path(void *context, uint64_t key, const struct path_record *wanted,
		      uint64_t components)
{
	const struct netif *netif = context;

	return ib_client_query_path(netif->ib, key, wanted, components, PATH_TIMEOUT_MS);
}

static int join(void *context, uint64_t key, const struct member_record *wanted,
		uint64_t components)
{
	const struct netif *netif = context;

	return ib_client_join(netif->ib, key, wanted, components);
}

static void release(void *context, uint64_t key)
{
	const struct netif *netif = context;

	ib_client_release(netif->ib, key);
}

static int open_route(struct netif *netif, struct ibv_ah_attr attr, uint32_t qpn, bool attached,
		      struct ipoib_route **opened)
{
	struct ipoib_route *route = malloc(sizeof *route);
	int error =
		route ? address_from_attr(&netif->adapter->hca, &attr, &route->address) : -ENOMEM;

	if (!error && attached)
		error = multicast_attach(netif->queues.datagrams.qp, &route->address.dgid);
	if (error) {
		free(route);
		return error;
	}
	route->qpn = qpn;
	route->attached = attached;
	*opened = route;
	return 0;
}

static int route_to_port(void *context, const struct path_record *path, uint32_t qpn,
			 struct ipoib_route **route)
{
	return open_route(context, ib_address_of_path(path), qpn, false, route);
}

static int route_to_group(void *context, const struct member_record *group, bool receives,
			  struct ipoib_route **route)
{
	return open_route(context, ib_address_of_group(group), IPOIB_MULTICAST_QPN, receives,
			  route);
}

static void close_route(void *context, struct ipoib_route *route)
{
	const struct netif *netif = context;

	if (route->attached && multicast_detach(netif->queues.datagrams.qp, &route->address.dgid))
		abort();
	free(route);
}

static struct ib_offer offer_of(const struct ipoib_channel *channel,
				const uint8_t greeting[IPOIB_GREETING_SIZE])
{
	struct ib_offer offer = { .qpn = channel->qp->qpn,
				  .retry_count = RETRY_COUNT,
				  .rnr_retry_count = RNR_RETRY_FOR_EVER,
				  .srq = true,
				  .private_size = IPOIB_GREETING_SIZE };

	memcpy(offer.private_data, greeting, IPOIB_GREETING_SIZE);
	return offer;
}

static int make_ready(const struct netif *netif, const struct ipoib_channel *channel)
{
	int error = 0;

	for (enum ibv_qp_state state = IBV_QPS_INIT; !error && state <= IBV_QPS_RTS; state++) {
		struct ibv_qp_attr attr;
		uint32_t mask;

		error = ib_client_qp_attr(netif->ib, channel->key, state, &attr, &mask);
		attr.qp_access_flags = 0;
		attr.min_rnr_timer = RNR_TIMER_160_US;
		if (!error)
			error = qp_modify(channel->qp, &attr, mask);
	}
	return error;
}

static int keep_unless(int error, struct ipoib_channel *channel, struct ipoib_channel **kept)
{
	if (error)
		queues_close_channel(channel);
	else
		*kept = channel;
	return error;
}

static int connect_to(void *context, uint64_t key, const struct path_record *path,
		      uint64_t service_id, const uint8_t greeting[IPOIB_GREETING_SIZE],
		      struct ipoib_channel **opened)
{
	struct netif *netif = context;
	struct ipoib_channel *channel;
	int error = queues_open_channel(&netif->queues, key, &channel);

	if (error)
		return error;

	struct ib_offer offer = offer_of(channel, greeting);

	return keep_unless(ib_client_connect(netif->ib, key, service_id, path, &offer), channel,
			   opened);
}

static int accept_request(void *context, uint64_t key, const uint8_t greeting[IPOIB_GREETING_SIZE],
			  struct ipoib_channel **opened)
{
	struct netif *netif = context;
	struct ipoib_channel *channel;
	int error = queues_open_channel(&netif->queues, key, &channel);

	if (error)
		return error;

	struct ib_offer offer = offer_of(channel, greeting);

	channel->unconfirmed = true;
	error = make_ready(netif, channel);
	return keep_unless(error ? error : ib_client_accept(netif->ib, key, &offer), channel,
			   opened);
}

static int establish(void *context, struct ipoib_channel *channel)
{
	const struct netif *netif = context;
	int error = make_ready(netif, channel);

	return error ? error : ib_client_establish(netif->ib, channel->key);
}

static void close_channel(void *context, struct ipoib_channel *channel)
{
	release(context, channel->key);
	queues_close_channel(channel);
}

static int send_datagram(void *context, struct ipoib_route *route, const uint8_t *message,
			 size_t size)
{
	struct netif *netif = context;

	return queues_send_datagram(&netif->queues, &route->address, route->qpn, message, size);
}

static int send_connected(void *context, struct ipoib_channel *channel, const uint8_t *message,
			  size_t size)
{
	(void)context;
	return queues_send(channel, message, size);
}

const struct ipoib_host netif_host = {
	.now_ns = now_ns,
	.deliver = deliver,
	.check_groups = check_groups,
	.link_up = link_up,
	.link_down = link_down,
	.query_path = query_path,
	.join = join,
	.release = release,
	.route_to_port = route_to_port,
	.route_to_group = route_to_group,
	.close_route = close_route,
	.connect = connect_to,
	.accept = accept_request,
	.establish = establish,
	.reject = release,
	.close_channel = close_channel,
	.send_datagram = send_datagram,
	.send = send_connected,
};

/* Data stands in for a lost RTU. Any failure means that it was not needed, or comes too late. */
void netif_confirm(struct queues_user *user, uint64_t key)
{
	const struct netif *netif = container_of(user, struct netif, user);
	int error = ib_client_notify(netif->ib, key);

	(void)error;
}

static void take_port_event(struct netif *netif, const struct ib_event *event)
{
	const uint32_t of_address = 1 << PORT_EVENT_LID_CHANGE | 1 << PORT_EVENT_GID_CHANGE |
				    1 << PORT_EVENT_PKEY_CHANGE;
	const uint32_t of_state = 1 << PORT_EVENT_ACTIVE | 1 << PORT_EVENT_ERROR;
	enum ipoib_change change = event->port_events & of_address ? IPOIB_ADDRESS_CHANGED
				   : event->port_events & of_state ? IPOIB_STATE_CHANGED
								   : IPOIB_MANAGER_CHANGED;

	if (event->port_events)
		ipoib_port_changed(netif->user.port, change, event->port.state == PORT_ACTIVE,
				   &event->port.gid);
}

static void take_event(struct netif *netif, const struct ib_event *event)
{
	struct ipoib_port *port = netif->user.port;

	switch (event->type) {
	case IB_EVENT_PORT:
		take_port_event(netif, event);
		break;
	case IB_EVENT_PATH:
		ipoib_path_found(port, event->key, event->status ? NULL : &event->path);
		break;
	case IB_EVENT_GROUP:
		ipoib_group_joined(port, event->key, event->status ? NULL : &event->group);
		break;
	case IB_EVENT_REQUEST:
		ipoib_connection_requested(port, event->key, &event->path.dgid,
					   event->offer.private_data);
		break;
	case IB_EVENT_REPLY:
		ipoib_connection_replied(port, event->key, event->offer.private_data);
		break;
	case IB_EVENT_ESTABLISHED:
		break;
	case IB_EVENT_REJECTED:
	case IB_EVENT_UNREACHABLE:
	case IB_EVENT_DISCONNECTED:
	case IB_EVENT_TIMEWAIT_EXIT:
		ipoib_connection_ended(port, event->key);
		break;
	}
}

int netif_take_events(struct netif *netif)
{
	struct ib_event event;
	int error;

	while (!(error = ib_client_take(netif->ib, &event)))
		take_event(netif, &event);
	return error == -EAGAIN ? 0 : error;
}
