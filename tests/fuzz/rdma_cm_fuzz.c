/*
 * What programs write to /dev/infiniband/rdma_cm, through the CM client to the real daemon. After
 * the machine's setting, a step's kind is a channel, and its bytes are written there. Pointers are
 * made to lead to blocks of just the size that the command claims.
 */
#include <endian.h>
#include <fcntl.h>
#include <infiniband/ib.h>
#include <infiniband/sa.h>
#include <rdma/rdma_user_cm.h>
#include <stdlib.h>
#include <unistd.h>

#include "machine/program.h"
#include "preload/kernel/descriptor.h"
#include "preload/kernel/rdma_cm_abi.h"
#include "unit/daemon/rig.h"

enum { CHANNELS = 2, WRITE = 0, WAIT = 6, CLOSE = 7, ACTIONS = 8, MOST_STEPS = 200, PORT = 7471 };

static struct channel {
	void *state;
	int fd;
} channels[CHANNELS];

/* The library asks once in a process's life, and no answer would suit every input. */
__typeof__(control_list_devices) __wrap_control_list_devices;

int __wrap_control_list_devices(struct device_info devices[CORE_MAX_ADAPTERS])
{
	(void)devices;
	return -ENODEV;
}

/* Where in its request a command has a pointer, or -1. */
static int pointer_offset(uint32_t command)
{
	switch (command) {
	case RDMA_USER_CM_CMD_CREATE_ID:
		return offsetof(struct rdma_ucm_create_id, response);
	case RDMA_USER_CM_CMD_DESTROY_ID:
	case RDMA_USER_CM_CMD_QUERY_ROUTE:
	case RDMA_USER_CM_CMD_INIT_QP_ATTR:
	case RDMA_USER_CM_CMD_GET_EVENT:
	case RDMA_USER_CM_CMD_SET_OPTION:
	case RDMA_USER_CM_CMD_JOIN_IP_MCAST:
	case RDMA_USER_CM_CMD_LEAVE_MCAST:
	case RDMA_USER_CM_CMD_MIGRATE_ID:
	case RDMA_USER_CM_CMD_QUERY:
	case RDMA_USER_CM_CMD_JOIN_MCAST:
		return 0;
	default:
		return -1;
	}
}

/* An option's value follows its request. A null pointer stays one. */
static void *aim_pointer(uint8_t *command, size_t size)
{
	struct reader reader = reader_over(command, size);
	struct rdma_ucm_set_option option;
	struct rdma_ucm_cmd_hdr header;
	uint64_t pointer = 0;

	read_bytes(&reader, &header, sizeof header);

	int offset = reader.overrun ? -1 : pointer_offset(header.cmd);

	if (offset >= 0 && reader.left >= offset + sizeof pointer)
		memcpy(&pointer, reader.next + offset, sizeof pointer);
	if (!pointer)
		return NULL;
	read_bytes(&reader, &option, sizeof option);

	bool is_option = header.cmd == RDMA_USER_CM_CMD_SET_OPTION && !reader.overrun;
	size_t room = is_option ? MIN_OF(option.optlen, 1U << 22) : header.out;
	void *block = calloc(1, room);

	if (is_option)
		read_bytes(&reader, block, MIN_OF(room, reader.left));
	pointer = (uintptr_t)block;
	memcpy(command + sizeof header + offset, &pointer, sizeof pointer);
	return block;
}

static int write_command(struct channel *channel, const void *bytes, size_t size)
{
	uint8_t *command = exact_copy(bytes, size);
	void *block = aim_pointer(command, size);

	if (!channel->state)
		channel->fd = rdma_cm_device_ops.open(NULL, O_NONBLOCK, &channel->state);

	ssize_t result = rdma_cm_device_ops.write(channel->state, channel->fd, command, size);

	assert(result == (ssize_t)size || (result < 0 && result > -256));
	free(block);
	free(command);
	program_settle();
	return (int)MIN_OF(result, 0);
}

static void close_channel(struct channel *channel)
{
	if (!channel->state)
		return;
	close(channel->fd);
	rdma_cm_device_ops.release(channel->state);
	channel->state = NULL;
}

/* Only iWARP looks at the QPs. */
static void start(uint8_t setting)
{
	machine_start(setting);
	if (machine.kind == DEVICE_IWARP)
		program_open_adapter();
}

static void stop(void)
{
	for (int i = 0; i < CHANNELS; i++)
		close_channel(&channels[i]);
	program_exit();
	machine_stop();
}

void fuzz_one(struct reader input)
{
	struct fuzz_step step;

	start(read_u8(&input));
	for (int i = 0; i < MOST_STEPS && read_step(&input, &step); i++) {
		struct channel *channel = &channels[step.kind % CHANNELS];
		unsigned action = step.kind / CHANNELS % ACTIONS;

		if (action == WAIT)
			machine_wait(NS_PER_MS << step.kind / (CHANNELS * ACTIONS));
		else if (action == CLOSE)
			close_channel(channel);
		else
			write_command(channel, step.bytes, step.size);
		if (action >= WAIT)
			program_settle();
	}
	stop();
}

/* It is carried out at once too, so that a seed is known to be sound. */
static void add_command(uint8_t channel, uint32_t command, const void *request, size_t size)
{
	struct rdma_ucm_cmd_hdr header = { command, (uint16_t)size, 1024 };
	uint8_t bytes[sizeof header + 1024];

	memcpy(bytes, &header, sizeof header);
	memcpy(bytes + sizeof header, request, size);
	add_step(channel, bytes, sizeof header + size);

	int error = write_command(&channels[channel], bytes, sizeof header + size);

	if (error)
		fail_msg("command %u on kind %d gives %d", command, machine.kind, error);
}

#define ADD(channel, NAME, type, ...)                                                              \
	add_command(channel, RDMA_USER_CM_CMD_##NAME, &(struct rdma_ucm_##type){ __VA_ARGS__ },    \
		    sizeof(struct rdma_ucm_##type))

enum { SERVER, CLIENT, REQUEST, SOMEWHERE = 1 };

static void take_events(uint8_t channel, int count)
{
	while (count--)
		ADD(channel, GET_EVENT, get_event, SOMEWHERE);
}

static struct __kernel_sockaddr_storage address(int family, const char *text, uint16_t port)
{
	struct __kernel_sockaddr_storage storage = { 0 };
	struct sockaddr_in6 ipv6 = { .sin6_family = AF_INET6, .sin6_port = htobe16(port) };
	struct sockaddr_in ipv4 = { .sin_family = AF_INET, .sin_port = htobe16(port) };
	struct sockaddr_ib native = { .sib_family = AF_IB,
				      .sib_pkey = DEVICE_PKEY,
				      .sib_sid = htobe64(RDMA_PS_TCP << 16 | port),
				      .sib_sid_mask = UINT64_MAX };

	memcpy(&ipv6.sin6_addr, ip(text), sizeof ipv6.sin6_addr);
	memcpy(&ipv4.sin_addr, ip(text)->raw + GID_IPV4_OFFSET, sizeof ipv4.sin_addr);
	memcpy(&native.sib_addr, &machine.device.gids[0].gid, sizeof native.sib_addr);
	if (family == AF_IB)
		memcpy(&storage, &native, sizeof native);
	else if (family == AF_INET6)
		memcpy(&storage, &ipv6, sizeof ipv6);
	else
		memcpy(&storage, &ipv4, sizeof ipv4);
	return storage;
}

static struct sockaddr_in6 ip_address(const char *text, uint16_t port)
{
	struct __kernel_sockaddr_storage storage = address(AF_INET, text, port);
	struct sockaddr_in6 sockaddr;

	memcpy(&sockaddr, &storage, sizeof sockaddr);
	return sockaddr;
}

static void add_option(uint32_t level, uint32_t name, const void *value, uint32_t size)
{
	struct {
		struct rdma_ucm_set_option option;
		uint8_t value[sizeof(struct ibv_path_data)];
	} request = { { SOMEWHERE, CLIENT, level, name, size }, { 0 } };

	memcpy(request.value, value, size);
	add_command(CLIENT, RDMA_USER_CM_CMD_SET_OPTION, &request, sizeof request.option + size);
}

static void add_path(void)
{
	struct ibv_path_data data = {
		.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
		.path = { .slid = htobe16(2), .dlid = htobe16(2), .pkey = DEVICE_PKEY, .mtu = 3 },
	};

	memcpy(&data.path.sgid, &machine.device.gids[0].gid, sizeof data.path.sgid);
	data.path.dgid = data.path.sgid;
	add_option(RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &data, sizeof data);
}

/* AF_INET takes the older commands. */
static void add_request(int family, uint16_t space)
{
	uint16_t size = family == AF_IB ? sizeof(struct sockaddr_ib) : sizeof(struct sockaddr_in6);

	ADD(SERVER, CREATE_ID, create_id, .uid = 1, .response = SOMEWHERE, .ps = space);
	ADD(CLIENT, CREATE_ID, create_id, .uid = 2, .response = SOMEWHERE, .ps = space);
	add_option(RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, "\x20", 1);
	add_option(RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (family == AF_INET) {
		ADD(SERVER, BIND_IP, bind_ip, .addr = ip_address("0.0.0.0", PORT));
		ADD(CLIENT, RESOLVE_IP, resolve_ip, .id = CLIENT,
		    .dst_addr = ip_address("127.0.0.1", PORT));
	} else {
		ADD(SERVER, BIND, bind, .addr_size = size, .addr = address(family, "::", PORT));
		ADD(CLIENT, RESOLVE_ADDR, resolve_addr, .id = CLIENT, .dst_size = size,
		    .dst_addr = address(family, "::1", PORT));
	}
	ADD(SERVER, LISTEN, listen, .backlog = 1);
	if (family == AF_IB)
		add_path();
	else
		ADD(CLIENT, RESOLVE_ROUTE, resolve_route, CLIENT, 1000);
	take_events(CLIENT, 2);
	ADD(CLIENT, QUERY_ROUTE, query, SOMEWHERE, CLIENT, 0);
	for (uint32_t option = 0; option <= RDMA_USER_CM_QUERY_GID; option++)
		ADD(CLIENT, QUERY, query, SOMEWHERE, CLIENT, option);
	ADD(CLIENT, CONNECT, connect, .id = CLIENT,
	    .conn_param = {
		    .qp_num = program_qpn(QP_A) ?: 0x8001, .private_data_len = 4, .valid = 1 });
	take_events(SERVER, 1);
}

static void add_acceptance(void)
{
	ADD(SERVER, ACCEPT, accept, .uid = 3, .id = REQUEST,
	    .conn_param = { .qp_num = program_qpn(QP_B) ?: 0x8002, .valid = 1 });
	take_events(CLIENT, 1);
}

static void add_connection(void)
{
	add_acceptance();
	ADD(CLIENT, INIT_QP_ATTR, init_qp_attr, SOMEWHERE, CLIENT, IBV_QPS_RTS);
	if (machine.kind != DEVICE_IWARP) {
		ADD(SERVER, NOTIFY, notify, REQUEST, IBV_EVENT_COMM_EST);
		ADD(CLIENT, ACCEPT, accept, .id = CLIENT);
	}
	ADD(CLIENT, MIGRATE_ID, migrate_id, SOMEWHERE, REQUEST, 0);
	ADD(CLIENT, DISCONNECT, disconnect, CLIENT);
	take_events(CLIENT, 2);
	ADD(CLIENT, DESTROY_ID, destroy_id, SOMEWHERE, REQUEST, 0);
}

static void add_rejection(void)
{
	ADD(SERVER, REJECT, reject, .id = REQUEST, .private_data_len = 4);
	take_events(CLIENT, 1);
	/* An event of the program's own. */
	add_command(CLIENT, RDMA_USER_CM_CMD_JOIN_MCAST + 2,
		    (uint32_t[6]){ CLIENT, 0, RDMA_CM_ABI_EVENT_USER }, 6 * sizeof(uint32_t));
	take_events(CLIENT, 1);
}

static void add_groups(void)
{
	add_acceptance();
	ADD(CLIENT, CREATE_ID, create_id, .uid = 4, .response = SOMEWHERE, .ps = RDMA_PS_UDP);
	ADD(CLIENT, RESOLVE_IP, resolve_ip, .id = 3, .dst_addr = ip_address("127.0.0.1", 0));
	ADD(CLIENT, JOIN_IP_MCAST, join_ip_mcast, SOMEWHERE, 5, ip_address("239.1.1.1", 0), 3);
	ADD(CLIENT, JOIN_MCAST, join_mcast, SOMEWHERE, 6, 3, sizeof(struct sockaddr_in),
	    RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER, address(AF_INET, "239.1.1.1", 0));
	take_events(CLIENT, 3);
	ADD(CLIENT, LEAVE_MCAST, destroy_id, SOMEWHERE, 0, 0);
}

static void add_seed(uint8_t setting, int family, uint16_t space, void (*add_rest)(void))
{
	add_bytes(&setting, 1);
	start(setting);
	add_request(family, space);
	add_rest();
	add_step(WAIT * CHANNELS + 12 * CHANNELS * ACTIONS, NULL, 0);
	add_step(CLOSE * CHANNELS, NULL, 0);
	stop();
	finish_seed();
}

void fuzz_seeds(void)
{
	for (enum device_kind kind = DEVICE_ROCE; kind <= DEVICE_IB; kind++) {
		if (kind == DEVICE_IWARP && !sandbox_has_network())
			continue;
		add_seed(kind | SETTING_TAPPED, AF_INET, RDMA_PS_TCP, add_connection);
		add_seed(kind | SETTING_NETDEV, AF_INET, RDMA_PS_TCP, add_rejection);
		if (kind != DEVICE_IWARP)
			add_seed(kind, AF_INET6, RDMA_PS_UDP, add_groups);
	}
	add_seed(DEVICE_IB | SETTING_TWO_ADAPTERS, AF_IB, RDMA_PS_TCP, add_connection);
}
