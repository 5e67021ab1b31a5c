/* A node's life, and what it reports. This is the one file that sees every layer of the core. */
#include <errno.h>
#include <stdlib.h>

#include "cm/ib/conn.h"
#include "cm/id/state.h"
#include "cm/iw/conn.h"
#include "cm/sa/state.h"

enum { MAX_RETRIES = 15 }; /* the most that a REQ can name, and what Linux's rdma_cm asks for */

static void *heap_allocate(const struct cm_memory *memory, size_t size)
{
	(void)memory;
	return calloc(1, size);
}

static void heap_release(const struct cm_memory *memory, void *block)
{
	(void)memory;
	free(block);
}

const struct cm_memory cm_heap = { heap_allocate, heap_release };

static void free_node(struct object *object)
{
	struct cm_node *node = container_of(object, struct cm_node, object);

	cm_release(node, node);
}

static void free_adapter(struct object *object)
{
	struct cm_adapter *adapter = container_of(object, struct cm_adapter, object);

	cm_release_child(adapter->node, adapter, &adapter->in_node);
}

static const struct object_type node_type = { "connection manager", free_node };
static const struct object_type adapter_type = { "CM adapter", free_adapter };

int cm_node_create(const struct cm_config *config, struct cm_node **created)
{
	if (config->max_retries > MAX_RETRIES)
		return -EINVAL;

	struct cm_node *node = config->memory->allocate(config->memory, sizeof *node);

	if (!node)
		return -ENOMEM;
	object_init(&node->object, &node_type, config->registry, 0);
	node->config = *config;
	node->config.max_retries = config->max_retries ? config->max_retries : MAX_RETRIES;
	cm_node_set_speedup(node, config->speedup);
	node->protocol = config->iw_host ? &cm_over_iw : &cm_over_ib;
	node->rng.state = config->seed;
	/* A restarted node must not be taken for its former self, whose peers remember its ids. */
	node->comm_id_key = rng_next(&node->rng);
	list_init(&node->adapters);
	list_init(&node->connections);
	list_init(&node->iw_connections);
	list_init(&node->iw_silent);
	list_init(&node->ids);
	list_init(&node->past_requests);
	for (size_t i = 0; i < CM_INDEXES; i++)
		node->by[i] = (struct cm_index){ NULL, config->memory, rng_next(&node->rng) };
	*created = node;
	return 0;
}

void cm_node_destroy(struct cm_node *node)
{
	struct ref self = { 0 };

	object_hold(&self, &node->object, NULL, "its destruction");
	object_destroy(&node->object);
	/* Connections first, so that the ids have no farewell left to send. */
	ib_cm_forget_all(node);
	iw_cm_forget_all(node);
	cm_id_discard_all(node);
	list_for_each_safe(adapter, &node->adapters, struct cm_adapter, link) {
		sa_groups_forget(adapter);
		list_remove(&adapter->link);
		object_destroy(&adapter->object);
	}
	object_release(&self);
}

void cm_node_set_speedup(struct cm_node *node, uint32_t speedup)
{
	node->config.speedup = MAX_OF(speedup, 1);
}

int cm_adapter_create(struct cm_node *node, const struct device_info *info,
		      struct cm_adapter **created)
{
	struct cm_adapter *adapter = cm_allocate(node, sizeof *adapter);

	if (!adapter)
		return -ENOMEM;
	adapter->node = node;
	adapter->info = info;
	list_init(&adapter->sa.requests);
	list_init(&adapter->sa.groups);
	adapter->has_alternate_paths = info->kind != DEVICE_ROCE;
	object_init(&adapter->object, &adapter_type, node->config.registry, info->index);

	int error = object_attach(&adapter->in_node, &node->object, &adapter->object, "attachment");

	if (error) {
		object_destroy(&adapter->object);
		return error;
	}
	list_append(&node->adapters, &adapter->link);
	*created = adapter;
	return 0;
}

void cm_adapter_set_port(struct cm_adapter *adapter, const struct port_table *port,
			 uint32_t agent_id)
{
	adapter->port = port;
	adapter->sa.agent_id = agent_id;
}

const struct device_info *cm_adapter_info(const struct cm_adapter *adapter)
{
	return adapter->info;
}

const struct cm_counters *cm_node_counters(const struct cm_node *node)
{
	return &node->counters;
}

void cm_node_each_connection(const struct cm_node *node,
			     void (*visit)(void *argument,
					   const struct cm_connection_status *status),
			     void *argument)
{
	uint64_t now_ns = cm_now_ns(node);

	list_for_each(conn, &node->connections, struct ib_cm_conn, link) {
		uint64_t end_ns = conn->timewait.running ? conn->timewait.deadline_ns : 0;
		const struct cm_connection_status status = {
			.owner = conn->owner.tag,
			.adapter = conn->adapter,
			.state = ib_cm_states[conn->state].name,
			.active = conn->active,
			.destroyed = conn->object.dying,
			.in_timewait = conn->state == IB_CM_TIMEWAIT,
			.timewait_left_ns = end_ns > now_ns ? end_ns - now_ns : 0,
			.service_id = conn->service_id,
			.local_id = conn->local_id,
			.remote_id = conn->remote_id,
			.local_qpn = conn->qp.local_qpn,
			.remote_qpn = conn->qp.remote_qpn,
			.local_gid = conn->peer.local,
			.remote_gid = conn->peer.remote,
			.id = cm_id_of_owner(&conn->owner),
		};

		visit(argument, &status);
	}
	iw_cm_each_connection(node, visit, argument);
}

bool cm_node_has_connections(const struct cm_node *node)
{
	return !list_is_empty(&node->connections) || !list_is_empty(&node->iw_connections);
}
