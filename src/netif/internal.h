/* What the parts of an interface need from each other. */
#pragma once

#include "control/ipoib_messages.h"
#include "device/ib_client.h"
#include "device/own_loop.h"
#include "netif/netif.h"
#include "netif/queues.h"

/* More than this many get no announcement. */
enum { NETIF_MAX_ADDRESSES = 256 };

/* The core's own keys count up from 1. */
#define NETIF_LISTENER_KEY (IB_KEY_OF_REQUEST - 1)

struct netif {
	struct netif_options options;
	struct tun *tun;
	struct adapter *adapter;
	struct ib_client *ib;
	struct queues queues;
	struct queues_user user; /* has the core's port */
	struct timer_queue timers;
	struct object_registry objects;
	struct ipoib_board *board;
	struct gid gid;
	uint32_t mtu; /* as we last set it */
	bool carrier;
	bool may_have_frames; /* the kernel, for us to read */

	unsigned news; /* enum tun_news */
	struct tun_link link;
	bool is_router;
	struct gid addresses[NETIF_MAX_ADDRESSES];
	bool is_announced[NETIF_MAX_ADDRESSES];
	size_t address_count, excess_addresses;
};

/* host.c */
extern const struct ipoib_host netif_host;
/* Passes on what the SA and the CM have to say. Fails once the daemon has gone. */
MUST_USE int netif_take_events(struct netif *netif);
void netif_confirm(struct queues_user *user, uint64_t key);

/* stack.c. Deals with `news`, and fails as tun_read_link() does. */
MUST_USE int netif_follow_stack(struct netif *netif);
/* As many of the addresses that are due as the queues have room for. */
void netif_announce(struct netif *netif);
