/*
 * The network header that a datagram's receiver is given, in GRH_SIZE bytes. On RoCEv2 those are an
 * IPv6 header, or 20 unused bytes and an IPv4 header.
 */
#pragma once

#include "transport/train.h"
#include "wire/ip_header.h"

struct grh {
	struct gid sgid, dgid;
	uint32_t flow_label;
	uint8_t hop_limit, traffic_class;
};

/* The length of `datagram` does not count this header yet. */
void grh_encode(uint8_t bytes[GRH_SIZE], const struct grh *grh, const struct train *datagram);
/* The same on InfiniBand. */
void grh_encode_native(uint8_t bytes[GRH_SIZE], const struct grh *grh,
		       const struct train *datagram);
/* Returns false if the bytes are neither kind of header. */
MUST_USE bool grh_decode(struct grh *grh, const uint8_t bytes[GRH_SIZE]);
