/*
 * One process's share of an adapter: the root of its PDs, keys, CQs and QPs.
 *
 * The transport does no I/O, reads no clock and takes no lock. Its host lets one thread in at a
 * time, feeds it trains, runs its timers and is told of events. No callback may re-enter it.
 */
#pragma once

#include "base/object.h"
#include "base/refusal.h"
#include "base/rng.h"
#include "base/tap_points.h"
#include "base/timer.h"
#include "transport/lazy.h"
#include "transport/link.h"
#include "transport/observer.h"

struct hca;
struct qp;
struct xrc_request;
struct xrc_table;
struct subnet_tables;

/* The links that lead to a destination: one at most, unless it is a multicast group. */
struct link_set {
	struct link *const *links;
	uint32_t count;
};

/* A train that a fault rule or a capture may want. */
struct tapped_train {
	const struct train *train;
	const struct span *payload;
	const struct address *to;
	const struct gid *source; /* of one that has come from another host */
	/* The rest is of one that is to be sent. */
	struct link *link; /* NULL if nobody is there */
	uint32_t source_qpn, msn;
	bool is_copy; /* of a multicast datagram that has gone to another member */
};

struct hca_host {
	/* Fails if no node has the GID. The set is valid until the next call. */
	int (*find_links)(struct hca *hca, const struct gid *gid, uint32_t qpn,
			  struct link_set *set);
	/* Called for the first QP that attaches to a group and the last one that detaches. */
	int (*set_membership)(struct hca *hca, const struct gid *group, bool member);
	/* Whether a QP number that we no longer use is still in timewait. */
	bool (*qpn_is_held)(struct hca *hca, uint32_t qpn);
	/* Returns once no peer can still place data by this key or through this QP (one is 0). */
	void (*revoke)(struct hca *hca, uint32_t rkey, uint32_t qpn);
	/* Fails unless this process has the range mapped, with that right. For on-demand keys. */
	int (*page_in)(uint64_t address, uint64_t length, bool for_writing);
	/* Gives the id of the XRC domain, and its table, which is NULL if it cannot be mapped. */
	int (*xrc_open)(struct hca *hca, int fd, int flags, struct xrc_table **table);
	int (*xrc_ask)(struct hca *hca, const struct xrc_request *request);
	void (*xrc_unmap)(struct xrc_table *table);
	/* Only while hca_is_tapped(): in place of a link's send(), and of hca_receive() there. */
	bool (*tap_send)(struct hca *hca, const struct tapped_train *tapped);
	void (*tap_receive)(struct hca *hca, const struct tapped_train *tapped);
	/* 0, or the errno value or completion status that a rule has for this call. */
	int (*ask_failure)(struct hca *hca, enum tap_point point);
	uint64_t (*now_ns)(struct hca *hca);
	void (*start_timer)(struct hca *hca, struct timer *timer, uint64_t delay_ns);
	void (*stop_timer)(struct hca *hca, struct timer *timer);
};

/* Embedded in whatever stands for a CQ, SRQ or QP above the transport. */
struct listener {
	void (*async_event)(struct listener *listener, enum ibv_event_type type);
	void (*completion_event)(struct listener *listener); /* CQs only */
};

struct key_owner;

struct hca {
	const struct hca_host *host;
	struct published *tables;
	const struct subnet_tables *subnet; /* NULL but on InfiniBand: see subnet.h */
	struct qp **qps;		    /* by QPN index */
	/* The host may set these before the first object exists. */
	const struct observer *observer;
	struct lazy *lazy;
	const _Atomic uint64_t *tap_points;
	struct list owing_acks; /* QPs */
	struct device_info info;
	uint32_t slot;
	uint32_t last_qpn_index;
	uint32_t last_number; /* of an object that has none of its own */
	struct rng rng, qpn_rng;
	struct object_registry objects;
	struct {
		uint32_t pd, mr, mw, cq, srq, qp, ah, group;
		uint32_t device_memory_bytes;
	} count;
	struct {
		struct key_owner *owners; /* by slot */
		uint32_t used;		  /* slots that have ever been handed out */
		uint32_t first_free;	  /* KEY_SLOTS if there is none */
		uint32_t scrambler;
	} keys;
	uint64_t pinned_bytes; /* what a card would have pinned for the regions */
	struct list groups;
	struct {
		struct list domains;
		struct srq **srqs; /* by the index of their numbers; NULL until there is one */
	} xrc;
};

/* `tables` is zeroed memory. `slot` is the upper part of this process's QP numbers, and the rest
 * follows from `qpn_seed` alone. */
MUST_USE int hca_init(struct hca *hca, const struct hca_host *host, struct published *tables,
		      const struct device_info *info, uint32_t slot, uint64_t seed,
		      uint64_t qpn_seed);
/* Every object has been destroyed by now. */
void hca_finish(struct hca *hca);

/*
 * Takes a train, none of which is trusted. `payload` has `train->length` bytes. `from` is NULL if
 * no link leads back to the sender.
 */
void hca_receive(struct hca *hca, struct link *from, const struct train *train,
		 const uint8_t *payload);

/*
 * An ACK waits for a request that it can ride with. The host calls this before it looks for more
 * trains, and before it stops driving.
 */
void hca_send_owed_acks(struct hca *hca);

/* find_links() may now answer otherwise: connected QPs lose their links, or get them back. */
void hca_review_links(struct hca *hca);

/* The adapter is beyond use: every QP goes to the error state. */
void hca_fail(struct hca *hca);

/* Both leave the reason if they are true. */
#define EXCEEDS(asked, field, limits, limit)                                                       \
	((asked)->field > (limits)->limit &&                                                       \
	 refusal(true, #field " is %u, and the adapter's " #limit " is %u", (asked)->field,        \
		 (limits)->limit))
#define HCA_IS_OUT_OF(hca, kind)                                                                   \
	((hca)->count.kind >= (hca)->info.limits.max_##kind &&                                     \
	 refusal(true, "the adapter's max_" #kind " is %u, and all are in use",                    \
		 (hca)->count.kind))

/* Leaves the reason if it is true. `feature` lacks its "FEATURE_". */
#define LACKS(info, feature)                                                                       \
	(!device_has(info, FEATURE_##feature) &&                                                   \
	 refusal(true, "the adapter lacks the feature " #feature))

/* Whether any of those points is wanted, which may change at any time. */
static inline bool hca_is_tapped(const struct hca *hca, uint64_t points)
{
	return unlikely(atomic_load_explicit(hca->tap_points, memory_order_relaxed) & points);
}

/* By --check or --lazy. */
static inline bool hca_is_watched(const struct hca *hca)
{
	return unlikely((uintptr_t)hca->observer | (uintptr_t)hca->lazy);
}

/* 0, or what a fault rule makes this call fail with. It needs no lock. */
static inline int hca_failure_at(struct hca *hca, enum tap_point point)
{
	return hca_is_tapped(hca, TAP_BIT(point)) ? hca->host->ask_failure(hca, point) : 0;
}

static inline struct transport_counters *hca_counters(struct hca *hca)
{
	return &hca->tables->counters;
}
