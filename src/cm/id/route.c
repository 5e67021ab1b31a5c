/* From an id's addresses to its adapter and its path: binding and resolving. */
#include <errno.h>

#include "cm/id/state.h"

enum {
	/* As captured from Linux on RoCE, whose REQs so carry an ACK timeout of 19. */
	ROCE_PACKET_LIFE_TIME = 18,
	ROCE_HOP_LIMIT = 64,
	FLOW_LABELS = 1 << 20,
};

static bool lacks_scope(const struct cm_address *address)
{
	return address->family == AF_INET6 && gid_is_link_local(&address->ip) && !address->scope_id;
}

static void use_gid(struct cm_id *id, uint8_t sgid_index)
{
	id->path.sgid = id->adapter->info->gids[sgid_index].gid;
	id->path.sgid_index = sgid_index;
	if (cm_id_is_native(id))
		id->path.pkey = (uint16_t)id->source.native.pkey;
	else
		id->path.pkey = id->adapter->port ? id->adapter->port->pkeys[0] : DEVICE_PKEY;
}

/* A loopback address may be the node's without being in its table: take one of the same kind. */
static uint8_t gid_index_for(const struct cm_adapter *adapter, const struct gid *ip)
{
	int index = device_gid_index(adapter->info, ip);

	for (int i = 0; index < 0 && i < adapter->info->gid_count; i++)
		if (gid_is_ipv4(&adapter->info->gids[i].gid) == gid_is_ipv4(ip))
			index = i;
	return (uint8_t)MAX_OF(index, 0);
}

void cm_id_take_adapter(struct cm_id *id, struct cm_adapter *adapter)
{
	id->adapter = adapter;
	use_gid(id, gid_index_for(adapter, &id->source.ip));
}

static bool knows_family(const struct cm_id *id, uint16_t family)
{
	return family == AF_INET || family == AF_INET6 ||
	       (family == AF_IB && cm_node_subnet_adapter(id->node, &(struct gid){ { 0 } }));
}

static struct cm_adapter *adapter_at(const struct cm_id *id, const struct cm_address *address)
{
	const struct cm_config *config = &id->node->config;

	return address->family == AF_IB ? cm_node_subnet_adapter(id->node, &address->ip)
					: config->host->find_adapter(config->context, address);
}

/* An AF_IB address names its port space too. */
static int bind_native_port(struct cm_id *id)
{
	enum cm_port_space own = id->params.space;
	int space = cm_id_native_space(id, &id->source);

	if (space < 0)
		return space;
	id->params.space = space;

	int error = cm_id_bind_port(id);

	if (error)
		id->params.space = own;
	else
		id->source.native.service_id = cm_ip_service_id(space, id->source.port);
	return error;
}

int cm_id_bind(struct cm_id *id, const struct cm_address *address)
{
	const struct cm_config *config = &id->node->config;
	struct cm_adapter *adapter = NULL;

	if (!knows_family(id, address->family))
		return -EAFNOSUPPORT;
	if (id->state != CM_ID_IDLE || lacks_scope(address))
		return -EINVAL;
	if (!cm_address_is_any(address)) {
		adapter = adapter_at(id, address);
		if (!adapter)
			return -EADDRNOTAVAIL;
		if (address->family != AF_IB && config->host->binds_loosely &&
		    config->host->binds_loosely(config->context, address))
			adapter = NULL;
	}
	if (!id->options.afonly_set)
		id->options.afonly = address->family == AF_INET ||
				     (address->family == AF_INET6 && id->params.v6_only);
	id->source = *address;

	int error = cm_id_is_native(id) ? bind_native_port(id) : cm_id_bind_port(id);

	if (error) {
		id->source = (struct cm_address){ 0 };
		return error;
	}
	id->state = CM_ID_ADDR_BOUND;
	id->port_is_chosen = address->port;
	if (adapter)
		cm_id_take_adapter(id, adapter);
	return 0;
}

void cm_id_find_route(struct cm_id *id)
{
	const struct cm_config *config = &id->node->config;
	const struct cm_route_query query = {
		.source = id->source,
		.destination = id->destination,
		.adapter = id->adapter,
		.incoming = id->state == CM_ID_ARRIVING,
	};

	object_hold(&id->lookup, &id->object, NULL, "route lookup");
	if (cm_id_is_native(id))
		cm_id_find_native_route(id);
	else
		config->host->find_route(config->context, id, &query);
}

static int bind_for(struct cm_id *id, const struct cm_address *source)
{
	struct cm_address any = cm_address_any(id->destination.family);

	any.scope_id = id->destination.scope_id;
	any.native.pkey = id->destination.native.pkey;
	return cm_id_bind(id, source && source->family != AF_UNSPEC ? source : &any);
}

int cm_id_resolve_addr(struct cm_id *id, const struct cm_address *source,
		       const struct cm_address *destination)
{
	if (!knows_family(id, destination->family))
		return destination->family == AF_IB ? -EAFNOSUPPORT : -EINVAL;
	if (id->state != CM_ID_IDLE && id->state != CM_ID_ADDR_BOUND)
		return -EINVAL;
	id->destination = *destination;

	int error = id->state == CM_ID_IDLE ? bind_for(id, source) : 0;

	if (!error && id->source.family != destination->family)
		error = -EINVAL;
	if (error) {
		id->destination = (struct cm_address){ 0 };
		return error;
	}
	id->state = CM_ID_ADDR_QUERY;
	cm_id_find_route(id);
	return 0;
}

static void finish_resolving(struct cm_id *id, int status, const struct cm_route_answer *answer)
{
	const struct cm_event event = {
		.type = status ? CM_EVENT_ADDR_ERROR : CM_EVENT_ADDR_RESOLVED,
		.status = status,
	};

	id->state = status ? CM_ID_ADDR_BOUND : CM_ID_ADDR_RESOLVED;
	if (!status) {
		id->adapter = answer->adapter;
		id->source.ip = answer->source;
		id->destination.ip = answer->destination;
		id->path.dgid = answer->dgid;
		id->path.mtu_code = answer->mtu_code;
		use_gid(id, answer->sgid_index);
	}
	cm_id_raise(id, &event);
}

void cm_id_route_found(struct cm_id *id, int status, const struct cm_route_answer *answer)
{
	struct ref self = { 0 };

	object_hold(&self, &id->object, NULL, "its route");
	object_release(&id->lookup);
	if (!id->object.dying && id->state == CM_ID_ARRIVING)
		cm_id_finish_arrival(id, status);
	else if (!id->object.dying)
		finish_resolving(id, status, answer);
	object_release(&self);
}

/* The most that both ends take, as far as resolving the address has shown the other's. */
static uint8_t common_mtu_code(const struct cm_id *id)
{
	uint8_t own = id->adapter->info->mtu_code;

	return id->path.mtu_code ? MIN_OF(id->path.mtu_code, own) : own;
}

struct cm_path cm_id_make_path(const struct cm_id *id, const struct gid *dgid)
{
	struct cm_path path = id->path;

	path.dgid = *dgid;
	path.hop_limit = ROCE_HOP_LIMIT;
	path.traffic_class = id->options.tos;
	path.mtu_code = common_mtu_code(id);
	path.rate = IBV_RATE_100_GBPS;
	path.packet_life_time = ROCE_PACKET_LIFE_TIME;
	/* A QP waits for a round trip, which is one code more than a packet's life. */
	if (id->options.ack_timeout_set)
		path.packet_life_time =
			(uint8_t)MIN_OF(MAX_OF(id->options.ack_timeout, 1), CM_TIMEOUT_CODE_MAX) -
			1;
	return path;
}

void cm_id_take_path(struct cm_id *id, const struct cm_path *path)
{
	id->path = *path;
	id->has_path = !id->node->protocol->runs_on_tcp;
	id->state = CM_ID_ROUTE_RESOLVED;
	cm_id_raise(id, &(struct cm_event){ .type = CM_EVENT_ROUTE_RESOLVED });
}

int cm_id_resolve_route(struct cm_id *id, uint32_t timeout_ms)
{
	if (id->state != CM_ID_ADDR_RESOLVED)
		return -EINVAL;
	if (id->adapter->port)
		return cm_id_query_path(id, timeout_ms);

	struct cm_path path = cm_id_make_path(id, &id->path.dgid);

	path.flow_label = rng_below(&id->node->rng, FLOW_LABELS);
	cm_id_take_path(id, &path);
	return 0;
}

int cm_id_set_path(struct cm_id *id, const struct cm_path *given)
{
	if (id->state != CM_ID_ADDR_RESOLVED)
		return -EINVAL;

	struct cm_path path = *given;
	int sgid_index = device_gid_index(id->adapter->info, &path.sgid);

	if (sgid_index < 0 || !cm_path_is_usable(&path))
		return -EINVAL;
	path.sgid_index = (uint8_t)sgid_index;
	cm_id_take_path(id, &path);
	return 0;
}
