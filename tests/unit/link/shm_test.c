/* A shared-memory port that is its own peer, so that a test can do what a broken peer might. */
#include <stdlib.h>
#include <unistd.h>

#include "base/os.h"
#include "base/shared_memory.h"
#include "link/shm_peer.h"
#include "testing.h"
#include "transport/address.h"
#include "transport/overflow.h"

static struct shm_port port;
static struct hca hca;
static struct shm_peer *peer;
static struct timer_queue timers;

static void start_timer(struct hca *owner, struct timer *timer, uint64_t delay_ns)
{
	(void)owner;
	timer_start(&timers, timer, delay_ns);
}

static int set_up(void **state)
{
	static const struct hca_host host = { .start_timer = start_timer };
	struct shm_access access;
	int rings = shared_memory_create("rings", sizeof(struct ring_pair));

	(void)state;
	timers = (struct timer_queue){ 0 };
	assert_int_equal(shm_port_open(&port, &hca, &access), 0);
	assert_int_equal(
		hca_init(&hca, &host, &port.segment->tables, &(struct device_info){ 0 }, 1, 1, 1),
		0);
	shm_port_come_alive(&port);
	access.doorbell = -1;
	assert_int_equal(shm_add_peer(&port, 1, rings, 0, true, &access), 0);
	peer = shm_peer_of(shm_find_link(&port, 1));
	os_close(rings);
	os_close(access.segment);
	os_close(access.bell);
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	shm_mark_gone(&port, 1);
	shm_reap(&port);
	hca_finish(&hca);
	shm_port_close(&port);
	return 0;
}

/* For a QP that does not exist, so that each arrival is counted. */
static bool send_bytes(uint32_t length, uint8_t value)
{
	static uint8_t bytes[RING_MAX_PAYLOAD];
	struct train train = { .op = TRAIN_WRITE, .mtu = IBV_MTU_4096, .length = length };
	struct span payload = { 1, { { memset(bytes, value, length), length } } };

	return peer->link.ops->send(&peer->link, NULL, &train, &payload);
}

static void an_unread_payload_is_never_overwritten(void **state)
{
	struct rng rng = { 1 };

	(void)state;
	for (int round = 0; round < 300; round++) {
		uint32_t most = RING_MAX_PAYLOAD >> rng_below(&rng, 8);

		while (send_bytes(1 + rng_below(&rng, most), (uint8_t)peer->link.sent))
			;
		for (uint32_t i = peer->taken; i != peer->link.sent; i++) {
			const struct slot *slot = &peer->in->slots[i % RING_SLOTS];

			assert_int_equal(peer->in->data[slot->payload], (uint8_t)i);
			assert_int_equal(peer->in->data[slot->payload + slot->train.length - 1],
					 (uint8_t)i);
		}
		assert_true(shm_progress(&port));
	}
	assert_int_equal(hca_counters(&hca)->dropped_unknown_qp, peer->taken);
}

static void a_payload_outside_the_ring_is_counted_and_skipped(void **state)
{
	static const uint32_t offsets[] = { RING_DATA_SIZE - 99, RING_DATA_SIZE, UINT32_MAX - 50,
					    PAYLOAD_IN_SLOT };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
		assert_true(send_bytes(100, 0));
		peer->out->slots[i].payload = offsets[i];
	}
	assert_true(send_bytes(100, 0));
	shm_progress(&port);
	assert_int_equal(hca_counters(&hca)->dropped_malformed, ARRAY_SIZE(offsets));
	assert_int_equal(hca_counters(&hca)->dropped_unknown_qp, 1);
}

static void a_reader_is_not_believed_to_be_ahead_and_in_time_has_stalled(void **state)
{
	(void)state;
	while (send_bytes(0, 0))
		;
	assert_int_equal(peer->link.sent, RING_SLOTS);
	peer->out->taken = RING_SLOTS + 1;
	assert_false(send_bytes(0, 0));
	assert_false(peer->link.stalled);
	timer_queue_run(&timers, TIME_NEVER);
	assert_true(peer->link.stalled);

	shm_progress(&port);
	assert_true(send_bytes(0, 0));
	assert_false(peer->link.stalled);
}

enum { DATAGRAM_BYTES = 4096 };

static bool send_datagram(uint32_t number)
{
	static uint32_t words[DATAGRAM_BYTES / sizeof number];
	struct train train = {
		.op = TRAIN_SEND, .service = IBV_QPT_UD, .mtu = IBV_MTU_4096, .length = sizeof words
	};

	words[0] = number;
	return overflow_send(&peer->link, &(struct address){ 0 }, &train,
			     &(struct span){ 1, { { words, sizeof words } } });
}

/* Gives how many were taken before one was lost. */
static uint32_t send_datagrams_from(uint32_t first)
{
	uint32_t next = first;

	while (send_datagram(next))
		next++;
	return next - first;
}

static void expect_datagram(uint32_t number)
{
	const struct slot *slot = &peer->in->slots[peer->taken % RING_SLOTS];

	assert_int_equal(slot->stamp, peer->taken + 1);
	assert_memory_equal(peer->in->data + slot->payload, &number, sizeof number);
	peer->in->taken = ++peer->taken;
}

static void a_slow_reader_gets_the_datagrams_that_were_kept_in_order(void **state)
{
	uint32_t sent = send_datagrams_from(0), taken = 0;

	(void)state;
	assert_in_range(sent * DATAGRAM_BYTES, OVERFLOW_BYTES, OVERFLOW_BYTES + RING_DATA_SIZE);
	while (taken < 1000) {
		expect_datagram(taken++);
		assert_int_equal(send_datagrams_from(sent++), 1);
	}
	while (peer->link.overflow_bytes) {
		assert_false(shm_can_resume(&port));
		expect_datagram(taken++);
		assert_true(shm_can_resume(&port));
		link_resume(&peer->link);
	}
	while (taken < sent)
		expect_datagram(taken++);
	assert_false(shm_has_arrivals(&port));
}

static void nothing_is_kept_for_a_reader_that_has_stalled(void **state)
{
	uint32_t sent = send_datagrams_from(0);

	(void)state;
	timer_queue_run(&timers, TIME_NEVER);
	assert_int_equal(hca_counters(&hca)->dropped_undeliverable, sent - peer->link.sent);
	assert_false(send_datagram(sent));
	expect_datagram(0);
	assert_true(send_datagrams_from(sent) > OVERFLOW_BYTES / 2 / DATAGRAM_BYTES);
}

static void a_placement_that_is_revoked_before_its_call_writes_nothing(void **state)
{
	char source[] = "new", target[] = "old";
	struct span local = { 1, { { source, sizeof source } } };
	struct placement placement = { true, true, 5, 7, (uintptr_t)target, sizeof target };

	(void)state;
	if (!peer->link.may_place)
		skip();
	shm_announce(&peer->link, &placement);
	/* With no life left in the initiator, revoking does not wait for it. */
	uint32_t life = atomic_exchange(&port.segment->life, 0);

	shm_revoke(&port, placement.rkey, 0);
	port.segment->life = life;
	assert_false(shm_place(&peer->link, &placement, &local));
	assert_string_equal(target, "old");

	shm_announce(&peer->link, &placement);
	shm_revoke(&port, placement.rkey + 1, 0);
	assert_true(shm_place(&peer->link, &placement, &local));
	assert_string_equal(target, "new");
}

/* Waiting out the patience for each of them would take far longer than the alarm. */
static void a_notice_from_no_thread_is_not_waited_for(void **state)
{
	(void)state;
	alarm(120);
	peer->in->placement.turn = 1;
	for (int i = 0; i < 50; i++) {
		peer->in->placement.thread = i % 2 ? 0 : INT32_MAX;
		peer->in->placement.remote[0].iov_base = &port;
		shm_revoke(&port, 7, 0);
		assert_null(peer->in->placement.remote[0].iov_base);
	}
	alarm(0);
}

int main(void)
{
#define ON_A_PORT(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		ON_A_PORT(an_unread_payload_is_never_overwritten),
		ON_A_PORT(a_payload_outside_the_ring_is_counted_and_skipped),
		ON_A_PORT(a_reader_is_not_believed_to_be_ahead_and_in_time_has_stalled),
		ON_A_PORT(a_slow_reader_gets_the_datagrams_that_were_kept_in_order),
		ON_A_PORT(nothing_is_kept_for_a_reader_that_has_stalled),
		ON_A_PORT(a_placement_that_is_revoked_before_its_call_writes_nothing),
		ON_A_PORT(a_notice_from_no_thread_is_not_waited_for),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
