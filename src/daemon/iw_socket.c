/*
 * A connection's socket while MPA's frames cross it. The peer's frame is read to its last byte and
 * no further. Ours is written from a timer, so that the core never hears of it inside a callback.
 *
 * Telling the core anything may free the socket, so that is the last thing a function does.
 */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/os.h"
#include "daemon/adapter_service.h"
#include "daemon/cable.h"
#include "daemon/iw_host.h"

/* How often a frame tries a cable that is out. */
#define RESEND_NS (20 * NS_PER_MS)

static enum mpa_kind kind_to_read(const struct iw_socket *socket)
{
	return socket->side == IW_INITIATOR ? MPA_REP : MPA_REQ;
}

void iw_socket_unwatch(struct iw_socket *socket)
{
	if (socket->is_watched)
		loop_unwatch(&socket->watch);
	socket->is_watched = false;
}

int iw_socket_enter(struct iw_socket *socket, enum iw_phase phase)
{
	uint32_t events = phase == IW_DIALLING ? EPOLLOUT : EPOLLIN;
	int error = 0;

	socket->phase = phase;
	if (phase == IW_HOLDING)
		iw_socket_unwatch(socket);
	else if (socket->is_watched)
		loop_change(&socket->watch, events);
	else
		socket->is_watched = !(error = loop_watch(&socket->watch, events));
	return error;
}

void iw_socket_pause(struct iw_socket *socket, uint64_t delay_ns, void (*go_on)(struct timer *))
{
	timer_stop(&loop_timers, &socket->pause);
	timer_init(&socket->pause, go_on);
	timer_start(&loop_timers, &socket->pause, os_now_ns() + delay_ns);
}

void iw_socket_hang_up(struct iw_socket *socket)
{
	if (socket->cut == FAULT_CUT_RESET)
		(void)connect(socket->watch.fd, &(struct sockaddr){ .sa_family = AF_UNSPEC },
			      sizeof(struct sockaddr));
	else
		shutdown(socket->watch.fd, SHUT_WR);
}

static void lose(struct iw_socket *socket, bool by_reset)
{
	iw_line_overhear_end(socket->line, socket->side, by_reset);
	iw_cm_hear(socket->conn, by_reset ? IW_CM_RESET : IW_CM_CLOSED_BY_PEER);
}

/* To both ends it looks as if the other had done it. */
static void cut(struct iw_socket *socket)
{
	if (socket->phase == IW_HANDED_OVER) {
		iw_socket_hang_up(socket);
		iw_stream_stop(socket);
	} else {
		iw_cm_hear(socket->conn,
			   socket->cut == FAULT_CUT_RESET ? IW_CM_RESET : IW_CM_CLOSED_BY_PEER);
	}
}

static void cut_later(struct timer *timer)
{
	struct iw_socket *socket = container_of(timer, struct iw_socket, cutting);

	socket->cut = socket->coming_cut;
	cut(socket);
}

static void plan_cut(struct iw_socket *socket, const struct fault_verdict *verdict)
{
	socket->coming_cut = verdict->cut;
	timer_start(&loop_timers, &socket->cutting,
		    os_now_ns() + verdict->delay_ns + verdict->cut_after_ns);
}

struct fault_verdict iw_socket_judge(struct iw_socket *socket, enum iw_side sender,
				     const struct mpa_frame *frame)
{
	const struct client *owner =
		sender == socket->side ? adapter_of_qpn(socket->node, socket->name.qpn) : NULL;
	struct fault_verdict verdict =
		iw_line_judge(socket->line, sender, owner ? owner->pid : 0, frame);

	if (verdict.drop)
		socket->cut = verdict.cut;
	if (!verdict.cut_after_ns)
		return verdict;
	if (!socket->cutting.running && socket->conn)
		plan_cut(socket, &verdict);
	verdict.cut = FAULT_CUT_NONE;
	return verdict;
}

/* Gives 0, or the events that say that the peer has gone. */
static int peer_has_left(const struct iw_socket *socket)
{
	struct pollfd question = { .fd = socket->watch.fd, .events = POLLRDHUP };

	return poll(&question, 1, 0) > 0 ? question.revents : 0;
}

bool iw_socket_is_unplugged(const struct iw_socket *socket)
{
	const struct iw_line_end *peer = &socket->line->ends[iw_other_side(socket->side)];

	return cable_is_pulled(socket->node) ||
	       (peer->is_ours &&
		cable_is_pulled(node_adapter(node_named(peer->name), peer->adapter_index)));
}

/* A new socket has room for any frame, so a short write means that it is broken. */
static void write_frame(struct timer *timer)
{
	struct iw_socket *socket = container_of(timer, struct iw_socket, sending);
	bool is_reply = socket->side == IW_RESPONDER;
	int left = is_reply ? peer_has_left(socket) : 0;

	if (left) {
		lose(socket, left & POLLHUP);
	} else if (iw_socket_is_unplugged(socket)) {
		timer_start(&loop_timers, timer, os_now_ns() + RESEND_NS);
	} else if (send(socket->watch.fd, socket->out, socket->out_size, MSG_NOSIGNAL) !=
		   (ssize_t)socket->out_size) {
		lose(socket, true);
	} else {
		iw_line_carry(socket->line, socket->side, socket->out, socket->out_size);
		if (is_reply)
			iw_cm_hear(socket->conn, IW_CM_SENT);
	}
}

void iw_socket_send(struct iw_socket *socket, const struct mpa_frame *frame)
{
	struct fault_verdict verdict = iw_socket_judge(socket, socket->side, frame);

	socket->out_size = mpa_frame_encode(frame, socket->out);
	if (socket->side == IW_RESPONDER) {
		socket->phase = IW_REPLYING;
		loop_change(&socket->watch, EPOLLRDHUP);
	}
	if (verdict.cut)
		plan_cut(socket, &verdict);
	else
		timer_start(&loop_timers, &socket->sending, os_now_ns() + verdict.delay_ns);
}

static int decode(const struct iw_socket *socket, struct mpa_frame *frame)
{
	return mpa_frame_decode(frame, kind_to_read(socket), socket->in, socket->in_size);
}

static void deliver(struct iw_socket *socket)
{
	struct mpa_frame frame;

	if (decode(socket, &frame) || iw_socket_enter(socket, IW_DECIDING))
		iw_cm_hear(socket->conn, IW_CM_RESET);
	else
		iw_cm_receive(socket->conn, &frame);
}

static void deliver_late(struct timer *timer)
{
	deliver(container_of(timer, struct iw_socket, pause));
}

/* What one of our own sockets has sent has been judged and captured there. */
static void take_frame(struct iw_socket *socket, const struct mpa_frame *frame)
{
	enum iw_side peer = iw_other_side(socket->side);
	struct fault_verdict verdict = { 0 };

	if (!socket->line->ends[peer].is_ours)
		verdict = iw_socket_judge(socket, peer, frame);
	if (verdict.cut)
		cut(socket);
	else if (verdict.delay_ns && iw_socket_enter(socket, IW_HOLDING) == 0)
		iw_socket_pause(socket, verdict.delay_ns, deliver_late);
	else
		deliver(socket);
}

static void read_frame(struct iw_socket *socket)
{
	struct mpa_frame frame;
	ssize_t got = 1;
	int missing;

	while ((missing = decode(socket, &frame)) > 0 &&
	       (got = recv(socket->watch.fd, socket->in + socket->in_size, missing, 0)) > 0)
		socket->in_size += got;
	if (got < 0 && errno == EAGAIN)
		return;
	iw_line_overhear(socket->line, socket->side, socket->in, socket->in_size);
	if (got <= 0)
		lose(socket, got < 0);
	else if (missing < 0)
		iw_cm_hear(socket->conn, IW_CM_RUBBISH);
	else
		take_frame(socket, &frame);
}

/* An initiator may send nothing more until it has the reply (RFC 5044, section 7.1.2). */
static void notice_impatience(struct iw_socket *socket)
{
	uint8_t byte;
	ssize_t got = recv(socket->watch.fd, &byte, sizeof byte, MSG_PEEK);

	if (got > 0)
		iw_cm_hear(socket->conn, IW_CM_RUBBISH);
	else if (got == 0 || errno != EAGAIN)
		lose(socket, got < 0);
}

static void socket_ready(struct watch *watch, uint32_t events)
{
	struct iw_socket *socket = container_of(watch, struct iw_socket, watch);

	if (socket->phase == IW_DIALLING)
		iw_dial_finish(socket);
	else if (socket->phase == IW_READING)
		read_frame(socket);
	else if (socket->phase == IW_DECIDING)
		notice_impatience(socket);
	else if (events & ~EPOLLIN)
		lose(socket, events & EPOLLHUP);
}

struct iw_socket *iw_socket_new(struct node *node, int fd, enum iw_side side)
{
	struct iw_socket *socket = calloc(1, sizeof *socket);

	if (!socket) {
		os_close(fd);
		return NULL;
	}
	socket->watch = (struct watch){ fd, socket_ready };
	socket->node = node;
	socket->side = side;
	timer_init(&socket->sending, write_frame);
	timer_init(&socket->cutting, cut_later);
	return socket;
}

void iw_socket_free(struct iw_socket *socket)
{
	iw_socket_unwatch(socket);
	timer_stop(&loop_timers, &socket->pause);
	timer_stop(&loop_timers, &socket->sending);
	timer_stop(&loop_timers, &socket->cutting);
	os_close(socket->watch.fd);
	if (socket->line) {
		iw_line_end(socket->line, socket->side, socket->cut == FAULT_CUT_RESET);
		iw_line_release(socket->line, socket->side);
	}
	if (socket->name.qpn)
		adapter_qpn_release(socket->node, socket->name.qpn);
	free(socket);
}
