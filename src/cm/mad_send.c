#include "cm/mad_send.h"

#include <assert.h>
#include <errno.h>

static void pack(struct cm_packet *packet, const struct mad_peer *peer, const struct cm_mad *mad)
{
	packet->source = peer->local;
	packet->destination = peer->remote;
	packet->peer = peer->route;
	cm_mad_encode(mad, packet->mad);
}

void mad_send_once(struct cm_adapter *adapter, const struct mad_peer *peer,
		   const struct cm_mad *mad, uint64_t owner)
{
	struct cm_node *node = adapter->node;
	struct cm_packet packet;

	pack(&packet, peer, mad);
	node->counters.sent[mad->kind]++;
	node->config.host->send_mad(node->config.context, adapter, &packet, owner, NULL);
}

static struct cm_node *node_of(const struct mad_send *send)
{
	return send->request.adapter->node;
}

static void transmit(struct mad_send *send)
{
	struct cm_node *node = node_of(send);

	/* The timer starts first: a completion from inside the callback must find it running. */
	cm_start_timer(node, &send->timer, send->request.interval_ns);
	send->under_way++;
	node->counters.sent[send->kind]++;
	node->config.host->send_mad(node->config.context, send->request.adapter, &send->packet,
				    send->request.owner, send);
}

static void free_send(struct mad_send *send)
{
	cm_release_child(node_of(send), send, &send->sender);
}

static void complete_if_ended(struct mad_send *send)
{
	if (send->timer.running || send->under_way)
		return;
	send->request.complete(send->request.sender, send);
	free_send(send);
}

static void on_silence(struct timer *timer)
{
	struct mad_send *send = container_of(timer, struct mad_send, timer);

	if (!send->request.retries) {
		complete_if_ended(send);
		return;
	}
	send->request.retries--;
	node_of(send)->counters.of[CM_COUNT_RETRIES]++;
	transmit(send);
}

int mad_send_start(const struct mad_request *request, const struct mad_peer *peer,
		   const struct cm_mad *mad, struct mad_send **started)
{
	struct mad_send *send = cm_allocate(request->adapter->node, sizeof *send);

	if (!send)
		return -ENOMEM;
	send->request = *request;
	send->kind = mad->kind;
	pack(&send->packet, peer, mad);
	timer_init(&send->timer, on_silence);
	object_hold(&send->sender, request->sender, NULL, "send queue");
	*started = send;
	transmit(send);
	return 0;
}

void mad_send_set_interval(struct mad_send *send, uint64_t interval_ns)
{
	send->request.interval_ns = interval_ns;
	cm_start_timer(node_of(send), &send->timer, interval_ns);
}

void mad_send_cancel(struct mad_send *send)
{
	timer_stop(node_of(send)->config.timers, &send->timer);
	if (!send->under_way)
		free_send(send);
}

void cm_mad_sent(struct mad_send *send)
{
	assert(send->under_way);
	send->under_way--;
	complete_if_ended(send);
}
