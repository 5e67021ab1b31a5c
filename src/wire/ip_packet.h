/* What a link needs to know of the IP packets that it carries, and the ICMP error that it sends. */
#pragma once

#include "wire/ip_header.h"
#include "wire/ipoib.h"

enum {
	ICMP_CHECKSUM_OFFSET = 2,
	IP_MAX_ERROR_SIZE = 1280,
};

struct ip_packet {
	struct gid source, destination;
	const uint8_t *bytes;
	size_t size, header_size; /* as its header says */
	uint8_t protocol;	  /* of IPv6, the first next header */
	bool is_ipv4;
	bool later_fragment; /* of IPv4 */
};

/* Fails with -EBADMSG if the bytes are not a whole packet of that type, ETHER_IPV4 or ETHER_IPV6.
 */
MUST_USE int ip_packet_decode(struct ip_packet *packet, uint16_t type, const uint8_t *bytes,
			      size_t size);

/* The type of an ICMP or ICMPv6 message that follows the header directly, or -1. */
int ip_packet_icmp_type(const struct ip_packet *packet);

/* Whether it is IGMP, or may be MLD: its sender's groups may have changed. */
bool ip_packet_reports_groups(const struct ip_packet *packet);

/*
 * Writes the "fragmentation needed" or "packet too big" that answers `packet`, and gives its size.
 * Gives 0 for a packet that no error may answer.
 */
size_t ip_write_too_big(uint8_t out[IP_MAX_ERROR_SIZE], const struct ip_packet *packet,
			uint32_t mtu);
