#include "transport/shortcut.h"

#include "transport/pacing.h"
#include "transport/receive.h"
#include "transport/requester.h"
#include "transport/responder.h"

/* Where the first `length` bytes of an entry are, or NULL. An on-demand key gives NULL. */
static inline uint8_t *map_entry(const struct hca *hca, uint32_t pd, const struct ibv_sge *sge,
				 uint32_t length, uint32_t access)
{
	const struct remote_range range = { sge->addr, sge->lkey, length };

	return (uint8_t *)(uintptr_t)key_translate(hca->tables, range, pd, 0,
						   access | ACCESS_LOCAL);
}

static inline bool may_send(const struct qp *qp)
{
	const struct requester *requester = &qp->requester;

	return qp->link && qp->link->ops->build && qp->service == IBV_QPT_RC &&
	       qp->state == IBV_QPS_RTS && requester->cursor == qp->sq.started &&
	       !requester->in_rnr_wait && !requester->placed_packets &&
	       psn_distance(requester->unacked_psn, requester->next_psn) + 1 < PSN_HALF &&
	       !hca_is_watched(qp->hca) && !hca_is_tapped(qp->hca, TAP_TRAFFIC);
}

static inline const uint8_t *payload_of(const struct qp *qp, const struct send_wqe *wqe)
{
	if (wqe->length > mtu_bytes(qp->attr.path_mtu) || wqe->status != IBV_WC_SUCCESS ||
	    wqe->flags & (IBV_SEND_FENCE | IBV_SEND_SOLICITED))
		return NULL;
	if (wqe->flags & IBV_SEND_INLINE)
		return (const uint8_t *)wqe->sges;
	return wqe->sge_count == 1 ? map_entry(qp->hca, qp->pd, wqe->sges, wqe->length, 0) : NULL;
}

static inline bool send_next(struct qp *qp, uint32_t *budget)
{
	struct requester *requester = &qp->requester;
	struct send_wqe *wqe = send_queue_at(&qp->sq, requester->cursor);
	const uint8_t *payload =
		wqe->opcode == IBV_WR_SEND && may_send(qp) ? payload_of(qp, wqe) : NULL;

	if (!payload)
		return false;

	const struct train_room room = qp->link->ops->build(qp->link, wqe->length);
	struct train *train = room.train;

	if (!train)
		return false;

	const bool with_ack = responder_ack_can_ride(qp);

	copy_bytes(room.payload, payload, wqe->length);
	train->op = TRAIN_SEND;
	train->flags = TRAIN_ONLY | TRAIN_ACK_REQUEST | (with_ack ? TRAIN_WITH_ACK : 0);
	train->service = IBV_QPT_RC;
	train->mtu = qp->attr.path_mtu;
	train->dest_qpn = qp->attr.dest_qp_num;
	train->psn = requester->next_psn;
	train->length = wqe->length;
	train->immediate = wqe->immediate;
	train->ack_psn = with_ack ? qp->responder.ack_psn : 0;
	qp->link->ops->send_built(qp->link);

	if (with_ack)
		responder_ack_sent(qp);
	wqe->first_psn = requester->next_psn;
	wqe->packets = 1;
	requester_mark_started(qp, wqe);
	requester_hint_at_more(qp);
	requester->cursor++;
	*budget -= MIN_OF(*budget, wqe->length);
	requester->link_position = qp->link->sent;
	if (unlikely(!requester->timer.running))
		completer_start_timer(qp);
	if (qp->hca->subnet)
		meter_send(qp->hca, &qp->path, wqe->length, with_ack);
	return true;
}

bool shortcut_send(struct qp *qp, uint32_t *budget)
{
	while (qp->requester.cursor != qp->sq.released && *budget && send_next(qp, budget))
		if (qp->requester.cursor == qp->sq.released)
			return true;
	return false;
}

bool shortcut_receive(struct qp *qp, const struct train *train, const uint8_t *payload)
{
	struct responder *responder = &qp->responder;

	if (train->op != TRAIN_SEND ||
	    (train->flags & (TRAIN_ONLY | TRAIN_INVALIDATE)) != TRAIN_ONLY ||
	    train->psn != responder->expected_psn || train->mtu != qp->attr.path_mtu ||
	    responder->incoming != INCOMING_NOTHING || responder->holds_recv ||
	    !responder->heard_peer || responder->failing || !qp_can_receive(qp) || !qp->rq->count ||
	    hca_is_watched(qp->hca))
		return false;

	const struct recv_wqe *wqe = recv_queue_at(qp->rq, 0);
	uint8_t *memory = wqe->sge_count && wqe->sges->length >= train->length
				  ? map_entry(qp->hca, qp->rq->pd, wqe->sges, train->length,
					      IBV_ACCESS_LOCAL_WRITE)
				  : NULL;

	if (!memory)
		return false;
	copy_bytes(memory, payload, train->length);
	receive_complete(qp, receive_take(qp), train, train->length);
	responder->received = train->length;
	responder->awaits_retry = false;
	responder_advance(qp, train, packets_for(train->length, train->mtu));
	responder_owe(qp, SYNDROME_ACK_NO_CREDITS, psn_previous(responder->expected_psn));
	return true;
}

uint32_t shortcut_acknowledge(struct qp *qp, uint32_t packets)
{
	struct requester *requester = &qp->requester;
	struct transport_counters *counters = hca_counters(qp->hca);
	uint32_t count = 0;
	uint64_t bytes = 0;

	if (requester->cursor != qp->sq.started || qp_is_paced(qp) || hca_is_watched(qp->hca))
		return 0;
	for (; count < packets; count++) {
		const struct send_wqe *wqe = send_queue_at(&qp->sq, qp->sq.oldest + count);

		if (wqe->opcode != IBV_WR_SEND || wqe->packets != 1 ||
		    wqe->flags & IBV_SEND_SIGNALED)
			break;
		bytes += wqe->length;
	}
	if (!count)
		return 0;
	qp->sq.oldest += count;
	requester->unacked_psn = psn_add(requester->unacked_psn, count);
	requester_note_progress(requester);
	counters->sent_messages += count;
	counters->sent_bytes += bytes;
	return count;
}
