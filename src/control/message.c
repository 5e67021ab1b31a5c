/* The system calls are made directly because libc's wrappers are cancellation points. */
#include "control/message.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os.h"

struct header {
	uint32_t type;
	int32_t status;
};

union rights {
	struct cmsghdr header;
	char room[CMSG_SPACE(CONTROL_MAX_FDS * sizeof(int))];
};

static long transfer(long call, int socket, struct msghdr *packet, int flags)
{
	long size;

	do
		size = syscall(call, socket, packet, flags);
	while (size < 0 && errno == EINTR);
	if (size > 0)
		return size;
	return size == 0 || errno == EPIPE ? -ECONNRESET : -errno;
}

int control_send(int socket, const struct control_message *message, int flags)
{
	struct header header = { message->type, message->status };
	struct iovec parts[] = { { &header, sizeof header }, { message->body, message->size } };
	struct msghdr packet = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };
	size_t fds_size = message->fd_count * sizeof(int);
	union rights rights = { .room = { 0 } };
	long sent;

	assert(message->fd_count <= CONTROL_MAX_FDS);
	if (message->size > CONTROL_MAX_BODY)
		return -EMSGSIZE;
	if (fds_size) {
		rights.header.cmsg_level = SOL_SOCKET;
		rights.header.cmsg_type = SCM_RIGHTS;
		rights.header.cmsg_len = CMSG_LEN(fds_size);
		memcpy(rights.room + CMSG_LEN(0), message->fds, fds_size);
		packet.msg_control = &rights;
		packet.msg_controllen = CMSG_SPACE(fds_size);
	}
	sent = transfer(SYS_sendmsg, socket, &packet, flags | MSG_NOSIGNAL);
	return sent < 0 ? (int)sent : 0;
}

static int check_whole(const struct msghdr *packet, size_t size)
{
	if (size < sizeof(struct header) || (packet->msg_flags & MSG_TRUNC))
		return -EMSGSIZE;
	return packet->msg_flags & MSG_CTRUNC ? -EMFILE : 0;
}

int control_receive(int socket, struct control_message *message, int flags)
{
	struct header header = { 0 };
	struct iovec parts[] = { { &header, sizeof header }, { message->body, message->size } };
	union rights rights = { .room = { 0 } };
	struct msghdr packet = { .msg_iov = parts,
				 .msg_iovlen = ARRAY_SIZE(parts),
				 .msg_control = &rights,
				 .msg_controllen = sizeof rights };
	long size = transfer(SYS_recvmsg, socket, &packet, flags | MSG_CMSG_CLOEXEC);
	int error;

	message->fd_count = 0;
	if (size < 0)
		return (int)size;
	if (packet.msg_controllen && rights.header.cmsg_type == SCM_RIGHTS) {
		message->fd_count = (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(message->fds, rights.room + CMSG_LEN(0), message->fd_count * sizeof(int));
	}
	message->type = header.type;
	error = check_whole(&packet, size);
	if (error) {
		control_close_fds(message);
		return error;
	}
	message->status = header.status;
	message->size = size - sizeof header;
	return 0;
}

int control_take_fd(struct control_message *message, unsigned index)
{
	int fd;

	if (index >= message->fd_count)
		return -1;
	fd = message->fds[index];
	message->fds[index] = -1;
	return fd;
}

void control_close_fds(struct control_message *message)
{
	while (message->fd_count)
		control_close_fd(&message->fds[--message->fd_count]);
}

void control_close_fd(int *fd)
{
	os_close(*fd);
	*fd = -1;
}
