/*
 * Turns the requests of a send queue into trains.
 *
 * A request that fails here, and one that only acts on local keys, first waits to be the oldest.
 * That keeps completions in order, and lets those before it succeed as they would on a card.
 */
#include "transport/requester.h"

#include "transport/datagram.h"
#include "transport/pacing.h"
#include "transport/rdmap/stream.h"
#include "transport/responder.h"
#include "transport/shortcut.h"

static const struct {
	uint8_t op;	    /* enum train_op */
	uint8_t last_flags; /* for the train that ends the message */
} trains_by_opcode[] = {
	[IBV_WR_SEND] = { TRAIN_SEND, 0 },
	[IBV_WR_SEND_WITH_IMM] = { TRAIN_SEND, TRAIN_IMMEDIATE },
	[IBV_WR_SEND_WITH_INV] = { TRAIN_SEND, TRAIN_INVALIDATE },
	[IBV_WR_RDMA_WRITE] = { TRAIN_WRITE, 0 },
	[IBV_WR_RDMA_WRITE_WITH_IMM] = { TRAIN_WRITE, TRAIN_IMMEDIATE },
	[IBV_WR_RDMA_READ] = { TRAIN_READ, 0 },
	[IBV_WR_ATOMIC_CMP_AND_SWP] = { TRAIN_COMPARE_SWAP, 0 },
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = { TRAIN_FETCH_ADD, 0 },
};

void requester_init(struct qp *qp)
{
	qp->requester = (struct requester){ 0 };
	timer_init(&qp->requester.timer, completer_timer_expired);
}

void requester_stop(struct qp *qp)
{
	qp->hca->host->stop_timer(qp->hca, &qp->requester.timer);
	pacing_stop(qp);
	qp->requester.draining = false;
}

COLD void requester_fail(struct qp *qp, enum ibv_wc_status status)
{
	struct requester *requester = &qp->requester;

	send_queue_complete(qp, status);
	if (qp->type == IBV_QPT_RC) {
		qp_enter_error(qp);
		return;
	}
	qp->state = IBV_QPS_SQE;
	qp_publish(qp);
	send_queue_flush(qp);
	requester->offset = requester->placed_offset = 0;
	requester->unacked_psn = requester->next_psn;
	requester->draining = false;
}

void requester_finish_unanswered(struct qp *qp, uint32_t packets)
{
	struct requester *requester = &qp->requester;

	requester->next_psn = requester->unacked_psn = psn_add(requester->next_psn, packets);
	send_queue_complete(qp, IBV_WC_SUCCESS);
	requester->cursor = qp->sq.oldest;
}

static enum send_step fail_in_turn(struct qp *qp, enum ibv_wc_status status)
{
	if (qp->requester.cursor == qp->sq.oldest)
		requester_fail(qp, status);
	return SEND_PAUSED;
}

static enum send_step run_local(struct qp *qp, const struct send_wqe *wqe)
{
	if (qp->requester.cursor != qp->sq.oldest)
		return SEND_PAUSED;

	enum ibv_wc_status status = send_wqe_run_local(qp, wqe);

	if (status != IBV_WC_SUCCESS)
		return fail_in_turn(qp, status);
	requester_finish_unanswered(qp, 0);
	return SEND_GO_ON;
}

/* Tells the peer of the PSNs that direct placement has used, ahead of a request that follows them.
 */
static bool report_placed(struct qp *qp)
{
	struct requester *requester = &qp->requester;
	struct train train = qp_train(qp, TRAIN_PLACED,
				      psn_add(requester->next_psn, -requester->placed_packets));

	train.placed_packets = requester->placed_packets;
	if (!qp_transmit(qp, &train, &(struct span){ 0 }))
		return false;
	requester->placed_packets = 0;
	return true;
}

static void describe_remote(struct train *train, const struct send_wqe *wqe, uint32_t offset)
{
	train->remote.range = (struct remote_range){ wqe->remote.address + offset, wqe->remote.rkey,
						     wqe->length - offset };
	if (send_wqe_is_atomic(wqe)) {
		train->remote.operand = wqe->remote.operand;
		train->remote.compare = wqe->remote.compare;
	}
}

/* A train has gone that carries, or asks for, `length` bytes of the request. */
static void advance(struct qp *qp, const struct send_wqe *wqe, uint32_t psn, uint32_t length)
{
	struct requester *requester = &qp->requester;

	if (requester->cursor == qp->sq.started)
		requester_mark_started(qp, wqe);
	if (qp->link) {
		requester->link_position = qp->link->sent;
		requester_hint_at_more(qp);
	}
	if (qp->type == IBV_QPT_RC && unlikely(!requester->timer.running))
		completer_start_timer(qp);
	if (qp_is_paced(qp))
		pacing_sent(qp, psn, packets_for(length, qp->attr.path_mtu));

	requester->fetches += send_wqe_fetches(wqe);
	requester->offset += length;
	if (requester->offset < wqe->length)
		return;
	requester->offset = 0;
	requester->cursor++;
	if (qp->type == IBV_QPT_UC)
		requester_finish_unanswered(qp, 0);
}

/* Makes `train` carry the next part of a send or write. Returns false if a key forbids it. */
static bool load_train(const struct qp *qp, const struct send_wqe *wqe, struct train *train,
		       struct span *payload)
{
	uint32_t offset = qp->requester.offset, rest = wqe->length - offset;

	train->length = MIN_OF(rest, unlikely(qp->pacing.probing) ? mtu_bytes(train->mtu)
								  : qp->max_payload);
	train->flags = offset ? 0 : TRAIN_FIRST;
	if (train->length == rest) {
		train->flags |= TRAIN_LAST | trains_by_opcode[wqe->opcode].last_flags |
				(wqe->flags & IBV_SEND_SOLICITED ? TRAIN_SOLICITED : 0);
		train->immediate = wqe->immediate;
	}
	return send_wqe_map(qp, wqe, offset, train->length, payload);
}

/* Between two processes an owed ACK is part of the train. On the wire it follows in the same call.
 */
static bool transmit_with_ack(struct qp *qp, struct train *train, const struct span *payload)
{
	bool owed = responder_ack_can_ride(qp), rides = owed && !qp_is_paced(qp);

	if (rides) {
		train->flags |= TRAIN_WITH_ACK;
		train->ack_psn = qp->responder.ack_psn;
	}
	if (!qp_transmit(qp, train, payload))
		return false;
	if (rides)
		responder_ack_sent(qp);
	else if (owed)
		responder_run(qp);
	return true;
}

static enum send_step send_train(struct qp *qp, const struct send_wqe *wqe, uint32_t *budget)
{
	uint32_t offset = qp->requester.offset, length;
	struct train train =
		qp_train(qp, trains_by_opcode[wqe->opcode].op,
			 psn_add(wqe->first_psn, offset >> mtu_shift(qp->attr.path_mtu)));
	struct span payload;

	if ((send_wqe_fetches(wqe) && qp->requester.fetches >= qp->attr.max_rd_atomic) ||
	    (qp_is_paced(qp) && !pacing_may_send(qp)))
		return SEND_PAUSED;
	payload.count = 0;
	train.srq_number = wqe->srq_number;
	if (train.op != TRAIN_SEND)
		describe_remote(&train, wqe, offset);
	if (send_wqe_fetches(wqe))
		length = train.remote.range.length = read_piece_end(qp, wqe, offset) - offset;
	else if (likely(load_train(qp, wqe, &train, &payload)))
		length = train.length;
	else
		return fail_in_turn(qp, IBV_WC_LOC_PROT_ERR);
	if (qp->type == IBV_QPT_RC)
		train.flags |= TRAIN_ACK_REQUEST;

	if (!transmit_with_ack(qp, &train, &payload))
		return SEND_PAUSED;
	*budget -= MIN_OF(*budget, train.length);
	if (qp->requester.streak.is_on_link && train.op != TRAIN_SEND)
		streak_note_sent(qp);
	advance(qp, wqe, train.psn, length);
	return SEND_GO_ON;
}

/* Finds what is wrong with a request before any of it leaves. */
static enum ibv_wc_status check_request(const struct qp *qp, const struct send_wqe *wqe)
{
	struct span whole;

	if (unlikely(wqe->status != IBV_WC_SUCCESS))
		return wqe->status;
	/* A send of one train is checked as it is gathered. */
	if (!send_wqe_fetches(wqe) && wqe->length <= qp->max_payload)
		return IBV_WC_SUCCESS;
	if (send_wqe_fetches(wqe) && !qp->attr.max_rd_atomic)
		return IBV_WC_LOC_QP_OP_ERR;
	if (wqe->opcode == IBV_WR_RDMA_READ && wqe->sge_count > qp->hca->info.limits.max_sge_rd)
		return IBV_WC_LOC_QP_OP_ERR;
	if (send_wqe_is_atomic(wqe) && wqe->length != sizeof(uint64_t))
		return IBV_WC_LOC_LEN_ERR;
	whole.count = 0;
	return send_wqe_map(qp, wqe, 0, wqe->length, &whole) ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR;
}

static bool must_wait_for_answers(const struct qp *qp, const struct send_wqe *wqe)
{
	const struct requester *requester = &qp->requester;

	if (requester->fetches && (wqe->flags & IBV_SEND_FENCE))
		return true;
	return psn_distance(requester->unacked_psn, requester->next_psn) + wqe->packets >= PSN_HALF;
}

/* One process at a time responds to an XRC QP, so turning to another waits for every answer. */
static bool turn_to_srq(struct qp *qp, uint32_t srq_number)
{
	struct requester *requester = &qp->requester;

	if (qpn_slot(srq_number) == qpn_slot(requester->srq_number))
		return true;
	if (requester->cursor != qp->sq.oldest)
		return false;
	requester->srq_number = srq_number;
	list_remove(&qp->in_waiting);
	qp_find_link(qp);
	return true;
}

static enum send_step start_request(struct qp *qp, struct send_wqe *wqe, uint32_t *budget)
{
	struct requester *requester = &qp->requester;
	enum ibv_wc_status status = check_request(qp, wqe);

	if (unlikely(status != IBV_WC_SUCCESS))
		return fail_in_turn(qp, status);
	if (qp->type == IBV_QPT_UD)
		return datagram_send(qp, wqe);
	if (unlikely(send_wqe_is_local(wqe)))
		return run_local(qp, wqe);
	if (unlikely(wqe->srq_number) && !turn_to_srq(qp, wqe->srq_number))
		return SEND_PAUSED;

	wqe->first_psn = requester->next_psn;
	wqe->packets = packets_for(wqe->length, qp->attr.path_mtu);
	if (unlikely(must_wait_for_answers(qp, wqe)))
		return SEND_PAUSED;
	if ((wqe->opcode == IBV_WR_RDMA_WRITE || wqe->opcode == IBV_WR_RDMA_READ) &&
	    placement_try(qp, wqe)) {
		*budget -= MIN_OF(*budget, wqe->length);
		return SEND_GO_ON;
	}
	if (unlikely(requester->placed_packets) && !report_placed(qp))
		return SEND_PAUSED;
	return send_train(qp, wqe, budget);
}

static void check_drained(struct qp *qp)
{
	struct requester *requester = &qp->requester;

	if (qp->sq.oldest != qp->sq.started || requester->placed_offset)
		return;
	requester->draining = false;
	if (requester->notify_drained)
		qp_raise(qp, IBV_EVENT_SQ_DRAINED);
}

static __attribute__((noinline)) void run(struct qp *qp, uint32_t budget)
{
	struct requester *requester = &qp->requester;
	enum send_step step = SEND_GO_ON;

	if (unlikely(qp->stream)) {
		stream_transmit(qp->stream);
		return;
	}
	if (unlikely(!qp_can_send(qp) || requester->in_rnr_wait))
		return;
	/* Coming back from SQE, what was posted meanwhile has been flushed. */
	if (qp->type != IBV_QPT_RC)
		requester->cursor = qp->sq.oldest;

	while (step == SEND_GO_ON && requester->cursor != qp->sq.released) {
		struct send_wqe *wqe = send_queue_at(&qp->sq, requester->cursor);

		if (unlikely(!budget && qp->link)) {
			qp_wait_for(qp, qp->link);
			break;
		}
		if (requester->cursor != qp->sq.started)
			step = send_train(qp, wqe, &budget);
		else if (likely(qp->state == IBV_QPS_RTS) || requester->placed_offset)
			step = start_request(qp, wqe, &budget);
		else
			break;
	}
	if (unlikely(requester->draining))
		check_drained(qp);
}

void requester_run(struct qp *qp)
{
	uint32_t budget = QP_TURN_BYTES;

	if (!shortcut_send(qp, &budget))
		run(qp, budget);
}
