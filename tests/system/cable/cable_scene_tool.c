/*
 * Two ends of an rdma_cm connection, with a cable pulled between them. The client runs `nohca link`
 * itself, so that it knows when.
 *
 *   cable_scene serve
 *   cable_scene lose|outlast ADDRESS OWN_NODE PULLED_NODE
 */
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))

/* Eight tries take half a second, or four seconds. */
enum { SHORT_TIMEOUT = 14, LONG_TIMEOUT = 17, MESSAGES = 4 };

struct target {
	uint64_t address;
	uint32_t rkey;
};

static char memory[64];
static struct rdma_cm_id *id;
static struct ibv_mr *region;

static _Noreturn void fail(const char *what, int line)
{
	fprintf(stderr, "line %d: not so: %s\n", line, what);
	exit(EXIT_FAILURE);
}

static struct rdma_cm_id *endpoint(const char *address)
{
	struct rdma_addrinfo hints = { .ai_flags = address ? 0 : RAI_PASSIVE,
				       .ai_port_space = RDMA_PS_TCP },
			     *found;
	struct ibv_qp_init_attr init = { .cap = { MESSAGES, MESSAGES, 1, 1, 0 }, .sq_sig_all = 1 };
	struct rdma_cm_id *made;

	CHECK(rdma_getaddrinfo(address, "7600", &hints, &found) == 0);
	CHECK(rdma_create_ep(&made, found, NULL, &init) == 0);
	rdma_freeaddrinfo(found);
	return made;
}

static void serve(void)
{
	struct rdma_cm_id *listener = endpoint(NULL);
	struct target target = { 0 };
	struct ibv_wc wc;

	CHECK(rdma_listen(listener, 1) == 0 && rdma_get_request(listener, &id) == 0);
	CHECK(region = rdma_reg_write(id, memory, sizeof memory));
	for (int i = 0; i < MESSAGES; i++)
		CHECK(rdma_post_recv(id, NULL, memory + 1, 1, region) == 0);
	target.address = (uintptr_t)memory;
	target.rkey = region->rkey;
	CHECK(rdma_accept(id, &(struct rdma_conn_param){ .private_data = &target,
							 .private_data_len = sizeof target }) == 0);
	while (rdma_get_recv_comp(id, &wc) == 1 && wc.status == IBV_WC_SUCCESS) {
		printf("message %c after write %c\n", memory[1], memory[0]);
		fflush(stdout);
	}
	pause();
}

static void set_link(const char *node, const char *state)
{
	const char *arguments[] = { "nohca", "link", node, state, NULL };
	int status;
	pid_t child;

	CHECK(posix_spawnp(&child, arguments[0], NULL, NULL, (char **)arguments, environ) == 0);
	CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void expect_port(enum ibv_event_type type, enum ibv_port_state state)
{
	struct ibv_async_event event;
	struct ibv_port_attr port;

	do {
		CHECK(ibv_get_async_event(id->verbs, &event) == 0);
		ibv_ack_async_event(&event);
	} while (event.event_type != IBV_EVENT_PORT_ERR &&
		 event.event_type != IBV_EVENT_PORT_ACTIVE);
	CHECK(event.event_type == type && event.element.port_num == 1);
	CHECK(ibv_query_port(id->verbs, 1, &port) == 0 && port.state == state);
}

static enum ibv_wc_status outcome(void)
{
	struct ibv_wc wc;

	CHECK(rdma_get_send_comp(id, &wc) == 1);
	return wc.status;
}

static void post_write(const struct target *target, char letter)
{
	memory[0] = letter;
	CHECK(rdma_post_write(id, NULL, memory, 1, region, 0, target->address, target->rkey) == 0);
}

static void post_send(char letter)
{
	memory[1] = letter;
	CHECK(rdma_post_send(id, NULL, memory + 1, 1, region, 0) == 0);
}

static struct target connect_to(const char *address, uint8_t timeout)
{
	struct target target;

	id = endpoint(address);
	CHECK(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1) == 0);
	CHECK(region = rdma_reg_msgs(id, memory, sizeof memory));
	CHECK(rdma_connect(id, &(struct rdma_conn_param){ .retry_count = 7 }) == 0);
	memcpy(&target, id->event->param.conn.private_data, sizeof target);
	return target;
}

static void play(bool outlasts, const char *address, bool is_own, char *node)
{
	struct target target = connect_to(address, outlasts ? LONG_TIMEOUT : SHORT_TIMEOUT);
	bool is_iwarp = id->verbs->device->transport_type == IBV_TRANSPORT_IWARP;

	post_send('a');
	CHECK(outcome() == IBV_WC_SUCCESS);
	/* The peer has yet to hear of a write that was placed directly. */
	post_write(&target, 'b');
	CHECK(outcome() == IBV_WC_SUCCESS);
	set_link(node, "down");
	if (is_own)
		expect_port(IBV_EVENT_PORT_ERR, IBV_PORT_DOWN);
	if (!outlasts) {
		post_write(&target, 'x');
		CHECK(outcome() == IBV_WC_RETRY_EXC_ERR);
	} else if (!is_iwarp) {
		post_send('c');
	}
	set_link(node, "up");
	if (is_own)
		expect_port(IBV_EVENT_PORT_ACTIVE, IBV_PORT_ACTIVE);
	if (outlasts && is_iwarp)
		post_send('c');
	CHECK(!outlasts || outcome() == IBV_WC_SUCCESS);
}

int main(int argc, char **argv)
{
	if (argc == 2)
		serve();
	CHECK(argc == 5);
	play(strcmp(argv[1], "outlast") == 0, argv[2], strcmp(argv[3], argv[4]) == 0, argv[4]);
	return EXIT_SUCCESS;
}
