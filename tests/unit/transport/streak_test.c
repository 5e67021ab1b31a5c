/* When a stream of writes moves from direct placement to the link, and when it leaves again. */
#include "wire.h"

enum { LENGTH = 8, WRITES_TO_MOVE = 64, STEADY_WRITES = 32 };

#define SHORT_PAUSE_NS (100 * NS_PER_US)
#define LONG_PAUSE_NS (2 * NS_PER_MS)

static struct wire *wire;
static const struct link_ops *usual_ops;
static struct link_ops placing_ops;
static uint64_t send_takes_ns;
static unsigned placements;

static bool send_slowly(struct link *link, const struct address *to, const struct train *train,
			const struct span *payload)
{
	wire->now_ns += send_takes_ns;
	return usual_ops->send(link, to, train, payload);
}

static bool is_unread(struct link *link, uint32_t count)
{
	(void)link, (void)count;
	return wire->a.in_flight;
}

static void announce(struct link *link, const struct placement *placement)
{
	(void)link, (void)placement;
}

static bool place(struct link *link, const struct placement *placement, const struct span *local)
{
	(void)link;
	span_gather(local, (uint8_t *)(uintptr_t)placement->address);
	placements++;
	return true;
}

/* The program stays one completion behind, so it never waits for all that it has posted. */
static bool write_is_placed(void)
{
	unsigned before = placements;

	post_send(&wire->a, IBV_WR_RDMA_WRITE, 0, 0, LENGTH);
	wire_run(wire);
	if (wire->a.cq->count > 1)
		expect_completion(&wire->a, IBV_WC_SUCCESS);
	return placements != before;
}

static void write_by_link(unsigned count)
{
	while (count--)
		assert_false(write_is_placed());
}

static void place_until_it_moves(void)
{
	for (int i = 0; i < WRITES_TO_MOVE; i++)
		assert_true(write_is_placed());
	write_by_link(1);
}

static int start_stream(void **state)
{
	(void)state;
	wire = wire_create(1, 0);
	usual_ops = wire->a.link.ops;
	placing_ops = *usual_ops;
	placing_ops.send = send_slowly;
	placing_ops.is_unread = is_unread;
	placing_ops.announce = announce;
	placing_ops.place = place;
	wire->a.link.ops = &placing_ops;
	wire->a.link.peer_tables = wire->b.hca.tables;
	wire->a.link.may_place = true;
	send_takes_ns = 0;

	place_until_it_moves();
	return 0;
}

static int end_stream(void **state)
{
	(void)state;
	wire_destroy(wire);
	return 0;
}

static void a_pause_ends_a_young_stream(void **state)
{
	(void)state;
	write_by_link(STEADY_WRITES - 2);
	wire->now_ns += SHORT_PAUSE_NS;
	place_until_it_moves();
}

static void a_steady_stream_outlasts_short_pauses(void **state)
{
	(void)state;
	for (int i = 0; i < 3; i++) {
		write_by_link(STEADY_WRITES - 1);
		wire->now_ns += SHORT_PAUSE_NS;
		write_by_link(1);
	}
}

static void a_second_pause_soon_after_ends_it(void **state)
{
	(void)state;
	write_by_link(10 * STEADY_WRITES);
	wire->now_ns += SHORT_PAUSE_NS;
	write_by_link(1);
	wire->now_ns += SHORT_PAUSE_NS;
	place_until_it_moves();
}

static void a_long_pause_ends_it(void **state)
{
	(void)state;
	write_by_link(STEADY_WRITES);
	wire->now_ns += LONG_PAUSE_NS;
	place_until_it_moves();
}

static void the_time_that_sending_takes_is_no_pause(void **state)
{
	(void)state;
	send_takes_ns = SHORT_PAUSE_NS;
	write_by_link(STEADY_WRITES);
}

static void waiting_for_the_last_completion_ends_it(void **state)
{
	(void)state;
	write_by_link(STEADY_WRITES);
	expect_completion(&wire->a, IBV_WC_SUCCESS);
	assert_true(write_is_placed());
}

#define STREAM_TEST(test) cmocka_unit_test_setup_teardown(test, start_stream, end_stream)

int main(void)
{
	const struct CMUnitTest tests[] = {
		STREAM_TEST(a_pause_ends_a_young_stream),
		STREAM_TEST(a_steady_stream_outlasts_short_pauses),
		STREAM_TEST(a_second_pause_soon_after_ends_it),
		STREAM_TEST(a_long_pause_ends_it),
		STREAM_TEST(the_time_that_sending_takes_is_no_pause),
		STREAM_TEST(waiting_for_the_last_completion_ends_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
