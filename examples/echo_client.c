/* echo_client HOST PORT LINE: prints the server's echo of LINE. An empty line only says hello. */
#include "echo.h"

enum { RESOLVE_MS = 2000 };

static bool connect_to(struct connection *c, const char *host, const char *port)
{
	struct rdma_addrinfo *address = look_up(host, port);
	struct rdma_event_channel *events = c->id->channel;

	must(!rdma_resolve_addr(c->id, NULL, address->ai_dst_addr, RESOLVE_MS) &&
		     next_event(events) == RDMA_CM_EVENT_ADDR_RESOLVED,
	     "rdma_resolve_addr");
	rdma_freeaddrinfo(address);
	must(!rdma_resolve_route(c->id, RESOLVE_MS) &&
		     next_event(events) == RDMA_CM_EVENT_ROUTE_RESOLVED,
	     "rdma_resolve_route");
	open_queues(c);
	return !rdma_connect(c->id, &(struct rdma_conn_param){ .retry_count = 7 }) &&
	       next_event(events) == RDMA_CM_EVENT_ESTABLISHED;
}

static bool converse(struct connection *c, const char *line)
{
	if (!send_line(c, line, strlen(line)))
		return false;
	if (!*line) {
		becomes_readable(c->channel->fd);
		return true;
	}
	if (!await_line(c))
		return false;
	ibv_ack_cq_events(c->cq, 1);

	int length = take_line(c);

	return length >= 0 && printf("%.*s\n", length, c->lines.in) > 0;
}

int main(int argc, char **argv)
{
	static struct connection server;
	struct rdma_event_channel *events;

	if (argc != 4 || strlen(argv[3]) > LINE_BYTES) {
		fputs("usage: echo_client HOST PORT LINE\n", stderr);
		return EXIT_FAILURE;
	}
	must((events = rdma_create_event_channel()), "rdma_create_event_channel");
	must(!rdma_create_id(events, &server.id, NULL, RDMA_PS_TCP), "rdma_create_id");

	bool answered = connect_to(&server, argv[1], argv[2]) && converse(&server, argv[3]);

	if (!answered)
		fputs("echo_client: no echo\n", stderr);
	close_connection(&server);
	rdma_destroy_event_channel(events);
	return answered ? EXIT_SUCCESS : EXIT_FAILURE;
}
