/*
 * last_word PORT [SERVER]: the server polls for one message and then exits, destroying nothing. The
 * client sends it, and succeeds only if its send does. With ABRUPTLY set the server uses _exit.
 */
#include <err.h>
#include <rdma/rdma_verbs.h>
#include <stdlib.h>
#include <unistd.h>

/* Long enough for the server to be the one that drives its adapter. A shorter one still passes. */
enum { POLLING_US = 50000 };

static void check(int failed, const char *step)
{
	if (failed)
		err(1, "%s", step);
}

static struct rdma_cm_id *create_endpoint(const char *port, const char *server)
{
	struct rdma_addrinfo hints = { .ai_flags = server ? 0 : RAI_PASSIVE,
				       .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr init = { .cap = { .max_send_wr = 1, .max_recv_wr = 1 },
					 .sq_sig_all = 1 };
	struct rdma_addrinfo *address;
	struct rdma_cm_id *id;

	check(rdma_getaddrinfo(server ? server : "0.0.0.0", port, &hints, &address), "resolve");
	check(rdma_create_ep(&id, address, NULL, &init), "create an endpoint");
	rdma_freeaddrinfo(address);
	return id;
}

static int await_success(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	while (ibv_poll_cq(cq, 1, &wc) == 0)
		;
	if (wc.status != IBV_WC_SUCCESS)
		errx(1, "%s", ibv_wc_status_str(wc.status));
	return 0;
}

int main(int argc, char **argv)
{
	static struct rdma_cm_id *first, *accepted;

	if (argc < 2)
		errx(2, "usage: last_word PORT [SERVER]");
	first = create_endpoint(argv[1], argv[2]);
	if (argv[2]) {
		check(rdma_connect(first, NULL), "connect");
		usleep(POLLING_US);
		check(rdma_post_sendv(first, NULL, NULL, 0, 0), "send");
		return await_success(first->send_cq);
	}
	check(rdma_listen(first, 1), "listen");
	check(rdma_get_request(first, &accepted), "get a request");
	check(rdma_post_recvv(accepted, NULL, NULL, 0), "receive");
	check(rdma_accept(accepted, NULL), "accept");
	await_success(accepted->recv_cq);
	if (getenv("ABRUPTLY"))
		_exit(0);
	return 0;
}
