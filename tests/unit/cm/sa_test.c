/* The SA client, on virtual time, with the test in the manager's place. */
#include "testing.h"

#include <errno.h>
#include <stdlib.h>

#include "cm/sa_client.h"

enum { MAX_SENT = 32, AGENT = 77, NO_NEWS = 1, MLID = 0xc007, QKEY = 0x1234, TRIES = 4 };

static struct gid mgid;

static struct {
	uint64_t now_ns;
	struct timer_queue timers;
	struct object_registry registry;
	struct port_table port;
	struct device_info info;
	struct cm_node *node;
	struct cm_adapter *adapter;
	uint8_t sent[MAX_SENT][MAD_SIZE];
	unsigned sent_count, read_count;
	int blocks;
} rig;

/* One user of the client. */
struct user {
	struct sa_query *query;
	struct sa_member *member;
	int status;
	uint16_t lid;
	struct user *leaves; /* whom it makes leave when it is called back */
};

static uint64_t now_ns(void *context)
{
	(void)context;
	return rig.now_ns;
}

static void send_to_sa(void *context, struct cm_adapter *adapter, const uint8_t mad[MAD_SIZE],
		       uint64_t owner, uint64_t wait_ns)
{
	(void)context, (void)adapter, (void)owner, (void)wait_ns;
	assert_in_range(rig.sent_count, 0, MAX_SENT - 1);
	memcpy(rig.sent[rig.sent_count++], mad, MAD_SIZE);
}

static void *allocate(const struct cm_memory *memory, size_t size)
{
	(void)memory;
	rig.blocks++;
	return calloc(1, size);
}

static void release(const struct cm_memory *memory, void *block)
{
	(void)memory;
	rig.blocks--;
	free(block);
}

static int set_up(void **state)
{
	static const struct cm_host host = { .now_ns = now_ns, .send_to_sa = send_to_sa };
	static const struct cm_memory memory = { allocate, release };

	(void)state;
	memset(&rig, 0, sizeof rig);
	object_registry_init(&rig.registry);
	rig.info.kind = DEVICE_IB;
	mgid = (struct gid){ { 0xff, 0x12, [15] = 9 } };
	rig.port.guid = 5;
	rig.port.state = PORT_ACTIVE;
	assert_int_equal(cm_node_create(&(struct cm_config){ .host = &host,
							     .memory = &memory,
							     .timers = &rig.timers,
							     .registry = &rig.registry },
					&rig.node),
			 0);
	assert_int_equal(cm_adapter_create(rig.node, &rig.info, &rig.adapter), 0);
	cm_adapter_set_port(rig.adapter, &rig.port, AGENT);
	return 0;
}

static void pass_ms(unsigned ms)
{
	timer_queue_run(&rig.timers, rig.now_ns);
	while (ms--)
		timer_queue_run(&rig.timers, rig.now_ns += NS_PER_MS);
}

static void expect_silence(void)
{
	pass_ms(0);
	assert_int_equal(rig.sent_count, rig.read_count);
}

static int tear_down(void **state)
{
	(void)state;
	expect_silence();
	cm_node_destroy(rig.node);
	assert_int_equal(rig.timers.count, 0);
	assert_int_equal(rig.blocks, 0);
	return 0;
}

static const uint8_t *expect_request(enum mad_method method)
{
	pass_ms(0);
	assert_true(rig.read_count < rig.sent_count);

	const uint8_t *mad = rig.sent[rig.read_count++];

	assert_int_equal(mad_header_decode(mad).method, method);
	assert_int_equal(mad_header_decode(mad).tid >> 32, AGENT);
	return mad;
}

static const uint8_t *expect_membership(enum mad_method method, uint8_t join_state)
{
	const uint8_t *mad = expect_request(method);
	struct member_record record = member_record_decode(mad + SA_DATA_OFFSET);
	struct gid own = port_gid(&rig.port);

	assert_int_equal(record.join_state, join_state);
	assert_true(gid_equal(&record.port_gid, &own));
	return mad;
}

/* Gives a path `lid`, and a group MLID and `mgid`. */
static void answer(const uint8_t *request, uint16_t status, uint16_t lid)
{
	struct mad_header header = mad_header_decode(request);
	struct member_record group = member_record_decode(request + SA_DATA_OFFSET);
	uint8_t mad[MAD_SIZE] = { 0 };

	header.method = mad_response_method(header.method);
	header.status = status;
	mad_header_encode(&header, mad);
	group.mgid = mgid;
	group.mlid = MLID;
	if (header.attribute == SA_PATH_RECORD)
		path_record_encode(&(struct path_record){ .dlid = lid }, mad + SA_DATA_OFFSET);
	else
		member_record_encode(&group, mad + SA_DATA_OFFSET);
	cm_adapter_receive_from_sa(rig.adapter, mad);
	pass_ms(0);
}

static void on_path(void *context, int status, const struct path_record *path)
{
	struct user *user = context;

	assert_int_equal(user->status, NO_NEWS);
	user->status = status;
	user->lid = path ? path->dlid : 0;
}

static void on_group(void *context, int status, const struct member_record *group)
{
	struct user *user = context;

	user->status = status;
	user->lid = group ? group->mlid : 0;
	if (user->leaves)
		sa_leave(user->leaves->member);
}

static void query(struct user *user)
{
	const struct sa_path_question question = { .timeout_ns = 2 * NS_PER_S,
						   .answer = on_path,
						   .context = user };

	*user = (struct user){ .status = NO_NEWS };
	assert_int_equal(sa_query_path(rig.adapter, &question, &user->query), 0);
}

static void join_with(struct user *user, struct member_record wanted)
{
	const struct sa_join request = { wanted, MEMBER_QKEY, 0, on_group, user };

	*user = (struct user){ .status = NO_NEWS };
	assert_int_equal(sa_join(rig.adapter, &request, &user->member), 0);
	assert_int_equal(user->status, NO_NEWS);
}

static void join(struct user *user, uint8_t join_state)
{
	join_with(user,
		  (struct member_record){ .mgid = mgid, .qkey = QKEY, .join_state = join_state });
}

static void join_first(struct user *user)
{
	join(user, JOIN_FULL);
	answer(expect_membership(MAD_METHOD_SET, JOIN_FULL), 0, 0);
	assert_int_equal(user->lid, MLID);
}

static void leave_last(struct user *user, uint8_t join_state)
{
	sa_leave(user->member);
	answer(expect_membership(MAD_METHOD_DELETE, join_state), 0, 0);
}

#define TEST(name) static void name(void **state __attribute__((unused)))

TEST(a_query_is_repeated_until_its_time_is_up)
{
	struct user user;

	query(&user);
	pass_ms(1999);
	assert_int_equal(user.status, NO_NEWS);
	for (int i = 0; i < TRIES; i++)
		assert_memory_equal(expect_request(MAD_METHOD_GET), rig.sent[0], MAD_SIZE);
	pass_ms(1);
	assert_int_equal(user.status, -ETIMEDOUT);
}

TEST(a_late_or_cancelled_answer_is_not_taken_for_a_newer_query)
{
	struct user expired, cancelled, newer;

	query(&expired);
	pass_ms(2000);
	rig.read_count = TRIES;
	query(&cancelled);

	const uint8_t *second = expect_request(MAD_METHOD_GET);

	sa_cancel(cancelled.query);
	query(&newer);

	const uint8_t *third = expect_request(MAD_METHOD_GET);

	answer(rig.sent[0], 0, 1);
	answer(second, SA_STATUS_NO_RECORDS, 2);
	assert_int_equal(cancelled.status, NO_NEWS);
	assert_int_equal(newer.status, NO_NEWS);
	answer(third, 0, 3);
	answer(third, 0, 4);
	assert_int_equal(newer.lid, 3);
}

TEST(a_busy_manager_is_asked_again_and_a_refusal_is_final)
{
	struct user user;

	query(&user);
	answer(expect_request(MAD_METHOD_GET), MAD_STATUS_BUSY, 0);
	pass_ms(500);
	answer(expect_request(MAD_METHOD_GET), SA_STATUS_NO_RECORDS, 0);
	assert_int_equal(user.status, -EINVAL);
}

TEST(a_new_manager_is_asked_at_once)
{
	struct user user;

	query(&user);
	expect_request(MAD_METHOD_GET);
	cm_adapter_port_changed(rig.adapter, 1 << PORT_EVENT_SM_CHANGE);
	answer(expect_request(MAD_METHOD_GET), 0, 7);
	assert_int_equal(user.lid, 7);
}

TEST(members_share_one_join_and_the_last_one_leaves)
{
	struct user first, second, third;

	join(&first, JOIN_FULL);
	join(&second, JOIN_FULL);
	answer(expect_membership(MAD_METHOD_SET, JOIN_FULL), 0, 0);
	join(&third, JOIN_FULL);
	expect_silence();
	assert_true(first.lid == MLID && second.lid == MLID && third.lid == MLID);
	sa_leave(first.member);
	sa_leave(third.member);
	expect_silence();
	leave_last(&second, JOIN_FULL);
}

TEST(each_join_state_is_joined_and_left_by_itself)
{
	struct user full, sender;

	join_first(&full);
	join(&sender, JOIN_SEND_ONLY_FULL);
	answer(expect_membership(MAD_METHOD_SET, JOIN_SEND_ONLY_FULL), 0, 0);
	leave_last(&full, JOIN_FULL);
	leave_last(&sender, JOIN_SEND_ONLY_FULL);
}

TEST(a_member_that_wants_another_q_key_is_refused)
{
	struct user first, second;

	join_first(&first);
	join_with(&second, (struct member_record){ .mgid = mgid, .join_state = JOIN_FULL });
	expect_silence();
	assert_int_equal(second.status, -EINVAL);
	leave_last(&first, JOIN_FULL);
}

TEST(a_leave_waits_for_its_join_and_a_new_join_for_the_leave)
{
	struct user gone, newer;

	join(&gone, JOIN_FULL);

	const uint8_t *set = expect_membership(MAD_METHOD_SET, JOIN_FULL);

	sa_leave(gone.member);
	expect_silence();
	answer(set, 0, 0);

	const uint8_t *delete = expect_membership(MAD_METHOD_DELETE, JOIN_FULL);

	join(&newer, JOIN_FULL);
	answer(set, 0, 0);
	expect_silence();
	assert_true(gone.status == NO_NEWS && newer.status == NO_NEWS);
	answer(delete, 0, 0);
	answer(expect_membership(MAD_METHOD_SET, JOIN_FULL), 0, 0);
	assert_int_equal(newer.lid, MLID);
	leave_last(&newer, JOIN_FULL);
}

TEST(a_join_whose_answers_were_lost_is_left)
{
	struct user user;

	join(&user, JOIN_FULL);
	pass_ms(4000);
	assert_int_equal(user.status, -ETIMEDOUT);
	rig.read_count = TRIES;
	answer(expect_membership(MAD_METHOD_DELETE, JOIN_FULL), 0, 0);
}

TEST(a_refusal_fails_only_the_member_that_asked)
{
	struct user first, second;

	join(&first, JOIN_FULL);
	join(&second, JOIN_FULL);
	answer(expect_membership(MAD_METHOD_SET, JOIN_FULL), SA_STATUS_INVALID, 0);
	answer(expect_membership(MAD_METHOD_SET, JOIN_FULL), 0, 0);
	assert_true(first.status == -EINVAL && second.status == 0);
	leave_last(&second, JOIN_FULL);
}

TEST(registering_again_ends_memberships_and_restarts_joins)
{
	struct user joined, joining;

	join_first(&joined);
	join(&joining, JOIN_SEND_ONLY);

	const uint8_t *before = expect_membership(MAD_METHOD_SET, JOIN_SEND_ONLY);

	cm_adapter_port_changed(rig.adapter, 1 << PORT_EVENT_REREGISTER);
	answer(before, 0, 0);
	assert_true(joined.status == -ENETRESET && joining.status == NO_NEWS);
	answer(expect_membership(MAD_METHOD_SET, JOIN_SEND_ONLY), 0, 0);
	assert_int_equal(joining.status, 0);
	leave_last(&joining, JOIN_SEND_ONLY);
}

static void set_state(enum port_state state)
{
	rig.port.state = state;
	cm_adapter_port_changed(rig.adapter,
				1 << (state == PORT_ACTIVE ? PORT_EVENT_ACTIVE : PORT_EVENT_ERROR));
}

static const uint8_t *expect_inquiry_after_a_flap(uint8_t join_state)
{
	set_state(PORT_DOWN);
	pass_ms(10000);
	set_state(PORT_ACTIVE);
	pass_ms(999);
	expect_silence();
	pass_ms(1);
	return expect_membership(MAD_METHOD_GET, join_state);
}

TEST(a_lost_membership_is_left_only_if_the_sa_still_has_it)
{
	struct user user;
	int blocks = rig.blocks;

	join_first(&user);
	answer(expect_inquiry_after_a_flap(JOIN_FULL), SA_STATUS_NO_RECORDS, 0);
	assert_int_equal(user.status, -ENETRESET);
	assert_int_equal(rig.blocks, blocks);

	join_first(&user);
	answer(expect_inquiry_after_a_flap(JOIN_FULL), 0, 0);
	answer(expect_membership(MAD_METHOD_DELETE, JOIN_FULL), 0, 0);
	assert_int_equal(rig.blocks, blocks);
}

TEST(a_leave_that_a_flap_has_cut_short_is_made_up_for)
{
	struct user user;

	join_first(&user);
	sa_leave(user.member);
	expect_membership(MAD_METHOD_DELETE, JOIN_FULL);
	answer(expect_inquiry_after_a_flap(JOIN_FULL), 0, 0);
	answer(expect_membership(MAD_METHOD_DELETE, JOIN_FULL), 0, 0);
}

TEST(a_new_join_neither_waits_for_that_question_nor_is_left_by_its_answer)
{
	struct user user;

	join_first(&user);

	const uint8_t *inquiry = expect_inquiry_after_a_flap(JOIN_FULL);

	join_first(&user);
	answer(inquiry, 0, 0);
	pass_ms(10000);
	expect_silence();
	leave_last(&user, JOIN_FULL);
}

TEST(a_name_that_the_sa_gives_again_is_not_left_for_its_first_group)
{
	const struct member_record any = { .join_state = JOIN_FULL };
	struct user user;

	mgid = (struct gid){ { 0xff, 0x12, 0xa0, 0x1b, [15] = 9 } };
	for (int i = 0; i < 2; i++) {
		cm_adapter_port_changed(rig.adapter, 1 << PORT_EVENT_REREGISTER);
		expect_silence();
		join_with(&user, any);
		answer(expect_membership(MAD_METHOD_SET, JOIN_FULL), 0, 0);
	}
	pass_ms(10000);
	expect_silence();
	leave_last(&user, JOIN_FULL);
}

static const uint8_t *ask_for_a_name(struct user *user)
{
	join_with(user, (struct member_record){ .join_state = JOIN_FULL });
	return expect_membership(MAD_METHOD_SET, JOIN_FULL);
}

static void let_the_sa_pick(uint8_t number)
{
	mgid = (struct gid){ { 0xff, 0x12, 0xa0, 0x1b, [15] = number } };
}

static void expect_leave_of(uint8_t number)
{
	const uint8_t *delete = expect_membership(MAD_METHOD_DELETE, JOIN_FULL);

	assert_int_equal(member_record_decode(delete + SA_DATA_OFFSET).mgid.raw[15], number);
	answer(delete, 0, 0);
}

TEST(a_group_that_the_sa_has_named_is_left_after_a_flap_that_it_missed)
{
	struct user user;

	let_the_sa_pick(1);
	answer(ask_for_a_name(&user), 0, 0);
	answer(expect_inquiry_after_a_flap(JOIN_FULL), 0, 0);
	expect_leave_of(1);
}

TEST(the_second_group_that_a_repeated_request_has_made_is_left)
{
	struct user user;
	const uint8_t *first = ask_for_a_name(&user);

	pass_ms(1000);
	let_the_sa_pick(1);
	answer(first, 0, 0);
	let_the_sa_pick(2);
	answer(expect_membership(MAD_METHOD_SET, JOIN_FULL), 0, 0);
	pass_ms(1000);
	answer(expect_membership(MAD_METHOD_GET, JOIN_FULL), 0, 0);
	expect_leave_of(2);
	sa_leave(user.member);
	expect_leave_of(1);
}

/* The SA has the name because of the new join, whose answer is overtaken. Or it has both. */
TEST(an_old_name_is_left_only_once_a_new_one_is_known_to_differ)
{
	struct user user;

	for (uint8_t second = 1; second <= 2; second++) {
		let_the_sa_pick(1);
		answer(ask_for_a_name(&user), 0, 0);

		const uint8_t *inquiry = expect_inquiry_after_a_flap(JOIN_FULL);
		const uint8_t *set = ask_for_a_name(&user);

		answer(inquiry, 0, 0);
		expect_silence();
		let_the_sa_pick(second);
		answer(set, 0, 0);
		if (second != 1)
			expect_leave_of(1);
		pass_ms(10000);
		expect_silence();
		sa_leave(user.member);
		expect_leave_of(second);
	}
}

TEST(a_late_copy_of_a_join_is_undone)
{
	struct user user;

	join_first(&user);
	answer(rig.sent[0], 0, 0);
	pass_ms(10000);
	leave_last(&user, JOIN_FULL);
	answer(rig.sent[0], 0, 0);
	pass_ms(1000);
	answer(expect_membership(MAD_METHOD_GET, JOIN_FULL), 0, 0);
	answer(expect_membership(MAD_METHOD_DELETE, JOIN_FULL), 0, 0);
}

TEST(a_late_copy_of_a_leave_ends_a_membership_only_if_the_sa_says_so)
{
	struct user user;

	join_first(&user);
	leave_last(&user, JOIN_FULL);
	join_first(&user);
	answer(rig.sent[1], 0, 0);
	pass_ms(1000);
	answer(expect_membership(MAD_METHOD_GET, JOIN_FULL), 0, 0);
	assert_int_equal(user.status, 0);
	answer(rig.sent[1], 0, 0);
	pass_ms(1000);
	answer(expect_membership(MAD_METHOD_GET, JOIN_FULL), SA_STATUS_NO_RECORDS, 0);
	assert_int_equal(user.status, -ENETRESET);
	pass_ms(10000);
}

TEST(a_membership_ends_with_its_partition)
{
	struct user user;

	rig.port.pkeys[1] = 0x8002;
	join_with(&user,
		  (struct member_record){ .mgid = mgid, .pkey = 0x8002, .join_state = JOIN_FULL });
	answer(expect_membership(MAD_METHOD_SET, JOIN_FULL), 0, 0);
	rig.port.pkeys[2] = 0x8003;
	cm_adapter_port_changed(rig.adapter, 1 << PORT_EVENT_PKEY_CHANGE);
	expect_silence();
	assert_int_equal(user.status, 0);
	rig.port.pkeys[1] = 0;
	cm_adapter_port_changed(rig.adapter, 1 << PORT_EVENT_PKEY_CHANGE);
	expect_silence();
	assert_int_equal(user.status, -ENETRESET);
}

TEST(a_callback_may_make_another_member_leave)
{
	struct user first, second;

	join(&first, JOIN_FULL);
	join(&second, JOIN_FULL);
	first.leaves = &second;
	answer(expect_membership(MAD_METHOD_SET, JOIN_FULL), 0, 0);
	assert_int_equal(second.status, NO_NEWS);
	leave_last(&first, JOIN_FULL);
}

TEST(a_group_that_the_sa_has_named_is_shared_and_left_by_that_name)
{
	struct user maker, other;

	join_with(&maker, (struct member_record){ .qkey = QKEY, .join_state = JOIN_FULL });
	answer(expect_membership(MAD_METHOD_SET, JOIN_FULL), 0, 0);
	join(&other, JOIN_FULL);
	expect_silence();
	sa_leave(maker.member);
	sa_leave(other.member);

	/* The node goes while this is unanswered. */
	struct member_record left =
		member_record_decode(expect_request(MAD_METHOD_DELETE) + SA_DATA_OFFSET);

	assert_true(gid_equal(&left.mgid, &mgid));
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(a_query_is_repeated_until_its_time_is_up),
		CASE(a_late_or_cancelled_answer_is_not_taken_for_a_newer_query),
		CASE(a_busy_manager_is_asked_again_and_a_refusal_is_final),
		CASE(a_new_manager_is_asked_at_once),
		CASE(members_share_one_join_and_the_last_one_leaves),
		CASE(each_join_state_is_joined_and_left_by_itself),
		CASE(a_member_that_wants_another_q_key_is_refused),
		CASE(a_leave_waits_for_its_join_and_a_new_join_for_the_leave),
		CASE(a_join_whose_answers_were_lost_is_left),
		CASE(a_refusal_fails_only_the_member_that_asked),
		CASE(registering_again_ends_memberships_and_restarts_joins),
		CASE(a_lost_membership_is_left_only_if_the_sa_still_has_it),
		CASE(a_leave_that_a_flap_has_cut_short_is_made_up_for),
		CASE(a_new_join_neither_waits_for_that_question_nor_is_left_by_its_answer),
		CASE(a_name_that_the_sa_gives_again_is_not_left_for_its_first_group),
		CASE(a_group_that_the_sa_has_named_is_left_after_a_flap_that_it_missed),
		CASE(the_second_group_that_a_repeated_request_has_made_is_left),
		CASE(an_old_name_is_left_only_once_a_new_one_is_known_to_differ),
		CASE(a_late_copy_of_a_join_is_undone),
		CASE(a_late_copy_of_a_leave_ends_a_membership_only_if_the_sa_says_so),
		CASE(a_membership_ends_with_its_partition),
		CASE(a_callback_may_make_another_member_leave),
		CASE(a_group_that_the_sa_has_named_is_shared_and_left_by_that_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
