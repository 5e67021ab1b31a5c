/* A stream's start and its end. */
#include <stdlib.h>

#include "transport/rdmap/internal.h"
#include "transport/receive.h"

bool stream_may_start(const struct qp *qp)
{
	return qp_is_iwarp(qp) && qp->state < IBV_QPS_RTS;
}

void stream_start(struct stream *stream, struct qp *qp, const struct mpa_terms *terms, uint32_t mss)
{
	stream->qp = qp;
	stream->terms = *terms;
	stream->terms.ird = MIN_OF(terms->ird, STREAM_MAX_IRD);
	stream->awaits_rtr = !terms->initiator && terms->rtr;
	stream->terminate.cause = TERMINATE_NONE;
	stream->in.framing = (struct fpdu_framing){ terms->crc, terms->receive_markers, 0 };
	stream->in.rtr_read_is_out = terms->initiator && terms->rtr == MPA_RTR_READ;
	stream->out = (struct stream_output){
		.cursor = { .framing = { terms->crc, terms->send_markers, 0 },
			    .owes_rtr = terms->initiator && terms->rtr,
			    .request = qp->sq.oldest },
		.sent = qp->sq.oldest,
		.first = qp->sq.oldest,
		.mulpdu = fpdu_mulpdu(mss, terms->send_markers),
		.waits = true,
	};
	if (terms->refusal)
		stream_refuse(stream, TERMINATE_MPA | terms->refusal);

	qp->stream = stream;
	qp->state = IBV_QPS_RTS;
	qp->attr.max_rd_atomic = (uint8_t)MIN_OF(terms->ord, UINT8_MAX);
	qp->attr.max_dest_rd_atomic = (uint8_t)stream->terms.ird;
	/* As Linux's drivers do, whatever the program has set. */
	qp->attr.qp_access_flags |= IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
	qp_publish(qp);
}

COLD bool stream_refuse(struct stream *stream, enum terminate_cause cause)
{
	if (!stream->end)
		stream->terminate.cause = cause;
	return stream_stop(stream, STREAM_END_TERMINATING);
}

static bool give_up(struct stream *stream)
{
	if (!stream->end && stream->qp->sq.oldest != stream->qp->sq.posted)
		stream->failure = IBV_WC_RETRY_EXC_ERR;
	return stream_stop(stream, STREAM_END_BROKEN);
}

void stream_lose_way(struct stream *stream)
{
	if (stream->qp->sq.oldest == stream->qp->sq.posted)
		return;
	give_up(stream);
	stream_conclude(stream);
}

bool stream_passes_tap(struct stream *stream, enum stream_direction direction, const uint8_t *fpdu,
		       size_t size)
{
	enum stream_passage_fate fate = stream->ops->tap(stream, direction, fpdu, size);

	if (fate == FPDU_FINDS_NO_WAY)
		return give_up(stream);
	return fate == FPDU_ENDS_STREAM ? stream_stop(stream, STREAM_END_LOCAL) : fate == FPDU_GOES;
}

/* A fault that fails a work request is told by its completion, and any other by an event. */
static void report_fault(struct stream *stream)
{
	enum terminate_cause kind = terminate_kind(stream->terminate.cause);
	bool found_here = stream->end == STREAM_END_TERMINATING;
	struct qp *qp = stream->qp;

	OBSERVE(qp->hca, terminated, qp, &stream->terminate, !found_here);
	if (stream->failure)
		send_queue_complete(qp, stream->failure);
	else if (qp->responder.failure.recv_status)
		receive_fail(qp, qp->responder.recv, qp->responder.failure.recv_status);
	else if (found_here && (kind == TERMINATE_PROTECTION || kind == TERMINATE_TAGGED))
		qp_raise(qp, IBV_EVENT_QP_ACCESS_ERR);
	else if (found_here && (kind == TERMINATE_OPERATION || kind == TERMINATE_UNTAGGED))
		qp_raise(qp, IBV_EVENT_QP_REQ_ERR);
	else
		qp_raise(qp, IBV_EVENT_QP_FATAL);
}

static void let_go(struct stream *stream)
{
	free(stream->out.unsent.bytes);
	free(stream->in.gathered.bytes);
	stream->ops->ended(stream, stream->end, stream->terminate.cause);
}

COLD void stream_conclude(struct stream *stream)
{
	if (stream->end == STREAM_END_TERMINATING)
		transmit_terminate(stream);
	if (stream->end == STREAM_END_TERMINATING || stream->end == STREAM_END_TERMINATED ||
	    stream->failure == IBV_WC_RETRY_EXC_ERR)
		report_fault(stream);
	stream->qp->stream = NULL;
	qp_enter_error(stream->qp);
	let_go(stream);
}

void stream_detach(struct stream *stream)
{
	stream_stop(stream, STREAM_END_LOCAL);
	stream->qp->stream = NULL;
	let_go(stream);
}
