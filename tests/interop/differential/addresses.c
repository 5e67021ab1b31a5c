/* The connection manager before a connection: binding, options, and calls out of order. */
#include "id.h"

#include <arpa/inet.h>
#include <fcntl.h>

static int set_int(struct rdma_cm_id *id, int option, int value)
{
	return rdma_set_option(id, RDMA_OPTION_ID, option, &value, sizeof(value));
}

static int set_byte(struct rdma_cm_id *id, int option, uint8_t value)
{
	return rdma_set_option(id, RDMA_OPTION_ID, option, &value, sizeof(value));
}

static struct rdma_cm_id *new_id_with(int option, int value)
{
	struct rdma_cm_id *id = new_id(RDMA_PS_TCP);

	NEED(!set_int(id, option, value));
	return id;
}

static void say_bind(const char *label, struct sockaddr *address)
{
	say_result(label, rdma_bind_addr(new_id(RDMA_PS_TCP), address));
}

static void binding(void)
{
	struct rdma_cm_id *id = new_bound(RDMA_PS_TCP, own_address(0));
	in_port_t port = rdma_get_src_port(id);
	struct sockaddr_in foreign = subject.address;
	struct sockaddr_in6 unscoped = { .sin6_family = AF_INET6 };

	say_whether("picks_a_port", port != 0);
	say_result("twice", rdma_bind_addr(id, own_address(0)));
	say_bind("same_address", own_address(port));
	say_bind("wildcard_over_address", wildcard(AF_INET, port));
	say_result("other_space", rdma_bind_addr(new_id(RDMA_PS_UDP), own_address(port)));
	NEED(!rdma_destroy_id(id));
	say_bind("after_destroy", own_address(port));

	id = new_bound(RDMA_PS_TCP, wildcard(AF_INET, 0));
	port = rdma_get_src_port(id);
	say_whether("wildcard_has_a_device", id->verbs);
	say_bind("address_under_wildcard", own_address(port));
	say_bind("wildcard_twice", wildcard(AF_INET, port));
	say_bind("ipv6_wildcard_beside", wildcard(AF_INET6, port));
	say_result("ipv6_only_beside",
		   rdma_bind_addr(new_id_with(RDMA_OPTION_ID_AFONLY, 1), wildcard(AF_INET6, port)));

	foreign.sin_addr.s_addr ^= htonl(0x80);
	say_bind("foreign_address", (struct sockaddr *)&foreign);
	NEED(inet_pton(AF_INET6, "fe80::1", &unscoped.sin6_addr) == 1);
	say_bind("link_local_unscoped", (struct sockaddr *)&unscoped);
	say_bind("unknown_family", wildcard(AF_UNIX, 0));
	say_bind("privileged_port", own_address(htons(1)));
}

static void reuse(void)
{
	struct rdma_cm_id *first = new_id_with(RDMA_OPTION_ID_REUSEADDR, 1);
	struct rdma_cm_id *second = new_id_with(RDMA_OPTION_ID_REUSEADDR, 1);

	NEED(!rdma_bind_addr(first, own_address(0)));

	struct sockaddr *address = own_address(rdma_get_src_port(first));

	say_bind("by_one", address);
	say_result("by_both", rdma_bind_addr(second, address));
	say_result("listen_while_shared", rdma_listen(first, 0));
	say_result("cleared_when_bound", set_int(second, RDMA_OPTION_ID_REUSEADDR, 0));
	NEED(!rdma_destroy_id(second));
	say_result("listen_alone", rdma_listen(first, 0));
	say_result("with_a_listener",
		   rdma_bind_addr(new_id_with(RDMA_OPTION_ID_REUSEADDR, 1), address));
	say_result("set_when_listening", set_int(first, RDMA_OPTION_ID_REUSEADDR, 1));
}

static void option(void)
{
	enum { UNKNOWN = 99 };
	struct rdma_cm_id *id = new_id(RDMA_PS_TCP), *made;
	int value = 0;

	say_result("tos", set_byte(id, RDMA_OPTION_ID_TOS, 0x20));
	say_result("tos_as_int", set_int(id, RDMA_OPTION_ID_TOS, 0x20));
	say_result("reuse_as_byte", set_byte(id, RDMA_OPTION_ID_REUSEADDR, 1));
	say_result("ack_timeout", set_byte(id, RDMA_OPTION_ID_ACK_TIMEOUT, 14));
	say_result("ack_timeout_on_udp",
		   set_byte(new_id(RDMA_PS_UDP), RDMA_OPTION_ID_ACK_TIMEOUT, 14));
	say_result("unknown", set_int(id, UNKNOWN, 0));
	say_result("unknown_level", rdma_set_option(id, UNKNOWN, 0, &value, sizeof(value)));
	say_result("afonly_when_listening",
		   set_int(new_listener(RDMA_PS_TCP), RDMA_OPTION_ID_AFONLY, 1));
	say_result("unknown_space", rdma_create_id(id->channel, &made, NULL, RDMA_PS_IB + 1));
}

/* The id must have a device, or librdmacm itself crashes. */
static void say_connection_calls(const char *state, struct rdma_cm_id *id)
{
	struct rdma_conn_param param = { .qp_num = 1 };

	say_result(text("%s_accept", state), rdma_accept(id, &param));
	say_result(text("%s_reject", state), rdma_reject(id, NULL, 0));
	say_result(text("%s_disconnect", state), rdma_disconnect(id));
	say_result(text("%s_notify", state), rdma_notify(id, IBV_EVENT_COMM_EST));
	say_result(text("%s_connect", state), rdma_connect(id, &param));
}

static void order(void)
{
	struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
	struct rdma_cm_event *event;

	NEED(!fcntl(id->channel->fd, F_SETFL, O_NONBLOCK));
	say_result("no_event", rdma_get_cm_event(id->channel, &event));
	say_result("idle_listen", rdma_listen(id, 0));
	say("idle_listen_binds", "family %d", rdma_get_local_addr(id)->sa_family);
	say_result("listen_again", rdma_listen(id, 0));
	say_result("listening_resolve", rdma_resolve_addr(id, NULL, own_address(1), PATIENCE_MS));

	id = new_bound(RDMA_PS_TCP, own_address(0));
	say_result("bound_route", rdma_resolve_route(id, PATIENCE_MS));
	say_connection_calls("bound", id);
	say_result("other_family", rdma_resolve_addr(id, NULL, wildcard(AF_INET6, 1), PATIENCE_MS));
	say_result("resolve", rdma_resolve_addr(id, NULL, own_address(1), PATIENCE_MS));
	say_event("resolved", id, PATIENCE_MS);
	say_connection_calls("resolved", id);
	say_result("resolve_again", rdma_resolve_addr(id, NULL, own_address(1), PATIENCE_MS));
	say_result("resolved_listen", rdma_listen(id, 0));
	say_result("route", rdma_resolve_route(id, PATIENCE_MS));
	say_event("routed", id, PATIENCE_MS);
	say_result("route_again", rdma_resolve_route(id, PATIENCE_MS));
}

static void path(void)
{
	struct rdma_cm_id *id = new_client(RDMA_PS_TCP, 1);
	const struct ibv_sa_path_rec *record = id->route.path_rec;

	NEED(id->route.num_paths == 1);
	say("record", "hops %d pkey %#x sl %d reversible %d lifetime %d", record->hop_limit,
	    record->pkey, record->sl, record->reversible, record->packet_life_time);
	say_whether("mtu_is_the_ports", record->mtu == subject.port.active_mtu);
}

static void join(void)
{
	struct sockaddr_in group = { .sin_family = AF_INET, .sin_addr = { htonl(0xef010203) } };
	struct sockaddr *address = (struct sockaddr *)&group;
	struct rdma_cm_id *id = new_bound(RDMA_PS_UDP, own_address(0));

	say_result("unbound", rdma_join_multicast(new_id(RDMA_PS_UDP), address, NULL));
	say_result("connected_space",
		   rdma_join_multicast(new_bound(RDMA_PS_TCP, own_address(0)), address, NULL));
	say_result("leave_first", rdma_leave_multicast(id, address));
	say_result("call", rdma_join_multicast(id, address, NULL));

	const struct rdma_ud_param *ud = &await_event(id, RDMA_CM_EVENT_MULTICAST_JOIN)->param.ud;
	char gid[INET6_ADDRSTRLEN];

	say("group", "%s qpn %#x qkey %#x hops %d",
	    inet_ntop(AF_INET6, ud->ah_attr.grh.dgid.raw, gid, sizeof(gid)), ud->qp_num, ud->qkey,
	    ud->ah_attr.grh.hop_limit);
	say_result("leave", rdma_leave_multicast(id, address));
}

const struct probe address_probes[] = {
	{ "bind", binding, ANY_TRANSPORT },
	{ "reuse", reuse, ANY_TRANSPORT },
	{ "option", option, ANY_TRANSPORT },
	{ "order", order, ANY_TRANSPORT },
	{ "path", path, IB_TRANSPORT },
	{ "join", join, IB_TRANSPORT },
	{ 0 },
};
