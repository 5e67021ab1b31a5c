/*
 * A position's fingerprint: everything that can steer a later move or check, and nothing else.
 * Parts whose order means nothing are hashed one by one and added up.
 */
#include "cm/ib/conn.h"
#include "cm/id/state.h"
#include "cm/iw/conn.h"
#include "sim/model.h"

enum part { PART_CONNECTION, PART_PAST, PART_ID, PART_DEBT, PART_NODE, PART_ATTEMPT, PART_SOCKET };

static uint64_t hash_words(const uint64_t *words, size_t count)
{
	uint64_t hash = 0;

	for (size_t i = 0; i < count; i++)
		hash = ((hash << 5 | hash >> 59) ^ words[i]) * UINT64_C(0x9fb21c651e98df25);
	return rng_next(&(struct rng){ hash });
}

#define HASH(...)                                                                                  \
	hash_words((const uint64_t[]){ __VA_ARGS__ },                                              \
		   ARRAY_SIZE(((const uint64_t[]){ __VA_ARGS__ })))

static uint64_t hash_conn(const struct ib_cm_conn *conn)
{
	const struct mad_send *send = conn->current;

	return HASH(PART_CONNECTION, conn->local_id, conn->remote_id, conn->state, conn->active,
		    conn->object.dying, conn->qp.local_qpn, conn->qp.remote_qpn,
		    send ? 1U + send->request.retries * 2U + send->timer.running : 0);
}

static uint64_t hash_iw_conn(const struct iw_cm_conn *conn)
{
	const struct mpa_wishes *wishes = &conn->stance.wishes;

	return HASH(conn->state, conn->owner.id != NULL, wishes->rtrs, wishes->revision_1,
		    conn->request.rtrs, conn->request.revision);
}

static uint64_t hash_frame(const struct tcp_bytes *frame)
{
	uint64_t hash = 0;

	for (size_t i = 0; i < frame->size; i++)
		hash = hash * 257 + frame->bytes[i];
	return hash;
}

static uint64_t hash_socket(const struct iw_socket *socket)
{
	const struct tcp_flags *is = &socket->is;

	return HASH(PART_SOCKET, socket->side, socket->label, socket->peer != NULL,
		    socket->conn ? hash_iw_conn(socket->conn) : 0, hash_frame(&socket->in),
		    hash_frame(&socket->out), socket->terms.rtr, socket->terms.refusal, is->active,
		    is->dialling, is->has_replied, is->closed, is->reset, is->rtr_waits,
		    is->handed_over, is->started, is->stopped);
}

static uint64_t hash_node(const struct sim_node *node)
{
	uint64_t sum = HASH(PART_NODE, node->side, node->starts, node->cm->comm_ids_issued);

	list_for_each(conn, &node->cm->connections, struct ib_cm_conn, link)
		sum += hash_conn(conn);
	list_for_each(past, &node->cm->past_requests, struct ib_cm_remote, past)
		sum += HASH(PART_PAST, node->side, past->entry.key.words[1], past->rej_reason);
	list_for_each(id, &node->cm->ids, struct cm_id, link) {
		const struct sim_id *program = id->params.context;

		sum += HASH(PART_ID, node->side, id->state, id->conn ? id->conn->local_id : 0,
			    id->iw_conn ? 1U + id->iw_conn->state : 0,
			    id->listener ? 1U + id->listener->object.dying : 0,
			    program ? program->phase : 0, program ? program->qpn : 0,
			    program ? program->label : id->request.private_data[0]);
	}
	return sum;
}

/* The transmissions of one send complete together, so it counts once. */
static uint64_t hash_debts(const struct sim *sim)
{
	uint64_t sum = 0;

	list_for_each(debt, &sim->debts, struct sim_debt, link) {
		const struct sim_debt *first = list_first(&sim->debts, struct sim_debt, link);

		while (first->send != debt->send)
			first = list_next(&sim->debts, first, struct sim_debt, link);
		if (debt->send && first == debt)
			sum += HASH(PART_DEBT, debt->kind, debt->send->request.sender->number);
	}
	return sum;
}

uint64_t model_fingerprint(const struct model *model)
{
	const struct sim *sim = model->sim;
	uint64_t sum = hash_node(&sim->nodes[A]) + hash_node(&sim->nodes[B]) + hash_debts(sim);

	list_for_each(packet, &sim->packets, struct sim_packet, link)
		sum += packet->digest;
	list_for_each(socket, &sim->sockets, struct iw_socket, link)
		sum += hash_socket(socket);
	for (size_t i = 0; i < model->attempts_made; i++)
		sum += HASH(PART_ATTEMPT, i, model->attempts[i].to, model->attempts[i].admitted);
	return sum;
}
