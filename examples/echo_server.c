/* echo_server PORT: passes its test, and has three bugs. echo_server_mended.c has none of them. */
#include "echo_listen.h"

static void accept_client(struct connection *c)
{
	rdma_accept(c->id, NULL);
	while (next_event(c->id->channel) != RDMA_CM_EVENT_ESTABLISHED)
		continue;
}

static void echo(struct connection *c)
{
	if (!await_line(c))
		return;

	int length = take_line(c);

	if (length == 0)
		return;
	ibv_ack_cq_events(c->cq, 1);
	if (length > 0)
		send_line(c, c->lines.in, (size_t)length);
}

static void see_client_out(struct connection *c)
{
	next_event(c->id->channel);
	rdma_disconnect(c->id);
}

static void serve(struct connection *client)
{
	accept_client(client);
	echo(client);
	see_client_out(client);
}

int main(int argc, char **argv)
{
	return serve_clients(argc, argv, serve);
}
