/*
 * RoCEv2 (IBTA annex A17): a transport packet and its ICRC in a UDP datagram to port 4791, over
 * IPv4 if the GIDs are IPv4-mapped and IPv6 otherwise. A frame here starts with its IP header.
 */
#pragma once

#include "base/gid.h"
#include "wire/roce_packet.h"

enum {
	ROCE_UDP_PORT = 4791,
	ROCE_ICRC_SIZE = 4,
	ROCE_FRAME_OVERHEAD = 40 + 8 + ROCE_ICRC_SIZE, /* at most */
};

/* The IP and UDP headers. IPv4 always has Don't Fragment and no options. */
struct roce_route {
	struct gid source, destination;
	uint32_t flow_label; /* IPv6 only */
	uint16_t ip_id;	     /* IPv4 only */
	uint16_t source_port;
	uint8_t traffic_class, hop_limit;
	bool udp_checksum; /* adapters send none; a decoder leaves checking it to the ICRC */
};

/*
 * The ICRC of an encoded packet of at least ROCE_BTH_SIZE bytes. It covers the IP and UDP headers,
 * which a UDP socket never shows, so they are given as a route. It is sent low byte first.
 */
uint32_t roce_icrc(const struct roce_route *route, const uint8_t *packet, size_t size);

/* Returns the size, or an error of roce_packet_encode(). */
MUST_USE int roce_frame_encode(const struct roce_route *route, const struct roce_packet *packet,
			       uint8_t *buffer, size_t capacity);

/*
 * Fails as roce_packet_decode() does, with -EPROTO also for what is not RoCEv2, and with -EBADMSG
 * for a wrong ICRC. Bytes after the datagram, such as Ethernet's padding, are ignored.
 */
MUST_USE int roce_frame_decode(struct roce_route *route, struct roce_packet *packet,
			       const uint8_t *bytes, size_t size);
