/*
 * habits HABIT...: an RDMA client that does to its own process what real programs do, and checks
 * that it is answered afterwards. `habits serve` answers. The tests build it in several ways.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition)                                                                           \
	do {                                                                                       \
		if (!(condition))                                                                  \
			err(1, "line %d: %s", __LINE__, #condition);                               \
	} while (0)

#ifndef SERVER
#define SERVER "127.0.0.1"
#endif

enum { SIZE = 4096, DESCRIPTORS = 100 };

static struct {
	char out[SIZE], in[SIZE];
} memory;

static struct rdma_cm_id *new_endpoint(int flags)
{
	struct rdma_addrinfo hints = { .ai_flags = flags, .ai_port_space = RDMA_PS_TCP }, *found;
	struct ibv_qp_init_attr qp = { .cap = { 1, 1, 1, 1, 0 }, .sq_sig_all = 1 };
	struct rdma_cm_id *id;

	CHECK(rdma_getaddrinfo(flags ? NULL : SERVER, "7471", &hints, &found) == 0);
	CHECK(rdma_create_ep(&id, found, NULL, &qp) == 0);
	rdma_freeaddrinfo(found);
	return id;
}

static struct ibv_mr *expect_message(struct rdma_cm_id *id)
{
	struct ibv_mr *mr = rdma_reg_msgs(id, &memory, sizeof memory);

	CHECK(mr && rdma_post_recv(id, NULL, memory.in, SIZE, mr) == 0);
	return mr;
}

static void serve(void)
{
	struct rdma_cm_id *listener = new_endpoint(RAI_PASSIVE), *id;
	struct ibv_wc wc;

	CHECK(rdma_listen(listener, 8) == 0);
	while (rdma_get_request(listener, &id) == 0) {
		struct ibv_mr *mr = expect_message(id);

		CHECK(rdma_accept(id, NULL) == 0 && rdma_get_recv_comp(id, &wc) == 1);
		CHECK(rdma_post_send(id, NULL, memory.in, SIZE, mr, 0) == 0);
		CHECK(rdma_get_send_comp(id, &wc) == 1 && rdma_dereg_mr(mr) == 0);
		rdma_disconnect(id);
		rdma_destroy_ep(id);
	}
}

static void talk(void)
{
	static char round;
	struct rdma_cm_id *id = new_endpoint(0);
	struct ibv_mr *mr = expect_message(id);
	struct ibv_wc wc;

	memset(memory.out, ++round, SIZE);
	CHECK(rdma_connect(id, NULL) == 0 &&
	      rdma_post_send(id, NULL, memory.out, SIZE, mr, 0) == 0);
	CHECK(rdma_get_send_comp(id, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
	CHECK(rdma_get_recv_comp(id, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
	CHECK(memcmp(memory.in, memory.out, SIZE) == 0 && rdma_dereg_mr(mr) == 0);
	rdma_disconnect(id);
	rdma_destroy_ep(id);
	puts("answered");
}

/* A QP on an SRQ raises an event as it fails. */
static void raise_async_event(struct ibv_context *context)
{
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, 1, NULL, NULL, 0);
	struct ibv_srq *srq =
		ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } });
	struct ibv_qp_init_attr wanted = {
		.send_cq = cq, .recv_cq = cq, .srq = srq, .qp_type = IBV_QPT_RC
	};
	struct ibv_qp *qp = ibv_create_qp(pd, &wanted);
	struct ibv_qp_attr state = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct ibv_async_event event;

	CHECK(qp && ibv_modify_qp(qp, &state,
				  IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
					  IBV_QP_ACCESS_FLAGS) == 0);
	state.qp_state = IBV_QPS_ERR;
	CHECK(ibv_modify_qp(qp, &state, IBV_QP_STATE) == 0);
	CHECK(ibv_get_async_event(context, &event) == 0);
	ibv_ack_async_event(&event);
}

/* Whichever numbers have become free then go to a file, which nothing may write to. */
static void survive(void (*close_all)(void))
{
	int ends[2];
	struct stat status;

	talk();

	struct ibv_context **contexts = rdma_get_devices(NULL);

	CHECK(contexts && pipe(ends) == 0 && dup2(ends[0], DESCRIPTORS - 1) >= 0);
	close_all();
	CHECK(fcntl(ends[0], F_GETFD) < 0 && fcntl(DESCRIPTORS - 1, F_GETFD) < 0);
	for (int fd = 0; fd < DESCRIPTORS;)
		CHECK((fd = open("bystander", O_RDWR | O_CREAT | O_APPEND, 0600)) >= 0);
	talk();
	raise_async_event(contexts[0]);
	CHECK(stat("bystander", &status) == 0 && status.st_size == 0);
	rdma_free_devices(contexts);
}

static void close_each(void)
{
	for (int fd = STDERR_FILENO + 1; fd < DESCRIPTORS; fd++)
		close(fd);
}

static void close_a_range(void)
{
	CHECK(close_range(STDERR_FILENO + 1, ~0U, 0) == 0);
}

static void close_the_rest(void)
{
	closefrom(STDERR_FILENO + 1);
}

/* The numbers that programs pick must be free, and the library's must not be taken from it. */
static void overwrite_each(void)
{
	for (int fd = STDERR_FILENO + 1; fd < DESCRIPTORS; fd++)
		CHECK(dup2(STDIN_FILENO, fd) == fd || (errno == EBUSY && fd >= 32));
	close_each();
}

static void daemonise(void)
{
	ibv_free_device_list(ibv_get_device_list(NULL));
	CHECK(fflush(stdout) == 0 && daemon(0, 1) == 0);
	close_the_rest();
	talk();
}

static void talk_in_a_child(void (*how)(void))
{
	int status;

	CHECK(fflush(stdout) == 0);

	pid_t child = fork();

	if (child == 0) {
		how();
		exit(0);
	}
	CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void *outlive(void *main_thread)
{
	CHECK(pthread_join((pthread_t)main_thread, NULL) == 0);
	talk();
	return NULL;
}

/* The output is flushed only if the process ends as it would by exit(). */
static void leave_it_to_a_thread(void)
{
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, outlive, (void *)pthread_self()) == 0);
	pthread_exit(NULL);
}

static void talk_and_end_the_thread(void)
{
	talk();
	pthread_exit(NULL);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*act)(void), (*with)(void (*act)(void));
	} habits[] = {
		{ "serve", serve, NULL },
		{ "talk", talk, NULL },
		{ "close", close_each, survive },
		{ "close_range", close_a_range, survive },
		{ "closefrom", close_the_rest, survive },
		{ "dup2", overwrite_each, survive },
		{ "daemonise", daemonise, NULL },
		{ "fork", talk, talk_in_a_child },
		{ "main_ends_first", leave_it_to_a_thread, NULL },
		{ "main_ends_last", talk_and_end_the_thread, NULL },
		{ "childs_main_ends", talk_and_end_the_thread, talk_in_a_child },
	};

	for (int word = 1; word < argc; word++) {
		size_t i = 0;

		while (strcmp(argv[word], habits[i].name) != 0)
			CHECK(++i < sizeof habits / sizeof *habits);
		if (habits[i].with)
			habits[i].with(habits[i].act);
		else
			habits[i].act();
	}
	return 0;
}
