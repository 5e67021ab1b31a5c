/* The actions that end a connection: REJ, DREQ and DREP. */
#include "cm/ib/conn.h"

static enum cm_subject rej_subject(enum ib_cm_state state)
{
	switch (state) {
	case IB_CM_REQ_RCVD:
	case IB_CM_MRA_REQ_SENT:
		return CM_ABOUT_REQ;
	case IB_CM_REP_RCVD:
	case IB_CM_MRA_REP_SENT:
		return CM_ABOUT_REP;
	default:
		return CM_ABOUT_OTHER;
	}
}

int ib_cm_send_rej(struct ib_cm_conn *conn, const struct cm_mad *draft)
{
	struct cm_mad mad = ib_cm_complete(conn, draft, CM_MAD_REJ);

	mad.rej.subject = (uint8_t)rej_subject(conn->state);
	if (!mad.rej.reason)
		mad.rej.reason = CM_REJ_CONSUMER;
	/* In this state the peer cannot have heard our id. */
	if (conn->state == IB_CM_REQ_RCVD)
		mad.local_id = 0;
	if (conn->remote) {
		conn->remote->rej_reason = mad.rej.reason;
		memcpy(conn->remote->rej_data, mad.private_data, sizeof conn->remote->rej_data);
	}
	ib_cm_send_once(conn, &mad);
	return 0;
}

/* We do not know the peer's id, so it must find the request by our GUID and our id. */
int ib_cm_give_up(struct ib_cm_conn *conn, const struct cm_mad *draft)
{
	struct cm_mad mad = *draft;
	struct writer info = writer_over(mad.rej.info.bytes, sizeof mad.rej.info.bytes);

	mad.rej.reason = CM_REJ_TIMEOUT;
	mad.rej.info.size = sizeof(uint64_t);
	write_be64(&info, conn->adapter->info->guid);
	return ib_cm_send_rej(conn, &mad);
}

int ib_cm_refuse_sidr(struct ib_cm_conn *conn, const struct cm_mad *draft)
{
	struct cm_mad mad = *draft;

	mad.sidr_rep.status = CM_SIDR_REJECT;
	return ib_cm_send_sidr_rep(conn, &mad);
}

/*
 * The next copy of the REQ is to be a new request. A peer that finds our REP stale goes on sending
 * its REQ, and can connect only if it is answered afresh.
 */
int ib_cm_forget_request(struct ib_cm_conn *conn, const struct cm_mad *mad)
{
	(void)mad;
	if (conn->remote)
		conn->remote->remember_ns = 0;
	return 0;
}

static struct cm_mad make_dreq(const struct ib_cm_conn *conn, const struct cm_mad *draft)
{
	struct cm_mad mad = ib_cm_complete(conn, draft, CM_MAD_DREQ);

	mad.tid = ib_cm_new_tid(conn, CM_MAD_DREQ);
	mad.dreq.remote_qpn = conn->qp.remote_qpn;
	return mad;
}

int ib_cm_send_dreq(struct ib_cm_conn *conn, const struct cm_mad *draft)
{
	struct cm_mad mad = make_dreq(conn, draft);
	int error = ib_cm_send_retried(conn, &mad);

	if (!error)
		memset(conn->answer_data, 0, sizeof conn->answer_data);
	return error;
}

int ib_cm_send_dreq_once(struct ib_cm_conn *conn, const struct cm_mad *draft)
{
	struct cm_mad mad = make_dreq(conn, draft);

	memset(conn->answer_data, 0, sizeof conn->answer_data);
	ib_cm_send_once(conn, &mad);
	return 0;
}

/* The DREP waits for the owner, who may have work to drain first. */
int ib_cm_take_dreq(struct ib_cm_conn *conn, const struct cm_mad *mad)
{
	conn->tid = mad->tid;
	memset(conn->answer_data, 0, sizeof conn->answer_data);
	return 0;
}

static void send_saved_drep(struct ib_cm_conn *conn)
{
	struct cm_mad mad = ib_cm_message(conn, CM_MAD_DREP);

	memcpy(mad.private_data, conn->answer_data, sizeof conn->answer_data);
	ib_cm_send_once(conn, &mad);
}

int ib_cm_send_drep(struct ib_cm_conn *conn, const struct cm_mad *draft)
{
	memcpy(conn->answer_data, draft->private_data, sizeof conn->answer_data);
	send_saved_drep(conn);
	return 0;
}

/* Nobody is left to ask. */
int ib_cm_answer_dreq(struct ib_cm_conn *conn, const struct cm_mad *mad)
{
	conn->tid = mad->tid;
	send_saved_drep(conn);
	return 0;
}
