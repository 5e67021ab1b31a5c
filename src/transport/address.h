/* Address vectors and handles. */
#pragma once

#include "transport/grh.h"
#include "transport/memory.h"

struct address {
	struct gid dgid;
	uint32_t flow_label;
	uint8_t sgid_index, hop_limit, traffic_class;
	/* On InfiniBand, where the fields above count only with a GRH. */
	uint8_t sl, path_bits;
	bool has_grh;
	uint16_t dlid;
};

/* Checks what a program gave. Fails with -ENETUNREACH if the fabric has no such destination. */
MUST_USE int address_from_attr(struct hca *hca, const struct ibv_ah_attr *attr,
			       struct address *address);

/* Fails if descriptors or memory are lacking for a link to that QP. One that is absent is no error.
 */
MUST_USE int address_prepare_link(struct hca *hca, const struct address *address, uint32_t qpn);

struct ah {
	struct object object;
	struct ref in_pd;
	struct address address;
};

MUST_USE int ah_create(struct pd *pd, const struct ibv_ah_attr *attr, struct ah **ah);
void ah_destroy(struct ah *ah);

/* The address that answers a datagram. Fails with -ENOENT if it was not sent to one of our GIDs. */
MUST_USE int address_of_sender(const struct device_info *info, const struct grh *grh,
			       struct ibv_ah_attr *attr);
