/*
 * /dev/infiniband/umadN and issmN. A write sends one message and a read takes one, each behind a
 * header of one of two ages. Messages wait in the descriptor itself, a socket from the daemon, so
 * that polling it needs nothing from us.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/os.h"
#include "base/own_fd.h"
#include "control/connection.h"
#include "control/place.h"
#include "control/umad_messages.h"
#include "preload/kernel/char_device.h"
#include "wire/rmpp.h"

#define REMOVED_PAUSE_NS (100 * NS_PER_MS)

struct umad_file {
	struct control_connection daemon; /* without its notice socket, which is the program's */
	pthread_mutex_t read_lock;
	_Atomic bool has_had_agent, has_pkey_index, has_told_of_removal;
};

static void release_file(void *state)
{
	struct umad_file *file = state;

	control_close(&file->daemon);
	free(file);
}

static int open_file(struct umad_open request, int flags, void **state)
{
	struct umad_file *file = malloc(sizeof *file);
	int error, fd;

	if (!file)
		return -ENOMEM;
	*file = (struct umad_file){ .read_lock = PTHREAD_MUTEX_INITIALIZER };
	error = control_open(&file->daemon);
	if (!error)
		error = control_call(&file->daemon, &CONTROL_MESSAGE(UMAD_OPEN, &request, ), NULL);
	if (error) {
		release_file(file);
		return error;
	}
	fd = file->daemon.notice_fd;
	file->daemon.notice_fd = -1;
	own_fd_forget(fd);
	fcntl(fd, F_SETFD, flags & O_CLOEXEC ? FD_CLOEXEC : 0);
	fcntl(fd, F_SETFL, flags & O_NONBLOCK);
	*state = file;
	return fd;
}

static int open_umad(const struct char_device *device, int flags, void **state)
{
	return open_file((struct umad_open){ .adapter_index = device->minor - UMAD_FIRST_MINOR },
			 flags, state);
}

static int open_issm(const struct char_device *device, int flags, void **state)
{
	return open_file((struct umad_open){ .adapter_index = device->minor - ISSM_FIRST_MINOR,
					     .is_issm = true,
					     .waits = !(flags & O_NONBLOCK) },
			 flags, state);
}

/* Without its daemon the device is as one that has been removed. */
static int device_error(int result)
{
	return result == -ECONNRESET ? -EIO : result;
}

static int call(struct umad_file *file, const struct control_message *request)
{
	return device_error(control_call(&file->daemon, request, NULL));
}

static size_t header_size(const struct umad_file *file)
{
	return file->has_pkey_index ? sizeof(struct ib_user_mad_hdr)
				    : sizeof(struct ib_user_mad_hdr_old);
}

static ssize_t write_message(void *state, int fd, const void *data, size_t size)
{
	size_t offset = header_size(state);
	struct umad_packet packet = { .size = 0 };
	struct control_message request;
	int error;

	(void)fd;
	if (size < offset + RMPP_HEADER_END)
		return -EINVAL;
	if (!data)
		return -EFAULT;
	memcpy(&packet.header, data, offset);
	error = umad_pack(&request, UMAD_SEND, &packet, (const char *)data + offset, size - offset);
	if (!error)
		error = call(state, &request);
	control_close_fds(&request);
	return error ? error : (ssize_t)size;
}

/* With room for one MAD but not for all, the reader gets that and the length that it needs. */
static ssize_t copy_out(const struct control_message *notice, size_t offset, char *data,
			size_t room)
{
	struct umad_packet *packet = notice->body;
	size_t size = offset + packet->size;
	const uint8_t *bytes;

	if (room < offset + MIN_OF(packet->size, MAD_SIZE))
		return -EINVAL;
	packet->header.length = (uint32_t)size;
	memcpy(data, &packet->header, offset);
	if (room < size) {
		memcpy(data + offset, packet->mad, MAD_SIZE);
		return -ENOSPC;
	}
	bytes = umad_map(notice);
	if (!bytes)
		return -ENOMEM;
	memcpy(data + offset, bytes, packet->size);
	umad_unmap(notice, bytes);
	return (ssize_t)size;
}

/* A message that is not read whole stays first in the queue. */
static ssize_t take_message(struct umad_file *file, int fd, void *data, size_t room)
{
	struct umad_packet packet;
	struct control_message notice = CONTROL_BUFFER(&packet);
	ssize_t result;

	pthread_mutex_lock(&file->read_lock);
	result = device_error(
		control_receive_notice(fd, SERVICE_SUBNET, &notice, MSG_DONTWAIT | MSG_PEEK));
	if (!result)
		result = copy_out(&notice, header_size(file), data, room);
	control_close_fds(&notice);
	if (result > 0 && control_receive(fd, &notice, MSG_DONTWAIT) == 0)
		control_close_fds(&notice);
	pthread_mutex_unlock(&file->read_lock);
	return result;
}

static ssize_t read_message(void *state, int fd, void *data, size_t room)
{
	struct umad_file *file = state;
	ssize_t result;

	if (room < header_size(file))
		return -EINVAL;
	if (!data)
		return -EFAULT;
	/* The peek blocks, restarts and is cancelled just as the program's read should. */
	while ((result = take_message(file, fd, data, room)) == -EAGAIN)
		if (recv(fd, NULL, 0, MSG_PEEK) < 0)
			return device_error(-errno);
	/* A program that logs the error and tries again would take a CPU and fill the disk. */
	if (result == -EIO && atomic_exchange(&file->has_told_of_removal, true))
		nanosleep(&(struct timespec){ .tv_nsec = REMOVED_PAUSE_NS }, NULL);
	return result;
}

static int add_agent(struct umad_file *file, const struct ib_user_mad_reg_req2 *request,
		     uint32_t *number)
{
	int result = call(file, &CONTROL_MESSAGE(UMAD_REGISTER, request, ));

	if (result < 0)
		return result == -EIO ? -EPIPE : result;
	*number = (uint32_t)result;
	file->has_had_agent = true;
	return 0;
}

static int register_old(struct umad_file *file, struct ib_user_mad_reg_req *old)
{
	enum { LONG_BITS = 8 * sizeof(long) };
	struct ib_user_mad_reg_req2 request = {
		.qpn = old->qpn,
		.mgmt_class = old->mgmt_class,
		.mgmt_class_version = old->mgmt_class_version,
		.oui = (uint32_t)(old->oui[0] << 16 | old->oui[1] << 8 | old->oui[2]),
		.rmpp_version = old->rmpp_version,
	};

	for (size_t i = 0; i < ARRAY_SIZE(old->method_mask); i++)
		request.method_mask[i * LONG_BITS / 64] |= (uint64_t)old->method_mask[i]
							   << i * LONG_BITS % 64;
	return add_agent(file, &request, &old->id);
}

static int register_new(struct umad_file *file, struct ib_user_mad_reg_req2 *request)
{
	bool is_first = !file->has_had_agent;
	int error;

	if (request->flags & ~IB_USER_MAD_REG_FLAGS_CAP) {
		request->flags = IB_USER_MAD_REG_FLAGS_CAP;
		return -EINVAL;
	}
	error = add_agent(file, request, &request->id);
	if (!error && is_first)
		file->has_pkey_index = true;
	return error;
}

static int control_file(void *state, unsigned long request, void *argument)
{
	struct umad_file *file = state;

	switch (request) {
	case IB_USER_MAD_ENABLE_PKEY:
		if (file->has_had_agent)
			return -EINVAL;
		file->has_pkey_index = true;
		return 0;
	case IB_USER_MAD_REGISTER_AGENT:
		return argument ? register_old(file, argument) : -EFAULT;
	case IB_USER_MAD_REGISTER_AGENT2:
		return argument ? register_new(file, argument) : -EFAULT;
	case IB_USER_MAD_UNREGISTER_AGENT:
		return argument ? call(file,
				       &CONTROL_MESSAGE(UMAD_UNREGISTER, (uint32_t *)argument, ))
				: -EFAULT;
	default:
		return -ENOTTY;
	}
}

static ssize_t refuse_write(void *state, int fd, const void *data, size_t size)
{
	(void)state;
	(void)fd;
	(void)data;
	(void)size;
	return -EINVAL;
}

static ssize_t refuse_read(void *state, int fd, void *data, size_t room)
{
	return refuse_write(state, fd, data, room);
}

const struct char_device_ops umad_device_ops = { .open = open_umad,
						 .write = write_message,
						 .release = release_file,
						 .read = read_message,
						 .ioctl = control_file };

const struct char_device_ops issm_device_ops = {
	.open = open_issm, .write = refuse_write, .release = release_file, .read = refuse_read
};
