#include "explain/dissect.h"

#include <net/ethernet.h>
#include <net/if_arp.h>
#include <netinet/in.h>

#include "wire/ib_frame.h"
#include "wire/tcp_frame.h"

enum {
	ETHERTYPE_SERVICE_VLAN = 0x88a8,
	ETHERTYPE_OLD_SERVICE_VLAN = 0x9100,
	IPV4_FRAGMENT_BITS = 0x3fff,
	UDP_HEADER_SIZE = 8,

	ERF_ETHERNET = 2,
	ERF_IPV4 = 22,
	ERF_IPV6 = 23,
	ERF_MORE_HEADERS = 0x80,
	ERF_PORT_MASK = 0x03,

	NEXT_IS_BTH = 2,
	NEXT_IS_GRH = 3,
	LRH_BYTES = 8,
	LRH_WORDS_MASK = 0x7ff,
	IPOIB_PSEUDO_HEADER_SIZE = 40,
};

static struct reader reader_of(struct extent extent)
{
	return reader_over(extent.bytes, extent.captured);
}

/* What follows the part of `extent` that `reader` has read. */
static struct extent rest_of(struct extent extent, const struct reader *reader)
{
	return extent_after(extent, extent.captured - reader->left);
}

static bool ran_out(struct dissection *dissection, struct extent extent,
		    const struct reader *reader)
{
	if (reader->overrun && extent.captured < extent.length)
		dissection->content = CONTENT_CUT;
	return reader->overrun;
}

static void dissect_udp(struct dissection *dissection, struct extent extent)
{
	struct reader reader = reader_of(extent);

	dissection->route.source_port = read_be16(&reader);

	uint16_t port = read_be16(&reader);

	if (ran_out(dissection, extent, &reader) || port != ROCE_UDP_PORT)
		return;
	dissection->content = CONTENT_ROCE;
	dissection->payload = extent_after(extent, UDP_HEADER_SIZE);
}

static void dissect_tcp(struct dissection *dissection, struct extent extent)
{
	struct reader reader = reader_of(extent);

	dissection->route.source_port = read_be16(&reader);
	dissection->tcp.destination_port = read_be16(&reader);
	dissection->tcp.sequence = read_be32(&reader);
	dissection->tcp.acknowledged = read_be32(&reader);

	size_t header_size = (size_t)(read_u8(&reader) >> 4) * 4;

	dissection->tcp.flags = read_u8(&reader);
	dissection->tcp.window = read_be16(&reader);
	if (ran_out(dissection, extent, &reader) || header_size < TCP_SIZE ||
	    header_size > extent.length)
		return;
	dissection->content = CONTENT_TCP;
	dissection->payload = extent_after(extent, header_size);
}

static void dissect_ip_payload(struct dissection *dissection, uint8_t protocol,
			       struct extent extent)
{
	if (protocol == IPPROTO_UDP) {
		dissect_udp(dissection, extent);
	} else if (protocol == IPPROTO_TCP) {
		dissect_tcp(dissection, extent);
	} else if (protocol == IPPROTO_ICMPV6) {
		dissection->content = CONTENT_ICMPV6;
		dissection->payload = extent;
	}
}

static void dissect_ipv4(struct dissection *dissection, struct extent extent)
{
	struct roce_route *route = &dissection->route;
	struct reader reader = reader_of(extent);
	uint8_t first = read_u8(&reader);
	size_t header_size = (size_t)(first & 0xf) * 4;

	route->traffic_class = read_u8(&reader);

	size_t size = read_be16(&reader);

	route->ip_id = read_be16(&reader);

	uint16_t fragment = read_be16(&reader);
	uint8_t protocol = (uint8_t)read_be16(&reader); /* after the TTL */

	read_be16(&reader);

	const uint8_t *addresses = read_span(&reader, 2 * IPV4_ADDRESS_SIZE);

	if (ran_out(dissection, extent, &reader) || first >> 4 != 4 || header_size < IPV4_SIZE ||
	    fragment & IPV4_FRAGMENT_BITS)
		return;
	route->source = gid_from_ipv4(addresses);
	route->destination = gid_from_ipv4(addresses + IPV4_ADDRESS_SIZE);
	dissection->plain_ip = first == IPV4_FIRST_BYTE && fragment == IPV4_DONT_FRAGMENT;
	/* A segment that the card is still to cut up may have a size of 0. */
	dissect_ip_payload(dissection, protocol,
			   extent_after(size ? extent_first(extent, size) : extent, header_size));
}

static void dissect_ipv6(struct dissection *dissection, struct extent extent)
{
	struct roce_route *route = &dissection->route;
	struct reader reader = reader_of(extent);
	uint32_t first = read_be32(&reader);
	size_t size = read_be16(&reader);
	uint8_t next = read_u8(&reader);

	route->traffic_class = (uint8_t)(first >> FLOW_LABEL_BITS);
	read_u8(&reader);
	read_bytes(&reader, &route->source, sizeof route->source);
	read_bytes(&reader, &route->destination, sizeof route->destination);
	dissection->plain_ip = next == IPPROTO_UDP;
	while (!reader.overrun &&
	       (next == IPPROTO_HOPOPTS || next == IPPROTO_ROUTING || next == IPPROTO_DSTOPTS)) {
		next = read_u8(&reader);
		read_span(&reader, (size_t)read_u8(&reader) * 8 + 6);
	}
	if (ran_out(dissection, extent, &reader) || first >> 28 != IPV6_VERSION)
		return;
	dissect_ip_payload(dissection, next,
			   extent_after(size ? extent_first(extent, IPV6_SIZE + size) : extent,
					extent.captured - reader.left));
}

static void dissect_ip(struct dissection *dissection, struct extent extent)
{
	if (extent.captured && extent.bytes[0] >> 4 == IPV6_VERSION)
		dissect_ipv6(dissection, extent);
	else
		dissect_ipv4(dissection, extent);
}

static void dissect_by_type(struct dissection *dissection, uint16_t type, struct extent extent)
{
	struct reader reader = reader_of(extent);

	while (type == ETHERTYPE_VLAN || type == ETHERTYPE_SERVICE_VLAN ||
	       type == ETHERTYPE_OLD_SERVICE_VLAN)
		type = (uint16_t)read_be32(&reader); /* after the tag */
	if (ran_out(dissection, extent, &reader))
		return;
	if (type == ETHERTYPE_IP || type == ETHERTYPE_IPV6) {
		dissect_ip(dissection, rest_of(extent, &reader));
	} else if (type == ETHERTYPE_ARP) {
		dissection->content = CONTENT_ARP;
		dissection->payload = rest_of(extent, &reader);
	}
}

static void dissect_ethernet(struct dissection *dissection, struct extent extent)
{
	struct reader reader = reader_of(extent);

	read_span(&reader, 2 * ETHER_ADDR_LEN);

	uint16_t type = read_be16(&reader);

	if (!ran_out(dissection, extent, &reader))
		dissect_by_type(dissection, type, rest_of(extent, &reader));
}

static void dissect_cooked(struct dissection *dissection, struct extent extent, bool second_version)
{
	enum { ADDRESS_SIZE = 8 };
	struct reader reader = reader_of(extent);
	uint16_t type = 0, hardware;
	uint64_t place;

	if (second_version) {
		type = read_be16(&reader);
		place = read_be(&reader, 6) << 8; /* the interface */
		hardware = read_be16(&reader);
		place |= read_u8(&reader); /* coming or going */
		read_span(&reader, 1 + ADDRESS_SIZE);
	} else {
		place = read_be16(&reader);
		hardware = read_be16(&reader);
		read_span(&reader, 2 + ADDRESS_SIZE);
		type = read_be16(&reader);
	}
	dissection->vantage ^= place << 24;
	dissection->ipoib = hardware == ARPHRD_INFINIBAND;
	if (!ran_out(dissection, extent, &reader))
		dissect_by_type(dissection, type, rest_of(extent, &reader));
}

static void dissect_infiniband(struct dissection *dissection, struct extent extent)
{
	struct reader reader = reader_of(extent);
	unsigned next = read_be16(&reader) & NEXT_IS_GRH;
	uint16_t destination = read_be16(&reader);
	size_t size = (size_t)(read_be16(&reader) & LRH_WORDS_MASK) * 4;

	dissection->route.source = address_of_lid(read_be16(&reader));
	dissection->route.destination = address_of_lid(destination);
	if (ran_out(dissection, extent, &reader) || next < NEXT_IS_BTH)
		return;
	extent = extent_after(extent_first(extent, size), LRH_BYTES);
	if (next == NEXT_IS_GRH) {
		struct gid group;

		read_span(&reader, IPV6_SIZE - sizeof group);
		read_bytes(&reader, &group, sizeof group);
		if (gid_is_multicast(&group))
			dissection->route.destination = group;
		extent = extent_after(extent, IPV6_SIZE);
	}
	dissection->content = CONTENT_INFINIBAND;
	dissection->payload = extent;
}

static void dissect_erf(struct dissection *dissection, struct extent extent)
{
	struct reader reader = reader_of(extent);

	read_be64(&reader); /* the time, which the container has too */

	uint8_t type = read_u8(&reader);

	dissection->vantage ^= (uint64_t)(read_u8(&reader) & ERF_PORT_MASK) << 24;
	read_be32(&reader);

	size_t wire_size = read_be16(&reader);

	for (uint8_t more = type; more & ERF_MORE_HEADERS;)
		more = (uint8_t)(read_be64(&reader) >> 56);
	type &= ERF_MORE_HEADERS - 1;
	if (type == ERF_ETHERNET)
		read_be16(&reader);
	if (ran_out(dissection, extent, &reader))
		return;
	extent = (struct extent){ reader.next, MIN_OF(reader.left, wire_size), wire_size };
	if (type == ERF_INFINIBAND)
		dissect_infiniband(dissection, extent);
	else if (type == ERF_ETHERNET)
		dissect_ethernet(dissection, extent);
	else if (type == ERF_IPV4 || type == ERF_IPV6)
		dissect_ip(dissection, extent);
}

void dissect_ipoib(struct dissection *dissection, struct extent payload)
{
	struct reader reader = reader_of(payload);
	uint16_t type = read_be16(&reader), reserved = read_be16(&reader);

	*dissection = (struct dissection){ 0 };
	dissection->ipoib =
		!reader.overrun && !reserved &&
		(type == ETHERTYPE_IP || type == ETHERTYPE_IPV6 || type == ETHERTYPE_ARP);
	if (dissection->ipoib)
		dissect_by_type(dissection, type, rest_of(payload, &reader));
}

void dissect_frame(struct dissection *dissection, const struct frame *frame)
{
	struct extent extent = { frame->bytes, frame->captured, frame->length };

	*dissection = (struct dissection){ .vantage = frame->interface };
	switch (frame->link_type) {
	case LINK_ETHERNET:
		dissect_ethernet(dissection, extent);
		break;
	case LINK_COOKED:
	case LINK_COOKED_2:
		dissect_cooked(dissection, extent, frame->link_type == LINK_COOKED_2);
		break;
	case LINK_NULL:
	case LINK_LOOP:
		dissect_ip(dissection, extent_after(extent, sizeof(uint32_t)));
		break;
	case LINK_RAW:
	case LINK_OLD_RAW:
	case LINK_IPV4:
	case LINK_IPV6:
		dissect_ip(dissection, extent);
		break;
	case LINK_ERF:
		dissect_erf(dissection, extent);
		break;
	case LINK_INFINIBAND:
		dissect_infiniband(dissection, extent);
		break;
	case LINK_IPOIB:
		dissect_ipoib(dissection, extent_after(extent, IPOIB_PSEUDO_HEADER_SIZE));
		break;
	default:
		dissection->content = CONTENT_UNKNOWN_LINK;
	}
}
