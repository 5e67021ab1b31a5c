/*
 * The MAD send layer.
 *
 * A message that wants an answer is sent again at a fixed interval until it is cancelled or its
 * retries run out. The host completes each transmission whenever it likes, and the send ends only
 * when it has completed them all: that may be long after the send stopped mattering. So nothing
 * waits for an end, and whoever hears of one must ask whether it still cares.
 */
#pragma once

#include "cm/core.h"
#include "cm/path.h"

/* The two ends of an exchange. */
struct mad_peer {
	struct gid local, remote;
	struct cm_local_route route;
};

static inline struct mad_peer mad_peer_at(const struct cm_path *path)
{
	return (struct mad_peer){ path->sgid, path->dgid, { path->dlid, path->pkey, path->sl } };
}

struct mad_request {
	struct cm_adapter *adapter;
	uint64_t owner;
	uint64_t interval_ns;
	uint8_t retries;
	struct object *sender; /* held until the send has ended */
	/* Its retries ran out, or it was cancelled with a transmission under way. Then it is freed.
	 */
	void (*complete)(struct object *sender, const struct mad_send *send);
};

struct mad_send {
	struct mad_request request; /* its `retries` counts down */
	struct ref sender;
	struct timer timer; /* runs until it is cancelled or its retries run out */
	enum cm_mad_kind kind;
	uint8_t under_way; /* transmissions that the host has yet to complete */
	struct cm_packet packet;
};

/* For a message that has no timer. It takes no memory, so it cannot fail. */
void mad_send_once(struct cm_adapter *adapter, const struct mad_peer *peer,
		   const struct cm_mad *mad, uint64_t owner);

/* Fails with -ENOMEM, having sent nothing. Never completes inside this call. */
MUST_USE int mad_send_start(const struct mad_request *request, const struct mad_peer *peer,
			    const struct cm_mad *mad, struct mad_send **send);

/* Waits this long from now, and between all remaining retries. */
void mad_send_set_interval(struct mad_send *send, uint64_t interval_ns);

/* Stops the retries and gives up the pointer. Never completes inside this call. */
void mad_send_cancel(struct mad_send *send);
