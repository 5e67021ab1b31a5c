/*
 * A socket that an adapter has been given: control/stream_messages.h is the contract. An adapter
 * that goes is taken to have reported the end of all its streams.
 */
#include <errno.h>
#include <stdio.h>

#include "daemon/adapter_service.h"
#include "daemon/fabric.h"
#include "daemon/iw_host.h"
#include "daemon/run.h"

static struct iw_socket *streams;

int iw_stream_claim(struct iw_socket *socket, uint32_t qpn)
{
	if (!adapter_with_idle_qp(socket->node, qpn))
		return -EINVAL;
	socket->name.qpn = qpn;
	adapter_qpn_hold(socket->node, qpn);
	return 0;
}

static void fail_to_start(struct timer *timer)
{
	iw_cm_hear(container_of(timer, struct iw_socket, pause)->conn, IW_CM_ENDED);
}

static void follow_cables(struct iw_socket *socket)
{
	bool is_unplugged = iw_socket_is_unplugged(socket);

	if (is_unplugged != socket->is_unplugged)
		adapter_notify(
			socket->adapter,
			&CONTROL_MESSAGE(is_unplugged ? STREAM_CUT : STREAM_MEND, &socket->name, ));
	socket->is_unplugged = is_unplugged;
}

void iw_streams_follow_cables(void)
{
	for (struct iw_socket *socket = streams; socket; socket = socket->hh.next)
		follow_cables(socket);
}

void iw_stream_start(struct iw_socket *socket, const struct mpa_terms *terms)
{
	struct client *adapter = adapter_with_idle_qp(socket->node, socket->name.qpn);

	iw_socket_unwatch(socket);
	socket->phase = IW_HANDED_OVER;
	socket->name.number = ++fabric.last.stream;
	/* A peer that has replied without waiting for our request does not get it. */
	timer_stop(&loop_timers, &socket->sending);
	if (adapter)
		HASH_ADD(hh, streams, name.number, sizeof socket->name.number, socket);
	if (!socket->hh.tbl) {
		iw_socket_pause(socket, 0, fail_to_start);
		return;
	}

	const struct iw_line_end *peer = &socket->line->ends[iw_other_side(socket->side)];
	const struct stream_start start = { socket->name, *terms, !peer->is_ours };

	adapter_tap_for_peer(adapter, run_find(peer->owner));
	socket->adapter = adapter;
	adapter_notify(adapter, &CONTROL_MESSAGE(STREAM_START, &start, .fd_count = 1,
						 .fds = { socket->watch.fd }));
	follow_cables(socket);
}

void iw_stream_stop(struct iw_socket *socket)
{
	struct client *adapter = socket->name.number
					 ? socket->adapter
					 : adapter_with_idle_qp(socket->node, socket->name.qpn);

	if (adapter)
		adapter_notify(adapter, &CONTROL_MESSAGE(STREAM_STOP, &socket->name, ));
}

static bool leads_to_another_host(const struct iw_socket *socket)
{
	const struct iw_line_end *peer = &socket->line->ends[iw_other_side(socket->side)];

	return socket->node->id.device.netdev && !peer->is_ours &&
	       !cm_address_same_host(&peer->tcp, &socket->line->ends[socket->side].tcp);
}

void iw_stream_close(struct iw_socket *socket)
{
	bool holds_fin =
		socket->phase == IW_HANDED_OVER && !socket->cut && leads_to_another_host(socket);

	if (!holds_fin)
		iw_socket_hang_up(socket);
	socket->conn = NULL;
	if (socket->phase == IW_HANDED_OVER) {
		iw_linger(socket->node, socket->watch.fd, holds_fin);
		socket->watch.fd = -1;
	}
	if (!socket->adapter) {
		iw_socket_free(socket);
		return;
	}
	iw_stream_stop(socket);
	timer_stop(&loop_timers, &socket->cutting);
}

bool iw_stream_leads_to(const struct node *node, const struct cm_address *destination)
{
	for (const struct iw_socket *socket = streams; socket; socket = socket->hh.next)
		if (socket->conn && socket->node == node &&
		    socket->call.destination.port == destination->port &&
		    cm_address_same_host(&socket->call.destination, destination))
			return true;
	return false;
}

static void end(struct iw_socket *socket, enum stream_ending ending)
{
	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the table has this socket in it
	HASH_DELETE(hh, streams, socket);
	socket->adapter = NULL;
	if (!socket->conn)
		iw_socket_free(socket);
	else if (ending == STREAM_NO_DESCRIPTOR || ending == STREAM_NO_MEMORY)
		iw_cm_starve(socket->conn, ending == STREAM_NO_MEMORY ? -ENOMEM : -EMFILE);
	else
		iw_cm_hear(socket->conn, IW_CM_ENDED);
}

static struct iw_socket *find_stream(const struct client *client, uint64_t number)
{
	struct iw_socket *socket;

	HASH_FIND(hh, streams, &number, sizeof number, socket);
	return socket && socket->adapter == client ? socket : NULL;
}

static void note_ending(const struct iw_socket *socket, const struct stream_report *report)
{
	static const char *const reasons[STREAM_ENDINGS] = {
		[STREAM_UNUSABLE_QP] = "the QP cannot take the stream",
		[STREAM_CLOSED_BY_PEER] = "the peer has closed the stream",
		[STREAM_BROKEN] = "the stream was reset",
		[STREAM_TERMINATE_SENT] = "sent",
		[STREAM_TERMINATE_RECEIVED] = "received",
		[STREAM_NO_DESCRIPTOR] = "the process has no descriptor for the stream",
		[STREAM_NO_MEMORY] = "the process has no memory for the stream",
	};
	char text[sizeof "received Terminate: layer 255, type 255, code 255"];
	const char *reason = report->ending < STREAM_ENDINGS ? reasons[report->ending] : NULL;

	if (report->ending == STREAM_TERMINATE_SENT ||
	    report->ending == STREAM_TERMINATE_RECEIVED) {
		snprintf(text, sizeof text, "%s Terminate: layer %u, type %u, code %u",
			 reasons[report->ending], report->layer, report->type, report->code);
		reason = text;
	}
	if (reason)
		iw_line_note(socket->line, socket->side, reason);
	if (report->ending == STREAM_CLOSED_BY_PEER || report->ending == STREAM_BROKEN)
		iw_line_overhear_end(socket->line, socket->side, report->ending == STREAM_BROKEN);
}

void iw_streams_on_report(struct client *client, struct control_message *message)
{
	const struct stream_report *report = message->body;
	struct iw_socket *socket = find_stream(client, report->name.number);

	if (!socket)
		return;
	if (report->news == STREAM_ENDED) {
		note_ending(socket, report);
		end(socket, report->ending);
	} else if (socket->conn) {
		iw_cm_hear(socket->conn,
			   report->news == STREAM_STARTED ? IW_CM_STARTED : IW_CM_RTR_SEEN);
	}
}

static enum iw_side sender_of(const struct iw_socket *socket, const struct stream_passage *passage)
{
	return passage->is_sent ? socket->side : iw_other_side(socket->side);
}

void iw_streams_on_judge(struct client *client, struct control_message *message)
{
	const struct stream_passage *passage = message->body;
	struct iw_socket *socket = find_stream(client, passage->number);
	struct fault_verdict verdict = { 0 };

	if (socket)
		verdict = iw_socket_judge(socket, sender_of(socket, passage), NULL);

	const struct stream_verdict reply = {
		.fate = verdict.cut == FAULT_CUT_RESET ? STREAM_RESET
			: verdict.cut		       ? STREAM_CLOSE
			: verdict.delay_ns	       ? STREAM_DELAY
						       : STREAM_PASS,
		.kills = verdict.kill,
		.unplugs = verdict.unplug,
		.delay_ns = verdict.delay_ns,
	};

	client_reply(client, &CONTROL_MESSAGE(message->type, &reply, ));
}

void iw_streams_on_capture(struct client *client, struct control_message *message)
{
	const struct stream_capture *capture = message->body;
	const struct iw_socket *socket = find_stream(client, capture->of.number);

	if (socket)
		iw_line_carry(socket->line, sender_of(socket, &capture->of), capture->bytes,
			      message->size - offsetof(struct stream_capture, bytes));
	client_reply_status(client, message->type, 0);
}

void iw_streams_client_gone(struct client *client)
{
	struct iw_socket *socket, *next;

	if (!client->state[SERVICE_ADAPTER])
		return;
	HASH_ITER(hh, streams, socket, next) {
		if (socket->adapter == client)
			end(socket, STREAM_CLOSED_HERE);
	}
}
