/* What is different for an id on an InfiniBand subnet: AF_IB, and its questions to the SA. */
#include <errno.h>

#include "cm/id/state.h"
#include "wire/ipoib.h"

enum {
	/* Takes the place of the 0x1b in the UDP port space, whose groups have another Q_Key. */
	MGID_RDMA_CM = 0x01,
	MGID_SIGNATURE_END = 3,
};

struct cm_adapter *cm_node_subnet_adapter(const struct cm_node *node, const struct gid *gid)
{
	bool is_any = gid_is_zero(gid) || gid_is_loopback(gid);

	list_for_each(adapter, &node->adapters, struct cm_adapter, link)
		if (adapter->port && (is_any || device_gid_index(adapter->info, gid) >= 0))
			return adapter;
	return NULL;
}

int cm_id_native_space(const struct cm_id *id, const struct cm_address *address)
{
	static const enum cm_port_space spaces[] = { CM_SPACE_IB, CM_SPACE_TCP, CM_SPACE_UDP };
	const struct cm_native_address *native = &address->native;

	for (size_t i = 0; i < ARRAY_SIZE(spaces); i++)
		if ((id->params.space == spaces[i] || id->params.space == CM_SPACE_IB) &&
		    !((native->service_id >> 16 ^ spaces[i]) & native->space_mask))
			return spaces[i];
	return -EINVAL;
}

void cm_id_find_native_route(struct cm_id *id)
{
	struct cm_adapter *adapter =
		id->adapter ? id->adapter : cm_node_subnet_adapter(id->node, &id->source.ip);
	const struct gid own = port_gid(adapter->port), *to = &id->destination.ip;
	const struct gid dgid = gid_is_zero(to) || gid_is_loopback(to) ? own : *to;
	const struct cm_route_answer answer = {
		.adapter = adapter, .source = own, .destination = dgid, .dgid = dgid
	};
	bool is_member = port_pkey_index(adapter->port, (uint16_t)id->source.native.pkey) >= 0;

	/* A port that no manager has set up knows no partition yet. */
	cm_id_route_found(id, is_member || adapter->port->state != PORT_ACTIVE ? 0 : -ENODEV,
			  &answer);
}

uint64_t cm_id_service_id(const struct cm_id *id)
{
	return cm_id_is_native(id) ? id->destination.native.service_id
				   : cm_ip_service_id(id->params.space, id->destination.port);
}

uint32_t cm_id_qkey(const struct cm_id *id)
{
	return id->adapter->port && id->params.space == CM_SPACE_IPOIB ? IPOIB_QKEY : CM_UDP_QKEY;
}

static void on_path(void *context, int status, const struct path_record *record)
{
	struct cm_id *id = context;
	struct cm_path path = status ? (struct cm_path){ 0 } : cm_path_of_record(record);

	id->path_query = NULL;
	if (cm_path_is_usable(&path)) {
		cm_id_take_path(id, &path);
		return;
	}
	id->state = CM_ID_ADDR_RESOLVED;
	cm_id_raise(id, &(struct cm_event){ .type = CM_EVENT_ROUTE_ERROR,
					    .status = status ? status : -EINVAL });
}

/*
 * An IP address has no interface here to say which partition it is in, so a connection takes any
 * that both ports share. A datagram QP has its key before there is a path.
 */
int cm_id_query_path(struct cm_id *id, uint32_t timeout_ms)
{
	uint64_t service_id = cm_id_service_id(id);
	bool has_pkey = cm_id_is_native(id) || id->params.qp_type == IBV_QPT_UD;
	const struct sa_path_question question = {
		.wanted = { .service_id_high = (uint32_t)(service_id >> 32),
			    .service_id_low = (uint32_t)service_id,
			    .dgid = id->path.dgid,
			    .sgid = id->path.sgid,
			    .reversible = true,
			    .count = 1,
			    .pkey = has_pkey ? id->path.pkey : 0,
			    .qos_class = id->options.tos },
		.components = PATH_SERVICE_ID | PATH_DGID | PATH_SGID | PATH_REVERSIBLE |
			      PATH_COUNT | PATH_QOS_CLASS | (has_pkey ? PATH_PKEY : 0),
		.timeout_ns = timeout_ms * NS_PER_MS,
		.owner = id->params.owner,
		.answer = on_path,
		.context = id,
	};
	int error = timeout_ms ? sa_query_path(id->adapter, &question, &id->path_query) : -EINVAL;

	if (!error)
		id->state = CM_ID_ROUTE_QUERY;
	return error;
}

static bool is_an_mgid_already(const struct cm_address *group)
{
	struct reader reader = reader_over(group->ip.raw, sizeof group->ip);

	return group->family == AF_IB ||
	       ((read_be16(&reader) & 0xfff0) == 0xff10 && read_be16(&reader) == SA_MGID_SIGNATURE);
}

static struct gid mgid_of(const struct cm_id *id, const struct gid *ip)
{
	struct gid mgid = ipoib_mgid(ip, id->path.pkey);

	if (id->params.space == CM_SPACE_UDP)
		mgid.raw[MGID_SIGNATURE_END] = MGID_RDMA_CM;
	return mgid;
}

int cm_id_describe_join(const struct cm_id *id, const struct cm_address *group,
			struct sa_join *join)
{
	join->wanted.qkey = cm_id_qkey(id);
	join->wanted.pkey = id->path.pkey | PKEY_FULL_MEMBER;
	join->components =
		MEMBER_QKEY | MEMBER_PKEY | MEMBER_SL | MEMBER_FLOW_LABEL | MEMBER_TRAFFIC_CLASS;
	if (cm_address_is_any(group))
		return 0;
	join->wanted.mgid = is_an_mgid_already(group) ? group->ip : mgid_of(id, &group->ip);
	return gid_is_multicast(&group->ip) ? 0 : -EINVAL;
}
