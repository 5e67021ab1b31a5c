/* The switch, the ports and their agents. */
#include <errno.h>

#include "base/rng.h"
#include "rig.h"
#include "wire/pma.h"

static struct smp get(enum smp_attribute attribute, uint32_t modifier)
{
	return (struct smp){ .method = MAD_METHOD_GET,
			     .attribute = attribute,
			     .modifier = modifier };
}

static struct port_info own_info(int adapter)
{
	struct smp smp = get(SMP_PORT_INFO, 0);

	assert_int_equal(ask_smp(adapter, LID_PERMISSIVE, &smp), 0);

	struct port_info info = port_info_decode(smp.data);

	info.state = info.physical_state = 0;
	return info;
}

static int set_own_info(int adapter, struct port_info info)
{
	struct smp smp = { .method = MAD_METHOD_SET, .attribute = SMP_PORT_INFO };

	port_info_encode(&info, smp.data);
	return ask_smp(adapter, LID_PERMISSIVE, &smp);
}

static int set_state(int adapter, enum port_state state)
{
	struct port_info info = own_info(adapter);

	info.state = state;
	return set_own_info(adapter, info);
}

static void directed_routes_need_no_manager(void **state)
{
	struct smp smp = get(SMP_NODE_INFO, 0);

	(void)state;
	smp.hop_count = 2;
	memcpy(smp.path, (uint8_t[]){ 0, 1, 3 }, 3);

	const struct smp to_c = smp;

	assert_int_equal(ask_smp(B, LID_PERMISSIVE, &smp), 0);
	assert_int_equal(node_info_decode(smp.data).node_guid, 100 + C);
	assert_true(smp.returning);
	assert_memory_equal(smp.return_path, ((uint8_t[]){ 0, 2, 1 }), 3);

	smp = to_c, smp.hop_count = 1;
	assert_int_equal(ask_smp(B, LID_PERMISSIVE, &smp), 0);
	assert_int_equal(node_info_decode(smp.data).local_port, 2);

	/* To an empty port, to one that is not there, and on through an adapter. */
	smp = to_c, smp.path[2] = 4;
	assert_int_equal(ask_smp(B, LID_PERMISSIVE, &smp), NO_ANSWER);
	smp = to_c, smp.path[2] = 255;
	assert_int_equal(ask_smp(B, LID_PERMISSIVE, &smp), NO_ANSWER);
	smp = to_c, smp.hop_count = 3, smp.path[3] = 1;
	assert_int_equal(ask_smp(B, LID_PERMISSIVE, &smp), NO_ANSWER);
	assert_int_equal(subnet_counters(rig.subnet)->dropped_no_route, 3);
}

static void a_port_goes_up_one_state_at_a_time(void **state)
{
	const struct port_table *table = rig.adapters[A].table;

	(void)state;
	assert_int_equal(table->state, PORT_INIT);
	assert_int_equal(set_state(A, PORT_ACTIVE), MAD_STATUS_BAD_VALUE);
	assert_int_equal(set_state(A, PORT_ARMED), 0);
	assert_int_equal(set_state(A, PORT_ACTIVE), 0);
	assert_int_equal(table->events[PORT_EVENT_ACTIVE], 1);
	assert_false(port_carries_data(table)); /* the switch's end is still in INIT */
	assert_int_equal(set_state(A, PORT_INIT), MAD_STATUS_BAD_VALUE);
	assert_int_equal(set_state(A, PORT_DOWN), 0);
	assert_int_equal(table->state, PORT_INIT);
	assert_int_equal(table->events[PORT_EVENT_ERROR], 1);
}

static void changes_are_counted_as_events(void **state)
{
	const struct port_table *table = rig.adapters[A].table;
	struct port_info info = own_info(A);
	struct smp pkeys = { .method = MAD_METHOD_SET,
			     .attribute = SMP_PKEY_TABLE,
			     .modifier = 1,
			     .data = { 0x80, 0x07 } };
	uint32_t version = rig.tables.version;

	(void)state;
	info.lid = 77;
	info.reregister = true;
	assert_int_equal(set_own_info(A, info), 0);
	assert_int_equal(set_own_info(A, info), 0);
	assert_int_equal(table->lid, 77);
	assert_int_equal(table->events[PORT_EVENT_LID_CHANGE], 1);
	assert_int_equal(table->events[PORT_EVENT_REREGISTER], 2);
	assert_int_not_equal(rig.tables.version, version);

	info.lid = LID_FIRST_MULTICAST;
	assert_int_equal(set_own_info(A, info), MAD_STATUS_BAD_VALUE);
	assert_int_equal(table->lid, 77);

	assert_int_equal(ask_smp(A, LID_PERMISSIVE, &pkeys), 0);
	assert_int_equal(port_pkey_index(table, 7), SMP_BLOCK_PKEYS);
	assert_int_equal(table->events[PORT_EVENT_PKEY_CHANGE], 1);
}

static void what_is_unsupported_gets_its_status(void **state)
{
	static const struct {
		struct smp smp;
		uint16_t lid;
		int status;
	} cases[] = {
#define ASK(verb, name, ...) { .method = MAD_METHOD_##verb, .attribute = (name), __VA_ARGS__ }
		{ ASK(GET, SMP_NODE_INFO, .class_version = 2), LID_B, MAD_STATUS_BAD_VERSION },
		{ ASK(GET, 0xff90, ), LID_B, MAD_STATUS_BAD_ATTRIBUTE },
		{ ASK(SET, SMP_NODE_INFO, ), LID_B, MAD_STATUS_BAD_ATTRIBUTE },
		{ ASK(GET, SMP_UNICAST_TABLE, ), LID_B, MAD_STATUS_BAD_ATTRIBUTE },
		{ ASK(GET, SMP_SM_INFO, ), LID_B, MAD_STATUS_BAD_ATTRIBUTE },
		{ ASK(GET, SMP_PORT_INFO, .modifier = 2), LID_B, MAD_STATUS_BAD_VALUE },
		{ ASK(GET, SMP_PKEY_TABLE, .modifier = 4), LID_B, MAD_STATUS_BAD_VALUE },
		{ ASK(SEND, SMP_NODE_INFO, ), LID_B, NO_ANSWER },
		{ ASK(GET, SMP_PORT_INFO, .modifier = 255), SWITCH_LID, MAD_STATUS_BAD_VALUE },
		{ ASK(SET, SMP_UNICAST_TABLE, .modifier = 768), SWITCH_LID, MAD_STATUS_BAD_VALUE },
		{ ASK(SET, SMP_MULTICAST_TABLE, .modifier = 32), SWITCH_LID, MAD_STATUS_BAD_VALUE },
#undef ASK
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct smp smp = cases[i].smp;

		assert_int_equal(ask_smp(A, cases[i].lid, &smp), cases[i].status);
	}
}

static void an_m_key_protects_until_its_lease_ends(void **state)
{
	struct port_info info = own_info(A);
	struct smp smp = get(SMP_PORT_INFO, 0);

	(void)state;
	info.m_key = 5, info.m_key_protection = 2, info.m_key_lease_s = 3;
	assert_int_equal(set_own_info(A, info), 0);
	assert_int_equal(ask_smp(A, LID_PERMISSIVE, &smp), NO_ANSWER);
	rig_advance(2 * NS_PER_S);
	assert_int_equal(set_own_info(A, info), NO_ANSWER);
	rig_advance(NS_PER_S);
	info = own_info(A);
	assert_int_equal(info.m_key, 5);
	assert_int_equal(info.m_key_violations, 2);
	assert_int_equal(set_own_info(A, info), NO_ANSWER);
}

/* Of port 1 at `lid`. Gives the status. */
static int ask_pma(struct mad_address to, enum mad_method method, struct port_counters *counters)
{
	struct user *user = &rig.adapters[A].gsi;
	uint8_t mad[MAD_SIZE] = { 0 };

	mad_header_encode(&(struct mad_header){ .base_version = MAD_BASE_VERSION,
						.mgmt_class = MAD_CLASS_PERFORMANCE,
						.class_version = PMA_CLASS_VERSION,
						.method = method,
						.attribute = PMA_PORT_COUNTERS },
			  mad);
	port_counters_encode(counters, mad + PMA_DATA_OFFSET);
	if (!user_ask(user, to, mad))
		return NO_ANSWER;
	*counters = port_counters_decode(user->bytes + PMA_DATA_OFFSET);
	return mad_header_decode(user->bytes).status;
}

static void each_end_of_a_cable_counts_and_is_cleared_by_itself(void **state)
{
	struct port_counters own = { .port = 1, .select = UINT16_MAX }, facing = { .port = 2 };

	(void)state;
	assert_int_equal(ask_pma(gsi_at(LID_B), MAD_METHOD_SET, &own), 0);
	assert_int_equal(own.traffic[PMA_RECEIVED_PACKETS], 0);
	rig.adapters[B].traffic = (struct port_traffic){ 400, 3, UINT64_C(1) << 40, 5 };
	assert_int_equal(ask_pma(gsi_at(LID_B), MAD_METHOD_GET, &own), 0);
	/* With the answer to the Set, and this Get. */
	assert_memory_equal(own.traffic, ((uint32_t[]){ 100 + 72, UINT32_MAX, 3 + 1, 5 + 1 }),
			    sizeof own.traffic);
	assert_int_equal(ask_pma(gsi_at(SWITCH_LID), MAD_METHOD_GET, &facing), 0);
	assert_int_equal(facing.traffic[PMA_SENT_WORDS], UINT32_MAX);
	assert_true(facing.traffic[PMA_RECEIVED_PACKETS] > own.traffic[PMA_SENT_PACKETS] + 1);
	own.port = 2;
	assert_int_equal(ask_pma(gsi_at(LID_B), MAD_METHOD_GET, &own), MAD_STATUS_BAD_VALUE);
}

static void the_tables_rule_qp1(void **state)
{
	struct port_counters counters = { .port = 1 };
	struct mad_address to = gsi_at(LID_B);
	struct smp smp = { .method = MAD_METHOD_SET,
			   .attribute = SMP_PKEY_TABLE,
			   .data = { 0x7f, 0xff } };
	const struct smp limit = smp;

	(void)state;
	to.qkey = 1;
	assert_int_equal(ask_pma(to, MAD_METHOD_GET, &counters), NO_ANSWER);
	assert_int_equal(own_info(B).qkey_violations, 1);

	/* A limited member talks to a full one, but not to its like. */
	assert_int_equal(ask_smp(A, LID_A, &smp), 0);
	assert_int_equal(ask_pma(gsi_at(LID_B), MAD_METHOD_GET, &counters), 0);
	smp = limit;
	assert_int_equal(ask_smp(A, LID_B, &smp), 0);
	assert_int_equal(ask_pma(gsi_at(LID_B), MAD_METHOD_GET, &counters), NO_ANSWER);
	assert_int_equal(own_info(B).pkey_violations, 1);

	/* A port in INIT takes SMPs alone. */
	manager_stop(rig.manager);
	rig.manager = NULL;
	assert_int_equal(ask_pma(gsi_at(LID_C), MAD_METHOD_GET, &counters), 0);
	assert_int_equal(set_state(C, PORT_DOWN), 0);
	assert_int_equal(ask_pma(gsi_at(LID_C), MAD_METHOD_GET, &counters), NO_ANSWER);
	smp = get(SMP_NODE_INFO, 0);
	assert_int_equal(ask_smp(A, LID_C, &smp), 0);

	smp = get(SMP_UNICAST_TABLE, 0);
	assert_int_equal(ask_smp(A, SWITCH_LID, &smp), 0);
	smp.method = MAD_METHOD_SET, smp.data[LID_C] = SUBNET_NO_PORT;
	assert_int_equal(ask_smp(A, SWITCH_LID, &smp), 0);
	smp = get(SMP_NODE_INFO, 0);
	assert_int_equal(ask_smp(A, LID_C, &smp), NO_ANSWER);
}

static void set_at_switch(enum smp_attribute attribute, const struct layout *layout,
			  const void *value)
{
	struct smp smp = {
		.method = MAD_METHOD_SET, .attribute = attribute, .hop_count = 1, .path = { 0, 1 }
	};

	layout_encode(layout, value, smp.data);
	assert_int_equal(ask_smp(A, LID_PERMISSIVE, &smp), 0);
}

static void repress(struct user *listener)
{
	struct smp trap = smp_decode(listener->bytes);
	uint8_t mad[MAD_SIZE];

	assert_int_equal(notice_decode(trap.data).trap, TRAP_LINK_CHANGED);
	trap.method = MAD_METHOD_TRAP_REPRESS;
	smp_encode(&trap, mad);
	assert_int_equal(
		mad_agent_send(&listener->agent, &(struct mad_message){ .address = listener->from,
									.bytes = mad,
									.size = sizeof mad }),
		0);
	set_at_switch(SMP_SWITCH_INFO, &switch_info_layout,
		      &(struct switch_info){ .unicast_top = LID_C, .port_changed = true });
}

static void traps_repeat_until_repressed_and_come_in_short_bursts(void **state)
{
	struct user listener = { .agent = { .mgmt_class = MAD_CLASS_SMP,
					    .class_version = SMP_CLASS_VERSION,
					    .methods = { MAD_METHOD_BIT(MAD_METHOD_TRAP) } } };

	(void)state;
	manager_stop(rig.manager);
	rig.manager = NULL;
	set_at_switch(SMP_PORT_INFO, &port_info_layout,
		      &(struct port_info){ .lid = SWITCH_LID, .sm_lid = LID_A });
	assert_int_equal(user_register(&listener, A), 0);

	subnet_port_set_cable(rig.adapters[B].port, false);
	subnet_port_set_cable(rig.adapters[C].port, false);
	rig_advance(NS_PER_S);
	assert_int_equal(listener.received, 2);
	repress(&listener);
	rig_advance(60 * NS_PER_S);
	assert_int_equal(listener.received, 2);

	for (unsigned i = 0; i < 9; i++) {
		subnet_port_set_cable(rig.adapters[B].port, i % 2 == 0);
		rig_advance(0);
		assert_int_equal(listener.received, 3 + i);
		repress(&listener);
	}
	subnet_port_set_cable(rig.adapters[C].port, true);
	rig_advance(5 * NS_PER_S);
	assert_int_equal(listener.received, 11);
	rig_advance(NS_PER_S);
	assert_int_equal(listener.received, 12);
	user_unregister(&listener);
}

/* A manager reads the bit, looks at the ports, clears the bit, and only then gives out LIDs. */
static unsigned traps_after_first_sweep(bool link_changes_meanwhile)
{
	struct user listener = { .agent = { .mgmt_class = MAD_CLASS_SMP,
					    .class_version = SMP_CLASS_VERSION,
					    .methods = { MAD_METHOD_BIT(MAD_METHOD_TRAP) } } };
	struct smp smp = get(SMP_SWITCH_INFO, 0);
	struct port_info info = own_info(A);

	assert_int_equal(user_register(&listener, A), 0);
	smp.hop_count = smp.path[1] = 1;
	assert_int_equal(ask_smp(A, LID_PERMISSIVE, &smp), 0);
	subnet_port_set_cable(rig.adapters[B].port, !link_changes_meanwhile);
	set_at_switch(SMP_SWITCH_INFO, &switch_info_layout,
		      &(struct switch_info){ .unicast_top = LID_C, .port_changed = true });
	info.lid = LID_A;
	assert_int_equal(set_own_info(A, info), 0);
	set_at_switch(SMP_PORT_INFO, &port_info_layout,
		      &(struct port_info){ .lid = SWITCH_LID, .sm_lid = LID_A });
	smp = (struct smp){ .method = MAD_METHOD_SET,
			    .attribute = SMP_UNICAST_TABLE,
			    .hop_count = 1,
			    .path = { 0, 1 },
			    .data = { [LID_A] = 1 } };
	assert_int_equal(ask_smp(A, LID_PERMISSIVE, &smp), 0);
	rig_advance(NS_PER_S);
	user_unregister(&listener);
	return listener.received;
}

static void what_a_sweep_has_seen_brings_no_trap(void **state)
{
	(void)state;
	assert_int_equal(traps_after_first_sweep(false), 0);
}

static void what_a_sweep_may_have_missed_brings_one(void **state)
{
	(void)state;
	assert_int_equal(traps_after_first_sweep(true), 1);
}

static void an_adapter_comes_back_to_its_place(void **state)
{
	struct subnet_port *first, *second;

	(void)state;
	assert_int_equal(
		subnet_port_add(rig.subnet, &(struct subnet_adapter){ 100, "", 0 }, NULL, &first),
		-EEXIST);
	assert_int_equal(
		subnet_port_add(rig.subnet, &(struct subnet_adapter){ 7, "", 0 }, NULL, &first), 0);
	rig_advance(0);
	subnet_port_remove(first);
	assert_int_equal(
		subnet_port_add(rig.subnet, &(struct subnet_adapter){ 8, "", 0 }, NULL, &second),
		0);
	assert_int_equal(
		subnet_port_add(rig.subnet, &(struct subnet_adapter){ 7, "", 0 }, NULL, &first), 0);
	rig_advance(0);
	assert_int_equal(subnet_port_table(first)->lid, LID_C + 1);
	assert_true(port_carries_data(subnet_port_table(first)));
	assert_true(port_carries_data(subnet_port_table(second)));
	subnet_port_remove(first);
	subnet_port_remove(second);
}

static unsigned lose_a_tenth(const struct subnet_packet *packet)
{
	static struct rng rng = { 1 };

	(void)packet;
	return rng_below(&rng, 10) != 0;
}

static void the_manager_gets_through_loss(void **state)
{
	(void)state;
	rig.copies = lose_a_tenth;
	rig_start_manager();
	rig_advance(300 * NS_PER_S);
	for (int i = 0; i < ADAPTERS; i++) {
		assert_true(port_carries_data(rig.adapters[i].table));
		assert_int_equal(subnet_route(&rig.tables, 0, LID_A + i), i + 1);
	}
}

/* Mostly zeroes and small numbers, under a header that is likely to be taken. */
static void make_up(struct rng *rng, uint8_t mad[MAD_SIZE], uint8_t mgmt_class)
{
	static const uint8_t methods[] = { 1, 1, 2, 2, 2, 5, 7, 0x12, 0x12, 0x15, 0x81, 0x92 };
	uint32_t density = 1U << rng_below(rng, 7);

	for (int i = 0; i < MAD_SIZE; i++)
		mad[i] = rng_below(rng, density)
				 ? 0
				 : (uint8_t)(rng_next(rng) >> rng_below(rng, 8) * 8 &
					     0xff >> rng_below(rng, 8));
	mad[0] = MAD_BASE_VERSION;
	mad[1] = mgmt_class;
	mad[2] = mgmt_class == MAD_CLASS_SA ? SA_CLASS_VERSION : 1;
	mad[3] = methods[rng_below(rng, sizeof methods)];
	mad[16] = 0;
	mad[17] = (uint8_t)(0x10 + rng_below(rng, mgmt_class == MAD_CLASS_SA ? 0x29 : 0x11));
	if (mgmt_class == MAD_CLASS_SMP_DIRECTED && rng_below(rng, 4))
		memset(mad + 32, 0xff, 4);
}

/* It is the sanitizers that see most of what this can find. */
static void made_up_mads_leave_a_subnet_that_can_be_brought_up_again(void **state)
{
	static const uint8_t classes[] = { MAD_CLASS_SA, MAD_CLASS_PERFORMANCE, MAD_CLASS_SMP,
					   MAD_CLASS_SMP_DIRECTED };
	struct rng rng = { 6 };
	uint8_t mad[MAD_SIZE];
	unsigned sent = 0;

	(void)state;
	for (int round = 0; round < 40; round++) {
		for (int i = 0; i < 500; i++) {
			/* SMPs come last, since they soon cut everything off. */
			uint8_t mgmt_class = classes[rng_below(&rng, i < 300 ? 2 : 4)];
			struct adapter *from = &rig.adapters[rng_below(&rng, ADAPTERS)];
			struct user *user = mad_class_is_smp(mgmt_class) ? &from->smp : &from->gsi;
			uint16_t lid = rng_below(&rng, 2) ? SWITCH_LID : rng_below(&rng, LID_C + 2);

			make_up(&rng, mad, mgmt_class);
			sent += !mad_agent_send(&user->agent,
						&(struct mad_message){ .address = gsi_at(lid),
								       .bytes = mad,
								       .size = sizeof mad });
			rig_advance(NS_PER_MS);
		}
		manager_stop(rig.manager);
		subnet_reset(rig.subnet);
		rig_start_manager();
		for (int i = 0; i < ADAPTERS; i++)
			assert_true(port_carries_data(rig.adapters[i].table));
	}
	assert_true(sent > 15000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		UNMANAGED(directed_routes_need_no_manager),
		UNMANAGED(a_port_goes_up_one_state_at_a_time),
		UNMANAGED(changes_are_counted_as_events),
		UNMANAGED(an_m_key_protects_until_its_lease_ends),
		UNMANAGED(the_manager_gets_through_loss),
		UNMANAGED(what_a_sweep_has_seen_brings_no_trap),
		UNMANAGED(what_a_sweep_may_have_missed_brings_one),
		MANAGED(what_is_unsupported_gets_its_status),
		MANAGED(each_end_of_a_cable_counts_and_is_cleared_by_itself),
		MANAGED(the_tables_rule_qp1),
		MANAGED(traps_repeat_until_repressed_and_come_in_short_bursts),
		MANAGED(an_adapter_comes_back_to_its_place),
		MANAGED(made_up_mads_leave_a_subnet_that_can_be_brought_up_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
