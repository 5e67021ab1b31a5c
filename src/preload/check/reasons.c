#include "preload/check/reasons.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "preload/check/say.h"
#include "transport/requester.h"

/* Who uses a key, and for what. */
struct use {
	const struct published *tables;
	const char *key_name, *noun;
	uint32_t pd, qpn, access;
};

/* Returns true, for the callers that are asked whether there is a reason. */
PRINTF_LIKE(2) static bool because(struct reason *reason, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason->text, sizeof reason->text, format, arguments);
	va_end(arguments);
	return true;
}

static uint32_t access_of(const struct send_wqe *wqe)
{
	if (send_wqe_is_atomic(wqe))
		return IBV_ACCESS_REMOTE_ATOMIC;
	if (wqe->opcode == IBV_WR_RDMA_READ)
		return IBV_ACCESS_REMOTE_READ;
	return wqe->opcode == IBV_WR_RDMA_WRITE || wqe->opcode == IBV_WR_RDMA_WRITE_WITH_IMM
		       ? IBV_ACCESS_REMOTE_WRITE
		       : 0;
}

const char *reason_noun_of_access(uint32_t access)
{
	return access == IBV_ACCESS_REMOTE_ATOMIC  ? "atomic"
	       : access == IBV_ACCESS_REMOTE_READ  ? "read"
	       : access == IBV_ACCESS_REMOTE_WRITE ? "write"
						   : "send";
}

const char *reason_noun(const struct send_wqe *wqe)
{
	if (send_wqe_is_local(wqe))
		return wqe->opcode == IBV_WR_BIND_MW ? "bind" : "invalidation";
	return reason_noun_of_access(access_of(wqe));
}

static const char *access_name(uint32_t access)
{
	return access & IBV_ACCESS_REMOTE_ATOMIC  ? "IBV_ACCESS_REMOTE_ATOMIC"
	       : access & IBV_ACCESS_REMOTE_READ  ? "IBV_ACCESS_REMOTE_READ"
	       : access & IBV_ACCESS_REMOTE_WRITE ? "IBV_ACCESS_REMOTE_WRITE"
						  : "IBV_ACCESS_LOCAL_WRITE";
}

static bool explain_bounds(struct reason *reason, const struct use *use,
			   const struct key_entry *entry, struct remote_range range)
{
	uint64_t into = range.address - entry->iova;
	bool before = range.address < entry->iova, after = !before && into >= entry->length;
	uint64_t distance = before  ? entry->iova - range.address
			    : after ? into - entry->length
				    : into + range.length - entry->length;

	if (after && !distance)
		return because(reason,
			       "%s 0x%x covers %" PRIu64 " bytes; the %s starts just past it",
			       use->key_name, range.rkey, entry->length, use->noun);
	return because(reason,
		       "%s 0x%x covers %" PRIu64 " bytes; the %s %s %" PRIu64 " byte%s %s it",
		       use->key_name, range.rkey, entry->length, use->noun,
		       before || after ? "starts" : "ends", distance, plural(distance),
		       before ? "before" : "past");
}

static bool explain_key(struct reason *reason, const struct use *use, struct remote_range range)
{
	const struct key_entry *entry = &use->tables->keys[key_slot(use->tables, range.rkey)];
	uint32_t lacking = use->access & ~entry->access;
	const char *name = use->key_name;

	if (!range.length || key_translate(use->tables, range, use->pd, use->qpn, use->access))
		return false;
	if (!range.rkey || entry->key != range.rkey)
		return because(reason,
			       "%s 0x%x is not valid: it was never given out, or has been "
			       "deregistered or invalidated",
			       name, range.rkey);
	if (entry->pd != use->pd)
		return because(reason, "%s 0x%x belongs to PD %u, and the QP to PD %u", name,
			       range.rkey, entry->pd, use->pd);
	if (lacking & ACCESS_LOCAL)
		return because(reason, "0x%x is a window's rkey, and no lkey", range.rkey);
	if (lacking)
		return because(reason, "%s 0x%x was registered without %s", name, range.rkey,
			       access_name(lacking));
	if (entry->qpn && entry->qpn != use->qpn)
		return because(reason, "%s 0x%x is a window that is bound to QP 0x%06x", name,
			       range.rkey, entry->qpn);
	return explain_bounds(reason, use, entry, range);
}

static void explain_list(struct reason *reason, const struct use *use, const struct ibv_sge *sges,
			 uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		if (explain_key(
			    reason, use,
			    (struct remote_range){ sges[i].addr, sges[i].lkey, sges[i].length }))
			return;
	because(reason, "one of its lkeys was not valid at the time");
}

bool reason_for_denial(struct reason *reason, const struct published *tables,
		       const struct gate *gate, struct remote_range range, uint32_t access)
{
	if (!(gate->access & access))
		return because(reason, "the target QP 0x%06x has no %s in its qp_access_flags",
			       gate->qpn, access_name(access));
	return explain_key(reason,
			   &(struct use){ tables, "rkey", reason_noun_of_access(access), gate->pd,
					  gate->qpn, access },
			   range);
}

/* On shared memory we can see for ourselves. Another host sends only a code. */
static void explain_remote(struct reason *reason, const struct qp *qp, const struct send_wqe *wqe,
			   enum ibv_wc_status status)
{
	const struct gate *gate = placement_peer_gate(qp);
	struct remote_range range = { wqe->remote.address, wqe->remote.rkey, wqe->length };
	uint32_t access = access_of(wqe);

	if (gate && access && reason_for_denial(reason, qp->link->peer_tables, gate, range, access))
		return;
	if (status == IBV_WC_REM_OP_ERR)
		because(reason, "the peer's receive has an lkey that does not let it be filled");
	else if (status == IBV_WC_REM_ACCESS_ERR && access)
		because(reason, "the peer's rkey 0x%x does not allow it at 0x%" PRIx64, range.rkey,
			range.address);
	else if (status == IBV_WC_REM_ACCESS_ERR)
		because(reason, "the peer has no type 2 window 0x%x to invalidate", wqe->immediate);
	else if (!access)
		because(reason, "it is longer than the receive that the peer posted");
	else if (send_wqe_is_atomic(wqe) && range.address % sizeof(uint64_t))
		because(reason, "the address 0x%" PRIx64 " is not a multiple of 8", range.address);
	else if (gate && send_wqe_fetches(wqe))
		because(reason, "our max_rd_atomic is %u, and the peer's max_dest_rd_atomic %u",
			qp->attr.max_rd_atomic, gate->max_dest_rd_atomic);
	else
		because(reason,
			"the peer's QP lacks %s, or its max_dest_rd_atomic or path MTU does not "
			"match ours",
			access_name(access));
}

static void explain_silence(struct reason *reason, const struct qp *qp)
{
	uint32_t peer = qp->attr.dest_qp_num;
	const struct gate *gate = qp->link && qp->link->peer_tables
					  ? &qp->link->peer_tables->gates[qpn_index(peer)]
					  : NULL;

	if (!qp->link)
		because(reason,
			"QP 0x%06x cannot be reached: its process has gone, the address is wrong "
			"or a cable is out",
			peer);
	else if (gate && (!gate->exists || gate->qpn != peer))
		because(reason, "the peer has no QP 0x%06x, or has destroyed it", peer);
	else if (gate && (gate->state < IBV_QPS_RTR || gate->state == IBV_QPS_ERR))
		because(reason, "the peer's QP 0x%06x is in %s, where it answers nothing", peer,
			qp_state_name(gate->state));
	else if (gate && gate->peer_qpn != qp->qpn)
		because(reason, "the peer's QP 0x%06x is connected to QP 0x%06x, not to ours", peer,
			gate->peer_qpn);
	else if (gate && gate->expected_psn != qp->requester.unacked_psn &&
		 !qp->requester.placed_packets)
		because(reason, "we are at PSN 0x%06x, and the peer's QP 0x%06x expects 0x%06x",
			qp->requester.unacked_psn, peer, gate->expected_psn);
	else
		because(reason, "QP 0x%06x did not answer, with timeout %u and retry_cnt %u", peer,
			qp->attr.timeout, qp->attr.retry_cnt);
}

static void explain_other(struct reason *reason, const struct send_wqe *wqe,
			  enum ibv_wc_status status)
{
	char left[REFUSAL_SIZE];

	if (refusal_take(left))
		because(reason, "%s", left);
	else if (wqe->opcode == IBV_WR_LOCAL_INV)
		because(reason, "0x%x is the key of no type 2 window in this PD", wqe->immediate);
	else
		because(reason, "%s", ibv_wc_status_str(status));
}

void reason_for_send(struct reason *reason, const struct qp *qp, const struct send_wqe *wqe,
		     enum ibv_wc_status status)
{
	uint32_t access = ACCESS_LOCAL | (send_wqe_fetches(wqe) ? IBV_ACCESS_LOCAL_WRITE : 0);

	switch (status) {
	case IBV_WC_LOC_PROT_ERR:
		explain_list(reason,
			     &(struct use){ qp->hca->tables, "lkey", "buffer", qp->pd, 0, access },
			     wqe->sges, wqe->sge_count);
		break;
	case IBV_WC_LOC_LEN_ERR:
		if (send_wqe_is_atomic(wqe))
			because(reason, "an atomic needs a buffer of 8 bytes");
		else
			because(reason, "a message on this QP has %u bytes at most",
				qp->max_message);
		break;
	case IBV_WC_LOC_QP_OP_ERR:
		because(reason,
			qp->attr.max_rd_atomic
				? "it has more scatter entries than the adapter's max_sge_rd"
				: "max_rd_atomic (rdma_cm's initiator_depth) is 0");
		break;
	case IBV_WC_REM_ACCESS_ERR:
	case IBV_WC_REM_INV_REQ_ERR:
	case IBV_WC_REM_OP_ERR:
		explain_remote(reason, qp, wqe, status);
		break;
	case IBV_WC_RETRY_EXC_ERR:
		explain_silence(reason, qp);
		break;
	case IBV_WC_RNR_RETRY_EXC_ERR:
		because(reason, "the peer's QP 0x%06x had no receive posted, and rnr_retry is %u",
			qp->attr.dest_qp_num, qp->attr.rnr_retry);
		break;
	default:
		explain_other(reason, wqe, status);
	}
}

void reason_for_receive(struct reason *reason, const struct qp *qp, const struct recv_wqe *wqe,
			enum ibv_wc_status status)
{
	char left[REFUSAL_SIZE];

	if (status == IBV_WC_LOC_PROT_ERR)
		explain_list(reason,
			     &(struct use){ qp->hca->tables, "lkey", "buffer", qp->rq->pd, 0,
					    ACCESS_LOCAL | IBV_ACCESS_LOCAL_WRITE },
			     wqe->sges, wqe->sge_count);
	else if (status == IBV_WC_LOC_LEN_ERR)
		because(reason, "%s%s", refusal_take(left) ? left : "the message is longer",
			qp->type == IBV_QPT_UD ? ", with the 40 that come before every datagram"
					       : "");
	else if (status == IBV_WC_LOC_ACCESS_ERR)
		because(reason, "the write with immediate data that took it was refused");
	else
		because(reason, "%s", ibv_wc_status_str(status));
}
