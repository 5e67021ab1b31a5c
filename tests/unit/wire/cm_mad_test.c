#include "wire/cm_mad.h"

#include <errno.h>

#include "base/rng.h"
#include "testing.h"
#include "unit/wire/linux_mads.h"
#include "wire/cm_ip.h"

enum { ATTRIBUTE_LOW_BYTE = 17, FIRST_ATTRIBUTE = 0x10 };

static struct cm_mad decode(const uint8_t bytes[MAD_SIZE])
{
	struct cm_mad mad;

	assert_int_equal(cm_mad_decode(&mad, bytes, MAD_SIZE), 0);
	return mad;
}

static void linux_messages_encode_back_to_the_same_bytes(void **state)
{
	static const struct {
		const uint8_t *bytes;
		const char *text;
	} captured[] = {
		{ linux_req, "REQ 2bd6098b>00000000 tcp port 7174 qpn 0x000079 psn 0xdf8ebc" },
		{ linux_rep, "REP 3bf121ef>2bd6098b qpn 0x000079 psn 0xfeb1dd" },
		{ linux_rtu, "RTU 2bd6098b>3bf121ef" },
		{ linux_dreq, "DREQ 2bd6098b>3bf121ef" },
		{ linux_drep, "DREP 3bf121ef>2bd6098b" },
		{ linux_rej, "REJ 00000000>29d6098b reason 8 (nobody listens)" },
		{ linux_sidr_req, "SIDR_REQ 28d6098b>00000000 udp port 7174" },
		{ linux_sidr_rep, "SIDR_REP 00000000>28d6098b status 0 (ok)" },
		{ linux_req_ipv6, "REQ 2ad6098b>00000000 tcp port 7174 qpn 0x00007a psn 0x38b649" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(captured); i++) {
		const struct cm_mad mad = decode(captured[i].bytes);
		uint8_t bytes[MAD_SIZE];
		char text[100];

		cm_mad_describe(&mad, text, sizeof text);
		assert_string_equal(text, captured[i].text);
		cm_mad_encode(&mad, bytes);
		assert_memory_equal(bytes, captured[i].bytes, MAD_SIZE);
	}
}

static void linux_fields_have_the_values_that_wireshark_shows(void **state)
{
	const struct cm_mad_req req = decode(linux_req).req;
	const struct cm_mad_rep rep = decode(linux_rep).rep;

	(void)state;
	assert_int_equal(req.qp.ca_guid, 0x000000fffe000012);
	assert_int_equal(req.qp.responder_resources, 1);
	assert_int_equal(req.qp.rnr_retry_count, 7);
	assert_int_equal(req.remote_cm_timeout, 20);
	assert_int_equal(req.local_cm_timeout, 20);
	assert_int_equal(req.max_cm_retries, 15);
	assert_int_equal(req.retry_count, 7);
	assert_int_equal(req.mtu_code, 3);
	assert_int_equal(req.primary.local_lid, CM_LID_PERMISSIVE);
	assert_int_equal(req.primary.flow_label, 0x7fd52);
	assert_int_equal(req.primary.hop_limit, 64);
	assert_int_equal(req.primary.ack_timeout, 19);
	assert_int_equal(rep.target_ack_delay, 15);
	assert_int_equal(rep.qp.rnr_retry_count, 7);
	assert_int_equal(rep.qp.ca_guid, 0x000000fffe000011);
	assert_int_equal(decode(linux_dreq).dreq.remote_qpn, 0x79);
	assert_int_equal(decode(linux_sidr_rep).sidr_rep.qkey, 0x01234567);
}

/* Of a body full of ones, what survives must be every bit that the specification does not reserve.
 */
static void fields_neither_overlap_nor_leave_gaps(void **state)
{
	static const struct {
		size_t private_size;
		int reserved_bits;
	} expected[CM_MAD_KINDS] = {
		[CM_MAD_REQ] = { 92, 8 + 32 + 2 * 12 },
		[CM_MAD_MRA] = { 222, 9 },
		[CM_MAD_REJ] = { 148, 7 },
		[CM_MAD_REP] = { 196, 4 },
		[CM_MAD_RTU] = { 224, 0 },
		[CM_MAD_DREQ] = { 220, 8 },
		[CM_MAD_DREP] = { 224, 0 },
		[CM_MAD_SIDR_REQ] = { 216, 16 },
		[CM_MAD_SIDR_REP] = { 136, 0 },
		[CM_MAD_LAP] = { 168, 32 + 3 + 32 + 4 + 2 + 3 + 3 },
		[CM_MAD_APR] = { 148, 16 },
	};

	(void)state;
	for (enum cm_mad_kind kind = 0; kind < CM_MAD_KINDS; kind++) {
		struct cm_mad mad;
		uint8_t bytes[MAD_SIZE];
		int zeroes = 0;

		memset(&mad, 0xff, sizeof mad);
		mad.kind = kind;
		cm_mad_encode(&mad, bytes);
		for (size_t i = MAD_HEADER_SIZE; i < MAD_SIZE; i++)
			zeroes += 8 - __builtin_popcount(bytes[i]);
		assert_int_equal(zeroes, expected[kind].reserved_bits);
		assert_int_equal(cm_mad_private_size(kind), expected[kind].private_size);
	}
}

static void what_decodes_survives_encoding(void **state)
{
	struct rng rng = { 1 };
	int decoded = 0;

	(void)state;
	for (int round = 0; round < 100 * CM_MAD_KINDS; round++) {
		uint8_t bytes[MAD_SIZE], once[MAD_SIZE], twice[MAD_SIZE];
		struct cm_mad mad;

		memcpy(bytes, linux_rtu, MAD_HEADER_SIZE);
		bytes[ATTRIBUTE_LOW_BYTE] = (uint8_t)(FIRST_ATTRIBUTE + round % CM_MAD_KINDS);
		for (size_t i = MAD_HEADER_SIZE; i < MAD_SIZE; i++)
			bytes[i] = (uint8_t)rng_next(&rng);
		if (cm_mad_decode(&mad, bytes, sizeof bytes))
			continue;
		decoded++;
		cm_mad_encode(&mad, once);
		for (size_t i = 0; i < MAD_SIZE; i++)
			assert_int_equal(once[i] & ~bytes[i], 0);
		mad = decode(once);
		cm_mad_encode(&mad, twice);
		assert_memory_equal(once, twice, MAD_SIZE);
	}
	assert_true(decoded > 800);
}

static void a_vendor_id_is_spread_over_three_bytes_of_a_rep(void **state)
{
	uint8_t bytes[MAD_SIZE];
	const uint8_t *body = bytes + MAD_HEADER_SIZE;

	(void)state;
	cm_mad_encode(&(struct cm_mad){ .kind = CM_MAD_REP, .ece_vendor_id = 0x123456 }, bytes);
	assert_int_equal(body[15] << 16 | body[19] << 8 | body[23], 0x123456);
	assert_int_equal(decode(bytes).ece_vendor_id, 0x123456);
}

static void bad_messages_say_what_is_wrong(void **state)
{
	uint8_t bytes[MAD_SIZE];
	struct cm_mad mad = decode(linux_rej);

	(void)state;
	mad.rej.info.size = CM_MAD_INFO_SIZE + 1;
	cm_mad_encode(&mad, bytes);
	assert_int_equal(cm_mad_decode(&mad, bytes, MAD_SIZE), -EBADMSG);
	assert_int_equal(cm_mad_decode(&mad, linux_req, MAD_SIZE - 1), -EMSGSIZE);
	assert_int_equal(cm_mad_decode(&mad, linux_req, 0), -EMSGSIZE);
	bytes[ATTRIBUTE_LOW_BYTE] = FIRST_ATTRIBUTE + CM_MAD_KINDS;
	assert_int_equal(cm_mad_decode(&mad, bytes, MAD_SIZE), -EPROTONOSUPPORT);
	bytes[ATTRIBUTE_LOW_BYTE] = FIRST_ATTRIBUTE - 1;
	assert_int_equal(cm_mad_decode(&mad, bytes, MAD_SIZE), -EPROTONOSUPPORT);
	assert_string_equal(cm_rej_reason_name(34), "unknown reason");
	assert_string_equal(cm_rej_reason_name(UINT16_MAX), "unknown reason");
	assert_string_equal(cm_sidr_status_name(6), "unknown status");
}

static void ip_headers_of_both_versions_match_linux(void **state)
{
	const struct cm_mad mads[] = { decode(linux_req), decode(linux_req_ipv6) };
	struct cm_ip_header header;
	uint8_t bytes[CM_IP_HEADER_SIZE];

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(mads); i++) {
		assert_int_equal(cm_ip_header_decode(&header, mads[i].private_data, sizeof bytes),
				 0);
		assert_int_equal(header.ip_version, i ? 6 : 4);
		assert_int_equal(header.source_port, i ? 0x9a5a : 0xc534);
		assert_true(gid_equal(&header.source, &mads[i].req.primary.local_gid));
		assert_true(gid_equal(&header.destination, &mads[i].req.primary.remote_gid));
		cm_ip_header_encode(&header, bytes);
		assert_memory_equal(bytes, mads[i].private_data, sizeof bytes);
	}
	assert_int_equal(cm_ip_header_decode(&header, bytes, sizeof bytes - 1), -EMSGSIZE);
	bytes[1] = 0x50;
	assert_int_equal(cm_ip_header_decode(&header, bytes, sizeof bytes), -EPROTONOSUPPORT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(linux_messages_encode_back_to_the_same_bytes),
		cmocka_unit_test(linux_fields_have_the_values_that_wireshark_shows),
		cmocka_unit_test(fields_neither_overlap_nor_leave_gaps),
		cmocka_unit_test(what_decodes_survives_encoding),
		cmocka_unit_test(a_vendor_id_is_spread_over_three_bytes_of_a_rep),
		cmocka_unit_test(bad_messages_say_what_is_wrong),
		cmocka_unit_test(ip_headers_of_both_versions_match_linux),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
