/* A connection's life, and the dispatcher: the only code that assigns its state. */
#include "cm/ib/conn.h"

#include <assert.h>
#include <errno.h>

enum { COMM_ID_ROUNDS = 4 };

static struct ib_cm_conn *conn_of(struct object *object)
{
	return container_of(object, struct ib_cm_conn, object);
}

static void free_conn(struct object *object)
{
	struct ib_cm_conn *conn = conn_of(object);

	assert(conn->state == IB_CM_IDLE);
	cm_release_child(conn->node, conn, &conn->in_adapter);
}

static const struct object_type conn_type = { "connection", free_conn };

/* A Feistel network permutes a counter, so no id comes twice and none gives away the next. */
static uint32_t permute(uint64_t key, uint32_t count)
{
	uint16_t left = (uint16_t)(count >> 16), right = (uint16_t)count;

	for (uint64_t round = 0; round < COMM_ID_ROUNDS; round++) {
		uint16_t mixed =
			left ^ (uint16_t)rng_next(&(struct rng){ key ^ round << 16 ^ right });

		left = right;
		right = mixed;
	}
	return (uint32_t)left << 16 | right;
}

static uint32_t new_comm_id(struct cm_node *node)
{
	uint32_t id;

	do
		id = permute(node->comm_id_key, node->comm_ids_issued++);
	while (!id || cm_index_find(&node->by[CM_BY_LOCAL_ID], cm_key(id, 0), struct ib_cm_conn,
				    by_local_id));
	return id;
}

/* For an input that every state that can meet it has a cell for, with an action that cannot fail.
 */
static void step_surely(struct ib_cm_conn *conn, enum ib_cm_input input, const struct cm_mad *mad)
{
	int error = ib_cm_step(conn, input, mad);

	assert(!error);
	(void)error;
}

static void on_timewait_end(struct timer *timer)
{
	step_surely(container_of(timer, struct ib_cm_conn, timewait), IB_CM_ON_TIMEWAIT_END, NULL);
}

int ib_cm_create(struct cm_adapter *adapter, const struct ib_cm_owner *owner,
		 const struct mad_peer *peer, struct ib_cm_conn **created)
{
	struct cm_node *node = adapter->node;
	struct ib_cm_conn *conn = cm_allocate(node, sizeof *conn);

	if (!conn)
		return -ENOMEM;
	conn->node = node;
	conn->adapter = adapter;
	conn->owner = *owner;
	conn->peer = *peer;
	conn->local_id = new_comm_id(node);
	conn->qp.rq_psn = (uint32_t)rng_next(&node->rng) & IB_CM_24_BITS;
	timer_init(&conn->timewait, on_timewait_end);
	object_init(&conn->object, &conn_type, node->config.registry, conn->local_id);
	conn->object.hexadecimal = true;

	int error = object_attach(&conn->in_adapter, &adapter->object, &conn->object, "attachment");

	if (!error)
		error = cm_index_add(&node->by[CM_BY_LOCAL_ID], &conn->by_local_id,
				     cm_key(conn->local_id, 0));
	if (error) {
		object_destroy(&conn->object);
		return error;
	}
	list_append(&node->connections, &conn->link);
	*created = conn;
	return 0;
}

static void cancel_current(struct ib_cm_conn *conn)
{
	if (conn->current)
		mad_send_cancel(conn->current);
	conn->current = NULL;
}

/* Brings what the connection keeps into line with its state. */
static void settle(struct ib_cm_conn *conn)
{
	struct cm_node *node = conn->node;
	unsigned traits = ib_cm_states[conn->state].traits;

	if (!(traits & IB_CM_RETRIES))
		cancel_current(conn);
	if (!(traits & IB_CM_CLAIMS_PEER))
		ib_cm_release_peer(conn);
	if (conn->state == IB_CM_TIMEWAIT && !conn->in_timewait.target) {
		object_hold(&conn->in_timewait, &conn->object, NULL, "timewait");
		cm_start_timer(node, &conn->timewait, ib_cm_time_ns(conn->qp.ack_timeout));
	} else if (conn->state == IB_CM_IDLE) {
		timer_stop(node->config.timers, &conn->timewait);
		object_release(&conn->in_timewait);
		ib_cm_release_qpn(conn);
		cm_index_remove(&node->by[CM_BY_LOCAL_ID], &conn->by_local_id);
		list_remove(&conn->link);
	}
}

static void enter(struct ib_cm_conn *conn, enum ib_cm_state next, enum ib_cm_input input)
{
	const struct cm_trace trace = {
		.owner = conn->owner.tag,
		.local_id = conn->local_id,
		.input = ib_cm_input_names[input],
		.from = ib_cm_states[conn->state].name,
		.to = ib_cm_states[next].name,
	};

	if (next != conn->state)
		cm_trace(conn->node, &trace);
	conn->state = next;
	settle(conn);
}

int ib_cm_step(struct ib_cm_conn *conn, enum ib_cm_input input, const struct cm_mad *mad)
{
	const struct ib_cm_cell *cell = &ib_cm_table[conn->state][input];
	struct ref self = { 0 };

	if (!ib_cm_state_takes(conn->state, input))
		return -EINVAL;
	object_hold(&self, &conn->object, NULL, "a step");

	int error = cell->action ? cell->action(conn, mad) : 0;

	if (!error) {
		enter(conn, cell->next, input);
		if (cell->event && !conn->object.dying)
			conn->owner.handle(conn->owner.context, conn, cell->event, mad);
	}
	object_release(&self);
	return error;
}

void ib_cm_step_if_able(struct ib_cm_conn *conn, enum ib_cm_input input, const struct cm_mad *mad)
{
	if (ib_cm_state_takes(conn->state, input))
		step_surely(conn, input, mad);
}

/*
 * A cancelled REP can complete after the connection has moved on to its DREQ, and a send that timed
 * out can be answered before its completion comes. Neither is the failure of the current message.
 */
static void on_send_complete(struct object *sender, const struct mad_send *send)
{
	struct ib_cm_conn *conn = conn_of(sender);

	if (send != conn->current) {
		conn->node->counters.of[CM_COUNT_LATE_COMPLETIONS]++;
		return;
	}
	conn->current = NULL;
	conn->node->counters.of[CM_COUNT_TIMEOUTS]++;
	ib_cm_step_if_able(conn, IB_CM_ON_TIMEOUT, NULL);
}

struct cm_mad ib_cm_complete(const struct ib_cm_conn *conn, const struct cm_mad *draft,
			     enum cm_mad_kind kind)
{
	struct cm_mad mad = *draft;

	mad.kind = kind;
	mad.tid = conn->tid;
	mad.local_id = conn->local_id;
	mad.remote_id = conn->remote_id;
	return mad;
}

struct cm_mad ib_cm_message(const struct ib_cm_conn *conn, enum cm_mad_kind kind)
{
	static const struct cm_mad empty;

	return ib_cm_complete(conn, &empty, kind);
}

void ib_cm_send_once(struct ib_cm_conn *conn, const struct cm_mad *mad)
{
	mad_send_once(conn->adapter, &conn->peer, mad, conn->owner.tag);
}

int ib_cm_send_retried(struct ib_cm_conn *conn, const struct cm_mad *mad)
{
	const struct mad_request request = {
		.adapter = conn->adapter,
		.owner = conn->owner.tag,
		.interval_ns = conn->resend_ns,
		.retries = conn->max_retries,
		.sender = &conn->object,
		.complete = on_send_complete,
	};
	struct mad_send *send;
	int error = mad_send_start(&request, &conn->peer, mad, &send);

	if (error)
		return error;
	cancel_current(conn);
	conn->current = send;
	return 0;
}

static void end(struct ib_cm_conn *conn, enum ib_cm_input input)
{
	static const struct cm_mad no_last_words;

	step_surely(conn, input, &no_last_words);
	conn->owner.handle = NULL;
	conn->owner.context = NULL;
	object_destroy(&conn->object);
}

void ib_cm_destroy(struct ib_cm_conn *conn)
{
	end(conn, IB_CM_ON_DESTROY);
}

void ib_cm_abandon(struct ib_cm_conn *conn)
{
	end(conn, IB_CM_ON_FORGET);
}

void ib_cm_forget_all(struct cm_node *node)
{
	list_for_each_safe(conn, &node->connections, struct ib_cm_conn, link)
		step_surely(conn, IB_CM_ON_FORGET, NULL);
	ib_cm_forget_past_requests(node);
}
