/* What the table's cells do. */
#include <errno.h>

#include "cm/iw/conn.h"

static const struct iw_cm_host *host_of(const struct iw_cm_conn *conn)
{
	return iw_cm_host_of(conn->node);
}

static int take_depths(struct iw_cm_conn *conn, const struct cm_conn_param *param)
{
	struct mpa_stance *stance = &conn->stance;

	if (param->responder_resources > stance->limits->max_qp_rd_atom ||
	    param->initiator_depth > stance->limits->max_qp_init_rd_atom)
		return -EINVAL;
	stance->ird = param->responder_resources;
	stance->ord = param->initiator_depth;
	return 0;
}

static void send_frame(struct iw_cm_conn *conn, struct mpa_frame frame, const uint8_t *private_data,
		       uint8_t private_size)
{
	frame.private_data = private_data;
	frame.private_size = private_size;
	conn->node->counters.frames_sent[frame.kind]++;
	host_of(conn)->send(conn->socket, &frame);
	conn->private_size = 0;
}

int iw_cm_dial(struct iw_cm_conn *conn, const struct iw_cm_cause *cause)
{
	const struct cm_conn_param *param = cause->param;
	int error = take_depths(conn, param);

	if (error)
		return error;
	conn->private_size = param->private_data_len;
	memcpy(conn->private_data, param->private_data, conn->private_size);
	return host_of(conn)->connect(conn->node->config.context, conn, &conn->call, &conn->socket);
}

int iw_cm_send_request(struct iw_cm_conn *conn, const struct iw_cm_cause *cause)
{
	(void)cause;
	send_frame(conn, mpa_make_request(&conn->stance), conn->private_data, conn->private_size);
	return 0;
}

int iw_cm_send_accept(struct iw_cm_conn *conn, const struct iw_cm_cause *cause)
{
	const struct cm_conn_param *param = cause->param;
	int error = param ? take_depths(conn, param) : -EINVAL;

	if (!error)
		error = host_of(conn)->claim(conn->socket, param->qp_num);
	if (error)
		return error;
	conn->call.qpn = param->qp_num;
	send_frame(conn, mpa_make_acceptance(&conn->stance, &conn->request, &conn->terms),
		   param->private_data, param->private_data_len);
	return 0;
}

int iw_cm_send_reject(struct iw_cm_conn *conn, const struct iw_cm_cause *cause)
{
	send_frame(conn, mpa_make_rejection(&conn->request), cause->param->private_data,
		   cause->param->private_data_len);
	return 0;
}

int iw_cm_start(struct iw_cm_conn *conn, const struct iw_cm_cause *cause)
{
	(void)cause;
	host_of(conn)->start(conn->socket, &conn->terms);
	return 0;
}

int iw_cm_stop(struct iw_cm_conn *conn, const struct iw_cm_cause *cause)
{
	(void)cause;
	host_of(conn)->stop(conn->socket);
	return 0;
}
