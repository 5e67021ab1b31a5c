/*
 * Send buffers that change while the adapter has them.
 *
 * A buffer is compared when its request completes, or under --lazy when it is read. But a request
 * may be complete before its post has returned, so a signalled message is also compared when the
 * posting thread next polls. Once the peer has spoken, a change proves nothing: its answer may have
 * landed in that very buffer, or have told the program that the request has arrived.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "link/shm_layout.h"
#include "preload/check/check.h"
#include "transport/rdmap/stream.h"
#include "wire/crc32c.h"

enum { MOST_FRESH = 16 };

struct fingerprint {
	uint32_t crc;
	uint32_t heard;
	bool taken;
};

/* The first signalled requests that this thread has posted since it polled. Any may be gone. */
static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
	struct fresh_request {
		const struct hca *hca;
		uint32_t qpn, place;
	} requests[MOST_FRESH];
	unsigned count;
} fresh;

static bool digest(const struct qp *qp, const struct send_wqe *wqe, uint32_t *crc)
{
	struct span memory = { 0 };

	if (wqe->status != IBV_WC_SUCCESS || (wqe->flags & IBV_SEND_INLINE) ||
	    !send_wqe_map(qp, wqe, 0, wqe->length, &memory))
		return false;
	if (!regions_are_mapped(&memory)) {
		regions_posted_in_vain(wqe->sges, wqe->sge_count);
		return false;
	}
	if (send_wqe_fetches(wqe))
		return false;
	*crc = 0;
	for (uint32_t i = 0; i < memory.count; i++)
		*crc = crc32c(*crc, memory.parts[i].iov_base, memory.parts[i].iov_len);
	return true;
}

/* A number that changes whenever something may have come from the QP's peer. */
static uint32_t heard_by(struct qp *qp)
{
	const struct adapter *adapter = container_of(qp->hca, struct adapter, hca);
	uint32_t heard = dossier_of(qp->listener)->fetches;

	if (qp->stream)
		return heard + qp->stream->in.sends + qp->stream->in.received +
		       qp->stream->space->one_sided_taken;
	heard += (uint32_t)adapter->shm.bell->placed_bytes;
	if (qp->type == IBV_QPT_UD || qp_is_xrc(qp))
		return heard + (uint32_t)hca_counters(qp->hca)->received_messages;
	return heard + qp->responder.expected_psn;
}

static struct fingerprint *fingerprint_of(struct qp *qp, uint32_t place)
{
	struct dossier *dossier = dossier_of(qp->listener);

	if (dossier && !dossier->fingerprints)
		dossier->fingerprints =
			calloc(qp->sq.index_mask + 1, sizeof *dossier->fingerprints);
	return dossier && dossier->fingerprints ? &dossier->fingerprints[place & qp->sq.index_mask]
						: NULL;
}

/* Programs write counters and flags while they change them, since a later value will do. */
static bool may_be_live(const struct send_wqe *wqe)
{
	return wqe->opcode == IBV_WR_RDMA_WRITE;
}

void buffers_posted(struct qp *qp, uint32_t place)
{
	struct fingerprint *fingerprint = fingerprint_of(qp, place);
	const struct send_wqe *wqe = send_queue_at(&qp->sq, place);

	if (!fingerprint)
		return;
	dossier_of(qp->listener)->fetches += send_wqe_fetches(wqe);
	fingerprint->heard = heard_by(qp);
	fingerprint->taken = digest(qp, wqe, &fingerprint->crc);
	if (fingerprint->taken && (wqe->flags & IBV_SEND_SIGNALED) && !may_be_live(wqe) &&
	    fresh.count < MOST_FRESH)
		fresh.requests[fresh.count++] = (struct fresh_request){ qp->hca, qp->qpn, place };
}

static void compare(struct qp *qp, uint32_t place, bool may_be_answered)
{
	const struct fingerprint *fingerprint = fingerprint_of(qp, place);
	const struct send_wqe *wqe = send_queue_at(&qp->sq, place);
	uint32_t crc;

	if (fingerprint && fingerprint->taken && digest(qp, wqe, &crc) && crc != fingerprint->crc &&
	    !(may_be_answered && heard_by(qp) != fingerprint->heard))
		say(FINDING(CHANGED_BUFFER, &dossier_of(qp->listener)->subject),
		    "the %u bytes at 0x%" PRIx64 " of request %" PRIu64
		    " changed between its post and its completion; the buffer is the adapter's "
		    "until then, unless it is sent inline",
		    wqe->length, wqe->sges->addr, wqe->wr_id);
}

void buffers_released(struct qp *qp, uint32_t place)
{
	struct fingerprint *fingerprint = fingerprint_of(qp, place);

	compare(qp, place, false);
	if (fingerprint)
		fingerprint->taken = false;
}

void buffers_completed(struct qp *qp, uint32_t place)
{
	compare(qp, place, true);
}

/* Another thread may have polled for it. */
static bool is_unpolled(const struct qp *qp, uint32_t place)
{
	const struct send_queue *queue = &qp->sq;
	const struct send_wqe *wqe = send_queue_at(queue, place);
	uint32_t rank = place - queue->reclaimed;

	return rank < queue->posted - queue->reclaimed && (wqe->flags & IBV_SEND_SIGNALED) &&
	       (rank >= queue->oldest - queue->reclaimed || wqe->cq_position > qp->send_cq->polled);
}

void buffers_before_poll(struct adapter *adapter)
{
	if (!fresh.count)
		return;
	adapter_enter(adapter);
	for (unsigned i = 0; i < fresh.count; i++) {
		const struct fresh_request *request = &fresh.requests[i];
		struct qp *qp = qp_find(&adapter->hca, request->qpn);

		if (request->hca == &adapter->hca && qp && qp->state == IBV_QPS_RTS &&
		    is_unpolled(qp, request->place))
			compare(qp, request->place, true);
	}
	adapter_leave(adapter);
	fresh.count = 0;
}
