/* Messages that are not what their structs say. Each case spoils one byte of a sane one. */
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "control/adapter_messages.h"
#include "control/cm_messages.h"
#include "control/connection.h"
#include "control/sanity.h"
#include "control/tap_messages.h"
#include "testing.h"

static void expect_spoilt(bool (*is_sane)(const struct control_message *),
			  struct control_message message, size_t offset, uint8_t byte)
{
	uint8_t *place = (uint8_t *)message.body + offset, before;

	memcpy(&before, place, 1);
	assert_true(is_sane(&message));
	*place = byte;
	assert_false(is_sane(&message));
	*place = before;
}

static void a_flag_is_0_or_1(void **state)
{
	struct core_link link = { .plugged = true };
	struct cm_command command = { 0 };
	struct tap_passage passage = { 0 };

	(void)state;
	expect_spoilt(request_is_sane, CONTROL_MESSAGE(CORE_LINK, &link, ),
		      offsetof(struct core_link, names_adapter), 2);
	expect_spoilt(request_is_sane, CONTROL_MESSAGE(CM_POST, &command, ),
		      offsetof(struct cm_command, send_only), 0x80);
	expect_spoilt(request_is_sane, CONTROL_MESSAGE(TAP_TRAIN, &passage, ),
		      offsetof(struct tap_passage, is_judged), 0xff);
}

static void an_attachment_has_possible_indexes(void **state)
{
	struct adapter_attached attached = {
		.slot = 1, .info = { .mtu_code = IBV_MTU_1024, .limits = device_limits_max }
	};
	const struct control_message reply =
		CONTROL_MESSAGE(ADAPTER_ATTACH, &attached, .fd_count = 1);

	(void)state;
	expect_spoilt(reply_is_sane, reply, offsetof(struct adapter_attached, slot) + 1, 2);
	expect_spoilt(reply_is_sane, reply, offsetof(struct adapter_attached, subnet_port), 0xff);
	expect_spoilt(reply_is_sane, reply, offsetof(struct adapter_attached, info.gid_count), 33);
	expect_spoilt(reply_is_sane, reply, offsetof(struct adapter_attached, info.mtu_code), 0);
	expect_spoilt(reply_is_sane, reply,
		      offsetof(struct adapter_attached, info.limits.max_sge) + 2, 1);
	/* The subnet's tables would have to come with it. */
	expect_spoilt(reply_is_sane, reply, offsetof(struct adapter_attached, info.kind),
		      DEVICE_IB);
}

static void a_count_agrees_with_the_size(void **state)
{
	struct adapter_found found;
	struct control_message reply = { .type = ADAPTER_FIND,
					 .status = 1,
					 .body = &found,
					 .size = offsetof(struct adapter_found, link_ids[1]) };
	struct cm_update update = { .wanted = { 1, { AF_INET } } };

	(void)state;
	assert_true(reply_is_sane(&reply));
	reply.status = 2;
	assert_false(reply_is_sane(&reply));
	expect_spoilt(reply_is_sane, CONTROL_MESSAGE(CM_CALL, &update, .status = -ENOTSOCK),
		      offsetof(struct cm_update, wanted.count), CONTROL_MAX_FDS + 1);
	/* The refusal of a daemon that had no room for the call's sockets. */
	assert_true(reply_is_sane(&(struct control_message){ .type = CM_CALL, .status = -ENFILE }));
}

static void what_is_not_sane_is_not_handed_on(void **state)
{
	const struct control_message refusal = {
		.type = ADAPTER_XRC_OPEN, .status = -EINVAL, .fds = { STDERR_FILENO }, .fd_count = 1
	};
	const struct control_message review = { .type = ADAPTER_REVIEW };
	struct control_message got = { 0 };
	int ends[2];

	(void)state;
	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	assert_int_equal(control_send(ends[1], &refusal, 0), 0);
	assert_int_equal(
		control_exchange(ends[0], &(struct control_message){ .type = refusal.type }, &got),
		-EPROTO);
	assert_int_equal(got.fd_count, 0);
	assert_int_equal(control_send(ends[1], &review, 0), 0);
	assert_int_equal(control_send(ends[1], &review, 0), 0);
	assert_int_equal(control_receive_notice(ends[0], SERVICE_ADAPTER, &got, 0), 0);
	assert_int_equal(control_receive_notice(ends[0], SERVICE_CM, &got, 0), -ECONNRESET);
	close(ends[0]);
	close(ends[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_flag_is_0_or_1),
		cmocka_unit_test(an_attachment_has_possible_indexes),
		cmocka_unit_test(a_count_agrees_with_the_size),
		cmocka_unit_test(what_is_not_sane_is_not_handed_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
