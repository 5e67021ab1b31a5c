/* Which node a run gets, and which node an address leads to. */
#include <endian.h>
#include <errno.h>

#include "daemon/slot_sockets.h"
#include "rig.h"

enum { SETTLED_MS = 500 };

static void assert_gids(const struct node *node, const char *const *expected, size_t count)
{
	assert_int_equal(node->id.device.gid_count, count + 1);
	for (size_t i = 0; i < count; i++)
		assert_address(&node->id.device.gids[i + 1].gid, expected[i]);
}

#define ASSERT_GIDS_FROM_1(node, ...)                                                              \
	assert_gids(node, (const char *[]){ __VA_ARGS__ },                                         \
		    ARRAY_SIZE(((const char *[]){ __VA_ARGS__ })))

static void assert_source(struct node *from, const char *destination, const char *source)
{
	assert_address(&from->id.device.gids[node_source_index(from, ip(destination))].gid, source);
}

static void gid_0_is_link_local_and_gid_1_is_ipv4(void **state)
{
	struct node *rich = RUN(.netns = 1, .netns_addresses = { "fd00::1", "10.0.0.1" }).node;
	uint64_t interface_id;

	(void)state;
	ASSERT_GIDS_FROM_1(rich, "10.0.0.1", "fd00::1", "127.0.0.1", "::1");
	ASSERT_GIDS_FROM_1(RUN(.netns = 2).node, "127.0.0.1", "::1");
	ASSERT_GIDS_FROM_1(RUN(.address = "10.9.9.9").node, "10.9.9.9", "127.0.0.1", "::1");
	ASSERT_GIDS_FROM_1(RUN(.address = "fd00::9").node, "127.0.0.1", "fd00::9", "::1");
	assert_memory_equal(rich->id.device.gids[0].gid.raw, "\xfe\x80\0\0\0\0\0\0", 8);
	memcpy(&interface_id, rich->id.device.gids[0].gid.raw + 8, sizeof interface_id);
	assert_int_equal(be64toh(interface_id), rich->id.device.guid);
}

static void each_namespace_has_one_default_node(void **state)
{
	struct node *first = RUN(.netns = 1).node, *second = RUN(.netns = 2).node;

	(void)state;
	assert_ptr_equal(RUN(.netns = 1).node, first);
	assert_ptr_equal(RUN(.netns = 2).node, second);
	assert_string_equal(first->id.name, "host");
	assert_string_equal(second->id.name, "host-2");
	assert_int_not_equal(first->id.device.guid, second->id.device.guid);
}

static void further_nodes_get_the_next_free_loopback_address(void **state)
{
	struct attempt b;

	(void)state;
	assert_address(&RUN(.node = "a").node->id.address, "127.0.0.1");
	b = RUN(.node = "b");
	assert_address(&b.node->id.address, "127.0.0.2");
	assert_int_equal(RUN(.node = "c", .address = "127.0.0.3").status, 0);
	assert_address(&RUN(.node = "d").node->id.address, "127.0.0.4");
	rig_leave(&b, SETTLED_MS);
	assert_address(&RUN(.node = "e").node->id.address, "127.0.0.2");
	assert_null(node_named("b"));
}

static void an_address_alone_picks_its_node(void **state)
{
	struct node *named = RUN(.node = "a", .address = "127.0.0.5").node;

	(void)state;
	assert_ptr_equal(RUN(.address = "127.0.0.5").node, named);
	assert_string_equal(RUN(.address = "127.0.0.6").node->id.name, "127.0.0.6");
}

static void contradictions_name_both_values(void **state)
{
	struct node *node = RUN(.node = "a", .address = "10.0.0.1", .name = "one").node;

	(void)state;
	assert_string_equal(RUN(.node = "a", .name = "two").error,
			    "--name two contradicts node a, which is in use with device one");
	assert_string_equal(
		RUN(.node = "a", .address = "10.0.0.2").error,
		"--address 10.0.0.2 contradicts node a, which is in use with address 10.0.0.1");
	assert_string_equal(RUN(.node = "b", .address = "10.0.0.1").error,
			    "node b cannot have address 10.0.0.1: node a is using it");
	assert_ptr_equal(RUN(.node = "a").node, node);
	assert_string_equal(node->id.device.name, "one");
}

static void an_unused_node_gives_way_once_it_has_settled(void **state)
{
	struct attempt old = RUN(.name = "old");

	(void)state;
	rig_leave(&old, 0);
	old.run->empty_since_ns = TIME_NEVER; /* so that it has only just been found empty */
	assert_int_equal(RUN(.name = "new").status, -EAGAIN);
	old.run->empty_since_ns -= SETTLED_MS * NS_PER_MS;
	assert_string_equal(RUN(.name = NULL).node->id.device.name, "nohca0");
}

static void an_unused_node_is_kept_if_nothing_changes(void **state)
{
	struct attempt first = RUN(.node = "a");
	uint32_t number = first.node->object.number;

	(void)state;
	rig_leave(&first, 0);
	assert_int_equal(RUN(.node = "a").node->object.number, number);
}

static void a_nested_run_shares_and_keeps_its_parents_node(void **state)
{
	struct attempt outer = RUN(.node = "a", .name = "one");
	struct attempt same = RUN(.parent = outer.run, .netns = 7);
	struct attempt other = RUN(.parent = outer.run, .node = "b");

	(void)state;
	assert_ptr_equal(same.node, outer.node);
	assert_ptr_equal(other.run->parent, outer.run);
	rig_leave(&same, SETTLED_MS);
	rig_leave(&outer, SETTLED_MS);
	assert_int_equal(RUN(.node = "a", .name = "two").status, -EINVAL);
	rig_leave(&other, SETTLED_MS);
	assert_int_equal(RUN(.node = "a", .name = "two").status, 0);
}

static void the_guid_follows_from_name_and_address(void **state)
{
	struct attempt first = RUN(.node = "a", .address = "10.0.0.1");
	uint64_t guid = first.node->id.device.guid;
	struct attempt moved, renamed;

	(void)state;
	rig_leave(&first, SETTLED_MS);
	moved = RUN(.node = "a", .address = "10.0.0.2");
	assert_int_not_equal(moved.node->id.device.guid, guid);
	renamed = RUN(.node = "b", .address = "10.0.0.1");
	assert_int_not_equal(renamed.node->id.device.guid, guid);
	rig_leave(&moved, SETTLED_MS);
	rig_leave(&renamed, SETTLED_MS);
	assert_int_equal(RUN(.node = "a", .address = "10.0.0.1", .name = "x").node->id.device.guid,
			 guid);
}

static void addresses_lead_to_their_owners(void **state)
{
	struct node *a = RUN(.netns = 1, .netns_addresses = { "10.0.0.1", "10.0.0.7" }).node;
	struct node *b = RUN(.netns = 2, .netns_addresses = { "10.0.0.2", "10.0.0.7" }).node;
	struct node *c = RUN(.netns = 1, .node = "c").node;

	(void)state;
	assert_ptr_equal(node_owning(b, ip("10.0.0.1")), a);
	assert_ptr_equal(node_owning(a, &b->id.device.gids[0].gid), b);
	assert_ptr_equal(node_owning(b, ip("127.0.0.2")), c);
	assert_null(node_owning(a, ip("10.0.0.3")));

	assert_ptr_equal(node_owning(c, ip("10.0.0.7")), a);
	assert_ptr_equal(node_owning(b, ip("10.0.0.7")), b);

	assert_ptr_equal(node_owning(c, ip("127.0.0.1")), c);
	assert_ptr_equal(node_owning(b, ip("127.0.0.99")), b);
	assert_ptr_equal(node_owning(b, ip("::1")), b);
}

static void a_given_address_beats_namespace_and_loopback(void **state)
{
	struct node *owner = RUN(.netns_addresses = { "10.0.0.1" }).node;
	struct node *given = RUN(.address = "10.0.0.1").node;
	struct node *loopback = RUN(.address = "127.0.0.1").node;

	(void)state;
	assert_ptr_equal(node_owning(owner, ip("10.0.0.1")), given);
	assert_ptr_equal(node_owning(owner, ip("127.0.0.1")), loopback);
}

static void the_source_leads_back(void **state)
{
	struct node *a = RUN(.netns = 1, .netns_addresses = { "10.0.0.1", "fd00::1" }).node;
	struct node *b = RUN(.netns = 1, .node = "b").node;
	struct node *bare = RUN(.netns = 2).node;

	(void)state;
	assert_non_null(RUN(.address = "fd00::2").node);
	assert_source(a, "127.0.0.1", "127.0.0.1");
	assert_source(a, "::1", "::1");
	assert_source(a, "10.0.0.1", "10.0.0.1");
	assert_source(a, "127.0.0.2", "10.0.0.1");
	assert_source(a, "fd00::2", "fd00::1");
	assert_source(a, "239.1.1.1", "10.0.0.1");
	assert_source(b, "10.0.0.1", "127.0.0.2");
	assert_source(b, "239.1.1.1", "127.0.0.2");
	assert_source(bare, "10.0.0.1", "127.0.0.1");
	assert_int_equal(node_return_index(a, b, 1), 1);
	assert_int_equal(node_return_index(bare, a, 1), 0);
}

static void a_slot_without_a_socket_has_no_group_to_join(void **state)
{
	static struct slot_sockets none;

	(void)state;
	assert_int_equal(slot_sockets_set_membership(&none, 1, ip("239.0.0.1"), true), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_slot_without_a_socket_has_no_group_to_join),
		RIG_TEST(gid_0_is_link_local_and_gid_1_is_ipv4),
		RIG_TEST(each_namespace_has_one_default_node),
		RIG_TEST(further_nodes_get_the_next_free_loopback_address),
		RIG_TEST(an_address_alone_picks_its_node),
		RIG_TEST(contradictions_name_both_values),
		RIG_TEST(an_unused_node_gives_way_once_it_has_settled),
		RIG_TEST(an_unused_node_is_kept_if_nothing_changes),
		RIG_TEST(a_nested_run_shares_and_keeps_its_parents_node),
		RIG_TEST(the_guid_follows_from_name_and_address),
		RIG_TEST(addresses_lead_to_their_owners),
		RIG_TEST(a_given_address_beats_namespace_and_loopback),
		RIG_TEST(the_source_leads_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
