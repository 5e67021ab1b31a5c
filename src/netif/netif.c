/* Opening and closing an interface. */
#include <assert.h>
#include <stdlib.h>

#include "base/os.h"
#include "base/shared_memory.h"
#include "netif/internal.h"

/* Until the broadcast group says otherwise: what every IPoIB link must carry. */
enum { USUAL_DATAGRAM_MTU = 2044 };

static int open_adapter(struct netif *netif)
{
	struct device_info devices[CORE_MAX_ADAPTERS];
	int count = control_list_devices(devices);
	int error = count < 0 ? count : ib_client_open(devices[0].index, &netif->ib);

	if (!error)
		error = adapter_open(&devices[0], &netif->adapter);
	if (error) {
		netif->adapter = NULL;
		return error;
	}
	adapter_dismiss_helper(netif->adapter);
	/* We are its only thread, so we stay inside. */
	adapter_enter(netif->adapter);
	return queues_open(&netif->queues, &netif->adapter->hca, &netif->timers);
}

static int publish_board(struct netif *netif)
{
	void *board = NULL;
	int fd = shared_memory_publish("nohca-ipoib", sizeof *netif->board, &board);
	struct control_message request = { .type = IPOIB_PUBLISH, .fds = { fd }, .fd_count = 1 };
	int error = fd < 0 ? fd : control_call(&netif->adapter->daemon, &request, NULL);

	netif->board = board;
	os_close(fd);
	return error;
}

static int open_port(struct netif *netif, uint8_t mac[MAC_SIZE])
{
	struct ib_port_status status;
	int error = ib_client_query_port(netif->ib, &status);

	if (error)
		return error;

	struct ipoib_config config = {
		.host = &netif_host,
		.context = netif,
		.memory = &cm_heap,
		.timers = &netif->timers,
		.objects = &netif->objects,
		.seed = os_random(),
		.address = { status.gid, netif->queues.datagrams.qp->qpn,
			     netif->options.connected },
		.pkey = netif->options.pkey,
	};

	netif->gid = status.gid;
	ipoib_mac_of(&config.address, mac);
	error = ipoib_port_create(&config, &netif->user.port);
	if (!error && netif->options.connected)
		error = ib_client_listen(netif->ib, NETIF_LISTENER_KEY,
					 ipoib_service_id(config.address.qpn));
	if (!error)
		ipoib_port_changed(netif->user.port, IPOIB_STATE_CHANGED,
				   status.state == PORT_ACTIVE, &status.gid);
	return error;
}

static int open_parts(struct netif *netif, const char **failed)
{
	uint8_t mac[MAC_SIZE];
	int error;

	*failed = "open the adapter and its queues";
	if ((error = open_adapter(netif)))
		return error;
	*failed = "open the port";
	if ((error = open_port(netif, mac)) || (error = publish_board(netif)))
		return error;
	*failed = "bring the interface up";
	return tun_start(netif->tun, mac, netif->mtu);
}

int netif_open(struct tun *tun, const struct netif_options *options, struct netif **opened,
	       const char **failed)
{
	struct netif *netif = calloc(1, sizeof *netif);
	int error;

	*failed = "start";
	if (!netif)
		return -ENOMEM;
	netif->options = *options;
	netif->tun = tun;
	netif->mtu = options->connected ? IPOIB_MAX_MTU : USUAL_DATAGRAM_MTU;
	netif->news = TUN_LINK | TUN_GROUPS;
	netif->user.confirm = netif_confirm;
	object_registry_init(&netif->objects);
	error = open_parts(netif, failed);
	if (error)
		netif_close(netif);
	else
		*opened = netif;
	return error;
}

/* The daemon sends the leaves and the DREQs, and repeats them after we have gone. */
void netif_close(struct netif *netif)
{
	if (netif->user.port) {
		ipoib_port_close(netif->user.port);
		ipoib_port_free(netif->user.port);
	}
	assert(list_is_empty(&netif->objects.alive) && list_is_empty(&netif->objects.dying));
	if (netif->adapter) {
		queues_close(&netif->queues);
		adapter_leave(netif->adapter);
	}
	if (netif->ib)
		ib_client_close(netif->ib);
	shared_memory_unmap(netif->board, sizeof *netif->board);
	free(netif);
}
