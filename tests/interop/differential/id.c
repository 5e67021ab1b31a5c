#include "id.h"

#include <stddef.h>

/* A probe is short, so its copies are never given back. */
static void *copy_of(const void *bytes, size_t size)
{
	static _Alignas(max_align_t) char store[1 << 16];
	static size_t used;
	void *copy = store + used;

	used += align_up(size, _Alignof(max_align_t));
	NEED(used <= sizeof(store));
	return memcpy(copy, bytes, size);
}

struct sockaddr *own_address(in_port_t port)
{
	struct sockaddr_in address = subject.address;

	address.sin_port = port;
	return copy_of(&address, sizeof(address));
}

/* Both families keep the port in the same place, and their wildcards are zero. */
struct sockaddr *wildcard(int family, in_port_t port)
{
	struct sockaddr_in6 address = { .sin6_family = family, .sin6_port = port };

	return copy_of(&address, sizeof(address));
}

struct rdma_cm_id *new_id(enum rdma_port_space space)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *id;

	NEED(channel && !rdma_create_id(channel, &id, NULL, space));
	return id;
}

struct rdma_cm_id *new_bound(enum rdma_port_space space, struct sockaddr *address)
{
	struct rdma_cm_id *id = new_id(space);

	NEED(!rdma_bind_addr(id, address));
	return id;
}

struct rdma_cm_id *new_listener(enum rdma_port_space space)
{
	struct rdma_cm_id *id = new_bound(space, own_address(0));

	NEED(!rdma_listen(id, 0));
	return id;
}

struct rdma_cm_id *new_client(enum rdma_port_space space, in_port_t port)
{
	struct rdma_cm_id *id = new_id(space);

	NEED(!rdma_resolve_addr(id, NULL, own_address(port), PATIENCE_MS));
	await_event(id, RDMA_CM_EVENT_ADDR_RESOLVED);
	NEED(!rdma_resolve_route(id, PATIENCE_MS));
	await_event(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
	return id;
}

struct rdma_cm_event *next_event(struct rdma_cm_id *id, int timeout_ms)
{
	struct rdma_cm_event *event;

	if (!is_readable(id->channel->fd, timeout_ms))
		return NULL;
	NEED(!rdma_get_cm_event(id->channel, &event));

	struct rdma_cm_event *copy = copy_of(event, sizeof(*event));
	struct rdma_conn_param *param = &copy->param.conn;

	if (param->private_data_len)
		param->private_data = copy_of(param->private_data, param->private_data_len);
	NEED(!rdma_ack_cm_event(event));
	return copy;
}

struct rdma_cm_event *await_event(struct rdma_cm_id *id, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event = next_event(id, PATIENCE_MS);

	NEED(event && event->event == type);
	return event;
}

struct rdma_cm_event *say_event(const char *label, struct rdma_cm_id *id, int timeout_ms)
{
	struct rdma_cm_event *event;

	do
		event = next_event(id, timeout_ms);
	while (event && event->event == RDMA_CM_EVENT_TIMEWAIT_EXIT);
	if (!event) {
		say(label, "none");
		return NULL;
	}

	const struct rdma_conn_param *param = &event->param.conn;
	const char *list = rdma_event_str(event->event) + strlen("RDMA_CM_EVENT_");

	if (event->status)
		append(&list,
		       event->status < 0 ? error_name(-event->status) : text("%d", event->status));
	if (param->private_data_len)
		append(&list, text("with %d bytes \"%.*s\"", param->private_data_len,
				   param->private_data_len, (const char *)param->private_data));
	say(label, "%s", list);
	return event;
}
