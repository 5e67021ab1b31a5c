/* What an id tells about itself: to its program, and to status reports. */
#include "cm/id/state.h"

static void fill_qp_attr(const struct cm_id *id, enum ibv_qp_state state,
			 struct ib_uverbs_qp_attr *attr)
{
	id->node->protocol->qp_attr(id, state, attr);
	if (attr->qp_attr_mask & IBV_QP_TIMEOUT && id->options.ack_timeout_set)
		attr->timeout = cm_scale_qp_timeout(id->node, id->options.ack_timeout);
}

static enum cm_sure_call sure_call(const struct cm_id *id)
{
	if (!id->conn)
		return CM_SURE_OF_NOTHING;
	if (id->state == CM_ID_DISCONNECT || ib_cm_may_disconnect(id->conn))
		return CM_SURE_TO_DISCONNECT;
	return ib_cm_owes_rtu(id->conn) ? CM_SURE_TO_ESTABLISH : CM_SURE_OF_NOTHING;
}

void cm_id_snapshot(const struct cm_id *id, struct cm_snapshot *snapshot)
{
	memset(snapshot, 0, sizeof *snapshot);
	snapshot->source = id->source;
	snapshot->destination = id->destination;
	if (!id->adapter)
		return;
	snapshot->guid = id->adapter->info->guid;
	snapshot->adapter_index = id->adapter->info->index;
	snapshot->sure = sure_call(id);
	snapshot->has_path = id->has_path;
	snapshot->path = id->path;
	fill_qp_attr(id, IBV_QPS_INIT, &snapshot->init);
	fill_qp_attr(id, IBV_QPS_RTR, &snapshot->rtr);
	fill_qp_attr(id, IBV_QPS_RTS, &snapshot->rts);
}

#define STATE(name) [CM_ID_##name] = #name

void cm_id_status(const struct cm_id *id, struct cm_id_status *status)
{
	static const char *const names[CM_ID_STATES] = {
		STATE(IDLE),	       STATE(ADDR_BOUND), STATE(ADDR_QUERY),  STATE(ADDR_RESOLVED),
		STATE(ROUTE_RESOLVED), STATE(LISTEN),	  STATE(ARRIVING),    STATE(REQUEST),
		STATE(CONNECT),	       STATE(DISCONNECT), STATE(ROUTE_QUERY),
	};

	*status = (struct cm_id_status){
		.id = id,
		.owner = id->params.owner,
		.state = names[id->state],
		.space = id->params.space,
		.source = id->source,
		.destination = id->destination,
		.listening = id->state == CM_ID_LISTEN,
		.backlog = id->backlog,
		.waiting = id->waiting,
	};
}

void cm_node_each_id(const struct cm_node *node,
		     void (*visit)(void *argument, const struct cm_id_status *status),
		     void *argument)
{
	list_for_each(id, &node->ids, struct cm_id, link) {
		struct cm_id_status status;

		cm_id_status(id, &status);
		visit(argument, &status);
	}
}

#define EVENT(name) [CM_EVENT_##name] = #name

const char *cm_event_name(enum cm_event_type type)
{
	static const char *const names[] = {
		EVENT(ADDR_RESOLVED),	EVENT(ADDR_ERROR),	 EVENT(ROUTE_RESOLVED),
		EVENT(CONNECT_REQUEST), EVENT(CONNECT_RESPONSE), EVENT(UNREACHABLE),
		EVENT(REJECTED),	EVENT(ESTABLISHED),	 EVENT(DISCONNECTED),
		EVENT(MULTICAST_JOIN),	EVENT(TIMEWAIT_EXIT),	 EVENT(CONNECT_ERROR),
		EVENT(ROUTE_ERROR),	EVENT(MULTICAST_ERROR),
	};

	return (size_t)type < ARRAY_SIZE(names) && names[type] ? names[type] : "UNKNOWN";
}
