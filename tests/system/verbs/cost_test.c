/* What must cost nothing, counted and not timed: small sends, sleeping, and having many QPs. */
#include "pair.h"

#include <dirent.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>

static atomic_long allocations, system_calls;

#ifdef __SANITIZE_ADDRESS__
/* The sanitizer owns malloc, and calls this. */
EXPORT void __sanitizer_malloc_hook(const void *block, size_t size);
EXPORT void __sanitizer_malloc_hook(const void *block, size_t size)
{
	(void)block;
	(void)size;
	allocations++;
}
#else
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

EXPORT void *malloc(size_t size)
{
	allocations++;
	return __libc_malloc(size);
}

EXPORT void *calloc(size_t count, size_t size)
{
	allocations++;
	return __libc_calloc(count, size);
}

EXPORT void *realloc(void *block, size_t size)
{
	allocations++;
	return __libc_realloc(block, size);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
	allocations++;
	return __libc_memalign(alignment, size);
}
#endif

/*
 * From now on each system call of this thread waits for count_calls(). A poll that finds nothing
 * yields by design, as often as the machine's load makes it, so that one is left out.
 */
static int report_calls(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sched_yield, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
	};
	struct sock_fprog filter = { ARRAY_SIZE(rules), rules };

	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
			    &filter);
}

static void count_calls(int listener, pthread_t thread)
{
	while (pthread_tryjoin_np(thread, NULL)) {
		struct seccomp_notif call = { 0 };

		if (!is_readable(listener, 10) || ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call))
			continue;
		system_calls++;
		ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND,
		      &(struct seccomp_notif_resp){ .id = call.id,
						    .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE });
	}
}

enum { SMALL = 8, BATCH = 500, NO_LISTENER_YET = -2 };

struct exchange {
	struct work send;
	struct receive receive;
};

static bool send_small(struct side *side, struct exchange *exchange)
{
	struct ibv_wc wc;

	return post_works(side, side->qp, &exchange->send, 1) == 0 &&
	       poll_within(side->send_cq, patience_ms(), &wc) && wc.status == IBV_WC_SUCCESS;
}

/* False for the empty message that ends the exchange. */
static bool receive_small(struct side *side, const struct exchange *exchange)
{
	struct ibv_wc wc;

	return poll_within(side->recv_cq, patience_ms(), &wc) && wc.status == IBV_WC_SUCCESS &&
	       wc.byte_len == SMALL && post_receive_on(side->qp, exchange->receive) == 0;
}

static int echo(struct side *side, void *exchange)
{
	while (receive_small(side, exchange))
		if (!send_small(side, exchange))
			return 1;
	return 0;
}

static struct exchange prepare_exchange(struct side *side)
{
	struct exchange exchange = { work_of(side, IBV_WR_SEND, 0, SMALL),
				     receive_into(side, SMALL, SMALL) };

	for (int i = 0; i < 2; i++)
		assert_ok(side_post_receive(side, exchange.receive));
	note_copy(side, SMALL, peer_of(side), 0, SMALL);
	return exchange;
}

static struct {
	struct exchange exchange;
	atomic_int listener;
	bool counters_work;
	long system_calls, allocations; /* of the last batch */
} pinger = { .listener = NO_LISTENER_YET };

/* A peer that was preempted has to be woken, so batches repeat until one was left undisturbed. */
static void *ping(void *unused)
{
	const uint64_t deadline = clock_ms() + patience_ms();

	pinger.listener = report_calls();
	system_calls = allocations = 0;
	closedir(opendir("/"));
	pinger.counters_work = system_calls && allocations;
	do {
		system_calls = allocations = 0;
		for (int i = 0; i < BATCH; i++)
			if (!send_small(near, &pinger.exchange) ||
			    !receive_small(near, &pinger.exchange))
				pinger.counters_work = false;
		pinger.system_calls = system_calls;
		pinger.allocations = allocations;
	} while ((pinger.system_calls || pinger.allocations) && clock_ms() < deadline);
	return unused;
}

TEST(small_sends_make_no_system_call_and_allocate_nothing)
{
	pthread_t thread;

	connect_pair(IBV_QPT_RC);

	struct exchange answers = prepare_exchange(far);
	struct work end = work_of(near, IBV_WR_SEND, 0, 0);

	pinger.exchange = prepare_exchange(near);
	side_start(far, echo, &answers, sizeof(answers));
	assert_ok(pthread_create(&thread, NULL, ping, NULL));
	AWAIT(pinger.listener != NO_LISTENER_YET);
	assert_true(pinger.listener >= 0);
	count_calls(pinger.listener, thread);
	perform(near, &end);
	assert_ok(side_finish(far));
	assert_true(pinger.counters_work);
	assert_int_equal(pinger.system_calls, 0);
	assert_int_equal(pinger.allocations, 0);
}

/* Of all its threads. It moves whenever one of them runs at all. */
static uint64_t cpu_time_ns(pid_t pid)
{
	struct timespec used;
	clockid_t clock;

	assert_ok(clock_getcpuclockid(pid, &clock));
	assert_ok(clock_gettime(clock, &used));
	return used.tv_sec * NS_PER_S + used.tv_nsec;
}

static bool stay_off_the_cpu(pid_t program, pid_t daemon, int milliseconds)
{
	const uint64_t before = cpu_time_ns(program) + cpu_time_ns(daemon);

	usleep(milliseconds * 1000);
	return cpu_time_ns(program) + cpu_time_ns(daemon) == before;
}

static int sleep_on_the_channel(struct side *side, void *unused)
{
	struct ibv_cq *cq;

	if (ibv_req_notify_cq(side->recv_cq, false) ||
	    ibv_get_cq_event(side->channel, &cq, &unused))
		return errno;
	ibv_ack_cq_events(cq, 1);
	return 0;
}

TEST(a_sleeping_program_and_the_daemon_are_not_scheduled)
{
	const pid_t daemon = daemon_pid();

	connect_pair(IBV_QPT_RC);
	transfer(near, IBV_WR_SEND, 0, SMALL);
	transfer(far, IBV_WR_SEND, 0, SMALL);

	struct work send = work_of(near, IBV_WR_SEND, 0, 0);
	uint64_t id = post_receive(far, 0, 0);

	side_start(far, sleep_on_the_channel, NULL, 0);
	AWAIT(stay_off_the_cpu(far->pid, daemon, 100) && stay_off_the_cpu(far->pid, daemon, 2100));
	perform(near, &send);
	assert_ok(side_finish(far));
	expect_received(far, id, 0);
}

static int count_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	int count = 0;

	while (folder && readdir(folder))
		count++;
	assert_true(folder && closedir(folder) == 0);
	return count;
}

/* Private mappings come and go with the allocator. */
static uint64_t count_shared_bytes(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	uint64_t total = 0;

	assert_non_null(maps);
	for (char line[512], *rest; fgets(line, sizeof(line), maps);) {
		uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);

		if (rest[strlen(" rwx")] == 's')
			total += end - start;
	}
	fclose(maps);
	return total;
}

enum { MANY = 2000 };

static struct ibv_qp *many[MANY];

static int create_one(struct side *side, void *argument)
{
	uint32_t *index_then_qpn = argument;
	struct ibv_qp *qp = many[*index_then_qpn] = create_qp_like(side);

	if (!qp)
		return errno;
	*index_then_qpn = qp->qp_num;
	return 0;
}

struct link {
	uint32_t index, peer_qpn;
};

static int connect_one(struct side *side, void *argument)
{
	const struct link *link = argument;

	return bring_up(many[link->index], side->attr, link->peer_qpn);
}

static int destroy_many(struct side *side, void *unused)
{
	int error = 0;

	(void)side;
	(void)unused;
	for (int i = 0; i < MANY && !error; i++)
		error = ibv_destroy_qp(many[i]);
	return error;
}

static void add_connection(uint32_t index)
{
	struct link to_far = { index, index }, to_near = { index, index };
	struct work write = work_of(near, IBV_WR_RDMA_WRITE, index, 1);
	struct ibv_wc wc;

	assert_ok(side_call(far, create_one, &to_far.peer_qpn, sizeof(uint32_t)));
	assert_ok(create_one(near, &to_near.peer_qpn));
	assert_ok(side_call(far, connect_one, &to_near, sizeof(to_near)));
	assert_ok(connect_one(near, &to_far));
	assert_ok(post_works(near, many[index], &write, 1));
	assert_true(poll_within(near->send_cq, patience_ms(), &wc));
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
}

TEST(more_qps_take_no_descriptor_and_no_shared_memory)
{
	connect_pair(IBV_QPT_RC);
	transfer(near, IBV_WR_SEND, 0, SMALL);
	transfer(far, IBV_WR_SEND, 0, SMALL);

	const int descriptors = count_descriptors();
	const uint64_t shared_bytes = count_shared_bytes();

	for (uint32_t i = 0; i < MANY; i++)
		add_connection(i);
	note_copy(far, 0, near, 0, MANY);
	assert_int_equal(count_descriptors(), descriptors);
	assert_int_equal(count_shared_bytes(), shared_bytes);
	assert_ok(side_call(near, destroy_many, NULL, 0));
	assert_ok(side_call(far, destroy_many, NULL, 0));
}

TEST(closing_the_device_gives_back_its_descriptors)
{
	side_close(near);

	const int descriptors = count_descriptors();

	for (int i = 0; i < 20; i++) {
		side_open(near);
		side_close(near);
	}
	assert_int_equal(count_descriptors(), descriptors);
	side_open(near);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(small_sends_make_no_system_call_and_allocate_nothing),
		PAIR_TEST(a_sleeping_program_and_the_daemon_are_not_scheduled),
		PAIR_TEST(more_qps_take_no_descriptor_and_no_shared_memory),
		PAIR_TEST(closing_the_device_gives_back_its_descriptors),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests),
			      IN_TWO_PROCESSES | DIRECT_OR_RING | EACH_TEST_APART, argc, argv);
}
