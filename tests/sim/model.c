/* What each move does, and what must hold after it. */
#include "sim/model.h"

#include <errno.h>

#include "cm/ib/conn.h"

/* A server takes only an RTR by Write, so the third cannot agree with it. */
static const struct mpa_wishes server_wishes = { .rtrs = MPA_RTR_WRITE };
static const struct mpa_wishes client_wishes[MODEL_WISHES] = {
	{ .crc = false },
	{ .rtrs = MPA_ANY_RTR, .markers = true },
	{ .rtrs = MPA_RTR_SEND },
	{ .revision_1 = true, .crc = true },
};

static enum cm_port_space space_of(const struct model *model)
{
	return model->rules->datagram ? CM_SPACE_UDP : CM_SPACE_TCP;
}

static void start_server(struct model *model, enum sim_side side)
{
	model->sim->wishes = server_wishes;
	if (model->rules->routes & (ROUTE(A, side) | ROUTE(B, side)))
		sim_listen(model->sim, side, space_of(model), model->rules->backlog);
}

void model_start(struct model *model, const struct model_rules *rules, struct sim_config config)
{
	config.max_retries = rules->retries;
	config.iwarp = rules->iwarp;
	*model = (struct model){
		.rules = rules,
		.sim = sim_create(&config),
		.faults_left = rules->faults,
		.restarts_left = rules->restarts,
	};
	model->sim->late_completions = rules->late_completions;
	model->sim->late_routes = rules->late_routes;
	start_server(model, A);
	start_server(model, B);
}

static void play_connect(struct model *model, enum sim_side side, enum sim_side to)
{
	struct sim_id *id = sim_id_create(model->sim, side, space_of(model));

	model->attempts[model->attempts_made++] = (struct model_attempt){ .to = to };
	if (!id)
		return;
	id->label = model->attempts_made;

	int status = sim_resolve(id, to);

	if (status == 0)
		status = sim_connect(model->sim, id, NULL);
	if (status && status != -EINPROGRESS)
		sim_destroy(model->sim, id);
}

static uint64_t count_of(const struct model *model, enum sim_side side, enum cm_counter counter)
{
	return cm_node_counters(model->sim->nodes[side].cm)->of[counter];
}

static void deliver_req(struct model *model, struct sim_packet *packet, bool keep_copy)
{
	struct sim *sim = model->sim;
	const struct cm_mad req = sim_decode(packet);
	struct model_attempt *attempt = &model->attempts[req.private_data[CM_IP_HEADER_SIZE] - 1];
	uint64_t duplicates = count_of(model, attempt->to, CM_COUNT_DUPLICATE);

	attempt->comm_id = req.local_id;
	sim_deliver(sim, packet, keep_copy);
	if (attempt->admitted && sim->activity.arrivals)
		sim_violate(sim, "a copy of a REQ was taken for a new request");
	else if (attempt->admitted && (sim->activity.refusals || sim->activity.dreqs))
		sim_violate(sim, "a mere retry was refused");
	else if (!attempt->admitted &&
		 count_of(model, attempt->to, CM_COUNT_DUPLICATE) != duplicates)
		sim_violate(sim, "a new request was taken for a duplicate");
	attempt->admitted |= sim->activity.arrivals > 0;
}

/* The peer has found a REP stale: if that ends the connection, its REQ is owed a fresh answer. */
static void deliver_rej(struct model *model, struct sim_packet *packet, bool keep_copy)
{
	const struct cm_mad rej = sim_decode(packet);
	const struct cm_node *node = model->sim->nodes[packet->to].cm;
	uint64_t guid = sim_device(packet->from, 0)->guid;

	sim_deliver(model->sim, packet, keep_copy);
	if (rej.rej.reason != CM_REJ_STALE || rej.rej.subject != CM_ABOUT_REP ||
	    ib_cm_find_remote(node, guid, rej.local_id))
		return;
	for (size_t i = 0; i < model->attempts_made; i++)
		if (model->attempts[i].comm_id == rej.local_id)
			model->attempts[i].admitted = false;
}

static void play_delivery(struct model *model, struct sim_packet *packet, bool keep_copy)
{
	if (packet->kind == CM_MAD_REQ)
		deliver_req(model, packet, keep_copy);
	else if (packet->kind == CM_MAD_REJ)
		deliver_rej(model, packet, keep_copy);
	else
		sim_deliver(model->sim, packet, keep_copy);
}

static void play_completion(struct sim *sim, const struct mad_send *send)
{
	list_for_each_safe(debt, &sim->debts, struct sim_debt, link)
		if (debt->send == send)
			sim_pay(sim, debt);
}

static void play_restart(struct model *model, enum sim_side side)
{
	model->restarts_left--;
	sim_restart(model->sim, side);
	start_server(model, side);
	for (size_t i = 0; i < model->attempts_made; i++)
		if (model->attempts[i].to == side)
			model->attempts[i].admitted = false;
}

static void play_call(struct sim *sim, enum move_type type, struct sim_id *id)
{
	if (type == MOVE_FETCH) {
		sim_log(sim, "%c: #%u is fetched", sim_name(id->side), id->number);
		cm_id_fetched(id->cm);
	} else if (type == MOVE_ACCEPT) {
		sim_accept(sim, id, NULL);
	} else if (type == MOVE_ESTABLISH) {
		sim_establish(sim, id);
	} else if (type == MOVE_REJECT) {
		sim_reject(sim, id);
	} else if (type == MOVE_NOTIFY) {
		sim_notify(sim, id);
	} else if (type == MOVE_DISCONNECT) {
		sim_disconnect(sim, id);
	} else {
		sim_destroy(sim, id);
	}
}

static bool sockets_are_quiet(const struct sim *sim)
{
	list_for_each(socket, &sim->sockets, struct iw_socket, link)
		for (enum tcp_step step = 0; step < TCP_FIRST_FAULT; step++)
			if (tcp_can(socket, step))
				return false;
	return true;
}

static bool is_quiet(const struct sim *sim)
{
	size_t remembered = sim->nodes[A].cm->past_request_count;

	remembered += sim->nodes[B].cm->past_request_count;
	return list_is_empty(&sim->packets) && list_is_empty(&sim->debts) &&
	       sim->timers.count == remembered && sockets_are_quiet(sim);
}

/* Once nothing more can happen by itself, no program may be left waiting for the core. */
static void check_quiet(struct sim *sim)
{
	list_for_each(id, &sim->ids, struct sim_id, link)
		if (id->phase == SIM_CONNECTING || id->phase == SIM_ACCEPTED ||
		    id->phase == SIM_DISCONNECTING || id->phase == SIM_DIALLING ||
		    id->phase == SIM_ACCEPTING ||
		    (sim->config.iwarp && id->phase == SIM_CONNECTED && !tcp_socket_of(id)))
			sim_violate(sim, "#%u waits for an event that will never come", id->number);
}

/* A QP number in use by a connection, if only by its timewait, must not look free. */
static void check_qpns(struct sim *sim, const struct sim_node *node)
{
	list_for_each(conn, &node->cm->connections, struct ib_cm_conn, link)
		if (conn->qp.local_qpn && conn->state == IB_CM_TIMEWAIT &&
		    !(node->held_qpns >> conn->qp.local_qpn & 1))
			sim_violate(sim, "a QP number in timewait was released");
}

static void play(struct model *model, const struct move *move)
{
	struct sim *sim = model->sim;

	switch (move->type) {
	case MOVE_CONNECT:
		sim->wishes = client_wishes[move->detail];
		play_connect(model, move->side, move->to);
		break;
	case MOVE_DELIVER:
	case MOVE_DUPLICATE:
		model->faults_left -= move->type == MOVE_DUPLICATE;
		play_delivery(model, move->subject, move->type == MOVE_DUPLICATE);
		break;
	case MOVE_DROP:
		model->faults_left--;
		sim_drop(sim, move->subject);
		break;
	case MOVE_COMPLETE:
		play_completion(sim, ((struct sim_debt *)move->subject)->send);
		break;
	case MOVE_FIND_ROUTE:
		sim_pay(sim, move->subject);
		break;
	case MOVE_EXPIRE:
		model->faults_left -= model_expiry_is_fault(model);
		sim_log(sim, "a timer expires");
		sim_expire(sim, move->subject);
		break;
	case MOVE_TCP:
	case MOVE_TCP_FAULT:
		model->faults_left -= move->type == MOVE_TCP_FAULT;
		tcp_take(move->subject, move->detail);
		break;
	case MOVE_RESTART:
		play_restart(model, move->side);
		break;
	default:
		play_call(sim, move->type, move->subject);
	}
}

void model_check(struct model *model)
{
	struct sim *sim = model->sim;

	sim_check_holders(sim);
	check_qpns(sim, &sim->nodes[A]);
	check_qpns(sim, &sim->nodes[B]);
	if (sim->config.iwarp &&
	    (count_of(model, A, CM_COUNT_UNEXPECTED) || count_of(model, B, CM_COUNT_UNEXPECTED)))
		sim_violate(sim, "the table has no cell for something that happened");
	if (is_quiet(sim))
		check_quiet(sim);
}

void model_play(struct model *model, const struct move *move)
{
	struct move next = *move;

	do {
		model->sim->activity = (struct sim_activity){ 0 };
		play(model, &next);
		model_check(model);
	} while (model->rules->hurry_inert_moves && !model->sim->violation[0] &&
		 model_find_inert_move(model, &next));
}

void model_check_rest(struct model *model)
{
	if (is_quiet(model->sim))
		sim_wind_down(model->sim);
}
