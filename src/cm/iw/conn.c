/* A connection's life, and the dispatcher: the only code that assigns its state. */
#include "cm/iw/conn.h"

#include <assert.h>
#include <errno.h>

static void free_conn(struct object *object)
{
	struct iw_cm_conn *conn = container_of(object, struct iw_cm_conn, object);

	assert(conn->state == IW_CM_CLOSED);
	cm_release_child(conn->node, conn, &conn->in_adapter);
}

static const struct object_type conn_type = { "iWARP connection", free_conn };

static void on_timeout(struct timer *timer)
{
	struct iw_cm_conn *conn = container_of(timer, struct iw_cm_conn, timer);

	conn->node->counters.of[CM_COUNT_TIMEOUTS]++;
	iw_cm_step(conn, IW_CM_ON_TIMEOUT, NULL);
}

int iw_cm_create(struct cm_adapter *adapter, const struct iw_cm_owner *owner,
		 const struct mpa_wishes *wishes, struct iw_cm_conn **created)
{
	struct cm_node *node = adapter->node;
	struct iw_cm_conn *conn = cm_allocate(node, sizeof *conn);

	if (!conn)
		return -ENOMEM;
	conn->node = node;
	conn->adapter = adapter;
	conn->owner = *owner;
	conn->stance = (struct mpa_stance){ .wishes = *wishes, .limits = &adapter->info->limits };
	list_init(&conn->silent);
	list_append(&node->iw_connections, &conn->link);
	timer_init(&conn->timer, on_timeout);
	/* The number only tells connections apart in a trace, which may show several nodes. */
	object_init(&conn->object, &conn_type, node->config.registry,
		    1 + rng_below(&node->rng, UINT32_MAX));

	int error = object_attach(&conn->in_adapter, &adapter->object, &conn->object, "attachment");

	if (error)
		iw_cm_release(conn, IW_CM_ON_FORGET);
	else
		*created = conn;
	return error;
}

/* Brings what the connection keeps into line with the state that it has just entered. */
static void settle(struct iw_cm_conn *conn)
{
	const struct iw_cm_state_info *state = &iw_cm_states[conn->state];
	struct cm_node *node = conn->node;

	timer_stop(node->config.timers, &conn->timer);
	if (state->timeout_ns)
		cm_start_timer(node, &conn->timer, state->timeout_ns);
	if (conn->socket && !state->has_socket) {
		iw_cm_host_of(node)->close(conn->socket);
		conn->socket = NULL;
	}
	if (conn->state == IW_CM_AWAIT_REQ) {
		list_append(&node->iw_silent, &conn->silent);
		node->iw_silent_count++;
	} else if (list_is_linked(&conn->silent)) {
		list_remove(&conn->silent);
		node->iw_silent_count--;
	}
	if (conn->state == IW_CM_CLOSED)
		list_remove(&conn->link);
}

static void enter(struct iw_cm_conn *conn, enum iw_cm_state next, enum iw_cm_input input)
{
	const struct cm_trace trace = {
		.owner = conn->owner.tag,
		.local_id = conn->object.number,
		.input = iw_cm_input_names[input],
		.from = iw_cm_states[conn->state].name,
		.to = iw_cm_states[next].name,
	};

	if (next == conn->state)
		return;
	/* One that never began is not worth a line. */
	if (conn->state != IW_CM_IDLE || next != IW_CM_CLOSED)
		cm_trace(conn->node, &trace);
	conn->state = next;
	settle(conn);
}

static void tell(struct iw_cm_conn *conn, unsigned tellings, int status)
{
	for (unsigned telling = 1; telling <= tellings && conn->owner.tell; telling <<= 1)
		if (tellings & telling)
			conn->owner.tell(conn, telling, status);
}

int iw_cm_step(struct iw_cm_conn *conn, enum iw_cm_input input, const struct iw_cm_cause *cause)
{
	const struct iw_cm_cell *cell = &iw_cm_table[conn->state][input];
	struct ref self = { 0 };

	if (!iw_cm_state_takes(conn->state, input))
		return -EINVAL;

	int error = cell->action ? cell->action(conn, cause) : 0;

	if (error)
		return error;
	object_hold(&self, &conn->object, NULL, "a step");
	enter(conn, cell->next, input);
	tell(conn, cell->tellings, cause && cause->error ? cause->error : cell->status);
	if (conn->state == IW_CM_CLOSED && !conn->owner.id && !conn->object.dying)
		object_destroy(&conn->object);
	object_release(&self);
	return cell->tellings ? 0 : cell->status;
}

void iw_cm_release(struct iw_cm_conn *conn, enum iw_cm_input input)
{
	static const struct cm_conn_param no_last_words;

	conn->owner = (struct iw_cm_owner){ .tag = conn->owner.tag };
	iw_cm_step(conn, input, &(struct iw_cm_cause){ .param = &no_last_words });
}

bool iw_cm_shed(struct cm_node *node, size_t most)
{
	struct iw_cm_conn *oldest = list_first(&node->iw_silent, struct iw_cm_conn, silent);

	if (!oldest || node->iw_silent_count <= most)
		return false;
	cm_remark(node, CM_COUNT_CROWDED_OUT, "silent connection", oldest->owner.tag);
	iw_cm_release(oldest, IW_CM_ON_FORGET);
	return true;
}

void iw_cm_forget_silent(struct cm_node *node, const struct cm_id *listener)
{
	list_for_each_safe(conn, &node->iw_silent, struct iw_cm_conn, silent)
		if (conn->owner.listener == listener)
			iw_cm_release(conn, IW_CM_ON_FORGET);
}

void iw_cm_forget_all(struct cm_node *node)
{
	list_for_each_safe(conn, &node->iw_connections, struct iw_cm_conn, link)
		iw_cm_step(conn, IW_CM_ON_FORGET, NULL);
}

void iw_cm_each_connection(const struct cm_node *node,
			   void (*visit)(void *argument, const struct cm_connection_status *status),
			   void *argument)
{
	list_for_each(conn, &node->iw_connections, struct iw_cm_conn, link) {
		const struct cm_connection_status status = {
			.owner = conn->owner.tag,
			.adapter = conn->adapter,
			.state = iw_cm_states[conn->state].name,
			.active = conn->active,
			.destroyed = !conn->owner.tell,
			.local_id = conn->object.number,
			.local_qpn = conn->call.qpn,
			.local_gid = conn->call.source.ip,
			.remote_gid = conn->call.destination.ip,
			.id = conn->owner.id,
			.terms = &conn->terms,
		};

		visit(argument, &status);
	}
}
