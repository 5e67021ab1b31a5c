/*
 * MADs that a program sends into a managed subnet: SMPs, SA and performance queries, and the
 * segments of RMPP. A step's kind is the LID that it goes to, and says whether time passes.
 */
#include "fuzz.h"
#include "unit/subnet/rig.h"
#include "wire/rmpp.h"

enum { TO_PERMISSIVE = 0, LID_BITS = 7, TIME_PASSES = 8, VENDOR_CLASS = 0x31, OUI = 0x02ca00 };

static void send_step(struct user *raw, const struct fuzz_step *step)
{
	uint8_t mad[MAD_SIZE] = { 0 };
	uint16_t lid = step->kind & LID_BITS ? step->kind & LID_BITS : LID_PERMISSIVE;

	memcpy(mad, step->bytes, MIN_OF(step->size, sizeof mad));

	bool is_smp = mad_class_is_smp(mad_header_decode(mad).mgmt_class);
	struct mad_message message = { .address = is_smp ? (struct mad_address){ .lid = lid }
							 : gsi_at(lid),
				       .bytes = mad,
				       .size = sizeof mad };

	if (mad_agent_send(is_smp ? &rig.adapters[A].smp.agent : &raw->agent, &message) == 0)
		rig_advance(step->kind & TIME_PASSES ? 3 * NS_PER_S : 0);
}

void fuzz_one(struct reader input)
{
	struct user raw = { .agent = { .qpn = MAD_QPN, .takes_segments = true } };
	struct user server = { .agent = { .qpn = MAD_QPN,
					  .mgmt_class = VENDOR_CLASS,
					  .class_version = 1,
					  .oui = OUI,
					  .methods = { MAD_METHOD_BIT(MAD_METHOD_SET) },
					  .uses_rmpp = true } };
	struct fuzz_step step;

	rig_up(NULL);
	assert_int_equal(user_register(&raw, A), 0);
	assert_int_equal(user_register(&server, B), 0);
	while (read_step(&input, &step))
		send_step(&raw, &step);
	user_unregister(&raw);
	user_unregister(&server);
	assert_int_equal(rig_down(NULL), 0);
}

static void add_mad(uint8_t to, struct mad_header header, struct rmpp_header rmpp)
{
	uint8_t mad[MAD_SIZE] = { 0 };

	header.base_version = MAD_BASE_VERSION;
	header.class_version = header.mgmt_class == MAD_CLASS_SA ? 2 : 1;
	mad_header_encode(&header, mad);
	rmpp_header_encode(&rmpp, mad + MAD_HEADER_SIZE);
	if (header.mgmt_class == VENDOR_CLASS)
		write_be24(&(struct writer){ .next = mad + MAD_OUI_OFFSET, .left = 3 }, OUI);
	add_step(to, mad, sizeof mad);
}

static void seed_request(uint8_t to, uint8_t mgmt_class, uint8_t method, uint16_t attribute)
{
	struct mad_header header = { .mgmt_class = mgmt_class,
				     .method = method,
				     .attribute = attribute };

	add_mad(to, header, (struct rmpp_header){ 0 });
	if (method == MAD_METHOD_GET_TABLE)
		add_mad(to | TIME_PASSES, header,
			(struct rmpp_header){ .version = RMPP_VERSION,
					      .type = RMPP_ACK,
					      .active = true,
					      .segment = 1,
					      .length = 3 });
	finish_seed();
}

static void seed_directed(void)
{
	struct smp smp = { .base_version = MAD_BASE_VERSION,
			   .mgmt_class = MAD_CLASS_SMP_DIRECTED,
			   .class_version = SMP_CLASS_VERSION,
			   .method = MAD_METHOD_GET,
			   .attribute = SMP_PORT_INFO,
			   .hop_count = 2,
			   .dr_slid = LID_PERMISSIVE,
			   .dr_dlid = LID_PERMISSIVE,
			   .path = { 0, 1, 2 } };
	uint8_t mad[MAD_SIZE];

	smp_encode(&smp, mad);
	add_step(TO_PERMISSIVE, mad, sizeof mad);
	finish_seed();
}

static void seed_transfer(void)
{
	enum { SEGMENTS = 3 };

	for (uint32_t segment = 1; segment <= SEGMENTS; segment++)
		add_mad(LID_B,
			(struct mad_header){ .mgmt_class = VENDOR_CLASS, .method = MAD_METHOD_SET },
			(struct rmpp_header){ .version = RMPP_VERSION,
					      .type = RMPP_DATA,
					      .active = true,
					      .first = segment == 1,
					      .last = segment == SEGMENTS,
					      .segment = segment,
					      .length = segment == SEGMENTS ? RMPP_PAYLOAD_SIZE
									    : 0 });
	finish_seed();
}

void fuzz_seeds(void)
{
	enum { PORT_COUNTERS = 0x12 };
	static const uint16_t records[] = { SA_NODE_RECORD,	     SA_PORT_INFO_RECORD,
					    SA_LINK_RECORD,	     SA_PKEY_TABLE_RECORD,
					    SA_PATH_RECORD,	     SA_MEMBER_RECORD,
					    SA_SWITCH_INFO_RECORD,   SA_SM_INFO_RECORD,
					    SA_UNICAST_TABLE_RECORD, SA_MULTICAST_TABLE_RECORD,
					    SA_SERVICE_RECORD };

	for (unsigned attribute = SMP_NODE_DESCRIPTION; attribute <= SMP_MULTICAST_TABLE;
	     attribute++) {
		seed_request(SWITCH_LID, MAD_CLASS_SMP, MAD_METHOD_SET, (uint16_t)attribute);
		seed_request(LID_B, MAD_CLASS_SMP, MAD_METHOD_GET, (uint16_t)attribute);
	}
	for (size_t i = 0; i < ARRAY_SIZE(records); i++)
		seed_request(SWITCH_LID, MAD_CLASS_SA, MAD_METHOD_GET_TABLE, records[i]);
	seed_request(SWITCH_LID, MAD_CLASS_SA, MAD_METHOD_SET, SA_MEMBER_RECORD);
	seed_request(SWITCH_LID, MAD_CLASS_SA, MAD_METHOD_DELETE, SA_MEMBER_RECORD);
	seed_request(SWITCH_LID, MAD_CLASS_SMP, MAD_METHOD_GET, SMP_SM_INFO);
	seed_request(LID_B, MAD_CLASS_PERFORMANCE, MAD_METHOD_GET, PORT_COUNTERS);
	seed_directed();
	seed_transfer();
}
