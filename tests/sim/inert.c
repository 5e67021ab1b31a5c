/*
 * Moves that can no longer change anything, whenever they are played. Their order is of no
 * interest, so a search may play them at once; that is what keeps it small.
 *
 * Communication ids are never reused, so a connection's future is what the table can reach from its
 * state. An input is inert if no state in that future has a cell that does anything with it.
 */
#include "cm/ib/conn.h"
#include "cm/id/state.h"
#include "sim/model.h"

#define INPUT(name) (UINT64_C(1) << IB_CM_ON_##name)

/* IDLE is the start too, but a connection that has returned to it stays there. */
static uint64_t live_inputs(enum ib_cm_state state)
{
	static uint64_t live[IB_CM_STATES];
	static bool known;

	for (size_t round = 0; !known && round < IB_CM_STATES; round++) {
		for (enum ib_cm_state from = IB_CM_IDLE + 1; from < IB_CM_STATES; from++) {
			for (size_t input = 0; input < IB_CM_INPUTS; input++) {
				const struct ib_cm_cell *cell = &ib_cm_table[from][input];

				if (cell->action_name && cell->action != ib_cm_count_copy)
					live[from] |= UINT64_C(1) << input | live[cell->next];
			}
		}
	}
	known = true;
	return live[state];
}

static uint64_t live_inputs_of(const struct cm_node *node, uint32_t local_id, uint32_t remote_id)
{
	list_for_each(conn, &node->connections, struct ib_cm_conn, link)
		if (conn->local_id == local_id &&
		    (!remote_id || !conn->remote_id || conn->remote_id == remote_id))
			return live_inputs(conn->state);
	return 0;
}

static bool is_inert_packet(const struct sim *sim, const struct sim_packet *packet)
{
	const struct cm_node *sender = sim->nodes[packet->from].cm;
	uint64_t live =
		live_inputs_of(sim->nodes[packet->to].cm, packet->remote_id, packet->local_id);

	switch (packet->kind) {
	case CM_MAD_REP:
		return !(live & (INPUT(REP) | INPUT(REP_AGAIN)));
	case CM_MAD_RTU:
		return !(live & INPUT(RTU));
	case CM_MAD_MRA:
		/* There are no LAPs here, and each side can be sent only one of the other two. */
		return !(live & (INPUT(MRA_REQ) | INPUT(MRA_REP)));
	case CM_MAD_REJ:
		/* Without the receiver's id it is matched by the sender's, whose REQ may yet come.
		 */
		return packet->remote_id && !(live & INPUT(REJ));
	case CM_MAD_DREP:
		return !(live & INPUT(DREP));
	case CM_MAD_DREQ:
		/* Once the receiver has finished, all that can come of it is a DREP. */
		return !(live & ~live_inputs(IB_CM_TIMEWAIT)) &&
		       !(live_inputs_of(sender, packet->local_id, packet->remote_id) & INPUT(DREP));
	case CM_MAD_SIDR_REP:
		return !(live & INPUT(SIDR_REP));
	default:
		return false;
	}
}

static bool is_inert_completion(const struct mad_send *send)
{
	const struct ib_cm_conn *conn =
		container_of(send->request.sender, struct ib_cm_conn, object);

	return !send->timer.running && !(live_inputs(conn->state) & INPUT(TIMEOUT));
}

bool model_find_inert_move(const struct model *model, struct move *move)
{
	const struct sim *sim = model->sim;

	list_for_each(packet, &sim->packets, struct sim_packet, link) {
		*move = (struct move){ .type = MOVE_DELIVER, .subject = packet };
		if (is_inert_packet(sim, packet))
			return true;
	}
	list_for_each(debt, &sim->debts, struct sim_debt, link) {
		*move = (struct move){ .type = MOVE_COMPLETE, .subject = debt };
		if (debt->send && is_inert_completion(debt->send))
			return true;
	}
	list_for_each(id, &sim->ids, struct sim_id, link) {
		*move = (struct move){ .type = MOVE_DESTROY, .subject = id };
		if (id->phase == SIM_OVER && id->cm->conn->state == IB_CM_IDLE)
			return true;
	}
	return false;
}
