#include "cli/netdev.h"

#include <assert.h>
#include <errno.h>
#include <linux/netlink.h>
#include <unistd.h>

#include "cli/failure.h"
#include "control/connection.h"
#include "link/udp_io.h"

static int open_netlink(const struct options *options)
{
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);

	if (fd < 0)
		die("--netdev %s: cannot open a netlink socket: %s", options->netdev,
		    strerror(errno));
	return fd;
}

void netdev_add_sockets(const struct options *options, struct control_message *request)
{
	int *fds = &request->fds[request->fd_count];

	request->fd_count += CORE_NETDEV_FDS;
	assert(request->fd_count <= CONTROL_MAX_FDS);
	fds[CORE_FD_QUESTIONS] = open_netlink(options);
	fds[CORE_FD_NEWS] = open_netlink(options);
	fds[CORE_FD_UDP] = udp_socket_create();
	if (fds[CORE_FD_UDP] < 0)
		die("--netdev %s: cannot open a UDP socket: %s", options->netdev,
		    strerror(-fds[CORE_FD_UDP]));
}

static void ask_to_yield(const char *fabric, int fd, const void *context)
{
	const struct options *options = context;
	const struct core_run_request *run = &options->request;
	struct core_port_claim claim = { run->netns.inode, run->netdev, run->address };
	char node[CORE_NAME_SIZE];
	struct control_message reply;
	int error;

	/* An -EAGAIN that is not the reply's status is the socket's, which has waited enough. */
	for (;; usleep(SESSION_RETRY_US)) {
		reply = CONTROL_BUFFER(&node);
		error = control_exchange(fd, &CONTROL_MESSAGE(CORE_YIELD_PORT, &claim), &reply);
		if (reply.status != -EAGAIN)
			break;
	}
	if (error || !node[0])
		return;
	die("--netdev %s: UDP port %d is taken by node %.*s of another nohca fabric: join it with "
	    "--fabric %s, or give each its own --address",
	    options->netdev, ROCE_UDP_PORT, CORE_NAME_SIZE, node, fabric);
}

void netdev_reclaim_port(const struct session *session, const struct options *options)
{
	session_visit_others(session, ask_to_yield, options);
}

void netdev_die_of_taken_port(const struct options *options)
{
	if (access("/sys/module/rdma_rxe", F_OK) == 0)
		die("--netdev %s: UDP port %d is taken, most likely by Linux's Soft-RoCE driver "
		    "(rxe), which is loaded: unload rdma_rxe, or use another network namespace",
		    options->netdev, ROCE_UDP_PORT);
	die("--netdev %s: UDP port %d is taken, most likely by Linux's Soft-RoCE driver (rxe), or "
	    "by another nohca (another user's or NOHCA_DIR's, or a program whose daemon was "
	    "killed): "
	    "see 'rdma link' and 'ss -uanp'",
	    options->netdev, ROCE_UDP_PORT);
}
