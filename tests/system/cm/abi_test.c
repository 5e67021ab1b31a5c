/* The device without librdmacm: older and newer commands than it uses, and malformed ones. */
#include "testing.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <rdma/rdma_user_cm.h>
#include <string.h>
#include <unistd.h>

#define COMMAND(name) RDMA_USER_CM_CMD_##name
#define POINTER(object) ((uintptr_t)(&(object)))

enum { RESOLVE_IB_SERVICE = 23, WRITE_CM_EVENT, EVENT_USER = 18, EVENT_MULTICAST_JOIN = 12 };

static int device;

static int open_device(void **state)
{
	(void)state;
	device = open("/dev/infiniband/rdma_cm", O_RDWR | O_NONBLOCK);
	return device < 0;
}

static int close_device(void **state)
{
	(void)state;
	return close(device);
}

/* Gives 0 or the errno. */
static int issue(int fd, uint32_t command, const void *request, uint16_t size, uint16_t room)
{
	struct {
		struct rdma_ucm_cmd_hdr header;
		char body[512];
	} message = { .header = { command, size, room } };

	memcpy(message.body, request, size);

	ssize_t written = write(fd, &message, sizeof message.header + size);

	if (written < 0)
		return errno;
	assert_int_equal(written, sizeof message.header + size);
	return 0;
}

static uint32_t create_id(uint16_t space)
{
	uint32_t id;
	struct rdma_ucm_create_id request = { .uid = 1, .response = POINTER(id), .ps = space };

	assert_int_equal(issue(device, COMMAND(CREATE_ID), &request, sizeof request, sizeof id), 0);
	return id;
}

/* Gives the count of events, or a negative errno. */
static int release(int fd, uint32_t command, uint32_t id)
{
	uint32_t count = 0;
	struct rdma_ucm_destroy_id request = { .response = POINTER(count), .id = id };
	int error = issue(fd, command, &request, sizeof request, sizeof count);

	return error ? -error : (int)count;
}

static struct rdma_ucm_event_resp get_event(void)
{
	struct rdma_ucm_event_resp event = { .ece.vendor_id = 0x55 };
	struct rdma_ucm_get_event request = { POINTER(event) };

	/* With the room that a library from before ECE offers. */
	assert_int_equal(issue(device, COMMAND(GET_EVENT), &request, sizeof request,
			       offsetof(struct rdma_ucm_event_resp, reserved)),
			 0);
	assert_int_equal(event.ece.vendor_id, 0x55);
	return event;
}

static void malformed_commands_get_linuxs_errors(void **state)
{
	uint32_t id;
	struct rdma_ucm_create_id create = { .response = POINTER(id), .ps = RDMA_PS_TCP };
	struct rdma_ucm_cmd_hdr header = { COMMAND(CREATE_ID), sizeof create, sizeof id };
	int other = open("/dev/infiniband/rdma_cm", O_RDWR);

	(void)state;
	for (size_t size = 1; size <= sizeof header; size++) {
		assert_int_equal(write(device, &header, size), -1);
		assert_int_equal(errno, EINVAL);
	}
	assert_int_equal(issue(device, 99, &create, sizeof create, 0), EINVAL);
	assert_int_equal(issue(device, COMMAND(GET_OPTION), &create, sizeof create, 0), ENOSYS);
	assert_int_equal(issue(device, RESOLVE_IB_SERVICE, &create, sizeof create, 0), EOPNOTSUPP);
	assert_int_equal(issue(device, COMMAND(CREATE_ID), &create, 8, sizeof id), EINVAL);
	assert_int_equal(issue(device, COMMAND(CREATE_ID), &create, sizeof create, 3), ENOSPC);
	create.ps = 7;
	assert_int_equal(issue(device, COMMAND(CREATE_ID), &create, sizeof create, 4), EINVAL);
	create.response = 0;
	assert_int_equal(issue(device, COMMAND(CREATE_ID), &create, sizeof create, 4), EFAULT);

	id = create_id(RDMA_PS_TCP);
	assert_int_equal(release(other, COMMAND(DESTROY_ID), id), -EINVAL);
	assert_int_equal(release(device, COMMAND(DESTROY_ID), id), 0);
	assert_int_equal(release(device, COMMAND(DESTROY_ID), id), -ENOENT);
	assert_int_equal(release(device, COMMAND(LEAVE_MCAST), UINT32_MAX), -ENOENT);
	close(other);
}

static void handles_stay_small(void **state)
{
	(void)state;
	for (int i = 0; i < 2 * UINT16_MAX; i++) {
		uint32_t id = create_id(RDMA_PS_TCP);

		assert_in_range(id, 0, UINT16_MAX);
		assert_int_equal(release(device, COMMAND(DESTROY_ID), id), 0);
	}
}

static struct sockaddr_in6 ipv4(const char *text)
{
	struct sockaddr_in6 room = { 0 };
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = inet_addr(text) };

	memcpy(&room, &address, sizeof address);
	return room;
}

static void the_older_ip_commands_work(void **state)
{
	static const uint8_t loopback_gid[16] = { [10] = 0xff, 0xff, 127, 0, 0, 1 };
	uint32_t id = create_id(RDMA_PS_UDP), membership = 0;
	struct rdma_ucm_query_route_resp route = { 0 };
	struct rdma_ucm_bind_ip bind = { .addr = ipv4("127.0.0.1"), .id = id };
	struct rdma_ucm_resolve_ip resolve = { .dst_addr = ipv4("127.0.0.1"), .id = id };
	struct rdma_ucm_resolve_route find = { .id = id };
	struct rdma_ucm_query query = { .response = POINTER(route), .id = id };
	struct rdma_ucm_join_ip_mcast join = { POINTER(membership), 2, ipv4("239.0.0.1"), id };

	(void)state;
	assert_int_equal(issue(device, COMMAND(BIND_IP), &bind, sizeof bind, 0), 0);
	assert_int_equal(issue(device, COMMAND(JOIN_IP_MCAST), &join, sizeof join, 4), 0);

	struct rdma_ucm_event_resp event = get_event();

	assert_int_equal(event.event, EVENT_MULTICAST_JOIN);
	assert_int_equal(event.uid, 2);
	assert_int_equal(release(device, COMMAND(LEAVE_MCAST), membership), 1);
	assert_int_equal(issue(device, COMMAND(RESOLVE_IP), &resolve, sizeof resolve, 0), 0);
	assert_int_equal(get_event().uid, 1);
	assert_int_equal(issue(device, COMMAND(RESOLVE_ROUTE), &find, sizeof find, 0), 0);
	assert_int_equal(issue(device, COMMAND(QUERY_ROUTE), &query, sizeof query, sizeof route),
			 0);
	assert_int_equal(route.num_paths, 1);
	assert_int_equal(route.port_num, 1);
	assert_int_not_equal(route.node_guid, 0);
	assert_int_not_equal(route.src_addr.sin6_port, 0);
	assert_int_equal(route.ib_route[0].pkey, 0xffff);
	assert_memory_equal(route.ib_route[0].dgid, loopback_gid, sizeof loopback_gid);
	assert_int_equal(release(device, COMMAND(DESTROY_ID), id), 2);
}

static void a_program_can_queue_an_event_of_its_own(void **state)
{
	struct {
		uint32_t id, reserved, event, status;
		uint64_t argument;
	} request = { create_id(RDMA_PS_TCP), 0, EVENT_MULTICAST_JOIN, 5, 0x1122334455667788 };

	(void)state;
	assert_int_equal(issue(device, WRITE_CM_EVENT, &request, sizeof request, 0), EINVAL);
	request.event = EVENT_USER;
	assert_int_equal(issue(device, WRITE_CM_EVENT, &request, sizeof request, 0), 0);

	struct rdma_ucm_event_resp event = get_event();

	assert_int_equal(event.event, EVENT_USER);
	assert_int_equal(event.status, 5);
	assert_memory_equal(&event.param, &request.argument, sizeof request.argument);
	assert_int_equal(release(device, COMMAND(DESTROY_ID), request.id), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(malformed_commands_get_linuxs_errors),
		cmocka_unit_test(handles_stay_small),
		cmocka_unit_test(the_older_ip_commands_work),
		cmocka_unit_test(a_program_can_queue_an_event_of_its_own),
	};

	return cmocka_run_group_tests(tests, open_device, close_device);
}
