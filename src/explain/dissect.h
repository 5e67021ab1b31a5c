/*
 * Peels a frame's link, IP and UDP or TCP headers off. Unlike the decoders of src/wire, which judge
 * a whole packet as an adapter must, it takes whatever a snap length has left.
 */
#pragma once

#include "explain/container.h"
#include "wire/link_type.h"
#include "wire/roce_frame.h"

/* `length` bytes were on the wire, and the first `captured` of them are here. */
struct extent {
	const uint8_t *bytes;
	size_t captured, length;
};

static inline struct extent extent_after(struct extent extent, size_t size)
{
	size_t present = MIN_OF(size, extent.captured);

	return (struct extent){ extent.bytes + present, extent.captured - present,
				extent.length - MIN_OF(size, extent.length) };
}

static inline struct extent extent_first(struct extent extent, size_t size)
{
	return (struct extent){ extent.bytes, MIN_OF(size, extent.captured),
				MIN_OF(size, extent.length) };
}

enum content {
	CONTENT_OTHER,
	CONTENT_UNKNOWN_LINK,
	CONTENT_CUT,	    /* the snap length ends it before we can tell */
	CONTENT_ROCE,	    /* the payload runs from the BTH to the end of the ICRC */
	CONTENT_INFINIBAND, /* likewise */
	CONTENT_TCP,
	CONTENT_ARP,
	CONTENT_ICMPV6,
};

struct dissection {
	enum content content;
	struct roce_route route; /* on InfiniBand the addresses stand for LIDs */
	bool plain_ip;		 /* the route has all that the ICRC covers */
	bool ipoib;
	uint64_t vantage; /* differs between the places where one capture can see one packet */
	struct extent payload;
	struct {
		uint16_t destination_port, window;
		uint32_t sequence, acknowledged;
		uint8_t flags;
	} tcp;
};

void dissect_frame(struct dissection *dissection, const struct frame *frame);

/* For the payload of a send, which may start with IPoIB's header. */
void dissect_ipoib(struct dissection *dissection, struct extent payload);

/* A LID, kept in IPv6's discard prefix 100::/64, which no packet has. */
static inline struct gid address_of_lid(uint16_t lid)
{
	return (struct gid){ { 1, [14] = (uint8_t)(lid >> 8), [15] = (uint8_t)lid } };
}

static inline uint16_t lid_of_address(const struct gid *address)
{
	return (uint16_t)(address->raw[14] << 8 | address->raw[15]);
}

static inline bool address_is_lid(const struct gid *address)
{
	struct gid as_lid = address_of_lid(lid_of_address(address));

	return gid_equal(address, &as_lid);
}
