/* A subnet's life, and the coming and going of its adapters. */
#include <assert.h>
#include <errno.h>
#include <stdlib.h>

#include "subnet/state.h"

static void clear_routes(struct subnet *subnet)
{
	struct subnet_tables *tables = subnet->tables;

	subnet->switch_info = (struct switch_info){ .unicast_capacity = LID_FIRST_MULTICAST,
						    .multicast_capacity = SUBNET_GROUPS };
	tables->unicast_top = 0;
	for (size_t lid = 0; lid < ARRAY_SIZE(tables->unicast); lid++)
		atomic_store_explicit(&tables->unicast[lid], SUBNET_NO_PORT, memory_order_relaxed);
	for (size_t group = 0; group < SUBNET_GROUPS; group++)
		for (size_t i = 0; i < ARRAY_SIZE(tables->multicast[group]); i++)
			atomic_store_explicit(&tables->multicast[group][i], 0,
					      memory_order_relaxed);
	tables->version++;
}

static void install(struct subnet_port *port, const struct subnet_adapter *adapter)
{
	const char *description = adapter->description;
	int error;

	port->present = port->plugged = true;
	port->guid = adapter->guid;
	port->mtu_code = adapter->mtu_code;
	port->mads = (struct port_traffic){ 0 };
	port->own = port->facing = (struct port_end){ 0 };
	memset(port->description, 0, sizeof port->description);
	memcpy(port->description, description, strnlen(description, sizeof port->description));
	port->traps = (struct mad_agent){ .qpn = SMP_QPN };
	error = mad_agent_register(&port->traps, port);
	assert(!error);
	port_power_on(port);
	port_retrain(port);
}

int subnet_create(const struct subnet_config *config, struct subnet **created)
{
	struct subnet *subnet = calloc(1, sizeof *subnet);

	if (!subnet)
		return -ENOMEM;
	subnet->host = config->host;
	subnet->timers = config->timers;
	subnet->tables = config->tables;
	switch_init(subnet);
	traps_init(subnet);
	clear_routes(subnet);
	for (int number = 0; number < SUBNET_PORTS; number++) {
		struct subnet_port *port = &subnet->ports[number];

		port->subnet = subnet;
		port->number = (uint8_t)number;
		list_init(&port->agents);
		port_power_on(port);
	}
	install(&subnet->ports[SWITCH_PORT],
		&(struct subnet_adapter){ .guid = config->switch_guid,
					  .description = "nohca switch" });
	*created = subnet;
	return 0;
}

void subnet_destroy(struct subnet *subnet)
{
	mad_agent_unregister(&subnet->ports[SWITCH_PORT].traps);
	for (int number = 0; number < SUBNET_PORTS; number++)
		assert(list_is_empty(&subnet->ports[number].agents));
	switch_discard_packets(subnet);
	timer_stop(subnet->timers, &subnet->link_trap);
	free(subnet);
}

void subnet_reset(struct subnet *subnet)
{
	switch_discard_packets(subnet);
	clear_routes(subnet);
	for (int number = 0; number < SUBNET_PORTS; number++) {
		port_power_on(&subnet->ports[number]);
		port_retrain(&subnet->ports[number]);
	}
	subnet->host->routes_changed();
}

/* Its old place is best. One that no adapter has had is next, so that others may find theirs. */
static int merit_of_place(const struct subnet_port *port, uint64_t guid)
{
	return port->present ? 0 : port->guid == guid ? 3 : !port->guid ? 2 : 1;
}

int subnet_port_add(struct subnet *subnet, const struct subnet_adapter *adapter, void *context,
		    struct subnet_port **added)
{
	uint64_t guid = adapter->guid;
	struct subnet_port *best = subnet->ports;

	for (struct subnet_port *port = subnet->ports; port < subnet->ports + SUBNET_PORTS;
	     port++) {
		if (port->present && port->guid == guid)
			return -EEXIST;
		if (merit_of_place(port, guid) > merit_of_place(best, guid))
			best = port;
	}
	if (best->present)
		return -ENOSPC;
	install(best, adapter);
	best->context = context;
	*added = best;
	return 0;
}

void subnet_port_remove(struct subnet_port *port)
{
	mad_agent_unregister(&port->traps);
	assert(list_is_empty(&port->agents));
	port->context = NULL;
	port->present = false;
	port_retrain(port);
	port->own = port->facing = (struct port_end){ 0 };
	port_power_on(port);
	port->subnet->host->routes_changed();
}

struct subnet_port *subnet_port_at(struct subnet *subnet, uint8_t number)
{
	return number < SUBNET_PORTS && subnet->ports[number].present ? &subnet->ports[number]
								      : NULL;
}

uint8_t subnet_port_number(const struct subnet_port *port)
{
	return port->number;
}

const struct port_table *subnet_port_table(const struct subnet_port *port)
{
	return table_of(port);
}

void *subnet_port_context(const struct subnet_port *port)
{
	return port->context;
}

const struct subnet_counters *subnet_counters(const struct subnet *subnet)
{
	return &subnet->counters;
}
