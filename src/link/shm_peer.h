/* One peer of a shared-memory port. Private to the link. */
#pragma once

#include "link/bulk_copy.h"
#include "link/shm.h"

struct shm_peer {
	struct link link;
	struct list in_port;
	struct ring *in, *out;
	const struct segment *segment;
	uint32_t taken; /* trains from `in` */

	/* Of `out`. The reader's count is fetched only when the last one seen leaves no room. */
	uint32_t known_taken;
	uint32_t data_end;	     /* runs freely, like the counts */
	uint32_t next_payload;	     /* for the slot that is being filled */
	bool full;		     /* a train has been refused since `known_taken` changed */
	uint32_t called;	     /* the peer's attention when we last called it */
	uint32_t one_sided, overdue; /* `link.sent` after the last one-sided request, and earlier */
	uint32_t nudged;
	uint32_t placements;
	uint8_t stalled_periods;
	struct bulk_copier copier;

	bool gone;
	int doorbell;
	pid_t pid;
	struct bell *bell;
	struct ring_pair *rings;
	struct shm_port *port;
	uint32_t data_starts[RING_SLOTS]; /* `data_end` before each train in `out` */
};

static inline struct shm_peer *shm_peer_of(struct link *link)
{
	return container_of(link, struct shm_peer, link);
}

extern const struct link_ops shm_link_ops;

/* Takes a turn's worth of trains. Returns whether there were any. */
bool shm_receive(struct shm_peer *peer);
void shm_check_stalls(struct timer *timer);
void shm_drop_kept_datagrams(struct shm_peer *peer);

/* Finds out whether the system lets us place data in the peer's memory. */
void shm_probe_placement(struct shm_peer *peer);
void shm_announce(struct link *link, const struct placement *placement);
bool shm_place(struct link *link, const struct placement *placement, const struct span *local);
void shm_withdraw(struct link *link);
