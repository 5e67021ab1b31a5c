/*
 * The control socket, from the daemon's side: any message with any descriptors, from several
 * clients, who also hang up and scribble on the memory that they have shared. After the machine's
 * setting, each step's kind is a client and an action. The seeds are what the real clients send.
 */
#include <ctype.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/shared_memory.h"
#include "control/cm_messages.h"
#include "control/ipoib_messages.h"
#include "link/udp_io.h"
#include "machine/errands.h"
#include "machine/program.h"
#include "unit/daemon/rig.h"

enum { CLIENTS = 8, MOST_STEPS = 200 };

enum action {
	SEND,	  /* a type, descriptors' kinds behind their count, a size, and the body's start */
	SEND_RAW, /* the packet */
	HANG_UP,
	WAIT,	  /* a power of two of milliseconds */
	SCRIBBLE, /* which memory, an offset and bytes */
	ACTIONS
};

/* The first four are the same file each time, and the first two can be scribbled on. */
enum fd_kind { SEGMENT, BOARD, BELL, PLAIN, EVENTFD, PAIR, TCP4, TCP6, UDP, NETLINK, FD_KINDS };

static const size_t memory_sizes[] = { [SEGMENT] = sizeof(struct segment),
				       [BOARD] = sizeof(struct ipoib_board),
				       [BELL] = sizeof(struct bell) };

static int clients[CLIENTS], files[PLAIN + 1];

static int open_fd(enum fd_kind kind)
{
	if (kind <= PLAIN && files[kind] < 0)
		files[kind] = kind == PLAIN ? memfd_create("file", MFD_CLOEXEC)
					    : shared_memory_create("memory", memory_sizes[kind]);
	switch (kind) {
	case EVENTFD:
		return eventfd(1, EFD_CLOEXEC);
	case PAIR:
		return machine_open_drain();
	case TCP4:
	case TCP6:
		return socket(kind == TCP4 ? AF_INET : AF_INET6,
			      SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	case UDP:
		return udp_socket_create();
	case NETLINK:
		return socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	default:
		return dup(files[kind]);
	}
}

static void send_message(int client, struct reader bytes)
{
	static uint8_t body[CONTROL_MAX_BODY];
	struct control_message message = { .type = read_be16(&bytes), .body = body };

	for (unsigned count = read_u8(&bytes) % (CONTROL_MAX_FDS + 1); count; count--) {
		int fd = open_fd(read_u8(&bytes) % FD_KINDS);

		if (fd >= 0)
			message.fds[message.fd_count++] = fd;
	}
	message.size = read_be16(&bytes) % (sizeof body + 1);
	memset(body, 0, message.size);
	read_bytes(&bytes, body, MIN_OF(bytes.left, message.size));
	/* So that an input outlives the version that it was found with. */
	if (message.type == CORE_HELLO && message.size && isdigit(body[0]))
		strncpy((char *)body, CONTROL_VERSION, CORE_VERSION_SIZE);
	(void)!control_send(client, &message, MSG_DONTWAIT);
	control_close_fds(&message);
}

static void scribble(struct reader bytes)
{
	enum fd_kind which = read_u8(&bytes) % (BOARD + 1);
	size_t offset = read_be24(&bytes) % memory_sizes[which];
	int fd = open_fd(which);

	if (!bytes.overrun)
		(void)!pwrite(fd, bytes.next, bytes.left, (off_t)offset);
	close(fd);
}

static void take_step(const struct fuzz_step *step)
{
	struct reader bytes = reader_over(step->bytes, step->size);
	enum action action = step->kind / CLIENTS % ACTIONS;
	int *client = &clients[step->kind % CLIENTS];

	if (action <= SEND_RAW && *client < 0)
		*client = rig_connect();
	if (action == SEND)
		send_message(*client, bytes);
	else if (action == SEND_RAW)
		send(*client, step->bytes, step->size, MSG_DONTWAIT);
	else if (action == HANG_UP)
		control_close_fd(client);
	else if (action == WAIT)
		machine_wait(NS_PER_MS << read_u8(&bytes) % 20);
	else
		scribble(bytes);
	machine_settle();
}

void fuzz_one(struct reader input)
{
	struct fuzz_step step;

	machine_start(read_u8(&input));
	memset(clients, -1, sizeof clients);
	memset(files, -1, sizeof files);
	for (int i = 0; i < MOST_STEPS && read_step(&input, &step); i++)
		take_step(&step);
	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		control_close_fd(&clients[i]);
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		control_close_fd(&files[i]);
	machine_stop();
}

static int socket_option(int fd, int option)
{
	int value = -1;

	getsockopt(fd, SOL_SOCKET, option, &value, &(socklen_t){ sizeof value });
	return value;
}

static enum fd_kind kind_of(int fd)
{
	int family = socket_option(fd, SO_DOMAIN);
	enum fd_kind kind = SEGMENT;
	struct stat status;

	if (family == AF_UNIX || family == AF_NETLINK)
		return family == AF_UNIX ? PAIR : NETLINK;
	if (family >= 0)
		return socket_option(fd, SO_TYPE) == SOCK_DGRAM ? UDP
		       : family == AF_INET			? TCP4
								: TCP6;
	assert_int_equal(fstat(fd, &status), 0);
	while (kind < PLAIN && memory_sizes[kind] != (size_t)status.st_size)
		kind++;
	return status.st_nlink ? EVENTFD : kind;
}

static void record_memory(enum fd_kind which, size_t offset, const void *bytes, size_t size)
{
	uint8_t step[CONTROL_MAX_BODY];
	struct writer writer = writer_over(step, sizeof step);

	write_u8(&writer, which);
	write_be24(&writer, (uint32_t)offset);
	write_bytes(&writer, bytes, size);
	add_step(SCRIBBLE * CLIENTS, step, sizeof step - writer.left);
}

/* What the daemon will read while it handles the message. */
static void record_memories(const struct control_message *message)
{
	static const struct ipoib_report report = { .neighbour_count = 1, .group_count = 1 };
	const struct cm_command *command = message->body;

	if (message->type == IPOIB_PUBLISH)
		record_memory(BOARD, offsetof(struct ipoib_board, report), &report,
			      offsetof(struct ipoib_report, counters));
	if (message->type != CM_CALL || command->round ||
	    (command->operation != CM_DO_CONNECT && command->operation != CM_DO_ACCEPT))
		return;

	const struct segment *segment = program.adapter->shm.segment;
	const struct gate *gate = &segment->tables.gates[qpn_index(command->param.qp_num)];

	record_memory(SEGMENT, (size_t)((const char *)gate - (const char *)segment), gate,
		      offsetof(struct gate, expected_psn));
}

static ino_t connections[CLIENTS];
static unsigned connection_count;

/* By inode, since the library moves its descriptors. */
static unsigned client_of(int fd)
{
	struct stat status;
	unsigned client = 0;

	assert_int_equal(fstat(fd, &status), 0);
	while (client < connection_count && connections[client] != status.st_ino)
		client++;
	assert(client < CLIENTS);
	connections[client] = status.st_ino;
	connection_count = MAX_OF(connection_count, client + 1);
	return client;
}

static void record_message(int fd, const struct control_message *message)
{
	uint8_t step[2 * CONTROL_MAX_BODY];
	struct writer writer = writer_over(step, sizeof step);
	const uint8_t *body = message->body;
	size_t size = message->size;

	record_memories(message);
	write_be16(&writer, (uint16_t)message->type);
	write_u8(&writer, (uint8_t)message->fd_count);
	for (unsigned i = 0; i < message->fd_count; i++)
		write_u8(&writer, kind_of(message->fds[i]));
	write_be16(&writer, (uint16_t)size);
	while (size && !body[size - 1])
		size--;
	write_bytes(&writer, body, size);
	add_step((uint8_t)(SEND * CLIENTS + client_of(fd)), step, sizeof step - writer.left);
}

static void record_pause(unsigned errand)
{
	uint64_t pause_ms = errand_pause_ns(errand) / NS_PER_MS;

	if (pause_ms)
		add_step(WAIT * CLIENTS, &(uint8_t){ (uint8_t)(63 - __builtin_clzll(pause_ms)) },
			 1);
}

void fuzz_seeds(void)
{
	for (size_t i = 0; i < scene_count; i++) {
		add_bytes(&scenes[i].setting, 1);
		machine_start(scenes[i].setting);
		machine.on_sending = record_message;
		connection_count = 0;
		scene_play(&scenes[i], record_pause);
		machine_stop();
		add_step(HANG_UP * CLIENTS, NULL, 0);
		add_step(SEND_RAW * CLIENTS + 1, "\0\0\0", 3);
		finish_seed();
	}
}
