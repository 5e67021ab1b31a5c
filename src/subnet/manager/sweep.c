/*
 * A sweep looks at each port of the switch in turn, with one SMP under way at a time, and brings up
 * those that are new. Only traps start one, so an idle subnet costs nothing. If a step fails, the
 * rest for that port are left out and the sweep is done again a little later.
 */
#include "subnet/manager/state.h"
#include "wire/cursor.h"

#define RETRY_NS NS_PER_S

enum target {
	TO_NODE,   /* the adapter at the port, or the switch at port 0 */
	TO_SWITCH, /* about that port of it */
};

/* A Get if there is no `fill`, and else a Set. */
struct step {
	enum target target;
	enum smp_attribute attribute;
	void (*fill)(struct manager *manager, struct smp *smp);
	/* Gives false if the port needs no more steps. */
	bool (*take)(struct manager *manager, const uint8_t *data);
};

static struct known_port *current(struct manager *manager)
{
	return &manager->ports[manager->at];
}

static bool take_node(struct manager *manager, const uint8_t *data)
{
	current(manager)->node = node_info_decode(data);
	return true;
}

static bool take_description(struct manager *manager, const uint8_t *data)
{
	memcpy(current(manager)->description, data, NODE_DESCRIPTION_SIZE);
	return true;
}

static bool take_own(struct manager *manager, const uint8_t *data)
{
	current(manager)->own = port_info_decode(data);
	current(manager)->own.reregister = false;
	return true;
}

static bool take_facing(struct manager *manager, const uint8_t *data)
{
	current(manager)->facing = port_info_decode(data);
	return true;
}

static bool take_switch(struct manager *manager, const uint8_t *data)
{
	manager->switch_info = switch_info_decode(data);
	return true;
}

/* Leaves alone a port that is further up already. */
static void encode_raised(struct port_info info, enum port_state state, struct smp *smp)
{
	info.state = info.state < state ? state : 0;
	info.physical_state = 0;
	port_info_encode(&info, smp->data);
}

static void fill_address(struct manager *manager, struct smp *smp)
{
	struct port_info info = current(manager)->own;

	info.gid_prefix = GID_DEFAULT_PREFIX;
	info.lid = lid_at(manager->at);
	info.lmc = info.sm_sl = 0;
	info.sm_lid = MANAGER_LID;
	info.subnet_timeout = PACKET_LIFETIME;
	info.reregister = info.capabilities & PORT_HAS_REREGISTER;
	encode_raised(info, PORT_ARMED, smp);
}

static void fill_own_active(struct manager *manager, struct smp *smp)
{
	encode_raised(current(manager)->own, PORT_ACTIVE, smp);
}

static void fill_facing_armed(struct manager *manager, struct smp *smp)
{
	encode_raised(current(manager)->facing, PORT_ARMED, smp);
}

static void fill_facing_active(struct manager *manager, struct smp *smp)
{
	encode_raised(current(manager)->facing, PORT_ACTIVE, smp);
}

void pkey_block(uint8_t data[SMP_DATA_SIZE])
{
	struct writer writer = writer_over(data, SMP_DATA_SIZE);

	write_be16(&writer, MANAGER_PKEY);
	write_zeroes(&writer, SMP_DATA_SIZE - sizeof(uint16_t));
}

static void fill_pkeys(struct manager *manager, struct smp *smp)
{
	(void)manager;
	pkey_block(smp->data);
}

void unicast_block(const struct manager *manager, unsigned block, uint8_t data[SMP_DATA_SIZE])
{
	for (unsigned i = 0; i < SMP_BLOCK_LIDS; i++)
		data[i] = port_with_lid(manager, (uint16_t)(block * SMP_BLOCK_LIDS + i));
}

static void fill_routes(struct manager *manager, struct smp *smp)
{
	smp->modifier = lid_at(manager->at) / SMP_BLOCK_LIDS;
	unicast_block(manager, smp->modifier, smp->data);
}

static void fill_new_route(struct manager *manager, struct smp *smp)
{
	fill_routes(manager, smp);
	smp->data[lid_at(manager->at) % SMP_BLOCK_LIDS] = manager->at;
}

static void fill_switch(struct manager *manager, struct smp *smp)
{
	struct switch_info info = manager->switch_info;

	info.unicast_top = lid_at(manager->ports[0].node.port_count);
	info.port_changed = true;
	switch_info_encode(&info, smp->data);
}

static void forget(struct manager *manager)
{
	struct smp smp = { .method = MAD_METHOD_SET, .attribute = SMP_UNICAST_TABLE };

	current(manager)->ready = false;
	groups_forget_port(manager, manager->at);
	fill_routes(manager, &smp);
	manager_ask(manager, 0, &smp);
}

/* A link that is not ACTIVE has been down, and may lead to another adapter now. */
static bool judge_link(struct manager *manager, const uint8_t *data)
{
	struct known_port *port = current(manager);

	take_facing(manager, data);
	if (port->ready && port->facing.state != PORT_ACTIVE)
		forget(manager);
	return !port->ready && port->facing.state != PORT_DOWN;
}

static bool judge_switch(struct manager *manager, const uint8_t *data)
{
	take_switch(manager, data);
	return !current(manager)->ready;
}

static bool take_last(struct manager *manager, const uint8_t *data)
{
	(void)data;
	current(manager)->ready = true;
	return false;
}

static bool take_active(struct manager *manager, const uint8_t *data)
{
	take_own(manager, data);
	return take_last(manager, data);
}

static const struct step switch_steps[] = {
	{ TO_NODE, SMP_NODE_INFO, NULL, take_node },
	{ TO_NODE, SMP_SWITCH_INFO, NULL, take_switch },
	{ TO_NODE, SMP_SWITCH_INFO, fill_switch, judge_switch },
	{ TO_NODE, SMP_NODE_DESCRIPTION, NULL, take_description },
	{ TO_NODE, SMP_PORT_INFO, NULL, take_own },
	{ TO_NODE, SMP_PORT_INFO, fill_address, take_own },
	{ TO_NODE, SMP_UNICAST_TABLE, fill_new_route, take_last },
};

static const struct step adapter_steps[] = {
	{ TO_SWITCH, SMP_PORT_INFO, NULL, judge_link },
	{ TO_NODE, SMP_NODE_INFO, NULL, take_node },
	{ TO_NODE, SMP_NODE_DESCRIPTION, NULL, take_description },
	{ TO_NODE, SMP_PORT_INFO, NULL, take_own },
	{ TO_NODE, SMP_PORT_INFO, fill_address, take_own },
	{ TO_NODE, SMP_PKEY_TABLE, fill_pkeys, NULL },
	{ TO_SWITCH, SMP_UNICAST_TABLE, fill_new_route, NULL },
	{ TO_SWITCH, SMP_PORT_INFO, fill_facing_armed, take_facing },
	{ TO_SWITCH, SMP_PORT_INFO, fill_facing_active, take_facing },
	{ TO_NODE, SMP_PORT_INFO, fill_own_active, take_active },
};

static void retry_later(struct manager *manager)
{
	timer_start(manager->timers, &manager->retry, manager->now_ns() + RETRY_NS);
}

static void take_step(struct manager *manager, const struct step *step)
{
	struct smp smp = { .method = step->fill ? MAD_METHOD_SET : MAD_METHOD_GET,
			   .attribute = step->attribute,
			   .modifier = step->target == TO_SWITCH ? manager->at : 0 };

	if (step->fill)
		step->fill(manager, &smp);
	manager->awaited_tid =
		manager_ask(manager, step->target == TO_NODE ? manager->at : 0, &smp);
	manager->step = manager->awaited_tid ? step : NULL;
	if (!manager->step)
		retry_later(manager);
}

void sweep_begin(struct manager *manager)
{
	manager->sweeps_again = manager->step != NULL;
	if (manager->step)
		return;
	manager->at = 0;
	take_step(manager, switch_steps);
}

void sweep_continue(struct manager *manager, uint64_t tid, const struct smp *answer)
{
	const struct step *step = manager->step;
	bool failed = !answer || answer->status;

	if (!step || tid != manager->awaited_tid)
		return;
	if (failed)
		retry_later(manager);
	if (!failed && (!step->take || step->take(manager, answer->data))) {
		take_step(manager, step + 1);
	} else if (manager->at < manager->ports[0].node.port_count) {
		manager->at++;
		take_step(manager, adapter_steps);
	} else {
		manager->step = NULL;
		if (manager->sweeps_again)
			sweep_begin(manager);
	}
}

static void retry(struct timer *timer)
{
	sweep_begin(container_of(timer, struct manager, retry));
}

void sweep_init(struct manager *manager)
{
	timer_init(&manager->retry, retry);
}
