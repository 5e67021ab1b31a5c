/*
 * The two ends of a cable: their states, what a manager may set in them, and the table through
 * which programs see the adapter's end. A link trains in no time, and only at 4X EDR.
 */
#include "base/device_info.h"
#include "subnet/state.h"

enum {
	WIDTH_4X = 2,
	WIDTHS_1X_4X = 3,
	SPEED_QDR = 4,
	SPEEDS_UP_TO_QDR = 7,
	SPEED_EDR = 2,
	SPEEDS_FDR_EDR = 3,
	ONE_DATA_LANE = 1,
	RESPONSE_TIME = 16,
	/* In a Set, each of these asks for all that the port supports. */
	ALL_WIDTHS = 255,
	ALL_SPEEDS = 15,

	SWITCH_CAPABILITIES =
		PORT_HAS_TRAPS | PORT_HAS_SL_MAP | PORT_HAS_SYSTEM_GUID | PORT_HAS_EXTENDED_SPEEDS,
	ADAPTER_CAPABILITIES = SWITCH_CAPABILITIES | PORT_HAS_CM | PORT_HAS_CAPABILITY_NOTICE |
			       PORT_HAS_REREGISTER,
};

static const struct port_info fresh_end = {
	.width_enabled = WIDTHS_1X_4X,
	.width_supported = WIDTHS_1X_4X,
	.width_active = WIDTH_4X,
	.speed_supported = SPEEDS_UP_TO_QDR,
	.speed_enabled = SPEEDS_UP_TO_QDR,
	.speed_active = SPEED_QDR,
	.extended_speed_supported = SPEEDS_FDR_EDR,
	.extended_speed_enabled = SPEEDS_FDR_EDR,
	.extended_speed_active = SPEED_EDR,
	.state = PORT_DOWN,
	.physical_state = PHYSICAL_POLLING,
	.down_default = PHYSICAL_POLLING,
	.neighbour_mtu = MTU_CODE_4096,
	.mtu_capacity = MTU_CODE_4096,
	.vl_capacity = ONE_DATA_LANE,
	.operational_vls = ONE_DATA_LANE,
};

void port_power_on(struct subnet_port *port)
{
	struct port_info *own = &port->own.info;
	uint32_t manager = own->capabilities & PORT_IS_SM;
	struct port_table *table = table_of(port);

	*own = port->facing.info = fresh_end;
	if (port->present && port->mtu_code)
		own->mtu_capacity = own->neighbour_mtu = port->facing.info.neighbour_mtu =
			port->mtu_code;
	port->own.disabled = port->facing.disabled = false;
	port->lease_end_ns = 0;
	own->gid_prefix = GID_DEFAULT_PREFIX;
	own->capabilities =
		manager | (is_switch(port) ? SWITCH_CAPABILITIES : ADAPTER_CAPABILITIES);
	own->guid_capacity = 1;
	own->response_time = RESPONSE_TIME;
	for (int i = 0; i < SUBNET_PKEYS; i++)
		atomic_store_explicit(&table->pkeys[i], i ? 0 : DEVICE_PKEY, memory_order_relaxed);
	if (is_switch(port)) {
		own->state = port->facing.info.state = PORT_ACTIVE;
		own->physical_state = PHYSICAL_LINK_UP;
	}
	port_publish(port, 0);
}

static unsigned events_between(const struct port_table *old, const struct port_info *now)
{
	bool was_active = old->state == PORT_ACTIVE, is_active = now->state == PORT_ACTIVE;

	return (!was_active && is_active) << PORT_EVENT_ACTIVE |
	       (was_active && !is_active) << PORT_EVENT_ERROR |
	       (old->lid != now->lid || old->lmc != now->lmc) << PORT_EVENT_LID_CHANGE |
	       (old->gid_prefix != now->gid_prefix) << PORT_EVENT_GID_CHANGE |
	       (old->sm_lid != now->sm_lid || old->sm_sl != now->sm_sl) << PORT_EVENT_SM_CHANGE;
}

void port_publish(struct subnet_port *port, unsigned events)
{
	const struct port_info *info = &port->own.info;
	struct port_table *table = table_of(port);

	events |= events_between(table, info);
	table->guid = port->present ? port->guid : 0;
	table->gid_prefix = info->gid_prefix;
	table->capabilities = info->capabilities;
	table->lid = info->lid;
	table->lmc = info->lmc;
	table->sm_lid = info->sm_lid;
	table->sm_sl = info->sm_sl;
	table->subnet_timeout = info->subnet_timeout;
	table->mtu_code = info->neighbour_mtu;
	table->physical_state = info->physical_state;
	table->switch_state = port->facing.info.state;
	table->state = info->state;
	for (int event = 0; event < PORT_EVENT_COUNT; event++)
		if (events >> event & 1)
			table->events[event]++;
	port->subnet->tables->version++;
	if (port->context)
		port->subnet->host->port_changed(port->context, events);
}

static void end_go_down(struct port_end *end)
{
	if (end->info.state != PORT_DOWN && end->link_downed < UINT8_MAX)
		end->link_downed++;
	end->info.state = PORT_DOWN;
	end->info.physical_state = end->disabled ? PHYSICAL_DISABLED : PHYSICAL_POLLING;
}

void port_retrain(struct subnet_port *port)
{
	bool was_up = port->own.info.state != PORT_DOWN;
	bool comes_up =
		port->present && port->plugged && !port->own.disabled && !port->facing.disabled;

	if (is_switch(port))
		return;
	end_go_down(&port->own);
	end_go_down(&port->facing);
	port_publish(port, 0);
	if (comes_up) {
		port->own.info.state = port->facing.info.state = PORT_INIT;
		port->own.info.physical_state = port->facing.info.physical_state = PHYSICAL_LINK_UP;
		port_publish(port, 0);
	}
	if (was_up || comes_up)
		trap_link_changed(port->subnet);
}

void subnet_port_set_cable(struct subnet_port *port, bool plugged)
{
	if (port->plugged == plugged)
		return;
	port->plugged = plugged;
	port_retrain(port);
}

void subnet_port_set_manager(struct subnet_port *port, bool present)
{
	if (present == !!(port->own.info.capabilities & PORT_IS_SM))
		return;
	port->own.info.capabilities ^= PORT_IS_SM;
	port_publish(port, 0);
	if (!is_switch(port))
		trap_capabilities_changed(port);
}

/* 0 asks for no change. A manager takes a port up one state at a time, and down at once. */
static bool may_enter(uint8_t state, uint8_t wanted)
{
	if (wanted == PORT_ARMED || wanted == PORT_ACTIVE)
		return state == wanted || state == wanted - 1;
	return wanted <= PORT_DOWN;
}

static bool is_subset(uint8_t wanted, uint8_t supported, uint8_t all)
{
	return wanted == all || !(wanted & ~supported);
}

static bool link_is_valid(const struct port_info *info, const struct port_info *wanted)
{
	return may_enter(info->state, wanted->state) &&
	       wanted->physical_state <= PHYSICAL_DISABLED &&
	       wanted->down_default <= PHYSICAL_POLLING && wanted->neighbour_mtu >= 1 &&
	       wanted->neighbour_mtu <= info->mtu_capacity &&
	       wanted->operational_vls <= info->vl_capacity &&
	       is_subset(wanted->width_enabled, info->width_supported, ALL_WIDTHS) &&
	       is_subset(wanted->speed_enabled, info->speed_supported, ALL_SPEEDS);
}

static void enable(uint8_t *enabled, uint8_t wanted, uint8_t supported)
{
	if (wanted)
		*enabled = wanted & supported;
}

static void set_link(struct port_info *info, const struct port_info *wanted)
{
	enable(&info->width_enabled, wanted->width_enabled, info->width_supported);
	enable(&info->speed_enabled, wanted->speed_enabled, info->speed_supported);
	enable(&info->extended_speed_enabled, wanted->extended_speed_enabled,
	       info->extended_speed_supported);
	enable(&info->down_default, wanted->down_default, UINT8_MAX);
	info->neighbour_mtu = wanted->neighbour_mtu;
	info->vl_high_limit = wanted->vl_high_limit;
	info->vl_stall_count = wanted->vl_stall_count;
	info->queue_lifetime = wanted->queue_lifetime;
	info->physical_errors = wanted->physical_errors;
	info->overrun_errors = wanted->overrun_errors;
	if (wanted->state > PORT_DOWN)
		info->state = wanted->state;
}

/* What only a port with a LID has. */
static void set_address(struct port_info *info, const struct port_info *wanted)
{
	info->m_key = wanted->m_key;
	info->m_key_lease_s = wanted->m_key_lease_s;
	info->m_key_protection = wanted->m_key_protection;
	info->gid_prefix = wanted->gid_prefix;
	info->lid = wanted->lid;
	info->lmc = wanted->lmc;
	info->sm_lid = wanted->sm_lid;
	info->sm_sl = wanted->sm_sl;
	info->subnet_timeout = wanted->subnet_timeout;
	info->m_key_violations = wanted->m_key_violations;
	info->pkey_violations = wanted->pkey_violations;
	info->qkey_violations = wanted->qkey_violations;
}

uint16_t port_configure(struct subnet_port *port, struct port_end *end,
			const struct port_info *wanted)
{
	bool has_address = end == &port->own, has_link = !is_switch(port);

	if (has_address && MAX_OF(wanted->lid, wanted->sm_lid) >= LID_FIRST_MULTICAST)
		return MAD_STATUS_BAD_VALUE;
	if (has_link && !link_is_valid(&end->info, wanted))
		return MAD_STATUS_BAD_VALUE;
	if (has_address)
		set_address(&end->info, wanted);
	if (has_link)
		set_link(&end->info, wanted);
	port_publish(port, (has_address && wanted->reregister) << PORT_EVENT_REREGISTER);
	if (has_link && wanted->physical_state)
		end->disabled = wanted->physical_state == PHYSICAL_DISABLED;
	if (wanted->physical_state || wanted->state == PORT_DOWN)
		port_retrain(port);
	if (is_switch(port))
		trap_send_if_due(port->subnet);
	return 0;
}
