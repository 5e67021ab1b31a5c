/*
 * Traps to the subnet manager. A port repeats its latest for a few seconds, or until that is
 * repressed. A manager that misses one learns the same from its next sweep.
 */
#include "subnet/state.h"

#define TRAP_TIMEOUT_NS NS_PER_S
enum { TRAP_RETRIES = 3 };

/*
 * OpenSM takes a switch for broken, and stops listening, after ten like traps with no pause of 5 s
 * between them. So the switch makes that pause, unless the manager runs on the switch itself.
 */
#define BURST_GAP_NS (5500 * NS_PER_MS)
enum { BURST_TRAPS = 9 };

static void send_trap(struct subnet_port *port, struct notice notice)
{
	const struct port_info *info = &port->own.info;
	struct smp smp = { .base_version = MAD_BASE_VERSION,
			   .mgmt_class = MAD_CLASS_SMP,
			   .class_version = SMP_CLASS_VERSION,
			   .method = MAD_METHOD_TRAP,
			   .attribute = SMP_NOTICE,
			   .m_key = info->m_key };
	uint8_t mad[MAD_SIZE];

	if (!info->sm_lid)
		return;
	mad_agent_cancel(&port->traps, port->trap_tid);
	smp.tid = port->trap_tid = mad_agent_next_tid(&port->traps);
	notice.is_generic = true;
	notice.producer = is_switch(port) ? NODE_TYPE_SWITCH : NODE_TYPE_ADAPTER;
	notice.issuer_lid = info->lid;
	notice_encode(&notice, smp.data);
	smp_encode(&smp, mad);
	if (mad_agent_send(&port->traps, &(struct mad_message){ .address = { .lid = info->sm_lid },
								.bytes = mad,
								.size = sizeof mad,
								.timeout_ns = TRAP_TIMEOUT_NS,
								.retries = TRAP_RETRIES }))
		port->subnet->counters.dropped_no_memory++;
}

static void send_link_trap(struct timer *timer)
{
	struct subnet *subnet = container_of(timer, struct subnet, link_trap);
	struct subnet_port *own = &subnet->ports[SWITCH_PORT];
	const struct port_info *info = &own->own.info;
	uint64_t now_ns = subnet->host->now_ns();

	if (!subnet->trap_is_due || !subnet->switch_info.port_changed || !info->sm_lid)
		return;
	if (now_ns >= subnet->burst_ends_ns || info->sm_lid == info->lid)
		subnet->burst_traps = 0;
	if (subnet->burst_traps == BURST_TRAPS) {
		timer_start(subnet->timers, timer, subnet->burst_ends_ns);
		return;
	}
	subnet->trap_is_due = false;
	subnet->burst_traps++;
	subnet->burst_ends_ns = now_ns + BURST_GAP_NS;
	send_trap(own, (struct notice){ .type = NOTICE_URGENT,
					.trap = TRAP_LINK_CHANGED,
					.switch_lid = info->lid });
}

void traps_init(struct subnet *subnet)
{
	timer_init(&subnet->link_trap, send_link_trap);
}

/* One trap stands for all changes until the manager clears the bit. */
void trap_link_changed(struct subnet *subnet)
{
	subnet->changed_again = subnet->switch_info.port_changed && subnet->change_was_read;
	if (subnet->switch_info.port_changed)
		return;
	subnet->switch_info.port_changed = subnet->trap_is_due = true;
	subnet->change_was_read = false;
	trap_send_if_due(subnet);
}

void trap_send_if_due(struct subnet *subnet)
{
	timer_stop(subnet->timers, &subnet->link_trap);
	send_link_trap(&subnet->link_trap);
}

/* OpenSM may clear the bit after it has looked at the ports, and so wipe out a later change. */
void trap_repeat_if_missed(struct subnet *subnet)
{
	if (subnet->changed_again && !subnet->switch_info.port_changed)
		trap_link_changed(subnet);
}

void trap_capabilities_changed(struct subnet_port *port)
{
	send_trap(port, (struct notice){ .type = NOTICE_INFORMATION,
					 .trap = TRAP_CAPABILITIES_CHANGED,
					 .port_lid = port->own.info.lid,
					 .capabilities = port->own.info.capabilities });
}
