/*
 * early_reuse PORT: sends numbers to itself from one buffer, and writes each next number there
 * before the last send has completed. A card that is busy reads the buffer too late; `nohca run
 * --lazy` always does.
 */
#include "transfer.h"

#include <pthread.h>

enum { COUNT = 8 };

static uint64_t outgoing, incoming[COUNT];

static void *receive_all(void *listener)
{
	struct rdma_cm_id *id;
	struct ibv_mr *mr;

	must(!rdma_get_request(listener, &id), "rdma_get_request");
	must((mr = rdma_reg_msgs(id, incoming, sizeof incoming)), "rdma_reg_msgs");
	for (int i = 0; i < COUNT; i++)
		must(!rdma_post_recv(id, NULL, &incoming[i], sizeof *incoming, mr),
		     "rdma_post_recv");
	must(!rdma_accept(id, NULL), "rdma_accept");
	for (int i = 0; i < COUNT; i++)
		await_completion(id->recv_cq);
	return NULL;
}

static void send_all(struct rdma_cm_id *id)
{
	struct ibv_mr *mr = rdma_reg_msgs(id, &outgoing, sizeof outgoing);

	must(mr, "rdma_reg_msgs");
	must(!rdma_connect(id, NULL), "rdma_connect");
	for (outgoing = 0; outgoing < COUNT;) {
		must(!rdma_post_send(id, NULL, &outgoing, sizeof outgoing, mr, 0),
		     "rdma_post_send");
		outgoing++; /* the bug: this belongs after the next line */
		await_completion(id->send_cq);
	}
}

int main(int argc, char **argv)
{
	pthread_t receiver;

	if (argc != 2) {
		fputs("usage: early_reuse PORT\n", stderr);
		return EXIT_FAILURE;
	}

	struct rdma_cm_id *listener = create_endpoint(NULL, argv[1]);

	must(!rdma_listen(listener, 1), "rdma_listen");
	must(!pthread_create(&receiver, NULL, receive_all, listener), "pthread_create");
	send_all(create_endpoint("127.0.0.1", argv[1]));
	pthread_join(receiver, NULL);
	for (uint64_t i = 0; i < COUNT; i++) {
		if (incoming[i] != i) {
			printf("message %d arrived as %d\n", (int)i, (int)incoming[i]);
			return EXIT_FAILURE;
		}
	}
	printf("all %d messages arrived\n", COUNT);
	return EXIT_SUCCESS;
}
