/* bound_to ADDRESS PORT: prints the adapter that binding an id there gives it. */
#include <err.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	struct rdma_addrinfo hints = { .ai_flags = RAI_PASSIVE, .ai_port_space = RDMA_PS_TCP };
	struct rdma_addrinfo *found;
	struct rdma_cm_id *id;

	if (argc != 3 || rdma_getaddrinfo(argv[1], argv[2], &hints, &found) ||
	    rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) ||
	    rdma_bind_addr(id, found->ai_src_addr) || rdma_listen(id, 1))
		err(1, "cannot listen");
	puts(id->verbs ? ibv_get_device_name(id->verbs->device) : "none");
	rdma_freeaddrinfo(found);
	return rdma_destroy_id(id) != 0;
}
