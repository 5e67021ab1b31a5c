/* What goes wrong with work requests and their queues. All of it is called inside the adapter. */
#include <inttypes.h>

#include "base/completion_status.h"
#include "base/os.h"
#include "preload/check/check.h"
#include "preload/check/reasons.h"
#include "wire/terminate.h"

static struct subject *subject_of_qp(const struct qp *qp)
{
	return subject_of(dossier_of(qp->listener));
}

/* A peer may die or a cable be pulled under any program. The rest is somebody's mistake. */
static enum remark_level level_of(enum ibv_wc_status status)
{
	return status == IBV_WC_RETRY_EXC_ERR || status == IBV_WC_GENERAL_ERR ? REMARK_NOTE
									      : REMARK_FINDING;
}

static void completed(struct qp *qp, uint32_t place, enum ibv_wc_status status)
{
	const struct send_wqe *wqe = send_queue_at(&qp->sq, place);
	struct reason reason;

	if (status == IBV_WC_SUCCESS)
		buffers_completed(qp, place);
	if (status == IBV_WC_SUCCESS || status == IBV_WC_WR_FLUSH_ERR)
		return;

	bool is_doomed = wqe->flags & SEND_WQE_DOOMED;

	if (is_doomed)
		reason = (struct reason){ .text = TAP_REFUSAL };
	else
		reason_for_send(&reason, qp, wqe, status);
	say(&(struct statement){ is_doomed ? REMARK_NOTE : level_of(status), TOPIC_ERROR_COMPLETION,
				 subject_of_qp(qp), .repeats = true },
	    "%s %" PRIu64 ", of %u byte%s, failed with %s (%d): %s", reason_noun(wqe), wqe->wr_id,
	    wqe->length, plural(wqe->length), completion_status_name(status), status, reason.text);
}

static void receive_failed(struct qp *qp, const struct recv_wqe *wqe, enum ibv_wc_status status)
{
	struct reason reason;

	if (status == IBV_WC_WR_FLUSH_ERR)
		return;
	reason_for_receive(&reason, qp, wqe, status);
	say(&(struct statement){ level_of(status), TOPIC_ERROR_COMPLETION, subject_of_qp(qp),
				 .repeats = true },
	    "receive %" PRIu64 ", for %u byte%s, failed with %s (%d): %s", wqe->wr_id, wqe->length,
	    plural(wqe->length), completion_status_name(status), status, reason.text);
}

static bool has_stalled_for_long(struct dossier *dossier, const struct qp *qp)
{
	uint64_t now_ns = os_now_ns();

	if (!dossier->stalled_since_ns || dossier->stalled_psn != qp->responder.expected_psn) {
		dossier->stalled_since_ns = now_ns;
		dossier->stalled_psn = qp->responder.expected_psn;
	}
	return now_ns - dossier->stalled_since_ns >= CHECK_PATIENCE_NS;
}

/* A receiver that is behind for a moment is what RNR NAKs are for, and datagrams may be lost. */
static void found_no_receive(struct qp *qp)
{
	struct dossier *dossier = dossier_of(qp->listener);
	const struct dossier *queue = qp->srq ? dossier_of(qp->srq->listener) : dossier;
	bool retried = qp->type != IBV_QPT_UD && qp->type != IBV_QPT_UC && !qp_is_iwarp(qp);
	const char *fate = retried	     ? "its sender has to try again"
			   : qp_is_iwarp(qp) ? "on iWARP that ends the connection"
					     : "it is lost";

	if (!dossier || !queue)
		return;
	if (!queue->has_had_receives)
		say(FINDING(NO_RECEIVE, &dossier->subject),
		    "a send came before any receive had been posted, and %s; post receives before "
		    "connecting or accepting",
		    fate);
	else if (retried && has_stalled_for_long(dossier, qp))
		say(FINDING(NO_RECEIVE, &dossier->subject),
		    "a send has found no receive posted for more than a second");
	else
		say(qp_is_iwarp(qp) ? FINDING(NO_RECEIVE, &dossier->subject)
				    : NOTE(NO_RECEIVE, &dossier->subject),
		    "a send found all receives used up, and %s", fate);
}

static void denied(const struct qp *qp, struct remote_range range, uint32_t access)
{
	struct reason reason;

	if (reason_for_denial(&reason, qp->hca->tables, qp->gate, range, access))
		say(FINDING(REFUSED_REQUEST, subject_of_qp(qp)), "it refused the peer's %s: %s",
		    reason_noun_of_access(access), reason.text);
}

/* A write has succeeded by the time that the peer refuses it, so this is all that its sender hears.
 */
static void terminated(struct qp *qp, const struct terminate *terminate, bool by_peer)
{
	enum terminate_cause kind = terminate_kind(terminate->cause);
	bool is_mistake = kind == TERMINATE_PROTECTION || kind == TERMINATE_TAGGED ||
			  kind == TERMINATE_UNTAGGED;

	say(is_mistake ? FINDING(REFUSED_REQUEST, subject_of_qp(qp))
		       : NOTE(REFUSED_REQUEST, subject_of_qp(qp)),
	    "%s ended the connection with a Terminate: %s", by_peer ? "the peer" : "it",
	    terminate_cause_text(terminate->cause));
}

static void posted(struct qp *qp, uint32_t place)
{
	const struct send_wqe *wqe = send_queue_at(&qp->sq, place);

	if (wqe->length && !(wqe->flags & IBV_SEND_INLINE))
		regions_posted(wqe->sges, wqe->sge_count);
	buffers_posted(qp, place);
	signals_posted(qp, place);
}

static void overflowed(struct cq *cq)
{
	say(FINDING(CQ_OVERFLOW, subject_of(dossier_of(cq->listener))),
	    "a completion came while all its %u entries were waiting to be polled; it and its QPs "
	    "are now broken",
	    cq->capacity);
}

const struct observer work_observer = {
	.posted = posted,
	.released = buffers_released,
	.completed = completed,
	.receive_failed = receive_failed,
	.found_no_receive = found_no_receive,
	.denied = denied,
	.terminated = terminated,
	.send_queue_full = signals_queue_full,
	.overflowed = overflowed,
};

static struct ibv_context_ops plain;

static int note_receives(struct dossier *dossier, int result)
{
	if (dossier && !result)
		dossier->has_had_receives = true;
	return result;
}

static void look_at_receives(const struct ibv_recv_wr *wr)
{
	for (; wr; wr = wr->next)
		if ((uint32_t)wr->num_sge <= device_limits_max.max_sge)
			regions_posted(wr->sg_list, wr->num_sge);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	look_at_receives(wr);
	return note_receives(face_qp_of(qp)->handle.dossier, plain.post_recv(qp, wr, bad_wr));
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	look_at_receives(wr);
	return note_receives(face_srq_of(srq)->handle.dossier,
			     plain.post_srq_recv(srq, wr, bad_wr));
}

static int poll_cq(struct ibv_cq *cq, int num_entries, struct ibv_wc *wc)
{
	buffers_before_poll(face_cq_of(cq)->handle.adapter);

	int taken = plain.poll_cq(cq, num_entries, wc);

	signals_polled(face_cq_of(cq), taken);
	return taken;
}

void work_watch_calls(struct context *context)
{
	struct ibv_context_ops *ops = &context->verbs.context.ops;

	if (ops->post_recv == post_recv)
		return; /* a forked child has taken the context up */
	plain = *ops;
	ops->post_recv = post_recv;
	ops->post_srq_recv = post_srq_recv;
	ops->poll_cq = poll_cq;
}
