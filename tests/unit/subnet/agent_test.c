/* The MAD layer: who gets what, repeats, and RMPP. */
#include <errno.h>
#include <stdlib.h>

#include "base/rng.h"
#include "rig.h"
#include "wire/rmpp.h"

enum { VENDOR_CLASS = 0x31, OUI = 0x02ca00, HEADERS = 40, SEGMENT = MAD_SIZE - HEADERS };

static struct user server_for(enum mad_method method)
{
	return (struct user){ .agent = { .qpn = MAD_QPN,
					 .mgmt_class = VENDOR_CLASS,
					 .class_version = 1,
					 .oui = OUI,
					 .methods = { MAD_METHOD_BIT(method) },
					 .uses_rmpp = true } };
}

static void write_headers(uint8_t *bytes, uint8_t method, uint64_t tid, struct rmpp_header rmpp)
{
	mad_header_encode(&(struct mad_header){ .base_version = MAD_BASE_VERSION,
						.mgmt_class = VENDOR_CLASS,
						.class_version = 1,
						.method = method,
						.tid = tid },
			  bytes);
	rmpp_header_encode(&rmpp, bytes + MAD_HEADER_SIZE);
	memcpy(bytes + RMPP_HEADER_END, (uint8_t[]){ 0, 0x02, 0xca, 0x00 }, 4);
}

/* Twice more, a second apart, if it is a request that `waits`. */
static int send_to(struct user *user, uint16_t lid, const uint8_t *bytes, size_t size, bool waits)
{
	return mad_agent_send(&user->agent, &(struct mad_message){ .address = gsi_at(lid),
								   .bytes = bytes,
								   .size = size,
								   .timeout_ns = waits * NS_PER_S,
								   .retries = 2 });
}

static void agents_may_not_overlap_or_mix_classes_and_qps(void **state)
{
	struct user first = server_for(MAD_METHOD_GET), second = first;

	(void)state;
	assert_int_equal(user_register(&first, A), 0);
	assert_int_equal(user_register(&second, A), -EINVAL);
	second.agent.oui = 0;
	assert_int_equal(user_register(&second, A), -EINVAL);
	second.agent.oui = OUI + 1, second.agent.qpn = SMP_QPN;
	assert_int_equal(user_register(&second, A), -EINVAL);
	second.agent.qpn = MAD_QPN, second.agent.mgmt_class = MAD_CLASS_CM;
	assert_int_equal(user_register(&second, A), -EINVAL); /* it has no RMPP */
	second.agent.mgmt_class = VENDOR_CLASS;
	assert_int_equal(user_register(&second, A), 0);
	user_unregister(&first);
	user_unregister(&second);
}

static void a_request_is_repeated_and_then_expires(void **state)
{
	struct user *client = &rig.adapters[A].gsi, server = server_for(MAD_METHOD_GET);
	uint64_t tid = mad_agent_next_tid(&client->agent);
	uint8_t mad[MAD_SIZE] = { 0 };

	(void)state;
	assert_int_equal(user_register(&server, B), 0);
	write_headers(mad, MAD_METHOD_GET, tid, (struct rmpp_header){ 0 });
	assert_int_equal(send_to(client, LID_B, mad, sizeof mad, true), 0);
	assert_int_equal(send_to(client, LID_B, mad, sizeof mad, true), -EINVAL);
	rig_advance(3 * NS_PER_S - NS_PER_MS);
	assert_int_equal(server.received, 3);
	assert_int_equal(server.from.lid, LID_A);
	assert_int_equal(client->expired, 0);
	rig_advance(NS_PER_MS);
	assert_int_equal(client->expired, 1);

	/* A response counts only while its request waits, and only once. */
	for (unsigned waits = 0; waits < 2; waits++) {
		write_headers(mad, MAD_METHOD_GET, tid, (struct rmpp_header){ 0 });
		assert_int_equal(send_to(client, LID_B, mad, sizeof mad, true), 0);
		if (!waits)
			mad_agent_cancel(&client->agent, tid);
		write_headers(mad, MAD_METHOD_GET_RESPONSE, tid, (struct rmpp_header){ 0 });
		assert_int_equal(send_to(&server, LID_A, mad, sizeof mad, false), 0);
		assert_int_equal(send_to(&server, LID_A, mad, sizeof mad, false), 0);
		rig_advance(10 * NS_PER_S);
		assert_int_equal(client->received, waits);
	}
	assert_int_equal(client->expired, 1);
	user_unregister(&server);
}

static void a_get_that_nobody_takes_is_answered(void **state)
{
	struct user *client = &rig.adapters[A].gsi, server = server_for(MAD_METHOD_GET);
	uint8_t mad[MAD_SIZE] = { 0 };

	(void)state;
	write_headers(mad, MAD_METHOD_GET, 0, (struct rmpp_header){ 0 });
	assert_true(user_ask(client, gsi_at(LID_B), mad));
	assert_int_equal(mad_header_decode(client->bytes).status, MAD_STATUS_BAD_ATTRIBUTE);
	server.agent.class_version = 2;
	assert_int_equal(user_register(&server, B), 0);
	assert_true(user_ask(client, gsi_at(LID_B), mad));
	assert_int_equal(mad_header_decode(client->bytes).status, MAD_STATUS_BAD_VERSION);
	mad[0] = 9;
	assert_false(user_ask(client, gsi_at(LID_B), mad));
	assert_int_equal(subnet_counters(rig.subnet)->dropped_malformed, 1);
	user_unregister(&server);
}

/* A request of `size` bytes of data, and a response of as many. */
static void exchange(struct user *server, size_t size, struct rng *rng)
{
	struct user *client = &rig.adapters[A].gsi;
	uint64_t tid = mad_agent_next_tid(&client->agent);
	unsigned requests = server->received, responses = client->received;
	uint8_t *bytes = malloc(HEADERS + size);

	for (size_t i = 0; i < size; i++)
		bytes[HEADERS + i] = (uint8_t)rng_next(rng);
	write_headers(bytes, MAD_METHOD_SET, tid, (struct rmpp_header){ .active = true });
	assert_int_equal(mad_agent_send(&client->agent,
					&(struct mad_message){ .address = gsi_at(LID_B),
							       .bytes = bytes,
							       .size = HEADERS + size,
							       .timeout_ns = 1000 * NS_PER_S }),
			 0);
	rig_advance(200 * NS_PER_S);
	assert_int_equal(server->received, requests + 1);
	assert_int_equal(server->size, HEADERS + size);
	assert_memory_equal(server->bytes + HEADERS, bytes + HEADERS, size);

	write_headers(bytes, MAD_METHOD_GET_RESPONSE, tid, (struct rmpp_header){ .active = true });
	assert_int_equal(send_to(server, LID_A, bytes, HEADERS + size, false), 0);
	rig_advance(200 * NS_PER_S);
	assert_int_equal(client->received, responses + 1);
	assert_int_equal(client->size, HEADERS + size);
	assert_memory_equal(client->bytes + HEADERS, bytes + HEADERS, size);
	assert_int_equal(client->expired + server->expired, 0);
	assert_int_equal(client->agent.held_bytes + server->agent.held_bytes, 0);
	free(bytes);
}

static struct rng weather;

static unsigned lose_or_repeat(const struct subnet_packet *packet)
{
	uint32_t draw = rng_below(&weather, 20);

	(void)packet;
	return draw == 0 ? 0 : draw == 1 ? 2 : 1;
}

static void long_messages_arrive_once_and_whole(void **state)
{
	static const unsigned sizes[] = {
		0, 1, SEGMENT - 1, SEGMENT, SEGMENT + 1, 65 * SEGMENT, 65 * SEGMENT + 1, 50000
	};
	struct user server = server_for(MAD_METHOD_SET);

	(void)state;
	assert_int_equal(user_register(&server, B), 0);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		exchange(&server, sizes[i], &(struct rng){ i });
	rig.copies = lose_or_repeat;
	for (size_t i = 0; i < 10 * ARRAY_SIZE(sizes); i++)
		exchange(&server, sizes[i % ARRAY_SIZE(sizes)], &(struct rng){ i });
	user_unregister(&server);
}

static void a_transfer_that_nobody_acknowledges_expires(void **state)
{
	struct user *client = &rig.adapters[A].gsi;
	uint8_t bytes[1000] = { 0 };

	(void)state;
	write_headers(bytes, MAD_METHOD_SEND, mad_agent_next_tid(&client->agent),
		      (struct rmpp_header){ 0 });
	assert_int_equal(send_to(client, LID_B, bytes, sizeof bytes, false), -EINVAL);
	write_headers(bytes, MAD_METHOD_SEND, mad_agent_next_tid(&client->agent),
		      (struct rmpp_header){ .active = true });
	assert_int_equal(send_to(client, LID_B, bytes, sizeof bytes, false), 0);
	rig_advance(10 * NS_PER_S);
	assert_int_equal(client->expired, 1);
}

static void bad_segments_are_aborted(void **state)
{
	static const struct {
		struct rmpp_header rmpp;
		enum rmpp_status status;
	} cases[] = {
		{ { 2, RMPP_DATA, .first = true, .segment = 1 }, RMPP_BAD_VERSION },
		{ { RMPP_VERSION, 9, .first = true, .segment = 1 }, RMPP_BAD_TYPE },
		{ { RMPP_VERSION, RMPP_DATA, .first = true, .segment = 2 }, RMPP_BAD_SEGMENT },
		{ { RMPP_VERSION, RMPP_DATA, .segment = 1 }, RMPP_BAD_SEGMENT },
		{ { RMPP_VERSION, RMPP_DATA, .first = true, .segment = 1, .status = 1 },
		  RMPP_BAD_STATUS },
	};
	struct user raw = { .agent = { .qpn = MAD_QPN, .takes_segments = true } };
	struct user server = server_for(MAD_METHOD_SET);
	uint8_t mad[MAD_SIZE] = { 0 };

	(void)state;
	assert_int_equal(user_register(&raw, A), 0);
	assert_int_equal(user_register(&server, B), 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct rmpp_header rmpp = cases[i].rmpp;

		rmpp.active = true;
		write_headers(mad, MAD_METHOD_SET, 0, rmpp);
		assert_true(user_ask(&raw, gsi_at(LID_B), mad));
		rmpp = rmpp_header_decode(raw.bytes + MAD_HEADER_SIZE);
		assert_int_equal(rmpp.type, RMPP_ABORT);
		assert_int_equal(rmpp.status, cases[i].status);
	}
	assert_int_equal(server.received, 0);
	user_unregister(&raw);
	user_unregister(&server);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		MANAGED(agents_may_not_overlap_or_mix_classes_and_qps),
		MANAGED(a_request_is_repeated_and_then_expires),
		MANAGED(a_get_that_nobody_takes_is_answered),
		MANAGED(long_messages_arrive_once_and_whole),
		MANAGED(a_transfer_that_nobody_acknowledges_expires),
		MANAGED(bad_segments_are_aborted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
