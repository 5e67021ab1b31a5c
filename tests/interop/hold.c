/* hold ADDRESS PORT: connects, says how that went, and keeps the connection idle until killed. */
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_TCP }, *peer;
	struct ibv_qp_init_attr recipe = { .cap = { 1, 1, 1, 1, 0 } };
	struct rdma_cm_id *id;

	if (argc != 3) {
		fputs("usage: hold ADDRESS PORT\n", stderr);
		return EXIT_FAILURE;
	}
	if (rdma_getaddrinfo(argv[1], argv[2], &hints, &peer) ||
	    rdma_create_ep(&id, peer, NULL, &recipe)) {
		perror("hold");
		return EXIT_FAILURE;
	}
	setlinebuf(stdout);
	printf("guid %#llx qpn %#x\n", (unsigned long long)ibv_get_device_guid(id->verbs->device),
	       id->qp->qp_num);
	if (rdma_connect(id, &(struct rdma_conn_param){ .retry_count = 7, .rnr_retry_count = 2 })) {
		if (id->event)
			printf("%s %d\n", rdma_event_str(id->event->event), id->event->status);
		else
			perror("hold: rdma_connect");
		return EXIT_FAILURE;
	}
	puts("connected");
	for (;;)
		pause();
}
