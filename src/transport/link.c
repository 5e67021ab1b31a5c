#include "transport/link.h"

#include "transport/overflow.h"
#include "transport/requester.h"
#include "transport/responder.h"

void link_init(struct link *link, const struct link_ops *ops, uint32_t id, uint32_t max_payload)
{
	*link = (struct link){ .ops = ops, .id = id, .max_payload = max_payload };
	list_init(&link->users);
	list_init(&link->waiting);
	list_init(&link->overflow);
	list_init(&link->in_backlog);
}

/* Returns whether the QP now waits again. */
static bool give_turn(struct qp *qp)
{
	list_remove(&qp->in_waiting);
	responder_run(qp);
	requester_run(qp);
	return list_is_linked(&qp->in_waiting);
}

void link_resume(struct link *link)
{
	struct qp *qp;

	/* Either could take all the room, so each goes first every other time. */
	if (unlikely(link->overflow_bytes) && (link->overflow_goes_first ^= true))
		overflow_drain(link);
	while ((link->turn = qp = list_first(&link->waiting, struct qp, in_waiting)) &&
	       !give_turn(qp))
		;
	link->turn = NULL;
	if (unlikely(link->overflow_bytes))
		overflow_drain(link);
}

void link_lose(struct link *link)
{
	struct qp *qp;

	while ((qp = list_first(&link->users, struct qp, in_link))) {
		completer_collect_published_ack(qp);
		qp_set_link(qp, NULL);
		give_turn(qp);
	}
	while ((qp = list_first(&link->waiting, struct qp, in_waiting)))
		give_turn(qp);
}

void link_forget(struct link *link)
{
	list_for_each_safe(qp, &link->users, struct qp, in_link)
		qp_set_link(qp, NULL);
	list_for_each_safe(qp, &link->waiting, struct qp, in_waiting)
		list_remove(&qp->in_waiting);
	list_remove(&link->in_backlog);
}
