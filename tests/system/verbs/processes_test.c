/* What only two processes show: a peer that is passive, stopped, dead or forked. */
#include "third.h"

#include "system/harness/refuse_cma.h"

#include <glob.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>

static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };

TEST(a_target_that_never_calls_the_library_is_written_read_and_updated)
{
	enum { ADDS = 100 };
	uint64_t *counter = (uint64_t *)far->expected;

	connect_pair(IBV_QPT_RC);
	for (size_t length = 1; length <= MEMORY_BYTES; length *= 8) {
		transfer(near, IBV_WR_RDMA_WRITE, 0, length);
		transfer(near, IBV_WR_RDMA_READ, 0, length);
	}
	for (int i = 0; i < ADDS; i++) {
		struct work add = work_of(near, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8);

		perform(near, &add);
		note_copy(near, 0, far, 0, 8);
		++*counter;
	}
}

enum { WATCHED_BYTES = 100000, WATCHED_ROUNDS = 200 };

/* Spins on the last byte, as ib_write_lat does, and counts the messages that were not whole. */
static int watch_last_byte(struct side *side, void *unused)
{
	volatile uint8_t *bytes = (uint8_t *)side->address;
	int torn = 0;

	(void)unused;
	for (int round = 1; round <= WATCHED_ROUNDS; round++) {
		while (bytes[WATCHED_BYTES - 1] != round) {
		}
		atomic_thread_fence(memory_order_acquire);
		for (size_t at = WATCHED_BYTES - 1; at-- > 0;)
			torn += bytes[at] != round;
		bytes[WATCHED_BYTES] = round;
	}
	return torn;
}

TEST(the_last_byte_of_a_write_lands_last)
{
	const volatile uint8_t *seen = &far->memory[WATCHED_BYTES];

	connect_pair(IBV_QPT_RC);
	memset(far->memory, 0, WATCHED_BYTES + 1);
	side_start(far, watch_last_byte, NULL, 0);
	for (int round = 1; round <= WATCHED_ROUNDS; round++) {
		struct work write = work_of(near, IBV_WR_RDMA_WRITE, 0, WATCHED_BYTES);

		memset(near->memory, round, WATCHED_BYTES);
		perform(near, &write);
		AWAIT(*seen == round);
	}
	assert_ok(side_finish(far));
	note_any_change(near, 0, WATCHED_BYTES);
	note_any_change(far, 0, WATCHED_BYTES + 1);
}

TEST(a_stopped_peer_is_waited_for)
{
	if (are_on_two_hosts())
		skip(); /* this is what shared memory does */

	enum { RETRIES_LAST_MS = 2 * 135, LENGTH = 1000000 };
	struct ibv_wc wc;

	near->attr.timeout = 15;
	near->attr.retry_cnt = 1;
	connect_pair(IBV_QPT_RC);

	struct work works[] = { work_of(near, IBV_WR_SEND, 0, 8),
				work_of(near, IBV_WR_RDMA_WRITE, 8, LENGTH) };
	uint64_t id = post_receive(far, 0, 8);

	signal_far(SIGSTOP);
	assert_ok(side_post(near, works, ARRAY_SIZE(works)));
	assert_false(side_poll(near, near->send_cq, 4 * RETRIES_LAST_MS, &wc));
	signal_far(SIGCONT);
	expect_done(near, &works[0]);
	expect_done(near, &works[1]);
	expect_received(far, id, 8);
	note_copy(far, 0, near, 0, 8 + LENGTH);
}

enum { STREAM_PIECE = MEMORY_BYTES / 16, STREAM_ROUNDS = 3 };

/* Each round fills the send queue, and the last pieces to be written or read must prevail. */
static void stream(enum ibv_wr_opcode opcode)
{
	struct side *from = opcode == IBV_WR_RDMA_READ ? far : near;
	struct work works[QUEUE_DEPTH];

	for (int round = 0; round < STREAM_ROUNDS; round++) {
		refill(from, 0, MEMORY_BYTES);
		for (size_t i = 0; i < QUEUE_DEPTH; i++) {
			size_t there = i * STREAM_PIECE % MEMORY_BYTES;
			size_t here = (there + i / 16 * STREAM_PIECE) % MEMORY_BYTES;

			works[i] = work_of(near, opcode, here, STREAM_PIECE);
			aim(&works[i], far->address + there, far->whole.rkey);
			post(near, &works[i]);
			if (from == near)
				note_copy(far, there, near, here, STREAM_PIECE);
			else
				note_copy(near, here, far, there, STREAM_PIECE);
		}
		for (size_t i = 0; i < QUEUE_DEPTH; i++)
			expect_done(near, &works[i]);
		check_memory();
	}
}

TEST(a_stream_keeps_its_order_as_it_changes_between_placement_and_the_link)
{
	connect_pair(IBV_QPT_RC);
	stream(IBV_WR_RDMA_WRITE);
	stream(IBV_WR_RDMA_READ);
}

/* In one list, so that they are back to back. Each write goes over part of the one before. */
TEST(so_does_a_stream_of_small_requests)
{
	enum { COUNT = 1000, LENGTH = 24, STEP = 8, READ_AT = COUNT * LENGTH };
	static struct work works[COUNT];

	near->init.cap.max_send_wr = COUNT;
	connect_pair(IBV_QPT_RC);
	for (int round = 0; round < STREAM_ROUNDS; round++) {
		refill(near, 0, READ_AT);
		for (size_t i = 0; i < COUNT; i++) {
			bool reads = i % 5 == 4;
			size_t here = i * LENGTH + (reads ? READ_AT : 0), there = i * STEP;

			works[i] = work_of(near, reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, here,
					   reads ? STEP : LENGTH);
			aim(&works[i], far->address + there, far->whole.rkey);
			if (reads)
				note_copy(near, here, far, there, STEP);
			else
				note_copy(far, there, near, here, LENGTH);
		}
		assert_ok(post_works(near, near->qp, works, COUNT));
		for (size_t i = 0; i < COUNT; i++)
			expect_done(near, &works[i]);
		check_memory();
	}
}

TEST(a_stream_to_a_stopped_peer_is_placed_to_its_end)
{
	uint8_t byte;
	struct iovec to = { &byte, 1 }, from = { (void *)far->address, 1 };

	if (are_on_two_hosts() || process_vm_readv(far->pid, &to, 1, &from, 1, 0) != 1)
		skip(); /* nothing is placed directly */
	connect_pair(IBV_QPT_RC);
	transfer(near, IBV_WR_RDMA_WRITE, 0, 8);
	signal_far(SIGSTOP);
	stream(IBV_WR_RDMA_WRITE);
	signal_far(SIGCONT);
	transfer(near, IBV_WR_SEND, 0, 8);
}

/* Far more than a link can hold. As on a wire, what the receiver cannot take is lost. */
TEST(datagrams_to_a_stopped_peer_complete)
{
	connect_pair(IBV_QPT_UD);

	struct work send = work_of(near, IBV_WR_SEND, 0, PATH_MTU_BYTES);

	signal_far(SIGSTOP);
	for (int i = 0; i < 20000; i++)
		perform(near, &send);
	signal_far(SIGCONT);
	transfer(far, IBV_WR_SEND, 0, 8);
}

/* A datagram's completion is made by the call that posts it, unless it has to wait. */
static void expect_sent_at_once(const struct work *work, int count)
{
	struct ibv_wc wc;

	for (int i = 0; i < count; i++) {
		assert_true(side_poll(near, near->send_cq, 0, &wc));
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_int_equal(wc.wr_id, work->wr.wr_id);
	}
}

TEST(datagrams_to_a_stopped_peer_hold_up_none_to_another)
{
	if (are_on_two_hosts())
		skip(); /* this is what shared memory does */

	enum { MORE_THAN_A_RING = 400, MORE_THAN_IS_KEPT = 4000 };

	near->init.cap.max_send_wr = MORE_THAN_A_RING + 1;
	connect_pair(IBV_QPT_UD);

	struct work to_far = work_of(near, IBV_WR_SEND, 0, PATH_MTU_BYTES);
	struct work to_near = work_of(near, IBV_WR_SEND, 0, 0);
	uint64_t id = post_receive(near, 0, GRH_BYTES);

	to_near.wr.wr.ud.remote_qpn = near->qpn;
	signal_far(SIGSTOP);
	for (int i = 0; i < MORE_THAN_A_RING; i++)
		post(near, &to_far);
	post(near, &to_near);
	expect_sent_at_once(&to_far, MORE_THAN_A_RING);
	expect_sent_at_once(&to_near, 1);
	expect_received(near, id, GRH_BYTES);
	note_any_change(near, 0, GRH_BYTES);

	for (int i = 0; i < MORE_THAN_IS_KEPT; i++) {
		post(near, &to_far);
		expect_sent_at_once(&to_far, 1);
	}
	signal_far(SIGCONT);
	transfer(far, IBV_WR_SEND, 0, 8);
}

/* Those that wait in its sockets. Before Linux 5.6 none is shown. */
static long descriptors_on_the_way_to(pid_t pid)
{
	static const char label[] = "scm_fds:";
	char text[256];
	glob_t files;
	long count = 0;

	snprintf(text, sizeof text, "/proc/%d/fdinfo/*", pid);
	assert_ok(glob(text, 0, NULL, &files));
	for (size_t i = 0; i < files.gl_pathc; i++) {
		FILE *file = fopen(files.gl_pathv[i], "re");

		assert_non_null(file);
		while (fgets(text, sizeof text, file))
			if (strncmp(text, label, strlen(label)) == 0)
				count += strtol(text + strlen(label), NULL, 10);
		fclose(file);
	}
	globfree(&files);
	return count;
}

/* Returns the request, for sending it again. */
static struct work send_to_far_from_a_newcomer(size_t length)
{
	struct work send = work_of(near, IBV_WR_SEND, 0, length);

	start_third();
	third->init.qp_type = IBV_QPT_UD;
	third->init.cap = near->init.cap;
	side_create_qp(third);
	side_create_ah(third);
	advance(third, IBV_QPS_RTS);
	send.sge[0] = piece(third, 0, length);
	send.wr.wr.ud.ah = third->ah;
	perform(third, &send);
	return send;
}

static int exit_now(struct side *side, void *unused)
{
	(void)side;
	(void)unused;
	_exit(0);
}

/* Each datagram must arrive or be counted. Gives how many were counted. */
static long exit_with_kept_datagrams(void)
{
	enum { MORE_THAN_A_RING = 400 };
	static const char dropped[] = "[.nodes[].counters.dropped_undeliverable] | add";
	long before = status_figure(dropped);

	far->init.cap.max_recv_wr = MORE_THAN_A_RING;
	connect_pair(IBV_QPT_UD);

	uint64_t id = post_receive(far, 0, GRH_BYTES);

	for (int i = 1; i < MORE_THAN_A_RING; i++)
		post_receive(far, 0, GRH_BYTES);
	signal_far(SIGSTOP);

	struct work to_far = send_to_far_from_a_newcomer(0), to_near = to_far;

	to_near.wr.wr.ud.remote_qpn = near->qpn;
	perform(third, &to_near);
	for (int i = 1; i < MORE_THAN_A_RING; i++)
		perform(third, &to_far);
	side_start(third, exit_now, NULL, 0);
	expect_quiet(near, near->send_cq);
	signal_far(SIGCONT);
	assert_int_equal(waitpid(third->pid, NULL, 0), third->pid);
	third->has_ended = true;
	forget_third();

	long lost = status_figure(dropped) - before;

	for (long i = lost; i < MORE_THAN_A_RING; i++)
		expect_received(far, id++, GRH_BYTES);
	side_destroy_qp(near);
	side_destroy_qp(far);
	note_any_change(far, 0, GRH_BYTES);
	return lost;
}

/* They are rightly lost if far gets no CPU for half a second, which proves nothing either way. */
TEST(datagrams_kept_for_a_slow_peer_arrive_when_their_sender_exits)
{
	enum { TRIES = 10 };

	if (are_on_two_hosts())
		skip(); /* this is what shared memory does */
	for (int tries = 1; exit_with_kept_datagrams(); tries++)
		assert_true(tries < TRIES);
}

/* With about a thousand on the way, no process of the user could pass another. */
TEST(a_stopped_peer_ties_up_few_descriptors_however_many_come_and_go)
{
	if (are_on_two_hosts())
		skip(); /* this is what shared memory does */

	enum { VISITORS = 24, TOLD = 16, DESCRIPTORS_OF_A_LINK = 4, LAST_LENGTH = 8 };
	struct ibv_wc wc;

	connect_pair(IBV_QPT_UD);
	for (int i = 0; i <= VISITORS; i++)
		post_receive(far, 0, GRH_BYTES + LAST_LENGTH);
	signal_far(SIGSTOP);
	for (int i = 0; i < VISITORS; i++) {
		send_to_far_from_a_newcomer(0);
		forget_third();
	}
	send_to_far_from_a_newcomer(LAST_LENGTH);
	assert_in_range(descriptors_on_the_way_to(far->pid), 0, TOLD * DESCRIPTORS_OF_A_LINK);

	signal_far(SIGCONT);
	do
		assert_true(side_poll(far, far->recv_cq, patience_ms(), &wc));
	while (wc.byte_len != GRH_BYTES + LAST_LENGTH);
	forget_third();
	side_destroy_qp(far);
	note_any_change(far, 0, GRH_BYTES + LAST_LENGTH);
}

static int become_another_program(struct side *side, void *unused)
{
	(void)side;
	(void)unused;
	return execlp("sh", "sh", "-c", "kill -STOP $$", NULL);
}

TEST(a_peer_that_executes_another_program_is_gone)
{
	int status;

	near->attr.timeout = 12;
	connect_pair(IBV_QPT_RC);

	struct work write = work_of(near, IBV_WR_RDMA_WRITE, 0, 8);

	side_start(far, become_another_program, NULL, 0);
	assert_int_equal(waitpid(far->pid, &status, WUNTRACED), far->pid);
	assert_true(WIFSTOPPED(status));
	post(near, &write);
	expect_failed(near, &write, IBV_WC_RETRY_EXC_ERR);
	signal_far(SIGKILL);
}

TEST(work_that_waits_for_a_peer_fails_when_it_is_killed)
{
	near->attr.timeout = 12;
	connect_pair(IBV_QPT_RC);

	struct work works[] = { work_of(near, IBV_WR_SEND, 0, 8),
				work_of(near, IBV_WR_SEND, 0, MEMORY_BYTES) };

	signal_far(SIGSTOP);
	assert_ok(side_post(near, works, ARRAY_SIZE(works)));
	expect_quiet(near, near->send_cq);
	signal_far(SIGKILL);
	expect_failed(near, &works[0], IBV_WC_RETRY_EXC_ERR);
	expect_failed(near, &works[1], IBV_WC_WR_FLUSH_ERR);
}

TEST(a_sleeper_learns_that_its_peer_was_killed)
{
	struct ibv_cq *cq;
	void *context;

	near->attr.timeout = 12;
	near->init.send_cq = near->recv_cq;
	connect_pair(IBV_QPT_RC);

	struct work send = work_of(near, IBV_WR_SEND, 0, 8);

	signal_far(SIGSTOP);
	assert_ok(ibv_req_notify_cq(near->recv_cq, false));
	post(near, &send);
	assert_false(is_readable(near->channel->fd, QUIET_MS));
	signal_far(SIGKILL);
	assert_true(is_readable(near->channel->fd, patience_ms()));
	assert_ok(ibv_get_cq_event(near->channel, &cq, &context));
	ibv_ack_cq_events(cq, 1);
	expect_completion(near, cq, send.wr.wr_id, IBV_WC_RETRY_EXC_ERR);
}

TEST(work_for_a_killed_peer_fails)
{
	connect_pair(IBV_QPT_RC);
	transfer(near, IBV_WR_RDMA_WRITE, 0, 8);
	near->attr.timeout = 10;
	reconnect_pair();
	signal_far(SIGKILL);
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		struct work work = work_of(near, opcodes[i], 100, 8);

		post(near, &work);
		expect_failed(near, &work, IBV_WC_RETRY_EXC_ERR);
		assert_ok(side_modify(near, IBV_QPS_RESET, 0));
		advance(near, IBV_QPS_RTS);
	}
}

static int receive_and_exit(struct side *side, void *unused)
{
	struct ibv_wc wc;
	int status = poll_within(side->recv_cq, patience_ms(), &wc) ? (int)wc.status : 1;

	(void)unused;
	/* On a wire the ACK that is still owed needs the exit handlers. */
	if (are_on_two_hosts())
		exit(status);
	_exit(status);
}

TEST(a_send_succeeds_though_its_receiver_exits_at_once)
{
	int status;

	connect_pair(IBV_QPT_RC);

	struct work send = work_of(near, IBV_WR_SEND, 0, 8);

	post_receive(far, 0, 8);
	side_start(far, receive_and_exit, NULL, 0);
	expect_quiet(near, near->send_cq);
	post(near, &send);
	assert_int_equal(waitpid(far->pid, &status, 0), far->pid);
	far->has_ended = true;
	assert_ok(status);
	expect_done(near, &send);
	note_copy(far, 0, near, 0, 8);
}

/* A program that has just polled is not driven for a while, so the ACK still waits for it. */
TEST(a_send_that_was_acknowledged_is_counted_though_both_qps_end_at_once)
{
	enum { ROUNDS = 20, POLLING_MS = 3 };
	struct ibv_wc wc;

	if (are_on_two_hosts())
		skip(); /* there the ACK may be on its way */

	static const char sent[] = "[.nodes[].counters.sent_messages] | add";
	long before = status_figure(sent);

	for (int round = 0; round < ROUNDS; round++) {
		connect_pair(IBV_QPT_RC);

		struct work send = work_of(near, IBV_WR_SEND, 0, 0);
		uint64_t id = post_receive(far, 0, 0);

		for (uint64_t end = clock_ms() + POLLING_MS; clock_ms() < end;)
			assert_int_equal(ibv_poll_cq(near->send_cq, 1, &wc), 0);
		post(near, &send);
		expect_received(far, id, 0);
		assert_ok(side_modify(far, IBV_QPS_RESET, 0));
		side_destroy_qp(near);
		side_destroy_qp(far);
	}
	assert_int_equal(status_figure(sent) - before, ROUNDS);
}

static void expect_unharmed_by(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	assert_ok(status);
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		transfer(near, opcodes[i], 0, 100000);
		transfer(far, opcodes[i], 0, 100000);
	}
}

/* Far itself is a child forked before the device was opened. This one is forked after. */
TEST(a_child_opens_the_device_anew_and_its_exit_harms_nothing)
{
	connect_pair(IBV_QPT_RC);
	transfer(near, IBV_WR_SEND, 0, 8);

	pid_t child = fork();

	if (child == 0) {
		struct ibv_context *context = open_device();

		_exit(context && ibv_alloc_pd(context) && ibv_close_device(context) == 0 ? 0 : 1);
	}
	expect_unharmed_by(child);
}

TEST(a_child_that_destroys_what_it_inherited_harms_nothing)
{
	connect_pair(IBV_QPT_RC);
	transfer(far, IBV_WR_RDMA_WRITE, 0, 8);

	pid_t child = fork();

	if (child == 0) {
		ibv_destroy_qp(near->qp);
		ibv_dereg_mr(near->whole.mr);
		ibv_close_device(near->context);
		_exit(0);
	}
	expect_unharmed_by(child);
}

static int close_with_everything_in_use(struct side *side, void *unused)
{
	(void)unused;
	return ibv_close_device(side->context);
}

/* Linux releases the objects with their context, so a careless program is no longer a target. */
TEST(closing_the_device_ends_its_qps)
{
	near->attr.timeout = 12;
	connect_pair(IBV_QPT_RC);

	struct work write = work_of(near, IBV_WR_RDMA_WRITE, 0, 8);

	assert_ok(side_call(far, close_with_everything_in_use, NULL, 0));
	post(near, &write);
	expect_failed(near, &write, IBV_WC_RETRY_EXC_ERR);
	side_open(far);
}

static int swap_descriptor_limit(struct side *side, void *argument)
{
	rlim_t *wanted = argument;
	struct rlimit before;

	(void)side;
	if (getrlimit(RLIMIT_NOFILE, &before) ||
	    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ *wanted, before.rlim_max }))
		return errno;
	*wanted = before.rlim_cur;
	return 0;
}

TEST(a_peer_without_descriptors_is_out_of_reach_until_it_has_some)
{
	if (are_on_two_hosts())
		skip(); /* this is what shared memory does */

	rlim_t limit = STDERR_FILENO + 1;

	near->attr.timeout = 12;
	create_pair(IBV_QPT_RC);
	assert_ok(side_call(far, swap_descriptor_limit, &limit, sizeof limit));
	advance(near, IBV_QPS_RTS);
	advance(far, IBV_QPS_INIT);
	assert_int_equal(
		side_modify(far, IBV_QPS_RTR, required_attributes(IBV_QPT_RC, IBV_QPS_RTR)),
		EMFILE);

	struct work send = work_of(near, IBV_WR_SEND, 0, 8);

	post(near, &send);
	expect_failed(near, &send, IBV_WC_RETRY_EXC_ERR);

	assert_ok(side_call(far, swap_descriptor_limit, &limit, sizeof limit));
	advance(far, IBV_QPS_RTS);
	assert_ok(side_modify(near, IBV_QPS_RESET, 0));
	near->attr.timeout = 16;
	advance(near, IBV_QPS_RTS);
	transfer(near, IBV_WR_SEND, 0, 8);
}

TEST(a_child_cannot_connect_a_qp_that_it_inherited)
{
	connect_pair(IBV_QPT_RC);

	pid_t child = fork();

	if (child == 0) {
		side_modify(near, IBV_QPS_RESET, 0);
		_exit(bring_up(near->qp, near->attr, far->qpn) == EIO ? 0 : 1);
	}
	expect_unharmed_by(child);
}

/* Gives the step that failed, or 0. The child has no queue or region of its parent's to use. */
static int send_to_self_in_the_parents_pd(void)
{
	struct ibv_qp_init_attr init = { .send_cq = near->send_cq,
					 .recv_cq = near->recv_cq,
					 .cap = { 1, 1, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC };
	struct work send = work_of(near, IBV_WR_SEND, 0, 8);
	struct ibv_send_wr *bad_send;
	struct ibv_recv_wr *bad_receive;
	struct ibv_wc wc;

	if (ibv_create_qp(near->pd, &init) || errno != EINVAL)
		return 1;
	init.send_cq = init.recv_cq = ibv_create_cq(near->context, 2, NULL, NULL, 0);

	struct ibv_qp *qp = init.send_cq ? ibv_create_qp(near->pd, &init) : NULL;
	struct ibv_mr *mr = ibv_reg_mr(near->pd, near->memory, 16, IBV_ACCESS_LOCAL_WRITE);

	if (!qp || !mr || connect_to_itself(near, qp))
		return 2;

	struct ibv_sge room = { (uintptr_t)near->memory + 8, 8, mr->lkey };

	send.sge[0].lkey = mr->lkey;
	send.wr.sg_list = send.sge;
	if (ibv_post_recv(qp, &(struct ibv_recv_wr){ .sg_list = &room, .num_sge = 1 },
			  &bad_receive) ||
	    ibv_post_send(qp, &send.wr, &bad_send))
		return 3;
	for (int i = 0; i < 2; i++)
		if (!poll_within(init.send_cq, patience_ms(), &wc) || wc.status != IBV_WC_SUCCESS)
			return 4;
	if (memcmp(near->memory, near->memory + 8, 8) != 0)
		return 5;
	return ibv_destroy_qp(near->qp) || ibv_close_device(near->context) ? 6 : 0;
}

TEST(a_child_creates_its_own_queues_in_the_context_and_pd_that_it_inherited)
{
	connect_pair(IBV_QPT_RC);

	pid_t child = fork();

	if (child == 0)
		_exit(send_to_self_in_the_parents_pd());
	expect_unharmed_by(child);
}

TEST(data_still_arrives_when_direct_placement_is_taken_away)
{
	connect_pair(IBV_QPT_RC);
	transfer(near, IBV_WR_RDMA_WRITE, 0, 100000);
	transfer(near, IBV_WR_RDMA_WRITE, 0, 100000);
	assert_true(refuse_cma());
	transfer(near, IBV_WR_RDMA_WRITE, 0, 100000);
	transfer(near, IBV_WR_RDMA_READ, 0, 100000);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(a_target_that_never_calls_the_library_is_written_read_and_updated),
		PAIR_TEST(the_last_byte_of_a_write_lands_last),
		PAIR_TEST(a_stopped_peer_is_waited_for),
		PAIR_TEST(a_stream_keeps_its_order_as_it_changes_between_placement_and_the_link),
		PAIR_TEST(so_does_a_stream_of_small_requests),
		PAIR_TEST(a_stream_to_a_stopped_peer_is_placed_to_its_end),
		PAIR_TEST(datagrams_to_a_stopped_peer_complete),
		PAIR_TEST(datagrams_to_a_stopped_peer_hold_up_none_to_another),
		PAIR_TEST(a_stopped_peer_ties_up_few_descriptors_however_many_come_and_go),
		PAIR_TEST(datagrams_kept_for_a_slow_peer_arrive_when_their_sender_exits),
		PAIR_TEST(a_peer_that_executes_another_program_is_gone),
		PAIR_TEST(work_that_waits_for_a_peer_fails_when_it_is_killed),
		PAIR_TEST(a_sleeper_learns_that_its_peer_was_killed),
		PAIR_TEST(work_for_a_killed_peer_fails),
		PAIR_TEST(a_send_succeeds_though_its_receiver_exits_at_once),
		PAIR_TEST(a_send_that_was_acknowledged_is_counted_though_both_qps_end_at_once),
		PAIR_TEST(a_child_opens_the_device_anew_and_its_exit_harms_nothing),
		PAIR_TEST(a_child_that_destroys_what_it_inherited_harms_nothing),
		PAIR_TEST(closing_the_device_ends_its_qps),
		PAIR_TEST(a_peer_without_descriptors_is_out_of_reach_until_it_has_some),
		PAIR_TEST(a_child_cannot_connect_a_qp_that_it_inherited),
		PAIR_TEST(a_child_creates_its_own_queues_in_the_context_and_pd_that_it_inherited),
		PAIR_TEST(data_still_arrives_when_direct_placement_is_taken_away),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests), IN_TWO_PROCESSES | EACH_TEST_APART, argc,
			      argv);
}
