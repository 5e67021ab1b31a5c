/* Many threads in the library at once. They count faults, as cmocka's assertions are not for them.
 */
#include "pair.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum { THREADS = 8, ROUNDS = 500, TOTAL = THREADS * ROUNDS, SHARE = MEMORY_BYTES / THREADS };

static atomic_int faults;

#define REQUIRE(condition)                                                                         \
	do {                                                                                       \
		if (!(condition)) {                                                                \
			fprintf(stderr, "line %d: %s\n", __LINE__, #condition);                    \
			faults++;                                                                  \
			return NULL;                                                               \
		}                                                                                  \
	} while (0)

/* Each thread gets its number. */
static void run_threads(void *(*body)(void *))
{
	pthread_t threads[THREADS];

	faults = 0;
	for (uintptr_t i = 0; i < THREADS; i++)
		assert_ok(pthread_create(&threads[i], NULL, body, (void *)i));
	for (int i = 0; i < THREADS; i++)
		assert_ok(pthread_join(threads[i], NULL));
	assert_int_equal(faults, 0);
}

static bool next_succeeds(struct ibv_cq *cq, struct ibv_wc *wc)
{
	return poll_within(cq, patience_ms(), wc) && wc->status == IBV_WC_SUCCESS;
}

static struct work model;
static atomic_int completions_of[TOTAL];

/* Whichever thread polls a completion, each has one request outstanding at most. */
static void *add_on_the_shared_qp(void *number)
{
	for (size_t id = (uintptr_t)number; id < TOTAL; id += THREADS) {
		struct work add = model;
		struct ibv_wc wc;

		add.wr.wr_id = id;
		add.sge[0] = piece(near, id * 8, 8);
		REQUIRE(post_works(near, near->qp, &add, 1) == 0);
		REQUIRE(next_succeeds(near->send_cq, &wc) && wc.wr_id < TOTAL);
		completions_of[wc.wr_id]++;
	}
	return NULL;
}

TEST(threads_share_one_qp_and_one_cq)
{
	const uint64_t *results = (uint64_t *)near->memory, total = TOTAL;
	bool seen[TOTAL] = { false };

	connect_pair(IBV_QPT_RC);
	memset(far->memory, 0, sizeof(total));
	model = work_of(near, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8);
	run_threads(add_on_the_shared_qp);
	for (size_t id = 0; id < TOTAL; id++) {
		assert_int_equal(completions_of[id], 1);
		assert_in_range(results[id], 0, TOTAL - 1);
		assert_false(seen[results[id]]);
		seen[results[id]] = true;
	}
	note_any_change(near, 0, TOTAL * sizeof(total));
	memcpy(far->expected, &total, sizeof(total));
}

/* Makes every kind of object, sends through them to itself, and destroys them. */
static void *use_objects_once(size_t offset, size_t length)
{
	uint8_t *source = near->memory + offset, *sink = source + SHARE / 2;
	struct ibv_comp_channel *channel = ibv_create_comp_channel(near->context);
	struct ibv_cq *cq = ibv_create_cq(near->context, 2, NULL, channel, 0), *notified;
	struct ibv_mr *mr = ibv_reg_mr(near->pd, source, SHARE, ALL_RIGHTS);
	struct ibv_mw *mw = ibv_alloc_mw(near->pd, IBV_MW_TYPE_2);
	struct ibv_ah *ah = ibv_create_ah(near->pd, &near->attr.ah_attr);
	struct ibv_srq *srq =
		ibv_create_srq(near->pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } });
	struct ibv_qp_init_attr init = { NULL, cq, cq, srq, { 1, 0, 1, 0, 0 }, IBV_QPT_RC, 1 };

	REQUIRE(channel && cq && mr && mw && ah && srq);

	struct ibv_qp *qp = ibv_create_qp(near->pd, &init);
	struct ibv_sge from = { (uintptr_t)source, length, mr->lkey };
	struct ibv_send_wr send = { .sg_list = &from, .num_sge = 1, .opcode = IBV_WR_SEND },
			   *refused;
	struct receive receive = { 0, 1, { { (uintptr_t)sink, length, mr->lkey } } };
	struct ibv_wc wc;
	void *unused;

	memset(sink, 0, length);
	REQUIRE(qp && connect_to_itself(near, qp) == 0);
	REQUIRE(ibv_req_notify_cq(cq, false) == 0);
	REQUIRE(post_receive_on(qp, receive) == 0 && ibv_post_send(qp, &send, &refused) == 0);
	REQUIRE(ibv_get_cq_event(channel, &notified, &unused) == 0 && notified == cq);
	ibv_ack_cq_events(cq, 1);
	REQUIRE(next_succeeds(cq, &wc) && next_succeeds(cq, &wc));
	REQUIRE(memcmp(source, sink, length) == 0);
	REQUIRE(!ibv_destroy_qp(qp) && !ibv_destroy_srq(srq) && !ibv_destroy_ah(ah));
	REQUIRE(!ibv_dealloc_mw(mw) && !ibv_dereg_mr(mr) && !ibv_destroy_cq(cq));
	REQUIRE(!ibv_destroy_comp_channel(channel));
	return NULL;
}

static void *use_objects(void *number)
{
	for (size_t round = 1; round <= ROUNDS / 5 && !faults; round++)
		use_objects_once((uintptr_t)number * SHARE, round * 997);
	return NULL;
}

TEST(threads_make_use_and_destroy_objects)
{
	near->attr.rq_psn = near->attr.sq_psn;
	run_threads(use_objects);
	note_any_change(near, 0, MEMORY_BYTES);
}

static void *open_and_close(void *number)
{
	(void)number;
	for (int round = 0; round < ROUNDS / 25; round++) {
		struct ibv_context *context = open_device();
		struct ibv_device_attr device;

		REQUIRE(context && ibv_query_device(context, &device) == 0);
		REQUIRE(ibv_close_device(context) == 0);
	}
	return NULL;
}

/* With the fixture's own context closed, so that the threads race to be first and last. */
TEST(threads_open_and_close_the_device)
{
	side_close(near);
	side_close(far);
	run_threads(open_and_close);
	side_open(near);
	side_open(far);
	connect_pair(IBV_QPT_RC);
	transfer(near, IBV_WR_SEND, 0, 8);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(threads_share_one_qp_and_one_cq),
		PAIR_TEST(threads_make_use_and_destroy_objects),
		PAIR_TEST(threads_open_and_close_the_device),
	};

	return run_pair_tests(tests, ARRAY_SIZE(tests),
			      EVERYWHERE | DIRECT_OR_RING | THROUGH_BOTH_APIS, argc, argv);
}
