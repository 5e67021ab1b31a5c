#include "preload/kernel/rdma_cm_abi.h"

#include <endian.h>
#include <errno.h>
#include <infiniband/ib.h>
#include <infiniband/sa.h>

enum { PRIMARY_PATH = IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL };

void rdma_cm_abi_read_param(struct cm_conn_param *param, const struct rdma_ucm_conn_param *from,
			    const struct rdma_ucm_ece *ece)
{
	*param = (struct cm_conn_param){
		.qp_num = from->qp_num & QPN_MASK,
		.ece_vendor_id = ece->vendor_id,
		.ece_options = ece->attr_mod,
		.responder_resources = from->responder_resources,
		.initiator_depth = from->initiator_depth,
		.flow_control = from->flow_control,
		.retry_count = from->retry_count,
		.rnr_retry_count = from->rnr_retry_count,
		.srq = from->srq,
		.private_data_len = from->private_data_len,
	};
	memcpy(param->private_data, from->private_data,
	       MIN_OF(from->private_data_len, sizeof param->private_data));
}

int rdma_cm_abi_read_option(struct cm_command *command, const void *value, size_t size)
{
	switch (command->number) {
	case RDMA_OPTION_ID_TOS:
	case RDMA_OPTION_ID_ACK_TIMEOUT:
		if (size != sizeof(uint8_t))
			return -EINVAL;
		command->option_value = *(const uint8_t *)value;
		return 0;
	case RDMA_OPTION_ID_REUSEADDR:
	case RDMA_OPTION_ID_AFONLY:
		if (size != sizeof(int))
			return -EINVAL;
		memcpy(&command->option_value, value, size);
		return 0;
	default:
		return -ENOSYS;
	}
}

static size_t size_of_family(sa_family_t family)
{
	return family == AF_INET    ? sizeof(struct sockaddr_in)
	       : family == AF_INET6 ? sizeof(struct sockaddr_in6)
	       : family == AF_IB    ? sizeof(struct sockaddr_ib)
				    : 0;
}

int rdma_cm_abi_read_ip(struct cm_address *address, const struct sockaddr_in6 *from)
{
	if (from->sin6_family != AF_INET && from->sin6_family != AF_INET6)
		return -EINVAL;
	return cm_address_from_sockaddr(address, from, sizeof *from);
}

/* A destination is the whole service id, and a source the part that its mask names. */
static struct cm_address read_native(const struct __kernel_sockaddr_storage *from)
{
	struct sockaddr_ib sockaddr;

	memcpy(&sockaddr, from, sizeof sockaddr);

	uint64_t service_id = be64toh(sockaddr.sib_sid), mask = be64toh(sockaddr.sib_sid_mask);
	struct cm_address address = {
		.family = AF_IB,
		.port = (uint16_t)(service_id & mask),
		.native = { service_id, (uint32_t)(mask >> 16), be16toh(sockaddr.sib_pkey) },
	};

	memcpy(&address.ip, &sockaddr.sib_addr, sizeof address.ip);
	return address;
}

int rdma_cm_abi_read_address(struct cm_address *address,
			     const struct __kernel_sockaddr_storage *from, size_t size)
{
	if (!size || size != size_of_family(from->ss_family))
		return -EINVAL;
	if (from->ss_family != AF_IB)
		return cm_address_from_sockaddr(address, from, size);
	*address = read_native(from);
	return 0;
}

int rdma_cm_abi_read_path(struct cm_path *path, const void *records, size_t size)
{
	struct ibv_path_data data;

	if (size % sizeof data)
		return -EINVAL;
	for (size_t offset = 0; offset < size; offset += sizeof data) {
		memcpy(&data, (const char *)records + offset, sizeof data);
		if (data.flags == PRIMARY_PATH) {
			const struct path_record record = path_record_decode((uint8_t *)&data.path);

			*path = cm_path_of_record(&record);
			return 0;
		}
	}
	return -EINVAL;
}

static void fill_conn_param(struct rdma_ucm_conn_param *to, const struct cm_conn_param *param)
{
	to->qp_num = param->qp_num;
	to->srq = param->srq;
	to->responder_resources = param->responder_resources;
	to->initiator_depth = param->initiator_depth;
	to->flow_control = param->flow_control;
	to->retry_count = param->retry_count;
	to->rnr_retry_count = param->rnr_retry_count;
	to->private_data_len = param->private_data_len;
	memcpy(to->private_data, param->private_data, param->private_data_len);
}

static void fill_ud_param(struct rdma_ucm_ud_param *to, const struct cm_event *event)
{
	to->qp_num = event->param.qp_num;
	to->qkey = event->qkey;
	to->ah_attr = event->ah_attr;
	to->private_data_len = event->param.private_data_len;
	memcpy(to->private_data, event->param.private_data, event->param.private_data_len);
}

void rdma_cm_abi_event(struct rdma_ucm_event_resp *response, const struct cm_delivery *delivery)
{
	const struct cm_event *event = &delivery->event;

	memset(response, 0, sizeof *response);
	response->uid = delivery->uid;
	response->id = delivery->handle;
	response->event = event->type;
	response->status = event->status;
	response->ece.vendor_id = event->param.ece_vendor_id;
	response->ece.attr_mod = event->param.ece_options;
	if (response->event >= RDMA_CM_ABI_EVENT_USER)
		memcpy(&response->param, &delivery->argument, sizeof delivery->argument);
	else if (delivery->datagram)
		fill_ud_param(&response->param.ud, event);
	else
		fill_conn_param(&response->param.conn, &event->param);
}

static void fill_user_path(struct ib_user_path_rec *to, const struct cm_path *path)
{
	to->dlid = htobe16(path->dlid);
	to->slid = htobe16(path->slid);
	to->flow_label = htobe32(path->flow_label);
	to->reversible = 1;
	to->mtu = path->mtu_code;
	to->hop_limit = path->hop_limit;
	to->traffic_class = path->traffic_class;
	to->sl = path->sl;
	to->rate = path->rate;
	to->packet_life_time = path->packet_life_time;
	to->mtu_selector = to->rate_selector = to->packet_life_time_selector = SA_EXACTLY;
}

void rdma_cm_abi_route(struct rdma_ucm_query_route_resp *response, const struct cm_snapshot *id)
{
	struct ib_user_path_rec *primary = &response->ib_route[0];

	memset(response, 0, sizeof *response);
	cm_address_to_sockaddr(&id->source, &response->src_addr);
	cm_address_to_sockaddr(&id->destination, &response->dst_addr);
	if (!id->guid)
		return;
	response->node_guid = htobe64(id->guid);
	response->ibdev_index = id->adapter_index;
	response->port_num = DEVICE_PORT;
	response->num_paths = id->has_path;
	memcpy(primary->sgid, &id->path.sgid, sizeof primary->sgid);
	memcpy(primary->dgid, &id->path.dgid, sizeof primary->dgid);
	primary->pkey = htobe16(id->path.pkey);
	if (id->has_path)
		fill_user_path(primary, &id->path);
}

static void fill_device(struct rdma_ucm_query_addr_resp *response, const struct cm_snapshot *id)
{
	memset(response, 0, sizeof *response);
	if (!id->guid)
		return;
	response->node_guid = htobe64(id->guid);
	response->ibdev_index = id->adapter_index;
	response->port_num = DEVICE_PORT;
	response->pkey = htobe16(id->path.pkey);
}

static uint16_t fill_ib_address(struct __kernel_sockaddr_storage *to, const struct gid *gid,
				uint16_t pkey, uint64_t service_id)
{
	struct sockaddr_ib sockaddr = { .sib_family = AF_IB,
					.sib_pkey = htobe16(pkey),
					.sib_sid = htobe64(service_id),
					.sib_sid_mask = UINT64_MAX };

	memcpy(&sockaddr.sib_addr, gid, sizeof *gid);
	memcpy(to, &sockaddr, sizeof sockaddr);
	return sizeof sockaddr;
}

static uint64_t service_id_of(const struct cm_address *address, enum cm_port_space space)
{
	return address->family == AF_IB ? address->native.service_id
					: cm_ip_service_id(space, address->port);
}

static uint16_t fill_address(struct __kernel_sockaddr_storage *to, const struct cm_address *address)
{
	if (address->family == AF_IB)
		return fill_ib_address(to, &address->ip, (uint16_t)address->native.pkey,
				       address->native.service_id);

	struct sockaddr_in6 sockaddr;
	size_t size = cm_address_to_sockaddr(address, &sockaddr);

	memcpy(to, &sockaddr, size);
	return size;
}

void rdma_cm_abi_addresses(struct rdma_ucm_query_addr_resp *response, const struct cm_snapshot *id)
{
	fill_device(response, id);
	response->src_size = fill_address(&response->src_addr, &id->source);
	response->dst_size = fill_address(&response->dst_addr, &id->destination);
}

void rdma_cm_abi_gids(struct rdma_ucm_query_addr_resp *response, const struct cm_snapshot *id,
		      enum cm_port_space space)
{
	const struct cm_path *path = &id->path;

	fill_device(response, id);
	response->src_size = fill_ib_address(&response->src_addr, &path->sgid, path->pkey,
					     service_id_of(&id->source, space));
	response->dst_size = fill_ib_address(&response->dst_addr, &path->dgid, path->pkey,
					     service_id_of(&id->destination, space));
}

void rdma_cm_abi_path(struct ib_path_rec_data *response, const struct cm_snapshot *id,
		      enum cm_port_space space)
{
	uint64_t service_id = service_id_of(&id->destination, space);
	struct path_record record = cm_path_to_record(&id->path);

	record.service_id_high = (uint32_t)(service_id >> 32);
	record.service_id_low = (uint32_t)service_id;
	*response = (struct ib_path_rec_data){ .flags = PRIMARY_PATH };
	path_record_encode(&record, (uint8_t *)response->path_rec);
}
