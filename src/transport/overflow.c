#include "transport/overflow.h"

#include <stdlib.h>

#include "transport/address.h"

struct kept_datagram {
	struct list in_link;
	struct address to;
	struct train train;
	uint8_t payload[];
};

static size_t size_to_keep(const struct train *train)
{
	return sizeof(struct kept_datagram) + train->length;
}

static void release(struct link *link, struct kept_datagram *kept)
{
	link->overflow_bytes -= size_to_keep(&kept->train);
	list_remove(&kept->in_link);
	free(kept);
}

bool overflow_drain(struct link *link)
{
	list_for_each_safe(kept, &link->overflow, struct kept_datagram, in_link) {
		struct span payload;

		payload.count = 0;
		span_append(&payload, kept->payload, kept->train.length);
		if (!link->ops->send(link, &kept->to, &kept->train, &payload))
			return false;
		release(link, kept);
	}
	return true;
}

bool overflow_send(struct link *link, const struct address *to, const struct train *train,
		   const struct span *payload)
{
	if (overflow_drain(link) && link->ops->send(link, to, train, payload))
		return true;

	/* Only a ring says when it has room again. */
	bool may_keep = link->peer_tables && !link->stalled &&
			link->overflow_bytes + size_to_keep(train) <= OVERFLOW_BYTES;
	struct kept_datagram *kept = may_keep ? malloc(size_to_keep(train)) : NULL;

	if (!kept)
		return false;
	kept->to = *to;
	kept->train = *train;
	span_gather(payload, kept->payload);
	list_append(&link->overflow, &kept->in_link);
	link->overflow_bytes += size_to_keep(train);
	return true;
}

uint32_t overflow_discard(struct link *link)
{
	uint32_t count = 0;

	list_for_each_safe(kept, &link->overflow, struct kept_datagram, in_link) {
		release(link, kept);
		count++;
	}
	return count;
}
