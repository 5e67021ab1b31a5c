/* echo_server_mended PORT: echo_server.c without its three bugs. */
#include "echo_listen.h"

/* If the client dies in mid-handshake, the accept fails, or REJECTED or UNREACHABLE comes. */
static bool accept_client(struct connection *c)
{
	if (rdma_accept(c->id, NULL))
		return false;
	return next_event(c->id->channel) == RDMA_CM_EVENT_ESTABLISHED;
}

/* Every event that was taken is acknowledged, or ibv_destroy_cq() waits for ever. */
static void echo(struct connection *c)
{
	if (!await_line(c))
		return;
	ibv_ack_cq_events(c->cq, 1);

	int length = take_line(c);

	if (length > 0)
		send_line(c, c->lines.in, (size_t)length);
}

/* The client's DREQ may never come, and nothing tells an idle connection that its peer has gone. */
static void see_client_out(struct connection *c)
{
	if (becomes_readable(c->id->channel->fd))
		next_event(c->id->channel);
	rdma_disconnect(c->id);
}

static void serve(struct connection *client)
{
	if (!accept_client(client))
		return;
	echo(client);
	see_client_out(client);
}

int main(int argc, char **argv)
{
	return serve_clients(argc, argv, serve);
}
