/* When, and in what order, the courier delivers. A packet here is one letter. */
#include "testing.h"

#include <errno.h>
#include <string.h>

#include "tap/courier.h"

static struct timer_queue timers;
static struct courier courier;
static char arrived[16];

static void deliver(struct courier *from, void *packet)
{
	assert_ptr_equal(from, &courier);
	arrived[strlen(arrived)] = *(char *)packet;
}

static int set_up(void **state)
{
	(void)state;
	courier_init(&courier, &timers, 1, deliver);
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	courier_finish(&courier);
	return (int)timers.count;
}

static void post(char letter, uint64_t lane, struct fault_verdict verdict)
{
	assert_int_equal(courier_send(&courier, &letter, lane, &verdict, 0), 0);
}

static void expect_by(uint64_t now_ns, const char *letters)
{
	memset(arrived, 0, sizeof arrived);
	timer_queue_run(&timers, now_ns);
	assert_string_equal(arrived, letters);
}

static void packets_are_dropped_delayed_and_repeated(void **state)
{
	(void)state;
	post('a', 1, (struct fault_verdict){ .delay_ns = 10 });
	post('b', 1, (struct fault_verdict){ .copies = 2 });
	post('c', 1, (struct fault_verdict){ .drop = true });
	post('d', 1, (struct fault_verdict){ .copies = 1, .copy_delay_ns = 20 });
	expect_by(9, "bbbd");
	expect_by(19, "a");
	expect_by(20, "d");
}

static void a_reordered_packet_follows_the_next_of_its_lane(void **state)
{
	const struct fault_verdict reorder = { .reorder_ns = 100 };

	(void)state;
	post('a', 1, reorder);
	post('x', 2, (struct fault_verdict){ 0 });
	expect_by(0, "x");
	post('b', 1, reorder);
	post('c', 1, reorder);
	expect_by(99, "ba");
	expect_by(100, "c");
}

static void being_overtaken_does_not_shorten_a_delay(void **state)
{
	(void)state;
	post('a', 1, (struct fault_verdict){ .delay_ns = 10, .reorder_ns = 100 });
	post('b', 1, (struct fault_verdict){ 0 });
	expect_by(9, "b");
	expect_by(10, "a");
}

static void the_backlog_is_bounded(void **state)
{
	const struct fault_verdict late = { .delay_ns = 1 };

	(void)state;
	for (int i = 0; i < COURIER_MAX_PARCELS; i++)
		post('a', 1, late);
	assert_int_equal(courier_send(&courier, "a", 1, &late, 0), -ENOBUFS);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(packets_are_dropped_delayed_and_repeated),
		TEST(a_reordered_packet_follows_the_next_of_its_lane),
		TEST(being_overtaken_does_not_shorten_a_delay),
		TEST(the_backlog_is_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
