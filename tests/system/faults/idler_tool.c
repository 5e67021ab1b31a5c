/* idler THREADS LISTENERS: has that many of each, and waits for ever. */
#include <arpa/inet.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>
#include <unistd.h>

static void *idle(void *unused)
{
	while (pause())
		continue;
	return unused;
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	struct rdma_event_channel *events = rdma_create_event_channel();
	struct rdma_cm_id *id;
	pthread_t thread;

	if (argc != 3 || !events)
		return 2;
	for (long left = strtol(argv[1], NULL, 10); left > 1; left--)
		if (pthread_create(&thread, NULL, idle, NULL))
			return 1;
	for (long left = strtol(argv[2], NULL, 10); left > 0; left--)
		if (rdma_create_id(events, &id, NULL, RDMA_PS_TCP) ||
		    rdma_bind_addr(id, (struct sockaddr *)&address) || rdma_listen(id, 1))
			return 1;
	idle(NULL);
	return 0;
}
