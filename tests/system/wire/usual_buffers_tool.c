/*
 * Gives this process's RoCE socket the buffers that Linux grants when it has not been tuned. The
 * socket stays with its slot, so the node's next process has them too.
 */
#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>

enum { USUAL_LIMIT = 212992 };

static int is_udp(int fd)
{
	int protocol = 0;

	getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){ sizeof protocol });
	return protocol == IPPROTO_UDP;
}

static int limit(int fd, int buffer)
{
	return setsockopt(fd, SOL_SOCKET, buffer, &(int){ USUAL_LIMIT }, sizeof(int));
}

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;

	if (context && ibv_alloc_pd(context))
		for (int fd = 0; fd < getdtablesize(); fd++)
			if (is_udp(fd))
				return limit(fd, SO_RCVBUF) || limit(fd, SO_SNDBUF);
	fputs("this process has no RoCE socket\n", stderr);
	return 1;
}
