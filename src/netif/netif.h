/*
 * An IPoIB interface at work: the core of src/ipoib between a TAP device and this process's
 * adapter. It is one thread, which sleeps while nothing happens.
 */
#pragma once

#include "netif/tun.h"

struct netif;

struct netif_options {
	bool connected;
	uint16_t pkey;
};

/* The process is in a run on an ib fabric. `*failed` names the step that went wrong. */
MUST_USE int netif_open(struct tun *tun, const struct netif_options *options, struct netif **netif,
			const char **failed);

/*
 * Returns 0 once `stop_fd` is readable. -ENODEV: the interface has been taken away. -ECONNRESET:
 * the daemon has gone.
 */
MUST_USE int netif_serve(struct netif *netif, int stop_fd);

/* The TAP device stays the caller's. */
void netif_close(struct netif *netif);
