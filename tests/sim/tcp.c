#include "sim/tcp.h"

#include <errno.h>
#include <stdlib.h>

#include "cm/id/state.h"
#include "cm/iw/conn.h"

enum { TEXT_SIZE = 128 };

const char *tcp_step_name(enum tcp_step step)
{
	static const char *const names[TCP_STEPS] = {
		"connects",	   "arrives",	     "writes",	      "reads",
		"sees the close",  "sees the reset", "starts its QP", "sees the RTR",
		"ends its stream", "is closed",	     "is reset",      "reads rubbish",
		"loses its QP",
	};

	return names[step];
}

static struct iw_socket *new_socket(struct sim *sim, enum sim_side side)
{
	struct iw_socket *socket = sim_allocate(sim, sizeof *socket);

	socket->sim = sim;
	socket->side = side;
	list_append(&sim->sockets, &socket->link);
	return socket;
}

static void host_close(struct iw_socket *socket)
{
	struct sim *sim = socket->sim;

	if (socket->peer) {
		socket->peer->is.closed = true;
		socket->peer->peer = NULL;
	}
	if (sim->doomed == socket)
		sim->doomed = NULL;
	list_remove(&socket->link);
	sim_release(sim, socket);
}

struct iw_socket *tcp_knock(struct sim *sim, enum sim_side side, const struct cm_address *from)
{
	struct iw_socket *socket = new_socket(sim, side);

	socket->local = sim_address(side, 0, AF_INET, SIM_PORT);
	socket->remote = *from;
	return socket;
}

struct iw_socket *tcp_socket_of(const struct sim_id *id)
{
	return id->cm && id->cm->iw_conn ? id->cm->iw_conn->socket : NULL;
}

/* A listener's handle is its id. */
static int host_listen(void *context, struct cm_id *id, bool afonly, struct iw_listener **listener)
{
	(void)context;
	(void)afonly;
	*listener = (struct iw_listener *)id;
	return 0;
}

/* The kernel resets what the listener has not accepted. */
static void host_unlisten(struct iw_listener *listener)
{
	const struct sim_node *node = ((struct cm_id *)listener)->node->config.context;

	list_for_each_safe(socket, &node->sim->sockets, struct iw_socket, link) {
		if (socket->side != node->side || socket->conn)
			continue;
		if (socket->peer)
			socket->peer->is.reset = true;
		host_close(socket);
	}
}

static int host_claim(struct iw_socket *socket, uint32_t qpn)
{
	(void)socket;
	return qpn ? 0 : -EINVAL;
}

static int host_connect(void *context, struct iw_cm_conn *conn, const struct iw_cm_call *call,
			struct iw_socket **created)
{
	const struct sim_node *node = context;
	const struct sim_id *id = cm_id_context(conn->owner.id);
	const struct cm_address a = sim_address(A, 0, AF_INET, 0);

	if (host_claim(NULL, call->qpn))
		return -EINVAL;
	*created = new_socket(node->sim, node->side);
	(*created)->to = cm_address_same_host(&call->destination, &a) ? A : B;
	(*created)->label = id->label;
	(*created)->conn = conn;
	(*created)->local = call->source;
	(*created)->remote = call->destination;
	(*created)->is.active = (*created)->is.dialling = true;
	return 0;
}

static void host_send(struct iw_socket *socket, const struct mpa_frame *frame)
{
	char text[TEXT_SIZE];

	if (socket->out.size || socket->is.has_replied)
		sim_violate(socket->sim, "a socket was given a second frame to send");
	socket->is.has_replied = frame->kind == MPA_REP;
	socket->out.size = (uint16_t)mpa_frame_encode(frame, socket->out.bytes);
	if (!socket->sim->config.log)
		return;
	mpa_frame_describe(frame, text, sizeof text);
	sim_log(socket->sim, "        %c sends %s: %s", sim_name(socket->side),
		mpa_kind_name(frame->kind), text);
}

static bool terms_fit(const struct mpa_terms *a, const struct mpa_terms *b)
{
	return a->crc == b->crc && a->rtr == b->rtr && a->send_markers == b->receive_markers &&
	       b->send_markers == a->receive_markers && a->ord <= b->ird && b->ord <= a->ird;
}

static void host_start(struct iw_socket *socket, const struct mpa_terms *terms)
{
	const struct iw_socket *peer = socket->peer;

	if (socket->is.handed_over || socket->out.size)
		sim_violate(socket->sim,
			    "a socket was handed over twice, or before its frame left");
	if (peer && peer->is.handed_over && !terms->refusal && !terms_fit(terms, &peer->terms))
		sim_violate(socket->sim, "the two ends have settled on different terms");
	socket->is.handed_over = true;
	socket->terms = *terms;
}

static void host_stop(struct iw_socket *socket)
{
	socket->is.stopped = true;
}

static void host_finish_call(void *context, struct cm_id *id, int status)
{
	sim_take_return(((struct sim_node *)context)->sim, cm_id_context(id), status);
}

const struct iw_cm_host sim_iw_host = {
	.listen = host_listen,
	.unlisten = host_unlisten,
	.connect = host_connect,
	.claim = host_claim,
	.send = host_send,
	.start = host_start,
	.stop = host_stop,
	.close = host_close,
	.finish_call = host_finish_call,
};

bool tcp_can(const struct iw_socket *socket, enum tcp_step step)
{
	const struct tcp_flags *is = &socket->is;
	bool negotiates = socket->conn && !is->dialling && !is->handed_over;
	bool streams = is->handed_over && is->started;

	switch (step) {
	case TCP_HANDSHAKE:
		return is->dialling && !is->closed && !is->reset;
	case TCP_ARRIVE:
		return !socket->conn;
	case TCP_WRITE:
		return socket->out.size;
	case TCP_READ:
		return negotiates && socket->in.size;
	case TCP_SEE_CLOSE:
		return socket->conn && !is->handed_over && is->closed && !socket->in.size;
	case TCP_SEE_RESET:
		return socket->conn && !is->handed_over && is->reset;
	case TCP_START_QP:
		return is->handed_over && !is->started;
	case TCP_SEE_RTR:
		return streams && is->rtr_waits;
	case TCP_END_STREAM:
		return streams && (is->reset || is->stopped || (is->closed && !is->rtr_waits));
	case TCP_CLOSE:
		return !is->closed && !is->reset;
	case TCP_RESET:
		return !is->reset;
	case TCP_RUBBISH:
		return negotiates && !is->has_replied;
	default:
		return is->handed_over;
	}
}

/* Nothing follows this news, so a core that keeps the socket would keep it for ever. */
static void tell_last(struct iw_socket *socket, enum iw_cm_news news, const char *what)
{
	struct sim *sim = socket->sim;

	sim->doomed = socket;
	iw_cm_hear(socket->conn, news);
	if (sim->doomed)
		sim_violate(sim, "an endpoint was left behind in %s by %s",
			    iw_cm_states[socket->conn->state].name, what);
	sim->doomed = NULL;
}

static struct cm_id *listener_at(const struct sim *sim, enum sim_side side,
				 const struct cm_address *address)
{
	return (struct cm_id *)iw_cm_find_listener(sim->nodes[side].adapters[0], address);
}

static void shake_hands(struct iw_socket *socket)
{
	if (!listener_at(socket->sim, socket->to, &socket->remote)) {
		iw_cm_refuse(socket->conn, -ECONNREFUSED);
		return;
	}
	socket->peer = tcp_knock(socket->sim, socket->to, &socket->local);
	socket->peer->peer = socket;
	socket->peer->label = socket->label;
	socket->is.dialling = false;
	iw_cm_hear(socket->conn, IW_CM_CONNECTED);
}

static void arrive(struct iw_socket *socket)
{
	if (iw_cm_arrive(listener_at(socket->sim, socket->side, &socket->local), socket,
			 &socket->local, &socket->remote, &socket->conn))
		host_close(socket);
}

static bool hears(const struct iw_socket *peer)
{
	return peer && !peer->is.closed && !peer->is.reset;
}

static void write_frame(struct iw_socket *socket)
{
	*socket->sim->last_written = socket->out;
	if (hears(socket->peer))
		socket->peer->in = socket->out;
	socket->out.size = 0;
	if (!socket->is.active)
		iw_cm_hear(socket->conn, IW_CM_SENT);
}

static void read_frame(struct iw_socket *socket)
{
	const struct tcp_bytes in = socket->in;
	struct mpa_frame frame;

	socket->in.size = 0;
	if (mpa_frame_decode(&frame, socket->is.active ? MPA_REP : MPA_REQ, in.bytes, in.size))
		abort();
	iw_cm_receive(socket->conn, &frame);
}

static void start_qp(struct iw_socket *socket)
{
	if (socket->terms.refusal) {
		tell_last(socket, IW_CM_ENDED, "its Terminate");
		return;
	}
	socket->is.started = true;
	if (socket->is.active && socket->terms.rtr && hears(socket->peer))
		socket->peer->is.rtr_waits = true;
	iw_cm_hear(socket->conn, IW_CM_STARTED);
}

static void cut(struct iw_socket *socket, bool by_reset)
{
	*(by_reset ? &socket->is.reset : &socket->is.closed) = true;
	if (socket->peer)
		*(by_reset ? &socket->peer->is.reset : &socket->peer->is.closed) = true;
}

void tcp_take(struct iw_socket *socket, enum tcp_step step)
{
	sim_log(socket->sim, "%c: its %s socket %s", sim_name(socket->side),
		socket->is.active ? "active" : "passive", tcp_step_name(step));
	switch (step) {
	case TCP_HANDSHAKE:
		shake_hands(socket);
		break;
	case TCP_ARRIVE:
		arrive(socket);
		break;
	case TCP_WRITE:
		write_frame(socket);
		break;
	case TCP_READ:
		read_frame(socket);
		break;
	case TCP_SEE_CLOSE:
		tell_last(socket, IW_CM_CLOSED_BY_PEER, "a close");
		break;
	case TCP_SEE_RESET:
		tell_last(socket, IW_CM_RESET, "a reset");
		break;
	case TCP_START_QP:
		start_qp(socket);
		break;
	case TCP_SEE_RTR:
		socket->is.rtr_waits = false;
		iw_cm_hear(socket->conn, IW_CM_RTR_SEEN);
		break;
	case TCP_CLOSE:
	case TCP_RESET:
		cut(socket, step == TCP_RESET);
		break;
	case TCP_RUBBISH:
		tell_last(socket, IW_CM_RUBBISH, "rubbish");
		break;
	default:
		tell_last(socket, IW_CM_ENDED, "the end of its stream");
	}
}
