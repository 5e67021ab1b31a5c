/*
 * A queue pair. Its requester sends what is posted (requester.c, placement.c, streak.c,
 * datagram.c), its completer matches what comes back (completer.c), and its responder serves the
 * peer (responder.c, response.c). shortcut.c does the commonest case of all three, and qp_modify.c
 * has the state machine. An iWARP QP has rdmap/stream.h in their place.
 */
#pragma once

#include "transport/cq.h"
#include "transport/recv_queue.h"
#include "transport/send_queue.h"
#include "transport/streak.h"

struct requester {
	uint32_t cursor;	 /* the request to transmit next; it goes back to retry */
	uint32_t offset;	 /* how much of that one has gone */
	uint32_t next_psn;	 /* the first that no request has been given */
	uint32_t unacked_psn;	 /* the first that has not been acknowledged */
	uint32_t placed_packets; /* PSNs used up by direct placement, unknown to the peer so far */
	uint32_t placed_offset;	 /* how much of the oldest request has been placed directly */
	uint32_t link_position;	 /* link->sent after our latest request */
	uint32_t srq_number;	 /* XRC: of an SRQ in the process that the link leads to, or 0 */
	struct streak streak;
	uint8_t fetches; /* read and atomic trains before the cursor that await their answer */
	uint8_t retries, rnr_retries; /* used since the last progress */
	bool went_back;		      /* and no progress since, so a further gap is no news */
	bool has_placed;	      /* so the two ends were given the same PSN */
	bool in_rnr_wait;
	bool moved; /* there was progress during this period of the timer */
	bool draining, notify_drained;
	bool has_several_peers; /* UD: not all of its requests have been for one process */
	uint32_t surveyed;	/* UD: the first request that has not been looked at for that */
	uint64_t sole_peer;	/* UD: a digest of where the others went, or 0 */
	struct timer timer;
};

/* See pacing.c. */
struct pacing {
	uint32_t sent_psn;  /* follows the last train; it goes back with the cursor */
	uint32_t fresh_psn; /* the first that has never been sent */
	uint32_t timed_psn;
	uint64_t timed_since_ns; /* 0 while no round trip is being measured */
	uint32_t share;		 /* of the link's window */
	uint8_t backoff;
	bool probing;
	bool moved; /* there was progress during this period of the timer */
	struct timer timer;
};

/* A read or atomic that has been accepted. It is kept after it is answered, for duplicates. */
struct response {
	uint8_t op; /* enum train_op */
	bool pending, begun;
	uint32_t first_psn, packets;
	uint32_t psn;	 /* of the next packet */
	uint32_t unsent; /* packets at its end that have not gone even once */
	uint32_t msn;
	uint32_t pd; /* which XRC has for each request */
	union {
		struct remote_range rest;
		uint64_t original;
	};
};

/* What became of a request. It is small enough to be returned in a register. */
struct outcome {
	/* After a NAK the held receive request fails with this, or else the event is raised. */
	enum ibv_wc_status recv_status : 8;
	enum ibv_event_type event : 8;
	enum syndrome syndrome : 16; /* SYNDROME_ACK, SYNDROME_RNR or a NAK */
};

enum incoming { INCOMING_NOTHING, INCOMING_SEND, INCOMING_WRITE };

struct responder {
	uint32_t expected_psn;
	uint32_t msn;
	enum incoming incoming;	    /* the message that has begun and not ended */
	uint32_t received;	    /* bytes of it */
	struct remote_range target; /* what remains of a write */
	bool holds_recv;	    /* `recv` has a request that was taken off its queue */
	bool heard_peer;
	bool awaits_retry; /* a NAK has named expected_psn, so later PSNs get no other */
	bool owes_ack;
	uint8_t syndrome; /* of the ACK or NAK that is owed */
	uint32_t ack_psn;
	struct list in_owing;
	/* A fatal error takes effect once the responses before it have gone. */
	bool failing;
	struct outcome failure;
	struct recv_wqe *recv;
	struct response *responses; /* a ring of limits.max_qp_rd_atom */
	uint8_t next_response, pending_responses;
};

struct qp {
	struct object object;
	struct hca *hca;
	struct gate *gate;
	_Atomic uint32_t *published_psn; /* the gate's expected_psn, or an XRC record's */
	struct link *link;		 /* to a connected QP's peer; NULL if nobody is there */
	struct stream *stream;		 /* of an iWARP QP in RTS */
	struct cq *send_cq, *recv_cq;
	struct srq *srq;
	struct recv_queue *rq; /* the SRQ's, or own_rq */
	uint32_t qpn, pd;
	uint32_t max_message;
	uint32_t max_payload;	       /* of a train */
	uint32_t max_read;	       /* that one train asks for; a power of two */
	enum ibv_qp_type type;	       /* XRC counts as RC here */
	uint8_t service, peer_service; /* enum ibv_qp_type, as the two were created */
	enum ibv_qp_state state;
	uint32_t opcodes; /* a bit for each enum ibv_wr_opcode that it can do */
	struct send_queue sq;
	struct recv_queue own_rq;
	struct requester requester;
	struct responder responder;
	struct pacing pacing;
	struct lazy_qp lazy;
	struct address path;	 /* of a connected QP */
	struct ibv_qp_attr attr; /* as last set; the state and the PSNs live elsewhere */
	struct list in_link, in_waiting;
	uint32_t groups; /* that it is attached to */
	struct ref in_pd, on_send_cq, on_recv_cq, on_srq;
	struct listener *listener;
	struct xrc_target *target; /* of an XRC receive QP */
};

struct qp_init {
	enum ibv_qp_type type;
	struct cq *send_cq, *recv_cq;
	struct srq *srq;
	struct ibv_qp_cap cap; /* what was granted is written back */
	bool signals_all;
	struct listener *listener;
};

MUST_USE int qp_create(struct pd *pd, struct qp_init *init, struct qp **qp);
/* Fails with -EBUSY while it is attached to a multicast group. */
MUST_USE int qp_destroy(struct qp *qp);

/* For xrc_target.c: a responder that has no parent and is in no table, and its end. */
MUST_USE int qp_create_for_target(struct hca *hca, uint32_t qpn, struct gate *gate, struct qp **qp);
void qp_discard(struct qp *qp);
/* With a `domain`, which may be NULL, the number's index is free there too. */
MUST_USE int qp_choose_number(struct hca *hca, const struct xrc_table *domain, uint32_t *qpn);
/* Jumps to the state and attributes that another process has given the QP, or fails the QP. */
void qp_adopt(struct qp *qp, const struct ibv_qp_attr *attr, uint32_t mask);
/* Raises the event for each handle that this process has of an XRC receive QP. */
void xrc_qp_raise(struct qp *qp, enum ibv_event_type event);

/* The QP that has this number, or NULL. */
static inline struct qp *qp_find(const struct hca *hca, uint32_t qpn)
{
	struct qp *qp = hca->qps[qpn_index(qpn)];

	return qp && qp->qpn == qpn ? qp : NULL;
}

/* The QP that an object is, or NULL. */
struct qp *qp_of_object(struct object *object);

/* `mask` is of enum ibv_qp_attr_mask. On failure nothing changes. */
MUST_USE int qp_modify(struct qp *qp, const struct ibv_qp_attr *attr, uint32_t mask);
void qp_query(const struct qp *qp, struct ibv_qp_attr *attr);

/* Flushes both queues. Does nothing in the error state. */
void qp_enter_error(struct qp *qp);
/* Forgets all work and every attribute. */
void qp_reset(struct qp *qp);

/* Makes the gate say what the QP now accepts. */
void qp_publish(struct qp *qp);
/* When this returns, no peer places data through the QP until it is published again. */
void qp_close_gate(struct qp *qp);

/* Looks for the process that has the peer's QP number. */
struct link *qp_look_for_link(struct qp *qp);
/* The same, and takes what it finds. */
void qp_find_link(struct qp *qp);
void qp_set_link(struct qp *qp, struct link *link);

/* "RTS". */
const char *qp_state_name(enum ibv_qp_state state);

/* gate_admit() for a request that has come from the peer, of which `used` bytes are due now. */
static inline enum syndrome qp_admit(const struct qp *qp, struct remote_range range, uint32_t used,
				     uint32_t access, uint64_t *address)
{
	enum syndrome verdict = gate_admit(qp->hca->tables, qp->gate, range, access, address);

	if (likely(verdict == SYNDROME_ACK))
		return verdict;
	if (verdict == SYNDROME_NAK_ACCESS &&
	    (*address = key_page_in(qp->hca, range, used, qp->gate->pd, qp->qpn, access)))
		return SYNDROME_ACK;
	OBSERVE(qp->hca, denied, qp, range, access);
	return verdict;
}

static inline bool qp_is_iwarp(const struct qp *qp)
{
	return qp->hca->info.kind == DEVICE_IWARP;
}

static inline bool qp_is_xrc(const struct qp *qp)
{
	return qp->service != qp->type;
}

static inline bool qp_can_receive(const struct qp *qp)
{
	return qp->state >= IBV_QPS_RTR && qp->state <= IBV_QPS_SQE;
}

static inline bool qp_can_send(const struct qp *qp)
{
	return qp->state == IBV_QPS_RTS || qp->state == IBV_QPS_SQD;
}

static inline void qp_raise(struct qp *qp, enum ibv_event_type event)
{
	if (qp->target)
		xrc_qp_raise(qp, event);
	else
		qp->listener->async_event(qp->listener, event);
}

/* A QP that only responds has no timer to look for a link that it could not have at first. */
static inline bool qp_is_from_peer(struct qp *qp, const struct link *from)
{
	if (unlikely(!qp->link) && from && from->peer_tables)
		qp_find_link(qp);
	return from && qp->link == from;
}

/* Joins the end of a link's line, to be run again in its turn. */
static inline void qp_wait_for(struct qp *qp, struct link *link)
{
	if (!list_is_linked(&qp->in_waiting))
		list_append(&link->waiting, &qp->in_waiting);
	if (link->backlog && !list_is_linked(&link->in_backlog))
		list_append(link->backlog, &link->in_backlog);
}

/* The start of a train to a connected QP's peer. */
static inline struct train qp_train(const struct qp *qp, enum train_op op, uint32_t psn)
{
	return (struct train){ .op = op,
			       .flags = TRAIN_ONLY,
			       .service = qp->peer_service,
			       .mtu = qp->attr.path_mtu,
			       .dest_qpn = qp->attr.dest_qp_num,
			       .psn = psn };
}

/* The most that one QP moves before it lets other QPs and threads have a turn. */
enum { QP_TURN_BYTES = 512 * 1024 };

/* qp_transmit() by way of the tap. */
bool qp_transmit_tapped(struct qp *qp, const struct train *train, const struct span *payload);

static inline bool qp_transmit_unmetered(struct qp *qp, const struct train *train,
					 const struct span *payload)
{
	if (hca_is_tapped(qp->hca, TAP_TRAFFIC))
		return qp_transmit_tapped(qp, train, payload);
	if (unlikely(!qp->link)) {
		hca_counters(qp->hca)->dropped_undeliverable++;
		return true;
	}
	if (likely(qp->link->ops->send(qp->link, &qp->path, train, payload)))
		return true;
	qp_wait_for(qp, qp->link);
	return false;
}

/* Returns false, and waits for the link, if it has no room. With no link the train is lost. */
static inline bool qp_transmit(struct qp *qp, const struct train *train, const struct span *payload)
{
	if (!qp_transmit_unmetered(qp, train, payload))
		return false;
	if (qp->hca->subnet)
		meter_train(qp->hca, &qp->path, train);
	return true;
}
