/*
 * Outgoing connections, until TCP has made them.
 *
 * A refusal is final at once, unless the node has a stream to that very port already. perftest's
 * server closes its listener and opens another while its client connects, and counts on the client
 * being slower than we are: such a client is given a moment, as in cm_grace.c.
 */
#include <errno.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/os.h"
#include "daemon/cable.h"
#include "daemon/cm_grace.h"
#include "daemon/iw_host.h"

#define REDIAL_NS (2 * NS_PER_MS)

struct way {
	struct cm_address local;
	uint32_t device;
	struct iw_line_end peer;
	const struct node *peer_node; /* if a listener of the fabric is known to be there */
};

static int find_way(struct node *node, const struct iw_cm_call *call, struct way *way)
{
	const struct node *peer = node_owning(node, &call->destination.ip);
	const struct iw_listener *listener =
		peer ? iw_cm_find_listener(cm_station_of(peer)->adapter, &call->destination) : NULL;

	if (cable_is_pulled(node) || cable_is_pulled(peer))
		return cable_is_pulled(node) ? -ENETUNREACH : -EHOSTUNREACH;
	*way = (struct way){ .local = call->source,
			     .peer = { .tcp = call->destination, .shown = call->destination },
			     .peer_node = listener ? peer : NULL };
	if (peer && peer->id.netns == node->id.netns) {
		way->peer.tcp = iw_tcp_address(peer, &call->destination);
		way->local = iw_tcp_address(node, &call->source);
		if (way->local.family != way->peer.tcp.family ||
		    gid_is_loopback(&way->local.ip) != gid_is_loopback(&way->peer.tcp.ip))
			way->local = cm_address_any(way->peer.tcp.family);
		way->local.port = call->source.port;
	} else if (node->netdev &&
		   (!peer || (peer->netdev && !gid_is_loopback(&way->peer.tcp.ip)))) {
		way->device = node->id.device.netdev;
	} else {
		return -ENETUNREACH; /* a fabric spans namespaces, but loopback does not */
	}
	if (listener)
		way->peer.owner = iw_listener_locate(listener, &way->peer.tcp);
	return 0;
}

/* A port that we picked may be some other program's. One that equals the peer's may meet itself. */
static int bind_source(const struct iw_socket *socket, struct way *way)
{
	bool may_differ = !socket->call.port_is_chosen;
	int fd = socket->watch.fd;

	if (may_differ && (iw_offer_round() > 1 || way->local.port == way->peer.tcp.port))
		way->local.port = 0;

	int error = iw_bind(fd, &way->local, way->device);

	if (error != -EADDRINUSE || !may_differ)
		return error;
	way->local.port = 0;
	return iw_bind(fd, &way->local, 0);
}

static int set_options(int fd, uint16_t family, uint8_t tos)
{
	int error = iw_set_option(fd, IPPROTO_TCP, TCP_NODELAY, true);

	if (error || !tos)
		return error;
	return family == AF_INET ? iw_set_option(fd, IPPROTO_IP, IP_TOS, tos)
				 : iw_set_option(fd, IPPROTO_IPV6, IPV6_TCLASS, tos);
}

static int ring(struct iw_socket *socket, const struct way *way)
{
	struct iw_line_end own = { .shown = socket->call.source, .owner = socket->call.owner };
	struct sockaddr_in6 sockaddr;
	socklen_t size = cm_address_to_sockaddr(&way->peer.tcp, &sockaddr);

	if (connect(socket->watch.fd, (struct sockaddr *)&sockaddr, size) < 0 &&
	    errno != EINPROGRESS)
		return -errno;

	int error = iw_local_address(socket->watch.fd, &own.tcp);

	if (error)
		return error;
	socket->line = iw_line_dial(socket->node, &own, way->peer_node, &way->peer);
	return socket->line ? iw_socket_enter(socket, IW_DIALLING) : -ENOMEM;
}

static int set_out(struct iw_socket *socket, struct way *way)
{
	int error = iw_stream_claim(socket, socket->call.qpn);

	if (!error)
		error = set_options(socket->watch.fd, way->local.family, socket->call.tos);
	if (!error)
		error = bind_source(socket, way);
	if (!error)
		error = ring(socket, way);
	/* Another connection has these two ports, and a socket is bound only once. */
	if (error == -EADDRNOTAVAIL && !socket->call.port_is_chosen && iw_offer_round() == 1)
		return iw_offer_ask(way->local.family);
	return error;
}

int iw_dial(void *context, struct iw_cm_conn *conn, const struct iw_cm_call *call,
	    struct iw_socket **created)
{
	struct node *node = iw_adapter_at(((struct cm_station *)context)->node, &call->source);
	struct way way;
	int error = find_way(node, call, &way);

	if (error)
		return error;

	int fd =
		iw_offer_round() ? iw_offer_take(way.local.family) : iw_offer_ask(way.local.family);

	if (fd < 0)
		return fd;

	struct iw_socket *socket = iw_socket_new(node, fd, IW_INITIATOR);

	if (!socket)
		return -ENOMEM;
	socket->conn = conn;
	socket->call = *call;
	error = set_out(socket, &way);
	if (error)
		iw_socket_free(socket);
	else
		*created = socket;
	return error;
}

static void dial_again(struct timer *timer)
{
	struct iw_socket *socket = container_of(timer, struct iw_socket, pause);
	struct way way;
	int error = find_way(socket->node, &socket->call, &way);

	if (!error)
		error = ring(socket, &way);
	if (error)
		iw_cm_refuse(socket->conn, error);
}

static bool deserves_grace(struct iw_socket *socket)
{
	if (!socket->patience_ns && iw_stream_leads_to(socket->node, &socket->call.destination))
		socket->patience_ns = cm_deadline_after(CM_GRACE_NS);
	return os_now_ns() < socket->patience_ns;
}

static void prepare_redial(struct iw_socket *socket)
{
	iw_socket_unwatch(socket);
	iw_line_release(socket->line, socket->side);
	socket->line = NULL;
	/* This makes the socket as new, and the next connect() tells if it did not. */
	(void)connect(socket->watch.fd, &(struct sockaddr){ .sa_family = AF_UNSPEC },
		      sizeof(struct sockaddr));
	iw_socket_pause(socket, REDIAL_NS, dial_again);
}

void iw_dial_finish(struct iw_socket *socket)
{
	int error = 0;
	socklen_t size = sizeof error;

	if (getsockopt(socket->watch.fd, SOL_SOCKET, SO_ERROR, &error, &size) < 0)
		error = errno;
	if (error == ECONNREFUSED && deserves_grace(socket)) {
		prepare_redial(socket);
		return;
	}
	/* These come only after the handshake: the peer was quick, and reading will show it. */
	if (error == ECONNRESET || error == EPIPE)
		error = 0;
	iw_line_open(socket->line, error);
	if (!error)
		error = -iw_socket_enter(socket, IW_READING);
	if (error)
		iw_cm_refuse(socket->conn, -error);
	else
		iw_cm_hear(socket->conn, IW_CM_CONNECTED);
}
