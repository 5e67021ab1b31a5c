/* The built-in SA's paths and multicast groups. */
#include "rig.h"
#include "wire/pma.h"
#include "wire/rmpp.h"
#include "wire/sa_records.h"

enum {
	ENDS = PATH_SGID | PATH_DGID,
	MEMBERSHIP = MEMBER_MGID | MEMBER_PORT_GID | MEMBER_JOIN_STATE,
	CREATION = MEMBERSHIP | MEMBER_QKEY | MEMBER_PKEY | MEMBER_SL | MEMBER_FLOW_LABEL |
		   MEMBER_TRAFFIC_CLASS,
};

static const struct gid broadcast = { { 0xff, 0x12, 0x40, 0x1b, 0xff, 0xff, [12] = 0xff, 0xff, 0xff,
					0xff } };
static const struct gid other_group = { { 0xff, 0x12, [15] = 7 } };

static const uint8_t *answer_of(int adapter)
{
	return rig.adapters[adapter].gsi.bytes + SA_DATA_OFFSET;
}

static size_t records_for(int adapter)
{
	const struct user *user = &rig.adapters[adapter].gsi;

	return (user->size - SA_DATA_OFFSET) /
	       (sa_header_decode(user->bytes + SA_HEADER_OFFSET).record_words * (size_t)8);
}

static struct path_record a_to_b(void)
{
	return (struct path_record){ .sgid = port_gid(rig.adapters[A].table),
				     .dgid = port_gid(rig.adapters[B].table) };
}

static int ask_path(enum mad_method method, uint64_t components, struct path_record wish)
{
	return ask_sa(A, method, SA_PATH_RECORD, components, &path_record_layout, &wish);
}

static void every_layout_fills_its_size(void **state)
{
	const struct layout *const layouts[] = {
		&sa_header_layout,	 &path_record_layout,
		&member_record_layout,	 &smp_layout,
		&node_info_layout,	 &port_info_layout,
		&switch_info_layout,	 &sm_info_layout,
		&notice_layout,		 &rmpp_header_layout,
		&class_port_info_layout, &port_counters_layout,
		&wide_counters_layout,	 &node_record_layout,
		&port_record_layout,	 &switch_record_layout,
		&sm_record_layout,	 &link_record_layout,
		&unicast_record_layout,	 &multicast_record_layout,
		&pkey_record_layout,	 &guid_record_layout,
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
		unsigned bits = 0;

		for (size_t j = 0; j < layouts[i]->field_count; j++) {
			const struct field *field = &layouts[i]->fields[j];

			assert_true(!field->size || field->bits <= 8 * field->size);
			bits += field->bits;
		}
		assert_int_equal(bits, 8 * layouts[i]->size);
	}
}

static void a_path_is_found_by_gid_or_lid(void **state)
{
	struct path_record wish = a_to_b(), path;

	(void)state;
	wish.service_id_low = 7, wish.sl = 3, wish.pkey = 0x7fff;
	assert_int_equal(
		ask_path(MAD_METHOD_GET, ENDS | PATH_SERVICE_ID | PATH_SL | PATH_PKEY, wish), 0);
	path = path_record_decode(answer_of(A));
	assert_true(path.slid == LID_A && path.dlid == LID_B && path.reversible);
	assert_true(path.service_id_low == 7 && path.sl == 3 && path.pkey == 0xffff);

	wish.dlid = LID_C;
	assert_int_equal(ask_path(MAD_METHOD_GET, ENDS | PATH_DLID, wish), SA_STATUS_NO_RECORDS);
	assert_int_equal(ask_path(MAD_METHOD_GET, PATH_SGID | PATH_DLID, wish), 0);
	assert_int_equal(path_record_decode(answer_of(A)).dgid.raw[15], 100 + C);

	assert_int_equal(ask_path(MAD_METHOD_GET, PATH_SGID, wish), SA_STATUS_TOO_MANY_RECORDS);
	assert_int_equal(ask_path(MAD_METHOD_GET_TABLE, 0, wish), 0);
	assert_int_equal(records_for(A), 16);
	wish.pkey = 0x8001;
	assert_int_equal(ask_path(MAD_METHOD_GET_TABLE, ENDS | PATH_PKEY, wish), 0);
	assert_int_equal(records_for(A), 0);

	subnet_port_set_cable(rig.adapters[B].port, false);
	assert_int_equal(ask_path(MAD_METHOD_GET, ENDS, wish), SA_STATUS_INVALID_GID);
	subnet_port_set_cable(rig.adapters[B].port, true);
	assert_int_equal(ask_path(MAD_METHOD_GET, ENDS, wish), 0);
}

static void a_path_is_lowered_to_what_is_asked(void **state)
{
	enum { MTU = PATH_MTU | PATH_MTU_SELECTOR, RATE = PATH_RATE | PATH_RATE_SELECTOR };
	struct path_record wish = a_to_b();

	(void)state;
	wish.mtu = (struct sa_choice){ SA_LESS, 4 };
	wish.rate = (struct sa_choice){ SA_LESS, 4 }; /* 30 Gb/s, and code 19 is 28 */
	assert_int_equal(ask_path(MAD_METHOD_GET, ENDS | MTU | RATE, wish), 0);
	assert_int_equal(path_record_decode(answer_of(A)).mtu.value, 3);
	assert_int_equal(path_record_decode(answer_of(A)).rate.value, 19);
	wish.mtu = (struct sa_choice){ SA_GREATER, 5 };
	assert_int_equal(ask_path(MAD_METHOD_GET, ENDS | MTU, wish), SA_STATUS_NO_RECORDS);
	wish.mtu = (struct sa_choice){ SA_LESS, 1 };
	assert_int_equal(ask_path(MAD_METHOD_GET, ENDS | MTU, wish), SA_STATUS_NO_RECORDS);
}

static void what_is_unsupported_gets_its_status(void **state)
{
	(void)state;
	assert_int_equal(ask_sa(A, 0x14, SA_PATH_RECORD, 0, NULL, NULL), MAD_STATUS_BAD_METHOD);
	assert_int_equal(ask_sa(A, MAD_METHOD_GET, 0x77, 0, NULL, NULL), MAD_STATUS_BAD_ATTRIBUTE);
	assert_int_equal(ask_sa(A, MAD_METHOD_SET, SA_NODE_RECORD, 0, NULL, NULL),
			 MAD_STATUS_BAD_ATTRIBUTE);
}

static struct member_record membership(int adapter, struct gid mgid, enum join_state join_state)
{
	return (struct member_record){ .mgid = mgid,
				       .port_gid = port_gid(rig.adapters[adapter].table),
				       .qkey = 9,
				       .pkey = 0xffff,
				       .join_state = join_state };
}

static int change(int adapter, enum mad_method method, uint64_t components,
		  struct member_record wish)
{
	return ask_sa(adapter, method, SA_MEMBER_RECORD, components, &member_record_layout, &wish);
}

/* A bit for each adapter that the switch copies to. */
static unsigned receivers(uint16_t mlid)
{
	return rig.tables.multicast[mlid - LID_FIRST_MULTICAST][0] >> 1;
}

static size_t count_groups(void)
{
	assert_int_equal(ask_sa(C, MAD_METHOD_GET_TABLE, SA_MEMBER_RECORD, 0, NULL, NULL), 0);
	return records_for(C);
}

static void the_broadcast_group_is_always_there(void **state)
{
	struct member_record wish = membership(B, broadcast, JOIN_FULL), record;

	(void)state;
	assert_int_equal(change(B, MAD_METHOD_SET, MEMBERSHIP | MEMBER_QKEY, wish),
			 SA_STATUS_INVALID);
	assert_int_equal(change(A, MAD_METHOD_SET, MEMBERSHIP, wish), SA_STATUS_INVALID);
	assert_int_equal(change(B, MAD_METHOD_SET, MEMBERSHIP | MEMBER_PKEY, wish), 0);
	record = member_record_decode(answer_of(B));
	assert_true(record.qkey == 0xb1b && record.mtu.value == 4 &&
		    record.join_state == JOIN_FULL);
	assert_int_equal(receivers(record.mlid), 1 << B);
	assert_int_equal(change(B, MAD_METHOD_DELETE, MEMBERSHIP, wish), 0);
	assert_int_equal(change(B, MAD_METHOD_DELETE, MEMBERSHIP, wish), SA_STATUS_INVALID);
	assert_int_equal(receivers(record.mlid), 0);
	assert_int_equal(count_groups(), 1);
}

static void a_group_lasts_while_it_has_a_full_member(void **state)
{
	struct member_record sender = membership(A, other_group, JOIN_SEND_ONLY_FULL);
	struct member_record listener = membership(B, other_group, JOIN_NON_MEMBER);
	uint16_t mlid;

	(void)state;
	assert_int_equal(change(B, MAD_METHOD_SET, CREATION, listener), SA_STATUS_INVALID);
	assert_int_equal(change(A, MAD_METHOD_SET, MEMBERSHIP, sender),
			 SA_STATUS_TOO_FEW_COMPONENTS);
	assert_int_equal(change(A, MAD_METHOD_SET, CREATION, sender), 0);
	mlid = member_record_decode(answer_of(A)).mlid;
	assert_int_equal(change(B, MAD_METHOD_SET, MEMBERSHIP, listener), 0);
	assert_int_equal(receivers(mlid), 1 << B);

	sender.join_state = JOIN_FULL;
	assert_int_equal(change(A, MAD_METHOD_SET, MEMBERSHIP, sender), 0);
	assert_int_equal(member_record_decode(answer_of(A)).join_state,
			 JOIN_FULL | JOIN_SEND_ONLY_FULL);
	assert_int_equal(receivers(mlid), 1 << A | 1 << B);
	assert_int_equal(change(A, MAD_METHOD_DELETE, MEMBERSHIP, sender), 0);
	assert_int_equal(receivers(mlid), 1 << B);
	assert_int_equal(count_groups(), 2);

	/* The manager never sees this link down, and must still forget the member. */
	subnet_port_set_cable(rig.adapters[A].port, false);
	subnet_port_set_cable(rig.adapters[A].port, true);
	assert_int_equal(count_groups(), 1);
	assert_int_equal(receivers(mlid), 0);
	assert_int_equal(rig.adapters[A].table->events[PORT_EVENT_REREGISTER], 2);
}

static void groups_without_a_name_get_one_until_the_lids_run_out(void **state)
{
	struct member_record wish = membership(A, (struct gid){ { 0 } }, JOIN_FULL);

	(void)state;
	for (int i = 1; i < SUBNET_GROUPS; i++) {
		assert_int_equal(change(A, MAD_METHOD_SET, CREATION, wish), 0);
		assert_int_equal(member_record_decode(answer_of(A)).mgid.raw[0], 0xff);
		assert_int_equal(receivers(LID_FIRST_MULTICAST + i), 1 << A);
	}
	assert_int_equal(change(A, MAD_METHOD_SET, CREATION, wish), SA_STATUS_NO_RESOURCES);
	assert_int_equal(count_groups(), SUBNET_GROUPS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_layout_fills_its_size),
		MANAGED(a_path_is_found_by_gid_or_lid),
		MANAGED(a_path_is_lowered_to_what_is_asked),
		MANAGED(what_is_unsupported_gets_its_status),
		MANAGED(the_broadcast_group_is_always_there),
		MANAGED(a_group_lasts_while_it_has_a_full_member),
		MANAGED(groups_without_a_name_get_one_until_the_lids_run_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
