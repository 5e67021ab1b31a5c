/*
 * /dev/infiniband/rdma_cm. Each open file is an event channel, and each write() one command: a
 * header, a request, and in some requests a pointer to which the response goes.
 *
 * Structures have grown at their ends over the years. So a short request reads as zeroes from its
 * first optional field on, and no response is longer than the header's `out`.
 */
#include <errno.h>
#include <infiniband/ib.h>

#include "control/connection.h"
#include "preload/kernel/descriptor.h"
#include "preload/kernel/rdma_cm_abi.h"

/* Commands newer than the system's headers may be. */
enum { COMMAND_RESOLVE_IB_SERVICE = 23, COMMAND_WRITE_CM_EVENT, COMMANDS };

struct write_cm_event {
	uint32_t id, reserved, event, status;
	uint64_t argument;
};

enum { MAX_OPTION_SIZE = 1 << 22 };

struct request {
	struct cm_channel *channel;
	size_t room; /* for the response */
	union {
		struct rdma_ucm_create_id create;
		struct rdma_ucm_destroy_id destroy;
		struct rdma_ucm_migrate_id migrate;
		struct rdma_ucm_get_event get_event;
		struct write_cm_event write_event;
		struct rdma_ucm_query query;
		struct rdma_ucm_init_qp_attr qp_attr;
		struct rdma_ucm_set_option option;
		struct rdma_ucm_bind_ip bind_ip;
		struct rdma_ucm_bind bind;
		struct rdma_ucm_resolve_ip resolve_ip;
		struct rdma_ucm_resolve_addr resolve_addr;
		struct rdma_ucm_resolve_route resolve_route;
		struct rdma_ucm_listen listen;
		struct rdma_ucm_connect connect;
		struct rdma_ucm_accept accept;
		struct rdma_ucm_reject reject;
		struct rdma_ucm_disconnect disconnect;
		struct rdma_ucm_notify notify;
		struct rdma_ucm_join_ip_mcast join_ip;
		struct rdma_ucm_join_mcast join;
	};
};

static int respond(const struct request *request, uint64_t to, const void *response, size_t size)
{
	memcpy((void *)(uintptr_t)to, response, MIN_OF(size, request->room));
	return 0;
}

/* For the responses that are one number: a handle, or a count of events. */
static int respond_number(const struct request *request, uint64_t to, int result)
{
	uint32_t number = result;

	return result < 0 ? result : respond(request, to, &number, sizeof number);
}

static int call(const struct request *request, uint32_t id, enum cm_operation operation,
		uint32_t number)
{
	return cm_client_call(request->channel, id,
			      &(struct cm_command){ .operation = operation, .number = number });
}

static int create_id(const struct request *request)
{
	const struct rdma_ucm_create_id *in = &request->create;

	return respond_number(request, in->response,
			      cm_client_create(request->channel, in->uid, in->ps, in->qp_type));
}

static int destroy_id(const struct request *request)
{
	return respond_number(request, request->destroy.response,
			      cm_client_destroy(request->channel, request->destroy.id));
}

static int migrate_id(const struct request *request)
{
	return respond_number(request, request->migrate.response,
			      cm_client_migrate(request->channel, request->migrate.id));
}

static int get_event(const struct request *request)
{
	struct rdma_ucm_event_resp response;
	struct cm_delivery delivery;
	int error = cm_channel_take(request->channel, &delivery);

	if (error)
		return error;
	rdma_cm_abi_event(&response, &delivery);
	return respond(request, request->get_event.response, &response, sizeof response);
}

static int write_event(const struct request *request)
{
	const struct write_cm_event *in = &request->write_event;

	if (in->event != RDMA_CM_ABI_EVENT_USER && in->event != RDMA_CM_ABI_EVENT_INTERNAL)
		return -EINVAL;
	return cm_client_inject(request->channel, in->id, in->event, (int32_t)in->status,
				in->argument);
}

static int query_route(const struct request *request)
{
	struct rdma_ucm_query_route_resp response;
	struct cm_snapshot id;
	int space = cm_client_query(request->channel, request->query.id, &id);

	if (space < 0)
		return space;
	rdma_cm_abi_route(&response, &id);
	return respond(request, request->query.response, &response, sizeof response);
}

static int query_path(const struct request *request, const struct cm_snapshot *id, int space)
{
	struct {
		uint32_t num_paths, reserved;
		struct ib_path_rec_data primary;
	} response = { .num_paths = id->has_path };

	if (id->has_path)
		rdma_cm_abi_path(&response.primary, id, space);
	return respond(request, request->query.response, &response, sizeof response);
}

static int query(const struct request *request)
{
	struct rdma_ucm_query_addr_resp response;
	struct cm_snapshot id;
	int space = cm_client_query(request->channel, request->query.id, &id);

	if (space < 0)
		return space;
	switch (request->query.option) {
	case RDMA_USER_CM_QUERY_PATH:
		return query_path(request, &id, space);
	case RDMA_USER_CM_QUERY_ADDR:
		rdma_cm_abi_addresses(&response, &id);
		break;
	case RDMA_USER_CM_QUERY_GID:
		rdma_cm_abi_gids(&response, &id, space);
		break;
	default:
		return -ENOSYS;
	}
	if (request->room < offsetof(struct rdma_ucm_query_addr_resp, ibdev_index))
		return -ENOSPC;
	return respond(request, request->query.response, &response, sizeof response);
}

static int init_qp_attr(const struct request *request)
{
	uint32_t state = request->qp_attr.qp_state;
	struct cm_snapshot id;
	int space = cm_client_query(request->channel, request->qp_attr.id, &id);

	if (space < 0)
		return space;

	struct ib_uverbs_qp_attr *attr = state == IBV_QPS_INIT	? &id.init
					 : state == IBV_QPS_RTR ? &id.rtr
					 : state == IBV_QPS_RTS ? &id.rts
								: NULL;

	if (!attr || !attr->qp_attr_mask)
		return -EINVAL;
	attr->qp_state = state;
	return respond(request, request->qp_attr.response, attr, sizeof *attr);
}

static int set_option(const struct request *request)
{
	const struct rdma_ucm_set_option *in = &request->option;
	const void *value = (const void *)(uintptr_t)in->optval;
	struct cm_command command = { .operation = CM_DO_SET_OPTION, .number = in->optname };
	int error = -ENOSYS;

	if (in->optlen > MAX_OPTION_SIZE)
		return -EINVAL;
	if (in->optlen && !value)
		return -EFAULT;
	if (in->level == RDMA_OPTION_ID) {
		error = rdma_cm_abi_read_option(&command, value, in->optlen);
	} else if (in->level == RDMA_OPTION_IB && in->optname == RDMA_OPTION_IB_PATH) {
		command.operation = CM_DO_SET_PATH;
		error = rdma_cm_abi_read_path(&command.path, value, in->optlen);
	}
	return error ? error : cm_client_call(request->channel, in->id, &command);
}

static int bind_ip(const struct request *request)
{
	struct cm_command command = { .operation = CM_DO_BIND };
	int error = rdma_cm_abi_read_ip(&command.source, &request->bind_ip.addr);

	return error ? error : cm_client_call(request->channel, request->bind_ip.id, &command);
}

/* A process stays on its node, so the daemon is asked once. */
static bool is_on_subnet(void)
{
	static _Atomic int kind = -1;
	struct device_info devices[CORE_MAX_ADAPTERS];

	if (kind < 0 && control_list_devices(devices) > 0)
		kind = devices[0].kind;
	return kind == DEVICE_IB;
}

/*
 * Unless the AF_IB wildcard can be bound, librdmacm keeps to the older commands, which cannot
 * express a send-only membership.
 */
static int bind_any(const struct request *request)
{
	const struct rdma_ucm_bind *in = &request->bind;
	struct cm_command command = { .operation = CM_DO_BIND };
	int error = in->reserved
			    ? -EINVAL
			    : rdma_cm_abi_read_address(&command.source, &in->addr, in->addr_size);

	if (!error && command.source.family == AF_IB && cm_address_is_any(&command.source) &&
	    !is_on_subnet())
		return cm_client_bind_native(request->channel, in->id);
	return error ? error : cm_client_call(request->channel, in->id, &command);
}

static int resolve_ip(const struct request *request)
{
	const struct rdma_ucm_resolve_ip *in = &request->resolve_ip;
	struct cm_command command = { .operation = CM_DO_RESOLVE_ADDR };
	int error = rdma_cm_abi_read_ip(&command.destination, &in->dst_addr);

	if (!error && in->src_addr.sin6_family != AF_UNSPEC)
		error = rdma_cm_abi_read_ip(&command.source, &in->src_addr);
	return error ? error : cm_client_call(request->channel, in->id, &command);
}

static int resolve_addr(const struct request *request)
{
	const struct rdma_ucm_resolve_addr *in = &request->resolve_addr;
	struct cm_command command = { .operation = CM_DO_RESOLVE_ADDR };
	int error = in->reserved ? -EINVAL
				 : rdma_cm_abi_read_address(&command.destination, &in->dst_addr,
							    in->dst_size);

	if (!error && in->src_size)
		error = rdma_cm_abi_read_address(&command.source, &in->src_addr, in->src_size);
	return error ? error : cm_client_call(request->channel, in->id, &command);
}

static int resolve_route(const struct request *request)
{
	return call(request, request->resolve_route.id, CM_DO_RESOLVE_ROUTE,
		    request->resolve_route.timeout_ms);
}

/* It asks a subnet administrator for service records. */
static int resolve_ib_service(const struct request *request)
{
	(void)request;
	return -EOPNOTSUPP;
}

static int listen_on(const struct request *request)
{
	return call(request, request->listen.id, CM_DO_LISTEN, request->listen.backlog);
}

static int connect_id(const struct request *request)
{
	const struct rdma_ucm_connect *in = &request->connect;
	struct cm_command command = { .operation = CM_DO_CONNECT };

	if (!in->conn_param.valid)
		return -EINVAL;
	rdma_cm_abi_read_param(&command.param, &in->conn_param, &in->ece);
	return cm_client_call(request->channel, in->id, &command);
}

static int accept_id(const struct request *request)
{
	const struct rdma_ucm_accept *in = &request->accept;
	struct cm_conn_param param;

	if (!in->conn_param.valid)
		return call(request, in->id, CM_DO_ESTABLISH, 0);
	rdma_cm_abi_read_param(&param, &in->conn_param, &in->ece);
	return cm_client_accept(request->channel, in->id, in->uid, &param);
}

static int reject_id(const struct request *request)
{
	const struct rdma_ucm_reject *in = &request->reject;
	struct cm_command command = { .operation = CM_DO_REJECT,
				      .number = in->reason,
				      .param.private_data_len = in->private_data_len };

	memcpy(command.param.private_data, in->private_data,
	       MIN_OF(in->private_data_len, sizeof command.param.private_data));
	return cm_client_call(request->channel, in->id, &command);
}

static int disconnect_id(const struct request *request)
{
	return call(request, request->disconnect.id, CM_DO_DISCONNECT, 0);
}

static int notify_id(const struct request *request)
{
	return call(request, request->notify.id, CM_DO_NOTIFY, request->notify.event);
}

static int join_ip(const struct request *request)
{
	const struct rdma_ucm_join_ip_mcast *in = &request->join_ip;
	struct cm_address group;
	int error = rdma_cm_abi_read_ip(&group, &in->addr);

	return error ? error
		     : respond_number(
			       request, in->response,
			       cm_client_join(request->channel, in->id, in->uid, &group, false));
}

static int join(const struct request *request)
{
	const struct rdma_ucm_join_mcast *in = &request->join;
	struct cm_address group;
	int error = in->join_flags >= RDMA_MC_JOIN_FLAG_RESERVED
			    ? -EINVAL
			    : rdma_cm_abi_read_address(&group, &in->addr, in->addr_size);

	return error ? error
		     : respond_number(
			       request, in->response,
			       cm_client_join(request->channel, in->id, in->uid, &group,
					      in->join_flags ==
						      RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER));
}

static int leave(const struct request *request)
{
	return respond_number(request, request->destroy.response,
			      cm_client_leave(request->channel, request->destroy.id));
}

static const struct command {
	int (*run)(const struct request *request);
	size_t request_size;  /* the least */
	size_t response_size; /* the least; if it is not 0, a pointer is at `response_offset` */
	size_t response_offset;
} commands[COMMANDS] = {
#define SIZE(name) sizeof(struct rdma_ucm_##name)
#define UP_TO(name, field) offsetof(struct rdma_ucm_##name, field)
#define COMMAND(name) [RDMA_USER_CM_CMD_##name]
	COMMAND(CREATE_ID) = { create_id, SIZE(create_id), SIZE(create_id_resp),
			       UP_TO(create_id, response) },
	COMMAND(DESTROY_ID) = { destroy_id, SIZE(destroy_id), SIZE(destroy_id_resp), 0 },
	COMMAND(MIGRATE_ID) = { migrate_id, SIZE(migrate_id), SIZE(migrate_resp), 0 },
	COMMAND(GET_EVENT) = { get_event, SIZE(get_event), UP_TO(event_resp, reserved), 0 },
	COMMAND(QUERY_ROUTE) = { query_route, SIZE(query), UP_TO(query_route_resp, ibdev_index),
				 0 },
	COMMAND(QUERY) = { query, SIZE(query), SIZE(query_path_resp), 0 },
	COMMAND(INIT_QP_ATTR) = { init_qp_attr, SIZE(init_qp_attr),
				  sizeof(struct ib_uverbs_qp_attr), 0 },
	COMMAND(JOIN_IP_MCAST) = { join_ip, SIZE(join_ip_mcast), SIZE(create_id_resp), 0 },
	COMMAND(JOIN_MCAST) = { join, SIZE(join_mcast), SIZE(create_id_resp), 0 },
	COMMAND(LEAVE_MCAST) = { leave, SIZE(destroy_id), SIZE(destroy_id_resp), 0 },
	COMMAND(SET_OPTION) = { .run = set_option, SIZE(set_option) },
	COMMAND(BIND_IP) = { .run = bind_ip, SIZE(bind_ip) },
	COMMAND(BIND) = { .run = bind_any, SIZE(bind) },
	COMMAND(RESOLVE_IP) = { .run = resolve_ip, SIZE(resolve_ip) },
	COMMAND(RESOLVE_ADDR) = { .run = resolve_addr, SIZE(resolve_addr) },
	COMMAND(RESOLVE_ROUTE) = { .run = resolve_route, SIZE(resolve_route) },
	COMMAND(LISTEN) = { .run = listen_on, SIZE(listen) },
	COMMAND(CONNECT) = { .run = connect_id, UP_TO(connect, ece) },
	COMMAND(ACCEPT) = { .run = accept_id, UP_TO(accept, ece) },
	COMMAND(REJECT) = { .run = reject_id, SIZE(reject) },
	COMMAND(DISCONNECT) = { .run = disconnect_id, SIZE(disconnect) },
	COMMAND(NOTIFY) = { .run = notify_id, SIZE(notify) },
	[COMMAND_RESOLVE_IB_SERVICE] = { .run = resolve_ib_service },
	[COMMAND_WRITE_CM_EVENT] = { .run = write_event, sizeof(struct write_cm_event) },
#undef SIZE
#undef UP_TO
#undef COMMAND
};

/* Comes first, so that no command takes effect and then has nowhere to say so. */
static int check_response(const struct command *command, const char *body, size_t room)
{
	uint64_t pointer;

	if (!command->response_size)
		return 0;
	memcpy(&pointer, body + command->response_offset, sizeof pointer);
	return room < command->response_size ? -ENOSPC : pointer ? 0 : -EFAULT;
}

static ssize_t write_command(void *channel, int fd, const void *data, size_t size)
{
	struct rdma_ucm_cmd_hdr header;
	struct request request;

	(void)fd;
	if (size < sizeof header)
		return -EINVAL;
	if (!data)
		return -EFAULT;
	memcpy(&header, data, sizeof header);
	if (header.cmd >= COMMANDS || sizeof header + header.in > size)
		return -EINVAL;

	const struct command *command = &commands[header.cmd];
	const char *body = (const char *)data + sizeof header;
	const size_t body_offset = offsetof(struct request, create);

	if (!command->run)
		return -ENOSYS;
	if (header.in < command->request_size)
		return -EINVAL;
	memset(&request, 0, sizeof request);
	request.channel = channel;
	request.room = header.out;
	memcpy((char *)&request + body_offset, body,
	       MIN_OF(header.in, sizeof request - body_offset));

	int error = check_response(command, body, header.out);

	if (!error)
		error = command->run(&request);
	return error ? error : (ssize_t)size;
}

static int open_channel(const struct char_device *device, int flags, void **state)
{
	struct cm_channel *channel = NULL;
	int fd = cm_channel_open(flags, &channel);

	(void)device;
	*state = channel;
	return fd;
}

static void release_channel(void *channel)
{
	cm_channel_close(channel);
}

const struct char_device_ops rdma_cm_device_ops = { .open = open_channel,
						    .write = write_command,
						    .release = release_channel };
