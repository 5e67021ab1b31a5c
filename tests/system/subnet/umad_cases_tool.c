/* What Linux's umad and issm devices do. Two files of one port talk to each other. */
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "testing.h"

enum { CLASS = 0x31, OUI = 0x02ca00, HEADERS = 40, MAD = 256, LONG = 100000, PATIENCE_MS = 60000 };
enum { IS_SM = 2 };

#define ISSM "/dev/infiniband/issm0"

struct end {
	int fd, agent;
	struct ib_user_mad *buffer;
};

static struct end client, server;

static umad_port_t own_port(void)
{
	umad_port_t port;

	assert_int_equal(umad_get_port(NULL, 0, &port), 0);
	umad_release_port(&port);
	return port;
}

static struct umad_reg_attr agent_for(uint64_t methods)
{
	return (struct umad_reg_attr){ .mgmt_class = CLASS,
				       .mgmt_class_version = 1,
				       .method_mask = { methods },
				       .oui = OUI,
				       .rmpp_version = 1 };
}

static void open_end(struct end *end, uint64_t methods)
{
	struct umad_reg_attr attr = agent_for(methods);
	uint32_t agent;

	end->fd = umad_open_port(NULL, 0);
	assert_true(end->fd >= 0);
	assert_int_equal(umad_register2(end->fd, &attr, &agent), 0);
	end->agent = (int)agent;
	end->buffer = calloc(1, umad_size() + LONG);
}

static int set_up(void **state)
{
	(void)state;
	open_end(&client, 0);
	open_end(&server, 1 << UMAD_METHOD_GET);
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	free(client.buffer);
	free(server.buffer);
	return umad_close_port(client.fd) || umad_close_port(server.fd);
}

static struct umad_vendor_packet *mad_of(const struct end *end)
{
	return umad_get_mad(end->buffer);
}

static void write_request(void)
{
	*mad_of(&client) = (struct umad_vendor_packet){
		.mad_hdr = { 1, CLASS, 1, UMAD_METHOD_GET, .tid = htobe64(7) },
		.oui = { 0x02, 0xca, 0x00 },
	};
	umad_set_addr(client.buffer, (int)own_port().base_lid, 1, 0, UMAD_QKEY);
}

static int receive(struct end *end, int room)
{
	assert_int_equal(umad_recv(end->fd, end->buffer, &room, PATIENCE_MS), end->agent);
	return room;
}

static void a_long_response_waits_for_a_buffer_that_fits(void **state)
{
	uint8_t *sent = umad_get_mad(server.buffer), *got = umad_get_mad(client.buffer);
	int length = MAD;

	(void)state;
	write_request();
	assert_int_equal(umad_send(client.fd, client.agent, client.buffer, MAD, PATIENCE_MS, 0), 0);
	assert_int_equal(receive(&server, MAD), MAD);
	assert_int_equal((uint32_t)be64toh(mad_of(&server)->mad_hdr.tid), 7);
	assert_int_equal(be16toh(server.buffer->addr.lid), own_port().base_lid);

	mad_of(&server)->mad_hdr.method = UMAD_METHOD_GET_RESP;
	mad_of(&server)->rmpp_hdr.rmpp_rtime_flags = UMAD_RMPP_FLAG_ACTIVE;
	server.buffer->addr.qkey = htobe32(UMAD_QKEY);
	for (int i = HEADERS; i < LONG; i++)
		sent[i] = (uint8_t)(i % 251);
	assert_int_equal(umad_send(server.fd, server.agent, server.buffer, LONG, 0, 0), 0);

	assert_int_equal(umad_recv(client.fd, client.buffer, &length, PATIENCE_MS), -ENOSPC);
	assert_int_equal(length, LONG);
	assert_int_equal(umad_poll(client.fd, 0), 0);
	assert_int_equal(receive(&client, LONG), LONG);
	assert_memory_equal(got + HEADERS, sent + HEADERS, LONG - HEADERS);
	assert_int_equal(umad_recv(client.fd, client.buffer, &length, 0), -EAGAIN);
}

static void a_request_comes_back_after_its_retries(void **state)
{
	int length = MAD;

	(void)state;
	write_request();
	assert_int_equal(umad_send(client.fd, client.agent, client.buffer, MAD, 5, 2), 0);
	memset(client.buffer, 0, umad_size() + MAD);
	/* This read has to block by itself. */
	assert_int_equal(fcntl(client.fd, F_SETFL, 0), 0);
	assert_int_equal(read(client.fd, client.buffer, umad_size() + MAD),
			 umad_size() + sizeof(struct umad_hdr));
	assert_int_equal(umad_status(client.buffer), ETIMEDOUT);
	assert_int_equal((uint32_t)be64toh(mad_of(&client)->mad_hdr.tid), 7);
	for (int i = 0; i < 3; i++)
		receive(&server, MAD);
	assert_int_equal(umad_recv(server.fd, server.buffer, &length, 0), -EAGAIN);
}

static void expect_refusal(long result, int error)
{
	assert_true(result < 0);
	assert_int_equal(errno, error);
}

static void mistakes_are_refused(void **state)
{
	struct umad_reg_attr attr = agent_for(1 << UMAD_METHOD_GET);
	uint32_t agent;

	(void)state;
	write_request();
	expect_refusal(umad_send(client.fd, client.agent + 1, client.buffer, MAD, 0, 0), EINVAL);
	expect_refusal(umad_send(client.fd, client.agent, client.buffer, 30, 0, 0), EINVAL);
	expect_refusal(umad_send(client.fd, client.agent, client.buffer, MAD + 1, 0, 0), EINVAL);
	umad_set_pkey(client.buffer, 128);
	expect_refusal(umad_send(client.fd, client.agent, client.buffer, MAD, 0, 0), EINVAL);
	expect_refusal(read(client.fd, client.buffer, 8), EINVAL);
	expect_refusal(ioctl(client.fd, IB_USER_MAD_ENABLE_PKEY), EINVAL);
	expect_refusal(umad_unregister(client.fd, 31), EINVAL);
	expect_refusal(open("/dev/infiniband/umad1", O_RDWR), ENOENT);

	assert_int_equal(umad_register2(client.fd, &attr, &agent), EINVAL);
	assert_int_equal(umad_unregister(server.fd, server.agent), 0);
	assert_int_equal(umad_register2(client.fd, &attr, &agent), 0);
	attr = agent_for(0);
	for (int i = 2; i < 32; i++)
		assert_int_equal(umad_register2(client.fd, &attr, &agent), 0);
	assert_int_equal(umad_register2(client.fd, &attr, &agent), ENOMEM);
}

/* Each goes to a LID that nobody has, so it stays under way. */
static int send_long_request(void *buffer, uint64_t tid, int size)
{
	enum { NOBODY = 0x4000 };
	struct umad_vendor_packet *mad = umad_get_mad(buffer);

	write_request();
	memcpy(buffer, client.buffer, umad_size() + MAD);
	mad->mad_hdr.tid = htobe64(tid);
	mad->rmpp_hdr.rmpp_rtime_flags = UMAD_RMPP_FLAG_ACTIVE;
	umad_set_addr(buffer, NOBODY, 1, 0, UMAD_QKEY);
	return umad_send(client.fd, client.agent, buffer, size, PATIENCE_MS, 0);
}

static void a_message_and_an_agent_have_limits(void **state)
{
	enum { LARGEST = 32 << 20 };
	void *buffer = calloc(1, umad_size() + LARGEST + 1);

	(void)state;
	expect_refusal(send_long_request(buffer, 1, LARGEST + 1), ENOMEM);
	assert_int_equal(send_long_request(buffer, 2, LARGEST), 0);
	expect_refusal(send_long_request(buffer, 3, LARGEST), ENOMEM);
	assert_int_equal(send_long_request(buffer, 4, LONG), 0);
	free(buffer);
}

static void *open_issm(void *fd)
{
	*(int *)fd = open(ISSM, O_RDWR);
	return NULL;
}

static void issm_is_for_one_at_a_time(void **state)
{
	struct stat status;
	pthread_t waiter;
	int first, second = -1;

	(void)state;
	assert_false(be32toh(own_port().capmask) & IS_SM);
	first = open(ISSM, O_RDWR | O_NONBLOCK);
	assert_int_equal(fstat(first, &status), 0);
	assert_true(S_ISCHR(status.st_mode) && status.st_rdev == makedev(231, 64));
	assert_true(be32toh(own_port().capmask) & IS_SM);
	expect_refusal(open(ISSM, O_RDWR | O_NONBLOCK), EAGAIN);
	assert_int_equal(pthread_create(&waiter, NULL, open_issm, &second), 0);
	close(first);
	pthread_join(waiter, NULL);
	assert_true(second >= 0);
	assert_true(be32toh(own_port().capmask) & IS_SM);
	close(second);
	/* The daemon has seen that close by the time that it answers this open. */
	assert_int_equal(umad_close_port(umad_open_port(NULL, 0)), 0);
	assert_false(be32toh(own_port().capmask) & IS_SM);
}

int main(void)
{
#define CASE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		CASE(a_long_response_waits_for_a_buffer_that_fits),
		CASE(a_request_comes_back_after_its_retries),
		CASE(mistakes_are_refused),
		CASE(a_message_and_an_agent_have_limits),
		cmocka_unit_test(issm_is_for_one_at_a_time),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
