/* What the transport needs from a way to one peer. src/link provides it. */
#pragma once

#include "base/list.h"
#include "transport/published.h"
#include "transport/span.h"

struct address;
struct link;
struct qp;

/* A piece of a write or read that the initiator carries out in the peer's memory. */
struct placement {
	bool is_write;
	bool ends_message; /* so a write's last byte must land last */
	uint32_t qpn, rkey;
	uint64_t address; /* in the peer's memory */
	uint32_t length;
};

struct train_room {
	struct train *train;
	uint8_t *payload;
};

struct link_ops {
	/* Whether a train with this much payload would be taken now. */
	bool (*has_room)(struct link *link, uint32_t length);
	/* Copies and sends a train. Without room it returns false, and calls link_resume() later.
	 */
	bool (*send)(struct link *link, const struct address *to, const struct train *train,
		     const struct span *payload);
	/*
	 * Optional, and only with a window of 0: send() without its copy, for one packet of a
	 * connected send. Unless build() gives NULLs for want of room, the caller writes the
	 * payload and then the train, up to its extension, and calls send_built().
	 */
	struct train_room (*build)(struct link *link, uint32_t length);
	void (*send_built)(struct link *link);
	/* Optional: a hint that the next train will not wait for an answer. */
	void (*expect_more)(struct link *link);
	/* The rest is only for a link with `peer_tables`. */

	/* Whether a live peer has yet to read one of the first `count` trains. */
	bool (*is_unread)(struct link *link, uint32_t count);
	/*
	 * Direct placement, in three steps. From announce() on, the peer can cancel the placement
	 * by revoking the key or QP, so a check repeated after it holds for place(). Either place()
	 * or withdraw() follows. place() returns whether every byte was moved.
	 */
	void (*announce)(struct link *link, const struct placement *placement);
	bool (*place)(struct link *link, const struct placement *placement,
		      const struct span *local);
	void (*withdraw)(struct link *link);
};

struct link {
	const struct link_ops *ops;
	uint32_t id;	       /* with `peer_tables`: never 0, and the same at both ends */
	uint32_t max_payload;  /* of a train; a multiple of every MTU */
	uint32_t sent;	       /* trains so far */
	const void *next_line; /* where the next train will be written, or NULL */
	bool may_place;
	bool stalled; /* full for so long that datagrams no longer wait for it */
	bool overflow_goes_first;
	uint32_t overflow_bytes;
	const struct published *peer_tables; /* NULL if the peer publishes none */
	struct list users;		     /* the QPs connected through it */
	struct list waiting;		     /* the QPs that have more to send on it */
	struct list overflow;		     /* datagrams: see overflow.h */
	const struct qp *turn;		     /* the one that link_resume() is running */
	/* If there is a backlog, the link joins it when a QP begins to wait. */
	struct list *backlog, in_backlog;

	/* For a link that can lose packets: see pacing.c. Another has a window of 0. */
	uint32_t window, in_flight;
	uint32_t doubted; /* timed out, but perhaps still in the peer's socket */
	uint64_t round_trip_ns, round_trip_spread_ns;
};

static inline bool link_window_is_open(const struct link *link)
{
	return link->in_flight + (link->in_flight ? link->doubted : 0) < link->window;
}

/*
 * A train may be sent in a moment. Getting its cache line from the peer takes about as long as all
 * that the program and we do until then, so the two are overlapped. `link` may be NULL.
 */
static inline void link_expect_train(const struct link *link)
{
	if (link && link->next_line)
		prefetch_for_writing(link->next_line);
}

void link_init(struct link *link, const struct link_ops *ops, uint32_t id, uint32_t max_payload);

/* Lets the overflow and waiting QPs send, each in its turn, until the link is full again. */
void link_resume(struct link *link);

/*
 * The peer has gone, and find_links() no longer gives this link. Its QPs carry on without one, and
 * so run out of retries.
 */
void link_lose(struct link *link);

/* Takes the link from its QPs and runs none of them, for an adapter that is beyond use. */
void link_forget(struct link *link);
