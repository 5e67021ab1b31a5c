/* Programs that wait for completions which they never asked for. */
#include "base/os.h"
#include "preload/check/check.h"

/* This thread's last request, if it is unsignalled and no poll has found anything since. */
static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
	const struct cq *cq; /* or NULL; it may be gone, and so may the QP */
	uint32_t qpn;
	uint64_t polling_since_ns; /* or 0 */
} silent;

static bool has_only_unsignalled(const struct send_queue *queue)
{
	for (uint32_t place = queue->reclaimed; place != queue->posted; place++)
		if (send_queue_at(queue, place)->flags & IBV_SEND_SIGNALED)
			return false;
	return queue->reclaimed != queue->posted;
}

void signals_queue_full(struct qp *qp)
{
	const struct send_queue *queue = &qp->sq;
	struct trail trail;

	if (!has_only_unsignalled(queue))
		return;
	trail_take(&trail);
	say(FINDING(NOTHING_SIGNALLED, subject_of(dossier_of(qp->listener)), .called = &trail),
	    "its send queue is full of %u requests, none of them signalled, so it can never "
	    "empty; give at least one in every %u IBV_SEND_SIGNALED, and poll for it",
	    queue->posted - queue->reclaimed, queue->max_wr);
}

void signals_posted(struct qp *qp, uint32_t place)
{
	silent.cq = send_queue_at(&qp->sq, place)->flags & IBV_SEND_SIGNALED ? NULL : qp->send_cq;
	silent.qpn = qp->qpn;
	silent.polling_since_ns = 0;
}

/* Only a note, since the program may be polling for something else. */
static void say_polling_in_vain(struct adapter *adapter)
{
	struct trail trail;

	trail_take(&trail);
	adapter_enter(adapter);

	const struct qp *qp = qp_find(&adapter->hca, silent.qpn);

	if (qp && !qp->sq.reclaimed && has_only_unsignalled(&qp->sq))
		say(&(struct statement){ REMARK_NOTE, TOPIC_NOTHING_SIGNALLED,
					 subject_of(dossier_of(qp->listener)), .called = &trail },
		    "its CQ has been polled in vain for a second, and none of its requests was "
		    "signalled; one that succeeds has a completion only with IBV_SEND_SIGNALED or "
		    "sq_sig_all");
	adapter_leave(adapter);
}

void signals_polled(struct face_cq *face, int taken)
{
	if (taken)
		silent.cq = NULL;
	if (silent.cq != face->cq)
		return;
	if (!silent.polling_since_ns)
		silent.polling_since_ns = os_now_ns();
	if (os_now_ns() - silent.polling_since_ns < CHECK_PATIENCE_NS)
		return;
	silent.cq = NULL;
	say_polling_in_vain(face->handle.adapter);
}
