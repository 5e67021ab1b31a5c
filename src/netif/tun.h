/* A TAP interface: its frames, its settings, and what the kernel's IP stack has put on it. */
#pragma once

#include <net/if.h>

#include "base/gid.h"
#include "wire/resolution.h"

struct mnl_socket;

struct tun {
	int fd; /* non-blocking; the interface goes when it is closed */
	uint32_t index;
	struct mnl_socket *requests, *news;
	uint32_t sequence;
};

/*
 * The interface starts down and with no carrier. -EPERM: no CAP_NET_ADMIN. -EBUSY: the name is
 * taken. `*failed` names the step that went wrong.
 */
MUST_USE int tun_open(struct tun *tun, const char *name, const char **failed);
void tun_close(struct tun *tun);

/* Brings it up, and keeps the kernel from deriving a link-local address from `mac`. */
MUST_USE int tun_start(struct tun *tun, const uint8_t mac[MAC_SIZE], uint32_t mtu);
MUST_USE int tun_set_mtu(struct tun *tun, uint32_t mtu);
MUST_USE int tun_set_carrier(struct tun *tun, bool on);
/* Does nothing if the interface has it already, or has no IPv6. */
void tun_add_link_local(struct tun *tun, const struct gid *address);

/* What may have changed. */
enum tun_news { TUN_LINK = 1, TUN_ADDRESSES = 2, TUN_GROUPS = 4 };

/* Readable when there is news. */
int tun_news_fd(const struct tun *tun);
unsigned tun_take_news(struct tun *tun);

struct tun_link {
	char name[IF_NAMESIZE];
	uint8_t mac[MAC_SIZE];
	bool up;
};

/* -ENODEV if it has been deleted, or moved to another namespace. */
MUST_USE int tun_read_link(struct tun *tun, struct tun_link *link);

/* Gives how many there are, even past `most`. Those still being tested for duplicates stay out. */
size_t tun_read_addresses(struct tun *tun, struct gid *addresses, size_t most);
/* Gives how many it wrote. */
size_t tun_read_groups(const struct tun *tun, struct gid *groups, size_t most);

bool tun_forwards_ipv6(const struct tun_link *link);
