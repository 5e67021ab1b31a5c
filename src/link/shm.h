/* The shared-memory link: one process's port on its fabric. One thread at a time uses it. */
#pragma once

#include <linux/futex.h>

#include "link/shm_layout.h"
#include "transport/hca.h"

struct shm_port {
	struct list peers;
	struct hca *hca;
	struct segment *segment;
	struct bell *bell;
	int doorbell;
	uint32_t one_sided_taken; /* trains that asked for no receive request */
	struct timer stall_timer;
	uint64_t cookie;
	/* Leads the kernel to the segment's `life`. */
	struct robust_list_head robust_head;
	struct robust_list robust_entry;
};

/* What a peer needs to reach a process. */
struct shm_access {
	int segment, bell, doorbell;
};

/* The caller passes `access` on and closes its segment and bell. The port keeps the doorbell. */
MUST_USE int shm_port_open(struct shm_port *port, struct hca *hca, struct shm_access *access);
/* It has no peers. */
void shm_port_close(struct shm_port *port);
/* In a forked child: cuts the port off from everybody, and leaves it safe to use. */
void shm_port_disown(struct shm_port *port);

/* Called by a thread that lasts as long as the process. Until then no peer places data here. */
void shm_port_come_alive(struct shm_port *port);

/* The caller keeps the descriptors, except that on success the port has taken the doorbell. */
MUST_USE int shm_add_peer(struct shm_port *port, uint32_t link_id, int rings_fd, unsigned side,
			  bool is_self, const struct shm_access *peer);
/* NULL for a peer that is unknown or has gone. */
struct link *shm_find_link(const struct shm_port *port, uint32_t link_id);
/* Only takes note, so the transport may be in the midst of a call. */
void shm_mark_gone(struct shm_port *port, uint32_t link_id);
/* Takes the last trains of the peers that have gone, and lets go of them. */
void shm_reap(struct shm_port *port);

/* Takes some trains from each peer, and lets waiting QPs send. Returns whether anything moved. */
bool shm_progress(struct shm_port *port);
bool shm_has_arrivals(const struct shm_port *port);
/* Whether shm_progress() has something to send, for which no peer will call. */
bool shm_can_resume(const struct shm_port *port);

/* Says how senders are to call us. A train sent before it is seen by the next shm_progress(). */
void shm_set_attention(struct shm_port *port, enum attention attention);

static inline enum attention shm_attention(const struct shm_port *port)
{
	return atomic_load_explicit(&port->segment->attention, memory_order_relaxed) &
	       ATTENTION_MASK;
}

/*
 * Calls the peers that are said to poll but have left a one-sided request unread since the last
 * time. A program that waits for one by watching its memory has stopped polling without notice.
 */
void shm_nudge(struct shm_port *port);

/* As the process ends. Those that find no room within half a second are counted as lost. */
void shm_send_kept_datagrams(struct shm_port *port);

/* Returns once no peer can still place data by this key or through this QP. */
void shm_revoke(struct shm_port *port, uint32_t rkey, uint32_t qpn);
