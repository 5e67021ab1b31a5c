/*
 * Direct placement: the initiator carries out a write or read itself, so that the target need not
 * run. It is only a short cut. Whenever it is in doubt, or fails part way, the whole request goes
 * by the link, and the responder gives the answer.
 */
#include "transport/requester.h"

/* Leaves half of the responder's window to the request that follows. */
enum { MAX_UNREPORTED_PACKETS = PSN_HALF / 2 };

const struct gate *placement_peer_gate(const struct qp *qp)
{
	if (!qp->link || !qp->link->peer_tables)
		return NULL;

	const struct gate *gate = &qp->link->peer_tables->gates[qpn_index(qp->attr.dest_qp_num)];

	return gate->qpn == qp->attr.dest_qp_num && gate->service == qp->type &&
			       gate->peer_qpn == qp->qpn && gate->peer_link == qp->link->id
		       ? gate
		       : NULL;
}

void placement_repeat_report(struct qp *qp)
{
	const struct gate *gate = placement_peer_gate(qp);

	if (!gate || !qp->requester.has_placed)
		return;

	struct train train =
		qp_train(qp, TRAIN_PLACED, atomic_load(&gate->expected_psn) & PSN_MASK);

	/* Only placement acknowledges what the peer has not seen. */
	train.placed_packets = psn_distance(train.psn, qp->requester.unacked_psn);
	if (train.placed_packets && train.placed_packets < PSN_HALF)
		qp_transmit(qp, &train, &(struct span){ 0 });
}

/* Where the request's target starts in the peer's memory, or 0 if the responder must decide. */
static uint64_t find_target(const struct qp *qp, const struct send_wqe *wqe)
{
	const struct requester *requester = &qp->requester;
	const struct gate *gate = placement_peer_gate(qp);
	struct remote_range range = { wqe->remote.address, wqe->remote.rkey, wqe->length };
	bool reads = wqe->opcode == IBV_WR_RDMA_READ;
	uint32_t access = reads ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
	uint64_t address;

	/* The PSN matches only if the peer has dealt with everything that was sent before. */
	if (!gate || !atomic_load(&gate->open) || (reads && !gate->max_dest_rd_atomic) ||
	    gate->mtu != qp->attr.path_mtu ||
	    psn_add(atomic_load(&gate->expected_psn), requester->placed_packets) !=
		    requester->next_psn)
		return 0;
	if (gate_admit(qp->link->peer_tables, gate, range, access, &address) != SYNDROME_NAK_ACCESS)
		return address;
	/* The kernel brings in the pages of an on-demand key, or fails the call. */
	return key_translate(qp->link->peer_tables, range, gate->pd, gate->qpn,
			     access | IBV_ACCESS_ON_DEMAND);
}

static bool place_piece(struct qp *qp, const struct send_wqe *wqe, uint32_t offset, uint32_t length)
{
	struct link *link = qp->link;
	uint64_t target = find_target(qp, wqe);
	struct placement placement = { .is_write = wqe->opcode == IBV_WR_RDMA_WRITE,
				       .ends_message = offset + length == wqe->length,
				       .qpn = qp->attr.dest_qp_num,
				       .rkey = wqe->remote.rkey,
				       .address = target + offset,
				       .length = length };
	struct span local;

	local.count = 0;
	if (!target || !send_wqe_map(qp, wqe, offset, length, &local))
		return false;
	link->ops->announce(link, &placement);
	if (find_target(qp, wqe) == target)
		return link->ops->place(link, &placement, &local);
	link->ops->withdraw(link);
	return false;
}

bool placement_try(struct qp *qp, const struct send_wqe *wqe)
{
	struct requester *requester = &qp->requester;
	uint32_t offset = requester->placed_offset;
	uint32_t length = MIN_OF(wqe->length - offset, QP_TURN_BYTES);

	requester->placed_offset = 0;
	if (!qp->link || !qp->link->may_place || hca_is_tapped(qp->hca, TAP_TRAFFIC) ||
	    (!offset && streak_takes_link(qp, wqe)) || requester->cursor != qp->sq.oldest ||
	    requester->placed_packets + wqe->packets > MAX_UNREPORTED_PACKETS ||
	    !place_piece(qp, wqe, offset, length))
		return false;

	if (offset + length < wqe->length) {
		requester->placed_offset = offset + length;
		return true;
	}
	hca_counters(qp->hca)->directly_placed_bytes += wqe->length;
	if (qp->hca->subnet)
		meter_placement(qp->hca, &qp->path, wqe->opcode == IBV_WR_RDMA_WRITE, wqe->length,
				wqe->packets);
	streak_note_placed(qp, wqe);
	requester->placed_packets += wqe->packets;
	requester->has_placed = true;
	requester_finish_unanswered(qp, wqe->packets);
	return true;
}
