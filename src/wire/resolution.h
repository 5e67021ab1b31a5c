/*
 * Address resolution: ARP and IPv6 neighbour discovery, in their Ethernet and InfiniBand forms.
 * The forms differ only in the link addresses inside them.
 */
#pragma once

#include "wire/ip_packet.h"

enum {
	MAC_SIZE = 6,
	/* A longer message is refused, in either form. */
	RESOLUTION_MAX_SIZE = 2044,
};

enum link_form { FORM_ETHERNET, FORM_INFINIBAND };

enum address_role {
	ADDRESS_OFFERED, /* the receiver may send to it from now on */
	ADDRESS_ECHOED,	 /* ARP's target: the receiver's own, or nothing */
};

struct translator {
	enum link_form from;
	/* Writes an address in the other form, over zeroes. False refuses the message. */
	bool (*convert)(void *context, enum address_role role, const uint8_t *from, uint8_t *to);
	void *context;
};

bool ip_packet_is_discovery(const struct ip_packet *packet);

/* Both write the message in the other form, and give its size or -EBADMSG. */
MUST_USE int arp_translate(uint8_t out[RESOLUTION_MAX_SIZE], const uint8_t *bytes, size_t size,
			   const struct translator *translator);
MUST_USE int discovery_translate(uint8_t out[RESOLUTION_MAX_SIZE], const struct ip_packet *packet,
				 const struct translator *translator);

/*
 * Writes, in the InfiniBand form, the gratuitous ARP request or the unsolicited neighbour
 * advertisement which says that `ip` is at `address`. Gives its size.
 */
size_t resolution_write_announcement(uint8_t out[RESOLUTION_MAX_SIZE], const struct gid *ip,
				     const struct ipoib_address *address, bool router);

/* ff02::1, where such an advertisement goes. */
extern const struct gid ipv6_all_nodes;
