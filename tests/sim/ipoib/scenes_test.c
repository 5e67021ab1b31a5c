/* The IPoIB core, one behaviour at a time. The bytes on the wire are written out from the RFCs. */
#include <stdio.h>
#include <stdlib.h>

#include "sim/ipoib/world.h"
#include "testing.h"

enum { SMALL = 100 };

static struct world *world;
static struct host *a, *b, *c;

void violation(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vprint_error(format, arguments);
	va_end(arguments);
	fail();
	abort();
}

static int start(void **state)
{
	(void)state;
	world = world_create(1);
	a = &world->hosts[A], b = &world->hosts[B], c = &world->hosts[C];
	for (struct host *host = a; host <= c; host++) {
		stack_join(host, 0);
		host_change(host, IPOIB_STATE_CHANGED, true);
	}
	world_settle(world);
	return 0;
}

static int stop(void **state)
{
	(void)state;
	world_destroy(world);
	return 0;
}

static uint64_t counter(struct host *host, enum ipoib_counter which)
{
	return host_report(host)->counters[which];
}

static void resolve(struct host *host, int target)
{
	stack_arp(host, target);
	world_settle(world);
	assert_true(host->resolved[target]);
}

static bool answers(struct host *host, int target, size_t size)
{
	host->pongs[target] = 0;
	stack_ping(host, target, size);
	world_settle(world);
	return host->pongs[target];
}

#define GID_OF(n) 0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, n
#define ADDRESS_OF_A 0x80, 0x00, 0x01, 0x00, GID_OF(1)
#define ADDRESS_OF_C 0x00, 0x00, 0x03, 0x00, GID_OF(3)

static const uint8_t reply_of_c[] = { 0x08,	    0x06, 0,  0, 0, 32,
				      0x08,	    0x00, 20, 4, 0, 2,
				      ADDRESS_OF_C, 10,	  0,  0, 3, ADDRESS_OF_A,
				      10,	    0,	  0,  1 };
enum { SENDER_OFFSET = 12 };

static void arp_has_its_infiniband_form_on_the_wire(void **state)
{
	(void)state;
	resolve(a, C);
	assert_int_equal(world->sent_size, sizeof reply_of_c);
	assert_memory_equal(world->sent, reply_of_c, sizeof reply_of_c);
	assert_memory_equal(a->peer_macs[C], c->mac, MAC_SIZE);
}

static void discovery_has_its_infiniband_form_on_the_wire(void **state)
{
	static const uint8_t option[] = { 2, 3, 0, 0, ADDRESS_OF_A };

	(void)state;
	stack_solicit(b, A);
	world_settle(world);
	assert_int_equal(world->sent_size, IPOIB_HEADER_SIZE + IPV6_SIZE + 24 + sizeof option);
	assert_memory_equal(world->sent + world->sent_size - sizeof option, option, sizeof option);
	assert_memory_equal(b->peer_macs[A], a->mac, MAC_SIZE);
}

static void groups_and_greetings_are_as_specified(void **state)
{
	const struct gid ipv4 = gid_from_ipv4((uint8_t[]){ 239, 1, 2, 3 });
	const struct gid ipv6 = { { 0xff, 0x05, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14 } };
	const struct gid got[] = { ipoib_broadcast_mgid(0x7fff), ipoib_mgid(&ipv4, 2),
				   ipoib_mgid(&ipv6, 0x8002) };
	const struct gid wanted[] = {
		{ { 0xff, 0x12, 0x40, 0x1b, 0xff, 0xff, [12] = 0xff, 0xff, 0xff, 0xff } },
		{ { 0xff, 0x12, 0x40, 0x1b, 0x80, 0x02, [12] = 0x0f, 1, 2, 3 } },
		{ { 0xff, 0x12, 0x60, 0x1b, 0x80, 0x02, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14 } },
	};
	uint8_t greeting[IPOIB_GREETING_SIZE];

	(void)state;
	assert_memory_equal(got, wanted, sizeof wanted);
	ipoib_greeting_encode(greeting, &(struct ipoib_greeting){ 0x123456, IPOIB_MAX_MESSAGE });
	assert_memory_equal(greeting, ((uint8_t[]){ 0, 0x12, 0x34, 0x56, 0, 0, 0xff, 0xf4 }), 8);
}

static void both_sides_connect_at_once(void **state)
{
	(void)state;
	resolve(a, B);
	stack_ping(a, B, IPOIB_MAX_MTU);
	stack_ping(b, A, IPOIB_MAX_MTU);
	world_settle(world);
	assert_int_equal(a->pongs[B] + b->pongs[A], 2);
	assert_int_equal(a->requests + b->requests, 2);
	assert_int_equal(counter(a, IPOIB_SENT_CONNECTED), 2);
}

static void too_large_a_packet_is_answered(void **state)
{
	(void)state;
	resolve(a, C);
	assert_true(answers(a, C, SIM_DATAGRAM_MTU));
	assert_false(answers(a, C, SIM_DATAGRAM_MTU + 1));
	assert_int_equal(a->too_big_mtu, SIM_DATAGRAM_MTU);
	assert_int_equal(a->requests, 0);
}

static void a_neighbour_that_waits_holds_up_nobody(void **state)
{
	(void)state;
	resolve(a, B);
	resolve(a, C);
	world->cm_is_silent = true;
	for (int i = 0; i < 100; i++)
		assert_false(answers(a, B, SMALL));
	assert_int_equal(counter(a, IPOIB_DROPPED_WAITING_FULL), 100 - 64);
	assert_true(answers(a, C, SMALL));
	resolve(b, A);
}

static void a_queue_holds_the_bytes_of_two_largest_packets(void **state)
{
	(void)state;
	resolve(a, B);
	resolve(b, A);
	world->cm_is_silent = true;
	assert_false(answers(a, B, IPOIB_MAX_MTU));
	assert_false(answers(a, B, IPOIB_MAX_MTU - IPOIB_HEADER_SIZE - SMALL));
	assert_false(answers(a, B, SMALL + 1));
	assert_int_equal(counter(a, IPOIB_DROPPED_WAITING_FULL), 1);
	assert_false(answers(a, B, SMALL));
	assert_int_equal(counter(a, IPOIB_DROPPED_WAITING_FULL), 1);
	world->cm_is_silent = false;
	world_settle(world);
	assert_int_equal(a->pongs[B], 3);
	assert_true(answers(a, B, IPOIB_MAX_MTU));
}

static void a_lost_request_is_replaced_once_the_peer_is_heard(void **state)
{
	(void)state;
	resolve(a, B);
	world->cm_is_silent = true;
	assert_false(answers(a, B, SMALL));
	world_lose_cm_events(world);
	world->cm_is_silent = false;
	world_advance(world, 3 * NS_PER_S);
	assert_int_equal(a->requests, 1);
	stack_announce(b);
	world_settle(world);
	world_advance(world, NS_PER_S / 2);
	world_settle(world);
	assert_int_equal(a->pongs[B], 1);
}

static void a_late_request_does_not_end_the_connection_that_replaced_it(void **state)
{
	struct list late;

	(void)state;
	resolve(a, B);
	world->cm_is_silent = true;
	assert_false(answers(a, B, SMALL));
	list_init(&late);
	list_splice(&late, &world->events);
	world->cm_is_silent = false;
	stack_announce(b);
	world_settle(world);
	world_advance(world, NS_PER_S / 2);
	assert_true(answers(a, B, SMALL));

	list_splice(&world->events, &late);
	world_settle(world);
	assert_true(answers(a, B, SMALL));
	assert_int_equal(a->requests, 2);
	assert_int_equal(counter(a, IPOIB_ENDED_CONNECTIONS), 0);
}

static size_t live_objects(void)
{
	size_t count = 0;

	for (struct list *at = world->objects.alive.next; at != &world->objects.alive;
	     at = at->next)
		count++;
	return count;
}

/* Its DREQ is lost with the cable. */
static void a_connection_that_the_peer_has_given_up_ends_with_data_on_the_next(void **state)
{
	size_t objects = 0;

	(void)state;
	resolve(a, B);
	for (int flaps = 0; flaps < 3; flaps++) {
		host_change(a, IPOIB_STATE_CHANGED, false);
		world_lose_cm_events(world);
		host_change(a, IPOIB_STATE_CHANGED, true);
		world_settle(world);
		assert_true(answers(a, B, SMALL));
		if (flaps)
			assert_int_equal(live_objects(), objects);
		objects = live_objects();
	}
}

static void a_peer_that_restarts_is_found_again(void **state)
{
	(void)state;
	resolve(a, B);
	assert_true(answers(a, B, SMALL));
	host_restart(b);
	assert_false(answers(a, B, SMALL));
	stack_announce(b);
	resolve(b, A);
	assert_true(answers(a, B, SMALL));
}

static void a_peer_with_a_new_lid_is_found_again(void **state)
{
	(void)state;
	resolve(a, C);
	assert_true(answers(a, C, SMALL));
	host_change(c, IPOIB_ADDRESS_CHANGED, true);
	assert_false(answers(a, C, SMALL));
	stack_announce(c);
	world_settle(world);
	assert_true(answers(a, C, SMALL));
}

static void a_new_manager_gets_the_memberships_and_leaves_connections(void **state)
{
	(void)state;
	resolve(a, B);
	assert_true(answers(a, B, SMALL));
	world->sa_is_silent = true;
	a->joins = 0;
	host_change(a, IPOIB_MANAGER_CHANGED, true);
	assert_true(answers(a, B, SMALL));
	world->sa_is_silent = false;
	world_settle(world);
	assert_int_equal(a->joins, 2);
	assert_int_equal(a->requests, 1);
}

static void a_failed_broadcast_join_is_retried_ever_more_slowly(void **state)
{
	(void)state;
	world->trouble_percent = 100;
	host_change(a, IPOIB_MANAGER_CHANGED, true);
	assert_false(a->carrier);
	for (int ms = 0; ms < 60000; ms += 125)
		world_advance(world, 125 * NS_PER_MS);
	/* At 0, 1/8, 3/8, 7/8 ... 15 7/8 s, and then every 16 s. */
	assert_int_equal(counter(a, IPOIB_FAILED_JOINS), 10);
	world->trouble_percent = 0;
	world_advance(world, 16 * NS_PER_S);
	world_settle(world);
	assert_true(a->carrier);
}

static void a_sender_that_joins_becomes_a_member(void **state)
{
	(void)state;
	stack_multicast(a, 1);
	stack_multicast(b, 1);
	world_settle(world);
	assert_int_equal(a->group_packets, 0);
	stack_join(a, 1 << 1);
	world_settle(world);
	stack_multicast(a, 1);
	stack_multicast(b, 1);
	world_settle(world);
	assert_int_equal(a->group_packets, 1);
	assert_int_equal(host_memberships(a), 3);
	stack_join(a, 0);
	assert_int_equal(host_memberships(a), 2);
}

static void a_sender_leaves_a_group_that_it_no_longer_uses(void **state)
{
	(void)state;
	a->joins = 0;
	stack_multicast(a, 2);
	for (int i = 0; i < 2; i++) {
		stack_multicast(a, 1);
		world_settle(world);
		assert_int_equal(host_memberships(a), 4);
		world_advance(world, 30 * NS_PER_S);
	}
	assert_int_equal(host_memberships(a), 3);
	world_advance(world, 30 * NS_PER_S);
	assert_int_equal(host_memberships(a), 2);
	assert_int_equal(a->joins, 2);
	assert_int_equal(world->timers.count, 0);
}

static void tables_are_bounded(void **state)
{
	uint8_t arp[sizeof reply_of_c];

	(void)state;
	memcpy(arp, reply_of_c, sizeof arp);
	for (uint32_t i = 0; i < 2 * IPOIB_MAX_NEIGHBOURS; i++) {
		struct writer qpn = writer_over(arp + SENDER_OFFSET + 1, 3);

		write_be24(&qpn, 0x1000 + i);
		host_receive(a, &(struct ipoib_origin){ 0 }, arp, sizeof arp);
		stack_multicast(a, i);
	}
	assert_int_equal(host_report(a)->neighbour_count, IPOIB_MAX_NEIGHBOURS);
	assert_int_equal(host_report(a)->group_count, IPOIB_MAX_GROUPS);
	assert_int_equal(host_memberships(a), IPOIB_MAX_GROUPS);
	resolve(a, B);
	assert_true(answers(a, B, SMALL));
}

/* Each proper beginning is refused, and no change of one byte does harm. */
static void mangle(const uint8_t *sound, size_t size, bool from_wire)
{
	uint64_t malformed = counter(a, IPOIB_DROPPED_MALFORMED);

	for (size_t i = 0; i < size + size * 256; i++) {
		size_t length = MIN_OF(i, size);
		uint8_t *copy = malloc(length + !length);

		assert_non_null(copy);
		memcpy(copy, sound, length);
		if (i == size)
			assert_int_equal(counter(a, IPOIB_DROPPED_MALFORMED), malformed + size);
		if (i >= size)
			copy[(i - size) / 256] = (uint8_t)(i - size);
		if (from_wire)
			host_receive(a, &(struct ipoib_origin){ 0 }, copy, length);
		else
			host_transmit(a, copy, length);
		free(copy);
	}
}

static void mangle_what_b_has_sent(void)
{
	uint8_t message[128], frame[128];
	size_t message_size = world->sent_size, frame_size = world->delivered_size;

	memcpy(message, world->sent, message_size);
	memcpy(frame, world->delivered, frame_size);
	mangle(message, message_size, true);
	mangle(frame, frame_size, false);
}

static void malformed_arp_is_counted(void **state)
{
	(void)state;
	resolve(a, B);
	mangle_what_b_has_sent();
}

static void malformed_discovery_is_counted(void **state)
{
	(void)state;
	stack_solicit(a, B);
	world_settle(world);
	mangle_what_b_has_sent();
}

static void malformed_ip_is_counted(void **state)
{
	(void)state;
	resolve(a, B);
	assert_true(answers(a, B, IPV4_SIZE + 4));
	world->cm_is_silent = true;
	mangle_what_b_has_sent();
}

static void a_damaged_advertisement_gets_no_new_checksum(void **state)
{
	(void)state;
	stack_solicit(a, B);
	world_settle(world);
	world->sent[world->sent_size - 1] ^= 1;
	host_receive(a, &(struct ipoib_origin){ 0 }, world->sent, world->sent_size);
	assert_int_equal(counter(a, IPOIB_DROPPED_MALFORMED), 1);
}

#define SCENE(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE(arp_has_its_infiniband_form_on_the_wire),
		SCENE(discovery_has_its_infiniband_form_on_the_wire),
		SCENE(groups_and_greetings_are_as_specified),
		SCENE(both_sides_connect_at_once),
		SCENE(too_large_a_packet_is_answered),
		SCENE(a_neighbour_that_waits_holds_up_nobody),
		SCENE(a_queue_holds_the_bytes_of_two_largest_packets),
		SCENE(a_lost_request_is_replaced_once_the_peer_is_heard),
		SCENE(a_late_request_does_not_end_the_connection_that_replaced_it),
		SCENE(a_connection_that_the_peer_has_given_up_ends_with_data_on_the_next),
		SCENE(a_peer_that_restarts_is_found_again),
		SCENE(a_peer_with_a_new_lid_is_found_again),
		SCENE(a_new_manager_gets_the_memberships_and_leaves_connections),
		SCENE(a_failed_broadcast_join_is_retried_ever_more_slowly),
		SCENE(a_sender_that_joins_becomes_a_member),
		SCENE(a_sender_leaves_a_group_that_it_no_longer_uses),
		SCENE(tables_are_bounded),
		SCENE(malformed_arp_is_counted),
		SCENE(malformed_discovery_is_counted),
		SCENE(malformed_ip_is_counted),
		SCENE(a_damaged_advertisement_gets_no_new_checksum),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
