/* A packet of InfiniBand's transport, native or in RoCEv2, on its way to whoever follows its kind.
 */
#pragma once

#include "explain/analysis.h"

struct ib_packet {
	enum protocol protocol;
	enum kind kind;
	const struct gid *source, *destination;
	struct roce_packet header; /* what the snap length cut off reads as 0 */
	enum roce_operation operation;
	bool whole_header;
	struct extent payload;
};

static inline bool ib_packet_is_response(const struct ib_packet *packet)
{
	return packet->operation >= ROCE_READ_RESPONSE_FIRST &&
	       packet->operation <= ROCE_ATOMIC_ACKNOWLEDGE;
}

void ib_packet_take(struct analysis *analysis, const struct dissection *dissection);

/* Gives a story of RoCE or InfiniBand its verdict. */
void ib_packet_conclude(struct analysis *analysis, struct story *story);
