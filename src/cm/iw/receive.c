/* From what the host has heard to the table's inputs. */
#include "cm/iw/conn.h"

/* The host may speak of a connection whose state has no use for it, which is only counted. */
static void feed(struct iw_cm_conn *conn, enum iw_cm_input input, const struct iw_cm_cause *cause)
{
	if (!iw_cm_state_takes(conn->state, input)) {
		cm_remark(conn->node, CM_COUNT_UNEXPECTED, iw_cm_input_names[input],
			  conn->owner.tag);
		return;
	}
	conn->node->counters.of[CM_COUNT_MALFORMED] += input == IW_CM_ON_RUBBISH;
	iw_cm_step(conn, input, cause);
}

void iw_cm_hear(struct iw_cm_conn *conn, enum iw_cm_news news)
{
	static const enum iw_cm_input inputs[] = {
		[IW_CM_CONNECTED] = IW_CM_ON_CONNECTED,	 [IW_CM_SENT] = IW_CM_ON_SENT,
		[IW_CM_RUBBISH] = IW_CM_ON_RUBBISH,	 [IW_CM_RESET] = IW_CM_ON_RESET,
		[IW_CM_CLOSED_BY_PEER] = IW_CM_ON_CLOSE, [IW_CM_STARTED] = IW_CM_ON_STARTED,
		[IW_CM_RTR_SEEN] = IW_CM_ON_RTR,	 [IW_CM_ENDED] = IW_CM_ON_ENDED,
	};
	bool rtr_is_due = news == IW_CM_STARTED && !conn->active && conn->terms.rtr;

	feed(conn, rtr_is_due ? IW_CM_ON_STARTED_P2P : inputs[news], NULL);
}

void iw_cm_refuse(struct iw_cm_conn *conn, int error)
{
	feed(conn, IW_CM_ON_REFUSED, &(struct iw_cm_cause){ .error = error });
}

void iw_cm_starve(struct iw_cm_conn *conn, int error)
{
	feed(conn, IW_CM_ON_ENDED, &(struct iw_cm_cause){ .error = error });
}

/* Linux takes a plain reply to an enhanced request for a rejection. */
static enum iw_cm_input weigh_reply(struct iw_cm_conn *conn, const struct mpa_frame *reply)
{
	bool asked_enhanced = !conn->stance.wishes.revision_1;

	if (reply->reject || (asked_enhanced && !reply->enhanced))
		return IW_CM_ON_REP_REJECT;
	if (reply->enhanced && !asked_enhanced)
		return IW_CM_ON_RUBBISH;
	conn->terms = mpa_take_acceptance(&conn->stance, reply);
	return conn->terms.refusal ? IW_CM_ON_REP_MISMATCH : IW_CM_ON_REP;
}

void iw_cm_receive(struct iw_cm_conn *conn, const struct mpa_frame *frame)
{
	bool is_request = frame->kind == MPA_REQ;
	enum iw_cm_input input = is_request ? IW_CM_ON_REQ : IW_CM_ON_REP;

	conn->node->counters.frames_received[frame->kind]++;
	/* rdma_cm could show the program only a part of it. */
	if (frame->private_size > sizeof conn->private_data) {
		input = IW_CM_ON_RUBBISH;
	} else if (iw_cm_state_takes(conn->state, input)) {
		conn->private_size = (uint8_t)frame->private_size;
		if (frame->private_size)
			memcpy(conn->private_data, frame->private_data, frame->private_size);
		if (is_request) {
			conn->request = *frame;
			conn->request.private_data = NULL;
		} else {
			input = weigh_reply(conn, frame);
		}
	}
	feed(conn, input, NULL);
}
