/* The simulated programs: their calls, and which events they may get in which order. */
#include <errno.h>

#include "sim/tcp.h"

enum { FIRST_QPN = 2, RETRY_COUNT = 7 };

static const char *const phase_names[] = {
	[SIM_NEW] = "new",
	[SIM_LISTENING] = "listening",
	[SIM_DIALLING] = "inside connect",
	[SIM_CONNECTING] = "connecting",
	[SIM_ANSWERED] = "answered",
	[SIM_REQUESTED] = "not yet accepted",
	[SIM_ACCEPTING] = "inside accept",
	[SIM_ACCEPTED] = "accepted",
	[SIM_CONNECTED] = "connected",
	[SIM_DISCONNECTING] = "disconnecting",
	[SIM_DISCONNECTED] = "disconnected",
	[SIM_OVER] = "finished",
	[SIM_DESTROYED] = "destroyed",
};

struct legal_event {
	enum sim_phase from;
	enum cm_event_type event;
	enum sim_phase to;
};

/* No way leads back, so ESTABLISHED and DISCONNECTED come at most once each. */
static const struct legal_event legal_on_ib[] = {
	{ SIM_NEW, CM_EVENT_ADDR_RESOLVED, SIM_NEW },
	{ SIM_NEW, CM_EVENT_ADDR_ERROR, SIM_NEW },
	{ SIM_NEW, CM_EVENT_ROUTE_RESOLVED, SIM_NEW },
	{ SIM_NEW, CM_EVENT_MULTICAST_JOIN, SIM_NEW },
	{ SIM_NEW, CM_EVENT_CONNECT_REQUEST, SIM_REQUESTED },
	{ SIM_CONNECTING, CM_EVENT_CONNECT_RESPONSE, SIM_ANSWERED },
	{ SIM_CONNECTING, CM_EVENT_REJECTED, SIM_OVER },
	{ SIM_CONNECTING, CM_EVENT_UNREACHABLE, SIM_OVER },
	{ SIM_ANSWERED, CM_EVENT_REJECTED, SIM_OVER },
	{ SIM_ACCEPTED, CM_EVENT_ESTABLISHED, SIM_CONNECTED },
	{ SIM_ACCEPTED, CM_EVENT_REJECTED, SIM_OVER },
	{ SIM_ACCEPTED, CM_EVENT_UNREACHABLE, SIM_OVER },
	{ SIM_ACCEPTED, CM_EVENT_DISCONNECTED, SIM_DISCONNECTED },
	{ SIM_CONNECTED, CM_EVENT_REJECTED, SIM_OVER },
	{ SIM_CONNECTED, CM_EVENT_DISCONNECTED, SIM_DISCONNECTED },
	{ SIM_DISCONNECTING, CM_EVENT_REJECTED, SIM_OVER },
	{ SIM_DISCONNECTING, CM_EVENT_DISCONNECTED, SIM_DISCONNECTED },
	{ SIM_DISCONNECTED, CM_EVENT_TIMEWAIT_EXIT, SIM_OVER },
};

static const struct legal_event legal_on_iwarp[] = {
	{ SIM_NEW, CM_EVENT_ADDR_RESOLVED, SIM_NEW },
	{ SIM_NEW, CM_EVENT_ROUTE_RESOLVED, SIM_NEW },
	{ SIM_NEW, CM_EVENT_CONNECT_REQUEST, SIM_REQUESTED },
	{ SIM_CONNECTING, CM_EVENT_ESTABLISHED, SIM_CONNECTED },
	{ SIM_CONNECTING, CM_EVENT_REJECTED, SIM_OVER },
	{ SIM_CONNECTING, CM_EVENT_UNREACHABLE, SIM_OVER },
	{ SIM_CONNECTING, CM_EVENT_CONNECT_ERROR, SIM_OVER },
	{ SIM_ACCEPTED, CM_EVENT_ESTABLISHED, SIM_CONNECTED },
	{ SIM_CONNECTED, CM_EVENT_DISCONNECTED, SIM_OVER },
	{ SIM_DISCONNECTING, CM_EVENT_DISCONNECTED, SIM_OVER },
};

static bool advance_phase(const struct sim *sim, struct sim_id *id, enum cm_event_type event)
{
	const struct legal_event *legal_events = sim->config.iwarp ? legal_on_iwarp : legal_on_ib;
	size_t count = sim->config.iwarp ? ARRAY_SIZE(legal_on_iwarp) : ARRAY_SIZE(legal_on_ib);

	if (id->datagram && id->phase == SIM_CONNECTING && event == CM_EVENT_ESTABLISHED) {
		id->phase = SIM_OVER;
		return true;
	}
	for (size_t i = 0; i < count; i++) {
		if (legal_events[i].from == id->phase && legal_events[i].event == event) {
			id->phase = legal_events[i].to;
			return true;
		}
	}
	return false;
}

/* A completion can report only that the very message that it completes has had no answer. */
static void check_completion(struct sim *sim, const struct sim_id *id, const struct cm_event *event)
{
	enum cm_mad_kind awaited = CM_MAD_DREQ;

	if (id->phase == SIM_CONNECTING)
		awaited = id->datagram ? CM_MAD_SIDR_REQ : CM_MAD_REQ;
	else if (id->phase == SIM_ACCEPTED)
		awaited = CM_MAD_REP;
	if (sim->completing->kind != awaited || event->status != -ETIMEDOUT)
		sim_violate(sim, "the late completion of a %s passed for the failure of a %s",
			    cm_mad_name(sim->completing->kind), cm_mad_name(awaited));
}

/* One whose socket has been closed again is past asking. */
static void check_qp_is_ready(struct sim *sim, const struct sim_id *id)
{
	const struct iw_socket *socket = tcp_socket_of(id);

	if (socket && !socket->is.started)
		sim_violate(sim, "#%u was told that it is connected before its QP was", id->number);
}

void sim_take_return(struct sim *sim, struct sim_id *id, int status)
{
	sim_log(sim, "        %c #%u: its call returns %d", sim_name(id->side), id->number, status);
	if (id->phase != SIM_DIALLING && id->phase != SIM_ACCEPTING)
		sim_violate(sim, "#%u returned from a call when it was %s", id->number,
			    phase_names[id->phase]);
	if (id->phase == SIM_ACCEPTING && status == 0)
		check_qp_is_ready(sim, id);
	id->returned = status;
	id->phase = status ? SIM_OVER : id->phase == SIM_DIALLING ? SIM_CONNECTING : SIM_ACCEPTED;
}

void sim_take_event(struct sim *sim, struct sim_id *id, const struct cm_event *event)
{
	sim_log(sim, "        %c #%u gets %s, status %d", sim_name(id->side), id->number,
		cm_event_name(event->type), event->status);
	if (sim->completing)
		check_completion(sim, id, event);
	if (!advance_phase(sim, id, event->type))
		sim_violate(sim, "#%u got %s when it was %s", id->number,
			    cm_event_name(event->type), phase_names[id->phase]);
	if (event->type == CM_EVENT_ESTABLISHED)
		check_qp_is_ready(sim, id);
	if (event->type == CM_EVENT_CONNECT_RESPONSE && id->label &&
	    event->param.private_data[0] != id->label)
		sim_violate(sim, "#%u got the REP of another attempt", id->number);
	if (sim->config.keep_events) {
		struct sim_event *kept = sim_allocate(sim, sizeof *kept);

		kept->id = id;
		kept->event = *event;
		list_append(&sim->events, &kept->link);
	}
}

struct sim_id *sim_adopt(struct sim *sim, enum sim_side side, struct cm_id *cm, bool datagram)
{
	struct sim_id *id = sim_allocate(sim, sizeof *id);

	id->cm = cm;
	id->side = side;
	id->number = ++sim->ids_made;
	id->datagram = datagram;
	list_append(&sim->ids, &id->link);
	cm_id_set_context(cm, id);
	return id;
}

struct sim_id *sim_id_create(struct sim *sim, enum sim_side side, enum cm_port_space space)
{
	const struct cm_id_params params = {
		.space = space,
		.qp_type = IBV_QPT_UC,
		.owner = sim->ids_made + 1,
		.mpa = sim->wishes,
	};
	struct cm_id *cm;

	if (cm_id_create(sim->nodes[side].cm, &params, &cm))
		return NULL;
	return sim_adopt(sim, side, cm, space == CM_SPACE_UDP);
}

struct sim_id *sim_listen(struct sim *sim, enum sim_side side, enum cm_port_space space,
			  int backlog)
{
	struct sim_id *id = sim_id_create(sim, side, space);
	struct cm_address any = cm_address_any(AF_INET);

	if (!id)
		return NULL;
	sim_log(sim, "%c: #%u listens", sim_name(side), id->number);
	any.port = SIM_PORT;
	if (cm_id_bind(id->cm, &any) || cm_id_listen(id->cm, backlog)) {
		sim_destroy(sim, id);
		return NULL;
	}
	id->phase = SIM_LISTENING;
	return id;
}

int sim_resolve(struct sim_id *id, enum sim_side to)
{
	const struct cm_address destination = sim_address(to, 0, AF_INET, SIM_PORT);
	int error = cm_id_resolve_addr(id->cm, NULL, &destination);

	return error ? error : cm_id_resolve_route(id->cm, 2000);
}

uint32_t sim_free_qpn(const struct sim *sim, enum sim_side side)
{
	uint64_t taken = sim->nodes[side].held_qpns | ((1U << FIRST_QPN) - 1);

	list_for_each(id, &sim->ids, struct sim_id, link)
		if (id->side == side && id->cm && id->qpn < SIM_TRACKED_QPNS)
			taken |= UINT64_C(1) << id->qpn;
	return (uint32_t)__builtin_ctzll(~taken);
}

static struct cm_conn_param param_for(const struct sim *sim, const struct sim_id *id,
				      const struct cm_conn_param *given)
{
	if (given)
		return *given;
	return (struct cm_conn_param){
		.qp_num = sim_free_qpn(sim, id->side),
		.responder_resources = 1,
		.initiator_depth = 1,
		.retry_count = RETRY_COUNT,
		.rnr_retry_count = RETRY_COUNT,
		.private_data_len = 1,
		.private_data = { id->label },
	};
}

static void log_call(const struct sim *sim, const struct sim_id *id, const char *call)
{
	sim_log(sim, "%c: #%u %s", sim_name(id->side), id->number, call);
}

int sim_connect(struct sim *sim, struct sim_id *id, const struct cm_conn_param *given)
{
	const struct cm_conn_param param = param_for(sim, id, given);

	log_call(sim, id, "connects");

	int error = cm_id_connect(id->cm, &param);

	if (!error || error == -EINPROGRESS) {
		id->phase = error ? SIM_DIALLING : SIM_CONNECTING;
		id->returned = error;
		id->qpn = param.qp_num;
	}
	return error;
}

int sim_accept(struct sim *sim, struct sim_id *id, const struct cm_conn_param *given)
{
	const struct cm_conn_param param = param_for(sim, id, given);

	log_call(sim, id, "accepts");

	int error = cm_id_accept(id->cm, &param);

	if (error == -EINPROGRESS) {
		if (id->phase != SIM_REQUESTED)
			sim_violate(sim, "#%u could accept when it was %s", id->number,
				    phase_names[id->phase]);
		id->phase = SIM_ACCEPTING;
		id->returned = error;
		id->qpn = param.qp_num;
		return error;
	}
	/* On iWARP a call that is out of turn changes nothing. */
	if (sim->config.iwarp && id->phase != SIM_REQUESTED)
		return error;
	id->phase = error || id->datagram ? SIM_OVER : SIM_ACCEPTED;
	id->qpn = error ? 0 : param.qp_num;
	return error;
}

int sim_establish(struct sim *sim, struct sim_id *id)
{
	log_call(sim, id, "takes the REP");

	int error = cm_id_accept(id->cm, NULL);

	if (!error)
		id->phase = SIM_CONNECTED;
	else if (sim->config.iwarp)
		id->phase = SIM_OVER;
	return error;
}

int sim_reject(struct sim *sim, struct sim_id *id)
{
	log_call(sim, id, "rejects");

	int error = cm_id_reject(id->cm, 0, NULL, 0);

	if (!error || error == -ECONNRESET)
		id->phase = SIM_OVER;
	return error;
}

int sim_notify(struct sim *sim, struct sim_id *id)
{
	log_call(sim, id, "sees data and notifies");
	return cm_id_notify(id->cm, IBV_EVENT_COMM_EST);
}

int sim_disconnect(struct sim *sim, struct sim_id *id)
{
	log_call(sim, id, "disconnects");

	int error = cm_id_disconnect(id->cm);

	if (!error && id->phase == SIM_CONNECTED)
		id->phase = SIM_DISCONNECTING;
	return error;
}

void sim_destroy(struct sim *sim, struct sim_id *id)
{
	struct cm_id *cm = id->cm;

	log_call(sim, id, "is destroyed");
	id->cm = NULL;
	id->phase = SIM_DESTROYED;
	cm_id_destroy(cm);
}
