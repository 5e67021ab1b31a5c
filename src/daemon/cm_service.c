/*
 * One connection manager for each node, and how long it keeps that node after its last run.
 *
 * A host outlives its programs: it goes on repeating a DREQ, sits out timewait, and answers a DREQ
 * whose DREP was lost. All that is for the sake of other programs, so it ends when none is left.
 * Programs on other hosts cannot be seen, so for them it goes on for a bounded time.
 */
#include <assert.h>
#include <errno.h>
#include <stdlib.h>

#include "base/os.h"
#include "daemon/adapter_service.h"
#include "daemon/cm_grace.h"
#include "daemon/cm_second_try.h"
#include "daemon/cm_wire.h"
#include "daemon/fabric.h"
#include "daemon/iw_host.h"
#include "daemon/run.h"
#include "daemon/subnet_service.h"
#include "daemon/tap_service.h"

/* For how long a peer may repeat a DREQ. */
#define LINGER_NS (75 * NS_PER_S)
/* Time for another host to ask twice more, if our last answer was lost. */
#define WIRE_LINGER_NS (10 * NS_PER_S)

static uint32_t speedup = 1;

static uint64_t now_ns(void *context)
{
	(void)context;
	return os_now_ns();
}

uint64_t cm_deadline_after(uint64_t duration_ns)
{
	return os_now_ns() + duration_ns / speedup;
}

static void note_debt(struct cm_station *station, const struct cm_packet *packet,
		      enum cm_mad_kind sent)
{
	if (node_finds_on_wire(station->node, &packet->destination)) {
		station->has_used_wire = true;
		if (sent == CM_MAD_DREP || sent == CM_MAD_REJ || sent == CM_MAD_SIDR_REP)
			timer_start(&loop_timers, &station->wire_linger,
				    cm_deadline_after(WIRE_LINGER_NS));
	} else if (sent == CM_MAD_DREP) {
		const struct node *peer = cm_wire_peer(station, packet);

		if (!peer || peer->first != station->node->first)
			timer_start(&loop_timers, &station->linger, cm_deadline_after(LINGER_NS));
	}
}

static void send_mad(void *context, struct cm_adapter *adapter, const struct cm_packet *packet,
		     uint64_t owner, struct mad_send *send)
{
	struct cm_station *station = cm_station_for(context, adapter);
	struct cm_mad mad;
	int error = cm_mad_decode(&mad, packet->mad, MAD_SIZE);

	assert(error == 0);
	note_debt(station, packet, mad.kind);
	if (!cm_grace_hold(station, packet, &mad, owner))
		cm_wire_send(station, packet, owner);
	if (send)
		cm_mad_sent(send);
}

static void hold_qpn(void *context, struct cm_adapter *adapter, uint32_t qpn, bool held)
{
	const struct cm_station *station = cm_station_for(context, adapter);

	if (held)
		adapter_qpn_hold(station->node, qpn);
	else
		adapter_qpn_release(station->node, qpn);
}

static void trace(void *context, const struct cm_trace *step)
{
	tap_step(((struct cm_station *)context)->node, step);
}

static const struct cm_host host = {
	.now_ns = now_ns,
	.send_mad = send_mad,
	.send_to_sa = gsi_send_to_sa,
	.hold_qpn = hold_qpn,
	.find_adapter = cm_route_find_adapter,
	.binds_loosely = cm_route_binds_loosely,
	.find_route = cm_route_find,
	.request = cm_ids_request,
	.event = cm_ids_event,
	.discard = cm_ids_discard,
	.trace = trace,
};

static const struct iw_cm_host iw_host = {
	.try_port = iw_offer_try_port,
	.listen = iw_listen,
	.unlisten = iw_unlisten,
	.connect = iw_dial,
	.claim = iw_stream_claim,
	.send = iw_socket_send,
	.start = iw_stream_start,
	.stop = iw_stream_stop,
	.close = iw_stream_close,
	.finish_call = cm_ids_finish_call,
};

/* Waking the loop is enough: it asks node_busy() after each turn. */
static void linger_over(struct timer *timer)
{
	(void)timer;
}

static void node_removed(struct node *node)
{
	struct cm_station *station = cm_station_of(node);

	timer_stop(&loop_timers, &station->linger);
	timer_stop(&loop_timers, &station->wire_linger);
	timer_stop(&loop_timers, &station->last_call);
	cm_grace_forget(station);
	cm_second_try_forget(station);
	if (station->core && node == node->first)
		cm_node_destroy(station->core);
	gsi_close(&station->gsi);
	iw_linger_forget(node);
	free(station);
	node->state[SERVICE_CM] = NULL;
}

static int node_added(struct node *node)
{
	struct cm_station *station = calloc(1, sizeof *station);
	/* Never from --seed: a node that restarts must not be taken for its former self. */
	const struct cm_config config = { .host = &host,
					  .iw_host = fabric.kind == DEVICE_IWARP ? &iw_host : NULL,
					  .context = station,
					  .memory = &cm_heap,
					  .timers = &loop_timers,
					  .registry = &fabric.objects,
					  .seed = os_random(),
					  .speedup = speedup };

	if (!station)
		return -ENOMEM;
	node->state[SERVICE_CM] = station;
	station->node = node;
	timer_init(&station->linger, linger_over);
	timer_init(&station->wire_linger, linger_over);
	timer_init(&station->last_call, linger_over);

	int error = 0;

	if (node == node->first)
		error = cm_node_create(&config, &station->core);
	else
		station->core = cm_station_of(node->first)->core;
	if (!error && fabric.kind == DEVICE_IB) {
		error = gsi_open(&station->gsi, node, station->core);
		station->adapter = station->gsi.adapter;
	} else if (!error) {
		error = cm_adapter_create(station->core, &node->id.device, &station->adapter);
	}
	if (error)
		node_removed(node);
	return error;
}

static void port_changed(struct node *node, unsigned events)
{
	gsi_port_changed(cm_gsi_of(node), events);
}

static bool node_busy(const struct node *node)
{
	const struct cm_station *station = cm_station_of(node);
	bool has_connections = cm_node_has_connections(station->core);

	if (iw_lingers_for(node))
		return true;
	/* Whatever other hosts send, they keep it no longer than this. */
	if (station->has_used_wire)
		return station->last_call.running &&
		       (has_connections || station->wire_linger.running ||
			(station->linger.running && !list_is_empty(&fabric.runs)));
	return !list_is_empty(&fabric.runs) && (station->linger.running || has_connections);
}

static void run_ended(struct run *run)
{
	if (run->node->netdev)
		timer_start(&loop_timers, &cm_station_of(run->node)->last_call,
			    cm_deadline_after(LINGER_NS));
}

static int run_starting(struct run *run, struct run_options *options)
{
	const char *given = run_option(options, "speedup", NULL);
	uint32_t wanted = given ? MAX_OF(strtoul(given, NULL, 10), 1) : 1;
	int company = wanted == speedup ? 0 : run_has_company(run);

	if (company < 0)
		return company;
	if (company && given)
		return run_refuse(options,
				  "--speedup %u contradicts fabric %s, in use with --speedup %u",
				  wanted, fabric.name, speedup);
	if (company)
		return 0;
	speedup = wanted;
	list_for_each(node, &fabric.nodes, struct node, in_fabric)
		cm_node_set_speedup(cm_station_of(node)->core, speedup);
	return 0;
}

static void client_gone(struct client *client)
{
	cm_ids_client_gone(client);
	iw_streams_client_gone(client);
}

static bool port_listens(const struct node *node, uint16_t port)
{
	return cm_node_listens_on(cm_station_of(node)->core, port);
}

static void fabric_status(json_t *status)
{
	uint64_t losses = cm_wire_losses() + subnet_wire_losses();

	json_object_set_new(status, "speedup", json_integer(speedup));
	json_object_set_new(status, "undelivered_mads", json_integer((json_int_t)losses));
}

static int start(void)
{
	cm_wire_start();
	return 0;
}

static const struct handler handlers[] = {
	{ CM_CALL, cm_ids_on_command, sizeof(struct cm_command), 0 },
	{ CM_POST, cm_ids_on_command, sizeof(struct cm_command), 0 },
};

const struct service cm_service = {
	.handlers = handlers,
	.handler_count = ARRAY_SIZE(handlers),
	.start = start,
	.stop = cm_wire_stop,
	.node_added = node_added,
	.node_busy = node_busy,
	.port_changed = port_changed,
	.node_removed = node_removed,
	.run_starting = run_starting,
	.run_ended = run_ended,
	.client_gone = client_gone,
	.port_listens = port_listens,
	.node_status = cm_status_of_node,
	.fabric_status = fabric_status,
};
