/* The iWARP data path over real sockets. data_test.sh runs this on an iWARP device. */
#include "system/cm/kit.h"

#include <dirent.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* LARGE is several times what the sockets of a connection hold. */
enum { SMALL = 64, LARGE = 24 << 20, CQ_SIZE = 4096, DEPTH = 4 };

/* What all ends on one side share: the client's is sides[0]. */
static struct side {
	struct rdma_event_channel *channel;
	struct ibv_comp_channel *completions;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_mr *mr;
	uint8_t *memory;
} sides[2];

static struct side *const client = &sides[0], *const server = &sides[1];
static struct rdma_cm_id *listener;
static struct ibv_pd *pd;

struct link {
	struct rdma_cm_id *client, *server;
};

static int set_up(void **state)
{
	(void)state;
	client->channel = new_channel();
	server->channel = new_channel();
	listener = new_listener(server->channel, RDMA_PS_TCP, LOOPBACK, 0);
	assert_non_null(pd = ibv_alloc_pd(listener->verbs));
	for (struct side *side = sides; side < sides + ARRAY_SIZE(sides); side++) {
		assert_non_null(side->memory = calloc(1, LARGE));
		assert_non_null(side->completions = ibv_create_comp_channel(pd->context));
		assert_non_null(
			side->cq = ibv_create_cq(pd->context, CQ_SIZE, NULL, side->completions, 0));
		assert_non_null(side->mr = ibv_reg_mr(pd, side->memory, LARGE,
						      IBV_ACCESS_LOCAL_WRITE |
							      IBV_ACCESS_REMOTE_WRITE |
							      IBV_ACCESS_REMOTE_READ));
	}
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	destroy(&listener);
	for (struct side *side = sides; side < sides + ARRAY_SIZE(sides); side++) {
		assert_true(!side->srq || ibv_destroy_srq(side->srq) == 0);
		assert_int_equal(ibv_dereg_mr(side->mr), 0);
		assert_int_equal(ibv_destroy_cq(side->cq), 0);
		assert_int_equal(ibv_destroy_comp_channel(side->completions), 0);
		rdma_destroy_event_channel(side->channel);
		free(side->memory);
		*side = (struct side){ 0 };
	}
	assert_int_equal(ibv_dealloc_pd(pd), 0);
	return 0;
}

static struct side *side_of(const struct rdma_cm_id *id)
{
	return id->channel == client->channel ? client : server;
}

static struct rdma_cm_id *with_qp(struct rdma_cm_id *id)
{
	const struct side *side = side_of(id);
	struct ibv_qp_init_attr attr = { .send_cq = side->cq,
					 .recv_cq = side->cq,
					 .srq = side->srq,
					 .cap = { DEPTH, DEPTH, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC,
					 .sq_sig_all = 1 };

	expect_ok(rdma_create_qp(id, pd, &attr));
	return id;
}

static struct link request_link(void)
{
	struct link link = { .client = with_qp(new_client(client->channel, RDMA_PS_TCP, LOOPBACK,
							  port_of(listener))) };

	expect_ok(rdma_connect(link.client, NULL));
	link.server = with_qp(expect_request(server->channel));
	return link;
}

static struct link open_link(void)
{
	struct link link = request_link();

	expect_ok(rdma_accept(link.server, NULL));
	expect_event(client->channel, RDMA_CM_EVENT_ESTABLISHED, 0);
	expect_event(server->channel, RDMA_CM_EVENT_ESTABLISHED, 0);
	return link;
}

/* The connection is ending by itself. */
static void expect_end(struct link *link)
{
	expect_event(client->channel, RDMA_CM_EVENT_DISCONNECTED, 0);
	expect_event(server->channel, RDMA_CM_EVENT_DISCONNECTED, 0);
	destroy(&link->client);
	destroy(&link->server);
}

static void close_link(struct link *link)
{
	expect_ok(rdma_disconnect(link->client));
	expect_end(link);
}

static void post(struct rdma_cm_id *id, enum ibv_wr_opcode opcode, uint32_t length)
{
	const struct side *side = side_of(id), *peer = side == client ? server : client;
	struct ibv_sge sge = { (uintptr_t)side->memory, length, side->mr->lkey };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = opcode,
				  .wr.rdma = { (uintptr_t)peer->memory, peer->mr->rkey } },
			   *bad;

	assert_int_equal(ibv_post_send(id->qp, &wr, &bad), 0);
}

static void post_receive(struct rdma_cm_id *id, uint32_t length)
{
	const struct side *side = side_of(id);
	struct ibv_sge sge = { (uintptr_t)side->memory, length, side->mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	assert_int_equal(side->srq ? ibv_post_srq_recv(side->srq, &wr, &bad)
				   : ibv_post_recv(id->qp, &wr, &bad),
			 0);
}

static struct ibv_wc expect_completion(const struct side *side, enum ibv_wc_status status)
{
	time_t deadline = time(NULL) + PATIENCE_MS / 1000;
	struct ibv_wc wc;

	while (ibv_poll_cq(side->cq, 1, &wc) != 1)
		assert_true(time(NULL) < deadline);
	assert_int_equal(wc.status, status);
	return wc;
}

static void pass_message(const struct link *link)
{
	post_receive(link->server, SMALL);
	post(link->client, IBV_WR_SEND, SMALL);
	assert_int_equal(expect_completion(client, IBV_WC_SUCCESS).qp_num,
			 link->client->qp->qp_num);
	assert_int_equal(expect_completion(server, IBV_WC_SUCCESS).qp_num,
			 link->server->qp->qp_num);
}

static void await_readable(int fd)
{
	assert_int_equal(poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, PATIENCE_MS), 1);
}

static void expect_async_event(const struct rdma_cm_id *id, enum ibv_event_type type)
{
	struct ibv_async_event event;

	await_readable(pd->context->async_fd);
	expect_ok(ibv_get_async_event(pd->context, &event));
	ibv_ack_async_event(&event);
	assert_int_equal(event.event_type, type);
	assert_ptr_equal(event.element.qp, id->qp);
}

static void fill(const struct side *side, uint32_t salt)
{
	uint32_t *words = (uint32_t *)side->memory;

	for (uint32_t i = 0; i < LARGE / sizeof *words; i++)
		words[i] = i * salt;
}

static void expect_same_memory(void)
{
	assert_int_equal(memcmp(client->memory, server->memory, LARGE), 0);
}

static void messages_larger_than_the_sockets_cross(void **state)
{
	struct link link = open_link();

	(void)state;
	fill(server, 3);
	post(link.client, IBV_WR_RDMA_READ, LARGE);
	expect_completion(client, IBV_WC_SUCCESS);
	expect_same_memory();

	fill(client, 5);
	post_receive(link.server, LARGE);
	post(link.client, IBV_WR_SEND, LARGE);
	assert_int_equal(expect_completion(server, IBV_WC_SUCCESS).byte_len, LARGE);
	expect_completion(client, IBV_WC_SUCCESS);
	expect_same_memory();
	close_link(&link);
}

static void a_write_lands_while_the_program_calls_nothing(void **state)
{
	struct link link = open_link();
	time_t deadline = time(NULL) + PATIENCE_MS / 1000;

	(void)state;
	fill(client, 7);
	client->memory[LARGE - 1] = 1;
	post(link.client, IBV_WR_RDMA_WRITE, LARGE);
	while (!__atomic_load_n(&server->memory[LARGE - 1], __ATOMIC_ACQUIRE))
		assert_true(usleep(100) == 0 && time(NULL) < deadline);
	expect_same_memory();
	close_link(&link);
}

static void a_program_that_stops_polling_is_woken(void **state)
{
	struct link link = open_link();
	struct ibv_cq *woken;
	struct ibv_wc wc;
	void *cookie;

	(void)state;
	for (int round = 0; round < 50; round++) {
		for (int i = 0; i < 100; i++)
			assert_int_equal(ibv_poll_cq(server->cq, 1, &wc), 0);
		post_receive(link.server, SMALL);
		assert_int_equal(ibv_req_notify_cq(server->cq, 0), 0);
		post(link.client, IBV_WR_SEND, SMALL);
		if (round % 2)
			await_readable(server->completions->fd);
		expect_ok(ibv_get_cq_event(server->completions, &woken, &cookie));
		ibv_ack_cq_events(woken, 1);
		expect_completion(server, IBV_WC_SUCCESS);
		expect_completion(client, IBV_WC_SUCCESS);
	}
	close_link(&link);
}

static void what_has_completed_arrives_before_the_disconnection(void **state)
{
	struct link link = open_link();
	struct ibv_wc wcs[DEPTH];

	(void)state;
	fill(client, 9);
	post_receive(link.server, LARGE);
	post_receive(link.server, SMALL);
	post(link.client, IBV_WR_SEND, LARGE);
	expect_completion(client, IBV_WC_SUCCESS);
	expect_ok(rdma_disconnect(link.client));
	destroy(&link.client);
	expect_event(server->channel, RDMA_CM_EVENT_DISCONNECTED, 0);
	assert_int_equal(ibv_poll_cq(server->cq, DEPTH, wcs), 2);
	assert_int_equal(wcs[0].status, IBV_WC_SUCCESS);
	assert_int_equal(wcs[1].status, IBV_WC_WR_FLUSH_ERR);
	expect_same_memory();
	destroy(&link.server);
}

static void a_send_with_no_receive_ends_the_connection(void **state)
{
	struct link link = open_link();

	(void)state;
	post(link.client, IBV_WR_SEND, SMALL);
	expect_completion(client, IBV_WC_SUCCESS);
	expect_async_event(link.server, IBV_EVENT_QP_REQ_ERR);
	expect_async_event(link.client, IBV_EVENT_QP_FATAL);
	post_receive(link.server, SMALL);
	expect_completion(server, IBV_WC_WR_FLUSH_ERR);
	post(link.client, IBV_WR_SEND, SMALL);
	expect_completion(client, IBV_WC_WR_FLUSH_ERR);
	expect_end(&link);
}

static void destroying_a_qp_ends_its_connection(void **state)
{
	struct link link = open_link();

	(void)state;
	post_receive(link.client, SMALL);
	post(link.client, IBV_WR_RDMA_READ, LARGE);
	rdma_destroy_qp(link.server);
	expect_end(&link);
}

static void destroying_an_id_flushes_its_qp(void **state)
{
	struct link link = open_link();
	struct ibv_qp *qp = link.client->qp;

	(void)state;
	post_receive(link.client, SMALL);
	link.client->qp = NULL;
	destroy(&link.client);
	expect_completion(client, IBV_WC_WR_FLUSH_ERR);
	expect_event(server->channel, RDMA_CM_EVENT_DISCONNECTED, 0);
	assert_int_equal(ibv_destroy_qp(qp), 0);
	destroy(&link.server);
}

static int count_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	int count = 0;

	assert_non_null(folder);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

static void many_connections_share_an_srq_and_leave_no_descriptor(void **state)
{
	static struct link links[200];
	int descriptors = count_descriptors();

	(void)state;
	assert_non_null(
		server->srq = ibv_create_srq(
			pd, &(struct ibv_srq_init_attr){ .attr = { ARRAY_SIZE(links), 1, 0 } }));
	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		links[i] = open_link();
		pass_message(&links[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		post_receive(links[i].server, SMALL);
		post(links[i].client, IBV_WR_SEND, SMALL);
	}
	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		expect_completion(client, IBV_WC_SUCCESS);
		expect_completion(server, IBV_WC_SUCCESS);
	}
	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		expect_ok(rdma_disconnect(links[i].client));
		expect_async_event(links[i].server, IBV_EVENT_QP_LAST_WQE_REACHED);
		expect_end(&links[i]);
	}
	assert_int_equal(count_descriptors(), descriptors);
}

static void connections_do_not_use_up_the_programs_descriptors(void **state)
{
	enum { LIMIT = 64 };
	struct link links[LIMIT];
	struct rlimit usual, after;

	(void)state;
	expect_ok(getrlimit(RLIMIT_NOFILE, &usual));
	expect_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ LIMIT, usual.rlim_max }));
	for (size_t i = 0; i < LIMIT; i++)
		links[i] = open_link();
	assert_true(count_descriptors() > 2 * LIMIT);
	for (size_t i = 0; i < LIMIT; i++) {
		pass_message(&links[i]);
		close_link(&links[i]);
	}
	expect_ok(getrlimit(RLIMIT_NOFILE, &after));
	expect_ok(setrlimit(RLIMIT_NOFILE, &usual));
	assert_int_equal(after.rlim_cur, LIMIT);
}

static void an_accept_fails_when_no_descriptor_is_left(void **state)
{
	struct link link = request_link();
	struct rlimit usual;

	(void)state;
	expect_ok(getrlimit(RLIMIT_NOFILE, &usual));
	expect_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ STDERR_FILENO + 1, usual.rlim_max }));

	int result = rdma_accept(link.server, NULL), error = errno;

	/* The reply has left by then, so the client's socket finds no descriptor either. */
	expect_event(client->channel, RDMA_CM_EVENT_CONNECT_ERROR, -EMFILE);
	expect_ok(setrlimit(RLIMIT_NOFILE, &usual));
	assert_int_equal(result, -1);
	assert_int_equal(error, EMFILE);
	destroy(&link.client);
	destroy(&link.server);
	link = open_link();
	pass_message(&link);
	close_link(&link);
}

static void a_forked_child_leaves_the_connection_alone(void **state)
{
	struct link link = open_link();
	int status;

	(void)state;
	post_receive(link.client, SMALL);
	assert_int_equal(ibv_req_notify_cq(client->cq, 0), 0);

	pid_t child = fork();

	if (child == 0)
		_exit(ibv_destroy_qp(link.client->qp) || ibv_destroy_qp(link.server->qp));
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	assert_int_equal(
		poll(&(struct pollfd){ .fd = client->completions->fd, .events = POLLIN }, 1, 0), 0);
	pass_message(&link);
	close_link(&link);
}

static void the_device_offers_only_what_iwarp_has(void **state)
{
	static const enum ibv_wr_opcode lacking[] = { IBV_WR_SEND_WITH_IMM,
						      IBV_WR_RDMA_WRITE_WITH_IMM,
						      IBV_WR_ATOMIC_CMP_AND_SWP,
						      IBV_WR_ATOMIC_FETCH_AND_ADD };
	struct ibv_qp_init_attr attr = { .send_cq = client->cq, .recv_cq = client->cq };
	struct link link = open_link();
	struct ibv_device_attr device;
	struct ibv_send_wr *bad;

	(void)state;
	assert_int_equal(ibv_query_device(pd->context, &device), 0);
	assert_int_equal(pd->context->device->node_type, IBV_NODE_RNIC);
	assert_int_equal(device.atomic_cap, IBV_ATOMIC_NONE);
	assert_int_equal(device.max_ah + device.max_mcast_grp, 0);
	for (attr.qp_type = IBV_QPT_UC; attr.qp_type <= IBV_QPT_UD; attr.qp_type++)
		assert_true(!ibv_create_qp(pd, &attr) && errno == EOPNOTSUPP);
	assert_true(!ibv_create_ah(pd, &(struct ibv_ah_attr){ .port_num = 1 }) &&
		    errno == EOPNOTSUPP);
	assert_int_equal(ibv_attach_mcast(link.client->qp, &(union ibv_gid){ { 0xff } }, 0),
			 EOPNOTSUPP);
	for (size_t i = 0; i < ARRAY_SIZE(lacking); i++)
		assert_int_equal(ibv_post_send(link.client->qp,
					       &(struct ibv_send_wr){ .opcode = lacking[i] }, &bad),
				 EINVAL);
	pass_message(&link);
	close_link(&link);
}

/* A plain TCP client asks for CRCs, and then sends an empty Send whose CRC field is zero. */
static void a_bad_crc_gets_a_terminate(void **state)
{
	static const char request[20] = "MPA ID Req Frame\x40\x01";
	static const uint8_t fpdu[24] = { 0, 18, 0x41, 0x43, [15] = 1 };
	static const uint8_t terminate[24] = {
		0, 22, 0x41, 0x47, [11] = 2, [15] = 1, [20] = 0x20, 2
	};
	uint8_t answer[sizeof request + sizeof terminate + sizeof(uint32_t) + 1];
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	(void)state;
	expect_ok(connect(fd, address(LOOPBACK, port_of(listener)), sizeof(struct sockaddr_in)));
	assert_int_equal(write(fd, request, sizeof request), sizeof request);

	struct rdma_cm_id *id = with_qp(expect_request(server->channel));

	post_receive(id, SMALL);
	expect_ok(rdma_accept(id, NULL));
	expect_event(server->channel, RDMA_CM_EVENT_ESTABLISHED, 0);
	assert_int_equal(write(fd, fpdu, sizeof fpdu), sizeof fpdu);
	expect_completion(server, IBV_WC_WR_FLUSH_ERR);
	expect_async_event(id, IBV_EVENT_QP_FATAL);
	expect_event(server->channel, RDMA_CM_EVENT_DISCONNECTED, 0);
	assert_int_equal(recv(fd, answer, sizeof answer, MSG_WAITALL), sizeof answer - 1);
	assert_memory_equal(answer + sizeof request, terminate, sizeof terminate);
	close(fd);
	destroy(&id);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		CASE(messages_larger_than_the_sockets_cross),
		CASE(a_write_lands_while_the_program_calls_nothing),
		CASE(a_program_that_stops_polling_is_woken),
		CASE(what_has_completed_arrives_before_the_disconnection),
		CASE(a_send_with_no_receive_ends_the_connection),
		CASE(destroying_a_qp_ends_its_connection),
		CASE(destroying_an_id_flushes_its_qp),
		CASE(many_connections_share_an_srq_and_leave_no_descriptor),
		CASE(connections_do_not_use_up_the_programs_descriptors),
		CASE(an_accept_fails_when_no_descriptor_is_left),
		CASE(a_forked_child_leaves_the_connection_alone),
		CASE(the_device_offers_only_what_iwarp_has),
		CASE(a_bad_crc_gets_a_terminate),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
