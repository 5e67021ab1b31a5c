/* Which moves a position offers. */
#include "cm/ib/conn.h"
#include "cm/id/state.h"
#include "cm/iw/conn.h"
#include "sim/model.h"

struct move_list {
	const struct model *model;
	struct move *moves;
	size_t count;
};

static void offer_move(struct move_list *list, struct move move)
{
	if (list->model->rules->moves & MOVE_BIT(move.type) && list->count < MODEL_MOVES_MAX)
		list->moves[list->count++] = move;
}

static void offer(struct move_list *list, enum move_type type, void *subject)
{
	offer_move(list, (struct move){ .type = type, .subject = subject });
}

/* Any call at any time, for another thread may make it while this one is inside connect or accept.
 */
static void list_iwarp_calls(struct move_list *list, struct sim_id *id)
{
	offer(list, MOVE_ACCEPT, id);
	/* This one is an accept without parameters, which fails. */
	if (id->phase == SIM_REQUESTED)
		offer(list, MOVE_ESTABLISH, id);
	offer(list, MOVE_REJECT, id);
	offer(list, MOVE_DISCONNECT, id);
	offer(list, MOVE_DESTROY, id);
}

static void list_calls(struct move_list *list, struct sim_id *id)
{
	enum sim_phase phase = id->phase;

	if (phase == SIM_LISTENING) {
		offer(list, MOVE_STOP_LISTENING, id);
		return;
	}
	if (id->cm->listener)
		offer(list, MOVE_FETCH, id);
	if (list->model->rules->iwarp) {
		list_iwarp_calls(list, id);
		return;
	}
	if (phase == SIM_REQUESTED)
		offer(list, MOVE_ACCEPT, id);
	/* An id that is over may have been rejected just after its REP, and not know it yet. */
	if (phase == SIM_ANSWERED || (phase == SIM_OVER && !id->datagram))
		offer(list, MOVE_ESTABLISH, id);
	if (phase == SIM_REQUESTED || phase == SIM_ANSWERED || phase == SIM_ACCEPTED)
		offer(list, MOVE_REJECT, id);
	if (phase == SIM_ACCEPTED)
		offer(list, MOVE_NOTIFY, id);
	if (phase >= SIM_ACCEPTED && !id->datagram)
		offer(list, MOVE_DISCONNECT, id);
	offer(list, MOVE_DESTROY, id);
}

static bool has_earlier_twin(const struct sim *sim, const struct sim_packet *packet)
{
	list_for_each(other, &sim->packets, struct sim_packet, link)
		if (other->digest == packet->digest)
			return other != packet;
	return false;
}

static void list_network(struct move_list *list)
{
	const struct sim *sim = list->model->sim;

	list_for_each(packet, &sim->packets, struct sim_packet, link) {
		if (has_earlier_twin(sim, packet))
			continue;
		offer(list, MOVE_DELIVER, packet);
		if (list->model->faults_left) {
			offer(list, MOVE_DROP, packet);
			offer(list, MOVE_DUPLICATE, packet);
		}
	}
}

static void list_sockets(struct move_list *list)
{
	enum tcp_step end = list->model->faults_left ? TCP_STEPS : TCP_FIRST_FAULT;

	list_for_each(socket, &list->model->sim->sockets, struct iw_socket, link)
		for (enum tcp_step step = 0; step < end; step++)
			if (tcp_can(socket, step))
				offer_move(list, (struct move){ .type = step < TCP_FIRST_FAULT
										? MOVE_TCP
										: MOVE_TCP_FAULT,
								.subject = socket,
								.detail = step });
}

/*
 * While a send is being retried its completions only count down, so they commute with every other
 * move. They are therefore offered once it has ended, from when on their timing matters.
 */
static void list_debts(struct move_list *list)
{
	list_for_each(debt, &list->model->sim->debts, struct sim_debt, link) {
		if (!debt->send)
			offer(list, MOVE_FIND_ROUTE, debt);
		else if (!debt->send->timer.running)
			offer(list, MOVE_COMPLETE, debt);
	}
}

bool model_expiry_is_fault(const struct model *model)
{
	return model->rules->delay_is_fault && !list_is_empty(&model->sim->packets);
}

/* Requests that are over are remembered until the end: no packet is taken to outlive that. */
static void list_timers(struct move_list *list, const struct cm_node *node)
{
	if (model_expiry_is_fault(list->model) && !list->model->faults_left)
		return;
	list_for_each(conn, &node->connections, struct ib_cm_conn, link) {
		if (conn->current && conn->current->timer.running)
			offer(list, MOVE_EXPIRE, &conn->current->timer);
		if (conn->timewait.running)
			offer(list, MOVE_EXPIRE, &conn->timewait);
	}
	list_for_each(conn, &node->iw_connections, struct iw_cm_conn, link)
		if (conn->timer.running)
			offer(list, MOVE_EXPIRE, &conn->timer);
}

static bool may_connect(const struct model *model)
{
	const struct sim_node *nodes = model->sim->nodes;

	return model->attempts_made < model->rules->attempts &&
	       (!model->rules->reconnect_only || !cm_node_has_connections(nodes[A].cm) ||
		(nodes[B].starts > 1 && !cm_node_has_connections(nodes[B].cm)));
}

static void list_for_node(struct move_list *list, enum sim_side side)
{
	const struct model *model = list->model;

	for (enum sim_side to = A; to < SIM_NODES; to++)
		for (unsigned wishes = 0; wishes < MAX_OF(model->rules->wishes, 1U); wishes++)
			if (may_connect(model) && model->rules->routes & ROUTE(side, to))
				offer_move(list,
					   (struct move){ MOVE_CONNECT, side, to, wishes, NULL });
	if (model->restarts_left && model->attempts_made)
		offer_move(list, (struct move){ .type = MOVE_RESTART, .side = side });
	list_timers(list, model->sim->nodes[side].cm);
}

size_t model_list_moves(const struct model *model, struct move moves[MODEL_MOVES_MAX])
{
	struct move_list list = { model, moves, 0 };

	list_network(&list);
	list_sockets(&list);
	list_debts(&list);
	list_for_each(id, &model->sim->ids, struct sim_id, link)
		if (id->cm)
			list_calls(&list, id);
	list_for_node(&list, A);
	list_for_node(&list, B);
	return list.count;
}
